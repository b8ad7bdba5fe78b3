import datetime as dt
import itertools
import random
import subprocess
import sys
import uuid

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from typer.testing import CliRunner
from writing import (
    KEEP_RULES,
    edited,
    families,
    kept_in_place_of,
    preferred_order,
    shingle_set,
    text,
    true_jaccard,
)

import neardex
from neardex import Index, InvalidTypeError, InvalidValueError, LimitError, frames
from neardex.cli.app import app
from neardex.frames.table import open_table


def chunked(columns):
    """An Arrow table in uneven chunks, some empty, that do not start where their buffers do."""
    table = pa.table({name: [*values[:1], *values] for name, values in columns.items()}).slice(1)
    cuts = [0, 0, 1, 7, 7, 130, 131, len(table) + 131]
    return pa.concat_tables(table.slice(a, b - a) for a, b in itertools.pairwise(cuts))


def repeated_labels(columns, dtype=None):
    frame = pd.DataFrame(columns, dtype=dtype)
    return frame.set_axis([f"label {row % 3}" for row in range(len(frame))])


def shuffled_dataset(columns):
    backwards = datasets.Dataset.from_dict({name: values[::-1] for name, values in columns.items()})
    return backwards.select(np.arange(len(backwards))[::-1])


TABLES = {
    "pandas": repeated_labels,
    "pandas objects": lambda columns: repeated_labels(columns, object),
    "pandas chunks": lambda columns: chunked(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.from_arrow(chunked(columns), rechunk=False),
    "arrow": chunked,
    "dataset": datasets.Dataset.from_dict,
    "shuffled dataset": shuffled_dataset,
}
PLAIN = {"exact": True, "ignore_common": False}
every_table = pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)


def column(table, name):
    values = table[name]
    values = values.to_pylist() if isinstance(table, pa.Table) else list(values)
    return [None if value is pd.NA or value != value else value for value in values]


@pytest.fixture(scope="module")
def columns():
    rng = random.Random(0)
    bodies = [
        rng.choice([f"{body} {'é' * rng.randrange(9)}"] * 12 + [None, ""])
        for _, body in families(30, 8)
    ]
    return {
        "row": list(range(len(bodies))),
        "title": [rng.choice([None, "", "news", "breaking news"]) for _ in bodies],
        "body": bodies,
        "score": [rng.choice([None, 2.0, 9.0, 10.0, 10.5]) for _ in bodies],
        "site": [rng.choice([None, "north", "south"]) for _ in bodies],
    }


def joined(columns):
    return [
        "\n".join(filter(None, parts))
        for parts in zip(columns["title"], columns["body"], strict=True)
    ]


@every_table
@pytest.mark.parametrize("keep", KEEP_RULES)
def test_each_table_and_rule_gives_what_brute_force_gives(make, keep, columns):
    table, texts = make(columns), [body or "" for body in columns["body"]]
    expected = kept_in_place_of(texts, preferred_order(keep, texts, columns["score"]))
    found = frames.duplicates(table, "body", keep=keep, **PLAIN)
    assert column(found, "kept_row") == expected
    assert column(found, "duplicate") == [row != kept for row, kept in enumerate(expected)]
    sets = [shingle_set(each.split()) for each in texts]
    scores = [true_jaccard(sets[row], sets[kept]) for row, kept in enumerate(expected)]
    assert column(found, "similarity") == pytest.approx(scores)
    kept = frames.drop_duplicates(table, "body", keep=keep, **PLAIN)
    assert column(kept, "row") == sorted(set(expected))
    assert type(kept) is type(found) is type(table)


@pytest.mark.parametrize("keep", KEEP_RULES)
def test_every_table_keeps_the_rows_that_the_command_keeps(keep, columns, tmp_path):
    source, output = tmp_path / "rows.csv", tmp_path / "kept.csv"
    pd.DataFrame(columns).to_csv(source, index=False)
    fields = ["--text-field", "title", "--text-field", "body"]
    arguments = ["dedup", str(source), "-o", str(output), "--keep", keep, *fields]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    expected = pd.read_csv(output)["row"].tolist()
    assert 30 < len(expected) < 200
    for make in TABLES.values():
        kept = frames.drop_duplicates(make(columns), ["title", "body"], keep=keep)
        assert column(kept, "row") == expected


@every_table
@pytest.mark.parametrize(("by", "keep"), [("site", "first"), (["site", "score"], "longest")])
def test_rows_match_only_those_that_are_equal_in_by(make, by, keep, columns):
    texts = [body or "" for body in columns["body"]]
    groups = list(zip(*(columns[name] for name in np.atleast_1d(by)), strict=True))
    expected = kept_in_place_of(texts, preferred_order(keep, texts, None), groups=groups)
    found = frames.duplicates(make(columns), "body", by=by, keep=keep, exact=True)
    assert column(found, "kept_row") == expected != columns["row"]


def test_pandas_keeps_its_labels_and_types_and_is_not_changed(columns):
    frame = repeated_labels(columns).astype({"body": "category"})
    before = frame.copy()
    found = frames.duplicates(frame, "body")
    pd.testing.assert_frame_equal(frames.drop_duplicates(frame, "body"), frame[~found.duplicate])
    pd.testing.assert_frame_equal(frame, before)
    assert found.duplicate.sum() > 20
    unnamed = pd.DataFrame([text(1), text(1)])
    assert len(frames.drop_duplicates(unnamed, 0)) == len(frames.join(unnamed[:1], unnamed, 0)) == 1


@every_table
def test_an_empty_table_and_a_column_of_nulls_lose_nothing(make):
    nulls = make({"body": [None, None]})
    empty = nulls.select([]) if isinstance(nulls, datasets.Dataset) else nulls[:0]
    for table in nulls, empty:
        assert len(frames.drop_duplicates(table, "body", keep="longest", by="body")) == len(table)
        assert column(frames.duplicates(table, "body"), "duplicate") == [False] * len(table)
        assert column(frames.join(nulls, table, "body"), "similarity") == [None, None]
        assert len(frames.join(table, nulls, "body", how="inner")) == 0


def chat(answer):
    return [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": answer}]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"c": ["12", 13, 12.0]}),
        pd.DataFrame({"c": ["a \ud800 b", None, "a \ud800 b"]}, dtype=object),
        pa.table({"c": [text(1).encode(), b"x", text(1).encode()]}),
        pl.DataFrame({"c": [text(1), text(2), text(1)]}, {"c": pl.Object}),
        pl.DataFrame({"c": [["a b", "c"], ["a", "b c"], ["a b", "c"]]}),
        pl.DataFrame({"c": [text(1), text(2), text(1)]}, {"c": pl.Categorical}),
        datasets.Dataset.from_dict({"c": [chat(text(1)), chat(text(2)), chat(text(1))]}),
    ],
    ids=["mixed", "surrogate", "bytes", "objects", "tokens", "categories", "chats"],
)
def test_other_kinds_of_column_are_read_as_in_a_file(table):
    assert column(frames.duplicates(table, "c"), "kept_row") == [0, 1, 0]
    assert column(frames.duplicates(table, "c", keep="last"), "kept_row") == [2, 1, 2]


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2024-03-01 09:00", None, "2024-03-01 10:00"]).tz_localize("Asia/Tokyo"),
        pd.Categorical(["low", None, "high"], ["low", "high"], ordered=True),
        [dt.date(2020, 1, 2), None, dt.date(2021, 1, 1)],
        pd.to_timedelta(["9s", None, "1min"]),
        ["9", "NA", "10"],
    ],
    ids=["times", "ordered categories", "dates", "durations", "numbers as text"],
)
def test_max_follows_the_type_of_the_column(values):
    frame = pd.DataFrame({"body": [text(1)] * 3, "v": values})
    assert frames.drop_duplicates(frame, "body", keep="max:v").index.tolist() == [2]
    assert frames.drop_duplicates(frame, "body", keep="min:v").index.tolist() == [0]


@pytest.mark.parametrize(("prompts", "size"), [(1, 15), (1, 60), (70, 6)])
def test_rows_that_share_a_prompt_are_kept(prompts, size):
    count = prompts * size
    questions = [f"{text(f'prompt {row % prompts}', 200)} {text(row, 12)}" for row in range(count)]
    frame = pl.DataFrame({"body": questions + questions[:9]})
    with pytest.warns(UserWarning, match=rf"Kept {count - prompts} .*ignore_common=True"):
        assert frames.drop_duplicates(frame, "body").equals(frame[:count])
    assert frames.drop_duplicates(frame, "body", ignore_common=True).equals(frame[:count])
    assert len(frames.drop_duplicates(frame, "body", ignore_common=False)) == prompts


def test_against_takes_a_table_an_index_or_texts():
    train = pd.DataFrame({"body": [text(1), edited(text(2), 1), text(3), text(3)]})
    with Index(":memory:") as index:
        index.add("t", text(2))
        for against in pl.DataFrame({"body": [text(2)]}), index, [text(2)]:
            assert frames.drop_duplicates(train, "body", against=against).index.tolist() == [0, 2]
            assert (
                len(frames.drop_duplicates(train, "body", against=against, against_only=True)) == 3
            )


def test_a_test_question_that_many_rows_quote_is_not_taken_for_boilerplate():
    question = text("question", 30)
    train = pl.DataFrame({"body": [f"{text(row)} {question * (row % 2)}" for row in range(60)]})
    test = pl.DataFrame({"body": [question]})
    options = {"against": test, "measure": "containment", "ignore_common": True}
    assert frames.drop_duplicates(train, "body", **options).equals(train[::2])


@every_table
@pytest.mark.parametrize(("limit", "how"), [(1, "left"), (None, "left"), (2, "inner")])
def test_join_gives_the_best_matches_that_brute_force_finds(make, limit, how, columns):
    left = {name: columns[name][:100] for name in ("row", "body")}
    right = {"row": columns["row"][100:], "copy": columns["body"][100:], "tags": [["x"]] * 140}
    expected = []
    for row, body in zip(*left.values(), strict=True):
        scored = [
            (true_jaccard(shingle_set(body.split()), shingle_set(copy.split())), other)
            for other, copy in zip(right["row"], right["copy"], strict=True)
            if body and copy
        ]
        best = sorted((each for each in scored if each[0] >= 0.7), key=lambda each: -each[0])
        unmatched = [(None, None)] if how == "left" else []
        expected += [(row, other, score) for score, other in best[:limit] or unmatched]
    for other in make(right), pl.DataFrame(right):
        result = frames.join(
            make(left), other, "body", right_on="copy", limit=limit, how=how, exact=True
        )
        assert type(result) is type(make(left))
        found = (column(result, name) for name in ("row", "row_right", "similarity"))
        assert list(zip(*found, strict=True)) == expected
        assert column(result, "copy") == [
            other and columns["body"][other] for _, other, _ in expected
        ]


def test_join_keeps_long_ids_whole_beside_a_row_that_has_no_match():
    left = pd.DataFrame({"body": [text(1), text(2)], "similarity": [5, 6]})
    result = frames.join(left, pd.DataFrame({"body": [text(2)], "id": [2**60 + 1]}), "body")
    assert column(result, "id") == [None, 2**60 + 1]
    assert list(result) == ["body", "similarity", "body_right", "id", "similarity_right"]


def test_join_converts_a_table_whose_columns_are_numbered():
    left, right = pl.DataFrame({"text": [text(1)]}), pd.DataFrame([[text(1), 5]])
    assert frames.join(left, right, "text", right_on=0)["1"].to_list() == [5]


@pytest.mark.parametrize("name", ["against", "against_only", "partition_by"])
def test_join_refuses_the_keywords_that_it_cannot_honour(name):
    table = pa.table({"text": [text(1)]})
    with pytest.raises(InvalidValueError, match=f"{name} does not apply"):
        frames.join(table, table, "text", **{name: "text"})


def test_by_takes_intervals():
    table = pd.DataFrame({"text": [text(1)] * 3, "band": pd.cut([1, 9, 2], 2)})
    assert frames.duplicates(table, "text", by="band")["kept_row"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("different", [1, 2000])
def test_a_categorical_column_is_read_in_parts_of_the_usual_size(different, monkeypatch):
    monkeypatch.setattr("neardex.frames.table._PART_BYTES", 20_000)
    texts = pa.array([f"{row % different:100}" for row in range(2000)]).dictionary_encode()
    parts = open_table(pa.table({"text": texts}), "data").parts(["text"])
    *sizes, _ = [len(rows) for rows, _ in parts]
    assert min(sizes) >= 100
    assert max(sizes) <= 200


@pytest.mark.parametrize("dtype", ["string", "str", object])
@pytest.mark.parametrize("texts", [[None, text(1), None, text(1)], [None, None]])
def test_a_series_may_hold_any_kind_of_null(texts, dtype):
    verdicts = neardex.dedup(pd.Series(texts, dtype=dtype))
    assert [verdict.kept for verdict in verdicts] == [True, True, True, False][: len(texts)]


def test_a_setting_may_be_an_iterator():
    frame = pd.DataFrame({"body": ["red green blue", "red the green blue"]})
    assert len(frames.drop_duplicates(frame, "body", stop_words=iter(["the"]))) == 1


@every_table
def test_documents_are_stored_as_the_same_tuples_would_be(make, columns):
    source = frames.documents(
        make(columns), id="row", text=["title", "body"], metadata=["site", "score"]
    )
    with Index(":memory:", id_type="int", store_text=True) as index:
        assert index.add_many(source).added == len(columns["row"])
        fields = [
            {name: columns[name][row] for name in ("site", "score") if columns[name][row]}
            for row in index
        ]
        tuples = list(zip(columns["row"], joined(columns), fields, strict=True))
        assert index.add_many(tuples).unchanged == len(tuples)
    bodies = frames.documents(make(columns), id="row", text="body")
    pairs = [(row, body or "") for row, body in zip(columns["row"], columns["body"], strict=True)]
    assert list(neardex.dedup(bodies, id_type="int")) == list(neardex.dedup(pairs, id_type="int"))
    with Index(":memory:", id_type="int") as one, Index(":memory:", id_type="int") as other:
        assert one.assign_many(source) == other.assign_many(tuples)


def test_a_bad_row_is_reported_with_its_position_and_the_rest_go_in():
    ids = [uuid.UUID(int=1), None, uuid.UUID(int=3)]
    frame, errors = pd.DataFrame({"id": ids, "body": ["a", "b", "c"]}), []
    with Index(":memory:", id_type="uuid") as index:
        index.add_many(frames.documents(frame, id="id", text="body"), on_error=errors.append)
        assert (list(index), [error.position for error in errors]) == (ids[::2], [1])


def test_strings_reach_the_kernels_in_arrows_own_buffer():
    table = pa.table({"id": ["a", "b"], "body": [text(1), text(2)]})
    (batch,) = frames.documents(table, id="id", text="body").batches()
    assert batch.texts.data.ctypes.data == table["body"].chunk(0).buffers()[2].address


FRAME = pd.DataFrame({"body": ["a"], "tags": [["x"]], "object": [{"a": 1}]})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: frames.duplicates(FRAME, "text"), InvalidValueError, "found: body, tags"),
        (lambda: frames.duplicates(FRAME, []), InvalidValueError, "at least one column"),
        (lambda: frames.duplicates(FRAME, "object"), InvalidValueError, "holds something else"),
        (lambda: frames.duplicates(FRAME, "body", by="tags"), InvalidValueError, "single values"),
        (lambda: frames.duplicates(FRAME, "body", keep="max:x"), InvalidValueError, "column 'x'"),
        (lambda: frames.duplicates(FRAME, "body", keep=False), InvalidTypeError, "keep must be"),
        (lambda: frames.duplicates(FRAME, "body", treshold=1), InvalidTypeError, "mean threshold"),
        (lambda: frames.duplicates(FRAME, "body", partition_by="tags"), InvalidValueError, "in by"),
        (
            lambda: frames.duplicates(FRAME[["body", "body"]], "body"),
            InvalidValueError,
            "same name",
        ),
        (lambda: frames.duplicates(FRAME["body"], "body"), InvalidTypeError, "call neardex.dedup"),
        (lambda: frames.duplicates(pl.LazyFrame(), "body"), InvalidTypeError, "Collect a lazy"),
        (
            lambda: frames.duplicates(pa.table({"b": [b"\xff"]}), "b"),
            InvalidValueError,
            "not UTF-8",
        ),
        (lambda: frames.join(FRAME, FRAME, "body", how="outer"), InvalidValueError, "how must be"),
        (lambda: neardex.dedup(FRAME), InvalidTypeError, "frames.drop_duplicates"),
        (lambda: neardex.dedup(datasets.Dataset.from_pandas(FRAME)), InvalidTypeError, "frames"),
    ],
)
def test_bad_input_gets_an_error_that_says_what_to_do(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_text_over_the_limit_is_refused():
    table = pa.table({"body": ["a" * (64 * 2**20 + 1)]})
    with pytest.raises(LimitError):
        frames.duplicates(table, "body")
    with pytest.raises(LimitError):
        frames.join(table, FRAME, "body")


def test_without_the_extra_the_error_names_it():
    code = "import sys, neardex; sys.modules['narwhals'] = None; neardex.frames"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'neardex[frames]'" in result.stderr
