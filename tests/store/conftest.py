import pytest
from application import DRIVERS, SQLITE_DRIVERS


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def place(driver, request, tmp_path):
    """The location of a new index, in a database that the driver can reach."""
    if driver in SQLITE_DRIVERS:
        return str(tmp_path / "app.db")
    return request.getfixturevalue("postgres_location")()
