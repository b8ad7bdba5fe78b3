from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from writing import families, text

from neardex import FLUSH, ConnectionLostError, Index, NeardexError
from tools.postgres_server import PASSWORD, PostgresServer, free_port


def test_a_server_crash_in_mid_ingest_loses_nothing_acknowledged(postgres):
    documents = [(str(i), f"story {i} of {i * i}") for i in range(30_000)]
    with PostgresServer() as server, Index(server.url) as index:

        def crashing():
            for n, document in enumerate(documents):
                if n == 10_000:
                    yield FLUSH  # Reading may otherwise run ahead of the first commit.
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
            with (
                pytest.raises(NeardexError, match="zero"),
                index._session.transaction() as transaction,
            ):
                transaction.connection.execute("SELECT 1 / 0")
        index.add("next", text(2))
        assert (list(index), index.query(text(2))[0].id) == (["next"], "next")


@pytest.mark.parametrize("through_engine", [False, True])
def test_indexes_behind_a_pooler_get_only_their_own_documents(pooler, through_engine):
    engine = sa.create_engine(pooler.url.replace("://", "+psycopg://"))

    def use(name):
        with Index(engine if through_engine else pooler.url, name=name) as index:
            index.add("a", text(1), {"owner": name})
            return {index.get("a").metadata["owner"] for _ in range(100)}

    names = [f"pooled_{int(through_engine)}_{n}" for n in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(use, names)) == [{name} for name in names]
    with engine.connect() as connection:
        assert connection.connection.driver_connection.prepare_threshold == 5
    engine.dispose()


def test_a_direct_connection_keeps_its_prepared_statements(postgres_location):
    with Index(postgres_location()) as index:
        assert [index.get("a") for _ in range(10)] == [None] * 10
        with index._session.connect() as connection:
            assert connection.fetch("SELECT name FROM pg_prepared_statements")


@pytest.mark.parametrize(("inherited", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_is_durable_whatever_the_session_inherits(postgres, inherited, used):
    url = f"{postgres.url}?options=-csynchronous_commit%3D{inherited}"
    with Index(url, name=inherited) as index:
        with psycopg.connect(postgres.url) as connection:
            connection.execute(
                f"ALTER TABLE neardex_{inherited}_documents"
                f" ADD CHECK (current_setting('synchronous_commit') = '{used}')"
            )
        assert index.add("a", text(1)) == "added"


def test_a_url_may_name_several_hosts(postgres, postgres_location):
    live, dead = f"127.0.0.1:{postgres.port}", f"127.0.0.1:{free_port()}"
    url = postgres_location().replace(live, f"{dead},{live}")
    with Index(f"{url}&target_session_attrs=read-write") as index:
        assert index.add("a", text(1)) == "added"
        assert PASSWORD not in repr(index)
