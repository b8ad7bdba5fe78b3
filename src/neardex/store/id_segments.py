"""The segments that lead from an id to its document's number.

A B-tree on ids that come in no order has most of its pages rewritten by every large commit. So an
id is stored as a posting, whose key is a hash of the id. As with any posting, the document that it
nominates must then be read and compared. No kernel is used, so that `get` need not load numba.
"""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.jit import U64
from neardex.sketch.lsh import KEY_MASK, OFFSET_BITS
from neardex.store import blobs, segments
from neardex.store.executor import Executor
from neardex.store.segments import KEY_COUNT, POSTING_BYTES, Run, Segment

_OFFSET_COUNT = 2**OFFSET_BITS
_KEY_MASK = int(KEY_MASK)
_FEW_KEYS = 8
_KEYS_PER_READ = 1024
_MAX_BLOCKS_LOADED_PER_KEY = 8192  # A lookup of one id never stalls to load over about 12 MB.

_Keys = list[int] | U64
"""Sorted keys. For a few, a list is several times as fast as an array."""


def hash_ids(ids: Sequence[str]) -> U64:
    """Hash ids in their stored form. The high 40 bits of a hash are the id's key."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


def share_keys(some_ids: Sequence[str], other_ids: Sequence[str]) -> bool:
    """Say whether each of `some_ids` has the same key as one of `other_ids`."""
    return bool(np.isin(hash_ids(some_ids) & KEY_MASK, hash_ids(other_ids) & KEY_MASK).all())


def postings_for(numbers: Sequence[int], ids: Sequence[str]) -> U64:
    """Return the documents' sorted postings, with offsets that count from the first number."""
    offsets = (np.array(numbers, np.int64) - numbers[0]).view(np.uint64)
    postings: U64 = hash_ids(ids) & KEY_MASK | offsets
    postings.sort()
    return postings


class IdSegments:
    """The segments of ids under one layout. The smallest are kept in memory once that pays."""

    def __init__(
        self, layout: int, members: list[Segment], budget_bytes: int, previous: "IdSegments | None"
    ) -> None:
        self.layout, self._members = layout, members
        self._may_load: set[int] = set()
        for segment in sorted(members, key=lambda segment: segment.postings):
            if segment.high == KEY_COUNT:  # The output of a merge is loaded once it is complete.
                budget_bytes -= POSTING_BYTES * segment.postings
                if budget_bytes >= 0:
                    self._may_load.add(segment.token)
        # Under one token the postings of a key never change, even if a transaction is rolled back.
        self._loaded: dict[int, U64] = {}
        self._keys_sought: Counter[int] = Counter()
        if previous:
            for token in self._may_load:
                self._keys_sought[token] = previous._keys_sought[token]
                if token in previous._loaded:
                    self._loaded[token] = previous._loaded[token]

    def nominate(self, executor: Executor, ids: Sequence[str]) -> list[int]:
        """Return numbers that include those of all documents here that have one of the ids."""
        if not self._members:
            return []
        keys = (
            sorted([xxh3_64_intdigest(id.encode()) & _KEY_MASK for id in ids])
            if len(ids) <= _FEW_KEYS
            else np.sort(hash_ids(ids) & KEY_MASK)
        )
        runs, on_disk = [], []
        for segment in self._members:
            postings = self._loaded.get(segment.token)
            if postings is None:
                postings = self._load_if_worthwhile(executor, segment, len(keys))
            if postings is None:
                on_disk.append(segment)
            else:
                runs.append((postings, segment.first))
        numbers = _search(runs, keys)
        for start in range(0, len(keys), _KEYS_PER_READ) if on_disk else ():
            some_keys = keys[start : start + _KEYS_PER_READ]
            numbers |= _search(_read_blocks(executor, on_disk, some_keys), some_keys)
        return sorted(numbers)

    def _load_if_worthwhile(self, executor: Executor, segment: Segment, keys: int) -> U64 | None:
        """Load a segment once reading it block by block has cost a good part of what that does."""
        if segment.low or segment.token not in self._may_load:
            return None
        self._keys_sought[segment.token] += keys
        is_due = 3 * self._keys_sought[segment.token] >= segment.blocks
        if not is_due or segment.blocks > _MAX_BLOCKS_LOADED_PER_KEY * keys:
            return None
        postings, size = np.empty(segment.postings, np.uint64), 0
        for part in segments.read(executor, segment):
            postings[size : size + len(part)] = part
            size += len(part)
        loaded = self._loaded[segment.token] = postings[:size]
        return loaded


def _search(runs: Iterable[Run], keys: _Keys) -> set[int]:
    """Return the numbers of the documents that have a posting with one of the keys."""
    numbers = set()
    for postings, first in runs:
        values, size = postings.data, len(postings)
        if isinstance(keys, list):
            starts = [(key, bisect.bisect_left(values, key)) for key in keys]
        else:  # This keeps the misses out of the loop below.
            places = postings.searchsorted(keys)
            is_hit = postings.take(places, mode="clip") ^ keys < _OFFSET_COUNT if size else slice(0)
            starts = list(zip(keys[is_hit].tolist(), places[is_hit].tolist(), strict=True))
        for key, at in starts:
            while at < size and (offset := values[at] - key) < _OFFSET_COUNT:
                numbers.add(first + offset)
                at += 1
    return numbers


def _read_blocks(executor: Executor, members: Sequence[Segment], keys: _Keys) -> Iterator[Run]:
    """Read the blocks that may hold these keys, from all of the segments in one statement."""
    bare_keys = [key >> OFFSET_BITS for key in map(int, keys)]
    rows_by_segment = [
        {each.first_row + each.block_of(key) for key in bare_keys if each.low <= key < each.high}
        for each in members
    ]
    all_rows = sorted(set().union(*rows_by_segment))
    blocks = dict(zip(all_rows, blobs.read(executor, "blocks", all_rows), strict=True))
    for segment, rows in zip(members, rows_by_segment, strict=True):
        data = b"".join(map(blocks.__getitem__, sorted(rows)))
        yield np.frombuffer(data, np.uint64), segment.first
