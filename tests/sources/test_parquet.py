import datetime
import decimal
import gzip
import io

import pytest

from neardex.errors import SourceError
from neardex.sources import parquet as parquet_reader
from neardex.sources import parquet_size, read
from neardex.sources.parquet_size import estimate_row_size, limit_batch_rows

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
def test_a_long_text_that_many_rows_share_is_read_a_few_rows_at_a_time(
    save, monkeypatch, categorical
):
    monkeypatch.setattr(parquet_reader, "_MAX_CHUNK_BYTES", 400_000)
    texts = pa.array(["short"] + ["a" * 40_000] * 499)
    table = {"text": texts.dictionary_encode() if categorical else texts}
    reading = read(save("f.parquet", parquet(table)))
    documents = iter(reading)
    assert next(documents)[1] == "short"
    assert reading.count <= 10
    assert [text for _, text, _ in documents] == ["a" * 40_000] * 499


def test_string_view_columns_are_read_and_written(save):
    pytest.importorskip("pyarrow", "21", reason="an older pyarrow cannot write such a column")
    texts = [f"the text with the number {number}" for number in range(4)]
    reading = read(save("f.parquet", parquet({"text": pa.array(texts, pa.string_view())})))
    with reading.writer("out.parquet") as writer:
        writer.write(text != texts[1] for _, text, _ in reading)
    assert pq.read_table("out.parquet").to_pydict() == {"text": [texts[0], *texts[2:]]}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("options", [{}, {"write_page_checksum": True}, {"row_group_size": 100}])
def test_the_size_of_a_row_counts_a_value_that_is_stored_only_once(nested, options):
    text = "a" * 40_000
    content = io.BytesIO(parquet({"text": [[text] if nested else text] * 500}, **options))
    assert 40_000 <= estimate_row_size(content, pq.read_metadata(content)) < 41_000


def distinct_texts(count):
    return [f"{number} {'text ' * 300}" for number in range(count)]


@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: [{"content": text}]])
@pytest.mark.parametrize("following", [0, 3000])
def test_batches_shrink_for_repeats_of_one_long_text_among_short_ones(wrap, following):
    texts = [*map(str, range(3000)), *["a" * 200_000] * 700, *distinct_texts(following)]
    content = io.BytesIO(parquet({"text": list(map(wrap, texts))}))
    assert limit_batch_rows(content, pq.read_metadata(content), 1024, 2**21) == 10


@pytest.mark.parametrize(
    "options",
    [{}, {"row_group_size": 500}, {"data_page_version": "2.0"}, {"write_page_checksum": True}],
)
def test_the_dictionaries_of_distinct_texts_are_not_read(options, monkeypatch):
    monkeypatch.delattr(parquet_size, "_longest_value")
    content = io.BytesIO(parquet({"text": distinct_texts(5000)}, **options))
    assert limit_batch_rows(content, pq.read_metadata(content), 1024, 2**21) == 1024
