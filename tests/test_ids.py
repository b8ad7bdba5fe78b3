"""Ids go in and come out in the index's own type."""

import subprocess
import sys
import uuid

import numpy as np
import pytest
from writing import text

import neardex
from neardex import Index, InvalidTypeError, InvalidValueError, LimitError, SettingsError
from neardex.sources import read

IDS = {
    "int": [-3, 0, 9, 10, 2**64],
    "uuid": [uuid.UUID(int=n << 120) for n in (0, 9, 10, 16, 255)],
    "str": ["-3", "0", "10", "9", "a"],
}


@pytest.mark.parametrize("id_type", IDS)
def test_every_call_returns_ids_of_the_type_that_went_in(open_index, id_type, tiny_segments):
    first, *others, last = ids = IDS[id_type]
    with open_index(id_type=id_type, passages=True) as index:
        assert index.assign(last, text(1)) == (last, True, None)
        index.assign_many((id, text(1)) for id in reversed(others))
        assert index.assign(first, text(1)).group == last
    index = open_index()
    assert list(index) == ids[::-1]
    assert [match.id for match in index.query(text(1))] == ids
    assert [match.id for match in index.find_passages(text(1))] == ids
    assert [match.id for match in index.similar_to(first)] == ids[1:]
    assert list(index.clusters()) == [ids[::-1]]
    assert next(index.pairs())[:2] == (last, others[-1])
    assert next(index.pairs(limit=1))[:2] == (others[0], first)
    assert (index.get(first).id, index.get(first).group) == (first, last)
    assert index.members(last) == ids[::-1]
    assert index.add(first, text(1)) == "unchanged"
    assert index.remove_many(others) == 3
    assert [id in index for id in ids] == [True, False, False, False, True]
    assert index.check().problems == []
    verdicts = neardex.dedup([(last, text(1)), (first, text(1))], id_type=id_type)
    assert [(each.id, each.match and each.match.id) for each in verdicts] == [
        (last, None),
        (first, last),
    ]


@pytest.mark.parametrize(
    ("id_type", "wrong"),
    [("int", "7"), ("int", True), ("int", 7.0), ("uuid", str(uuid.UUID(int=1))), ("str", 7)],
)
def test_an_id_of_another_type_is_refused(id_type, wrong):
    index = Index(":memory:", id_type=id_type)
    calls = [index.get, index.remove, index.members, index.__contains__, index.similar_to]
    for call in [*calls, lambda id: index.add(id, "a"), lambda id: index.add_many([(id, "a")])]:
        with pytest.raises(InvalidTypeError, match="must be"):
            call(wrong)


def test_numpy_integers_are_ids_and_huge_ones_are_not():
    index = Index(":memory:", id_type="int")
    index.add(np.int64(5), "a")
    assert [type(id) for id in index] == [int]
    with pytest.raises(LimitError):
        index.add(10**5000, "a")


def test_ids_in_a_file_are_parsed_but_never_made_equal(tmp_path):
    (tmp_path / "a.csv").write_text(
        f"id,text\n7,{text(1)}\n007,{text(2)}\nx,{text(3)}\n8,{text(4)}\n"
    )
    index, errors = Index(":memory:", id_type="int"), []
    with pytest.raises(InvalidValueError, match="'007' is not a plain whole number") as raised:
        index.add_many(read(tmp_path / "a.csv"))
    assert (list(index), raised.value.position) == ([7], 1)
    index.add_many(read(tmp_path / "a.csv"), on_error=errors.append)
    assert (list(index), [error.position for error in errors]) == ([7, 8], [1, 2])


def test_the_type_of_ids_cannot_change():
    with pytest.raises(SettingsError, match="id_type"):
        Index(":memory:").rebuild(id_type="int")


def test_a_type_checker_follows_the_type_of_ids(tmp_path):
    (tmp_path / "program.py").write_text(
        """
from typing import assert_type
from uuid import UUID
from neardex import Index, Match

assert_type(Index("a.db").query("text")[0].id, str)
assert_type(Index("a.db", id_type="uuid").assign(UUID(int=1), "text").group, UUID)
assert_type(Index[int]("a.db", read_only=True).members(1), list[int])
tickets = Index("a.db", id_type="int", partition_by="tenant")
assert_type(tickets.add_if_new(1, "text"), Match[int] | None)
tickets.add_many([(1, "text"), (2, "text", {"tenant": 1})])
tickets.add("1", "text")  # type: ignore[arg-type]
"""
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        tmp_path / "program.py",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
