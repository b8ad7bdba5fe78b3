"""`add --group` and `query --per-query` give one line for each record, as soon as they can."""

import json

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


def test_a_skipped_record_gets_no_group(cli, save):
    records = [{"id": number, "text": text(number % 50)} for number in range(100)]
    save("in.jsonl", [*records[:60], {"id": "x", "text": text(0)}, *records[60:]])
    rows = cli("add g.db in.jsonl --group --id-type int --skip-bad").rows
    assert [(row["id"], row["group"]) for row in rows] == [(n, n % 50) for n in range(100)]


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
