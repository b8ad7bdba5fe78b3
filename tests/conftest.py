import gzip
import itertools
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from neardex import Index
from tools.postgres_server import PostgresServer, find_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
_index_names = (f"t{number}" for number in itertools.count())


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
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_location(postgres):
    """A function that gives the URL of an index that does not exist yet."""
    return lambda: f"{postgres.url}?index={next(_index_names)}"


@pytest.fixture(params=["sqlite", "postgres"])
def new_location(request, tmp_path):
    """A function that gives a fresh location. The test runs once on each database."""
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
