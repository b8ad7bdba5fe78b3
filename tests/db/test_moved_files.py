"""An index whose files are renamed, replaced, deleted or copied while it is open."""

import os
import shutil
import subprocess
import sys
from pathlib import PureWindowsPath

import pytest
import sqlalchemy as sa
from writing import text

from neardex import Index, StorageError
from neardex.db.sqlite_file import file_uri

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's descriptor locks")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(index, prefix, count=20):
    for n in range(count):
        index.add(f"{prefix}{n}", text((prefix, n), 10))
    return list(index)


def contents(path):
    with Index(path, read_only=True) as index:
        assert index.check().ok
        return list(index)


def elsewhere(statement, path="a.db"):
    code = f"import neardex\nwith neardex.Index({path!r}) as index: {statement}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("write_again", [True, False])
def test_what_was_acknowledged_is_in_the_renamed_file(journal, write_again):
    with Index("a.db", journal=journal) as index:
        added = fill(index, "a")
        os.rename("a.db", "b.db")
        for _ in range(2 * write_again):
            with pytest.raises(StorageError, match="renamed, replaced or deleted"):
                index.add("later", text(1))
    assert (contents("b.db"), os.path.exists("a.db")) == (added, False)


def test_a_process_that_never_closes_the_renamed_index_loses_nothing():
    code = (
        "import neardex, os; i = neardex.Index('a.db'); i.add('a', 'b'); os.rename('a.db', 'b.db')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert contents("b.db") == ["a"]


@pytest.mark.parametrize("write_again", [True, False])
def test_a_replacement_is_unharmed(write_again):
    with Index("new.db") as index:
        replacement = fill(index, "new", 60)
    with Index("a.db") as index:
        fill(index, "old")
        os.replace("new.db", "a.db")
        if write_again:
            with pytest.raises(StorageError, match="replaced"):
                index.add("later", text(1))
            assert contents("a.db") == replacement
    assert contents("a.db") == replacement


@pytest.mark.parametrize("deleted", ["a.db", "a.db-wal"])
def test_a_write_to_a_deleted_file_is_refused(deleted):
    with Index("a.db") as index:
        added = fill(index, "a")
        os.unlink(deleted)
        with pytest.raises(StorageError, match="deleted"):
            index.add("later", text(1))
    assert not os.path.exists("a.db") if deleted == "a.db" else contents("a.db") == added


def test_an_applications_database_is_watched_too():
    engine = sa.create_engine("sqlite:///a.db")
    with Index(engine) as index:
        added = fill(index, "a")
        os.rename("a.db", "b.db")
        with pytest.raises(StorageError, match="renamed"):
            index.add("later", text(1))
    engine.dispose()
    assert contents("b.db") == added


@on_linux
def test_nobody_opens_a_file_with_the_wrong_log():
    with Index("new.db") as index:
        replacement = fill(index, "new")
    with Index("a.db") as index:
        added = fill(index, "old")
        os.rename("a.db", "b.db")
        os.rename("new.db", "a.db")
        assert "still using its log" in elsewhere("index.add('x', 'y')").stderr
        assert "open under another name" in elsewhere("index.add('x', 'y')", "b.db").stderr
        with pytest.raises(StorageError, match="still using its log"):
            Index("a.db")
    assert (contents("a.db"), contents("b.db")) == (replacement, added)


@on_linux
def test_copying_the_files_in_the_same_process_loses_no_commit():
    os.mkdir("live")
    with Index("live/a.db") as index:
        fill(index, "before")
        shutil.copytree("live", "copy")
        assert elsewhere("len(index)", "live/a.db").returncode == 0
        added = fill(index, "after")
        assert elsewhere("index.add('z', 'z')", "live/a.db").returncode == 0
        assert list(index) == [*added, "z"]
    assert (contents("live/a.db"), os.listdir("live")) == ([*added, "z"], ["a.db"])


@on_linux
def test_opening_and_closing_leaves_no_descriptor_and_drops_no_lock():
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    Index("a.db").close()
    before = descriptors()
    engine = sa.create_engine("sqlite:///a.db")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE theirs (n)")
        counts = [Index("a.db").close() or descriptors() for _ in range(20)]
        assert counts[-1] == counts[2]
        assert elsewhere("len(index)").returncode == 0
        assert os.path.exists("a.db-wal")
    engine.dispose()
    Index("a.db").close()
    assert descriptors() <= before


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\server\share\a b.db", "file:////server/share/a%20b.db"),
        (r"C:\a#.db", "file:///C:/a%23.db"),
    ],
)
def test_a_windows_path_gives_a_uri_with_no_host(path, uri):
    assert file_uri(PureWindowsPath(path)) == uri
