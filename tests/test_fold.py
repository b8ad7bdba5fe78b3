"""The `fold` setting."""

import random
import unicodedata

import pytest
from test_matching import PARAGRAPHS

from neardex import Index, compare, tokenize

ESSAY = (
    "A cop on a bicycle saw a pack of geese escape across the open square. He chose to keep pace"
    " with them, as I would, because a goose can cope poorly with Traffic in a city."
)
CYRILLIC = dict(zip("aceiopsxyAHIT", "асеіорѕхуАНІТ", strict=True))
GREEK = dict(zip("oAHT", "οΑΗΤ", strict=True))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("José García vive en Málaga", "Jose Garcia vive en Malaga"),
        ("Łódź, Søren, Đakovo, cœur, Encyclopædia", "Lodz, Soren, Dakovo, coeur, Encyclopaedia"),
        ("Καλημέρα κόσμε", "ΚΑΛΗΜΕΡΑ ΚΟΣΜΕ"),
        ("ذَهَبَ الوَلَدُ إِلَى المَدْرَسَةِ", "ذهب الولد الى المدرسة"),
        ("كتـــاب جميـــل", "كتاب جميل"),
        ("یک کتاب ۱۲", "يك كتاب ١٢"),
        ("שָׁלוֹם עוֹלָם", "שלום עולם"),
        ("Işık İzmir'de ılık bir gün", "IŞIK İZMİR'DE ILIK BİR GÜN"),
        ("Ёжик ещё идёт", "Ежик еще идет"),
        ("за\u0301мок", "замок"),
    ],
)
@pytest.mark.parametrize("unit", ["word", "char"])
def test_spelling_variants_are_equal(a, b, unit):
    assert compare(a, b, unit=unit).jaccard == 1
    assert compare(unicodedata.normalize("NFD", a), b, unit=unit).jaccard == 1
    assert compare(a, b, unit=unit, fold=False).jaccard < 1


@pytest.mark.parametrize(
    "words",
    [
        "мой мои",
        "її іі",
        "ป่า ป้า ปา ปี",
        "कल काल कुल",
        "か が は ば ぱ",
        "ma mạ mả mơ mư mấ",
        "μg mg",
    ],
)
def test_marks_that_make_another_word_still_count(words):
    assert len(set(tokenize(words))) == len(words.split())


@pytest.mark.parametrize(
    "text",
    [
        PARAGRAPHS["russian"],
        "А роса у нас с утра, а сор на Windows",
        "О Linux пишут",
        "ο σκυλοσ και το iphone",
        "the angle α and the density ρ",
    ],
)
def test_real_russian_and_greek_are_not_made_latin(text):
    assert tokenize(text) == tokenize(text, fold=False)


@pytest.mark.parametrize("look_alikes", [CYRILLIC, GREEK, {"a": "а"}])
@pytest.mark.parametrize("share", [0.5, 1])
def test_an_essay_with_look_alike_letters_is_found(look_alikes, share):
    chance = random.Random(0).random
    disguised = "".join(look_alikes.get(c, c) if chance() < share else c for c in ESSAY)
    with Index(":memory:", passages=True, store_text=True) as index:
        index.add("essay", ESSAY)
        assert [match.id for match in index.query(disguised)] == ["essay"]
        assert index.find_passages(disguised)[0].coverage > 0.9
    assert compare(ESSAY, disguised, fold=False).jaccard < 0.7


def test_russian_with_latin_letters_is_found():
    original = PARAGRAPHS["russian"]
    assert tokenize(original.translate(str.maketrans("аеорсух", "aeopcyx"))) == tokenize(original)


def test_passages_are_located_in_the_original_text():
    run = "Œuvre de Zoe\u0308 مُحَمَّـدٌ au cœur du vieux cafe\u0301"
    a = f"Æther e\u0301te\u0301 œil: {run}, puis"
    b = "oeuvre de zoe محمد au coeur du vieux cafe"
    ((start, end),) = compare(a, b).spans_a
    assert a[start:end] == run


def test_a_text_of_many_ligatures():
    assert tokenize("\ufdfa" * 9 + " œ" * 5000)[-5000:] == ["oe"] * 5000


def test_stop_words_and_stop_symbols_are_folded_too():
    assert tokenize("très tres bien", stop_words=["Très"]) == ["bien"]
    assert tokenize("cafe café", stop_symbols="e") == ["caf", "caf"]


def test_a_list_of_tokens_is_not_folded():
    assert compare(["é", "+"], ["e", "+"]).jaccard == 0
