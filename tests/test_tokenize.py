import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neardex import InvalidTypeError, InvalidValueError, compare, tokenize
from tools.make_unicode_table import han, ignorable, unspaced

# Assigned by Unicode 3.2, so every Python agrees about them.
SETTLED = [
    char
    for char in map(chr, range(0x20000))
    if unicodedata.ucd_3_2_0.category(char) not in ("Cn", "Cs")
]
LATIN_MARKS = "aeoqAEİıßǰᾳ가\u1100\u1161\u11a8か\u3099क़\u0301\u0302\u0323\u0328\u0338=\u00ad ﬁ½"


def words_of(text):
    return tokenize(text, symbols=False, fold=False)


def canonical(text):
    """Unicode's NFKC_Casefold, by way of unicodedata."""

    def fold(char):
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
        folded = "".join(each for each in folded if ord(each) not in ignorable)
        return char if folded == char else "".join(map(fold, folded))

    return unicodedata.normalize("NFC", "".join(map(fold, text)))


def expected_tokens(text):
    runs, previous = [], None
    for char in canonical(text):
        category = unicodedata.category(char)
        if category[0] not in "LMN" or (category[0] == "M" and previous is None):
            previous = None
            continue
        kind = "word"
        if ord(char) in han and category[0] != "M":
            kind = "han"
        elif ord(char) in unspaced and category != "Nd":
            kind = "unspaced"
        if kind != previous or kind == "han":
            runs.append([kind, ""])
        runs[-1][1] += char
        previous = kind
    tokens = []
    for kind, run in runs:
        width = 7 if kind == "unspaced" else len(run)
        tokens += [run[i : i + width] for i in range(max(len(run) - width + 1, 1))]
    return tokens or list(filter(None, [" ".join(canonical(text).split())]))


@given(st.text(st.sampled_from(SETTLED) | st.sampled_from(LATIN_MARKS + "กขค่ำ中"), max_size=25))
def test_tokens_are_the_words_of_unicodes_canonical_form(text):
    assert words_of(text) == expected_tokens(text)


@given(st.text(LATIN_MARKS, max_size=12))
def test_marks_are_reordered_and_composed(text):
    assert words_of(text) == expected_tokens(text)


def test_every_settled_character_is_read_as_unicodedata_reads_it():
    text = " ".join(f"a{char}b" for char in SETTLED)
    assert words_of(text) == expected_tokens(text)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, World_2!", ["hello", "world", "2"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("مُحَمَّد", [unicodedata.normalize("NFC", "مُحَمَّد")]),
        ("東京へ行くiPhone", ["東", "京", "へ", "行", "く", "iphone"]),
        ("ภาษาไทยนะ", ["ภาษาไทย", "าษาไทยน", "ษาไทยนะ"]),
        ("STRASSE Straße", ["strasse", "strasse"]),
        ("don´t don’t", ["don", "t", "don", "t"]),
        (" 🎉  🎉! ", ["🎉 🎉!"]),
        (" \t\u200b\n", []),
        ("a\0b\ud800c", ["a", "b", "c"]),
    ],
)
def test_tokens_without_symbols_and_fold(text, tokens):
    assert words_of(text) == tokens


def test_a_text_that_normalisation_makes_eighteen_times_longer():
    assert tokenize("\ufdfa " * 2000) == tokenize("\ufdfa") * 2000


def test_characters_newer_than_unicode_14_bypass_normalisation():
    cyrillic_modifier_a, new_han = "\U0001e030", "\U00031350"  # Unicode 15 folds the first to а.
    assert tokenize(f"x{cyrillic_modifier_a} {new_han * 2}") == [
        f"x{cyrillic_modifier_a}",
        new_han,
        new_han,
    ]


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs Unicode 14")
def test_the_shipped_table_is_what_its_generator_makes():
    from neardex.text.tokenizer import _unicode_table
    from tools.make_unicode_table import build

    assert (build() == _unicode_table()).all()


@given(st.text(st.characters(max_codepoint=sys.maxunicode)), st.sampled_from(["word", "char"]))
def test_any_string_can_be_read(text, unit):
    assert all(tokenize(text, unit=unit, stop_words=["a b"], stop_symbols="-"))
    assert compare(text, text, unit=unit).jaccard == (1.0 if tokenize(text) else 0.0)


def test_characters_are_those_of_the_words_joined_by_single_spaces():
    assert tokenize(" Ab,\n c 你好! ", unit="char") == list("ab c 你好")


def test_stop_symbols_are_removed_in_any_of_their_forms():
    assert tokenize("E-mail № 5, ｑＱa, re－do", stop_symbols="-№Q") == ["email", "5", "a", "redo"]


def test_stop_words_match_whatever_their_case_and_however_many_tokens_they_are():
    stop_words = ["The", "don't", "我们"]
    assert tokenize("THE don don’t 我们 我", stop_words=stop_words) == ["don", "我"]
    assert tokenize("a the b", unit="char", stop_words=stop_words) == list("a b")


def test_a_list_of_tokens_is_used_as_given():
    assert tokenize(["The Cat", "", "É"], stop_words=["É"]) == ["The Cat", "", "É"]


def test_a_string_is_no_list_of_stop_words():
    with pytest.raises(InvalidTypeError, match="stop_words"):
        tokenize("a", stop_words="the")
    with pytest.raises(InvalidValueError, match="stop_words"):
        tokenize("a", stop_symbols=["the"])


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs Unicode 14")
def test_the_shipped_rule_tables_are_what_their_generator_makes():
    from neardex.text.tokenizer import _rule_tables
    from tools.make_rule_tables import build_folds, build_roles

    roles, folds = _rule_tables()
    assert (build_roles() == roles).all()
    assert (build_folds() == folds).all()
