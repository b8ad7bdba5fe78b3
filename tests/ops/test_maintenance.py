import sqlite3
import threading
from datetime import UTC, datetime, timedelta

import pytest
from writing import edited, families, text

from neardex import DuplicateIdError, Index, SettingsError

EVERYTHING = {"store_text": True, "passages": True}


def answers(index, documents):
    bodies = [body for _, body in documents[::4]]
    passages = list(index.find_passages_many(bodies)) if index.settings.passages else None
    return list(index.query_many(bodies)), list(index.pairs()), passages, index.check().ok


def test_each_text_finds_itself_through_reopen_replace_merge_and_compaction(
    open_index, new_location
):
    documents = {str(i): text(i, 20) for i in range(1000)}

    def assert_all_found(index):
        best = [matches[0][:2] for matches in index.query_many(documents.values())]
        assert best == [(id, 1.0) for id in documents]

    with open_index() as first:
        first.add_many(documents.items())
    index = open_index()
    assert_all_found(index)
    documents |= {str(i): text(-i, 20) for i in range(0, 1000, 3)}
    index.add_many(documents.items(), replace=True)
    assert_all_found(index)
    merged = open_index(new_location())
    merged.merge(index)
    assert_all_found(merged)
    merged.compact()
    assert_all_found(merged)


def test_prune_by_age_and_by_filter(index):
    index.add_many((f"old{i}", text(i), {"odd": i % 2}) for i in range(4))
    between = datetime.now(UTC)
    index.add("new", text(9), {"odd": 1})
    assert index.prune(older_than=timedelta(hours=1)) == index.prune(before=datetime.min) == 0
    assert (index.prune(before=between, dry_run=True), len(index)) == (4, 5)
    assert index.prune(before=between, where={"odd": 1}) == 2
    assert list(index) == ["old0", "old2", "new"]
    assert index.prune(older_than=timedelta(0)) == 3


def test_an_endless_stream_pruned_by_age_levels_off(tmp_path):
    sizes, starts = [], []
    with Index(tmp_path / "stream.db") as index:
        for day in range(40):
            starts.append(datetime.now(UTC))
            index.add_many((f"{day} {i}", f"day {day} story {i}") for i in range(1500))
            index.prune(before=starts[max(day - 4, 0)])
            sizes.append(index.info().size_bytes)
    assert sizes[-1] <= 1.05 * sizes[19]


def test_compaction_gives_space_back_and_forgets_removed_text(tmp_path):
    path = tmp_path / "secrets.db"
    with Index(path, **EVERYTHING) as index:
        index.add_many((f"secret{i}", f"{text(i)} secret", {"secret": i}) for i in range(2000))
        index.add("kept", text(-1))
        before = index.info().size_bytes
        index.remove_many(f"secret{i}" for i in range(2000))
        index.compact()
        assert index.info().size_bytes < before / 20
        assert (tmp_path / "secrets.db-wal").stat().st_size == 0
        assert index.query(text(-1))[0].id == "kept"
    assert b"secret" not in path.read_bytes()


def test_compaction_leaves_one_segment_of_each_kind_and_the_same_answers(open_index, tiny_segments):
    index, documents = open_index(passages=True), families(10, 4)
    for document in documents:
        index.add(*document)
    index.remove(documents[0][0])
    before = answers(index, documents)
    index.compact()
    assert (answers(index, documents), index.info().segments) == (before, 2)


def test_a_backup_under_a_live_writer_is_consistent_and_one_file(tmp_path):
    stop = threading.Event()
    with Index(tmp_path / "live.db") as index:

        def write():
            for i in range(10**6):
                index.add_many((f"{i} {j}", text((i, j), 5)) for j in range(100))
                if stop.is_set():
                    return

        index.add_many((f"first {j}", text(j, 5)) for j in range(100))
        writer = threading.Thread(target=write)
        writer.start()
        with Index(tmp_path / "live.db", read_only=True) as reader:
            for n in range(3):
                reader.backup(tmp_path / f"copy{n}.db")
        stop.set()
        writer.join()
    for n in range(3):
        with Index(tmp_path / f"copy{n}.db", read_only=True) as copy:
            assert (copy.check().ok, len(copy) % 100, len(copy) > 0) == (True, 0, True)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_backup_overwrites_nothing_unasked_and_never_the_index(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with Index(tmp_path / "a.db") as index, Index(tmp_path / "open.db"):
        for name, message in [("a.db", "itself"), ("a.db-wal", "itself"), ("open.db", "is open")]:
            with pytest.raises(ValueError, match=message):
                index.backup(tmp_path / name, overwrite=True)
        with pytest.raises(ValueError, match="exists"):
            index.backup(tmp_path / "taken")
        with pytest.raises(ValueError, match=r"folder of .* does not exist"):
            index.backup(tmp_path / "nowhere" / "b.db")
        assert (tmp_path / "taken").read_text() == "mine"
        index.backup(tmp_path / "taken", overwrite=True)
    assert len(Index(tmp_path / "taken", read_only=True)) == 0


def test_a_merged_index_answers_as_one_built_from_both(open_index, tmp_path, tiny_segments):
    documents = families(10, 5)
    index, whole = open_index(**EVERYTHING), open_index(":memory:", **EVERYTHING)
    other = open_index(tmp_path / "other.db", threshold=0.9, **EVERYTHING)
    whole.add_many(documents)
    index.add_many(documents[:30])
    other.add_many(documents[25:])
    assert index.merge(tmp_path / "other.db") == (20, 5, 0)
    assert index.merge(index) == (0, 50, 0)
    assert answers(index, documents) == answers(whole, documents)
    assert index.get(documents[-1][0]) == other.get(documents[-1][0])


def test_a_merge_that_clashes_writes_nothing(open_index):
    index, other = open_index(), open_index(":memory:")
    index.add("z", text(1))
    other.add_many([("a", text(2)), ("z", text(3))])
    with pytest.raises(DuplicateIdError, match=r"'z'.*another text"):
        index.merge(other)
    with pytest.raises(SettingsError, match=r"has k=3, seed=0, but :memory: has k=2, seed=5"):
        index.merge(open_index(":memory:", seed=5, k=2))
    assert list(index) == ["z"]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"threshold": 0.4}),
        ({"passages": True}, {"bands": 16, "rows": 8}),
        ({"store_text": True}, {"k": 2, "num_hashes": 64, "passages": True}),
        (EVERYTHING, {"passage_words": 5}),
        (EVERYTHING, {"store_text": False, "passages": False}),
    ],
    ids=str,
)
def test_a_rebuilt_index_answers_as_a_new_one_and_other_handles_notice(open_index, before, change):
    index, documents = open_index(**before), families(10, 5, most_changes=12)
    other, fresh = open_index(), open_index(":memory:", **before | change)
    index.add_many(documents[:40])
    other.query(documents[0][1])
    index.rebuild(**change)
    other.add(*documents[40])  # Signed before this handle has seen the new settings.
    other.add_many(documents[41:])
    fresh.add_many(documents)
    assert other.settings == fresh.settings
    assert answers(other, documents) == answers(fresh, documents)


@pytest.mark.parametrize("change", [{"k": 2}, {"passages": True}, {"store_text": True}], ids=str)
def test_a_rebuild_that_needs_texts_says_so(index, change):
    index.add("a", text(1))
    with pytest.raises(SettingsError, match=f"Changing {next(iter(change))} needs the texts"):
        index.rebuild(**change)
    assert index.query(edited(text(1), 1))


def test_documents_far_apart_in_number_never_share_a_segment(tmp_path, tiny_segments):
    def skip_ahead(transaction):
        later = transaction.state.next_number + 2**24 - 3
        transaction.save_state(next_number=later, first_pending=later, layout=later)

    with Index(tmp_path / "old.db") as index:
        for era in range(4):
            index.add_many((f"{era} {i}", text(i)) for i in range(5))
            index._session.write(skip_ahead)
        for change in (index.compact, index.rebuild, index.compact):
            change()
            assert list(index.clusters()) == [[f"{era} {i}" for era in range(4)] for i in range(5)]
            assert (len(index.query(text(4))), index.check().ok) == (4, True)


def test_no_statement_needs_more_than_the_oldest_limit_of_variables(tmp_path):
    with Index(tmp_path / "a.db", threads=1, **EVERYTHING) as index:
        with index._session.connect() as connection:
            connection.driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        index.add_many((str(i), text(0, 10)) for i in range(3000))
        assert len(index.query(text(0, 10))) == index.remove_many(list(index)) == 3000
