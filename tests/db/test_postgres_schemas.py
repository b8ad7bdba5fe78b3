"""Tenants that each have a schema of one database."""

import itertools

import psycopg
import pytest
import sqlalchemy as sa
import xxhash
from writing import text

from neardex import Index, InvalidValueError, LockTimeoutError, StorageError

_database_names = (f"tenants{number}" for number in itertools.count())
ODD_NAME = 'B "100%" b'


@pytest.fixture
def url(postgres):
    name = next(_database_names)
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    url = f"{postgres.url.removesuffix('postgres')}{name}"
    run(url, 'CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA "B ""100%"" b"')
    return url


@pytest.fixture
def engine(url):
    engine = sa.create_engine(url.replace("://", "+psycopg://"))
    yield engine
    engine.dispose()


def run(url, sql):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def on_path(url, search_path):
    return f"{url}?options=-csearch_path%3D{search_path}"


@pytest.mark.parametrize("way", ["search_path", "schema_translate_map"])
def test_tenants_share_neither_an_index_nor_its_lock(url, engine, way):
    def tenant(schema):
        if way == "search_path":
            return Index(on_path(url, f"{schema},public"), timeout=1)
        return Index(engine.execution_options(schema_translate_map={None: schema}), timeout=1)

    other = "b" if way == "search_path" else ODD_NAME
    with Index(url) as public, tenant("a") as a, tenant(other) as b:
        public.add("public", text(1))
        with a.transaction():
            a.add("a", text(1))
            b.add("b", text(1))
        for id, index in {"public": public, "a": a, "b": b}.items():
            index.compact()
            assert [match.id for match in index.query(text(1))] == list(index) == [id]
            assert index.check().ok and index.info().documents == 1


def test_a_tenant_without_a_schema_does_not_fall_back_on_the_shared_one(url, engine):
    for location in (
        on_path(url, "absent,public"),
        engine.execution_options(schema_translate_map={None: "absent"}),
    ):
        with pytest.raises(StorageError, match='"absent", which does not exist'):
            Index(location)
    with pytest.raises(InvalidValueError, match="Add the key None"):
        Index(engine.execution_options(schema_translate_map={"tenant": "a"}))


def test_an_old_index_further_along_the_path_is_not_hidden(url):
    with Index(url) as public:
        public.add("old", text(1))
    run(url, "COMMENT ON TABLE neardex_version IS NULL")  # As release 0.1.0 leaves it.
    with pytest.raises(StorageError, match='"public" has one') as caught:
        Index(on_path(url, "a,public"))
    run(url, str(caught.value).partition("run: ")[2])
    with Index(on_path(url, "a,public")) as a, Index(url) as public:
        assert (list(a), list(public)) == ([], ["old"])


def test_a_writer_of_the_old_release_is_still_waited_for(url):
    with Index(url, timeout=0.05) as index, psycopg.connect(url) as old:
        old.execute(f"SELECT pg_advisory_xact_lock({xxhash.xxh3_64_intdigest(b'neardex_') >> 1})")
        with pytest.raises(LockTimeoutError, match="another writer"):
            index.add("a", text(1))


@pytest.mark.parametrize("way", ["checkout", "checkout and commit", "begin"])
def test_one_engine_serves_each_tenant_only_its_own_index(engine, way):
    def on_checkout(driver, *_):
        driver.execute(f"SET search_path = {tenant}, public")
        if way == "checkout and commit":
            driver.commit()

    def on_begin(connection):
        connection.exec_driver_sql(f"SET LOCAL search_path = {tenant}, public")

    sa.event.listen(engine, *(("begin", on_begin) if way == "begin" else ("checkout", on_checkout)))
    indexes = {}
    for tenant in "ab":
        indexes[tenant] = Index(engine)
        indexes[tenant].add(tenant, text(1))
    for tenant, other in ("ab", "ba"):
        assert [match.id for match in indexes[tenant].query(text(1))] == [tenant]
        with pytest.raises(StorageError, match="one Index for each schema"):
            indexes[other].query(text(1))
        with pytest.raises(StorageError, match="one Index for each schema"):
            indexes[other].add("stray", text(2))
    assert engine.pool.checkedout() == 0
