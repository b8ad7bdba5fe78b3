"""What a handle keeps in memory."""

import contextlib
import itertools
import tracemalloc

import pytest
from writing import text

from neardex import Index
from neardex.store import segments
from neardex.store.segments import KEY_COUNT


def test_cached_segments_stay_right_through_merges_that_are_rolled_back(tmp_path, tiny_segments):
    numbers, compared = itertools.count(), 0

    def add():
        number = next(numbers)
        index.add(str(number), text(number))

    def load_and_compare():
        nonlocal compared
        with index._session.read() as transaction:
            current = transaction.segment_list(segments.PostingKind.BANDS).segments
            for each in current:
                cached = transaction.cache.segments.get(each)
                if cached is None:
                    cached = transaction.cache.segments.load_if_worthwhile(
                        transaction, each, each.blocks
                    )
                stored = [posting for part in segments.read(transaction, each) for posting in part]
                assert segments.in_key_range(cached, each.low, each.high).tolist() == stored
                compared += each.is_merging
            return current

    with Index(tmp_path / "a.db") as index:
        for _ in range(90):
            add()
            filling = {
                each.token: each.high for each in load_and_compare() if each.high < KEY_COUNT
            }
            if not filling:
                continue
            # Go on, unseen by the cache, until one of those is itself merged past what is cached.
            with contextlib.suppress(ZeroDivisionError), index.transaction():
                for _ in range(60):
                    add()
                    with index._session.read() as transaction:
                        if any(
                            s.low > filling.get(s.token, KEY_COUNT)
                            for s in segments.load(transaction)
                        ):
                            break
                load_and_compare()
                raise ZeroDivisionError
            load_and_compare()
    assert compared > 50


@pytest.mark.parametrize("threshold", [0.05, 0.9])
def test_a_query_does_not_hold_the_metadata_of_all_its_candidates(tmp_path, threshold):
    with Index(tmp_path / "a.db") as index:
        index.add_many((str(n), text(1), {"padding": "x" * 100_000}) for n in range(500))
        assert index.query(text(1), threshold=threshold, where={"site": "none"}) == []
        tracemalloc.start()
        try:
            index.query(text(1), threshold=threshold, where={"site": "none"})
            assert tracemalloc.get_traced_memory()[1] < 15_000_000
        finally:
            tracemalloc.stop()
