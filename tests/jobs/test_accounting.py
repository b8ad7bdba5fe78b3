"""Whatever the options, each record is written, listed as dropped or skipped, and counted once."""

import json
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner
from writing import edited, text

from neardex import Index
from neardex.cli.app import app

FIELDS = "--text-field context --text-field question"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def run(line, stdin=None, status=0):
    result = CliRunner().invoke(app, line.split(), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    result.rows = [json.loads(row) for row in result.stdout.splitlines()]
    return result


def mixed_records():
    """Copies, near-copies and other questions about a few passages, with two bad records."""
    rng = random.Random(0)
    records = [
        {
            "id": id,
            "context": edited(text(("passage", rng.randrange(12)), 120), rng.randrange(2), id),
            "question": text(("question", rng.randrange(3)), 6),
            "site": rng.choice("ab"),
            "score": rng.random(),
        }
        for id in range(120)
    ]
    records[0] = records[70] = "not a record"
    return records


@pytest.mark.parametrize("source", ["in.jsonl", "-"])
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--keep max:score",
        "--keep last --against test.jsonl",
        "--keep longest --against test.jsonl --partition-by site",
        "--against test.jsonl --against-only",
        "--index i.db --id-type int",
        "--index i.db --keep min:score --partition-by site --metadata-field score",
        "--index i.db --replace --against test.jsonl --id-type int --exact",
        "--index i.db --ignore-common --measure containment",
    ],
)
def test_every_record_is_accounted_for(source, options, monkeypatch):
    monkeypatch.setattr("neardex.jobs.stretches.STRETCH_RECORDS", 25)
    records = mixed_records()
    Path("in.jsonl").write_text(as_lines(records))
    Path("test.jsonl").write_text(as_lines({**each, "id": "test"} for each in records[1:4]))
    line = f"dedup {source} -o - --dropped d.jsonl --skip-bad --input-format jsonl {FIELDS}"
    result = run(f"{line} {options}", as_lines(records))
    kept = [row["id"] for row in result.rows]
    drops = [json.loads(row) for row in Path("d.jsonl").read_text().splitlines()]
    assert result.rows == [records[id] for id in sorted(kept)]
    assert sorted(kept + [int(row["id"]) for row in drops]) == sorted({*range(120)} - {0, 70})
    assert f"Kept {len(kept)} of 118 documents, and dropped {len(drops)}." in result.stderr
    among_records = [row for row in drops if not row.get("against")]
    for row in among_records:
        record, other = records[int(row["id"])], records[int(row["kept"])]
        assert other["id"] in kept
        assert record["question"] == other["question"]
        assert record["site"] == other["site"] or "--partition-by" not in options
    assert bool(among_records) == ("--against-only" not in options)
    if "--against" in options:
        counts = re.search(r"(\d+) matched --against .* (\d+) matched a kept", result.stderr)
        assert list(map(int, counts.groups())) == [
            len(drops) - len(among_records),
            len(among_records),
        ]
    if "--index" in options:
        with Index("i.db") as index:
            assert sorted(int(each.id) for each in index.documents()) == kept


def test_against_only_keeps_the_repeats_of_a_record_that_is_kept_after_all():
    test, row = ({"context": text("passage", 8), "question": word} for word in ("Who", "When"))
    Path("test.jsonl").write_text(as_lines([test]))
    Path("in.jsonl").write_text(as_lines([row, row, test]))
    line = f"dedup in.jsonl -o - --against test.jsonl --threshold 0.5 {FIELDS}"
    assert run(f"{line} --against-only").rows == [row, row]
    assert run(line).rows == [row]


def asking(id, question, passage=0):
    return {"id": id, "context": text(("passage", passage), 120), "question": text(question, 6)}


@pytest.mark.parametrize("bad", ["not a record", asking("a", 3, passage=1)])
@pytest.mark.parametrize("source", ["in.jsonl", "-"])
def test_add_deals_with_every_record_before_a_bad_one(source, bad):
    records = [asking("a", 1), asking("b", 2), asking("c", 1), bad, asking("d", 4, passage=2)]
    Path("in.jsonl").write_text(as_lines(records))
    result = run(f"add i.db {source} --if-new {FIELDS}", as_lines(records), status=1)
    assert [(row["id"], row["kept"]) for row in result.rows] == [("c", "a")]
    assert "line 4" in result.stderr and "2 documents were committed" in result.stderr
    with Index("i.db") as index:
        assert [each.id for each in index.documents()] == ["a", "b"]


def test_a_record_is_not_dropped_for_one_that_is_then_skipped():
    records = [asking("a", 1), asking("x", 2), asking("x", 3, passage=1), asking("y", 2)]
    Path("in.jsonl").write_text(as_lines(records))
    result = run(f"dedup in.jsonl -o - --index i.db --skip-bad {FIELDS}")
    assert result.rows == [records[0], *records[2:]]
    assert "Kept 3 of 3 documents, and dropped 0." in result.stderr
    with Index("i.db") as index:
        assert "y" in index


def test_the_last_version_of_a_record_is_stored_although_an_earlier_one_is_kept_after_all():
    records = [asking("a", 1), asking("x", 2), asking("x", 3, passage=1)]
    Path("in.jsonl").write_text(as_lines(records))
    assert run(f"dedup in.jsonl -o - --index i.db --replace --store-text {FIELDS}").rows == records
    with Index("i.db") as index:
        assert index.get("x").text.endswith(records[2]["question"])
