import pytest
from writing import families, text

from neardex import ConnectionLostError, Index, NeardexError
from tools.postgres_server import PASSWORD, PostgresServer, free_port


def test_a_server_crash_in_mid_ingest_loses_nothing_acknowledged(postgres):
    documents = [(str(i), f"story {i} of {i * i}") for i in range(30_000)]
    with PostgresServer() as server, Index(server.url) as index:

        def crashing():
            for n, document in enumerate(documents):
                if n == 20_000:
                    server.stop()
                yield document

        with pytest.raises(ConnectionLostError, match="connect") as caught:
            index.add_many(crashing())
        with pytest.raises(ConnectionLostError, match="Cannot connect"):
            len(index)
        server.start()
        committed = caught.value.committed
        assert committed > 0
        assert list(index)[:committed] == [id for id, _ in documents[:committed]]
        assert index.check().ok
        assert sum(index.add_many(documents)) == len(index) == 30_000


def test_an_index_is_copied_to_the_server_and_back(postgres_location, tmp_path):
    settings = {"store_text": True, "passages": True}
    with (
        Index(tmp_path / "a.db", **settings) as first,
        Index(postgres_location(), **settings) as remote,
        Index(tmp_path / "b.db", **settings) as last,
    ):
        first.add_many((id, f"{body}\0", {"nul": "\0"}) for id, body in families(100, 4))
        remote.merge(first)
        last.merge(remote)
        assert list(last.documents()) == list(first.documents())
        assert list(last.pairs()) == list(first.pairs())


def test_backup_says_what_to_use_instead(postgres_location, tmp_path):
    with Index(postgres_location()) as index, pytest.raises(NeardexError, match=r"pg_dump.*merge"):
        index.backup(tmp_path / "copy.db")


def test_a_password_is_never_shown(postgres, postgres_location):
    in_query = f"postgres://neardex@127.0.0.1:{postgres.port}/postgres?password={PASSWORD}&index=q"
    for url in (postgres_location(), in_query):
        with Index(url) as index:
            index.add("a", text(1))
            assert PASSWORD not in f"{index!r} {index.info()}"
    for url in (
        postgres.url.replace(PASSWORD, f"{PASSWORD}x"),
        postgres.url.replace(PASSWORD, f"p@{PASSWORD}"),
        postgres.url.replace(str(postgres.port), str(free_port())),
        postgres.url.replace(str(postgres.port), "port"),
        postgres.url.replace("://", ":/"),
        postgres.url.replace("postgresql", "mysql"),
        f"{postgres.url}?index=absent",
    ):
        with pytest.raises(NeardexError) as caught:
            Index(url, read_only=True)
        assert PASSWORD not in f"{caught.value!r} {caught.value.__cause__}"


def test_a_transaction_that_the_server_gave_up_does_not_pass_for_committed(postgres_location):
    with Index(postgres_location()) as index:
        with pytest.raises(NeardexError, match="rolled this whole"), index.transaction():
            index.add("lost", text(1))
            index.query(text(1))
            with pytest.raises(NeardexError, match="zero"), index._session.read() as transaction:
                transaction.connection.execute("SELECT 1 / 0")
        index.add("next", text(2))
        assert (list(index), index.query(text(2))[0].id) == (["next"], "next")
