"""Working out the postings of documents from their sketches."""

from collections.abc import Sequence

import numpy as np

from neardex.jit import U64
from neardex.sketch import lsh, sorting, winnowing
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store.rows import DocumentRows
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged


def from_sketches(
    sketcher: Sketcher, kind: PostingKind, numbers: Sequence[int], sketches: Sketches, first: int
) -> U64:
    """Return the documents' sorted postings, with offsets that count from the number `first`."""
    offsets = (np.array(numbers, np.int64) - first).view(np.uint64)
    if sketches.partition_masks is not None:
        # The XOR that adds an offset then applies its mask too.
        offsets |= sketches.partition_masks
    if kind == PostingKind.PASSAGES:
        return winnowing.postings(Ragged.from_blobs(sketches.fingerprints or ()), offsets)
    postings = sketcher.band_postings(sketches.signatures)
    is_blank = postings[:, 0] == lsh.NO_POSTING
    postings &= lsh.KEY_MASK
    postings ^= offsets[:, None]
    postings[is_blank] = lsh.NO_POSTING
    return lsh.sort_postings(postings)


def from_rows(transaction: Transaction, kind: PostingKind, rows: DocumentRows, first: int) -> U64:
    """Like `from_sketches`, for documents that are already stored."""
    sketches = transaction.sketches(rows, with_fingerprints=kind == PostingKind.PASSAGES)
    return from_sketches(transaction.sketcher, kind, rows.numbers, sketches, first)


def pending_runs(transaction: Transaction, kind: PostingKind) -> tuple[U64, ...]:
    """Return the postings of the documents that are in no segment yet, as a few sorted arrays.

    Their offsets count from `state.first_pending`. Only documents new to the cache are read.
    """
    state = transaction.state

    def extend(known: tuple[U64, ...] | None, start: int) -> tuple[U64, ...]:
        runs, start = list(known or ()), max(start, state.first_pending)
        for rows in transaction.scan(start, state.next_number) if start < state.next_number else ():
            runs.append(from_rows(transaction, kind, rows, state.first_pending))
            # Each run is kept at least four times the size of the next, so there are only a few.
            while len(runs) > 1 and 4 * len(runs[-1]) > len(runs[-2]):
                runs[-2:] = [sorting.sort(np.concatenate(runs[-2:]))]
        return tuple(runs)

    return transaction.compute_incrementally(kind, state.layout, extend)
