import contextlib
import sqlite3

import pytest
from writing import families, text

import neardex.settings
from neardex import DamagedIndexError, Index, NotAnIndexError, StorageError

DOCUMENTS = families(150, 3)


@pytest.fixture
def path(tmp_path):
    with Index(tmp_path / "a.db", store_text=True, passages=True) as index:
        index.add_many(DOCUMENTS[:440])
        index.compact()
        index.remove(DOCUMENTS[0][0])
        index.add_many(DOCUMENTS[440:])
    return tmp_path / "a.db"


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE neardex_blocks SET data = randomblob(1001)",
        "UPDATE neardex_blocks SET data = 'text'",
        "DELETE FROM neardex_blocks WHERE number % 7 = 0",
        "DELETE FROM neardex_segments",
        "UPDATE neardex_segments SET first = first + 1",
        "UPDATE neardex_removals SET data = x'01000000'",
        "DELETE FROM neardex_removals",
        "UPDATE neardex_state SET flushed = 10000",
        "DELETE FROM neardex_state",
    ],
)
def test_check_finds_damaged_postings_and_rebuilds_them(path, damage):
    with Index(path) as index:
        expected = list(index.pairs()), index.find_passages(DOCUMENTS[5][1])
    execute(path, damage)
    with Index(path) as index:
        assert not index.check()
        report = index.check(repair=True)
        assert (report.ok, report.documents, bool(report.repaired)) == (True, 449, True)
        assert (list(index.pairs()), index.find_passages(DOCUMENTS[5][1])) == expected


def test_damaged_postings_are_an_error_and_never_a_quiet_miss(path):
    execute(path, "UPDATE neardex_blocks SET data = randomblob(length(data))")
    with Index(path) as index, pytest.raises(DamagedIndexError, match="neardex check"):
        index.query(DOCUMENTS[5][1])


@pytest.mark.parametrize(
    "change",
    ["signature = x'00'", "signature = randomblob(512)", "metadata = '{'", "added_at = 'x'"],
)
def test_check_names_a_damaged_document_and_removing_it_mends_the_index(path, change):
    id, body = DOCUMENTS[5]
    execute(path, f"UPDATE neardex_documents SET {change} WHERE id = '{id}'")
    with Index(path) as index:
        with contextlib.suppress(DamagedIndexError):
            index.query(body)
        with pytest.raises(DamagedIndexError):
            index.get(id)
        assert [id in problem for problem in index.check(repair=True).problems] == [True]
        index.remove(id)
        assert index.check().ok


BODY = text("the damaged one")
ELSEWHERE = {"site": "elsewhere"}
CALLS = {
    "query": lambda index: index.query(BODY),
    "scan": lambda index: index.query(BODY, threshold=0.05),
    "query_many": lambda index: list(index.query_many([BODY])),
    "where": lambda index: index.query(BODY, where=ELSEWHERE),
    "similar_to it": lambda index: index.similar_to("a"),
    "similar_to another": lambda index: index.similar_to("b"),
    "containment": lambda index: index.query(BODY, measure="containment"),
    "passages": lambda index: index.find_passages(BODY),
    "pairs": lambda index: list(index.pairs()),
    "clusters": lambda index: list(index.clusters()),
    "ids": list,
    "in": lambda index: "a" in index,
    "documents where": lambda index: list(index.documents(where=ELSEWHERE)),
    "add": lambda index: index.add("a", BODY, {"site": "wirf"}),
    "add_if_new": lambda index: index.add_if_new("c", BODY),
}


@pytest.fixture
def altered(tmp_path):
    """An index in which one letter of the metadata of "a" has changed."""
    with Index(tmp_path / "a.db", passages=True) as index:
        index.add_many([("a", BODY, {"site": "wire"}), ("b", BODY), ("other", text(1))])
    execute(
        tmp_path / "a.db", "UPDATE neardex_documents SET metadata = replace(metadata, 're', 'rf')"
    )
    with Index(tmp_path / "a.db") as index:
        yield index


@pytest.mark.parametrize("call", CALLS)
def test_no_call_relies_on_a_damaged_document(altered, call):
    for _ in range(3):  # Later queries take the path that needs no transaction.
        assert [match.id for match in altered.query(text(1))] == ["other"]
    with pytest.raises(DamagedIndexError, match="'a' fails its checksum"):
        CALLS[call](altered)


@pytest.mark.parametrize("site", ["wire", "wirf"])
def test_replacing_a_damaged_document_mends_the_index(altered, site):
    altered.add("a", BODY, {"site": site}, replace=True)
    assert altered.check().ok
    assert altered.get("a").metadata == {"site": site}


def test_an_id_that_leads_to_another_document_removes_nothing(tmp_path, monkeypatch):
    path = tmp_path / "a.db"
    with Index(path) as index:
        index.add_many([("zero", text(0)), ("one", text(1)), ("first", text(2)), ("next", text(3))])
        index.compact()
    with Index(path) as index:
        with monkeypatch.context() as patch, pytest.raises(DamagedIndexError, match="wrong doc"):
            # Checksums guard the segments of ids, so only a fault in memory could do this.
            patch.setattr("neardex.store.find.nominate", lambda *_: [3])
            index.remove("first")
        assert "next" in index


@pytest.mark.parametrize("table", ["texts", "fingerprints"])
def test_check_verifies_texts_and_fingerprints(path, table):
    execute(path, f"UPDATE neardex_{table} SET data = x'41' WHERE number = 9")
    with Index(path) as index:
        assert f"{DOCUMENTS[9][0]!r} is damaged in the {table}" in index.check().problems[0]
        index.remove(DOCUMENTS[9][0])
        assert index.check().ok


def truncate(size):
    return lambda path: path.write_bytes(path.read_bytes()[:size])


def replace_with(script):
    return lambda path: (path.unlink(), execute(path, script))


@pytest.mark.parametrize(
    ("spoil", "kind", "message"),
    [
        (truncate(8192 * 20), DamagedIndexError, "truncated"),
        (truncate(-100), DamagedIndexError, "truncated"),
        (truncate(50), StorageError, "truncated|not a neardex index"),
        (lambda path: path.write_text("x"), StorageError, "not a neardex index"),
        (lambda path: path.write_text('{"id": 1}\n' * 99), NotAnIndexError, "not a neardex index"),
        (replace_with("CREATE TABLE users (name)"), NotAnIndexError, "another program's"),
        (replace_with("PRAGMA application_id = 7"), NotAnIndexError, "another program's"),
        (
            lambda path: execute(path, "UPDATE neardex_version SET version_num = '9999'"),
            NotAnIndexError,
            "newer release",
        ),
    ],
)
@pytest.mark.parametrize("read_only", [False, True])
def test_a_file_that_is_no_usable_index_is_left_untouched(path, spoil, kind, message, read_only):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(kind, match=message):
        Index(path, read_only=read_only)
    assert (path.read_bytes() == before, list(path.parent.iterdir())) == (True, [path])


def test_a_newer_hashing_scheme_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(neardex.settings._CHECKS, "scheme", lambda name, value: value)
        patch.setattr("neardex.store.state.LATEST_SCHEME", 3)
        with Index(tmp_path / "newer.db", scheme=3) as index:
            index.add("a", text(1))
    with pytest.raises(NotAnIndexError, match="newer release"):
        Index(tmp_path / "newer.db")


def test_a_folder_or_a_missing_folder_is_named(tmp_path):
    with pytest.raises(NotAnIndexError, match="is a folder"):
        Index(tmp_path)
    with pytest.raises(StorageError, match="folder is missing"):
        Index(tmp_path / "nowhere" / "a.db")
