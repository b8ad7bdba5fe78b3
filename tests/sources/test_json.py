import json
import re

import pytest

from neardex.errors import SourceError
from neardex.sources import read

RECORDS = [{"id": "a", "text": "one é", "site": "wire"}, {"id": "b", "text": "two"}]
DOCUMENTS = [("a", "one é", {"site": "wire"}), ("b", "two", None)]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
WAYS = {
    "lines": "\n".join(LINES) + "\n",
    "no last line end": "\n".join(LINES),
    "crlf": "\r\n".join(LINES) + "\r\n",
    "cr": "\r".join(LINES),
    "blank lines": "\n" + "\n  \n".join(LINES) + "\n\n",
    "a bom on each line": "".join(f"\ufeff{line}\n" for line in LINES),
    "utf-16": "\r\n".join(LINES).encode("utf-16"),
    "capitals": "\n".join(LINES).replace('"id"', '"ID"').replace('"text"', '"Text"'),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "an array for each page": "".join(f"[{line}]\n" for line in LINES),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("name", ["f.jsonl", "f.JSON", "f"])
@pytest.mark.parametrize("way", WAYS)
def test_json_is_read_however_it_was_saved(save, name, way):
    assert list(read(save(name, WAYS[way]))) == DOCUMENTS


@pytest.mark.parametrize("way", WAYS)
def test_records_may_straddle_chunks(save, tiny_chunks, way):
    assert list(read(save("f.json", WAYS[way]))) == DOCUMENTS


@pytest.mark.parametrize("wrap", ["{}", "[{}]"])
@pytest.mark.parametrize(
    "id", ["0", '"007"', "1.50", "1e3", "1234567890123456789", "9" * 30, '"https://a.example/?b=1"']
)
def test_ids_come_back_as_typed(save, wrap, id):
    [document] = read(save("f.json", wrap.format(f'{{"id": {id}, "text": "t", "n": 1.5}}')))
    assert document == (id.strip('"'), "t", {"n": 1.5})


def test_a_made_id_survives_a_rerun_but_not_a_new_text(save):
    def id_of(path, text):
        return next(iter(read(save(path, json.dumps({"text": text})))))[0]

    assert re.fullmatch(r"f\.jsonl:1:[0-9a-f]{12}", id_of("f.jsonl", "today"))
    assert id_of("f.jsonl", "today") == id_of("moved/f.jsonl", "today")
    assert id_of("f.jsonl", "today") != id_of("f.jsonl", "tomorrow")


def test_only_records_with_no_id_get_a_made_one(save):
    path = save("f.jsonl", '{"text": "a"}\n{"text": "b", "_id": {"$oid": "5f"}}\n"bare"\n')
    assert [id[:9] for id, _, _ in read(path)] == ["f.jsonl:1", "5f", "f.jsonl:3"]


def test_nan_and_lone_surrogates_are_read(save):
    path = save("f.jsonl", r'{"id": "a", "text": "cut \ud83d", "score": NaN}')
    assert list(read(path)) == [("a", "cut \ud83d", {"score": None})]


def test_a_null_text_is_empty_and_counted(save):
    reading = read(save("f.jsonl", '{"id": "a", "text": null}'))
    assert (list(reading), reading.empty) == ([("a", "", None)], 1)


def test_a_list_is_taken_as_tokens(save):
    assert list(read(save("f.jsonl", '{"id": 1, "tokens": ["whole milk", 7]}'))) == [
        ("1", ["whole milk", "7"], None)
    ]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (["post.Title"], "T"),
        (["post.title", "post.parts[1].body"], "T\nb"),
        (["post.parts.0.body"], "a"),
        (["post.parts[].body"], "a\nb"),
        (["a.b"], "dotted"),
    ],
)
def test_text_fields_reach_nested_keys(save, fields, text):
    record = {"post": {"title": "T", "parts": [{"body": "a"}, {"body": "b"}]}, "a.b": "dotted"}
    [document] = read(save("f.jsonl", json.dumps(record)), text_fields=fields)
    assert document[1] == text


def test_a_metadata_object_comes_through_beside_the_other_fields(save):
    path = save("f.jsonl", '{"id": "a", "text": "t", "year": 1, "metadata": {"site": "wire"}}')
    assert list(read(path)) == [("a", "t", {"year": 1, "site": "wire"})]
    assert list(read(path, metadata_fields=["year"])) == [("a", "t", {"year": 1})]
    assert list(read(path, metadata_fields=[])) == [("a", "t", None)]


def test_a_misspelt_metadata_field_is_reported(save):
    reading = read(save("f.jsonl", WAYS["lines"]), metadata_fields=["site", "stie"])
    assert list(reading) == DOCUMENTS
    assert [str(note) for note in reading.unread] == [
        'f.jsonl: no record has the --metadata-field "stie".'
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id": "x", "text": "cut', "not valid JSON"),
        (b'{"id": "x", "story": "t"}', r'no "text" field \(found: id, story\).*--text-field'),
        (b'{"id": "x", "text": 12}', "holds a number"),
        (b'{"id": "x", "text": {"en": "t"}}', '"text.en"'),
        (b'{"id": true, "text": "t"}', "--id-field"),
        (b'{"id": "x", "text": "caf\xe9"}', "0xE9.*--encoding"),
        (b"[1]", "expected an object"),
        (b"[" * 500_000, "nested too deeply"),
        (b'{"text": "t", "n": ' + b"1" * 5_000 + b"}", "too many digits"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_names_its_line_and_can_be_skipped(save, line, message):
    path = save("f.jsonl", b"\n".join([LINES[0].encode(), b"", line, LINES[1].encode()]))
    documents = iter(read(path))
    assert next(documents) == DOCUMENTS[0]
    with pytest.raises(SourceError, match=f"^f.jsonl, line 3: .*{message}"):
        next(documents)

    errors = []
    reading = read(path, on_bad=errors.append)
    assert (list(reading), reading.bad, len(errors)) == (DOCUMENTS, 1, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"},\n{"text": "b"}', 'line 2: .*no closing "]"'),
        ('[{"text": "a"}\n{"text": "b"}]', "line 2: not valid JSON"),
        ('[{"text": "a"}, {"text": "b"}, {"text": oops}]', "line 1: .*column 41"),
        ('[{"text": "a"}, {"txet": "b"}]', 'record 2: no "text"'),
        ('{"data": [{"text": "a"}, {"text": "b"}]}', r"jq -c '.data\[\]'"),
        ('{"body": "a", "content": "b"}', "more than one field.*body, content"),
    ],
)
def test_a_json_file_that_cannot_be_read_says_where_and_why(save, tiny_chunks, content, message):
    with pytest.raises(SourceError, match=message):
        list(read(save("f.json", content)))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_wrapper_with_a_description_does_not_hide_its_records(save, indent):
    reading = read(save("a.json", json.dumps({"description": "d", "data": RECORDS}, indent=indent)))
    assert len(list(reading)) == 1
    [unread] = reading.missed
    assert "jq -c '.data[]'" in unread.reason


@pytest.mark.parametrize(
    ("key", "count", "options"),
    [("body", 2, {}), ("text", 1, {}), ("body", 1, {"text_fields": ["body"]})],
)
def test_a_record_with_replies_is_no_wrapper(save, key, count, options):
    line = json.dumps({key: "post", "replies": RECORDS})
    reading = read(save("a.jsonl", f"{line}\n" * count), **options)
    assert [text for _, text, _ in reading] == ["post"] * count
    assert reading.unread == []


def test_bytes_that_do_not_decode_spoil_only_their_item_of_an_array(save):
    errors = []
    path = save("f.json", b'["one", "caf\xe9", "two"]')
    assert [text for _, text, _ in read(path, on_bad=errors.append)] == ["one", "two"]
    assert re.match(r"f.json, record 2: .*0xE9.*--encoding", str(*errors))


@pytest.mark.parametrize(
    ("record", "fields", "names"),
    [
        ({"Body": "a"}, None, ("Body",)),
        ({"messages": [{"role": "user", "content": "a"}]}, None, ("messages",)),
        ({"title": "a", "parts": ["b"]}, ["title", "parts[]"], ("title", "parts[]")),
    ],
)
def test_records_name_the_fields_that_their_texts_come_from(save, record, fields, names):
    reading = read(save("f.jsonl", json.dumps(record)), text_fields=fields)
    assert len(list(reading)) == 1
    assert list(reading.text_fields) == [f'"{name}"' for name in names]


@pytest.mark.parametrize("name", ["f.jsonl", "f.json"])
def test_a_text_field_that_a_record_lacks_is_empty(save, name):
    records = [{"body": "b"}, {"title": "t", "body": "b"}, {"title": "t"}]
    content = json.dumps(records) if name == "f.json" else "\n".join(map(json.dumps, records))
    reading = read(save(name, content), text_fields=["title", "body"])
    assert [text for _, text, _ in reading] == ["b", "t\nb", "t"]


def test_a_short_text_that_starts_with_its_title_is_unchanged(save):
    [(_, text, _)] = read(save("f.jsonl", json.dumps({"title": "Tides", "text": "Tides\n2001"})))
    assert text == "Tides\n2001"


@pytest.mark.parametrize("order", [1, -1])
def test_the_first_record_does_not_choose_the_text_of_the_others(save, order):
    records = [{"description": "d"}, *({"description": "d", "text": text} for text in "ab")]
    path = save("f.jsonl", "\n".join(map(json.dumps, records[::order])))
    assert [text for _, text, _ in read(path)] == ["d", "a", "b"][::order]
