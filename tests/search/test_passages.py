import random
import textwrap

import pytest
from example_counts import scaled
from hypothesis import given, settings
from hypothesis import strategies as st
from writing import text, words

from neardex import Index, compare

QUARTERS = {"a": 4, "b": 4, "中": 2, "文": 2, "ก": 1}


def in_shared_runs(a, b, quarters):
    """The places in `a` that lie in a run of at least that length which `b` has too."""
    places = set()
    for i in range(len(a)):
        for j in range(len(b)):
            size = 0
            while i + size < len(a) and j + size < len(b) and a[i + size] == b[j + size]:
                size += 1
            if sum(QUARTERS[unit] for unit in a[i : i + size]) >= quarters:
                places.update(range(i, i + size))
    return places


def places(spans):
    """The units in the spans of a text of one-character units with spaces between."""
    return {at // 2 for start, end in spans for at in range(start, end, 2)}


@st.composite
def overlapping(draw):
    units = st.sampled_from(draw(st.sampled_from(["ab", "中文", "ab中文ก"])))
    shared, *ends = (
        draw(st.lists(units, min_size=least, max_size=30)) for least in (8, 0, 0, 0, 0)
    )
    return ends[0] + shared + ends[1], ends[2] + shared + ends[3]


@pytest.fixture(scope="module", params=[1, 5, 9])
def both_kinds(request):
    options = {"passages": True, "passage_words": request.param}
    with (
        Index(":memory:", **options) as bare,
        Index(":memory:", store_text=True, **options) as full,
    ):
        yield bare, full, request.param


@settings(max_examples=scaled(200))
@given(overlapping())
def test_every_shared_run_is_found(both_kinds, texts):
    (bare, full, run), (query, stored) = both_kinds, texts
    for index in (bare, full):
        index.add("stored", " ".join(stored), replace=True)
    expected = in_shared_runs(query, stored, 4 * run)

    exact = full.find_passages(" ".join(query))
    assert len(exact) == bool(expected)
    for match in exact:
        assert places(match.spans) == expected
        assert places(match.source_spans) == in_shared_runs(stored, query, 4 * run)
        weights = [QUARTERS[unit] for unit in query]
        assert match.coverage == pytest.approx(sum(weights[i] for i in expected) / sum(weights))

    found = places(span for match in bare.find_passages(" ".join(query)) for span in match.spans)
    assert found <= in_shared_runs(query, stored, 4 * max(run - 2, 1))
    # Without the text, up to two words at either end of a run may go unmarked.
    assert all(any(abs(place - near) <= 12 for near in found) for place in expected)


@pytest.mark.parametrize("store_text", [False, True])
def test_an_excerpt_is_found_whichever_text_is_the_longer(open_index, store_text):
    index, long = open_index(passages=True, store_text=store_text), text(1, 5000)
    excerpt = textwrap.fill(" ".join(long.split()[2000:2060]), 30)
    index.add_many([("long", long), ("excerpt", excerpt), ("other", text(2, 500))])
    index.remove("excerpt")
    (match,) = index.find_passages(excerpt)
    assert (match.id, match.coverage > 0.9) == ("long", True)
    index.add("long", excerpt, replace=True)
    (match,) = index.find_passages(long)
    assert match.coverage == pytest.approx(60 / 5000, abs=4 / 5000)
    assert index.find_passages(" ".join(long.split()[:100])) == []


def test_an_essay_lists_its_three_sources_with_the_right_spans(open_index):
    index = open_index(passages=True, store_text=True)
    copied = {
        "one": f"ﬁnal Straße {text(1, 20)} cafe\u0301",
        "two": f"{text(2, 15)} co\u00adoperate ㍿",
        "three": "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x6000), k=18))),
    }
    sources = {id: f"½ 🎉 {text(id)}. {part} ({text(id + id)})" for id, part in copied.items()}
    index.add_many(sources.items())
    essay = "\ufdfa\u200b İ… ".join(["", *(f"“{part}” " for part in copied.values())])
    matches = index.find_passages(essay)
    assert [match.id for match in matches] == ["one", "two", "three"]
    for match in matches:
        assert [essay[start:end] for start, end in match.spans] == [copied[match.id]]
        assert [sources[match.id][start:end] for start, end in match.source_spans] == [
            copied[match.id]
        ]
    (passage,) = compare(essay, sources["two"]).passages
    assert essay[slice(*passage.a)] == sources["two"][slice(*passage.b)] == copied["two"]


def test_thai_is_found_by_its_characters():
    letters = "".join(map(chr, random.Random(0).choices(range(0xE01, 0xE2F), k=300)))
    with Index(":memory:", passages=True, store_text=True) as index:
        index.add("thai", letters)
        assert index.find_passages(f"x {letters[100:136]} y")[0].spans == [(2, 38)]


def test_spans_in_a_list_of_tokens_count_tokens():
    with Index(":memory:", passages=True, store_text=True) as index:
        index.add("a", words(1))
        (match,) = index.find_passages(["x", *words(1)[10:30], "y"])
        assert (match.spans, match.source_spans) == ([(1, 21)], [(10, 30)])


@pytest.mark.parametrize("store_text", [False, True])
def test_an_ignored_prompt_is_no_passage(store_text):
    prompt = text("prompt", 300)
    with Index(":memory:", passages=True, store_text=store_text, ignore=prompt) as index:
        index.add("a", f"{prompt} I think that {text(1)}")
        assert index.find_passages(f"{prompt} I think that {text(2)}") == []
        assert index.find_passages(f"{prompt} {text(1)}")[0].coverage > 0.9


def test_filters_limits_and_the_batch_form(open_index):
    index = open_index(passages=True)
    index.add_many((str(n), text(1, n), {"n": n}) for n in (20, 40, 60))
    everything = index.find_passages(text(1))
    assert [match.id for match in everything] == ["60", "40", "20"]
    assert index.find_passages(text(1), where={"n": {"lt": 50}}, limit=1) == [everything[1]]
    assert index.find_passages(text(1), min_coverage=0.5) == everything[:2]
    assert list(index.find_passages_many(["", text(1), "a b"])) == [[], everything, []]


def test_boilerplate_is_capped_and_the_result_says_so():
    footer = text("footer", 20)
    with Index(":memory:", passages=True) as index:
        index.add_many((str(i), f"{text(i, 20)} {footer}") for i in range(3000))
        query = f"{text(2900, 20)} {footer}"
        matches = index.find_passages(query)
        assert (matches.capped, matches[0].id, len(matches) < 1500) == (True, "2900", True)
        everything = index.find_passages(query, max_per_passage=None)
        assert (everything.capped, len(everything)) == (False, 3000)
        assert not index.find_passages(text(2900, 20)).capped


def test_removed_and_filtered_documents_do_not_use_up_the_cap():
    with Index(":memory:", passages=True) as index:
        index.add_many((str(i), text(max(i, 700), 30), {"n": i}) for i in range(2000))
        assert index.find_passages(text(700, 30), where={"n": 690})[0].id == "690"
        index.remove_many(map(str, range(700)))
        matches = index.find_passages(text(700, 30))
        assert ([match.id for match in matches], matches.capped) == (["700"], False)


@pytest.mark.parametrize("store_text", [False, True])
def test_a_text_of_one_repeated_word_is_one_span(store_text):
    with Index(":memory:", passages=True, store_text=store_text) as index:
        index.add("zeros", "0 " * 20)
        assert index.find_passages("0 " * 50_000)[0][1:3] == (1.0, [(0, 99_999)])
