import csv
import json
import os
from email.message import EmailMessage
from pathlib import Path
from unittest.mock import Mock

import pytest
from writing import families, text

from neardex import Index
from neardex.errors import IndexNotFoundError


def kept(path="out.jsonl"):
    return [json.loads(line)["id"] for line in Path(path).read_text().splitlines()]


def test_kept_records_are_unchanged_and_dropped_ones_name_their_match(cli, news):
    result = cli("dedup news.jsonl -o out.jsonl --dropped dropped.jsonl --exact")
    assert "Kept 3 of 5 documents, and dropped 2." in result.stderr
    lines = Path("news.jsonl").read_text().splitlines(keepends=True)
    assert Path("out.jsonl").read_text() == "".join(lines[::2])
    row = json.loads(Path("dropped.jsonl").read_text().splitlines()[0])
    (own_word,) = set(news["b"].split()) - set(news["a"].split())
    assert own_word in row["text"] and own_word not in row["kept_text"]
    assert row | {"text": "", "kept_text": ""} == {
        "id": "b",
        "kept": "a",
        "similarity": 95 / 101,
        "identical": False,
        "source": "news.jsonl, line 2",
        "text": "",
        "kept_text": "",
    }
    assert sorted(os.listdir()) == ["dropped.jsonl", "news.jsonl", "out.jsonl"]


def test_a_table_stays_a_table_through_a_pipe(cli):
    result = cli("dedup - -o - --dropped d.csv", stdin="id;text\r\n1;a b\r\n2;A b\r\n3;c\r\n")
    assert result.stdout_bytes == b"id;text\r\n1;a b\r\n3;c\r\n"
    (row,) = csv.DictReader(Path("d.csv").read_text().splitlines())
    assert (row["id"], row["kept"]) == ("2", "1")


def test_kept_files_are_copied_to_a_folder(cli, news, save):
    for id, content in news.items():
        save(f"in/{id}.txt", content)
    cli("dedup in -o out/ --threshold 1")
    assert sorted(os.listdir("out")) == ["a.txt", "b.txt", "c.txt", "e.txt"]


def test_an_index_remembers_what_earlier_runs_kept(cli, news, save):
    for _ in range(2):
        cli("dedup news.jsonl -o out.jsonl --index seen.db --exact --force")
        assert kept() == ["a", "c", "e"]
    save("next.jsonl", [{"id": "f", "text": news["b"]}, {"id": "g", "text": text(9)}])
    cli("dedup next.jsonl -o out.jsonl --index seen.db --force")
    assert kept() == ["g"]


def test_a_skipped_record_does_not_shift_the_verdicts_after_it(cli, save):
    texts = [("a", 1), ("a", 2), ("b", 1), ("x" * 3000, 4), ("c", 3)]
    save("f.jsonl", [{"id": id, "text": text(seed)} for id, seed in texts])
    assert "f.jsonl, line" in cli("dedup f.jsonl -o out.jsonl --index s.db", status=1).stderr
    assert not os.path.exists("out.jsonl")
    assert "2 bad records" in cli("dedup f.jsonl -o out.jsonl --index s.db --skip-bad").stderr
    assert kept() == ["a", "c"]


@pytest.mark.parametrize(
    "options",
    [
        "news.jsonl -o old.jsonl",
        "news.jsonl -o new.jsonl --dropped old.jsonl",
        "news.jsonl --force -o news.jsonl",
        "news.jsonl --force -o link.jsonl",
        ". --glob *.jsonl --force -o old.jsonl",
        "news.jsonl --force -o new.jsonl --dropped news.jsonl",
        "news.jsonl --force -o new.jsonl --dropped ./new.jsonl",
        "news.jsonl --force -o n.db --index n.db",
        "news.jsonl --force -o new.db --index new.db",
        "news.jsonl --force -o new.jsonl --dropped n.db-wal --index n.db",
        "news.jsonl --force -o old.jsonl --stop-words old.jsonl",
        "news.jsonl -o new.csv --index new.db",
        "news.jsonl -o new.jsonl --dropped d.xlsx",
        "news.jsonl -o new.jsonl --force --dropped .",
        "news.jsonl -o no/folder.jsonl",
        "news.jsonl -o - --dropped -",
    ],
)
def test_nothing_that_is_needed_is_overwritten(cli, indexed, save, options):
    save("old.jsonl", [{"text": "precious"}])
    os.link("news.jsonl", "link.jsonl")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    cli(f"dedup {options}", status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def stored(path):
    try:
        with Index(path, read_only=True) as index:
            return len(index)
    except IndexNotFoundError:
        return 0


def test_a_killed_run_is_finished_by_another_with_the_same_output(cli, save, start):
    save("f.jsonl", [{"id": id, "text": content} for id, content in families(60, 40)])
    cli("dedup f.jsonl -o clean.jsonl --dropped clean.csv --index clean.db")
    content = Path("f.jsonl").read_bytes()

    # Nobody reads its list of dropped records, so the run stalls part of the way through.
    line = "dedup - -o out.jsonl --index seen.db --dropped"
    process = start(line, "-")
    with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
        pipe.write(content)
    process.stdin.close()
    assert process.stdout.read(1)
    process.kill()
    process.wait()
    assert (os.path.exists("out.jsonl"), stored("seen.db")) == (False, 0)

    cli(line, "out.csv", stdin=content)
    assert Path("out.jsonl").read_text() == Path("clean.jsonl").read_text()
    assert Path("out.csv").read_text() == Path("clean.csv").read_text().replace("f.jsonl", "stdin")


def test_a_cluster_gives_the_same_results(cli, ids, news, save, start):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        cli("add n.db news.jsonl --scheduler", cluster.scheduler_address)
        save(
            "f.jsonl", f'{{oops\n{{"id": "\\u0000", "text": "x"}}\n{Path("news.jsonl").read_text()}'
        )
        line = "dedup f.jsonl -o out.jsonl --dropped d.csv --skip-bad --scheduler"
        notes = start(line, cluster.scheduler_address).communicate()[1]
        piped = start("dedup - -o - --scheduler", cluster.scheduler_address)
        assert (
            piped.communicate(Path("news.jsonl").read_bytes())[0] == Path("out.jsonl").read_bytes()
        )
        assert piped.returncode == 0
    assert notes.count(b"Skipped: ") == 2
    assert "f.jsonl, line 4" in Path("d.csv").read_text()
    assert ids("list n.db") == list(news)
    assert kept() == ["a", "c", "e"]


def test_threads_and_cache_apply_with_no_index(cli, news, monkeypatch):
    spy = Mock(wraps=Index.temporary)
    monkeypatch.setattr(Index, "temporary", spy)
    cli("dedup news.jsonl -o out.jsonl --threads 1 --cache-mb 2 --timeout 5")
    assert {"threads": 1, "cache_bytes": 2**21}.items() <= spy.call_args.kwargs.items()


@pytest.mark.parametrize("command", ["dedup f.jsonl -o out.jsonl", "find f.jsonl"])
def test_the_summary_says_when_a_title_counts(cli, save, command):
    save("f.jsonl", [{"title": "A title", "text": text(1)}])
    expected = 'Compared the text in "text" and "title" (only where the text is a few words).'
    assert expected in cli(command).stderr.splitlines()


@pytest.mark.parametrize("copies", [3, 300])
def test_the_summary_names_the_fields_and_the_largest_groups(cli, save, copies):
    bodies = ["see above"] * copies + [text(1)] * 2 + [text(2)]
    save("f.jsonl", [{"id": "same id", "body": body} for body in bodies])
    assert cli("dedup f.jsonl -o out.jsonl").stderr.splitlines()[1:] == [
        'Compared the text in "body".',
        "The largest groups of near-duplicates, each with the start of one text:",
        f"{copies:>9}  see above",
        f"{2:>9}  {text(1)[:80]}...",
    ]


@pytest.mark.parametrize("options", ["", "--index seen.db"])
@pytest.mark.parametrize("others", [0, 3000])
def test_a_dropped_record_is_listed_with_the_place_where_the_texts_differ(
    cli, save, options, others
):
    bodies = [f"Ünï \ud800 {text(1)}", *map(text, range(2, 2 + others)), f"Later:\n{text(1)}"]
    save("f.jsonl", [{"id": str(n), "text": body} for n, body in enumerate(bodies)])
    (row,) = cli(f"dedup f.jsonl -o out.jsonl --dropped - {options}").rows
    context = " ".join(text(1).split()[:3])
    assert row["text"] == f"Later: {context}..."
    assert row["kept_text"].startswith("Ünï") and row["kept_text"].endswith(f" {context}...")


def test_differences_far_into_a_text_are_shown_instead_of_its_start(cli, save):
    words = [f"w{n}" for n in range(300)]
    changed = [*words[:100], "rose", *words[101:250], *words[251:]]
    save("f.jsonl", [{"text": " ".join(each)} for each in (words, changed)])
    (row,) = cli("dedup f.jsonl --dry-run --dropped -").rows
    assert row["text"] == "...w97 w98 w99 rose w101 w102 w103 ... w247 w248 w249 w251 w252 w253..."
    assert row["kept_text"] == (
        "...w97 w98 w99 w100 w101 w102 w103 ... w247 w248 w249 w250 w251 w252 w253..."
    )


def test_a_large_field_that_is_not_compared_does_not_matter(cli, save):
    save("f.jsonl", [{"id": "a", "text": text(1), "raw": "x" * 1_100_000}, {"text": text(2)}])
    cli("dedup f.jsonl -o out.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("f.jsonl").read_bytes()


def test_files_that_cannot_be_read_are_kept(cli, save):
    for name, content in {"a.txt": text(1), "b.txt": text(1), ".hidden": "x"}.items():
        save(f"in/{name}", content)
    save("in/sub/broken.pdf", b"%PDF-1.4 and nothing more")
    save("in/photo.jpg", b"\xff\xd8\xff")
    cli("dedup in -o out/")
    copied = sorted(str(path) for path in Path("out").rglob("*") if path.is_file())
    assert copied == ["out/a.txt", "out/photo.jpg", "out/sub/broken.pdf"]
    listed = cli("dedup in -o -").stdout.split()
    assert sorted(listed) == ["in/a.txt", "in/photo.jpg", "in/sub/broken.pdf"]
    cli("dedup in/sub -o only-unread/")
    assert os.listdir("only-unread") == ["broken.pdf"]


def test_messages_that_differ_only_in_an_attachment_are_both_kept(cli, save):
    for name in "ab":
        message = EmailMessage()
        message.set_content(text(1))
        message.add_attachment(name.encode(), "application", "pdf", filename="invoice.pdf")
        save(f"mail/{name}.eml", message.as_bytes())
    assert cli("dedup mail -o out/ --dropped -").rows == []
    assert sorted(os.listdir("out")) == ["a.eml", "b.eml"]
