"""`Ragged`: the form in which kernels take and return the hashes of many texts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neardex.jit import I64, U64
from neardex.text import encoding


class Ragged(NamedTuple):
    """A ragged array: a list of hashes for each of several texts, stored one after another.

    Those of text `i` are `values[bounds[i] : bounds[i + 1]]`. Anything in `values` after
    `bounds[-1]` is unused space.
    """

    values: U64
    bounds: I64

    def at(self, i: int) -> U64:
        """Return the hashes of text `i`, as a view."""
        return self.values[self.bounds[i] : self.bounds[i + 1]]

    @classmethod
    def single(cls, values: U64) -> "Ragged":
        """Wrap the hashes of one text, for the functions that take many texts."""
        return cls(values, np.array((0, len(values)), np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Concatenate several ragged arrays into one that has all their texts, in order."""
        values = [np.empty(0, np.uint64), *(part.values[: part.bounds[-1]] for part in parts)]
        sizes = np.concatenate([np.zeros(1, np.int64), *(np.diff(part.bounds) for part in parts)])
        return cls(np.concatenate(values), sizes.cumsum())

    def to_blobs(self) -> list[bytes]:
        """Return each text's hashes as bytes, for storing."""
        data = self.values[: self.bounds[-1]].tobytes()
        return [data[start:end] for start, end in pairwise((self.bounds * 8).tolist())]

    @classmethod
    def from_blobs(cls, blobs: Sequence[bytes]) -> "Ragged":
        """Rebuild a ragged array from the result of `to_blobs`."""
        packed = encoding.pack(blobs)
        return cls(packed.data.view(np.uint64), packed.offsets // 8)
