import gzip
import io
import pickle
import tarfile
import zipfile

import pytest

from neardex.errors import SourceError
from neardex.sources import read

RECORDS = {
    "f.ris": "TY  - BOOK\r\nTI  - Tides\r\nER  - \r\n",
    "f.bib": "% Exported\n\n@book{tides,\n  title = {Tides}\n}\n",
    "f.nbib": "\nPMID- 123\nTI  - Tides\n",
    "f.mbox": "From ann@example.com Tue Mar  4 10:15:00 2025\nSubject: Tides\n\nHigh at noon.\n",
    "f.vcf": "BEGIN:VCARD\nFN:Ann\nEND:VCARD\n",
    "f.warc": "WARC/1.0\r\nWARC-Type: response\r\n",
}
SOURCES = {
    "f.xml": '<?xml version="1.0"?>\n<rows><row>a</row></rows>',
    "f.yaml": "- id: 1\n  text: a\n",
    "f.sql": "--\n-- PostgreSQL database dump\n",
}
NAMES_THE_FORMATS = "not read.*JSON Lines, JSON, CSV, TSV, Parquet"


def texts(*sources, **options):
    return [text for _, text, _ in read(*sources, **options)]


@pytest.mark.parametrize(("name", "content"), {**RECORDS, **SOURCES}.items())
def test_a_file_of_records_is_one_text_only_on_request(save, stdin, name, content):
    stdin(gzip.compress(content.encode()))
    for source in save(name, "anything"), save("f", content.encode("utf-16")), "-":
        with pytest.raises(SourceError, match=NAMES_THE_FORMATS):
            texts(source)
    assert texts(save(name, content), format="text") == [content]
    assert texts(name, lines=True) == list(filter(None, content.splitlines()))


@pytest.mark.parametrize(("name", "content"), RECORDS.items())
def test_records_in_a_folder_are_reported_whatever_their_name(save, name, content):
    save(f"docs/{name}", content)
    save("docs/export.txt", content)
    reading = read("docs", glob="*")
    assert list(reading) == []
    assert ["not read" in unread.reason for unread in reading.unread] == [True, True]


def binary_file(kind):
    content = io.BytesIO()
    if kind.startswith("arrow"):
        pyarrow = pytest.importorskip("pyarrow")
        table = pyarrow.table({"text": ["a"]})
        new = pyarrow.ipc.new_file if kind == "arrow" else pyarrow.ipc.new_stream
        with new(content, table.schema) as writer:
            writer.write(table)
    elif kind == "tar":
        with tarfile.open(fileobj=content, mode="w") as archive:
            archive.addfile(tarfile.TarInfo("a.txt"))
    elif kind == "pkl":
        pickle.dump(["a"], content)
    else:
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("mimetype" if kind == "epub" else "a.txt", "a")
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        ("arrow", "Save it as Parquet"),
        ("arrows", "Save it as Parquet"),
        ("pkl", "Convert it"),
        ("tar", "Unpack it"),
        ("zip", "Unpack it"),
        ("epub", "PDF"),
    ],
)
def test_a_binary_format_is_refused_with_advice_that_fits_it(save, stdin, kind, advice):
    content = binary_file(kind)
    stdin(content)
    for source in save(f"f.{kind}", content), save("f.csv", content), "-":
        with pytest.raises(SourceError, match=f"{advice}.*formats that are read"):
            texts(source)


@pytest.mark.parametrize(
    "prose",
    [
        "From here on Monday it rains.\nNote: bring a coat.\n",
        "@ann thanks, that helped\n",
        "Cite this as:\n@book{tides,\n title = {Tides}}\n",
        "---\ntitle: Tides\n---\nHigh at noon.\n",
        "[[Tides]] rise twice a day.\n",
        "<3 you all\n",
    ],
)
def test_prose_is_still_one_text(save, stdin, prose):
    stdin(prose.encode())
    assert texts("-", save("notes", prose), save("notes.txt", prose)) == [prose] * 3


@pytest.mark.parametrize(("name", "content"), {"f.py": "print(1)\n", **SOURCES}.items())
def test_a_glob_reads_source_code_as_text(save, name, content):
    save(f"code/{name}", content)
    assert texts("code", glob=f"*{name[1:]}") == [content]


def test_a_piped_mime_message_asks_how_to_read_it(stdin):
    stdin(b"Subject: Tides\n and more\nMIME-Version: 1.0\n\nHigh at noon.\n")
    with pytest.raises(SourceError, match="--input-format eml"):
        texts("-")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("start", ["<!DOCTYPE html>", '<?xml version="1.0"?>\n<!-- a -->\n<html>'])
def test_piped_html_is_read_whole_and_in_its_own_encoding(stdin, start, encoding):
    pytest.importorskip("selectolax")
    stdin(gzip.compress(f"{start}<meta charset=cp1252><p>{'café ' * 20_000}".encode(encoding)))
    assert texts("-") == [("café " * 20_000).strip()]
