"""A `Batch` in a stream gives the same result as its documents one by one."""

import json

import pytest
from writing import families, text

from neardex import Index, LimitError, SettingsError
from neardex.ingest.batch import Batch
from neardex.sketch.sketcher import Sketcher
from neardex.sources import read
from neardex.text import encoding

DOCUMENTS = [(id, body, {"n": n}) for n, (id, body) in enumerate(families(300, 5))]


def as_batch():
    return Batch.from_columns(*zip(*DOCUMENTS, strict=True), range(len(DOCUMENTS)))


def signed_without_texts(settings):
    return as_batch().sign(Sketcher(settings), with_fingerprints=True).replace(texts=())


def contents(index):
    return [document._replace(added_at=None) for document in index.documents()]


def test_packed_texts_behave_as_a_list():
    texts = [b"", b"one", "två".encode(), b"", b"last"]
    packed = encoding.pack(texts)
    assert [packed[i] for i in range(-5, 5)] == texts * 2
    for part in (slice(None), slice(1, 3), slice(2, 2), slice(3, 99), slice(None, None, 2)):
        assert list(packed[part]) == texts[part]


def test_packed_texts_are_stored_as_given():
    batch = as_batch()
    batch.texts = encoding.pack(batch.texts)
    with Index(":memory:", store_text=True) as index, Index(":memory:", store_text=True) as plain:
        assert index.add_many([batch]) == plain.add_many(DOCUMENTS)
        assert contents(index) == contents(plain)


def test_ready_signatures_need_no_texts():
    with Index(":memory:", passages=True) as index, Index(":memory:", passages=True) as plain:
        assert index.add_many([signed_without_texts(index.settings)]) == plain.add_many(DOCUMENTS)
        assert contents(index) == contents(plain)
        body = DOCUMENTS[7][1]
        assert index.query(body) == plain.query(body) != []
        assert index.find_passages(body) == plain.find_passages(body) != []


@pytest.mark.parametrize("settings", [{"k": 2}, {"passages": True}, {"store_text": True}], ids=str)
def test_signatures_that_do_not_suit_the_index_are_refused(settings):
    with Index(":memory:") as other, Index(":memory:", **settings) as index:
        with pytest.raises(SettingsError, match="without their texts"):
            index.add_many([signed_without_texts(other.settings)])
        assert len(index) == 0


def test_one_record_past_a_limit_costs_a_file_no_other_record(tmp_path):
    records = [{"id": "x" * 3000 if n == 70 else str(n), "text": text(n)} for n in range(2000)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    errors = []
    with Index(":memory:") as index:
        verdicts = list(index.dedup(read(tmp_path / "a.jsonl"), on_error=errors.append))
    assert [(type(error), error.position) for error in errors] == [(LimitError, 70)]
    assert [each[:2] for each in verdicts] == [(n, str(n)) for n in range(2000) if n != 70]
