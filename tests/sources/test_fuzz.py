"""Any input gives documents or one of our errors, and well-formed input gives what was written."""

import csv
import gzip
import io
import json

import pytest
from example_counts import scaled
from hypothesis import example, given, settings
from hypothesis import strategies as st

from neardex.errors import NeardexError
from neardex.sources import read

quick = settings(max_examples=scaled(60))

PIECES = [
    *(bytes([byte]) for byte in b'{}[]",;:|\t\r\n \0\xff\\1a'),
    *(b"text", b"id", b'"text":', b'"id":', b"NaN", b"null", b"1e999", rb"\ud800", b"sep="),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"PAR1", b"<html>"),
]
noise = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)
starts = st.sampled_from([b"", b"id,text\n", b"id\ttext\n", b'{"text":', b'[{"text":"a"},'])
options = st.fixed_dictionaries(
    {},
    optional={
        "header": st.booleans(),
        "lines": st.booleans(),
        "text_fields": st.lists(st.sampled_from(["1", "text", "text[]", "text.id"]), max_size=2),
        "id_field": st.sampled_from(["2", "id.0", "text"]),
        "metadata_fields": st.lists(st.sampled_from(["1", "id", "text.id"]), max_size=2),
        "encoding": st.sampled_from(["cp1252", "utf-16", "shift_jis"]),
    },
)
keys = st.sampled_from(["id", "text", "Text", "metadata", "$oid"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a\0\ud800", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
cells = st.text('ab,;"\t\r\n é', max_size=8)


def check(path, **options):
    errors = []
    for id, text, metadata in read(path, on_bad=errors.append, check_options=False, **options):
        assert id and isinstance(id, str)
        assert isinstance(text, str) or all(isinstance(token, str) for token in text)
        assert metadata is None or isinstance(metadata, dict)
        json.dumps(metadata, allow_nan=False)
    assert all(isinstance(error, NeardexError) and path in str(error) for error in errors)


@pytest.mark.parametrize("name", ["f.jsonl", "f.json", "f.csv", "f.html", "f"])
@quick
@given(start=starts, rest=noise, options=options)
def test_noise_gives_documents_or_our_errors(save, tiny_chunks, name, start, rest, options):
    check(save(name, start + rest), **options)


@quick
@given(records=st.lists(st.dictionaries(keys, values), max_size=4), options=options)
def test_json_of_any_shape_gives_documents_or_our_errors(save, records, options):
    check(save("f.jsonl", "\n".join(map(json.dumps, records))), **options)
    check(save("f.json", json.dumps(records)), **options)


@pytest.fixture(scope="module", params=["f.csv.gz", "f.parquet", "f.xlsx", "f.docx", "f.pdf"])
def sound_file(request):
    content = io.BytesIO()
    if request.param == "f.parquet":
        table = pytest.importorskip("pyarrow").table({"id": [1], "text": ["one"]})
        pytest.importorskip("pyarrow.parquet").write_table(table, content)
    elif request.param == "f.xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        book.active["A1"], book.active["A2"] = "text", "one"
        book.save(content)
    elif request.param == "f.docx":
        pytest.importorskip("docx").Document().save(content)
    elif request.param == "f.pdf":
        writer = pytest.importorskip("pypdf").PdfWriter()
        writer.add_blank_page(9, 9)
        writer.write(content)
    else:
        content.write(gzip.compress(b"id,text\n1,one\n"))
    return request.param, content.getvalue()


@settings(quick, max_examples=scaled(25))
@given(data=st.data())
def test_damaged_files_give_documents_or_our_errors(save, sound_file, data):
    name, content = sound_file
    at = data.draw(st.integers(0, len(content) - 1))
    check(save(name, content[:at] + data.draw(st.binary(max_size=2)) + content[at + 1 :]))


@quick
@given(texts=st.lists(cells, max_size=60), delimiter=st.sampled_from(",;\t|"))
@example(texts=["\r;\t"], delimiter="\t")
@example(texts=["\r\n;\t"], delimiter="\t")
def test_what_a_csv_writer_wrote_comes_back(save, tiny_chunks, texts, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    reading = read(save("f.csv", content.getvalue()))
    with reading.writer("out.csv", overwrite=True) as writer:
        assert [text for _, text, _ in reading] == texts
        writer.write([True] * len(texts))
    with open("out.csv", newline="", encoding="utf-8") as output:
        assert output.read() == content.getvalue()
