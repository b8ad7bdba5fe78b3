"""What `write_report` finds, and how it treats files. None of this needs a browser."""

import os
import tracemalloc

import pytest
from reports import report_pairs
from writing import edited, families, text

from neardex import FLUSH, InvalidTypeError, InvalidValueError, SettingsError
from neardex.report import Summary, page, write, write_report
from neardex.sources import read

TWINS = [("a", text(1)), ("b", text(1))]


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "report.html"


@pytest.mark.parametrize(
    "options", [{}, {"threshold": 0.4}, {"exact": True}, {"where": {"odd": True}}]
)
def test_report_counts_the_pairs_and_clusters_that_the_index_gives(open_index, output, options):
    index = open_index(store_text=True)
    index.add_many((*each, {"odd": n % 2 == 1}) for n, each in enumerate(families(8, 4)))
    pairs, clusters = len(list(index.pairs(**options))), len(list(index.clusters(**options)))
    assert pairs > 0
    summary, listed = write_report(index, output, **options), report_pairs(output)
    assert summary == (pairs, len(listed), len(listed), clusters, None, None)
    # A pair may be missing only if an earlier copy stands for one of its documents.
    found = list(index.pairs(**options))
    later_copies = {b for _, b, similarity in found if similarity == 1}
    every = {(a, b) for a, b, _ in found}
    assert {pair for pair in every if later_copies.isdisjoint(pair)} <= set(listed) <= every
    assert set().union(*listed) == set().union(*every)


def test_queries_use_passages_where_the_index_has_them(index_of, output):
    index = index_of([("source", text(1))], passages=True)
    queries = [
        ("copy", edited(text(1), 1), {"class": "7b"}),
        FLUSH,
        ("quote", f"{text(1, 12)} {text(2)}"),
        ("honest", text(3)),
    ]

    def report(**options):
        return write_report(index, output, queries=iter(queries), overwrite=True, **options)

    assert report() == Summary(2, 2, 2, clusters=None, queries=3, matched_queries=2)
    assert report(threshold=0.5).matched_queries == 1
    assert report(passages=False).matched_queries == 1
    assert report(exact=True).matched_queries == 1
    with pytest.raises(InvalidValueError, match="cannot go with passages"):
        report(exact=True, passages=True)
    assert len(index) == 1


def test_stored_texts_are_checked_against_one_another_but_not_themselves(index_of, output):
    essays = [(id, f"{text(id)} {text('shared', 10)}") for id in "ab"]
    index = index_of([*essays, ("honest", text(3))], passages=True)
    assert write_report(index, output, passages=True) == Summary(2, 2, 2, None, 3, 2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"passages": True, "queries": []}, SettingsError, "does not index passages"),
        ({"passages": True}, SettingsError, "store_text=True"),
        ({"exact": True}, SettingsError, "store_text=True"),
        ({"threshold": 70}, InvalidValueError, "from 0 to 1"),
        ({"queries": "a text"}, InvalidTypeError, "queries must be"),
        ({"queries": [("q", "fine"), "a text"]}, InvalidTypeError, "Item 2"),
    ],
)
def test_wrong_call_says_why_and_leaves_the_old_report(index_of, output, options, error, message):
    output.write_text("old")
    with pytest.raises(error, match=message):
        write_report(index_of(TWINS, store_text=False), output, overwrite=True, **options)
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_existing_file_is_replaced_only_when_asked(index_of, output):
    index = index_of(TWINS)
    output.write_text("old")
    with pytest.raises(InvalidValueError, match="--force"):
        write_report(index, output)
    assert output.read_text() == "old"
    write_report(index, output, overwrite=True)
    assert output.read_text("utf-8").startswith("<!doctype html>")
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("name", ["index.db", "index.db-wal", "index.db-journal", "soft", "hard"])
def test_index_files_are_never_overwritten(index_of, tmp_path, name):
    index = index_of(TWINS)
    os.symlink(index.path, tmp_path / "soft")
    os.link(index.path, tmp_path / "hard")
    with pytest.raises(InvalidValueError, match="the index itself"):
        write_report(index, tmp_path / name, overwrite=True)
    assert index.check() and len(index) == 2


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("no/r.html", "not exist")])
def test_unusable_path_is_refused_before_any_query_is_read(index_of, tmp_path, name, message):
    queries = iter(TWINS)
    with pytest.raises(InvalidValueError, match=message):
        write_report(index_of(TWINS), tmp_path / name, queries=queries, overwrite=True)
    assert list(queries) == TWINS


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"threshold": 70}, InvalidValueError),
        ({"threshold": "high", "passages": True}, InvalidTypeError),
        ({"where": {"year": {"after": 2020}}}, InvalidValueError),
        ({"exact": "yes"}, InvalidTypeError),
        ({"exact": True}, SettingsError),
    ],
)
def test_wrong_search_is_refused_before_any_query_is_read(index_of, output, options, error):
    queries = iter(TWINS)
    with pytest.raises(error):
        write_report(index_of(TWINS, store_text=False), output, queries=queries, **options)
    assert list(queries) == TWINS


def test_page_names_the_index_but_not_its_folder(index_of, output, tmp_path):
    write_report(index_of(TWINS), output)
    html = output.read_text("utf-8")
    assert "index.db" in html and tmp_path.name not in html


def test_memory_does_not_grow_with_the_pairs(index_of, output, monkeypatch):
    monkeypatch.setattr(write, "MAX_PAIRS", 10)
    index = index_of([(f"d{n}", text(1)) for n in range(500)], store_text=False)
    write_report(index, output)
    tracemalloc.start()
    try:
        summary = write_report(index, output, overwrite=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (summary.pairs, summary.listed) == (124_750, 10)
    assert peak < 40 * summary.pairs  # A list of the pairs would take 100 bytes for each.


def test_comparing_long_texts_stops_at_its_budget(index_of, output, monkeypatch):
    monkeypatch.setattr(page, "MAX_COMPARED_CHARS", 3 * len(text(1)))
    summary = write_report(index_of([(id, text(1)) for id in "abcd"]), output)
    assert (summary.listed, summary.with_texts) == (3, 2)


def test_what_a_reading_passed_over_is_on_the_page(index_of, output, tmp_path):
    folder = tmp_path / "essays"
    folder.mkdir()
    (folder / "old.doc").write_bytes(b"\0")
    (folder / "feed.jsonl").write_text('{"text": "a"}\n{broken\n')
    write_report(index_of(TWINS), output, queries=read(folder, on_bad=lambda error: None))
    assert "old.doc" in output.read_text()
    assert "Bad records skipped: 1." in output.read_text()
