"""Every command works on an index with typed ids, and on one with partitions."""

import csv
import io
import json
import uuid
from pathlib import Path

import pytest
from reports import report_pairs
from writing import edited, text


@pytest.fixture(params=["int", "uuid"])
def id_type(request):
    return request.param


@pytest.fixture
def id(id_type):
    """`id(3)` is an id of the type under test, as it appears in JSON."""
    return int if id_type == "int" else lambda number: str(uuid.UUID(int=number))


@pytest.fixture
def typed(cli, save, id, id_type):
    """t.db and t.jsonl, in which 1 is a near-copy of 0, and 2 is like no other."""
    texts = [text(1, 100), edited(text(1, 100), 1), text(2)]
    save("t.jsonl", [{"id": id(number), "text": each} for number, each in enumerate(texts)])
    cli(f"add t.db t.jsonl --id-type {id_type} --store-text --passages")


def test_ids_go_in_and_come_out_as_their_type(cli, ids, typed, id):
    assert ids("list t.db") == [id(0), id(1), id(2)]
    assert ids(f"show t.db {id(0)}") == [id(0)]
    for options in "", "--passages":
        [row] = cli(f"query t.db --id {id(0)} {options}").rows
        assert (row["query"], row["id"]) == (id(0), id(1))
    assert cli("query t.db t.jsonl").rows[-1]["query"] == id(2)
    assert [(row["a"], row["b"]) for row in cli("pairs t.db").rows] == [(id(0), id(1))]
    assert cli("clusters t.db").rows == [{"ids": [id(0), id(1)]}]
    cli("merge copy.db t.db")
    cli(f"remove copy.db {id(0)} --ids-from -", stdin=f"{id(2)}\n")
    assert ids("list copy.db") == [id(1)]
    assert f"no document '{id(7)}'" in cli(f"remove t.db {id(7)}", status=1).stderr
    assert "id_type" in cli("show t.db seven", status=2).stderr


def test_tables_and_reports_show_ids_plainly(cli, typed, id):
    rows = csv.DictReader(io.StringIO(cli("list t.db --format csv").stdout))
    assert [row["id"] for row in rows] == [str(id(number)) for number in range(3)]
    assert f" {id(2)}" in cli(f"show t.db {id(2)} --format table").stdout
    for options in "", "--passages", "t.jsonl":
        cli(f"report t.db -o r.html --force {options}")
        listed = {each for pair in report_pairs("r.html") for each in pair}
        assert listed == {str(id(number)) for number in range(3 if options == "t.jsonl" else 2)}
        assert "removed while" not in Path("r.html").read_text()


@pytest.mark.parametrize(
    "command", ["add {} t.jsonl --if-new", "dedup t.jsonl -o o.jsonl --index {} --dropped -"]
)
def test_duplicates_are_kept_out(cli, ids, typed, id, id_type, command):
    [row] = cli(f"{command.format('new.db')} --id-type {id_type}").rows
    assert (row["id"], row["kept"]) == (id(1), id(0))
    assert ids("list new.db") == [id(0), id(2)]


def test_a_pipe_is_deduplicated_against_typed_ids(ids, start, typed, id):
    records = [{"id": id(5), "text": text(2)}, {"id": id(6), "text": text(6)}]
    lines = [f"{json.dumps(record)}\n".encode() for record in records]
    assert start("dedup - -o - --index t.db").communicate(b"".join(lines))[0] == lines[1]
    assert ids("list t.db")[3:] == [id(6)]


def test_a_folder_of_records_can_be_kept_in_step(cli, ids, save, typed, id):
    save("in/more.jsonl", [{"id": id(5), "text": text(5)}])
    cli("add t.db in --remove-missing")
    assert ids("list t.db") == [id(0), id(1), id(2), id(5)]


@pytest.mark.parametrize("source", ["none.jsonl", "whole.txt"])
def test_a_record_with_no_id_is_refused(cli, save, typed, source):
    save(source, [{"text": text(5)}] if source.endswith("jsonl") else text(5))
    message = cli("add t.db", source, status=1).stderr
    assert source in message
    assert "Every record needs an id of that type" in message


@pytest.fixture(params=[2, 40], ids=["one by one", "in batches"])
def tenants(request, save):
    """p.jsonl, in which two tenants each have every story twice. Returns the ids of the firsts."""
    records = [
        {"id": f"{tenant}-{story}-{copy}", "text": text(story), "tenant": tenant, "file": story}
        for story in range(request.param)
        for tenant in (1, "b")
        for copy in range(2)
    ]
    save("p.jsonl", records)
    return [record["id"] for record in records[::2]]


@pytest.mark.parametrize(
    "options", ["", "--metadata-field file", "--ignore-common", "--index p.db"]
)
def test_dedup_compares_within_each_partition(cli, tenants, options):
    cli(f"dedup p.jsonl -o o.jsonl --dropped d.jsonl --partition-by tenant {options}")
    for file, key in ("o.jsonl", "id"), ("d.jsonl", "kept"):
        assert [json.loads(line)[key] for line in Path(file).read_text().splitlines()] == tenants


@pytest.mark.parametrize(
    "command", ["add p.db p.jsonl --if-new", "dedup p.jsonl -o - --index p.db"]
)
def test_the_stored_partition_key_is_always_kept(cli, ids, tenants, command):
    cli("init p.db --partition-by tenant")
    cli(f"{command} --metadata-field file")
    assert ids("list p.db") == tenants
    assert ids("list p.db --where tenant=1") == tenants[::2]


def test_a_record_with_no_partition_is_refused(cli, news):
    message = cli("dedup news.jsonl -o o.jsonl --partition-by site", status=1).stderr
    assert "line 5" in message
    assert "partitioned by 'site'" in message


def test_a_search_stays_in_one_partition(cli, ids, tenants):
    cli("add p.db p.jsonl --partition-by tenant --store-text --passages")
    for options in "", "--passages":
        assert "--where tenant=" in cli(f"query p.db p.jsonl {options}", status=2).stderr
        assert ids(f"query p.db --id b-0-0 {options}") == ["b-0-1"]
        assert ids(f"query p.db --text '{text(0)}' --where tenant=1 {options}") == [
            "1-0-0",
            "1-0-1",
        ]
    assert "--where tenant=" in cli("report p.db p.jsonl -o r.html", status=2).stderr
    both = """--passages --where-json '{"tenant": {"in": [1, "b"]}}'"""
    for options, pairs in ("", len(tenants)), (both, 2 * len(tenants)):
        cli(f"report p.db -o r.html --force {options}")
        assert len(report_pairs("r.html")) == pairs


def test_rebuild_changes_partitions_and_indexed_keys(cli, tenants):
    def settings():
        [row] = cli("info p.db").rows
        return row["partition_by"], row["indexed"], len(cli("clusters p.db").rows)

    cli("add p.db p.jsonl")
    cli("rebuild p.db --partition-by tenant --indexed file")
    cli("rebuild p.db --threshold 0.8")
    assert settings() == ("tenant", ["file"], len(tenants))
    assert "file, tenant" in cli("info p.db --format table").stdout
    cli("rebuild p.db --partition-by '' --indexed ''")
    assert settings() == (None, [], len(tenants) // 2)
    assert "id_type" in cli("rebuild p.db --id-type int", status=1).stderr


@pytest.mark.parametrize(
    "options", ["--id-type int", "--indexed site", "--partition-by site --scheduler unused"]
)
def test_dedup_refuses_options_that_it_cannot_honour(cli, news, options):
    assert options.split()[0] in cli(f"dedup news.jsonl -o o.jsonl {options}", status=2).stderr
