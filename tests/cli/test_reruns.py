"""Running a command again loses no record, and stores none twice."""

import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from example_counts import scaled
from writing import edited, text

from neardex import Index, SourceError
from neardex.sources import read


def records(numbers, **fields):
    return [{"id": f"a{n}", "text": text(n, 20), **fields} for n in numbers]


def output_ids(path="out.jsonl"):
    return [json.loads(line)["id"] for line in Path(path).read_text().splitlines()]


def stored(path="n.db"):
    with Index(path, read_only=True) as index:
        return list(index.documents())


@pytest.mark.parametrize("output", ["out.jsonl", "-"])
def test_a_run_that_fails_marks_nothing_as_seen(cli, save, output):
    lines = [json.dumps({"text": text(n, 20)}) + "\n" for n in range(1000)]
    save("feed.jsonl", "".join([*lines[:900], '{"text": broken\n', *lines[900:]]))
    cli(f"dedup feed.jsonl -o {output} --index n.db", status=1)
    assert stored() == []
    cli("dedup", save("repaired.jsonl", "".join(lines)), *["-o", "out.jsonl", "--index", "n.db"])
    assert Path("out.jsonl").read_text() == "".join(lines)


@pytest.mark.parametrize("piped", [False, True])
def test_each_day_gives_only_its_new_records_however_often_it_is_run(cli, save, location, piped):
    days = {"mon": (range(100), range(100)), "tue": (range(10, 110), range(100, 110))}
    days["wed"] = range(50, 105), []
    for day in ["mon", "tue", "tue", "wed", "mon", "tue", "wed"]:
        given, new = days[day]
        content = Path(save(f"{day}.jsonl", records(given, fetched=day))).read_bytes()
        source = "-" if piped else f"{day}.jsonl"
        cli(f"dedup {source} -o out.jsonl --force --index", location, stdin=content)
        assert output_ids() == [f"a{n}" for n in new]


def test_a_stream_passes_on_each_record_once(cli, save, monkeypatch):
    monkeypatch.setattr("neardex.jobs.stretches.STRETCH_RECORDS", 7)
    too_long = {"id": "x" * 3000, "text": "refused"}
    line = "dedup - -o - --index n.db --skip-bad"
    for given, new in [(range(30), range(30)), (range(20, 50), range(30, 50))]:
        feed = [*records(given[:13]), too_long, *records(given[13:]), *records(given[-2:])]
        result = cli(line, stdin=Path(save("feed.jsonl", feed)).read_bytes())
        assert [row["id"] for row in result.rows] == [f"a{n}" for n in new]
        assert "stdin, line 14" in result.stderr


def test_a_stream_commits_a_record_only_after_writing_it(start, next_line, save):
    line = Path(save("one.jsonl", records([1]))).read_bytes()
    closed = start("dedup - -o - --index n.db")
    closed.stdout.close()
    closed.stdin.write(line)
    assert (closed.wait(), stored()) == (141, [])
    process = start("dedup - -o - --index n.db")
    process.stdin.write(line)
    assert next_line(process.stdout) == line
    process.stdin.close()
    assert (process.wait(), len(stored())) == (0, 1)


def test_an_edited_record_is_kept_only_on_request(cli, save):
    cli("dedup -o out.jsonl --index n.db", save("mon.jsonl", [{"id": "a", "text": text(1)}]))
    save("tue.jsonl", [{"id": "a", "text": edited(text(1), 1)}])
    line = "dedup tue.jsonl -o out.jsonl --index n.db --force"
    assert "--replace" in cli(line, status=1).stderr
    cli(f"{line} --replace")
    assert Path("out.jsonl").read_text() == Path("tue.jsonl").read_text()


def table(rows):
    return "text,site\n" + "".join(f"{body},{site}\n" for body, site in rows)


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(scaled(4)))
def test_rows_with_no_id_are_stored_once_however_they_move(cli, save, location, seed):
    rng, rows = random.Random(seed), []
    for _ in range(5):
        for _ in range(rng.choice([1, 40])):
            rows.insert(rng.randint(0, len(rows)), (text(rng.randrange(30), 8), rng.choice("xy")))
        cli("add --store-text", location, save("feed.csv", table(rows)))
        found = Counter((each.text, each.metadata["site"]) for each in stored(location))
        assert found == Counter(rows)


def test_a_new_top_row_is_all_that_is_added_to_an_index_that_has_no_notes(cli, save):
    rows = [(text(n, 8), "x") for n in range(100)]
    with Index("n.db") as index:
        index.add_many(list(read(save("feed.csv", table(rows)))))
        save("moved/feed.csv", table([("brand new", "x"), *rows]))
        assert index.add_many(read("moved/feed.csv")) == (1, 100, 0)


@pytest.mark.parametrize("options", ["", "--replace"])
def test_another_person_with_the_same_text_on_the_same_line_is_a_new_record(cli, save, options):
    for person in ["ann", "bo", "cy", "bo", "ann"]:
        cli(f"add n.db {options}", save("export.csv", table([("Please call me back", person)])))
    assert [each.metadata["site"] for each in stored()] == ["ann", "bo", "cy"]


def test_the_order_of_the_columns_does_not_make_a_record_new(cli, save):
    cli("add n.db", save("feed.csv", "text,site,day\none,wire,mon\n"))
    cli("add n.db", save("feed.csv", "day,site,text\ntue,wire,two\nmon,wire,one\n"))
    assert len(stored()) == 2


@pytest.mark.parametrize("runs", [["."], ["kitchen", "garden"], ["kitchen/day.json", "."]])
@pytest.mark.parametrize("options", ["", "--replace"])
def test_files_of_the_same_name_keep_all_their_records(cli, save, runs, options):
    for room in ("kitchen", "garden"):
        save(f"{room}/day.json", json.dumps([{"user": room, "text": "Good morning"}]))
    for source in runs * 2:
        cli(f"add n.db {source} {options}")
    assert sorted(each.metadata["user"] for each in stored()) == ["garden", "kitchen"]


def test_files_of_the_same_name_give_distinct_ids_without_an_index(save):
    for room in ("a", "b", "c"):
        save(f"rooms/{room}/day.jsonl", [{"text": "Good morning"}])
    first, *others = (id for id, _, _ in read("rooms", base="."))
    assert others == [f"{first}@rooms/b", f"{first}@rooms/c"]


@pytest.fixture
def essays(cli, save):
    for n in range(50):
        save(f"essays/{n}.txt", text(n))
    cli("add n.db essays")


@pytest.mark.parametrize("moved", ["n.db", "essays"])
def test_a_move_never_doubles_the_index(cli, essays, moved):
    os.mkdir("elsewhere")
    shutil.move(moved, "elsewhere")
    index, folder = (f"elsewhere/{name}" if name == moved else name for name in ("n.db", "essays"))
    assert "has been moved" in cli("add", index, folder, status=1).stderr
    assert len(stored(index)) == 50
    cli("add --remove-missing", index, folder)
    expected = [
        os.path.relpath(path, os.path.dirname(index) or ".") for path in Path(folder).iterdir()
    ]
    assert sorted(each.id for each in stored(index)) == sorted(expected)


def test_other_files_with_the_same_names_are_not_taken_for_a_move(cli, essays, save):
    shutil.rmtree("essays")
    for n in range(50):
        save(f"spring/{n}.txt", text(-1 - n))
    cli("add n.db spring")
    shutil.copytree("spring", "copies")
    cli("add n.db copies")
    assert len(stored()) == 150


def test_a_folder_that_is_suddenly_empty_does_not_empty_the_index(cli, essays):
    shutil.rmtree("essays")
    os.mkdir("essays")
    assert "not mounted" in cli("add n.db essays --remove-missing", status=1).stderr
    with Index("n.db") as index, pytest.raises(SourceError, match="50 of the 50"):
        read("essays", base=".").gone(index)
    assert len(stored()) == 50
    cli("add n.db essays --remove-missing --force")
    assert stored() == []


@pytest.mark.parametrize("name", ["empty.jsonl", "empty.csv", "-"])
def test_a_check_of_nothing_does_not_pass(cli, indexed, save, name):
    save(name, "")
    result = cli("query n.db --fail-on-match", name, stdin="", status=1)
    assert "nothing was checked" in result.stderr
