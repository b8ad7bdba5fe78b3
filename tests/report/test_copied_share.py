"""The copied share and the status of each checked document. None of this needs a browser."""

import random

import pytest
from reports import report_data, report_documents
from writing import shingle_set, text, words

from neardex.report import checking, write, write_report
from neardex.sources import read


@pytest.fixture
def check(tmp_path):
    def check(index, **options):
        write_report(index, tmp_path / "report.html", overwrite=True, **options)
        return report_documents(tmp_path / "report.html")

    return check


def copied_positions(essay, source, run=9):
    runs = shingle_set(source, run)
    starts = [at for at in range(len(essay)) if tuple(essay[at : at + run]) in runs]
    return {start + offset for start in starts for offset in range(run)}


def patchwork(seed):
    """Words of its own, between pieces of one long text that overlap those of other seeds."""
    rng, common, result = random.Random(seed), words("common", 200), []
    for piece in range(rng.randint(1, 5)):
        start = rng.randrange(len(common))
        result += words((seed, piece), rng.randint(9, 20)) + common[start:][: rng.randint(5, 50)]
    return result


@pytest.mark.parametrize("as_queries", [True, False])
@pytest.mark.parametrize("threshold", [0, 0.3])
def test_share_and_marks_are_the_union_of_all_sources_whatever_is_listed(
    index_of, check, tmp_path, monkeypatch, as_queries, threshold
):
    monkeypatch.setattr(write, "MAX_PAIRS", 3)
    monkeypatch.setattr(checking, "MAX_SOURCES", 2)
    sources = {f"s{n}": patchwork(n) for n in range(12)}
    essays = {f"e{n}": patchwork(n) for n in range(20, 50)} if as_queries else sources
    index = index_of([(id, " ".join(each)) for id, each in sources.items()], passages=True)
    queries = [(id, " ".join(each)) for id, each in essays.items()] if as_queries else None
    rows = check(index, queries=queries, passages=True, threshold=threshold)
    labels = report_data(tmp_path / "report.html")["labels"]

    assert rows.keys() == essays.keys()
    for id, essay in essays.items():
        by_source = {s: copied_positions(essay, each) for s, each in sources.items() if s != id}
        copied, row = set().union(*by_source.values()), rows[id]
        assert row["score"] == pytest.approx(len(copied) / len(essay))
        assert row["status"] == ("matched" if copied else "clean")
        assert row["source_count"] == sum(map(bool, by_source.values()))

        kinds = [kind for kind, length in row["text"]["parts"] for _ in range(length)]
        starts = [len(" ".join([*essay[:at], ""])) for at in range(len(essay))]
        assert {at for at, start in enumerate(starts) if kinds[start] != "plain"} == copied
        for number, source in enumerate(row["sources"], 1):
            marked = {at for at, start in enumerate(starts) if kinds[start] == number}
            assert marked <= by_source[labels[source["label"]]["id"]]
            assert source["added"] == pytest.approx(len(marked) / len(essay))


def test_ignored_prompt_and_han_characters_count_as_they_do_for_coverage(index_of, check):
    han = "".join(map(chr, range(0x4E00, 0x4E28)))
    index = index_of([("source", han)], passages=True, ignore=text("prompt"))
    rows = check(index, queries=[("essay", f"{text('prompt')} {han} {text(1, 60)}")])
    assert rows["essay"]["score"] == 20 / 80  # Each of the 40 characters counts as half a word.


@pytest.mark.parametrize(
    ("body", "passages", "note"),
    [
        (" \n", True, "has no text"),
        ([], False, "has no text"),
        (text(1, 8), True, "too short"),
        (f"{text(2, 5)} {text('prompt')} {text(3, 5)}", True, "apart from the ignored"),
        (text("prompt"), False, "no words that the index compares"),
    ],
)
def test_text_that_could_not_have_matched_is_not_clean(index_of, check, body, passages, note):
    index = index_of(
        [("source", text(1))], passages=True, ignore=text("prompt"), match_ignored=False
    )
    rows = check(index, queries=[("essay", body), ("shortest", text(4, 9))], passages=passages)
    assert (rows["essay"]["status"], rows["essay"]["score"]) == ("not-checked", None)
    assert note in rows["essay"]["note"]
    assert rows["shortest"]["status"] == "clean"


def test_file_that_was_partly_read_is_not_clean(index_of, check, tmp_path):
    from sources.test_extract import PICTURE, lines, pdf

    (tmp_path / "essays").mkdir()
    for number, scans in (1, [PICTURE]), (2, [PICTURE]), (3, []):
        pages = [lines(text(number, 10)), *scans, lines("The end")]
        (tmp_path / "essays" / f"{number}.pdf").write_bytes(pdf(*pages))
    index = index_of([("source", text(1))], passages=True)
    rows = check(index, queries=read(tmp_path / "essays"))
    assert [(row["status"], row["score"], "page 2" in row["note"]) for row in rows.values()] == [
        ("matched", 10 / 12, True),
        ("partly-checked", None, True),
        ("clean", 0, False),
    ]


def test_report_on_pairs_checks_no_documents(index_of, check):
    assert check(index_of([("a", text(1)), ("b", text(1))]), unread=["scan.pdf"]) == {}
