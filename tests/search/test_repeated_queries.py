"""A query that reuses the arrays of earlier ones gives the answer that a batch gives."""

import pytest
from writing import edited, families, text

from neardex import Index

ODD_TEXTS = ["", "!!!", "\ufdfa" * 10_000, text(9, 9000), ["given", "tokens"], "Ünïcödé " * 20]


@pytest.mark.parametrize("settings", [{}, {"bag": True}, {"unit": "char", "ignore": text(0, 9)}])
def test_single_queries_agree_with_a_batch(tmp_path, settings):
    with Index(tmp_path / "a.db", **settings) as index:
        index.add_many((id, body, {"odd": id[-1] in "13579"}) for id, body in families(4, 30))
        index.add_many((str(n), body) for n, body in enumerate(ODD_TEXTS))
        queries = [*ODD_TEXTS, *(edited(text(n), 1) for n in range(6)), index.sign(text(1))] * 6
        for options in ({}, {"limit": 2}, {}, {"where": {"odd": True}}, {"threshold": 0.9}, {}):
            expected = list(index.query_many(queries, **options))
            assert [index.query(each, **options) for each in queries] == expected


def test_a_warm_query_sees_each_kind_of_write_from_another_handle(open_index):
    index, other = open_index(), open_index()
    writes = [
        (lambda: other.add("a", text(1)), [("a", {})]),
        (lambda: other.update("a", {"n": 1}), [("a", {"n": 1})]),
        (lambda: other.add("b", text(1)), [("a", {"n": 1}), ("b", {})]),
        (lambda: other.remove("a"), [("b", {})]),
        (lambda: other.rebuild(threshold=0.5), [("b", {})]),
        (lambda: other.add("b", text(2), replace=True), []),
    ]
    for write, expected in writes:
        write()
        for _ in range(6):
            assert [(match.id, match.metadata) for match in index.query(text(1))] == expected
