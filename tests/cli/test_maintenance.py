import contextlib
import os
import sqlite3
from pathlib import Path

import pytest
from writing import text


def test_remove_takes_all_of_its_ids_or_none(cli, ids, indexed):
    assert "'zz'" in cli("remove n.db a zz", status=1).stderr
    assert ids("list n.db") == list("abcde")
    cli("remove n.db a zz --missing-ok")
    cli("remove n.db --ids-from -", stdin="b\r\n\r\nc\r\n")
    assert ids("list n.db") == ["d", "e"]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("--where site=wire", "be"),
        ("--older-than 0s", ""),
        ("--older-than 30d", "abcde"),
        ("--older-than 99999999w", "abcde"),
        ("--before 2000-01-31T09:00Z", "abcde"),
        ("--before 2999-01-01 --where year=2019", "bcde"),
    ],
)
def test_prune_removes_what_its_dry_run_counts(cli, ids, indexed, options, left):
    assert cli(f"prune n.db {options} --dry-run").rows[0]["removed"] == 5 - len(left)
    assert ids("list n.db") == list("abcde")
    cli(f"prune n.db {options}")
    assert ids("list n.db") == list(left)


@pytest.mark.parametrize("options", ["", "--where-json {}", "--older-than 6m", "--before 1/2/24"])
def test_prune_refuses_an_unclear_condition(cli, ids, indexed, options):
    cli(f"prune n.db {options}", status=2)
    assert ids("list n.db") == list("abcde")


def test_check_fails_on_damage_until_it_is_repaired(cli, ids, indexed):
    cli("compact n.db")
    assert cli("check n.db").rows[0]["ok"]
    with contextlib.closing(sqlite3.connect("n.db")) as connection, connection:
        connection.execute("DELETE FROM neardex_blocks")
    assert cli("check n.db", status=1).rows[0]["problems"]
    assert "Repaired" in cli("check n.db --repair --format table").stdout
    assert ids("query n.db --id a") == ["b"]


def test_a_file_that_is_no_index_is_left_untouched(cli, news):
    before = Path("news.jsonl").read_bytes()
    for line in ("check news.jsonl --repair", "add news.jsonl -", "init news.jsonl"):
        assert "news.jsonl" in cli(line, status=1, stdin="text").stderr
    assert Path("news.jsonl").read_bytes() == before


def test_compact_erases_removed_text(cli, indexed):
    cli("remove n.db e")
    cli("compact n.db")
    assert indexed["e"].encode() not in b"".join(map(Path.read_bytes, Path().glob("n.db*")))


def test_a_backup_is_an_index_and_overwrites_only_when_forced(cli, ids, indexed):
    cli("backup n.db copy.db")
    assert "--force" in cli("backup n.db copy.db", status=2).stderr
    cli("backup n.db n.db --force", status=2)
    cli("remove n.db a")
    cli("backup n.db copy.db --force")
    assert ids("list copy.db") == list("bcde")


def test_merge_creates_its_target_like_the_first_source(cli, ids, news, save, location):
    cli("add one.db news.jsonl --seed 5")
    cli("add two.db --seed 5", save("f.jsonl", [{"id": "f", "text": news["e"]}]))
    assert "Added 6 documents." in cli(f"merge {location} one.db two.db").stderr
    assert ids(f"query {location} --id e") == ["f"]
    assert "5 unchanged" in cli(f"merge {location} one.db").stderr


@pytest.mark.parametrize(
    ("other", "message"),
    [("seed.db", "seed=0, but seed.db has seed=9"), ("id.db", "'a'"), ("typo.db", "no index")],
)
def test_a_merge_that_fails_writes_nothing(cli, ids, news, save, other, message):
    cli("add one.db news.jsonl")
    cli("init seed.db --seed 9")
    cli("add id.db", save("f.jsonl", [{"id": "a", "text": text(9)}]))
    cli("init old.db")
    before = sorted(os.listdir())
    for target in ("new.db", "old.db"):
        assert message in cli(f"merge {target} one.db {other}", status=1).stderr
    assert sorted(os.listdir()) == before
    assert ids("list old.db") == []


def test_rebuild_changes_only_what_is_named(cli, indexed):
    cli("rebuild n.db --threshold 0.5 --k 2 --no-passages")
    (row,) = cli("info n.db").rows
    assert [row[name] for name in ("threshold", "k", "passages", "store_text")] == [
        0.5,
        2,
        False,
        True,
    ]


def test_restore_replaces_a_ruined_index_but_no_other_kind_of_file(cli, ids, indexed, save):
    cli("backup n.db copy.db")
    for name in "n.db", "photo.raw":
        save(name, b"\0\1\2" * 100)
    cli("restore copy.db n.db")
    assert ids("list n.db") == list("abcde")
    assert "not an index" in cli("restore copy.db photo.raw", status=1).stderr
    assert Path("photo.raw").read_bytes() == b"\0\1\2" * 100


def test_an_empty_temporary_file_can_become_an_index(cli, ids, news, save):
    cli("add", save("tmp.x7Kq2", ""), "news.jsonl")
    assert ids("list tmp.x7Kq2") == list("abcde")
