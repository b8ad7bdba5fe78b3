import numpy as np
import pytest
from test_sorting import SHAPES

from neardex import Index
from neardex.sketch.lsh import KEY_MASK, NO_POSTING, OFFSET_BITS
from neardex.store import probe, segments
from neardex.store.segments import PostingKind


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
@pytest.mark.parametrize("values", SHAPES.values(), ids=SHAPES)
def test_keys_are_found_however_the_postings_are_spread(values, cache_bytes):
    offsets = np.arange(len(values), dtype=np.uint64)
    postings = np.sort(np.minimum(values, NO_POSTING - np.uint64(2**24)) & KEY_MASK | offsets)
    strangers = np.random.default_rng(1).integers(0, 2**64, 300, np.uint64)
    keys = np.unique(np.concatenate([postings[::37], postings[-1:], strangers]) & KEY_MASK)
    expected = sorted(
        int(posting & ~KEY_MASK) << OFFSET_BITS | query
        for query, key in enumerate(keys)
        for posting in postings[postings & KEY_MASK == key]
    )

    def store(transaction):
        count = len(postings) + 1
        segment = segments.new(transaction, PostingKind.BANDS, range(count), count, count)
        segments.append(transaction, segment, postings)
        transaction.save_state(next_number=count, first_pending=count, layout=1)

    lookup = probe.Lookup(PostingKind.BANDS, keys, np.arange(len(keys) + 1))
    with Index(":memory:", cache_bytes=cache_bytes) as index:
        index._session.write(store)
        for _ in range(3):  # The later ones find the segment in memory, if it fits.
            hits, count = index._session.read(probe.find_hits, lookup)
            assert (sorted(hits.tolist()), count) == (expected, len(keys))


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
@pytest.mark.parametrize("max_hits", [1, 200, 10**6])
def test_a_lookup_that_stops_early_has_all_the_hits_of_its_first_queries(max_hits, cache_bytes):
    rng = np.random.default_rng(2)
    vocabulary = rng.integers(0, 2**64, 2000, np.uint64) & KEY_MASK
    stored = [rng.choice(vocabulary, 6, replace=False) for _ in range(600)]
    sizes = [*rng.integers(0, 30, 60), 1200, 0, 3]  # Some end inside a chunk of keys, or span two.
    queries = [rng.choice(vocabulary, size, replace=False) for size in sizes]

    def store(transaction):
        for numbers in range(20), range(20, 500), range(500, 600):
            run = np.sort(np.concatenate([stored[n] | np.uint64(n - numbers[0]) for n in numbers]))
            segment = segments.new(transaction, PostingKind.BANDS, numbers, len(numbers), len(run))
            segments.append(transaction, segment, run)
        transaction.save_state(next_number=600, first_pending=600, layout=1)

    bounds = np.cumsum([0, *sizes])
    lookup = probe.Lookup(PostingKind.BANDS, np.concatenate(queries), bounds, max_hits=max_hits)
    with Index(":memory:", cache_bytes=cache_bytes) as index:
        index._session.write(store)
        for _ in range(3):
            hits, count = index._session.read(probe.find_hits, lookup)
            assert count >= 1
            assert (count == len(queries)) == (max_hits > 200)
            assert len(hits) <= max_hits + len(stored)
            assert set(hits.tolist()) == {
                number << OFFSET_BITS | query
                for query, keys in enumerate(map(set, queries[:count]))
                for number, has in enumerate(stored)
                if keys.intersection(has)
            }
