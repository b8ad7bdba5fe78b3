"""Finding the stored documents that share runs of words with a text."""

import functools
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from neardex import metadata, validation
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import U64
from neardex.results import PassageMatch, PassageMatches
from neardex.search.criteria import require_passages
from neardex.search.filters import Filter, Where, parse_filter
from neardex.search.selection import find_passage_hits, require_partition
from neardex.sketch import lsh, minhash, sorting, spans, winnowing
from neardex.sketch.overlap import estimate_coverages
from neardex.sketch.winnowing import LocatedUnits, Shingles
from neardex.store import documents
from neardex.store.rows import DocumentRows
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text.ragged import Ragged

MAX_PER_PASSAGE = 500
_UNLIMITED = 2**62
_DOCUMENTS_AT_ONCE = 256
_KEYS_AT_ONCE = 2**22
_QUERIES_AT_ONCE = 64
_new_match = functools.partial(tuple.__new__, PassageMatch)  # It runs no Python code.


class PassageCriteria(NamedTuple):
    """The arguments of `Index.find_passages`, checked."""

    min_coverage: float
    limit: int | None
    filter: Filter | None
    max_per_passage: int

    @classmethod
    def from_arguments(
        cls,
        min_coverage: float,
        limit: int | None,
        where: Where | None,
        max_per_passage: int | None,
    ) -> "PassageCriteria":
        if max_per_passage is None:
            max_per_passage = _UNLIMITED
        return cls(
            validation.number("min_coverage", min_coverage, 1),
            None if limit is None else validation.integer("limit", limit, 0),
            parse_filter(where),
            validation.integer("max_per_passage", max_per_passage, 1, _UNLIMITED),
        )


def find_passages(
    transaction: Transaction, text: bytes, criteria: PassageCriteria
) -> PassageMatches[Id]:
    """Answer `Index.find_passages`."""
    require_passages(transaction.settings)
    require_partition(transaction.settings, criteria.filter)
    winnower, matches = transaction.sketcher.winnower, PassageMatches()
    query = winnower.locate(text)
    shingles = winnowing.shingles(Ragged.single(query.units), winnower.shingle_weight)
    pages, matches.capped = _find_candidates(transaction, shingles, criteria)
    # A posting keeps only 40 bits of a fingerprint, too few to accuse anyone of copying. So each
    # candidate is confirmed on its full fingerprints, and on its text if that is stored.
    confirm = _confirm_on_texts if transaction.settings.store_text else _confirm_on_fingerprints
    if pages:
        matches += confirm(transaction, query, shingles, pages, criteria.min_coverage)
    matches.sort(key=attrgetter("id"))
    matches.sort(key=attrgetter("coverage"), reverse=True)
    if criteria.limit is not None:
        del matches[criteria.limit :]
    return matches


def _confirm_on_fingerprints(
    transaction: Transaction,
    query: LocatedUnits,
    shingles: Shingles,
    pages: list[DocumentRows],
    min_coverage: float,
) -> Iterator[PassageMatch[Id]]:
    """Yield the candidates that cover enough of the query, with estimates of their own coverage."""
    table = minhash.shingle_table(shingles.hashes)
    for rows in pages:
        fingerprints = Ragged.from_blobs(transaction.fingerprints(rows.numbers))
        estimates = estimate_coverages(fingerprints, table, transaction.sketcher.winnower)
        shared = spans.fingerprint_spans(query, shingles, fingerprints)
        for row, (coverage, found) in shared.items():
            if coverage >= min_coverage:
                fields = metadata.decode(rows.metadata[row])
                yield _new_match((rows.ids[row], coverage, found, None, fields, estimates[row]))


def _confirm_on_texts(
    transaction: Transaction,
    query: LocatedUnits,
    shingles: Shingles,
    pages: list[DocumentRows],
    min_coverage: float,
) -> Iterator[PassageMatch[Id]]:
    """Yield the candidates that cover enough of the query, with the exact spans in both texts."""
    winnower = transaction.sketcher.winnower
    for rows in pages:
        fingerprints = Ragged.from_blobs(transaction.fingerprints(rows.numbers))
        for row, (_, rough) in spans.fingerprint_spans(query, shingles, fingerprints).items():
            source = winnower.locate(transaction.texts([rows.numbers[row]])[0])
            cropped = spans.crop_to_spans(query, rough)
            coverage, found = spans.shared_spans(cropped, source, winnower.run_weight)
            if found and coverage >= min_coverage:
                source_coverage, source_spans = spans.shared_spans(
                    source, cropped, winnower.run_weight
                )
                fields = metadata.decode(rows.metadata[row])
                yield PassageMatch(
                    rows.ids[row], coverage, found, source_spans, fields, source_coverage
                )


def find_passages_in_batches(
    session: Session, batches: Iterator[Batch], criteria: PassageCriteria
) -> Iterator[PassageMatches[Id]]:
    def find_each(texts: Iterable[bytes], transaction: Transaction) -> list[PassageMatches[Id]]:
        return [find_passages(transaction, text, criteria) for text in texts]

    for batch in batches:
        for start in range(0, len(batch.texts), _QUERIES_AT_ONCE):
            texts = batch.texts[start : start + _QUERIES_AT_ONCE]
            yield from session.run_read(functools.partial(find_each, texts))


def _find_candidates(
    transaction: Transaction, shingles: Shingles, criteria: PassageCriteria
) -> tuple[list[DocumentRows], bool]:
    """Return the documents that may hold one of the shingles, and whether the cap left any out."""
    keys = sorting.unique(winnowing.posting_keys(shingles.hashes[shingles.lengths > 0]))
    pages: list[DocumentRows] = []
    seen: set[int] = set()
    extra = 0
    while True:
        numbers, capped = _numbers_with_keys(
            transaction, keys, criteria.max_per_passage + extra, criteria.filter
        )
        unseen = sorted(numbers - seen)
        seen |= numbers
        for start in range(0, len(unseen), _DOCUMENTS_AT_ONCE):
            rows = transaction.read_candidates(unseen[start : start + _DOCUMENTS_AT_ONCE])
            pages.append(documents.verified(transaction, rows).filter(criteria.filter))
        # Documents that were removed or filtered out must not use up the cap, so raise it by as
        # many and look again.
        unusable = len(seen) - sum(len(rows.numbers) for rows in pages)
        if not capped or unusable <= extra:
            return pages, capped
        extra = 2 * unusable


def _numbers_with_keys(
    transaction: Transaction, keys: U64, cap: int, accepts: Filter | None
) -> tuple[set[int], bool]:
    """Return up to `cap` documents for each key, and whether any key had more."""
    numbers: set[int] = set()
    capped = False
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        part = keys[start : start + _KEYS_AT_ONCE]
        # Each key is a query of its own, so that each has its own quota.
        queries = part | np.arange(len(part), dtype=np.uint64)
        quotas = np.full(len(part), cap, np.int64)
        hits = find_passage_hits(transaction, queries, len(part), accepts, quotas)
        numbers.update(sorting.unique(hits >> np.uint64(lsh.OFFSET_BITS)).tolist())
        capped |= bool(quotas.min() < 0)
    return numbers, capped
