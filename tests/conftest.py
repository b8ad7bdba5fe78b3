import functools
import gc
import gzip
import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typer.testing
from example_counts import scaled
from hypothesis import HealthCheck, settings

from neardex import Index
from tools import pgbouncer
from tools.postgres_server import PostgresServer, find_programs

settings.register_profile(
    "seeded",
    max_examples=scaled(100),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
POOLED_FILES = {"test_index.py", "test_dedup.py", "test_maintenance.py", "test_cache.py"}
"""The tests in these files also run through PgBouncer. With NEARDEX_POOL_ALL=1, all of them do."""
_index_names = (f"t{number}" for number in itertools.count())


def pytest_configure():
    """Avoids work that would be repeated for each command and process that the tests start."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each would compile the package again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Dask's workers stay up for the whole run, and these would keep them busy while they are idle.
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    os.environ["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "500ms"
    # typer's test runner would build all the commands again for each call.
    typer.testing._get_command = functools.cache(typer.main.get_command)


def pytest_collection_finish():
    """Spares the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared_data():
    """The public corpora, which are not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the corpora in ../shared/data are not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def corpus(shared_data):
    """`corpus("natural/reuters21578")` gives that corpus as a list of (id, text)."""

    def load(name):
        with gzip.open(shared_data / f"{name}.jsonl.gz") as lines:
            return [(record["id"], record["text"]) for record in map(json.loads, lines)]

    return load


@pytest.fixture(scope="session")
def missing_program():
    """Skips a test that needs a program this machine lacks, unless all of them are required."""

    def give_up(reason):
        (pytest.fail if os.environ.get("NEARDEX_REQUIRE_PROGRAMS") else pytest.skip)(reason)

    return give_up


@pytest.fixture(scope="session")
def postgres(missing_program):
    if find_programs() is None:
        missing_program("PostgreSQL is not installed")
    with PostgresServer(fsync=False) as server:
        yield server


@pytest.fixture
def postgres_location(postgres):
    """A function that gives the URL of an index that does not exist yet."""
    return lambda: f"{postgres.url}?index={next(_index_names)}"


@pytest.fixture(scope="session")
def pooler(postgres, missing_program):
    if pgbouncer.find_program() is None:
        missing_program("PgBouncer is not installed")
    with pgbouncer.PgBouncer(postgres) as running:
        yield running


@pytest.fixture(scope="session")
def neighbour(pooler):
    """Another index behind the pooler, which answers the same statements with other documents."""
    with Index(f"{pooler.url}?index=neighbour") as index:
        index.add_many((id, f"the neighbour's own {id}", {"neighbour": id}) for id in "abc")
        yield index


@pytest.fixture
def pooled_location(pooler, neighbour):
    """Like `postgres_location`, but through PgBouncer, while a thread uses another index there."""
    stop = threading.Event()

    def use_neighbour():
        while True:
            assert neighbour.get("a").metadata == {"neighbour": "a"}
            assert [match.id for match in neighbour.query("the neighbour's own b")] == ["b"]
            if stop.wait(0.02):
                return

    with ThreadPoolExecutor(1) as elsewhere:
        in_use = elsewhere.submit(use_neighbour)
        yield lambda: f"{pooler.url}?index={next(_index_names)}"
        stop.set()
        in_use.result()


def pytest_generate_tests(metafunc):
    if "new_location" in metafunc.fixturenames:
        kinds = ["sqlite", "postgres"]
        if metafunc.definition.path.name in POOLED_FILES or os.environ.get("NEARDEX_POOL_ALL"):
            kinds.append("pgbouncer")
        metafunc.parametrize("new_location", kinds, indirect=True)


@pytest.fixture
def new_location(request, tmp_path):
    """A function that gives a fresh location. The test runs once on each database."""
    if request.param == "pgbouncer":
        return request.getfixturevalue("pooled_location")
    if request.param == "postgres":
        return request.getfixturevalue("postgres_location")
    return lambda: str(tmp_path / f"{next(_index_names)}.db")


@pytest.fixture
def location(new_location):
    return new_location()


@pytest.fixture
def open_index(location):
    """Opens the test's index, or one elsewhere, and closes it afterwards."""
    opened = []

    def open_index(at=location, **options):
        opened.append(Index(at, **options))
        return opened[-1]

    yield open_index
    for index in opened:
        index.close()


@pytest.fixture
def index(open_index):
    return open_index()


@pytest.fixture
def tiny_segments(monkeypatch):
    """Flushes every few documents, and spreads merges over many writes."""
    from writing import shrink_segments

    shrink_segments(monkeypatch.setattr)
