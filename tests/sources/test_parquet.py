import datetime
import decimal
import gzip
import io
import os
import subprocess
import sys

import pytest

from neardex.errors import SourceError
from neardex.sources import read

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def parquet(table, **options):
    content = io.BytesIO()
    pq.write_table(pa.table(table), content, **options)
    return content.getvalue()


def test_other_columns_become_metadata_that_json_can_hold(save):
    table = {
        "ID": [2**63 - 1, 0],
        "Text": ["one", None],
        "day": [datetime.date(2024, 1, 2), None],
        "at": pa.array([1, None], pa.timestamp("ns")),
        "price": [decimal.Decimal("1.50"), None],
        "score": [0.5, float("nan")],
        "image": [b"\xff", b""],
        "metadata": [{"site": "wire"}, None],
    }
    metadata = {
        "day": "2024-01-02",
        "at": "1970-01-01 00:00:00.000000001",
        "price": "1.50",
        "score": 0.5,
        "site": "wire",
    }
    assert list(read(save("f.parquet", parquet(table)))) == [
        ("9223372036854775807", "one", metadata),
        ("0", "", None),
    ]


def test_text_fields_reach_into_structs(save):
    path = save("f.parquet", parquet({"id": ["a"], "post": [{"parts": ["x", "y"]}]}))
    assert list(read(path, text_fields="post.parts[]")) == [("a", "x\ny", None)]
    assert list(read(path, text_fields="post.parts")) == [("a", ["x", "y"], None)]


def test_a_bad_row_names_its_number_across_row_groups(save):
    texts = [b"fine"] * 2_500
    texts[2_100] = b"caf\xe9"
    errors = []
    path = save("f.parquet", parquet({"text": texts}, row_group_size=1_000))
    assert len(list(read(path, on_bad=errors.append))) == 2_499
    assert [str(error).partition(":")[0] for error in errors] == ["f.parquet, row 2101"]


def test_parquet_may_be_piped_and_compressed(stdin):
    stdin(gzip.compress(parquet({"id": ["a"], "text": ["one"]})))
    assert list(read("-")) == [("a", "one", None)]


def test_a_truncated_file_or_a_missing_column_is_explained(save):
    content = parquet({"title": ["one"], "story": ["two"]})
    with pytest.raises(SourceError, match=r"^f\.parquet: cannot be read as Parquet"):
        list(read(save("f.parquet", content[:-20])))
    with pytest.raises(SourceError, match=r"found: title, story.*--text-field"):
        list(read(save("f.parquet", content)))


def test_kept_rows_keep_the_schema_and_the_columns_not_read(save):
    table = pa.table(
        {"text": ["a", "b", "c"], "n": pa.array([1, 2, 3], pa.int8()), "raw": [b"\xff"] * 3}
    )
    reading = read(save("f.parquet", parquet(table)), metadata_fields=[])
    with reading.writer("out.parquet") as writer:
        for _, text, _ in reading:
            writer.write([text != "b"])
    assert pq.read_table("out.parquet").equals(table.take([0, 2]))


def test_kept_rows_can_go_to_standard_output(save, capfdbinary):
    reading = read(save("f.parquet", parquet({"text": ["a", "b"]})))
    with reading.writer("-") as writer:
        writer.write(text == "b" for _, text, _ in reading)
    assert pq.read_table(io.BytesIO(capfdbinary.readouterr().out)).to_pydict() == {"text": ["b"]}


@pytest.mark.parametrize("categorical", [False, True])
def test_a_long_text_that_many_rows_share_is_read_a_few_rows_at_a_time(save, categorical):
    texts = pa.array(["short"] + ["a" * 40_000] * 499)
    table = {"text": texts.dictionary_encode() if categorical else texts}
    reading = read(save("f.parquet", parquet(table)))
    documents = iter(reading)
    assert next(documents)[1] == "short"
    assert reading.count <= 128
    assert [text for _, text, _ in documents] == ["a" * 40_000] * 499


def test_string_view_columns_are_read_and_written(save):
    pytest.importorskip("pyarrow", "21", reason="an older pyarrow cannot write such a column")
    texts = [f"the text with the number {number}" for number in range(4)]
    reading = read(save("f.parquet", parquet({"text": pa.array(texts, pa.string_view())})))
    with reading.writer("out.parquet") as writer:
        writer.write(text != texts[1] for _, text, _ in reading)
    assert pq.read_table("out.parquet").to_pydict() == {"text": [texts[0], *texts[2:]]}


def test_utc_times_need_no_time_zone_database(save):
    save("f.parquet", parquet({"text": ["a"], "at": pa.array([1], pa.timestamp("ms", "UTC"))}))
    os.mkdir("empty")
    script = "from neardex.sources import read; print(next(iter(read('f.parquet')))[2]['at'])"
    environment = os.environ | {"TZDIR": os.path.abspath("empty"), "PYTHONTZPATH": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "1970-01-01 00:00:00.001Z\n"
