import numpy as np
import pytest
from test_sorting import SHAPES

from neardex.sketch.lsh import KEY_MASK, OFFSET_BITS, OFFSET_MASK
from neardex.store import probe


@pytest.mark.parametrize("values", SHAPES.values(), ids=SHAPES)
def test_keys_are_found_however_the_postings_are_spread(values):
    postings = np.unique(values)
    strangers = np.random.default_rng(1).integers(0, 2**64, 300, np.uint64)
    keys = np.unique(np.concatenate([postings[::37], postings[-1:], strangers]) & KEY_MASK)
    expected = [
        (int(posting & OFFSET_MASK) + 5) << OFFSET_BITS | query
        for query, key in enumerate(keys)
        for posting in postings[postings & KEY_MASK == key]
    ]
    numbered = keys | np.arange(len(keys), dtype=np.uint64)
    options = probe.NO_QUOTAS, probe.NO_FLAGS, *probe.NO_SCREEN
    scratch = np.zeros(len(keys) + 32, np.int64)
    hits = np.empty(len(postings), np.uint64)
    count = probe._search_run(postings, 5, numbered, *options, scratch, probe._NONE_SEEN, hits, 0)
    assert hits[:count].tolist() == expected
