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
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from xxhash import xxh3_64_digest

from neardex.ingest.batch import Batch
from neardex.jit import I64, U8, U64
from neardex.search.candidates import CONTAINMENT_CROWD, NO_MORE, Scores, fingerprint_lookup
from neardex.search.criteria import Cutoff
from neardex.search.self_join import Neighbours, partition_masks
from neardex.sketch import lsh, minhash, sorting, winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sketch.winnowing import Winnower
from neardex.store import probe
from neardex.store.documents import DocumentRows, verified
from neardex.store.transaction import Transaction
from neardex.text.encoding import Ragged

_FEW_FINGERPRINTS = 32
_HITS_AT_ONCE = 2**15  # The hits in a crowd grow with the square of its size.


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
    def located(self) -> winnowing.LocatedText:
        return winnowing.LocatedText(self.winnower, self.text)


def _containment(a: _Text, b: _Text, cutoff: Cutoff) -> float:
    """Return the containment of two texts, given in either order, or 0 if it is too low."""
    if len(a.blob) == len(b.blob):
        shorter, longer = sorted((a, b), key=lambda each: each.fingerprints.tolist())
    else:
        shorter, longer = (a, b) if len(a.blob) < len(b.blob) else (b, a)
    score, count = 1.0, len(shorter.fingerprints)
    if a.blob != b.blob:
        (score,) = winnowing.estimate_coverages(
            Ragged.single(shorter.fingerprints), longer.table, a.winnower
        )
    may_match = count and score and score >= cutoff.min_estimate
    if may_match and a.read and (cutoff.exact or count < _FEW_FINGERPRINTS) and a.text != b.text:
        shorter, longer = sorted((a, b), key=lambda each: (each.located.total_weight, each.text))
        score = shorter.located.shared_with(longer.located)[0]
    return score if score >= cutoff.threshold else 0


def score(
    transaction: Transaction,
    queries: Batch,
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
    """Compares the documents of a batch with one another, as `Matcher` does for Jaccard.

    It probes the batch's own postings, and so may cover only the first `size` rows of a crowd.
    """

    def __init__(
        self, sketcher: Sketcher, batch: Batch, cutoff: Cutoff, partitions: Sequence[Hashable]
    ) -> None:
        signatures, blobs = batch.signatures, batch.fingerprints
        has_texts = sketcher.settings.store_text

        @functools.lru_cache(1024)
        def text_at(row: int) -> _Text:
            read = functools.partial(batch.texts.__getitem__, row)
            return _Text(sketcher.winnower, blobs[row], read if has_texts else None)

        # A text that is too short for fingerprints matches its copies, by a hash of its signature.
        stand_ins = (
            b"" if is_blank else xxh3_64_digest(each)
            for each, is_blank in zip(signatures, sketcher.is_blank(signatures), strict=True)
        )
        fingerprints = Ragged.from_blobs([a or b for a, b in zip(blobs, stand_ins, strict=True)])
        masks = partition_masks(partitions or [None] * len(batch))
        run = winnowing.postings(fingerprints, masks | np.arange(len(batch), dtype=np.uint64))
        lookup = fingerprint_lookup(sketcher, fingerprints, cutoff)
        lookup.keep_to_partitions(masks)
        lookup.max_hits = _HITS_AT_ONCE + 4 * len(batch)
        hits, self.size = probe.find_hits_in_run(run, len(batch), lookup)
        others, rows = np.divmod(sorting.unique(hits).view(np.int64), 2**lsh.OFFSET_BITS)
        order = np.argsort(rows[others < rows], kind="stable")
        self._others = others[others < rows][order]
        self._bounds = rows[others < rows][order].searchsorted(np.arange(self.size + 1))
        self._text_at, self._cutoff, self._is_kept = text_at, cutoff, np.zeros(len(batch), np.bool_)

    def earlier_kept_neighbours(self, always_yield: U8, may_keep: bool) -> Iterator[Neighbours]:
        """See `Matcher.earlier_kept_neighbours`. In a crowd, only the newest few are listed."""
        for row, (start, stop) in enumerate(itertools.pairwise(self._bounds.tolist())):
            matches = []
            if start < stop:
                others = self._others[start:stop][self._is_kept[self._others[start:stop]]].tolist()
                limit = probe.SAMPLE if len(others) > CONTAINMENT_CROWD else None
                score = functools.partial(_containment, self._text_at(row), cutoff=self._cutoff)
                scores = ((each, score(self._text_at(each))) for each in reversed(others))
                matches = list(itertools.islice(filter(operator.itemgetter(1), scores), limit))
            if matches or always_yield[row]:
                yield row, [other for other, _ in matches], [score for _, score in matches]
            else:
                self.keep(row)

    def keep(self, row: int) -> None:
        self._is_kept[row] = True
