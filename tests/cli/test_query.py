import csv
import io
import json
import os
from pathlib import Path

import pytest
from reports import report_pairs
from writing import text


def test_matches_are_json_lines_in_a_pipe_best_first(cli, indexed):
    first, second = cli("query n.db --text", indexed["a"]).rows
    assert first == {
        "query": indexed["a"],
        "id": "a",
        "similarity": 1.0,
        "identical": True,
        "metadata": {"site": "wire", "year": 2019},
    }
    assert (second["id"], second["identical"]) == ("b", False)


def test_each_record_of_a_source_is_a_query_under_its_id(cli, indexed):
    rows = cli("query n.db - --id c", stdin=Path("news.jsonl").read_text()).rows
    assert (
        "".join(f"{row['query']}{row['id']} " for row in rows) == "cd aa ab bb ba cc cd dc dd ee "
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["b"]),
        ("--threshold 1", []),
        ("--threshold 0 --limit 2", ["b", "c"]),
        ("--threshold 0 --where site=wire", ["c", "d"]),
        ("--threshold 0 --where year=2022", ["c"]),
        ("""--threshold 0 --where-json '{"year": "2022"}'""", []),
        ("""--threshold 0 --where site=wire --where-json '{"year": {"gt": 2022}}'""", ["d"]),
    ],
)
def test_options_narrow_the_matches(ids, indexed, options, expected):
    assert ids(f"query n.db --id a {options}") == expected


def test_exact_gives_the_true_jaccard_or_says_what_it_needs(cli, indexed):
    assert cli("query n.db --id a --exact").rows[0]["similarity"] == 95 / 101
    cli("add bare.db news.jsonl")
    assert "--store-text" in cli("query bare.db --id a --exact", status=1).stderr
    assert "--passages" in cli("query bare.db --text x --passages", status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--id a --threshold 80",
        "--id a --limit -1",
        "--id a --where site",
        "--id a --where year>=2020",
        "--id a --where site=wire --where site=blog",
        "--id a --where-json [1]",
        "--id a --where-json {oops",
        "--id a --where-json " + "[" * 10_000,
        """--id a --where-json '{"year": {"over": 1}}'""",
        "--id a --passages --exact",
        "--id a --format xml",
    ],
    ids=lambda options: options[:40],
)
def test_a_wrong_call_exits_2(cli, indexed, options):
    assert cli(f"query n.db {options}", status=2).stdout == ""


@pytest.mark.parametrize(
    "line",
    [
        "query X --text a",
        "pairs X",
        "clusters X",
        "info X",
        "list X",
        "show X a",
        "remove X a",
        "prune X --where a=b",
        "check X",
        "check X --repair",
        "compact X",
        "backup X b.db",
        "rebuild X",
        "report X -o r.html",
    ],
)
def test_a_mistyped_index_is_an_error_and_no_new_file(cli, line):
    assert "no index at typo.db" in cli(line.replace("X", "typo.db"), status=1).stderr
    assert os.listdir() == []


def test_a_text_given_as_a_source_points_to_its_option(cli, indexed):
    assert "--text" in cli("query n.db 'storm closes harbour'", status=1).stderr


def test_passages_give_the_coverage_and_the_place(cli, ids, indexed):
    copied = " ".join(indexed["e"].split()[:20])
    essay = f"{text(9, 30)} {copied}"
    (row,) = cli("query n.db --passages --text", essay).rows
    ((start, end),) = row["spans"]
    assert (row["id"], row["coverage"], row["capped"]) == ("e", 0.4, False)
    assert essay[start:end] == copied
    assert cli("query n.db --passages --threshold 0.5 --text", essay).rows == []
    assert ids("query n.db --passages --id c --limit 1") == ["d"]


def test_passages_say_when_they_were_capped(cli, indexed):
    result = cli("query n.db --passages --max-per-passage 1 --quiet --text", indexed["c"])
    assert result.rows[0]["capped"]
    assert "--max-per-passage" in result.stderr


def test_fail_on_match_tells_a_match_from_none(cli, indexed):
    assert cli("query n.db --fail-on-match --id a", status=3).rows[0]["id"] == "b"
    assert "No matches" in cli("query n.db --fail-on-match --id e").stderr


def test_a_scan_is_reported_as_unread_and_never_as_free_of_matches(cli, indexed, save):
    writer = pytest.importorskip("pypdf").PdfWriter()
    writer.add_blank_page(200, 200)
    save("essays/own.txt", text(9))
    save("essays/.DS_Store", b"\0")
    cli("query n.db essays --fail-on-match")
    writer.write("essays/scan.pdf")

    assert "Not read: essays/scan.pdf" in cli("query n.db essays --quiet").stderr
    assert "may still contain matches" in cli("query n.db essays --fail-on-match", status=1).stderr
    for alone in ("essays/scan.pdf", "essays --glob *.pdf"):
        error = cli(f"query n.db {alone}", status=1).stderr
        assert "scan.pdf" in error
        assert "No matches" not in error


def test_pairs_and_clusters_have_their_shapes(cli, indexed):
    assert [(row["a"], row["b"]) for row in cli("pairs n.db").rows] == [("a", "b"), ("c", "d")]
    assert cli("pairs n.db --limit 1 --exact").rows == [{"a": "c", "b": "d", "similarity": 1.0}]
    assert cli("clusters n.db").rows == [{"ids": ["a", "b"]}, {"ids": ["c", "d"]}]
    table = cli("clusters n.db --where site=wire --format csv").stdout
    assert table == "cluster,size,id\n1,2,c\n1,2,d\n"


@pytest.mark.parametrize("count", [0, 1, 3])
def test_unrelated_documents_give_valid_empty_results(cli, save, count):
    save("f.jsonl", [{"text": text(seed)} for seed in range(count)])
    cli("add n.db f.jsonl")
    assert cli("pairs n.db").stdout == cli("clusters n.db").stdout == ""
    assert cli("pairs n.db --format csv").stdout == "a,b,similarity\n"
    cli("dedup f.jsonl -o out.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("f.jsonl").read_bytes()


def test_csv_holds_no_formula(cli, save):
    risky = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", 'plain, "quoted"']
    cli("add n.db", save("f.jsonl", [{"id": id, "text": "same"} for id in risky]))
    rows = list(csv.DictReader(io.StringIO(cli("list n.db --format csv").stdout)))
    assert [row["id"] for row in rows] == [*(f"'{id}" for id in risky[:-1]), risky[-1]]


def test_a_long_table_has_one_header_and_lines_up(cli, save):
    cli("add n.db", save("f.jsonl", [{"id": 999 - n, "text": "same"} for n in range(950)]))
    header, *rows = cli("list n.db --format table").stdout.splitlines()
    assert len(rows) == 950
    assert {row.index(row.split()[1]) for row in rows} == {header.index("added_at")}


def test_a_report_is_written_for_an_index_or_for_queries(cli, indexed, save):
    cli("report n.db -o r.html")
    assert indexed["c"].split()[0] in Path("r.html").read_text()
    save("essays/kim.txt", indexed["e"])
    assert "--force" in cli("report n.db essays -o r.html", status=2).stderr
    cli("report n.db essays -o r.html --force")
    assert "kim.txt" in Path("r.html").read_text()
    for needed in ("n.db", "essays/kim.txt"):
        assert "another file" in cli(f"report n.db essays --force -o {needed}", status=2).stderr


def test_a_glob_that_finds_nothing_is_no_all_clear(cli, indexed, save):
    save("essays/kim.txt", indexed["e"])
    assert "--glob '*.text'" in cli("query n.db essays --glob *.text --quiet").stderr
    cli("query n.db essays --glob *.text --fail-on-match", status=1)


def test_a_report_can_skip_a_query_that_is_past_a_limit(cli, indexed, save):
    save("q.jsonl", [{"id": "x" * 2001, "text": "a"}, {"id": "kim", "text": indexed["e"]}])
    cli("report n.db q.jsonl -o r.html", status=1)
    cli("report n.db q.jsonl -o r.html --skip-bad")
    assert "q.jsonl, line 1" in Path("r.html").read_text()
    assert report_pairs("r.html") == [("kim", "e")]


def test_a_report_names_the_input_that_it_could_not_check(cli, indexed, save):
    save("essays/own.txt", text(9))
    save("essays/.DS_Store", b"\0")
    cli("report n.db essays -o clear.html")
    page = Path("clear.html").read_text()
    assert "<dt>Not checked</dt><dd>0</dd>" in page and 'id="unread"' not in page

    save("essays/old.doc", b"\0")
    save("essays/blank.txt", " \n")
    save("essays/more.jsonl", '{"text": "a"}\n' + "{broken\n" * 102)
    cli("report n.db essays -o r.html --skip-bad")
    page = Path("r.html").read_text()
    for said in ("Not checked", "old.doc", "blank.txt", "more.jsonl, line 2", "2 more bad records"):
        assert said in page
    assert ".DS_Store" not in page


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("query n.db --text a --max-per-passage 5", "--passages"),
        ("query n.db --text a --passages --threshold 80", "--threshold"),
        ("report n.db -o r.html --passages --exact", "--exact"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_by_name(cli, indexed, line, named):
    assert named in cli(line, status=2).stderr


def test_every_record_of_a_long_file_is_a_query(cli, tmp_path):
    records = [{"id": str(n), "text": text(n)} for n in range(200)]
    (tmp_path / "long.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    cli("add long.db long.jsonl")
    rows = map(json.loads, cli("query long.db long.jsonl").stdout.splitlines())
    assert [(row["query"], row["id"]) for row in rows] == [(str(n), str(n)) for n in range(200)]


def test_containment_finds_a_story_from_its_first_half(cli, save):
    save("f.jsonl", [{"id": "whole", "text": text(1, 200)}, {"id": "half", "text": text(1, 100)}])
    assert [row["id"] for row in cli("dedup f.jsonl -o - --measure containment").rows] == ["whole"]
    (dropped,) = cli("add c.db f.jsonl --if-new --measure containment").rows
    assert (dropped["id"], dropped["kept"]) == ("half", "whole")
    (match,) = cli("query c.db --measure containment --text", text(1, 50)).rows
    assert (match["id"], match["similarity"]) == ("whole", 1.0)
