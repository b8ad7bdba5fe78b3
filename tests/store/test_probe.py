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
