import csv
import gzip
import re

import pytest

from neardex.errors import InvalidValueError, LimitError, SourceError
from neardex.sources import read

DOCUMENTS = [("007", "café, noir", {"site": "wire"}), ("1.50", 'say "a"\nb', None)]
PLAIN = 'id,text,site\n007,"café, noir",wire\n1.50,"say ""a""\nb",\n'


def separated_by(separator):
    return PLAIN.replace(", ", "\0").replace(",", separator).replace("\0", ", ")


WAYS = {
    "plain": PLAIN,
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "bars": separated_by("|"),
    "a space after each comma": separated_by(", "),
    "a sep line": "sep=:\n" + separated_by(":"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": separated_by("\t").encode("utf-16"),
    "utf-32": PLAIN.encode("utf-32"),
    "crlf": PLAIN.replace("e\n", "e\r\n"),
    "cr": PLAIN.replace("e\n", "e\r"),
    "capitals": PLAIN.replace("id,text", "ID ,Text "),
    "title rows": "Review\nExported,today\n\n" + PLAIN,
    "empty rows": PLAIN.replace("wire\n", "wire\n\n  \n,,\n") + ",,\n",
    "an empty last column": PLAIN.replace("e\n", "e,\n"),
    "the header again": PLAIN.replace("wire\n", "wire\nid,text,site\n"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_table_is_read_however_it_was_saved(save, way):
    assert list(read(save("f.csv", WAYS[way]))) == DOCUMENTS


@pytest.mark.parametrize("way", WAYS)
def test_rows_may_straddle_chunks(save, tiny_chunks, way):
    assert list(read(save("f.csv", WAYS[way]))) == DOCUMENTS


@pytest.mark.parametrize("way", WAYS)
def test_a_table_on_standard_input_is_known_by_its_header(stdin, way):
    stdin(WAYS[way] if isinstance(WAYS[way], bytes) else WAYS[way].encode())
    assert list(read("-")) == DOCUMENTS


def test_commas_in_a_single_column_are_text(save):
    texts = [text for _, text, _ in read(save("f.csv", 'text\na, b\nc, text, d\n"e, f"\n'))]
    assert texts == ["a, b", "c, text, d", "e, f"]


def test_quotes_in_a_tsv_file_with_no_quoting_are_text(save):
    path = save("f.tsv", 'id\ttext\n1\t"Go," she said\n2\t"open\n3\tlast\n')
    assert [text for _, text, _ in read(path)] == ['"Go," she said', '"open', "last"]


def test_fields_are_chosen_by_name_or_number(save):
    path = save("f.csv", "key,Title,Full Story,site\nk,T,S,wire\n")
    reading = read(path, id_field=1, text_fields=["title", "full_story"], metadata_fields="4")
    assert list(reading) == [("k", "T\nS", {"site": "wire"})]


def test_a_file_with_no_header_loses_no_row(save):
    path = save("f.csv", "A first sentence.;1,5\nA second one.;2,5\n")
    for options in {}, {"text_fields": 1}:
        with pytest.raises(SourceError, match="--no-header"):
            list(read(path, **options))
    documents = list(read(path, text_fields=1, header=False))
    assert [document[1:] for document in documents] == [
        ("A first sentence.", {"2": "1,5"}),
        ("A second one.", {"2": "2,5"}),
    ]
    assert len(list(read(path, text_fields=1, header=True))) == 1


def test_a_record_that_holds_a_usual_name_is_not_taken_for_the_header(save):
    with pytest.raises(SourceError, match="found: kind, words"):
        list(read(save("f.csv", "kind,words\nnote,a\ncomment,b\nnote,c\n")))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,title,story\n", {}, r'1: no "text" column \(found: id, title, story\).*--text-field'),
        ("body,content\n", {}, "1: more than one column could be the text"),
        ("text,text\n", {}, '1: more than one column is named "text"'),
        (PLAIN, {"id_field": "key"}, '1: no "key" column.*--id-field'),
        (PLAIN, {"metadata_fields": "stie"}, '1: no "stie" column.*--metadata-field'),
        ('text,"site\na,b\nc,d\n', {}, "1: a double quote .* never closed"),
        (b"text,caf\xe9\n", {}, "1: not valid UTF-8"),
    ],
)
def test_an_unclear_header_is_explained(save, content, options, message):
    with pytest.raises(SourceError, match=f"^f.csv, line {message}"):
        list(read(save("f.csv", content), **options))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b'x,"never closed,a', "never closed"),
        (b'x,"closed" early,a', "not closed at its end"),
        (b"x,one, two,a", "4 cells in a table of 3 columns"),
        (b"x", "1 cell in a table of 3 columns"),
        (b'x,"caf\xe9\nsecond,line",a', "--encoding"),
    ],
)
def test_a_bad_row_names_its_line_and_can_be_skipped(save, tiny_chunks, row, message):
    path = save("f.csv", PLAIN.encode() + row + b"\nz,last,\n")
    with pytest.raises(SourceError, match=f"^f.csv, line 5: .*{message}"):
        list(read(path))

    reading = read(path, on_bad=lambda error: None)
    assert (list(reading), reading.bad) == ([*DOCUMENTS, ("z", "last", None)], 1)
    assert reading.place(2).number == 6 + row.count(b"\n")


def test_a_ten_megabyte_cell_with_line_breaks_loads(tmp_path):
    cell = 'a line of "text", and more\n' * 400_000
    with open(tmp_path / "f.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), ("big", cell), ("next", "small")])
    reading = read(tmp_path / "f.csv")
    assert [text for _, text, _ in reading] == [cell, "small"]
    assert reading.place(1).number == 400_003


def test_another_encoding_must_be_named(save):
    path = save("f.csv", PLAIN.encode("cp1252"))
    with pytest.raises(SourceError, match=r"f\.csv, line 2: .*--encoding"):
        list(read(path))
    assert list(read(path, encoding="cp1252")) == DOCUMENTS


def test_a_byte_order_mark_outranks_the_named_encoding(save):
    assert list(read(save("f.csv", WAYS["bom"]), encoding="cp1252")) == DOCUMENTS


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-9"}, {"encoding": "hex"}, {"delimiter": ";;"}, {"format": "xml"}]
)
def test_a_wrong_option_is_refused_by_name(save, options):
    with pytest.raises(InvalidValueError, match=f"--.*{next(iter(options))}"):
        read(save("f.csv", PLAIN), **options)


@pytest.mark.parametrize(
    "content",
    [
        "id,text,site\n1,fine,wire\n2,cut\nin two,wire\n3,last,wire\n",
        "text,site\nfine,wire\ncut\nin two,wire\nlast,wire\n",
    ],
)
def test_an_unquoted_line_break_is_not_read_as_two_rows(save, request, content):
    path = save("f.csv", content)
    assert [text for _, text, _ in read(path, on_bad=lambda error: None)] == ["fine", "last"]
    request.getfixturevalue("tiny_chunks")
    save("f.csv", content + content.partition("\n")[2] * 30)
    reading = read(path, on_bad=(errors := []).append)
    assert "in two" not in [text for _, text, _ in reading]
    assert len(errors) == 31
    assert re.search("line 3: .*line 4 .*--short-rows", str(errors[0]))


def test_a_text_with_several_unquoted_line_breaks_is_refused(save):
    with pytest.raises(SourceError, match=r"line 2: .*line 5 .*must be in double quotes"):
        list(read(save("f.csv", "id,text,site\n2,cut\n\nin\nfour,wire\n3,last,wire\n")))


def test_rows_may_end_early(save):
    path = save("f.csv", "id,text,site\n1,a\n2,b,wire\n3,c\n")
    assert [text for _, text, _ in read(path)] == ["a", "b", "c"]
    path = save("f.csv", "id,text,site\n1,a\n2,b\n")
    assert [text for _, text, _ in read(path, short_rows=True)] == ["a", "b"]


def test_a_piped_table_with_no_known_column_is_not_read_as_one_text(stdin):
    table = b'kind,story\nnote,"a, b"\nnote,c\n'
    stdin(table)
    with pytest.raises(SourceError, match=r"--text-field.*--input-format text"):
        list(read("-"))
    stdin(table)
    assert [text for _, text, _ in read("-", text_fields="story")] == ["a, b", "c"]


@pytest.mark.parametrize("prose", [b"Row, row\nGently, now\nMerrily, so\n", b"\ta\n\tb\n\tc\n"])
def test_piped_prose_is_not_taken_for_a_table(stdin, prose):
    stdin(prose)
    assert [text for _, text, _ in read("-")] == [prose.decode()]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("tail", ["", "\tlabel"])
def test_a_quotation_that_runs_across_tsv_rows_swallows_none(save, header, tail):
    texts = ["First.", '"It was late.', "We left.", 'All of us."', "Last."]
    lines = ["id\ttext"] * header + [f"{n}\t{text}" for n, text in enumerate(texts)]
    save("a.tsv", "".join(f"{line}{tail}\n" for line in lines))
    with pytest.raises(SourceError, match=f"line {2 + header}: .*--quotes.*--no-quotes"):
        list(read("a.tsv", header=header, text_fields=["2"]))
    reading = read("a.tsv", header=header, text_fields=["2"], quotes=False)
    assert [text for _, text, _ in reading] == texts
    assert reading.place(3).number == 4 + header


@pytest.mark.parametrize("cell", ["one\ntwo", "if x:\n\treturn", "one\n\ntwo\n"])
@pytest.mark.parametrize("tail", ["", "\tlabel"])
def test_a_quoted_tsv_cell_keeps_its_line_breaks(save, cell, tail):
    save("a.tsv", f'id\ttext{tail}\n1\t"{cell}"{tail}\n2\tlast{tail}\n')
    assert [text for _, text, _ in read("a.tsv")] == [cell, "last"]


@pytest.mark.parametrize(
    ("id", "cell", "line_end"),
    [("a", "one\ntwo\tthree", "\r\n"), ("a", "one\rtwo\tthree", "\n"), ("1", "a\nb\tc", "\n")],
)
def test_a_quoted_tsv_cell_may_have_a_tab_on_each_line(save, id, cell, line_end):
    save("a.tsv", f'id\ttext{line_end}{id}\t"{cell}"{line_end}')
    assert list(read("a.tsv")) == [(id, cell, None)]


@pytest.mark.parametrize("ids", [("a", "b"), ("1", "1b")])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_quotation_may_run_into_a_last_tsv_row_with_no_line_end(save, ids, line_end):
    save("a.tsv", line_end.join(["id\ttext", f'{ids[0]}\t"one', f'{ids[1]}\ttwo"']))
    with pytest.raises(SourceError, match=r"line 2: .*--quotes.*--no-quotes"):
        list(read("a.tsv"))
    assert list(read("a.tsv", quotes=False)) == [(ids[0], '"one', None), (ids[1], 'two"', None)]
    assert list(read("a.tsv", quotes=True)) == [(ids[0], f"one{line_end}{ids[1]}\ttwo", None)]


@pytest.mark.parametrize("header", [",type,content", ",content,type", "n,type,Description"])
def test_a_record_is_never_taken_for_the_header(save, header):
    path = save("f.csv", header + "\n0,article,article\n1,text,text\n2,id,id\n")
    assert [text for _, text, _ in read(path)] == ["article", "text", "id"]


def test_a_record_is_not_the_header_of_a_table_with_no_usual_name(save):
    path = save("f.csv", ",words\n0,text\n1,id\n")
    with pytest.raises(SourceError, match="found: 1, words"):
        list(read(path))
    assert [text for _, text, _ in read(path, text_fields=2)] == ["text", "id"]


def test_the_user_chooses_between_two_possible_headers(save):
    path = save("f.csv", "Review,\nbody,site\none,wire\n")
    with pytest.raises(SourceError, match=r"row 1 or row 2 .*--header-row"):
        list(read(path))
    assert [text for _, text, _ in read(path, header_row=1)] == ["body", "one"]
    assert [text for _, text, _ in read(path, header_row=2)] == ["one"]
    with pytest.raises(SourceError, match="no row 9"):
        list(read(path, header_row=9))


def test_the_user_chooses_between_two_possible_separators(save):
    path = save("f.csv", "a,one; two\nb,three; four\n")
    with pytest.raises(SourceError, match="--delimiter"):
        list(read(path, header=False, text_fields=2))
    reading = read(path, header=False, text_fields=2, delimiter=",")
    assert [text for _, text, _ in reading] == ["one; two", "three; four"]


def test_a_comma_in_a_quoted_name_strips_no_space_from_the_texts(save):
    assert [text for _, text, _ in read(save("f.csv", 'text,"a, b"\n one,x\n'))] == [" one"]


@pytest.mark.parametrize("cell", [b",", b'"",', b'"\n",'])
def test_a_row_with_millions_of_cells_is_refused(save, cell):
    path = save("f.csv.gz", gzip.compress(b"id,text\n" + cell * 2**21 + b"\n"))
    with pytest.raises(LimitError, match="limit of 1,048,576 cells"):
        list(read(path))


def test_a_quoted_text_may_hold_millions_of_commas(save):
    assert list(read(save("f.csv", f'id,text\na,"{"," * 2**21}"\n'))) == [("a", "," * 2**21, None)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_below_an_empty_line_is_not_the_header(save, suffix):
    rows = [
        ["id", "type", "notes"],
        ["1", "call", "a"],
        [],
        ["2", "comment", "b"],
        ["3", "call", "c"],
    ]
    save("f.csv", "".join(",".join(row) + "\n" for row in rows))
    if suffix == "xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            book.active.append(row)
        book.save("f.xlsx")
    with pytest.raises(SourceError, match=r"found: id, type, notes.*--text-field"):
        list(read(f"f.{suffix}"))
    assert [text for _, text, _ in read(f"f.{suffix}", text_fields="notes")] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("content", "row"),
    [("Story,,Source\n" + PLAIN, 2), ("id,text,\n1,comment,x\n2,b,y\n3,c,z\n", 1)],
    ids=["headings above the names", "no name for the last column"],
)
def test_a_header_that_is_not_the_first_row_of_full_width_must_be_named(save, stdin, content, row):
    stdin(content.encode())
    for source in save("f.csv", content), "-":
        with pytest.raises(SourceError, match=r"--header-row|looks like a table"):
            list(read(source))
    assert len(list(read("f.csv", header_row=row))) == 4 - row


def test_one_comma_in_every_line_of_a_single_column_is_text(save):
    texts = ["Well, no", "Yes, thanks", "Later, then"]
    assert [text for _, text, _ in read(save("f.csv", "\n".join(["text", *texts])))] == texts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("options", [{"text_fields": "text"}, {"delimiter": "tab"}])
@pytest.mark.parametrize("source", ["in", "in/export.txt"])
def test_a_txt_file_is_a_table_if_an_option_says_so(save, encoding, options, source):
    save("in/export.txt", WAYS["tabs"].encode(encoding))
    assert list(read(source, **options)) == DOCUMENTS
    assert len(list(read(source))) == 1


def test_an_essay_beside_a_table_is_still_one_document(save):
    sources = save("f.csv", PLAIN), save("essay.txt", "Well, then\nSo, it goes\nOn, and on\n")
    assert len(list(read(*sources, text_fields="text"))) == 3


@pytest.mark.parametrize(
    ("name", "options", "flag"),
    [
        ("f.txt", {"text_fields": "story"}, "--text-field"),
        ("f.txt", {"delimiter": ";"}, "--delimiter"),
        ("f.pdf", {"id_field": "key"}, "--id-field"),
        ("f.jsonl", {"header": False}, "--header"),
        ("f.jsonl", {"lines": True}, "--lines"),
        ("f.csv", {"sheet": "Data"}, "--sheet"),
        ("f.md", {"html_selector": "p"}, "--html-selector"),
    ],
)
def test_an_option_that_applies_to_no_source_is_refused(save, name, options, flag):
    with pytest.raises(InvalidValueError, match=f"^{flag} .*none of the sources"):
        read(save(name, "Some words.\nAnd more.\n"), **options)


def test_empty_rows_at_the_top_never_hide_the_table(save):
    assert list(read(save("f.csv", ",,\n" * 100 + PLAIN))) == DOCUMENTS
    for content, options in ("\n" * 5_000 + PLAIN, {}), ("\n" + PLAIN, {"header_row": 1}):
        with pytest.raises(SourceError, match="--header-row"):
            list(read(save("f.csv", content), **options))
