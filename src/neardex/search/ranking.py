"""Finding the stored documents that are like some queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neardex import metadata
from neardex.jit import I64, U32, U64
from neardex.results import Match
from neardex.search import kernels
from neardex.search.criteria import Criteria
from neardex.sketch import lsh
from neardex.store import documents, probing
from neardex.store.documents import Rows
from neardex.store.segments import Kind
from neardex.store.snapshot import Snapshot
from neardex.text.tokenizer import Ragged

_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)
_HITS_AT_ONCE = 2**19
_new = tuple.__new__  # Twice as fast as calling a named tuple's class.

Found = tuple[float, str, int, int, str]
"""The similarity negated, so that the best sorts first; then the id, number, digest, metadata."""


class Queries(NamedTuple):
    signatures: U32
    texts: Sequence[bytes]
    """Needed only for exact scores."""
    left_out: int = -1
    """The number of a document that is not to be found."""

    def part(self, start: int, stop: int | None) -> "Queries":
        return Queries(self.signatures[start:stop], self.texts[start:stop], self.left_out)


def as_match(found: Found, digest: int) -> Match:
    negated, id, _, stored, fields = found
    return _new(Match, (id, -negated, metadata.decode(fields), stored == digest))


def find(
    snapshot: Snapshot, queries: Queries, criteria: Criteria, whole: bool = True
) -> list[Sequence[Found]]:
    """For each query, the documents that meet `criteria`, best first.

    Unless `whole`, only the first queries are answered if all of them would find too much to hold.
    """
    try:
        return _find(snapshot, queries, criteria)
    except probing.TooManyHitsError:
        half = len(queries.signatures) // 2
        first = find(snapshot, queries.part(0, half), criteria, whole)
        return first + find(snapshot, queries.part(half, None), criteria) if whole else first


def _find(snapshot: Snapshot, queries: Queries, criteria: Criteria) -> list[Sequence[Found]]:
    sketcher, count = snapshot.sketcher, len(queries.signatures)
    size, passes, limit = sketcher.settings.num_hashes, criteria.passes, criteria.limit
    bar = criteria.bar(sketcher.settings)
    needed = np.array([bar.agreements] * count, np.int64)
    covered = sketcher.banding.covers(bar.threshold)
    shingles = sketcher.shingle_sets(queries.texts) if criteria.exact else None
    results: defaultdict[int, list[Found]] = defaultdict(list)
    held = 0

    signatures = queries.signatures
    pages = _colliding(snapshot, signatures) if covered else _scanned(snapshot, signatures, needed)
    for rows, hits in pages:
        numbers, ids, digests, _, _, fields, _ = rows
        places = np.array(numbers, np.int64)
        scored = _score(hits, places, snapshot.signatures(rows), signatures, needed)
        if passes:
            rejected = [row for row in set(scored[:, 1].tolist()) if not passes(fields[row])]
            scored = scored[~np.isin(scored[:, 1], rejected)] if rejected else scored
        listed: Iterator[tuple[int, int, float]]
        if shingles is None:
            which, where, agreeing = scored.T.tolist()
            listed = zip(which, where, [each / size for each in agreeing], strict=True)
        else:
            listed = _exactly(snapshot, numbers, shingles, scored, bar.threshold)
        for query, row, score in listed:
            if numbers[row] != queries.left_out:
                results[query].append((-score, ids[row], numbers[row], digests[row], fields[row]))
        held += len(scored)
        if limit is not None and held > 2 * limit * count + 1024:
            _trim(results, limit, None if criteria.exact else needed, size)
            held = sum(map(len, results.values()))
        if count > 1 and held > probing.MOST_HITS // 4:
            raise probing.TooManyHitsError
    _trim(results, limit, None, size)
    return [results.get(query, ()) for query in range(count)]


def _score(hits: U64, numbers: I64, stored: U32, queries: U32, needed: I64) -> I64:
    scored = np.empty((len(hits), 3), np.int64)
    return scored[: kernels.score_hits(hits, numbers, stored, queries, needed, scored)]


def _trim(
    results: dict[int, list[Found]], limit: int | None, needed: I64 | None, size: int
) -> None:
    """Sort and cut each list. A full one raises the bar for the documents still to come."""
    for query, found in results.items():
        if len(found) > 1:
            found.sort()
        if limit is not None and len(found) >= limit:
            del found[limit:]
            if found and needed is not None:
                needed[query] = round(-found[-1][0] * size)


def _colliding(snapshot: Snapshot, signatures: U32) -> Iterator[tuple[Rows, U64]]:
    """The documents that share a band with a query, and the hits on them."""
    keys = lsh.in_order(snapshot.sketcher.band_postings(signatures))
    return _with_rows(snapshot, probing.probe(snapshot, Kind.BANDS, keys, len(signatures)))


def _with_rows(snapshot: Snapshot, hits: U64) -> Iterator[tuple[Rows, U64]]:
    """Sorted hits with their documents, a few megabytes at a time."""
    step, pace = documents.FIRST_ROWS, None
    while len(hits):
        some = hits
        if len(hits) > step:
            some = hits[: hits.searchsorted(hits[step - 1] | lsh.OFFSET_MASK, "right")]
        numbers = list(dict.fromkeys((some >> _OFFSET_BITS).tolist()))
        rows = snapshot.by_number(numbers)
        yield rows, some
        if some is hits:
            return
        pace = pace or documents.Pace(documents.page_size(snapshot.sketcher.settings.num_hashes))
        pace.saw(len(rows.numbers) or len(numbers), rows.metadata_size)
        step, hits = pace.rows, hits[len(some) :]


def _scanned(snapshot: Snapshot, signatures: U32, needed: I64) -> Iterator[tuple[Rows, U64]]:
    """For a threshold that the bands do not cover: all documents that agree enough with a query."""
    queries = np.flatnonzero(~snapshot.sketcher.is_blank(signatures)).view(np.uint64)
    if not len(queries):
        return
    step = 16  # Small at first, so that a limit can raise the bar before much is held.
    for listed, stored in documents.scan_signatures(snapshot, signatures.shape[1]):
        numbers = np.array(listed, np.int64)
        solid = numbers[~snapshot.sketcher.is_blank(stored)].view(np.uint64) << _OFFSET_BITS
        while len(solid):
            hits, solid = (solid[:step, None] | queries).ravel(), solid[step:]
            step = min(2 * step, max(_HITS_AT_ONCE // len(queries), 16))
            which, where, _ = _score(hits, numbers, stored, signatures, needed).T
            agreeing = numbers[where] << lsh.OFFSET_BITS | which
            yield from _with_rows(snapshot, agreeing.view(np.uint64))


def _exactly(
    snapshot: Snapshot, numbers: Sequence[int], queries: Ragged, scored: I64, threshold: float
) -> Iterator[tuple[int, int, float]]:
    """Score candidates on their stored texts. `scored` is in order of row."""
    rows, firsts = np.unique(scored[:, 1], return_index=True)
    firsts = np.append(firsts, len(scored))
    for places, texts in snapshot.text_pages([numbers[row] for row in rows]):
        some, stored = rows[places], snapshot.sketcher.shingle_sets(texts)
        part = scored[firsts[places.start] : firsts[places.stop]]
        pairs = np.stack([part[:, 0], some.searchsorted(part[:, 1])], axis=1)
        scores = np.empty(len(pairs), np.float64)
        kernels.score_exactly(*queries, *stored, pairs, scores)
        for (query, row, _), score in zip(part.tolist(), scores.tolist(), strict=True):
            if score >= threshold:
                yield query, row, score
