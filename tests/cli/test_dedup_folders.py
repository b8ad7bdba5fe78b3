"""`dedup -o FOLDER/` and `dedup --dry-run`."""

import csv
import gzip
import json
import lzma
import os
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from writing import families, kept_in_place_of, text

import neardex
from neardex import Index
from neardex.sources import read


def files(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def json_lines(documents):
    return "".join(f"{json.dumps({'id': id, 'text': body})}\n" for id, body in documents).encode()


def save_in_every_format(save, shards):
    save("in/a.jsonl.gz", gzip.compress(json_lines(shards[0])))
    save(
        "in/b.csv", ("body;id\r\n" + "".join(f"{t};{i}\r\n" for i, t in shards[1])).encode("utf-16")
    )
    save("in/c.json", json.dumps([{"id": id, "content": body} for id, body in shards[2]], indent=1))
    save("in/d/misnamed.jsonl", lzma.compress(json_lines(shards[3])))
    table = pa.Table.from_pylist([{"id": id, "text": body, "raw": b"1"} for id, body in shards[4]])
    pq.write_table(table, "in/d/part.parquet", compression="zstd")
    book = openpyxl.Workbook()
    for row in [("id", "text"), *shards[5]]:
        book.active.append(row)
    book.save("in/e.xlsx")
    return sorted(files("in"))


def test_each_input_gets_an_output_like_itself_and_duplicates_are_found_across_them(cli, save):
    documents = families(30, 8)
    shards = [documents[start : start + 40] for start in range(0, 240, 40)]
    names = save_in_every_format(save, shards)
    cli("dedup in -o out/ --exact --no-ignore-common")

    chosen = kept_in_place_of([body for _, body in documents], range(240))
    kept = {documents[row] for row in chosen}
    assert sorted(files("out")) == names
    for name, shard in zip(names, shards, strict=True):
        assert [each[:2] for each in read(f"out/{name}")] == [d for d in shard if d in kept]
        assert files("out")[name][:2] == files("in")[name][:2]
    parquet = pq.ParquetFile("out/d/part.parquet")
    assert parquet.schema_arrow == pq.read_schema("in/d/part.parquet")
    assert parquet.metadata.row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize("options", ["", "--keep longest"])
def test_a_shard_that_loses_every_record_gets_a_valid_empty_output(cli, save, options):
    save_in_every_format(save, [[("copy", text(1))]] * 6)
    save("in/0.txt", text(1))
    save("in/z-empty.jsonl", "")
    save("in/z-header.csv", "id,text\n")
    assert "Copied" not in cli(f"dedup in -o out/ {options}").stderr
    out = files("out")
    assert out.keys() == files("in").keys()
    assert gzip.decompress(out["a.jsonl.gz"]) == lzma.decompress(out["d/misnamed.jsonl"]) == b""
    assert (out["b.csv"].decode("utf-16"), json.loads(out["c.json"])) == ("body;id\r\n", [])
    assert pq.read_table("out/d/part.parquet").shape == (0, 3)
    assert list(openpyxl.load_workbook("out/e.xlsx").active.values) == [("id", "text")]
    assert (out["z-empty.jsonl"], out["z-header.csv"]) == (b"", b"id,text\n")


def test_files_of_one_name_keep_the_folders_that_tell_them_apart(cli, save):
    for year in 2024, 2025:
        save(f"data/{year}/a.txt", f"{text(year)}\n{text(1)}\n")
    cli("dedup data/2024/a.txt data/2025/a.txt --lines -o out/")
    assert files("out") == {
        "2024/a.txt": f"{text(2024)}\n{text(1)}\n".encode(),
        "2025/a.txt": f"{text(2025)}\n".encode(),
    }


def test_a_shard_whose_records_are_all_refused_still_gets_an_output(cli, save):
    save("in/a.jsonl", [{"id": "a", "text": text(1)}])
    save("in/b.jsonl", [{"id": "x" * 3000, "text": text(2)}])
    cli("dedup in -o out/ --skip-bad")
    assert files("out") == files("in") | {"b.jsonl": b""}


def test_a_file_that_cannot_be_read_is_copied_but_never_past_against(cli, save):
    save("in/a.jsonl", [{"text": text(1)}])
    save("in/b.csv", f"question\n{text(2)}\n")
    save("in/_SUCCESS", "")
    save("test.txt", text(2))
    assert "Copied 1 file that could not be compared" in cli("dedup in -o out/").stderr
    assert files("out") == files("in")
    line = "dedup in -o clean/ --against test.txt"
    assert "in/b.csv could not be read" in cli(line, status=1).stderr
    assert not os.path.exists("clean")
    assert "Left out 1 file" in cli(line, "--skip-bad").stderr
    assert sorted(files("clean")) == ["_SUCCESS", "a.jsonl"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("in -o old/", 2, "--force"),
        ("in -o in/ --force", 2, "an input"),
        ("in -o in/sub/ --force", 2, "an input"),
        ("in -o linked/ --force", 2, "also reads or writes"),
        ("in -o old/ --force --dropped old/a.jsonl", 2, "also reads or writes"),
        ("in -o old/ --force --against old/a.jsonl", 2, "an input"),
        ("in -o blocked/ --force", 2, "blocked/sub is in the way"),
        ("in -o bad.jsonl/", 2, "bad.jsonl is in the way"),
        ("- -o new/", 2, "a pipe has no name"),
        ("in/a.jsonl in/link/../a.jsonl -o new/", 2, "both be written as a.jsonl"),
        ("in bad.jsonl -o new/ --dropped d.csv", 1, "line 2"),
        ("in/a.jsonl in/sub/b.jsonl bad.jsonl -o old/ --force", 1, "line 2"),
    ],
)
def test_a_refused_or_failed_run_changes_nothing(cli, save, options, status, message):
    for seed, name in enumerate(["in/a.jsonl", "in/sub/b.jsonl", "old/a.jsonl", "blocked/sub"]):
        save(name, [{"text": text(seed)}] * 2)
    save("bad.jsonl", '{"text": "a"}\nbroken\n')
    for folder in "linked", "old/inner":
        os.mkdir(folder)
    os.symlink("../in/sub", "linked/sub")
    os.symlink("../old/inner", "in/link")
    before = files(), sorted(os.listdir())
    assert message in cli(f"dedup {options}", status=status, stdin="text").stderr
    assert (files(), sorted(os.listdir())) == before


def test_an_output_is_as_private_as_its_input(cli, save):
    os.chmod(save("in/a.jsonl", [{"text": text(1)}]), 0o600)
    os.mkdir("out")
    cli("dedup in -o out")
    assert os.stat("out/a.jsonl").st_mode & 0o777 == 0o600


def test_an_output_or_a_dry_run_must_be_asked_for(cli, news):
    assert "--dry-run" in cli("dedup news.jsonl", status=2).stderr


@pytest.mark.parametrize("options", ["", "-o out.jsonl", "-o -", "-o out/ --index new.db"])
def test_a_dry_run_reports_and_writes_nothing(cli, news, options):
    result = cli(f"dedup news.jsonl --dry-run {options}")
    assert "Would keep 3 of 5 documents, and drop 2." in result.stderr
    assert (result.stdout, os.listdir()) == ("", ["news.jsonl"])


@pytest.mark.parametrize("earlier_runs", [0, 1, 2])
def test_a_dry_run_predicts_the_real_one_and_leaves_the_index_alone(
    cli, save, location, earlier_runs
):
    documents = families(10, 6)
    save("old.jsonl", json_lines(documents[:30]))
    save("new.jsonl", json_lines(documents[20:]))
    cli("init", location, "--threshold", 0.6)
    for name in ["old.jsonl", "new.jsonl"][:earlier_runs]:
        cli(f"dedup {name} -o out.jsonl --force --index", location)

    def state():
        with Index(location, read_only=True) as index:
            stored = list(index), index.settings
        return stored, {name: data for name, data in files().items() if name.endswith(".db")}

    before = state()
    line = "dedup new.jsonl --ignore-common --dropped - -o out.jsonl --force --index"
    predicted = cli(line, location, "--dry-run", "--journal", "delete").rows
    assert state() == before
    assert predicted == cli(line, location).rows != []


def test_a_dry_run_does_not_upgrade_an_old_index(cli, news, save):
    sample = Path(__file__).parents[1] / "formats" / "0001.db.xz"
    save("old.db", content := lzma.decompress(sample.read_bytes()))
    assert "Would keep 3 of 5" in cli("dedup news.jsonl --dry-run --index old.db").stderr
    assert Path("old.db").read_bytes() == content


@pytest.mark.parametrize("options", ["--dry-run", "-o out/ --keep last"])
def test_files_that_were_read_only_in_part_are_never_dropped(cli, save, options):
    for name in "ab":
        message = EmailMessage()
        message.set_content(text(1))
        message.add_attachment(name.encode(), "application", "pdf", filename="invoice.pdf")
        save(f"mail/{name}.eml", message.as_bytes())
    save("mail/c.txt", text(2))
    cli(f"dedup mail --dropped d.csv {options}")
    assert list(csv.DictReader(Path("d.csv").read_text().splitlines())) == []
    assert all(verdict.kept for verdict in neardex.dedup(read("mail")))
    for _ in range(2):
        cli("add new.db mail --if-new")
        assert len(cli("list new.db").rows) == 3


def test_file_names_need_not_be_utf8(cli, ids, save):
    try:
        save("in/caf\udce9.txt", text(1))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    save("in/copy.txt", text(1))
    save(r"in/literal\xe9.txt", text(2))
    save("in/\udce9t\udce9/r\udce9.jsonl", [{"text": text(3)}] * 2)
    cli("dedup in -o out/ --dropped dropped.csv")
    assert files("out").keys() == files("in").keys() - {"copy.txt"}
    assert r"caf\xe9.txt" in Path("dropped.csv").read_text()

    for _ in range(2):
        cli("add n.db in --remove-missing")
        assert len(ids("list n.db")) == 5
    os.remove("in/caf\udce9.txt")
    cli("add n.db in --remove-missing")
    assert [id for id in ids("list n.db") if ".txt" in id] == ["in/copy.txt", r"in/literal\xe9.txt"]


def test_a_file_left_by_an_earlier_run_does_not_pass_for_kept(cli, save):
    save("in/a.txt", text(1))
    save("in/b.txt", text(2))
    save("test.txt", text(2))
    cli("dedup in -o out/")
    assert "Warning" not in cli("dedup in -o out/ --force").stderr
    assert "out/b.txt" in cli("dedup in -o out/ --force --against test.txt", status=1).stderr
    save("in/b.txt", text(1))
    assert "out/b.txt" in cli("dedup in -o out/ --force").stderr
    assert files("out") == {"a.txt": text(1).encode(), "b.txt": text(2).encode()}
