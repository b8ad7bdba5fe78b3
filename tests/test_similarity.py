from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from writing import shingle_set, text, true_jaccard

from neardex import (
    Banding,
    Index,
    NeardexError,
    compare,
    estimate_jaccard,
    jaccard,
    jaccard_distance,
    minhash_signature,
    shingles,
    tokenize,
)


def estimate(a, b, **options):
    return estimate_jaccard(minhash_signature(a, **options), minhash_signature(b, **options))


def test_estimates_of_the_same_different_and_overlapping_tokens():
    assert estimate(list("hello world"), list("hello world")) == 1.0
    assert estimate(list("abcd"), list("xyzw")) < 0.2
    fox, cat = tokenize("the quick brown fox jumps"), tokenize("the quick brown cat sleeps")
    assert estimate(fox, cat) == pytest.approx(0.2, abs=0.1)
    assert estimate(fox, cat, num_hashes=4096) == pytest.approx(0.2, abs=0.02)


def test_fewer_tokens_than_k_make_one_shingle():
    assert shingles(["a", "b"]) == [("a", "b")]
    assert shingles([]) == [()]
    assert minhash_signature(["a", "b"], k=5) == minhash_signature(["a", "b"], k=2)
    assert len(minhash_signature([])) == 64
    assert estimate([], []) == 1.0
    assert (
        estimate([], [""]) == estimate(["a"], ["a", ""]) == estimate(["ab", "c"], ["a", "bc"]) == 0
    )


@given(st.lists(st.text("a\0\xff\udcff")), st.lists(st.text("a\0\xff\udcff")))
def test_only_equal_lists_of_tokens_have_one_signature(a, b):
    assert tokenize(a) == a
    assert (minhash_signature(a, k=1000) == minhash_signature(b, k=1000)) == (a == b)


def test_a_signature_is_the_minimum_over_the_shingles():
    tokens = tokenize(text(1, 23))
    each = [minhash_signature(shingle, 67) for shingle in shingles(tokens)]
    assert minhash_signature(tokens, 67) == np.min(each, axis=0).tolist()


@pytest.mark.parametrize(
    ("a", "b", "k"),
    [
        (range(1), range(2), 1),
        (range(2), range(1, 3), 1),
        (range(8), range(1, 9), 1),
        (range(300), range(100, 400), 1),
        (range(300), range(30, 330), 3),
    ],
)
def test_the_estimate_is_unbiased_with_the_textbook_variance(a, b, k):
    a, b = list(map(str, a)), list(map(str, b))
    truth, seeds = true_jaccard(shingle_set(a, k), shingle_set(b, k)), 1500
    estimates = [estimate(a, b, k=k, seed=seed) for seed in range(seeds)]
    variance = truth * (1 - truth) / 64
    assert np.mean(estimates) == pytest.approx(truth, abs=4 * (variance / seeds) ** 0.5)
    assert np.var(estimates) == pytest.approx(variance, rel=4 * (2 / seeds) ** 0.5)


# Signatures are stored data. If one of these changes, every existing index gives wrong answers.
GOLDEN = [
    (
        "The quick brown fox jumps over the lazy dog",
        {},
        [132846540, 251496182, 668219858, 721727796],
    ),
    ("", {}, [3295233321, 875206416, 1222341564, 1809704501]),
    ("🎉 !", {}, [3493447580, 1176018442, 2346746803, 3298434799]),
    ("Ｓtraße ﬁn de l’été", {"seed": 7}, [537929091, 2353813582, 305767954, 2500740797]),
    ("हिन्दी भाषा مَرْحَبًا Привет 한국어", {"k": 2}, [174959398, 144249667, 1998231550, 1285125861]),
    ("東京へ行く ภาษาไทยง่ายนิดเดียว", {}, [215333845, 713094672, 347851588, 244225609]),
    (
        "new \U0001e030 \U00031350\U00031351 \ud800 signs",
        {"k": 1},
        [509341650, 445345133, 670336903, 721048790],
    ),
    (["Given", "", "as is"], {}, [3222432446, 1229395493, 2015229953, 3698878063]),
    (
        "abcab abcab",
        {"unit": "char", "k": 2, "bag": True},
        [255531937, 703258725, 892492199, 28800678],
    ),
    (
        "The e-mail of the day is here now",
        {"stop_words": ["the"], "stop_symbols": "-", "ignore": ["is here now"]},
        [1026942343, 2560099369, 1400501135, 664815400],
    ),
]


@pytest.mark.parametrize(("text", "settings", "signature"), GOLDEN)
def test_golden_signatures_never_change(text, settings, signature):
    with Index(":memory:", num_hashes=4, symbols=False, fold=False, **settings) as index:
        index.add("golden", text)
        assert index.get("golden").signature == signature


GOLDEN_WITH_SYMBOLS_AND_FOLD = [
    ("if (a[i] >= -1) x = 2*y; // 50% 👍", {}, [813707748, 320599243, 247200312, 79673819]),
    (
        "> - Read **this**: https://example.com/a?b=1, J.-P. ====",
        {},
        [1616361053, 270028563, 507180157, 321521526],
    ),
    ("José cœur İZMİR ёж мой Việt مُحَمَّـد کی ۱۲", {}, [383981097, 358025167, 1181876689, 71038048]),
    ("with а pаper, где нe знаю", {}, [1699627128, 14783302, 1599899735, 200426835]),
    ("a + b, é", {"unit": "char"}, [125814630, 720337580, 49162427, 1133632924]),
]


@pytest.mark.parametrize(("text", "settings", "signature"), GOLDEN_WITH_SYMBOLS_AND_FOLD)
def test_golden_signatures_with_symbols_and_fold_never_change(text, settings, signature):
    with Index(":memory:", num_hashes=4, **settings) as index:
        index.add("golden", text)
        assert index.get("golden").signature == signature


@given(st.text())
def test_an_index_stores_the_signature_of_the_tokens(plain_index, anything):
    plain_index.add("a", anything, replace=True)
    assert plain_index.get("a").signature == minhash_signature(tokenize(anything), 128)


@pytest.fixture(scope="module")
def plain_index():
    with Index(":memory:") as index:
        yield index


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: minhash_signature("a text"), TypeError, "tokenize"),
        (lambda: minhash_signature([1, 2]), TypeError, "token must be a str"),
        (lambda: minhash_signature(["a"], 0), ValueError, "num_hashes"),
        (lambda: minhash_signature(["a"], k=1001), ValueError, "limit of 1,000"),
        (lambda: minhash_signature(["a"], seed="x"), TypeError, "seed"),
        (lambda: estimate_jaccard([1], [1, 2]), ValueError, "1 and 2"),
        (lambda: estimate_jaccard([], []), ValueError, "empty"),
        (lambda: estimate_jaccard("ab", "ab"), TypeError, "signature"),
        (lambda: estimate_jaccard({1}, {1}), TypeError, "signature"),
        (lambda: Banding.for_threshold(80), ValueError, "from 0 to 1"),
        (lambda: jaccard([[1]], []), TypeError, "hashable"),
        (lambda: compare("a", "b", num_hash=3), TypeError, "Did you mean num_hashes"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, NeardexError)


def test_estimate_jaccard_takes_arrays_and_gives_a_python_float():
    result = estimate_jaccard(np.array([1, 2, 3, 4], np.uint32), [1, 2, 0, 0])
    assert (type(result), result) == (float, 0.5)


def test_the_textbook_values():
    assert {"".join(each) for each in shingles(list("abcab"), 2)} == {"ab", "bc", "ca"}
    assert compare("abcab", "ab", unit="char", k=2).shingles_a == 3
    as_bag = compare("abcab", "abab", unit="char", k=2, bag=True)
    assert (as_bag.shingles_a, as_bag.shingles_shared) == (4, 2)
    dora = "Dora is a stupid lovely happy dog and Jesse is a smart ugly boring cat"
    assert len(set(shingles(tokenize(dora), 5))) == 11
    ones = [{i for i, bit in enumerate(bits) if bit == "1"} for bits in ("10111", "10011")]
    assert (jaccard(*ones), jaccard_distance(*ones)) == (3 / 4, 1 / 4)
    first = {"Dora", "is", "a", "stupid", "lovely", "happy", "puppy"}
    assert jaccard(first, {"Dora", "the", "happy", "puppy", "loves", "Shirley"}) == 0.3


@pytest.mark.parametrize(("similarity", "chance"), [(0.2, 0.006), (0.5, 0.470), (0.8, 0.9996)])
def test_twenty_bands_of_five_rows_by_formula_and_by_experiment(similarity, chance):
    assert Banding(20, 5).chance(similarity) == pytest.approx(chance, abs=0.0005)
    trials, own = 3000, round(10 * (1 - similarity))
    found = 0
    for trial in range(trials):
        items = [f"{trial} {i}" for i in range(20)]
        a, b = (np.array(minhash_signature(x, 100, 1)) for x in (items[own:], items[:-own]))
        found += (a == b).reshape(20, 5).all(axis=1).any()
    spread = (chance * (1 - chance) / trials) ** 0.5
    assert found / trials == pytest.approx(chance, abs=4 * spread)


def test_bands_are_chosen_for_recall():
    assert Banding.for_threshold(0.7) == (25, 5)
    for threshold in np.linspace(0.05, 1, 20):
        bands, rows = Banding.for_threshold(threshold)
        assert round(1 - (1 - threshold**rows) ** bands, 3) >= 0.99


small_texts = st.lists(st.sampled_from("abc"), min_size=1, max_size=20)


@given(small_texts, small_texts, st.integers(1, 4), st.booleans())
def test_compare_agrees_with_python_collections(a, b, k, bag):
    first, second = (Counter(shingles(x, k) if bag else set(shingles(x, k))) for x in (a, b))
    shared = (first & second).total()
    result = compare(" ".join(a), " ".join(b), k=k, bag=bag)
    assert (result.shingles_a, result.shingles_b) == (first.total(), second.total())
    assert result.jaccard == shared / (first | second).total() == pytest.approx(1 - result.distance)
    assert result.dice == 2 * shared / (first.total() + second.total())
    assert result.containment == shared / first.total()


def test_a_bag_estimates_the_multiset_similarity():
    result = compare("a " * 30 + "b", "a " * 10 + "b", k=1, bag=True, num_hashes=4096)
    assert result.jaccard == 11 / 31
    assert result.estimate == pytest.approx(11 / 31, abs=0.03)


def test_shingle_counts_explain_a_low_score_for_short_templated_lines():
    result = compare("Order 1234 has shipped today", "Order 1235 has shipped today")
    assert (result.shingles_a, result.shingles_b, result.shingles_shared) == (3, 3, 1)
    assert result.jaccard == 0.2


def test_the_order_of_a_set_of_tokens_does_not_depend_on_the_process():
    assert minhash_signature(set("abcdefg")) == minhash_signature(list("abcdefg"))
