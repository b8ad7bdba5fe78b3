"""Texts that trip near-duplicate tools."""

import random
import unicodedata

import pytest
from writing import edited, families, text, words

from neardex import Index

PARAGRAPHS = {
    "arabic": "وصلت السفينة إلى الميناء في الصباح الباكر وكان العمال ينتظرون على الرصيف لتفريغ"
    " البرتقال قبل أن تشتد حرارة الشمس ثم عادوا إلى بيوتهم القريبة من السوق القديم وهم يتحدثون عن"
    " موسم الصيد القادم وعن أسعار الوقود التي ارتفعت هذا العام",
    "hindi": "गाँव के पुराने कुएँ के पास हर शाम बच्चे खेलने आते हैं और बुज़ुर्ग पीपल के पेड़ के नीचे बैठकर"
    " फ़सल की बातें करते हैं इस साल बारिश देर से आई इसलिए किसानों ने धान की जगह मक्का बोने का फ़ैसला"
    " किया और मंडी में अच्छे दाम की उम्मीद रखी",
    "russian": "Поздней осенью библиотека на окраине города закрылась на ремонт, и читатели стали"
    " ходить за книгами в соседнюю школу, где для них освободили большой класс на первом этаже."
    " Рабочие обещают закончить крышу до первого снега, а новые полки привезут только весной.",
    "thai": "เมื่อเช้านี้ชาวบ้านช่วยกันซ่อมสะพานไม้ที่ข้ามคลองหลังวัด เพราะน้ำท่วมเมื่อเดือนก่อนทำให้เสาหักไปสองต้น"
    " เด็กนักเรียนจึงต้องเดินอ้อมไปทางตลาด ผู้ใหญ่บ้านบอกว่างานจะเสร็จก่อนเปิดเทอม และจะทาสีใหม่ทั้งหมดในฤดูแล้ง"
    " ส่วนเงินที่เหลือจะนำไปซื้อหนังสือเข้าห้องสมุดของโรงเรียน",
}


@pytest.fixture
def memory():
    with Index(":memory:") as index:
        yield index


def test_pairs_over_a_high_threshold_are_found():
    sets = [words(i, 103) for i in range(500)]
    with Index(":memory:", k=1, threshold=0.85) as index:
        index.add_many((str(i), tokens[:100]) for i, tokens in enumerate(sets))
        assert sum(map(bool, index.query_many(tokens[3:] for tokens in sets))) >= 495


def test_no_score_is_under_the_threshold():
    with Index(":memory:", k=1) as index:
        index.add("short", "a b")
        assert index.query("a b c d e") == []


@pytest.mark.parametrize("threshold", [1.0, 0.99])
def test_the_highest_thresholds_work(threshold):
    with Index(":memory:", threshold=threshold) as index:
        index.add_many([("same", text(1)), ("near", edited(text(1), 3))])
        assert [match.id for match in index.query(text(1))] == ["same"]


def test_texts_shorter_than_a_shingle_match_only_their_copies():
    with Index(":memory:", k=5) as index:
        index.add_many([("1", "cat"), ("2", "dog"), ("3", "cat")])
        assert list(index.pairs()) == [("1", "3", 1.0)]


def test_blank_and_wordless_texts_match_nothing_else(memory):
    odd = ["", "   ", "!!!", "🎉🎉", "😢", "#️⃣", "*️⃣", []]
    memory.add_many((str(i), each) for i, each in enumerate([text(1), *odd, text(2)]))
    assert (len(memory), list(memory.pairs()), list(memory.pairs(threshold=0.01))) == (10, [], [])
    assert [len(each) for each in memory.query_many(odd)] == [0, 0, 1, 1, 1, 1, 1, 0]
    assert memory.query("", threshold=0) == []
    assert {"1", "2"}.isdisjoint(match.id for match in memory.query(text(1), threshold=0))


@pytest.mark.parametrize("language", PARAGRAPHS)
def test_only_the_edit_matches_in_any_script(memory, language):
    memory.add_many(PARAGRAPHS.items())
    original = PARAGRAPHS[language]
    changed = original.replace(original[60:64], original[5:8], 1)
    assert changed != original
    assert [match.id for match in memory.query(changed)] == [language]
    assert list(memory.pairs(threshold=0.1)) == []


def test_chinese_with_one_character_changed(memory):
    original = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x6000), k=200)))
    memory.add("zh", original)
    assert memory.query(f"{original[:100]}龙{original[101:]}")[0].similarity > 0.9


def test_the_forms_of_one_text_are_one_text(memory):
    original = 'The café\'s "naïve" Straße menu, Việt style, was reprinted twice'
    memory.add("a", original)
    for form in (
        unicodedata.normalize("NFD", original),
        original.upper(),
        original.replace("reprinted", "re\u00adprint\u00aded"),
        original.replace("'", "’").replace('"', "”"),
    ):
        assert memory.query(form)[0].similarity == 1.0


def test_a_template_that_is_ignored_counts_for_nothing(memory):
    prompt = text("prompt", 300)
    answers = [(name, f"{prompt} {text(name, 30)}") for name in "ab"]
    memory.add_many(answers)
    assert len(list(memory.pairs())) == 1
    with Index(":memory:", ignore=[prompt]) as index:
        index.add_many([*answers, ("bare", prompt), ("bare too", prompt)])
        assert list(index.pairs(threshold=0.05)) == [("bare", "bare too", 1.0)]
        assert [match.id for match in index.query(text("a", 30))] == ["a"]


def test_a_text_that_stop_words_empty_matches_nothing():
    with Index(":memory:", stop_words=["the", "a"]) as index:
        index.add("1", "The a the")
        assert (len(index), index.query("The a the")) == (1, [])


def test_one_by_one_and_in_bulk_on_any_number_of_threads(memory, monkeypatch):
    monkeypatch.setattr("neardex.ingest.pipeline.BATCH_ITEMS", 16)
    documents = families(100, 4)
    for document in documents:
        memory.add(*document)
    for threads in (1, 2, 4):
        with Index(":memory:", threads=threads) as bulk:
            bulk.add_many(documents)
            assert [each[:2] for each in bulk.documents()] == [
                each[:2] for each in memory.documents()
            ]
            assert list(bulk.pairs()) == list(memory.pairs()) != []


def test_a_million_distinct_three_word_texts_match_no_other(tmp_path):
    # Sixteen hashes keep this quick, and make a false pair likelier than 128 would.
    with Index(tmp_path / "million.db", bands=4, rows=4, num_hashes=16) as index:
        index.add_many(
            (str(i), f"a{i % 100} b{i // 100 % 100} c{i // 10_000}") for i in range(10**6)
        )
        assert (len(index), list(index.pairs())) == (10**6, [])
