import itertools
import os
import random
import re
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from example_counts import scaled
from writing import text

from neardex import DiskFullError, Index, StorageError, warm_up
from stress import contention, damage, kills
from stress.processes import finish, start

STORAGE_CODE = re.compile("neardex/(db|store)/")


def test_no_acknowledged_document_is_lost_to_a_kill(tmp_path):
    assert kills.run(tmp_path, 8).total() == 8


def test_writers_and_readers_that_start_at_one_instant(location):
    assert min(contention.run(location, seconds=1)["documents by each writer"]) > 0


@pytest.mark.seeded
def test_random_damage_never_passes_for_a_right_answer(tmp_path):
    assert damage.run(tmp_path, scaled(15))["failed check"] > 0


def test_processes_that_race_store_one_of_each_set_of_near_copies(location):
    def race(me, begin):
        contention.spin_until(begin)
        with Index(location) as index:
            for story in range(25):
                id, body = f"{story} from {me}", f"{text(story)} via{me}"
                if me % 2:
                    index.add_if_new(id, body)
                else:
                    index.add_many_if_new([(id, body)])

    warm_up()
    begin = time.monotonic() + 0.4
    assert [finish(each) for each in [start(race, me, begin) for me in range(8)]] == [0] * 8
    with Index(location) as index:
        assert sorted(int(id.split()[0]) for id in index) == list(range(25))


def stream(count):
    return ((str(i), f"story {i} of {i * i}") for i in range(count))


def assert_whole_and_usable(index, committed, total):
    """What was committed is there, nothing else is, and the handle and its caches are right."""
    assert list(index) == list(map(str, range(committed)))
    found = list(map(bool, index.query_many(body for _, body in stream(total))))
    assert found == [True] * committed + [False] * (total - committed)
    assert index.add_many(stream(total)) == (total - committed, committed, 0)
    assert all(index.query_many(body for _, body in stream(total)))
    assert index.check().ok


def test_a_full_disk_in_mid_batch(tmp_path):
    def fill():
        with Index(tmp_path / "full.db") as index:
            resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, resource.RLIM_INFINITY))
            with pytest.raises(DiskFullError, match="disk is full") as caught:
                index.add_many(stream(20_000))
            assert 0 < caught.value.committed < 20_000

            with pytest.raises(StorageError), index.transaction():
                index.add("in the transaction", text(1))
                index.add_many((f"t{id}", body) for id, body in stream(20_000))
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert_whole_and_usable(index, caught.value.committed, 20_000)

    warm_up()
    assert finish(start(fill)) == 0


def test_a_transaction_that_the_database_gave_up_takes_no_more_writes(tmp_path):
    with Index(tmp_path / "a.db") as index:
        with index._session.connect() as connection:
            connection.execute("PRAGMA max_page_count = 60")
        with pytest.raises(StorageError, match="rolled this whole"), index.transaction():
            index.add("first", text(1))
            with pytest.raises(DiskFullError):
                for document in stream(5000):
                    index.add(*document)
            index.add("second", text(2))
        assert len(index) == 0


def test_an_iterator_that_raises_in_mid_batch(index):
    def failing():
        yield from stream(9500)
        raise OSError("the feed broke")

    with pytest.raises(OSError, match="the feed broke") as caught:
        index.add_many(failing())
    assert caught.value.__notes__ == ["9,500 documents were committed before this."]
    assert_whole_and_usable(index, 9500, 10_000)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_in_mid_batch(tmp_path, threads):
    def interrupted(seed):
        def signalling():
            for n, document in enumerate(stream(10**7)):
                if n == 5000:
                    delay = random.Random(seed).uniform(0, 0.05)
                    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
                yield document

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Index(tmp_path / f"{seed}.db", threads=threads) as index:
            with pytest.raises(KeyboardInterrupt) as caught:
                index.add_many(signalling())
            assert caught.value.committed <= len(index)
            assert_whole_and_usable(index, len(index), len(index) + 2000)

    warm_up()
    assert [finish(start(interrupted, seed)) for seed in range(3)] == [0] * 3


@pytest.mark.parametrize("thread_number", [1, 2, 3])
def test_nothing_is_written_after_ctrl_c_has_come_as_a_thread_starts(
    tmp_path, monkeypatch, thread_number
):
    started, start_thread = [], threading.Thread.start

    def start_and_interrupt(thread):
        start_thread(thread)
        started.append(thread)
        if len(started) == thread_number:
            time.sleep(0.002)  # The thread takes up its work.
            raise KeyboardInterrupt

    warm_up()
    with Index(tmp_path / "index.db", threads=2) as index:
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(threading.Thread, "start", start_and_interrupt)
            index.add_many(stream(10**6))
        count = len(index)
        for thread in started:
            thread.join(10)
        assert len(index) == count


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("work", ["add", "query", "transaction"])
def test_ctrl_c_at_any_call_leaves_no_transaction_open(tmp_path, work, in_memory):
    def transaction(n):
        with index.transaction():
            index.add(f"inner {n}", "text")

    works = {
        "add": lambda n: index.add(f"first {n}", "text"),
        "query": lambda n: [index.query("text", limit=1) for _ in range(2)],
        "transaction": transaction,
    }
    calls = 0

    def interrupt(frame, event, _):
        """Python looks for signals as a function begins, and as a built-in one returns."""
        nonlocal calls
        if event in ("call", "c_return") and STORAGE_CODE.search(frame.f_code.co_filename):
            calls += 1
            if calls == n:
                raise KeyboardInterrupt

    with Index(":memory:" if in_memory else tmp_path / "a.db", timeout=1) as index:
        index.add("warm", "text")
        index.query("text")
        for n in itertools.count(1):
            calls = 0
            try:
                sys.setprofile(interrupt)
                works[work](n)
                sys.setprofile(None)
                break
            except KeyboardInterrupt:  # The traceback is alive in here, as it is in a notebook.
                with ThreadPoolExecutor(1) as elsewhere:
                    elsewhere.submit(index.add, f"elsewhere {n}", text(n)).result()
                    index.add(f"after {n}", text(-n))
                    assert elsewhere.submit(index.get, f"after {n}").result()
                assert index.query(text(n))[0].id == f"elsewhere {n}"
        assert (n > 30, index.check().ok) == (True, True)


def test_ctrl_c_is_not_hidden_by_a_bad_document_that_was_read_before_it(index):
    def interrupted():
        yield from [("a", text(1)), ("a", text(2))]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        index.add_many(interrupted())
    assert (caught.value.committed, list(index)) == (1, ["a"])
