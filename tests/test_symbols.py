"""The `symbols` setting."""

import base64
import random
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from writing import words

from neardex import Index, compare, dedup, minhash_signature, tokenize

PIECES = [*"ab1 \n+-*>#=!(.:/_~|👍", "www.", "://", "data:,", "œ", "é", "а", "中", "ก"]
symbol_texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("12 + 7, 12 - 7, 12-7, 12 − 7", "12 + 7 12 - 7 12 - 7 12 - 7"),
        ("C++ and C#", "c + + and c #"),
        ("x = -y; x -= (-z) * -.5", "x = - y x - = ( - z ) * - 5"),
        ("well-known COVID-19 J.-P. (DNA)-based", "well known covid 19 j p ( dna ) based"),
        ("wait - no -- yes — so", "wait no yes so"),
        ("2*3 a ** b *so* **very** _much_ `code`", "2 * 3 a * * b so very much code"),
        ("a != b, !done. Stop! Why?", "a ! = b ! done stop why"),
        ("$5 €5 5% 👍🏽", "$ 5 € 5 5 % 👍 🏽"),
        ("# Title\n=====\n> > - one\n+ two\n* three\n---\n• four │", "title one two three four"),
        ("#include\n>= 5\n-5", "# include > = 5 - 5"),
        ("他说「好」（对）", "他 说 好 ( 对 )"),
        ("See HTTPS://a.com/b_c?d=1&e=2#f.", "see https://a.com/b_c?d=1&e=2#f"),
        (
            "[link](http://a.com/) 'www.b.org', awww.no",
            "[ link ] ( http://a.com ) www.b.org awww no",
        ),
        ("s3://a/b s3://a/b", "s3://a/b s3://a/b"),
        ("[a](data:image/png;base64,iV+/w==).", "[ a ] ( data:image/png;base64,iv+/w== )"),
        ("data:,a%20b data:;base64,QQ==", "data:,a%20b data:;base64,qq=="),
        ("data:a,b Data:12/05,x data:a/b, c", "data a b data 12 / 05 x data a / b c"),
        ("metadata:a/b,c", "metadata a / b c"),
        ("| a | b |\n|:--|--:|\n|c||d| \r\n> |e|f|", "a b c d e f"),
        ("a | b\n---|---\nc | d", "a b c d"),
        ("|a|b|\n|x| = P(a|b), c || d, e |= 1", "a b | x | = p ( a | b ) c | | d e | = 1"),
        ("看http://a.cn/x很好", "看 http://a.cn/x 很 好"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("12 + 7", "12 - 7"),
        ("Reading a file in C++", "Reading a file in C#"),
        ("while count < limit", "while count >= limit"),
        ("The new menu 👍", "The new menu 👎"),
        ("Close these: ( [ {", "Close these: < < ("),
        ("It was -5 degrees", "It was 5 degrees"),
        ("It costs $5", "It costs £5"),
        ("if a == b", "if a != b"),
        ("What is |3 - 5|?", "What is 3 - 5?"),
    ],
)
def test_texts_that_differ_in_a_symbol_differ(a, b, unit):
    assert compare(a, b, unit=unit).jaccard < 1
    assert compare(a, b, unit=unit, symbols=False).jaccard == 1


def test_different_urls_with_the_same_long_tail_do_not_match():
    tail = "?" + "&".join(f"utm_{word}={word}" for word in words(1, 20))
    a, b = (f"Read this https://example.com/{page}{tail}" for page in ("cats", "tax"))
    assert (compare(a, b).jaccard, compare(a, b).passages) == (0, [])
    assert compare(a, b, symbols=False).jaccard > 0.7


def test_different_notes_that_embed_one_logo_are_all_kept():
    logo = base64.b64encode(random.Random(1).randbytes(10_000)).decode()
    notes = [f"![logo](data:image/png;base64,{logo})\n\n{' '.join(words(n, 30))}" for n in range(3)]
    assert [verdict.kept for verdict in dedup(enumerate(notes), id_type="int")] == [True] * 3
    assert compare(*notes[:2]).jaccard < 0.1
    assert compare(*notes[:2], scheme=1).jaccard > 0.8


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize(
    ("edge", "separator"), [("| ", " | "), ("|", "|"), ("|", "  |"), ("", " | ")]
)
def test_a_markdown_table_equals_the_text_of_its_cells(edge, separator, unit):
    rows = [("Route", "First boat", "Notes"), ("North quay", "5", "Bicycles (two)")]
    lines = [edge + separator.join(row) + edge[::-1] for row in (rows[0], ["---"] * 3, rows[1])]
    cells = "\n".join(cell for row in rows for cell in row)
    assert tokenize("Boats\n" + "\n".join(lines), unit=unit) == tokenize(
        f"Boats {cells}", unit=unit
    )


@given(symbol_texts, st.sampled_from(["> ", "> > ", ">> "]))
def test_quoting_each_line_changes_nothing(text, prefix):
    text += " end"
    assert tokenize(textwrap.indent(text, prefix, lambda line: True)) == tokenize(text)


@pytest.mark.parametrize("store_text", [False, True])
@pytest.mark.parametrize("width", [1, 12, 30])
def test_nine_words_are_found_however_they_are_wrapped_and_quoted(width, store_text):
    run = "if the total < 12 / 7 = (tax) then, pay $5 now"
    stored = " ".join([*words(1, 40), run, *words(2, 40)])
    query = textwrap.indent(textwrap.fill(run, width, break_long_words=False), "> ")
    with Index(":memory:", passages=True, store_text=store_text) as index:
        index.add("a", stored)
        assert [match.id for match in index.find_passages(query)] == ["a"]
    ((start, end),) = compare(stored, query).spans_a
    assert stored[start:end] == run


def test_spaces_beside_a_symbol_are_not_characters():
    assert tokenize("a + b c", unit="char") == tokenize("a+b c", unit="char") == list("a+b c")


def test_symbols_can_be_stop_symbols_and_stop_words():
    assert tokenize("f (x) + 1", stop_symbols="()") == ["f", "x", "+", "1"]
    assert tokenize("C++ or C & D", stop_words=["c++", "&"]) == ["or", "c", "d"]


@given(symbol_texts, st.sampled_from(["word", "char"]))
def test_an_index_stores_the_signature_of_the_tokens(text, unit):
    with Index(":memory:", unit=unit) as index:
        index.add("a", text)
        assert index.get("a").signature == minhash_signature(tokenize(text, unit=unit), 128)
