"""Ids stay unique and can be found, although no constraint of the database says so."""

import contextlib
import json
import lzma
import random
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from example_counts import scaled
from writing import text
from xxhash import xxh3_64_intdigest

from neardex import DamagedIndexError, DuplicateIdError, Index, StorageError, warm_up
from neardex.sources import read
from neardex.store import documents as stored
from stress.processes import finish, start

FORMATS = Path(__file__).parents[1] / "formats"
FIRST_IDS = [id for id, *_ in json.loads((FORMATS / "0001.json").read_text())["documents"]]
SAME_KEY = "id1945665", "id2879907"


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def first_format(tmp_path):
    (tmp_path / "old.db").write_bytes(lzma.decompress((FORMATS / "0001.db.xz").read_bytes()))
    return tmp_path / "old.db"


@pytest.mark.seeded
def test_two_handles_agree_with_a_dictionary(open_index, tiny_segments):
    handles, model, rng = [open_index(), open_index(cache_bytes=0)], {}, random.Random(1)
    for step in range(scaled(100)):
        index, ids = rng.choice(handles), rng.sample(range(150), rng.choice([1, 1, 2, 12]))
        ids = [f"https://example.org/{number}" for number in ids]
        documents = [(id, text(step, 5), {"step": step}) for id in ids]
        if step % 4 == 0:
            assert index.remove_many(ids) == sum(model.pop(id, None) is not None for id in ids)
        elif step % 7 == 0:
            with contextlib.suppress(KeyError), index.transaction():
                index.add_many(documents, replace=True)
                assert index.get(ids[0]).metadata == {"step": step}
                raise KeyError
        else:
            assert index.add_many(documents, replace=True).added == len(set(ids) - set(model))
            model |= dict.fromkeys(ids, step)
        for id in ids:
            found = rng.choice(handles).get(id)
            assert (found and found.metadata["step"]) == model.get(id)
    assert sorted(handles[0]) == sorted(model)
    assert handles[0].check().ok


def test_processes_that_race_store_each_id_once(location, tiny_segments):
    def race(me):
        with Index(location) as index:
            for first in range(0, 40, me):
                documents = [(str(id), text(me, 5)) for id in range(first, min(first + me, 40))]
                index.add_many(documents, on_error=lambda error: None)

    warm_up()
    assert [finish(each) for each in [start(race, me) for me in (1, 2, 7)]] == [0] * 3
    with Index(location) as index:
        assert (sorted(map(int, index)), index.check().problems) == (list(range(40)), [])


def test_ids_with_the_same_key_are_kept_apart(index):
    first, second = SAME_KEY
    assert len({xxh3_64_intdigest(id.encode()) >> 24 for id in SAME_KEY}) == 1
    index.add(first, text(1))
    index.compact()
    assert (index.get(second), index.remove(second)) == (None, False)
    assert index.add(second, text(2)) == "added"
    index.compact()
    assert [index.get(id).id for id in SAME_KEY] == [first, second]
    assert index.check().ok
    assert (index.remove(first), list(index)) == (True, [second])


@pytest.fixture
def path(tmp_path):
    with Index(tmp_path / "a.db") as index:
        index.add_many((f"stored {number}", text(number)) for number in range(5))
        index.compact()
        index.add("pending", text(5))
    return tmp_path / "a.db"


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM neardex_segments WHERE kind = 2",
        "DELETE FROM neardex_blocks"
        " WHERE number >> 24 IN (SELECT number FROM neardex_segments WHERE kind = 2)",
    ],
)
def test_check_finds_a_damaged_index_of_ids_and_rebuilds_it(path, damage):
    execute(path, damage)
    with Index(path) as index:
        with pytest.raises(DamagedIndexError):
            index.add("stored 1", text(9))
        assert not index.check()
        assert index.check(repair=True).ok
        for id in ("stored 1", "pending"):
            with pytest.raises(DuplicateIdError):
                index.add(id, text(9))


def test_check_names_an_id_that_is_stored_twice(path, monkeypatch):
    with Index(path) as index:
        index.compact()
        with monkeypatch.context() as patch:
            patch.setattr("neardex.store.find.nominate", lambda *_: [])
            index.add("pending", text(6))
        (problem,) = index.check(repair=True).problems
        assert "2 documents have the id 'pending'" in problem
        index.remove_many(["pending"])
        assert (index.check().ok, len(index)) == (True, 5)


def test_a_document_whose_id_is_damaged_is_an_error_until_it_is_removed(path):
    execute(path, "UPDATE neardex_documents SET id = 'stored x' WHERE id = 'stored 1'")
    with Index(path) as index:
        with pytest.raises(DamagedIndexError):
            index.get("stored 1")
        assert index.remove("stored 1")
        assert index.check().ok


def test_looking_an_id_up_loads_no_compiler(path):
    script = (
        "import sys, neardex; index = neardex.Index(sys.argv[1]);"
        "assert index.get('stored 1') and index.remove('pending') and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_the_records_of_one_file_are_found_without_a_scan(index, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text(1)}))
    index.add_many(read(tmp_path / "a.jsonl"))
    with index._session.transaction() as transaction:
        stored.with_generated_ids(transaction, "a:", "a;")
        (sql,) = (sql for name, sql in transaction.statements.items() if "is_generated" in name)
        explain = "EXPLAIN" if transaction.database.is_server else "EXPLAIN QUERY PLAN"
        plan = transaction.connection.fetch(f"{explain} {sql}", ("a:", "a;"))
    assert "generated_ids" in str(plan)


def test_a_reader_of_the_first_format_carries_on_after_the_upgrade(first_format):
    with Index(first_format, read_only=True) as reader:
        assert all(id in reader for id in FIRST_IDS)
        with Index(first_format) as writer:
            writer.add("new", text(1))
        assert all(id in reader for id in [*FIRST_IDS, "new"])


def test_the_upgrade_changes_what_release_0_1_0_watches(first_format):
    """That release looks at the revision again whenever this checksum has changed."""
    before = execute(first_format, "SELECT settings FROM neardex_state")
    Index(first_format).close()
    assert execute(first_format, "SELECT settings FROM neardex_state") != before


def test_a_kill_while_ids_are_indexed_leaves_the_first_format(first_format):
    script = (
        "import os, sys, neardex; from neardex.store import writer;"
        "writer._write_segment = lambda *_: os._exit(9); neardex.Index(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, first_format]).returncode == 9
    for read_only, format in ((True, "0001/1"), (False, "0003/1")):
        with Index(first_format, read_only=read_only) as index:
            assert (index.info().format, index.check().problems) == (format, [])
            assert all(id in index for id in FIRST_IDS)


@pytest.mark.parametrize("table", ["state", "segments"])
def test_a_damaged_index_of_the_first_format_can_be_opened_and_repaired(first_format, table):
    execute(first_format, f"UPDATE neardex_{table} SET checksum = 1")
    with Index(first_format) as index:
        with pytest.raises(DamagedIndexError):
            index.get(FIRST_IDS[0])
        assert index.check(repair=True).ok
        assert all(id in index for id in FIRST_IDS)


def test_the_upgrade_keeps_a_view_and_stops_at_a_foreign_key(first_format):
    execute(first_format, "CREATE VIEW names AS SELECT id FROM neardex_documents")
    execute(first_format, "CREATE TABLE likes (id REFERENCES neardex_documents (id))")
    with pytest.raises(StorageError, match="likes"):
        Index(first_format)
    execute(first_format, "DROP TABLE likes")
    Index(first_format).close()
    assert sorted(execute(first_format, "SELECT id FROM names")) == sorted(zip(FIRST_IDS))
