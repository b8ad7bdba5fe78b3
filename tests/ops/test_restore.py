"""A backup is never damaged, and goes back in place safely."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from typer.testing import CliRunner
from writing import text

import neardex
from neardex import DamagedIndexError, Index, StorageError, warm_up
from neardex.cli.app import app
from stress.processes import finish, start

BACKED_UP = [str(n) for n in range(300)]


@pytest.fixture(autouse=True)
def _index_and_backup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("a.db") as index:
        index.add_many((id, text(id, 10), {"site": "wire"}) for id in BACKED_UP)
        index.backup("backup.db")


def crash_a_writer():
    def write():
        index = Index("a.db")
        for n in range(30):
            index.add(f"later {n}", text(n, 10))
        os._exit(0)

    warm_up()
    assert finish(start(write)) == 0
    assert os.path.getsize("a.db-wal")


def damage(path):
    Path(path).write_bytes(Path(path).read_bytes().replace(b'"wire"', b'"wirf"', 1))


def contents(path):
    with Index(path) as index:
        assert index.check().ok
        return list(index)


def test_a_backup_goes_back_beside_a_crashed_writers_log():
    crash_a_writer()
    os.chmod("a.db", 0o640)
    result = CliRunner().invoke(app, ["restore", "backup.db", "a.db"])
    assert (result.exit_code, "a.db.replaced" in result.stderr) == (0, True)
    assert (contents("a.db"), len(contents("a.db.replaced"))) == (BACKED_UP, 330)
    assert os.stat("a.db").st_mode & 0o777 == 0o640
    with contextlib.closing(sqlite3.connect("a.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: Path(path).write_bytes(b"noise" * 999)])
def test_an_index_that_is_missing_or_unreadable_is_restored(spoil):
    crash_a_writer()
    spoil("a.db")
    neardex.restore("backup.db", "a.db")
    assert contents("a.db") == BACKED_UP


def test_a_backup_that_is_copied_over_a_log_is_not_damaged_by_it():
    crash_a_writer()
    shutil.copy("backup.db", "a.db")
    with pytest.raises(StorageError, match="neardex restore"):
        Index("a.db")
    assert Path("a.db").read_bytes() == Path("backup.db").read_bytes()


def test_a_damaged_copy_replaces_nothing():
    good = Path("backup.db").read_bytes()
    damage("a.db")
    with Index("a.db") as index, pytest.raises(DamagedIndexError, match="nothing was written"):
        index.backup("backup.db", overwrite=True)
    with pytest.raises(DamagedIndexError, match=r"a\.db is damaged"):
        neardex.restore("a.db", "backup.db")
    assert (Path("backup.db").read_bytes(), sorted(os.listdir())) == (good, ["a.db", "backup.db"])


def test_an_index_that_is_open_is_not_replaced():
    with Index("a.db") as index:
        index.add("later", text(1))
        with pytest.raises(StorageError, match="open in some process"):
            neardex.restore("backup.db", "a.db")
        index.add("last", text(2))
    assert contents("a.db") == [*BACKED_UP, "later", "last"]


def test_another_programs_tables_are_replaced_only_on_request():
    with contextlib.closing(sqlite3.connect("a.db")) as connection:
        connection.execute("CREATE TABLE orders (n)")
        with pytest.raises(StorageError, match="open in some process"):
            neardex.restore("backup.db", "a.db", force=True)
    with pytest.raises(ValueError, match="another program's tables"):
        neardex.restore("backup.db", "a.db")
    assert neardex.restore("backup.db", "a.db", force=True).endswith("a.db.replaced")


@pytest.mark.parametrize("backup", ["absent.db", "a.db", "notes.txt", "empty.db", "."])
def test_something_that_is_no_backup_replaces_nothing(backup):
    Path("notes.txt").write_text(text(1, 200))
    Path("empty.db").touch()
    before = sorted(os.listdir())
    with pytest.raises(neardex.NeardexError):
        neardex.restore(backup, "a.db")
    assert (sorted(os.listdir()), contents("a.db")) == (before, BACKED_UP)


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_swapped_arguments_do_not_replace_the_backup(journal):
    with Index("b.db", journal=journal) as index:
        index.add("early", text(1))
        index.backup("monday.db")
        index.add("late", text(2))
    assert contents("monday.db") == ["early"]  # Reading a backup does not disguise it.
    before = sorted(os.listdir()), Path("monday.db").read_bytes()
    with pytest.raises(ValueError, match="Name the backup first"):
        neardex.restore("b.db", "monday.db")
    assert (sorted(os.listdir()), Path("monday.db").read_bytes()) == before

    for backup in "monday.db", "backup.db":
        neardex.restore(backup, "b.db")
    neardex.restore("b.db.replaced", "monday.db", force=True)
    assert (contents("b.db"), contents("monday.db")) == (BACKED_UP, ["early", "late"])
