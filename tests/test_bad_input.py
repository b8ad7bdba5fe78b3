import datetime
import functools
import subprocess
import sys

import numpy as np
import pytest
from writing import text

from neardex import Index, IndexNotFoundError, LimitError, NeardexError


def nested(levels):
    return functools.reduce(lambda inner, _: {"a": inner}, range(levels), 1)


def circular():
    fields = {}
    fields["self"] = fields
    return fields


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda index: index.add(1, "text"), TypeError, "id must be a str"),
        (lambda index: index.add("", "text"), ValueError, "empty"),
        (lambda index: index.add("a\0", "text"), ValueError, "NUL"),
        (lambda index: index.add_many([("\ud800", "text")]), ValueError, "surrogate"),
        (lambda index: index.add("é" * 1001, "text"), LimitError, "2,000 bytes"),
        (lambda index: index.add("a", b"text"), TypeError, "'a'.*not bytes"),
        (lambda index: index.add("a", float("nan")), TypeError, "not float"),
        (lambda index: index.add("a", "x" * (2**26 + 1)), LimitError, "'a'.*64 MiB"),
        (lambda index: index.add("a", "\ufdfa" * 2**22), LimitError, "'a'.*once normalised"),
        (lambda index: index.add("a", "text", [1]), TypeError, "dict"),
        (lambda index: index.add("a", "text", {1: 2}), TypeError, "keys"),
        (lambda index: index.add("a", "text", {"n": float("nan")}), ValueError, "nan"),
        (
            lambda index: index.add("a", "text", {"n": datetime.timedelta(1)}),
            TypeError,
            "timedelta",
        ),
        (lambda index: index.add("a", "text", {"n": "\ud800"}), ValueError, "surrogate"),
        (lambda index: index.add("a", "text", {"n": "x" * 2**20}), LimitError, "1 MiB"),
        (lambda index: index.add("a", "text", nested(65)), LimitError, "64 levels"),
        (lambda index: index.add("a", "text", circular()), LimitError, "64 levels"),
        (lambda index: index.add("a", "text", {"n": -(10**4299)}), LimitError, "2,000 bits"),
        (lambda index: index.add("a", np.array(1)), TypeError, "A text"),
        (lambda index: index.add_many([], on_error="skip"), TypeError, "on_error"),
        (lambda index: index.backup("a\0b"), ValueError, "not a path"),
        (lambda index: index.add_many("text"), TypeError, "documents must be"),
        (lambda index: index.add_many({"id": "text"}), TypeError, r"\(id, text\)"),
        (lambda index: index.add_many([{"id": "a", "text": "b"}]), TypeError, r"\(id, text\)"),
        (lambda index: index.remove_many("abc"), TypeError, "ids must be"),
        (lambda index: index.query_many("one text"), TypeError, "texts must be"),
        (lambda index: index.query("a", threshold=-0.1), ValueError, "from 0 to 1"),
        (lambda index: index.query("a", threshold=80), ValueError, "from 0 to 1"),
        (lambda index: index.pairs(threshold=float("nan")), ValueError, "from 0 to 1"),
        (lambda index: index.query("a", limit=-1), ValueError, "limit"),
        (lambda index: index.query_many([], exact=True), ValueError, "store_text=True"),
        (lambda index: index.find_passages("a"), ValueError, "passages=True"),
        (lambda index: index.prune(), ValueError, "needs a condition"),
        (lambda index: index.prune(where={}), ValueError, "needs a condition"),
        (lambda index: index.prune(older_than=30), TypeError, "timedelta"),
        (lambda index: 7 in index, TypeError, "id must be a str"),
    ],
)
def test_bad_input_gets_a_clear_error_and_loses_nothing(call, kind, message):
    with Index(":memory:") as index:
        index.add("safe", text(1), nested(64))
        with pytest.raises(kind, match=message) as caught:
            call(index)
        assert isinstance(caught.value, NeardexError)
        assert list(index) == ["safe"]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"read_only": True}, IndexNotFoundError, "no index at"),
        ({"create": False}, IndexNotFoundError, "no index at"),
        ({"treshold": 0.5}, TypeError, "treshold"),
        ({"threshold": 80}, ValueError, "from 0 to 1"),
        ({"num_hashes": 4097}, LimitError, "4,096"),
        ({"k": 1001}, LimitError, "1,000"),
        ({"k": True}, TypeError, "int"),
        ({"bands": 10}, ValueError, "both"),
        ({"bands": 10, "rows": 20, "num_hashes": 128}, ValueError, "need 200"),
        ({"unit": "words"}, ValueError, "char"),
        ({"store_text": "no"}, TypeError, "True or False"),
        ({"name": "x; DROP"}, ValueError, "name"),
    ],
)
def test_a_wrong_opening_leaves_no_file(tmp_path, options, kind, message):
    with pytest.raises(kind, match=message):
        Index(tmp_path / "new.db", **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("", "not a path"),
        (None, "location"),
        ("\ud800", "not a path"),
        ("mysql://host/db", "not on mysql"),
    ],
)
def test_a_wrong_location(location, message):
    with pytest.raises(NeardexError, match=message):
        Index(location)


CAPPED = """
import resource, neardex
index = neardex.Index(":memory:", threads=1, passages=True)
index.add("warm", "é " * 99)
huge = "x" * 2**27
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**26
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
wide = [[[0] * 1000] * 1000] * 1000
for call in (
    lambda: index.add("a", huge),
    lambda: index.add("a", [huge] * 1000),
    lambda: index.query(huge),
    lambda: index.add(huge, "text"),
    lambda: index.add("a", "text", {"a": huge}),
    lambda: index.add("a", "text", {huge: 1}),
    lambda: index.add("a", "text", {"a": wide}),
    lambda: neardex.Index(":memory:", num_hashes=10**12),
    lambda: neardex.Index(":memory:", k=10**12),
):
    try:
        call()
    except neardex.LimitError as error:
        print(len(str(error)) < 400)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_limit_refuses_under_a_memory_cap():
    result = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert result.stdout.split() == ["True"] * 9, result.stderr


@pytest.mark.parametrize("method", ["query_many", "find_passages_many"])
def test_a_table_or_documents_are_not_taken_for_queries(method):
    import pandas
    import pyarrow

    columns = {"id": ["a"], "text": [text(1)]}
    with Index(":memory:", passages=True) as index:
        index.add("a", text(1))
        for queries, advice in [
            (pandas.DataFrame(columns), r'df\["text"\]'),
            (pyarrow.table(columns), r'df\["text"\]'),
            ({"a": text(1)}, r"values\(\)"),
            (zip(*columns.values(), strict=True), "texts alone"),
            ([(1, text(1), None)], "texts alone"),
            (pandas.DataFrame(columns).itertuples(index=False), "texts alone"),
        ]:
            with pytest.raises(TypeError, match=advice):
                list(getattr(index, method)(queries))
        (matches,) = getattr(index, method)(pandas.DataFrame(columns)["text"])
        assert matches[0].id == "a"
