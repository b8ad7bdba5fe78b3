import re
import sys
import textwrap
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neardex import Index, InvalidTypeError, InvalidValueError, compare, tokenize
from tools.make_unicode_table import han, ignorable, unspaced

# Assigned by Unicode 3.2, so every Python agrees about them.
SETTLED = [
    char
    for char in map(chr, range(0x20000))
    if unicodedata.ucd_3_2_0.category(char) not in ("Cn", "Cs")
]
LATIN_MARKS = "aeoqAEİıßǰᾳ가\u1100\u1161\u11a8か\u3099क़\u0301\u0302\u0323\u0328\u0338=\u00ad ﬁ½"
UNSPACED_MARKS = "".join(
    char for char in SETTLED if ord(char) in unspaced and unicodedata.category(char)[0] == "M"
)
NOTICES = {
    "Thai": "เทศบาลจะปิดสะพานข้ามคลองตั้งแต่วันจันทร์ ผู้ที่เดินทางเป็นประจำควรเผื่อเวลาครึ่งชั่วโมง",
    "Lao": "ຂົວເກົ່າຈະປິດຕັ້ງແຕ່ວັນຈັນ ແລະຈະມີເຮືອຂ້າມນ້ຳທຸກສິບຫ້ານາທີ",
    "Khmer": "ស្ពានចាស់នឹងបិទចាប់ពីថ្ងៃច័ន្ទ ហើយនឹងមានសាឡាងរៀងរាល់ដប់ប្រាំនាទី។",
    "Burmese": "တံတားဟောင်းကို တနင်္လာနေ့မှစ၍ ပိတ်မည်။ ကူးတို့သည် ဆယ့်ငါးမိနစ်တစ်ကြိမ် ထွက်မည်။",
    "Chinese": "港口的旧桥从星期一起关闭十一个星期，免费渡轮每十五分钟一班，一直开到半夜。",
}


def words_of(text, scheme=2):
    return tokenize(text, symbols=False, fold=False, scheme=scheme)


def canonical(text):
    """Unicode's NFKC_Casefold, by way of unicodedata."""

    def fold(char):
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
        folded = "".join(each for each in folded if ord(each) not in ignorable)
        return char if folded == char else "".join(map(fold, folded))

    return unicodedata.normalize("NFC", "".join(map(fold, text)))


def expected_tokens(text, scheme=2):
    if scheme == 2:
        text = re.sub(rf"\s+(?=[{UNSPACED_MARKS}])", "", canonical(text))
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
        if scheme == 2 and runs and kind == runs[-1][0] == "unspaced":
            previous = kind
        if kind != previous or kind == "han":
            runs.append([kind, ""])
        runs[-1][1] += char
        previous = kind
    tokens = []
    for kind, run in runs:
        width = 7 if kind == "unspaced" else len(run)
        tokens += [run[i : i + width] for i in range(max(len(run) - width + 1, 1))]
    return tokens or list(filter(None, [" ".join(canonical(text).split())]))


@pytest.mark.parametrize("scheme", [1, 2])
@given(
    st.text(st.sampled_from(SETTLED) | st.sampled_from(LATIN_MARKS + "กขค่ำ中"), max_size=25)
    | st.text("กขคั่ำ \n,a中", max_size=25)
)
def test_tokens_are_the_words_of_unicodes_canonical_form(scheme, text):
    assert words_of(text, scheme) == expected_tokens(text, scheme)


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("language", NOTICES)
def test_white_space_in_a_script_without_spaces_is_no_boundary(language, unit):
    notice = NOTICES[language]
    layouts = [textwrap.fill(notice, width) for width in range(1, 41)]
    for layout in *layouts, " ".join(notice), notice.replace(" ", ""):
        assert tokenize(layout, unit=unit) == tokenize(notice, unit=unit)


def test_thai_that_is_wrapped_at_another_width_matches_and_is_marked_whole():
    stored, query = (textwrap.fill(NOTICES["Thai"], width) for width in (40, 7))
    with Index(":memory:", passages=True, store_text=True) as index:
        index.add("a", stored)
        assert index.add_if_new("b", query).similarity == 1
        (match,) = index.find_passages(query)
    assert (match.spans, match.source_spans) == ([(0, len(query))], [(0, len(stored))])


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
    assert tokenize(" Ab,\n c 你好! ", unit="char") == list("ab c你好")
    assert tokenize(" Ab,\n c 你 好! ", unit="char", scheme=1) == list("ab c 你 好")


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
