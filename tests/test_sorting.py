import numpy as np
import pytest

from neardex.sketch import sorting

rng = np.random.default_rng(0)
EVEN = rng.integers(0, 2**64, 20_000, np.uint64)
SHAPES = {
    "even": EVEN,
    "narrow": EVEN % np.uint64(50),
    "one value": EVEN * np.uint64(0),
    "two bunches": (EVEN & np.uint64(2**63)) | (EVEN & np.uint64(0xFFFF)),
    "extremes": np.append(EVEN, np.array([0, 2**64 - 1] * 50, np.uint64)),
    "few": EVEN[:3],
    "none": EVEN[:0],
}


@pytest.mark.parametrize("values", SHAPES.values(), ids=SHAPES)
def test_any_spread_of_values_is_sorted(values):
    assert sorting.sort(values.copy()).tolist() == sorted(values.tolist())
    assert sorting.unique(values.copy()).tolist() == sorted(set(values.tolist()))
