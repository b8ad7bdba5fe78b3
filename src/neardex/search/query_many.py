"""Searching for many queries at once, in parts that are small enough to fit in memory."""

import functools
from collections.abc import Iterator, Sequence

from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import sign_batches
from neardex.ingest.workers import WorkerPool
from neardex.results import Match
from neardex.search.copies import group_copies
from neardex.search.criteria import Criteria
from neardex.search.query import Queries, find_matches
from neardex.search.rank import ScoredDocument
from neardex.store.probe import TooManyHitsError
from neardex.store.session import Session
from neardex.store.transaction import Transaction

_TRIAL_ROWS = 16


def query_batches(
    session: Session, batches: Iterator[Batch], criteria: Criteria, threads: int
) -> Iterator[list[Match[Id]]]:
    """Answer `Index.query_many`. Later batches are signed while earlier ones are looked up."""
    sketcher = session.store.last_sketcher
    sign = functools.partial(
        Batch.sign, sketcher=sketcher, with_fingerprints=criteria.needs_fingerprints
    )
    with WorkerPool(threads, sign) as workers:
        for batch in sign_batches(batches, workers, sketcher.settings.num_hashes):
            yield from _query_batch(session, batch, criteria)


def _query_batch(session: Session, batch: Batch, criteria: Criteria) -> Iterator[list[Match[Id]]]:
    start, step = 0, len(batch)

    def find_next(transaction: Transaction) -> list[Sequence[ScoredDocument]]:
        nonlocal batch
        # This signs the batch again only if another process has changed the settings.
        batch = batch.sign(transaction.sketcher, with_fingerprints=criteria.needs_fingerprints)
        queries = _queries_in(batch, criteria).take_slice(start, start + step)
        return _find_for_first(transaction, queries, criteria)

    while start < len(batch):
        results = session.run_read(find_next)
        for found, digest in zip(results, batch.digests[start:], strict=False):
            yield [document.as_match(digest) for document in found] if found else []
        start, step = start + len(results), len(results)


def search_batch(
    transaction: Transaction, batch: Batch, criteria: Criteria
) -> list[Sequence[ScoredDocument]]:
    """Return the stored documents that each document of a signed batch matches."""
    queries = _queries_in(batch, criteria)
    if len(batch) < 16 * _TRIAL_ROWS:
        return _find_for_all(transaction, queries, criteria)
    # A few rows go first. If they read many candidates that do not match, the cache loads short
    # signatures, and these screen the candidates of all the other rows.
    trial, rest = queries.take_slice(0, _TRIAL_ROWS), queries.take_slice(_TRIAL_ROWS)
    found = _find_for_all(transaction, trial, criteria)
    return found + _find_for_all(transaction, rest, criteria)


def _queries_in(batch: Batch, criteria: Criteria) -> Queries:
    """Use the documents of a signed batch as queries."""
    texts = batch.require_texts() if criteria.needs_texts else ()
    sketches = batch.require_sketches()
    return Queries(sketches.signatures, texts, sketches.fingerprints or ())


def _find_for_all(
    transaction: Transaction, queries: Queries, criteria: Criteria
) -> list[Sequence[ScoredDocument]]:
    """Like `find_matches`, for any number of queries. Identical ones share one search."""
    count, columns = len(queries.signatures), (queries.texts, queries.fingerprints)
    groups = group_copies(queries.signatures, lambda row: tuple(c[row] for c in columns if c))
    first_copy = {row: first for first, rows in groups.items() for row in rows[1:]}
    if first_copy:
        queries = queries.take([row for row in range(count) if row not in first_copy])
    found: list[Sequence[ScoredDocument]] = []
    step = count
    while len(found) < len(queries.signatures):
        part = queries.take_slice(len(found), len(found) + step)
        results = _find_for_first(transaction, part, criteria)
        found, step = found + results, len(results)
    if not first_copy:
        return found
    distinct, found = iter(found), []
    for row in range(count):
        found.append(found[first_copy[row]] if row in first_copy else next(distinct))
    return found


def _find_for_first(
    transaction: Transaction, queries: Queries, criteria: Criteria
) -> list[Sequence[ScoredDocument]]:
    """Like `find_matches`, but for only as many of the first queries as fit in memory together."""
    while True:
        try:
            return find_matches(transaction, queries, criteria)
        except TooManyHitsError:
            queries = queries.take_slice(0, len(queries.signatures) // 2)
