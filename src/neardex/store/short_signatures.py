"""Keeping the documents' short signatures in memory, so that most candidates need not be read.

A stored signature never changes, and its number is never given to another document once it has
been committed. So this cache only ever grows, and a removed document simply stays in it.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neardex.jit import U8
from neardex.sketch.extra_bits import extra_bits, extra_width
from neardex.sketch.short import shorten
from neardex.store import documents, signatures
from neardex.store.segment_cache import SegmentCache

if TYPE_CHECKING:
    from neardex.store.transaction import Transaction

_SHARE_OF_BUDGET = 0.75
_LOADS_PER_READ = 4  # Reading a whole document costs about as much as loading this many.
_ROWS_TO_COMPARE = 16


class ShortSignatures(NamedTuple):
    """The short signatures of the documents whose numbers start at `first`."""

    rows: U8
    extra: U8
    can_match: U8
    """For each row, 0 if there is no such document or its text is blank."""
    first: int

    @property
    def stop(self) -> int:
        return self.first + len(self.rows)

    @classmethod
    def allocate(cls, count: int, num_hashes: int, first: int) -> "ShortSignatures":
        rows, extra = (
            np.zeros((count, n), np.uint8) for n in (num_hashes, extra_width(num_hashes))
        )
        return cls(rows, extra, np.zeros(count, np.uint8), first)

    def take_first(self, count: int) -> "ShortSignatures":
        return ShortSignatures(
            self.rows[:count], self.extra[:count], self.can_match[:count], self.first
        )


NONE_LOADED = ShortSignatures.allocate(0, 0, 0)


class _Entry(NamedTuple):
    loaded: ShortSignatures
    buffers: ShortSignatures
    """`loaded` is the start of these arrays."""
    settings_checksum: int
    layout: int
    removed: int
    """`State.removed` at the last load. An older snapshot has documents that are missing here."""


class ShortSignatureCache:
    """Loads the short signatures once queries have read enough documents that did not match.

    Threads share it without a lock, since two that fill the same rows write the same bytes.
    """

    def __init__(self, budget_bytes: int, segments: SegmentCache) -> None:
        self._max_bytes, self._segments = int(budget_bytes * _SHARE_OF_BUDGET), segments
        self._entry: _Entry | None = None
        self._wasted_reads = 0

    def clear(self) -> None:
        if self._entry:
            self._entry = None
            self._segments.reserve(0)

    def get(self, transaction: "Transaction") -> ShortSignatures:
        """Return what is loaded, after loading the rest if wasted reads have cost as much."""
        if self._entry is None and not self._wasted_reads:
            return NONE_LOADED
        loaded = self._validated(transaction)
        missing = (
            transaction.state.next_number - loaded.stop
            if len(loaded.rows)
            else transaction.state.documents
        )
        if missing > 0 and self._wasted_reads * _LOADS_PER_READ > missing + 256:
            return self._load(transaction)
        return loaded

    def get_for_scan(self, transaction: "Transaction", query_count: int) -> ShortSignatures:
        """Like `get`. Loading costs a little more than one scan, so a single scan does not load."""
        self._wasted_reads += transaction.state.documents * query_count // (_LOADS_PER_READ + 1)
        return self.get(transaction)

    def count_wasted_reads(self, count: int) -> None:
        """Note that so many comparisons were of documents whose signatures ruled them out."""
        self._wasted_reads += count

    def _validated(self, transaction: "Transaction") -> ShortSignatures:
        entry, state = self._entry, transaction.state
        if entry is None or entry.removed > state.removed:
            return NONE_LOADED
        if entry.layout == state.layout:
            return entry.loaded
        if entry.settings_checksum == state.settings_checksum and _ends_as_stored(
            transaction, entry.loaded
        ):
            self._entry = entry._replace(layout=state.layout)
            return entry.loaded
        self.clear()
        return NONE_LOADED

    def _load(self, transaction: "Transaction") -> ShortSignatures:
        """Load as many of the documents as the budget allows, oldest first, and return them all."""
        loaded, entry, state = self._validated(transaction), self._entry, transaction.state
        if not transaction.sees_only_commits or loaded.stop >= state.next_number:
            return loaded
        num_hashes = transaction.settings.num_hashes
        row_bytes = num_hashes + extra_width(num_hashes) + 1
        max_rows = self._max_bytes // row_bytes
        if 2 * max_rows < state.documents:  # The memory then does more good holding postings.
            self.clear()
            self._wasted_reads = 0
            return NONE_LOADED
        if entry is None or entry.loaded is not loaded:
            oldest = documents.page(transaction, 0, documents.END, 1).numbers
            loaded = buffers = ShortSignatures.allocate(0, num_hashes, min(oldest, default=0))
        else:
            buffers = entry.buffers
        first = loaded.first
        size = min(state.next_number - first, max_rows)
        if size > len(buffers.rows):
            capacity = min(size + size // 8, max_rows)
            self._segments.reserve(capacity * row_bytes)
            buffers = ShortSignatures.allocate(capacity, num_hashes, first)
            for new, old in zip(buffers[:-1], loaded[:-1], strict=True):
                new[: len(old)] = old
        for numbers, page in signatures.scan(transaction, num_hashes, loaded.stop, first + size):
            rows = np.array(numbers) - first
            buffers.rows[rows], buffers.extra[rows] = shorten(page), extra_bits(page)
            buffers.can_match[rows] = ~transaction.sketcher.is_blank(page)
        loaded = buffers.take_first(size)
        self._entry = _Entry(loaded, buffers, state.settings_checksum, state.layout, state.removed)
        self._wasted_reads = 0
        return loaded


def _ends_as_stored(transaction: "Transaction", loaded: ShortSignatures) -> bool:
    """Compare the newest rows with the database, which may have been restored or made afresh."""
    start = max(loaded.stop - _ROWS_TO_COMPARE, loaded.first)
    for numbers, page in signatures.scan(transaction, loaded.rows.shape[1], start, loaded.stop):
        return np.array_equal(loaded.rows[np.array(numbers) - loaded.first], shorten(page))
    return False
