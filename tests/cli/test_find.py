"""`find` lists the near-duplicates of any files, and other commands point to it."""

import csv
import gzip
import io
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from reports import report_data, report_documents, report_pairs
from writing import edited, estimated_pairs, families, shingle_set, text, true_jaccard

from neardex import minhash_signature, tokenize
from neardex.cli.app import COMMAND_GROUPS


def groups(result, field="id"):
    return [[member[field] for member in row["members"]] for row in result.rows]


def connected(ids, pairs):
    group_of = {id: {id} for id in ids}
    for a, b in pairs:
        merged = group_of[a] | group_of[b]
        group_of |= dict.fromkeys(merged, merged)
    return {frozenset(group) for group in group_of.values() if len(group) > 1}


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def folder(save):
    """docs/: one story in five places, two of which have the same id, and other files."""
    story = text(1, 100)
    save("docs/a.txt", story)
    save("docs/b.html", f"<html><body><p>{edited(story, 1)}</p></body></html>")
    save("docs/c.csv", f"id,text\n7,{text(2)}\n7,{story}\n")
    save("docs/d.jsonl", [{"id": 7, "text": story}, {"id": 8, "text": text(3)}, {"text": story}])
    save("docs/logo.png", b"\x89PNG\0")
    return story


@pytest.mark.parametrize("threshold", [0.6, 0.8])
@pytest.mark.parametrize("exact", [False, True])
def test_the_groups_are_those_that_brute_force_finds(cli, save, exact, threshold):
    documents = dict(families(20, 6))
    save("in.jsonl", [{"id": id, "text": body} for id, body in documents.items()])
    if exact:
        sets = {id: shingle_set(body.split()) for id, body in documents.items()}
        all_pairs = itertools.combinations(documents, 2)
        pairs = [(a, b) for a, b in all_pairs if true_jaccard(sets[a], sets[b]) >= threshold]
    else:
        signatures = [minhash_signature(tokenize(body), 128) for body in documents.values()]
        pairs = estimated_pairs(list(documents), signatures, threshold)
    rows = cli(f"find in.jsonl --threshold {threshold} {'--exact' * exact}").rows
    assert {frozenset(row["ids"]) for row in rows} == connected(documents, pairs) != set()


@pytest.mark.parametrize("options", ["", "--report r.html"])
def test_mixed_files_with_repeated_ids_lose_no_record(cli, folder, options):
    result = cli(f"find docs {options}")
    (row,) = result.rows
    assert row["ids"][:4] == ["docs/a.txt", "docs/b.html", "7", "7"]
    assert groups(result, "source") == [
        [
            "docs/a.txt",
            "docs/b.html",
            "docs/c.csv, line 3",
            "docs/d.jsonl, line 1",
            "docs/d.jsonl, line 3",
        ]
    ]
    assert row["members"][0]["text"] == f"{folder[:80]}..."
    assert "1 group of near-duplicates, holding 5 of the 7 documents" in result.stderr
    assert "Not read: docs/logo.png" in result.stderr


def test_records_far_apart_in_a_long_file_are_found(cli, save):
    save("in.jsonl", [{"id": n, "text": text(n % 2500, 5)} for n in range(2502)])
    assert groups(cli("find in.jsonl")) == [["0", "2500"], ["1", "2501"]]


def test_the_table_and_csv_say_where_each_member_is(cli, folder):
    assert "7 (docs/c.csv, line 3)" in cli("find docs --format table").stdout
    rows = list(csv.DictReader(io.StringIO(cli("find docs --format csv").stdout)))
    assert [(row["group"], row["size"]) for row in rows] == [("1", "5")] * 5
    assert (rows[2]["id"], rows[2]["source"]) == ("7", "docs/c.csv, line 3")


def test_nothing_is_changed_or_left_behind(cli, folder, monkeypatch, tmp_path):
    os.mkdir("tmp")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    before = snapshot()
    cli("find docs --exact --ignore-common")
    assert snapshot() == before


def test_having_no_duplicates_is_said_plainly(cli, save):
    save("in.jsonl", [{"text": body} for body in (text(1), text(2), "", "")])
    result = cli("find in.jsonl")
    assert result.rows == []
    assert "Found no near-duplicates in 4 documents." in result.stderr


def test_a_folder_of_which_nothing_can_be_read_is_not_free_of_duplicates(cli, save):
    save("docs/logo.png", b"\x89PNG\0")
    assert "1 file could not be read" in cli("find docs", status=1).stderr


def test_a_bad_record_in_a_folder_is_named_and_does_not_hide_the_groups(cli, save, folder):
    save("docs/bad.jsonl", '{"text": "a"}\n{oops\n')
    result = cli("find docs")
    assert (len(result.rows), "docs/bad.jsonl, line 2" in result.stderr) == (1, True)
    cli("find docs/bad.jsonl", status=1)


def test_the_report_shows_the_texts_and_is_as_private_as_they_are(cli, folder):
    os.chmod("docs/a.txt", 0o600)
    cli("find docs --report r.html")
    page = Path("r.html").read_text()
    for shown in folder[:50], "7 (docs/c.csv, line 3)", "7 (docs/d.jsonl, line 1)", "logo.png":
        assert shown in page
    assert os.stat("r.html").st_mode & 0o077 == 0
    assert "--force" in cli("find docs --report r.html", status=2).stderr
    assert "is an input" in cli("find docs --report docs/b.html --force", status=2).stderr
    assert "needs a file" in cli("find docs --report -", status=2).stderr


@pytest.mark.parametrize("options", ["", "--passages"])
def test_the_report_names_no_folder_above_a_source(cli, save, folder, tmp_path, options):
    save("docs/bad.jsonl", '{"text": "a"}\n{oops\n')
    save("feed.jsonl", [{"id": "own", "text": folder}])
    cli(f"find {options} --report r.html", str(tmp_path / "docs"), str(tmp_path / "feed.jsonl"))
    page = Path("r.html").read_text()
    assert tmp_path.name not in page
    assert "docs/logo.png" in page and "docs/bad.jsonl, line 2" in page
    ids = {label["id"] for label in report_data("r.html")["labels"]}
    assert ids >= {"own", "docs/a.txt", "7 (docs/d.jsonl, line 1)", "docs/d.jsonl, line 3"}


def test_sources_of_the_same_name_stay_apart_in_a_report(cli, save, tmp_path):
    for name in "ann", "bob":
        save(f"{name}/essay.txt", text(1))
    cli("find --report r.html", *(str(tmp_path / name / "essay.txt") for name in ("ann", "bob")))
    assert report_pairs("r.html") == [("ann/essay.txt", "bob/essay.txt")]


def test_ids_that_no_index_would_take_stay_apart_in_a_report(cli, save):
    ids = [f"{n}{'x' * 3000}" for n in range(2)] + ["a\0b", "\ud800"]
    for name in "a" * 200, "b" * 200:
        save(
            f"docs/{name}/{'c' * 200}/{'d' * 200}.jsonl", [{"id": id, "text": "a b"} for id in ids]
        )
    assert groups(cli("find docs --report r.html")) == [ids * 2]


def test_a_skipped_record_does_not_shift_the_others(cli, save):
    tenants = ["x", None, "y", "x", "y"]
    records = [{"id": n, "text": text(1), "t": tenant} for n, tenant in enumerate(tenants)]
    save("in.jsonl", [{"id": "no text"}, *records])
    result = cli("find in.jsonl --partition-by t --skip-bad")
    assert groups(result) == [["0", "3"], ["2", "4"]]
    assert "in.jsonl, line 3" in result.stderr


@pytest.mark.parametrize("source", ["q.jsonl", "-"])
def test_find_warns_of_a_group_that_a_shared_prompt_makes(cli, save, source):
    prompt = text("prompt", 200)
    save("q.jsonl", [{"id": n, "text": f"{prompt} {text(n % 30, 10)}"} for n in range(31)])
    stdin = Path("q.jsonl").read_bytes()
    warned = cli(f"find {source}", stdin=stdin)
    assert prompt[:100] in warned.stderr and "--ignore-common" in warned.stderr
    learnt = cli(f"find {source} --ignore-common", stdin=stdin)
    assert groups(learnt) == [["0", "30"]]
    assert groups(learnt, "text")[0][0].startswith(f"...{text(0, 10)[:40]}")
    assert len(groups(cli(f"find {source} --no-ignore-common", stdin=stdin))[0]) == 31


def test_short_texts_get_a_pointer_to_tune(cli, save):
    save("in.jsonl", [{"text": text(n, 3)} for n in range(30)])
    assert "neardex tune" in cli("find in.jsonl").stderr


def test_names_and_texts_cannot_control_the_terminal(cli, save):
    for name in "docs/a\x1b[2J.txt", "docs/[bold]b.txt":
        save(name, "\x1b]0;title\x07 [red]one two\u202e")
    shown = cli("find docs --format table").stdout
    assert "\x1b" not in shown
    assert all(each in shown for each in (r"a\x1b[2J", "[bold]b", r"\x07 [red]one two\u202e"))


INDEX_COMMANDS = {
    name
    for heading, commands in COMMAND_GROUPS.items()
    for name in commands
    if heading.endswith("an index") and name not in ("tune", "compile")
}


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} DATA" for name in sorted(INDEX_COMMANDS)),
        *(f"{name} DATA n.db" for name in ("add", "query", "clusters")),
        "restore n.db DATA",
        "merge new.db DATA",
        "dedup b.jsonl -o out.jsonl --index DATA",
        "DATA",
    ],
)
def test_data_in_the_place_of_an_index_is_left_alone_and_pointed_to_find(cli, save, news, line):
    files = {"a.csv": "text\na\n", "a.docx": b"PK\3\4\0", "a.parquet": b"PAR1\x15\0", "notes": "a"}
    files |= {"my docs/a.txt": "a", "b.jsonl": [{"text": "a"}], "a.gz": gzip.compress(b"a")}
    for name, content in files.items():
        save(name, content)
    before = snapshot()
    for data in "'my docs'", "a.csv", "a.docx", "a.parquet", "notes", "a.gz", "news.jsonl":
        result = cli(line.replace("DATA", data), status=2 if line == "DATA" else 1)
        assert f"`neardex find {data}`" in result.stderr
    assert snapshot() == before


def test_an_index_may_have_any_name_and_find_points_back_to_clusters(cli, news):
    for name in "index.json", "index", "n.db":
        cli(f"add {name} news.jsonl")
        assert len(cli(f"clusters {name}").rows) == 2
    assert "`neardex clusters n.db`" in cli("find n.db", status=1).stderr


def test_help_suggests_find_first(cli):
    assert cli("--help").stdout.partition("Examples:")[2].split()[:2] == ["neardex", "find"]


def test_passages_lists_the_share_of_each_document_that_is_in_any_other(cli, save):
    first, second, prompt = text(1, 30), text(2, 20), text("prompt", 20)
    save("prompt.txt", prompt)
    save("class/copied.txt", f"{first} {text(3, 50)} {second}")
    save("class/honest.txt", f"{prompt} {text(4)}")
    save("class/other.txt", f"{prompt} {text(5)}")
    save("class/short.txt", "Sorry, no time.")
    save("class/scan.pdf", b"not really a PDF")
    save("sources.jsonl", [{"id": "s", "text": first}, {"id": "s", "text": f"{second} {text(6)}"}])
    assert "add --passages" in cli("find class sources.jsonl").stderr
    result = cli("find class sources.jsonl --passages --ignore prompt.txt --report out.html")
    assert [(row["id"], row["copied"], row["shared_with"]) for row in result.rows] == [
        ("class/copied.txt", 0.5, ["s (sources.jsonl, line 1)", "s (sources.jsonl, line 2)"]),
        ("s", 1, ["class/copied.txt"]),
        ("s", 0.25, ["class/copied.txt"]),
    ]
    assert "class/short.txt: too short" in result.stderr
    assert "in 3 of 7 documents. 2 could not be checked." in result.stderr
    page = Path("out.html").read_text()
    assert "class/honest.txt" in page and "scan.pdf" in page
    for format in "table", "csv":
        assert (
            "class/copied.txt" in cli("find class sources.jsonl --passages --format", format).stdout
        )
    assert "cannot be used together" in cli("find class --passages --exact", status=2).stderr


@pytest.fixture
def scanned_class(save):
    """class/: three PDFs with a scanned page, of which two have the same text, and other files."""
    from sources.test_extract import PICTURE, lines, pdf

    for name, seed in ("copy", 1), ("original", 1), ("own", 2):
        save(f"class/{name}.pdf", pdf(lines(text(seed, 10)), PICTURE, lines("The end")))
    save("class/typed.txt", text(3))
    save("class/short.txt", "Sorry, no time.")
    save("class/photo.jpg", b"\xff\xd8")


def test_a_partly_scanned_essay_is_counted_once_and_is_never_clean(cli, scanned_class):
    result = cli("find class --passages --report r.html")
    assert ["page 2" in row["note"] for row in result.rows] == [True, True]
    assert "Partly checked: class/own.pdf: no text layer on page 2" in result.stderr
    assert "in 2 of 6 documents. 2 could not be checked. 1 had none, but" in result.stderr
    assert "partly" in cli("find class --passages --format table").stdout
    assert len(report_data("r.html")["documents"]) == 6
    assert Path("r.html").read_text().count("<li><bdi>") == 5
    expected = {
        "class/copy.pdf": ("matched", True),
        "class/original.pdf": ("matched", True),
        "class/own.pdf": ("partly-checked", True),
        "class/typed.txt": ("clean", False),
        "class/short.txt": ("not-checked", False),
    }

    def statuses(path):
        rows = report_documents(path).items()
        return {id: (row["status"], "page 2" in row["note"]) for id, row in rows}

    assert statuses("r.html") == expected | {"class/photo.jpg": ("not-checked", False)}
    assert "Stored as metadata" not in cli("add n.db class --passages --store-text").stderr
    cli("report n.db --passages -o stored.html")
    assert statuses("stored.html") == expected


@pytest.mark.parametrize("options", ["", "--keep longest", "--index n.db"])
def test_dedup_keeps_scans_whose_readable_parts_are_the_same(cli, scanned_class, options):
    cli(f"dedup class -o kept/ {options}")
    assert sorted(os.listdir("kept")) == sorted(os.listdir("class"))


def test_word_files_of_photographed_pages_are_neither_clean_nor_dropped(cli, save):
    from sources.test_word import docx, picture

    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        save(f"class/{name}.docx", docx(f"<p><t>{text(seed, 12)}</t></p>{picture(15, 20) * 2}"))
    assert "Partly checked: class/c.docx" in cli("find class --passages").stderr
    cli("dedup class -o kept/")
    assert sorted(os.listdir("kept")) == ["a.docx", "b.docx", "c.docx"]
