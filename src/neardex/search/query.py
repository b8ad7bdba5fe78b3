"""Answering a query: find the candidates, score them, filter them, and put them in order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from neardex import metadata
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import Pipeline
from neardex.jit import U64
from neardex.results import Match
from neardex.search import candidates, containment
from neardex.search.candidates import Ranking, ScoredDocument
from neardex.search.criteria import Criteria
from neardex.search.scan import scan_for_hits
from neardex.search.self_join import group_copies
from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS
from neardex.sketch.sketcher import Signer
from neardex.store import documents, find, probe
from neardex.store.segments import PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding

Matches = Sequence[ScoredDocument]
_BANDS = PostingKind.BANDS
_TRIAL_QUERIES = 64


def query_text(transaction: Transaction, text: bytes, criteria: Criteria) -> list[Match[Id]]:
    """Answer `Index.query`."""
    sketcher = transaction.sketcher
    signer = sketcher.sign_one(text)
    found = find_for_one(transaction, text, signer, criteria)
    sketcher.spare_signers.append(signer)
    return candidates.as_matches(found, encoding.digest(text)) if found else []


def find_for_one(
    transaction: Transaction, text: bytes, signer: Signer, criteria: Criteria
) -> Matches:
    """Like `find_matches` for one signed text, but with no arrays if it has only a few hits."""
    settings, accepts = transaction.settings, criteria.filter
    _, needed, exact, bands_suffice = cutoff = criteria.cutoff(settings)
    hits, crowded = None, signer.flag if criteria.sample_crowds else probe.NO_FLAGS
    if bands_suffice and not exact and criteria.measure == "jaccard":
        lookup = probe.Lookup(_BANDS, signer.keys, signer.bounds, needed, signer.signatures)
        lookup.crowded = crowded
        if settings.partition_by:
            lookup.masks = candidates.masks_for(transaction, accepts)
        hits, _ = probe.find_hits(transaction, lookup)
    if hits is None or len(hits) > candidates.FEW_HITS or signer.flag.item():
        queries = Batch(signatures=signer.signatures, texts=[text])
        if criteria.needs_fingerprints:
            queries.fingerprints = transaction.sketcher.fingerprints([text])
        if hits is None or signer.flag.item():
            signer.flag[0] = False
            return find_matches(transaction, queries, criteria)[0]
        hits = candidates.narrow(transaction, queries, sorting.unique(hits), criteria)
        return Ranking(transaction, queries, criteria, cutoff).of([hits], candidates.score)[0]
    if not len(hits):
        return ()
    found, numbers = [], list({hit >> OFFSET_BITS for hit in hits.tolist()})
    for row in transaction.fetch_by_number("documents", numbers):
        number, id, digest, _, _, fields, signature = row
        if documents.is_damaged(*row):
            raise documents.damage_error(transaction, id)
        agreements = signer.agreements(signature)
        if agreements >= needed and (not accepts or accepts(fields)):
            id, similarity = transaction.id_type.from_text(id), agreements / settings.num_hashes
            found.append(ScoredDocument(similarity, id, number, digest, fields))
    if len(found) > 1:
        candidates.sort_best_first(found)
    return found[: criteria.limit]


def find_matches(transaction: Transaction, queries: Batch, criteria: Criteria) -> list[Matches]:
    """Return the documents that meet `criteria`, best first, for each of the first few queries.

    That is all of the queries, unless they match more than fits in memory. It is at least one.
    """
    cutoff = criteria.cutoff(transaction.settings)
    ranking = Ranking(transaction, queries, criteria, cutoff)
    is_containment = criteria.measure == "containment"
    crowded = np.zeros(len(queries), np.uint8) if criteria.sample_crowds else probe.NO_FLAGS
    parts: Iterable[U64]
    if cutoff.bands_suffice or is_containment:
        hits, count = candidates.look_up(transaction, queries, criteria, cutoff, crowded)
        ranking.keep_first(count)
        parts = [candidates.narrow(transaction, queries, hits, criteria)]
    else:
        parts = scan_for_hits(transaction, queries, criteria, ranking.min_agreements)
    results = ranking.of(parts, containment.score if is_containment else candidates.score)

    def search_again(rows: list[int], **changes: Any) -> None:
        found = find_all(transaction, queries.take(rows), criteria._replace(**changes))
        for row, matches in zip(rows, found, strict=True):
            results[row] = matches

    # A sample can prove that there are matches, but not that there are none.
    sampled = crowded[: len(results)].nonzero()[0].tolist()
    if unproven := [row for row in sampled if len(results[row]) != criteria.limit]:
        search_again(unproven, sample_crowds=False)
    # A text that is shorter than a passage still matches its copies.
    if is_containment and not all(fingerprints := queries.fingerprints[: len(results)]):
        short = [row for row, each in enumerate(fingerprints) if not each]
        search_again(short, measure="jaccard", threshold=1.0)
    return results


def _find_for_distinct(
    transaction: Transaction, queries: Batch, criteria: Criteria
) -> list[Matches]:
    """Like `find_matches`, but identical queries share one search."""
    columns = [each for each in (queries.texts, queries.fingerprints, queries.partitions) if each]
    groups = group_copies(queries.signatures, lambda row: tuple(each[row] for each in columns))
    if not groups:
        return find_matches(transaction, queries, criteria)
    first_copy = {row: first for first, rows in groups.items() for row in rows[1:]}
    distinct = [row for row in range(len(queries)) if row not in first_copy]
    results = find_matches(transaction, queries.take(distinct), criteria)
    found = dict(zip(distinct, results, strict=False))
    count = distinct[len(found)] if len(found) < len(distinct) else len(queries)
    return [found[first_copy.get(row, row)] for row in range(count)]


def find_all(transaction: Transaction, queries: Batch, criteria: Criteria) -> list[Matches]:
    """Return the matches of every query."""
    results: list[Matches] = []
    step = len(queries)
    if step > 16 * _TRIAL_QUERIES:  # A search that loads a screen starts again, so let it be small.
        results = find_all(transaction, queries.take(range(_TRIAL_QUERIES)), criteria)
    while len(results) < len(queries):
        part = queries.take(range(len(results), min(len(results) + step, len(queries))))
        found = _find_for_distinct(transaction, part, criteria)
        results += found
        step = 2 * len(found)
    return results


def query_id(transaction: Transaction, id: Id, criteria: Criteria) -> list[Match[Id]]:
    """Answer `Index.similar_to`."""
    rows, settings, limit = find.require_id(transaction, id), transaction.settings, criteria.limit
    criteria.cutoff(settings)
    queries = Batch(signatures=transaction.signatures(rows))
    if criteria.needs_texts and settings.store_text:
        queries.texts = transaction.texts(rows.numbers)
    if criteria.needs_fingerprints:
        queries.fingerprints = transaction.fingerprints(rows.numbers)
    queries.partitions = metadata.partitions_of(settings.partition_by, rows.metadata)
    # The document will find itself, so ask for one more.
    with_itself = criteria if limit is None else criteria._replace(limit=limit + 1)
    (found,) = find_matches(transaction, queries, with_itself)
    return candidates.as_matches([each for each in found if each.id != id][:limit], rows.digests[0])


def search_batch(transaction: Transaction, batch: Batch, criteria: Criteria) -> list[Matches]:
    """Return the matches of each document of a signed batch, within its own partition."""
    queries = _queries_in(batch, criteria)
    queries.partitions = metadata.partitions_of(transaction.settings.partition_by, batch.metadata)
    return find_all(transaction, queries, criteria)


def _queries_in(batch: Batch, criteria: Criteria) -> Batch:
    """Leave out what the search does not look at, so that more queries count as identical."""
    texts = batch.require_texts() if criteria.needs_texts else ()
    fingerprints = batch.fingerprints if criteria.needs_fingerprints else ()
    return Batch(signatures=batch.signatures, texts=texts, fingerprints=fingerprints)


def query_batches(
    session: Session, batches: Iterator[Batch], criteria: Criteria, threads: int
) -> Iterator[list[Match[Id]]]:
    """Answer `Index.query_many`. It has the stages of a bulk write, with lookups as the last."""
    database, sketcher = session.database, session.last_sketcher
    may_read_ahead = not (database.has_one_connection or database.engine or session.in_block)

    def sign(batch: Batch) -> Batch:
        return batch.sign(sketcher, criteria.needs_fingerprints)

    def find_next(transaction: Transaction, batch: Batch) -> list[Matches]:
        transaction.refresh()  # Starting again would cost more than this does.
        # This signs the batch again only if another process has changed the settings.
        signed = batch.sign(transaction.sketcher, criteria.needs_fingerprints)
        return _find_for_distinct(transaction, _queries_in(signed, criteria), criteria)

    def start(batch: Batch) -> tuple[Batch, list[Matches]]:
        return batch, session.read(find_next, batch) if may_read_ahead and len(batch) else []

    with Pipeline(batches, threads) as stages:
        joined = stages.join(stages.sign(sign))
        for batch, results in stages.write(start, joined, lambda: not may_read_ahead, True):
            rows, results = range(len(batch)), [] if session.in_block else results
            while True:
                for found, digest in zip(results, batch.digests[rows.start :], strict=False):
                    yield candidates.as_matches(found, digest) if found else []
                if not (rows := rows[len(results) :]):
                    break
                results = session.read(find_next, batch.take(rows[: 2 * len(results) or None]))
