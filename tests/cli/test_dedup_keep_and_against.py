"""`dedup --keep` and `dedup --against`, checked against brute force."""

import csv
import datetime
import json
import lzma
import os
import random
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from writing import (
    KEEP_RULES,
    edited,
    families,
    kept_in_place_of,
    preferred_order,
    shingle_set,
    text,
    true_jaccard,
)

from neardex.jobs.dedup import DedupJob
from neardex.sources import read


def ids_in(source):
    return [id for id, _, _ in read(source)]


def is_alike(a, b):
    return true_jaccard(shingle_set(a.split()), shingle_set(b.split())) >= 0.7


@pytest.fixture
def shards(save):
    """train/ has three shards, and test.jsonl has near-copies of some of their records."""
    rng, documents = random.Random(1), families(20, 7)
    records = [
        {"id": id, "text": body, "score": rng.choice([None, 2, 9, 10, 11.5])}
        for id, body in documents
    ]
    train, test = records[:130], records[130:]
    for number, part in enumerate([train[:60], train[60:65], train[65:]]):
        save(f"train/{number}.jsonl", part)
    save("test.jsonl", test)
    return train, test


@pytest.mark.parametrize(
    ("keep", "options"),
    [
        *((keep, "") for keep in KEEP_RULES),
        ("first", "--against test.jsonl"),
        ("max:score", "--against test.jsonl"),
        ("longest", "--against test.db"),
        ("last", "--index seen.db"),
        ("min:score", "--index seen.db --against test.jsonl"),
        ("first", "--index seen.db --against test.db"),
    ],
)
def test_the_results_are_those_of_brute_force(cli, shards, keep, options):
    train, test = shards
    if "test.db" in options:
        cli("add test.db test.jsonl --store-text")
    result = cli(
        f"dedup train -o clean/ --exact --dropped - --keep {keep} {options}", "--no-ignore-common"
    )

    test = test if "--against" in options else []
    leaked = [r["id"] for r in train if any(is_alike(r["text"], t["text"]) for t in test)]
    rest = [record for record in train if record["id"] not in leaked]
    texts, scores = [r["text"] for r in rest], [r["score"] for r in rest]
    chosen = kept_in_place_of(texts, preferred_order(keep, texts, scores))
    assert ids_in("clean") == [rest[row]["id"] for row in sorted(set(chosen))]
    assert {row["id"]: row["kept"] for row in result.rows if not row.get("against")} == {
        rest[row]["id"]: rest[other]["id"] for row, other in enumerate(chosen) if row != other
    }
    assert [row["id"] for row in result.rows if row.get("against")] == leaked
    assert bool(leaked) == (f"{len(leaked)} matched --against" in result.stderr) == bool(test)
    text_of = {record["id"]: record["text"] for record in train + test}
    for row in result.rows:
        assert is_alike(text_of[row["id"]], text_of[row["kept"]])
        assert row["kept_text"].strip(".").split()[0] in text_of[row["kept"]]


@pytest.mark.parametrize("options", ["", "--index seen.db", "--ignore-common"])
def test_a_pipe_gives_the_same_results_as_a_file(cli, shards, options):
    line = f"-o - --keep max:score --against test.jsonl {options}"
    from_pipe = cli(f"dedup - {line}", stdin=Path("train/0.jsonl").read_bytes()).rows
    assert from_pipe == cli(f"dedup train/0.jsonl {line.replace('seen', 'other')}").rows
    assert 0 < len(from_pipe) < 60


def test_every_part_of_a_stream_is_checked_against_the_test_set(cli, shards, monkeypatch):
    monkeypatch.setattr("neardex.jobs.stretches.STRETCH_RECORDS", 7)
    line = "-o - --against test.jsonl"
    streamed = cli(f"dedup - {line} --index seen.db", stdin=Path("train/0.jsonl").read_bytes())
    assert streamed.rows == cli(f"dedup train/0.jsonl {line}").rows


@pytest.mark.parametrize("options", ["", "--index seen.db --metadata-field id"])
@pytest.mark.parametrize("field", ["id", "ID", "meta.votes", "meta.tags[1]", "text", "rank"])
def test_any_field_can_choose_the_copy(cli, save, field, options):
    body = "the same long sentence about a harbour that was closed by a storm for two days and"
    records = [
        {
            "id": number,
            "text": f"{body} {word}",
            "meta": {"votes": number, "tags": [0, number]},
            "metadata": {"rank": number},
        }
        for number, word in [(9, "more"), (10, "nights"), (2, "hours")]
    ]
    save("f.jsonl", records)
    assert cli(f"dedup f.jsonl -o - --keep max:{field} {options}").rows == [records[1]]


@pytest.mark.parametrize("newest", ["b.csv", "c.parquet", "d.xlsx"])
def test_dates_are_compared_across_formats_and_a_file_may_lack_the_field(cli, save, newest):
    def time(name):
        return datetime.datetime(2024, 5, 31, 12 if name == newest else 9)

    save("in/a.csv", f"id,text\na.csv,{text(1)}\n")
    save("in/b.csv", f"id,text,Updated At\nb.csv,{text(1)},{time('b.csv')}\n")
    row = {"id": "c.parquet", "text": text(1), "updated_at": time("c.parquet")}
    pq.write_table(pa.Table.from_pylist([row]), "in/c.parquet")
    book = openpyxl.Workbook()
    book.active.append(["id", "text", "updatedAt"])
    book.active.append(["d.xlsx", text(1), time("d.xlsx")])
    book.save("in/d.xlsx")
    cli("dedup in -o out/ --keep max:updated_at")
    assert ids_in("out") == [newest]


@pytest.mark.parametrize(("keep", "name"), [("max", "report_v3_FINAL.md"), ("min", "report.md")])
def test_the_newest_or_the_oldest_file_is_kept(cli, save, keep, name):
    for day, each in enumerate(["report.md", "zz.md", "a.md", "report_v3_FINAL.md"]):
        os.utime(save(f"in/{each}", edited(text(1, 200), 1, day)), (0, 1e9 + 86400 * day))
    cli(f"dedup in -o out/ --keep {keep}:modified")
    assert os.listdir("out") == [name]


def test_skipped_records_do_not_shift_the_verdicts(cli, save):
    lines = [json.dumps({"id": id, "text": text(1)}) for id in ["a", "x" * 3000, "b", "y" * 3000]]
    save("f.jsonl", "\n".join(["{oops", *lines]))
    result = cli("dedup f.jsonl -o - --keep last --skip-bad")
    assert ([row["id"] for row in result.rows], result.stderr.count("Skipped: ")) == (["b"], 3)


def test_a_file_that_changes_between_the_two_readings_stops_the_run(cli, news, monkeypatch):
    decide = DedupJob.decide

    def change_the_file(*arguments):
        decisions = decide(*arguments)
        Path("news.jsonl").write_text('{"text": "other"}\n')
        return decisions

    monkeypatch.setattr(DedupJob, "decide", change_the_file)
    assert "changed" in cli("dedup news.jsonl -o out.jsonl --keep last", status=1).stderr
    assert os.listdir() == ["news.jsonl"]


def test_an_index_is_only_read_and_its_settings_apply(cli, save, location):
    save("test.jsonl", [{"id": 1, "text": text(1), "site": "a"}])
    cli("add", location, "test.jsonl", "--k", 1, "--partition-by", "site", "--id-type", "int")
    shuffled = " ".join(sorted(text(1).split()))
    save("f.jsonl", [{"id": site, "text": shuffled, "site": site} for site in "ab"])
    before = {path: path.read_bytes() for path in Path().glob("*.db")}
    result = cli("dedup f.jsonl -o out.jsonl --dropped - --journal delete --against", location)
    assert [(row["id"], row["kept"], row["kept_text"]) for row in result.rows] == [("a", 1, None)]
    assert {path: path.read_bytes() for path in Path().glob("*.db")} == before


def test_an_index_in_an_old_format_is_not_upgraded(cli, news, save):
    sample = Path(__file__).parents[1] / "formats" / "0001.db.xz"
    save("old", content := lzma.decompress(sample.read_bytes()))
    assert "0 matched --against" in cli("dedup news.jsonl -o - --against old").stderr
    assert Path("old").read_bytes() == content


def test_the_side_of_a_match_is_plain_even_if_both_sides_use_the_same_ids(cli, save):
    save("test.jsonl", [{"id": "1", "text": text(1)}])
    cli("add test.db test.jsonl")
    save("f.jsonl", [{"id": str(n), "text": text(seed)} for n, seed in enumerate([3, 2, 2, 1])])
    cli("dedup f.jsonl -o out.jsonl --index seen.db --against test.db --dropped d.csv")
    rows = csv.DictReader(Path("d.csv").read_text().splitlines())
    assert [(row["id"], row["kept"], os.path.basename(row["against"])) for row in rows] == [
        ("2", "1", ""),
        ("3", "1", "test.db"),
    ]


def test_the_input_options_apply_to_each_against_file_where_they_can(cli, save):
    train = "".join(f'{{"url": "u{n}", "page": "{text(n)}"}}\n' for n in range(3))
    save("a.csv", f"id,question\nq,{text(0)}\n")
    save("b.jsonl", [{"url": "r", "question": text(1)}])
    line = (
        "dedup - --input-format jsonl --id-field url --text-field page --dry-run --dropped -"
        " --against a.csv --against b.jsonl"
    )
    assert "Name one with --against-text-field" in cli(line, status=1, stdin=train).stderr
    rows = cli(line, "--against-text-field", "question", stdin=train).rows
    assert [(row["id"], row["kept"], row["against"]) for row in rows] == [
        ("u0", "q", "a.csv, line 2"),
        ("u1", "r", "b.jsonl, line 1"),
    ]


def test_a_list_of_texts_that_was_read_as_one_document_draws_a_warning(cli, news, save):
    save("questions.txt", "\n".join(news.values()))
    line = "dedup news.jsonl --dry-run --against questions.txt"
    assert "read as one document" in cli(line).stderr
    notes = cli(line, "--lines").stderr
    assert "5 matched --against" in notes and "Warning" not in notes


@pytest.mark.parametrize("options", ["", "--ignore-common", "--against-only"])
def test_no_row_is_dropped_for_sharing_a_prompt_with_the_test_set(cli, save, options):
    records = [{"id": str(n), "text": f"{text('prompt', 300)} {text(n, 20)}"} for n in range(60)]
    save("train.jsonl", records[:50])
    save("test.jsonl", records[48:])
    cli(f"dedup train.jsonl -o out.jsonl --against test.jsonl {options}")
    assert ids_in("out.jsonl") == [str(n) for n in range(48)]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--keep newest", 2, "max:FIELD"),
        ("--keep max:yaer", 2, "No record has a value for 'yaer'"),
        ("--keep last --scheduler unused", 2, "--keep and --scheduler"),
        ("--against good.txt --scheduler unused", 2, "--against and --scheduler"),
        ("--against missing.jsonl", 1, "no such file"),
        ("--against missing.db", 1, "no index"),
        ("--against empty.db", 1, "holds no documents"),
        ("--against good.txt --against empty.jsonl --index new.db", 1, "empty.jsonl holds no"),
        ("--against blank.csv", 1, "Every text in blank.csv is empty"),
        ("--against bad.jsonl --skip-bad", 1, "--against: bad.jsonl, line 2"),
        ("--against partly", 1, "partly/scan.pdf"),
        ("--against good.txt --partition-by site --skip-bad", 1, "--against: good.txt"),
        ("--against news.jsonl", 2, "both a SOURCE and in --against"),
        ("--against n.db --against good.txt", 2, "either one index"),
        ("--against n.db --index ./n.db", 2, "the same database"),
        ("--against n.db --k 5", 1, "you asked for"),
        ("--against n.db --force --dropped n.db", 2, "an input"),
        ("--against-text-field question", 2, "only be used with --against"),
    ],
)
def test_what_cannot_be_done_is_an_error_and_writes_nothing(
    cli, news, save, options, status, message
):
    if "n.db" in options:
        cli("add n.db news.jsonl")
    if "empty.db" in options:
        cli("init empty.db")
    save("good.txt", text(1))
    save("empty.jsonl", "")
    save("blank.csv", "id,text\n1,\n2, \n")
    save("bad.jsonl", '{"text": "a"}\nbroken\n')
    save("partly/a.txt", text(1))
    save("partly/scan.pdf", b"%PDF-1.4 and nothing more")
    before = sorted(os.listdir())
    assert message in cli(f"dedup news.jsonl -o out.jsonl {options}", status=status).stderr
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("source", "field"),
    [("in", "modified"), ("r.csv", "year"), *(("r.jsonl", f) for f in ("id", "Year", "post.n"))],
)
def test_keep_stores_the_same_metadata_as_add(cli, save, source, field):
    for n in (1, 2):
        os.utime(save(f"in/{n}.txt", text(1)), (n, n))
    save("r.jsonl", [{"id": n, "text": text(1), "Year": n, "post": {"n": n}} for n in (1, 2)])
    save("r.csv", f"id,text,Year\n1,{text(1)},1\n2,{text(1)},2\n")
    cli(f"dedup {source} -o out/ --index seen.db --keep max:{field}")
    assert [row["id"] for row in cli("list seen.db").rows] in (["2"], ["in/2.txt"])
    assert "1 unchanged" in cli(f"add seen.db {source}").stderr


@pytest.mark.parametrize("prompt", ["", text("prompt", 80)], ids=["bare", "prompted"])
@pytest.mark.parametrize("against", ["test.jsonl", "-", "test.jsonl --index seen.db"])
def test_a_question_that_leaked_into_many_records_is_not_boilerplate(cli, save, prompt, against):
    questions = [f"{prompt} {text(('question', n), 30)}" for n in range(8)]
    save("test.jsonl", [{"text": question} for question in questions])
    leaks = [{"id": f"leak{n}", "text": f"{questions[0]} {text(n, 25)}"} for n in range(40)]
    clean = [{"id": f"ok{n}", "text": f"{prompt} {text(('own', n), 30)}"} for n in range(60)]
    save("train.jsonl", leaks + clean)
    line = f"dedup train.jsonl -o - --measure containment --ignore-common --against {against}"
    result = cli(line, stdin=Path("test.jsonl").read_bytes())
    assert result.rows == clean
    assert "40 matched --against" in result.stderr


def test_a_question_too_short_for_containment_is_named_with_the_way_to_find_it(cli, save):
    save("test.jsonl", [{"text": text(1, 7)}, {"text": text(2, 9)}])
    save("train.jsonl", [{"text": f"{text(3)} {text(1, 7)}"}])
    line = "dedup train.jsonl -o - --measure containment --against test.jsonl"
    assert "has 1 text too short" in cli(line).stderr
    result = cli(line, "--passage-words", 7)
    assert result.rows == [] and "too short" not in result.stderr
