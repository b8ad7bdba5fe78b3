"""A cluster takes typed ids, and never compares documents of different partitions."""

import json

import pytest
from writing import text

import neardex
from neardex import Index, InvalidValueError
from neardex.sources import read

DOCUMENTS = [(number, text(number % 10), {"tenant": number % 4}) for number in range(40)]


@pytest.fixture
def on_cluster(client):
    from neardex import dask

    return dask


@pytest.mark.parametrize("form", ["bag", "list", "file"])
def test_an_index_with_typed_ids_and_partitions(on_cluster, bag, tmp_path, form):
    lines = (json.dumps({"id": id, "text": body, **fields}) for id, body, fields in DOCUMENTS)
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    source = {"bag": bag(DOCUMENTS), "list": DOCUMENTS, "file": read(tmp_path / "in.jsonl")}[form]
    with Index(":memory:", id_type="int", partition_by="tenant") as index:
        on_cluster.add(index, source)
        assert list(index) == list(range(40))
        [(_, matches)] = on_cluster.query(index, [("q", text(0))], where={"tenant": 0})
        assert [match.id for match in matches] == [0, 20]
        with pytest.raises(InvalidValueError, match="partitioned by"):
            on_cluster.query(index, [("q", text(0))])
        with pytest.raises(InvalidValueError, match="partitioned by"):
            on_cluster.add(index, bag([(40, text(0))]))


def test_typed_ids_are_deduplicated_as_they_are_locally(on_cluster, bag):
    verdicts = list(neardex.dedup(DOCUMENTS, id_type="int"))
    assert list(on_cluster.dedup_stream(DOCUMENTS, id_type="int")) == verdicts
    assert on_cluster.dedup(bag(DOCUMENTS), id_type="int").dropped.compute() == verdicts[10:]
    assert on_cluster.pairs(bag(DOCUMENTS), id_type="int").compute()[0] == (0, 10, 1.0)


@pytest.mark.parametrize("call", ["dedup", "dedup_stream", "pairs"])
def test_comparing_by_partition_is_refused(on_cluster, bag, call):
    with pytest.raises(InvalidValueError, match="cannot compare documents by partition"):
        getattr(on_cluster, call)(bag(DOCUMENTS), id_type="int", partition_by="tenant")
