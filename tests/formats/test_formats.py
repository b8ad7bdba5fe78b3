"""An index made by any release opens in this one, and gives the answers it gave then."""

import contextlib
import lzma
import sqlite3
from pathlib import Path

import pytest

from neardex import Index
from neardex.store.schema import REVISIONS
from tests.formats.questions import answers, recorded_answers

HERE = Path(__file__).parent


def unpack(revision, folder):
    (folder / "sample.db").write_bytes(lzma.decompress((HERE / f"{revision}.db.xz").read_bytes()))
    return folder / "sample.db"


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_released_index_gives_the_same_answers(revision, tmp_path):
    expected = recorded_answers(revision)
    with Index(unpack(revision, tmp_path)) as index:
        assert index.check().problems == []
        assert answers(index) == expected
        assert all(index.add(id, *rest[:2]) == "unchanged" for id, *rest in expected["documents"])
        index.compact()
        assert answers(index) == expected
        id, text, metadata, *_ = expected["documents"][1]
        new_id = type(id)(1000)
        index.add(new_id, text, metadata)
        assert [match.id for match in index.similar_to(new_id)] == [id]


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_released_index_is_read_without_being_changed(revision, tmp_path):
    path = unpack(revision, tmp_path)
    before, scheme = path.read_bytes(), 1 if revision <= "0002" else 2
    with Index(path, read_only=True) as index:
        assert answers(index) == recorded_answers(revision)
        assert (index.check().ok, index.info().format) == (True, f"{revision}/{scheme}")
    assert path.read_bytes() == before


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_sample_holds_every_state_that_an_index_can_be_in(revision, tmp_path):
    with contextlib.closing(sqlite3.connect(unpack(revision, tmp_path))) as database:
        (counts,) = database.execute(
            "SELECT sum(kind = 0), sum(kind = 1), sum(target > 0), sum(dead),"
            " (SELECT next_number - flushed FROM neardex_state) FROM neardex_segments"
        )
    assert [count >= least for count, least in zip(counts, (3, 3, 2, 1, 1), strict=True)] == [
        True
    ] * 5


def test_the_second_sample_remembers_its_groups_and_its_named_run(tmp_path):
    with Index(unpack("0002", tmp_path)) as index:
        assert 7 not in index
        assert index.members(7) == [19]
        stored = index.get(100)
        for run, outcome in ("monday", "unchanged"), ("tuesday", "dropped"):
            [verdict] = index.dedup([(100, stored.text, stored.metadata)], run=run)
            assert verdict.outcome == outcome
