"""The rules for text fields that hold in every format."""

import csv
import json

import pytest

from neardex.errors import SourceError
from neardex.sources import read

LONG = "We weigh the salt that is spread on forty roads in one winter."


def write(name, records):
    if name.endswith(".parquet"):
        table = pytest.importorskip("pyarrow").Table.from_pylist(records)
        pytest.importorskip("pyarrow.parquet").write_table(table, name)
    elif name.endswith(".xlsx"):
        pytest.importorskip("openpyxl")
        pytest.importorskip("pandas").DataFrame(records).to_excel(name, index=False)
    else:
        with open(name, "w", newline="") as file:
            if name.endswith(".csv"):
                csv.writer(file).writerows([records[0], *(record.values() for record in records)])
            else:
                file.writelines(json.dumps(record) + "\n" for record in records)
    return name


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl", "f.parquet", "f.xlsx"])
@pytest.mark.parametrize("short", ["nan", "NA", "[No abstract available]", "[removed]"])
def test_a_guessed_text_of_a_few_words_is_joined_to_its_title(save, name, short):
    pairs = [("Salt", LONG), ("Moss", short), ("Bees", short), ("", short), ("Rust", "")]
    write(name, [{"Title": title, "abstract": text} for title, text in pairs])
    guessed, named = list(read(name)), list(read(name, text_fields="abstract"))
    texts = [LONG, f"Moss\n{short}", f"Bees\n{short}", short, ""]
    assert [text for _, text, _ in guessed] == texts
    assert [text for _, text, _ in named] == [text for _, text in pairs]
    assert [document[::2] for document in guessed] == [document[::2] for document in named]
    assert [text for _, text, _ in read(name, metadata_fields=[])] == texts


def test_a_title_is_joined_even_if_the_first_record_has_none(save):
    path = write("f.jsonl", [{"body": "NA"}, {"title": "Moss", "body": "NA"}])
    assert [text for _, text, _ in read(path)] == ["NA", "Moss\nNA"]


def test_one_of_several_text_fields_may_be_missing(save):
    records = [{"a": "x", "b": {"c": "y"}}, {"a": ["x", "z"]}, {"b": {"c": 1}}, {"a": "x", "b": {}}]
    reading = read(write("f.jsonl", records), text_fields=["a", "b.c"])
    assert [text for _, text, _ in reading] == ["x\ny", "x\nz", "1", "x"]
    reading = read(save("f.csv", "id,a,b\n1,x,y\n2,x\n"), text_fields=["a", "b"])
    assert [text for _, text, _ in reading] == ["x\ny", "x"]


@pytest.mark.parametrize("record", [{"other": "x"}, {"a": {}, "b": {}}])
def test_a_record_with_none_of_the_text_fields_is_bad(save, record):
    with pytest.raises(SourceError, match=r'no "a\.c" field'):
        list(read(write("f.jsonl", [record]), text_fields=["a.c", "b.c"]))


def test_a_text_field_that_no_record_has_is_reported(save):
    reading = read(write("f.jsonl", [{"a": "x"}, {"b": "y"}]), text_fields=["a", "b", "bdoy"])
    assert [text for _, text, _ in reading] == ["x", "y"]
    assert [note.reason for note in reading.unread] == ['no record has the --text-field "bdoy".']


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl", "f.parquet", "f.xlsx"])
def test_a_record_has_its_parts_or_the_other_fields_of_a_guess(save, name):
    write(name, [{"id": id, "body": LONG, "question": "Why?", "note": ""} for id in "ab"])
    [guessed] = read(name, metadata_fields=[]).chunks()
    [named] = read(name, text_fields=["body", "note", "question"]).chunks()
    (record,) = guessed.records([1])
    assert record[:4] == (1, "b", LONG, None)
    assert (record.parts, record.other_fields) == ({}, {"question": "Why?", "note": ""})
    (record,) = named.records([1])
    assert (record.parts, record.other_fields) == ({'"body"': LONG, '"question"': "Why?"}, {})


def test_other_fields_count_even_if_the_first_record_has_none(save):
    [chunk] = read(write("f.jsonl", [{"body": LONG}, {"body": LONG, "question": "Why?"}])).chunks()
    assert chunk.has_parts
