"""Values come back from `neardex.frames` as they went in, or the call says why they cannot."""

import datetime as dt
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from writing import text

from neardex import Index, InvalidValueError, frames

BIG = 2**62 + 1
TEXTS = [text(1), text(2)]
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "dataset": datasets.Dataset,
}


def objects(*values):
    return pd.Series(values, dtype=object)


def values_of(table, name):
    if isinstance(table, datasets.Dataset):
        table = table.data.table
    return pa.table(table)[name].to_pylist()


@pytest.mark.parametrize("right", LIBRARIES)
@pytest.mark.parametrize("left", LIBRARIES)
def test_join_changes_no_value_between_any_two_libraries(left, right):
    columns = {
        "integer": [BIG, None],
        "list": [[BIG, None], None],
        "struct": [{"id": BIG}, {"id": None}],
        "truth": [True, None],
        "date": [dt.date(1, 1, 1), None],
        "time": pa.array([1, None], pa.timestamp("ns")),
        "decimal": [Decimal("0.10"), None],
    }
    table, queries = pa.table({"text": TEXTS, **columns}), pa.table({"text": [*TEXTS, text(3)]})
    joined = frames.join(LIBRARIES[left](queries), LIBRARIES[right](table), "text")
    for name in columns:
        assert values_of(joined, name) == [*values_of(table, name), None]


@pytest.mark.parametrize(
    "right",
    [
        pd.DataFrame({"text": TEXTS, "x": objects({"a": 1}, {"b": 2})}),
        pd.DataFrame({"text": TEXTS, "x": objects("x", b"y")}),
        pd.DataFrame({"text": TEXTS, "x": [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 10)]}),
        pd.DataFrame({"text": TEXTS, "x": objects(2**70, 1)}),
        pl.DataFrame({"text": TEXTS, "x": pl.Series([{1}, {2}], dtype=pl.Object)}),
    ],
    ids=["dicts", "bytes", "dates", "huge", "polars objects"],
)
@pytest.mark.parametrize("left", ["pandas", "polars", "arrow"])
def test_objects_are_joined_within_their_library_and_refused_where_they_would_change(left, right):
    queries = LIBRARIES[left](pa.table({"text": TEXTS}))
    if type(queries) is type(right):
        assert list(frames.join(queries, right, "text")["x"]) == list(right["x"])
    else:
        with pytest.raises(InvalidValueError, match="cannot be converted"):
            frames.join(queries, right, "text")


def test_objects_that_another_library_can_hold_are_converted():
    right = pd.DataFrame({"text": TEXTS, "x": objects(np.array([1, 2]), None)})
    assert frames.join(pl.DataFrame({"text": TEXTS}), right, "text")["x"].to_list() == [
        [1, 2],
        None,
    ]


def test_pandas_types_keep_their_values_beside_a_row_that_has_no_match():
    columns = {
        "category": pd.Categorical([BIG]),
        "interval": pd.interval_range(0, 1),
        "period": pd.period_range("2024", periods=1),
        "duration": pd.to_timedelta([1]),
        3: [True],
    }
    right = pd.DataFrame({"text": TEXTS[:1], **columns})
    joined = frames.join(pd.DataFrame({"text": TEXTS}), right, "text")
    for name in columns:
        assert joined[name][:1].tolist() == right[name].tolist()
        assert joined[name].isna().tolist() == [False, True]


def test_join_keeps_the_features_of_both_datasets():
    def labelled(texts, *names):
        dataset = datasets.Dataset.from_dict({"text": texts, "label": [0] * len(texts)})
        return dataset.cast_column("label", datasets.ClassLabel(names=list(names)))

    joined = frames.join(labelled(TEXTS, "spam"), labelled(TEXTS[:1], "news", "sport"), "text")
    assert joined.features["label"].names == ["spam"]
    assert joined.features["label_right"].names == ["news", "sport"]
    assert list(joined["label_right"]) == [0, None]


def stored(column):
    table = pd.DataFrame({"id": ["a", "b"], "text": TEXTS, "x": column})
    with Index(":memory:") as index:
        index.add_many(frames.documents(table, id="id", text="text", metadata="x"))
        return [index.get(id).metadata.get("x") for id in "ab"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (objects({"a": 1}, {"b": np.int64(2)}), [{"a": 1}, {"b": 2}]),
        (objects("x", b"y"), ["x", "eQ=="]),
        (objects(1, 2.5), [1, 2.5]),
        (objects(BIG, np.nan), [BIG, None]),
        (objects(Decimal("1.5"), Decimal("2.25")), ["1.5", "2.25"]),
        (objects(np.array(["a"]), ["b", 1]), [["a"], ["b", 1]]),
        ([dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 10)], ["2024-01-01", "2024-01-01T10:00:00"]),
        (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        (pd.to_datetime([1, None]), ["1970-01-01 00:00:00.000000001", None]),
    ],
)
def test_metadata_is_not_changed_to_suit_the_rest_of_its_column(column, expected):
    assert repr(stored(column)) == repr(expected)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_time_is_stored_alike_in_any_unit(unit):
    times = pd.to_datetime(["2024-01-02 03:04:05", None]).as_unit(unit)
    assert stored(times) == ["2024-01-02 03:04:05.000000", None]


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime([1, 2]),
        pd.to_timedelta([10**18 + 1, 10**18 + 2]),
        pd.period_range("2023-12", periods=2, freq="M"),
        [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 10)],
        objects(BIG, BIG + 1),
    ],
    ids=["nanoseconds", "durations", "periods", "date and time", "long integers"],
)
def test_keep_and_by_see_the_smallest_difference(column):
    table = pd.DataFrame({"text": [text(1)] * 2, "x": column})
    assert frames.drop_duplicates(table, "text", keep="max:x").index.tolist() == [1]
    assert len(frames.drop_duplicates(table, "text", by="x")) == 2


@pytest.mark.parametrize("library", ["arrow", "pandas"])
@pytest.mark.parametrize(
    "column",
    [
        pa.array([text(1), text(1), text(2)], pa.string_view()),
        pa.RunEndEncodedArray.from_arrays([2, 3], TEXTS),
        pa.array([text(n).split() for n in (1, 1, 2)], pa.list_(pa.string_view())),
    ],
    ids=["string_view", "run-end", "nested string_view"],
)
def test_types_that_arrow_cannot_filter_come_back_whole(library, column):
    make, values = LIBRARIES[library], column.to_pylist()
    table = make(pa.table({"row": [0, 1, 2], "x": column}))
    for keep, rows in ("first", [0, 2]), ("last", [1, 2]):
        kept = frames.drop_duplicates(table, "x", keep=keep)
        assert (values_of(kept, "row"), values_of(kept, "x")) == (rows, values[1:])
        assert pa.table(kept)["x"].type == column.type
    joined = frames.join(table, table[:1], "x")
    assert values_of(joined, "x") == values
    assert values_of(joined, "x_right") == [*values[:2], None]
