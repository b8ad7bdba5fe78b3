"""`add --group` and `query --per-query` give one line for each record, as soon as they can."""

import json
from pathlib import Path

import pytest
from writing import text


@pytest.fixture
def converse(start, next_line):
    """Starts a command, and gives a function that sends it one line and waits for the answer."""

    def converse(line):
        process = start(line)

        def ask(record):
            process.stdin.write(f"{json.dumps(record)}\n".encode())
            return json.loads(next_line(process.stdout))

        return ask

    return converse


def test_each_record_is_printed_with_its_group(cli, news):
    first = cli("add g.db news.jsonl --group")
    assert [(row["id"], row["group"], row["is_new"], row["match"]) for row in first.rows] == [
        ("a", "a", True, None),
        ("b", "a", False, "a"),
        ("c", "c", True, None),
        ("d", "c", False, "c"),
        ("e", "e", True, None),
    ]
    assert "Added 5 documents, 3 new groups." in first.stderr
    again = cli("add g.db news.jsonl --group")
    assert "Added 0 documents, 5 unchanged." in again.stderr
    for rows in again.rows, cli("list g.db").rows, cli("show g.db a b c d e").rows:
        assert [row["group"] for row in rows] == list("aacce")


@pytest.mark.parametrize("source", ["in.jsonl", "-", "- --ignore-common"])
def test_a_skipped_record_gets_an_error_in_its_place(cli, save, source):
    records = [{"id": number, "text": text(number % 50)} for number in range(200)]
    unreadable, wrong_id, changed = {"id": 7}, {"id": "x", "text": "a"}, {"id": 1, "text": "a"}
    bad = {0: unreadable, 60: wrong_id, 61: unreadable, 62: changed, 130: changed, 199: unreadable}
    save("in.jsonl", [bad.get(number, record) for number, record in enumerate(records)])
    line = f"add g.db {source} --group --id-type int --skip-bad"
    rows = cli(line, stdin=Path("in.jsonl").read_bytes()).rows
    assert [row["id"] for row in rows] == [None if n in bad else n for n in range(200)]
    assert all(f"line {n + 1}:" in rows[n]["error"] and rows[n]["group"] is None for n in bad)
    table = cli("add g.db in.jsonl --group --skip-bad --format csv").stdout
    assert len(table.splitlines()) == 1 + 200 - len(bad)


def test_a_skipped_record_is_answered_before_the_next_is_sent(converse):
    ask = converse("add g.db - --group --id-type int --skip-bad --input-format jsonl")
    assert "line 1" in ask({"id": 7})["error"]
    assert ask({"id": 1, "text": text(1)})["is_new"]
    assert "already stored" in ask({"id": 1, "text": text(2)})["error"]
    assert "line 4" in ask({"id": "x", "text": text(2)})["error"]
    assert ask({"id": 2, "text": text(1)})["group"] == 1


def test_a_shared_prompt_does_not_silently_make_one_group(cli, save):
    save("in.jsonl", [{"id": n, "text": f"{text(99, 80)} {text(n, 5)}"} for n in range(40)])
    assert "--ignore-common" in cli("add warned.db in.jsonl --group").stderr
    assert all(row["is_new"] for row in cli("add g.db in.jsonl --group --ignore-common").rows)
    assert "Warning" not in cli("add one.db in.jsonl --group --no-ignore-common").stderr
    cli("add used.db", save("first.jsonl", [{"id": "first", "text": text(50)}]))
    assert "Warning" in cli("add used.db in.jsonl --group").stderr


def test_a_group_is_printed_before_the_next_record_is_sent(converse, ids):
    ask = converse("add g.db - --group --id-type int")
    assert [ask({"id": n, "text": text(n % 2)})["group"] for n in range(4)] == [0, 1, 0, 1]
    assert ids("list g.db") == [0, 1, 2, 3]


@pytest.mark.parametrize("options", ["", "--passages"])
def test_each_query_gets_one_line(cli, save, indexed, options):
    save("q.jsonl", [{"id": "none", "text": text(9)}, 5, {"id": "two", "text": indexed["c"]}, 6])
    line = f"query n.db q.jsonl --id e --skip-bad {options}"
    rows = cli(f"{line} --per-query").rows
    assert [row["query"] for row in rows] == ["e", "none", None, "two", None]
    assert "line 2" in rows[2]["error"]
    flat = [{"query": row["query"], **match} for row in rows for match in row["matches"]]
    assert flat == cli(line).rows
    assert len(flat) == 2


def test_a_query_is_answered_before_the_next_is_sent(converse, cli, save, indexed):
    ask = converse("query n.db - --per-query --skip-bad")
    assert ask({"id": "1", "text": text(9)}) == {"query": "1", "matches": []}
    assert "line 2" in ask({"id": "2", "text": {}})["error"]
    assert ask({"id": "3", "text": ""}) == {"query": "3", "matches": []}
    cli("add n.db", save("late.jsonl", [{"id": "late", "text": text(9)}]))
    assert [match["id"] for match in ask({"id": "4", "text": text(9)})["matches"]] == ["late"]


def test_answers_are_always_json(cli, indexed):
    assert "JSON Lines" in cli("query n.db --id a --per-query --format csv", status=2).stderr


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("query n.db - --per-query", []),
        ("query n.db - --per-query --input-format jsonl", [{"text": "a"}, {"text": "b"}]),
        ("add n.db - --group", []),
    ],
)
def test_a_list_on_the_first_line_is_answered_as_a_bad_record(converse, indexed, line, first):
    ask = converse(f"{line} --skip-bad")
    assert "line 1" in ask(first)["error"]
    assert "error" not in ask({"id": "1", "text": text(9)})


@pytest.mark.parametrize("rest", ["", "[]\n", '{"text": "a"}\n'])
def test_a_list_on_the_first_line_is_answered_whatever_follows_it(cli, indexed, rest):
    rows = cli("query n.db - --per-query --skip-bad", stdin=f"[]\n{rest}").rows
    assert ["error" in row for row in rows] == [True, *(line == "[]" for line in rest.splitlines())]


def test_an_array_of_queries_is_still_read(cli, indexed):
    rows = cli("query n.db - --per-query", stdin='[{"id": "q", "text": "a"}]\n').rows
    assert rows == [{"query": "q", "matches": []}]


def test_a_text_is_answered_before_anything_comes_from_the_pipe(indexed, start, next_line):
    process = start("query n.db - --per-query --input-format jsonl --text", indexed["e"])
    assert [match["id"] for match in json.loads(next_line(process.stdout))["matches"]] == ["e"]
