"""The containment measure: the share of the shorter of two texts that lies in shared passages.

A pair is scored by an estimate from its fingerprints or, for exact scores, on the two texts. A
fingerprint stands for a run that is a little shorter than a passage, so a very short text can seem
contained in another because of one phrase. If the texts are at hand, such a match is therefore
confirmed on them.

The estimate forgives a few missing fingerprints between two shared runs. So a pair's *weight*, the
number of shared fingerprints plus that allowance for each run, sets a limit to its estimate. A
lookup adds the weights up, and passes over the documents that only share a footer or the like.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from neardex.jit import I64, U8, U32, U64
from neardex.search.candidates import NO_MORE, Queries
from neardex.search.criteria import Cutoff
from neardex.search.memory import Neighbours
from neardex.search.rank import Scores
from neardex.sketch import lsh, minhash, sorting, spans
from neardex.sketch.sketcher import Sketcher
from neardex.sketch.winnowing import Winnower
from neardex.store.documents import DocumentRows, verified
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged

_FEW_FINGERPRINTS = 32


class _Text:
    """One side of a comparison. Whatever is worked out about it serves all of its pairs."""

    def __init__(self, winnower: Winnower, fingerprints: bytes, read: Callable[[], bytes] | None):
        self.winnower, self.blob, self.read = winnower, fingerprints, read
        self.fingerprints = np.frombuffer(fingerprints, np.uint64)

    @functools.cached_property
    def table(self) -> U64:
        return minhash.shingle_table(self.fingerprints)

    @functools.cached_property
    def text(self) -> bytes:
        assert self.read is not None
        return self.read()

    @functools.cached_property
    def located(self) -> spans.LocatedText:
        return spans.LocatedText(self.winnower, self.text)


def _containment(a: _Text, b: _Text, cutoff: Cutoff) -> float:
    """Return the containment of two texts, given in either order, or 0 if it is too low."""
    if len(a.blob) == len(b.blob):
        shorter, longer = sorted((a, b), key=lambda each: each.fingerprints.tolist())
    else:
        shorter, longer = (a, b) if len(a.blob) < len(b.blob) else (b, a)
    score, count = 1.0, len(shorter.fingerprints)
    if a.blob != b.blob:
        (score,) = spans.estimate_coverages(
            Ragged.single(shorter.fingerprints), longer.table, a.winnower
        )
    may_match = count and score and score >= cutoff.min_estimate
    if may_match and a.read and (cutoff.exact or count < _FEW_FINGERPRINTS) and a.text != b.text:
        shorter, longer = sorted((a, b), key=lambda each: (each.located.total_weight, each.text))
        score = shorter.located.shared_with(longer.located)[0]
    return score if score >= cutoff.threshold else 0


def score(
    transaction: Transaction,
    queries: Queries,
    rows: DocumentRows,
    hits: U64,
    cutoff: Cutoff,
    min_agreements: I64,
) -> Scores:
    """Yield the containment of each hit that reaches the threshold."""
    winnower, has_texts = transaction.sketcher.winnower, transaction.settings.store_text
    fingerprints = transaction.fingerprints(rows.numbers)
    row_of = {number: row for row, number in enumerate(rows.numbers)}

    @functools.lru_cache(1)  # The hits on one document come together.
    def stored(row: int) -> _Text:
        verified(transaction, rows.take([row]))
        return _Text(winnower, fingerprints[row], lambda: transaction.texts([rows.numbers[row]])[0])

    for hit in hits.tolist():
        number, query = divmod(hit, 2**lsh.OFFSET_BITS)
        if number in row_of and min_agreements[query] < NO_MORE:
            if query not in queries.prepared:
                read = functools.partial(queries.texts.__getitem__, query) if has_texts else None
                queries.prepared[query] = _Text(winnower, queries.fingerprints[query], read)
            if found := _containment(queries.prepared[query], stored(row_of[number]), cutoff):
                yield query, row_of[number], found


class ContainmentMatcher:
    """Compares the documents of a batch with one another, as `MemoryMatcher` does for Jaccard."""

    def __init__(
        self,
        sketcher: Sketcher,
        signatures: U32,
        fingerprints: Sequence[bytes],
        texts: Sequence[bytes],
        cutoff: Cutoff,
    ) -> None:
        self._winnower, self._cutoff = sketcher.winnower, cutoff

        @functools.lru_cache(1024)
        def text_at(row: int) -> _Text:
            read = (
                functools.partial(texts.__getitem__, row) if sketcher.settings.store_text else None
            )
            return _Text(sketcher.winnower, fingerprints[row], read)

        self._text_at = text_at
        self._signatures, self._is_blank = signatures, sketcher.is_blank(signatures)
        self._fingerprints = Ragged.from_blobs(fingerprints)
        self._sizes = np.diff(self._fingerprints.bounds).tolist()
        # Nearly all fingerprints appear only once in a batch, and need not be remembered.
        self._repeated = set(sorting.repeats(np.sort(self._fingerprints.values)).tolist())
        self._kept_rows: dict[int | bytes, list[int]] = {}

    def earlier_kept_neighbours(self, always_yield: U8) -> Iterator[Neighbours]:
        """See `MemoryMatcher.earlier_kept_neighbours`."""
        for row, is_flagged in enumerate(always_yield.tolist()):
            keys = self._keys(row)
            scores = self._matches(row, keys) if keys else {}
            if scores or is_flagged:
                yield row, list(scores), list(scores.values())
            else:
                self._remember(row, keys)

    def keep(self, row: int) -> None:
        self._remember(row, self._keys(row))

    def _remember(self, row: int, keys: Sequence[int | bytes]) -> None:
        for key in set(keys):
            self._kept_rows.setdefault(key, []).append(row)

    def _keys(self, row: int) -> Sequence[int | bytes]:
        """Return a row's fingerprints if any is repeated, or its signature if it has none."""
        if self._sizes[row]:
            keys: list[int] = self._fingerprints.at(row).tolist()
            return [] if self._repeated.isdisjoint(keys) else keys
        return [] if self._is_blank[row] else [self._signatures[row].tobytes()]

    def _matches(self, row: int, keys: Sequence[int | bytes]) -> dict[int, float]:
        weights: Counter[int] = Counter()
        before: Sequence[int] = ()
        for key in keys:
            holders = self._kept_rows.get(key, ())
            weights.update(holders)
            for other in set(holders).difference(before):
                weights[other] += self._winnower.fingerprints_per_gap
            before = holders
        scores = {
            other: _containment(self._text_at(row), self._text_at(other), self._cutoff)
            for other, weight in weights.items()
            if weight >= self._cutoff.min_estimate * min(self._sizes[row], self._sizes[other])
        }
        return {other: score for other, score in scores.items() if score}
