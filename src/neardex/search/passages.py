"""Finding the stored documents that share runs of words with a text."""

import functools
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from neardex import metadata, validation
from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.jit import U64
from neardex.results import PassageMatch, PassageMatches
from neardex.search.candidates import masks_for
from neardex.search.criteria import Criteria, Where, require_passages
from neardex.sketch import lsh, minhash, sorting, winnowing
from neardex.sketch.winnowing import LocatedText, estimate_coverages
from neardex.store import documents, probe
from neardex.store.documents import DocumentRows
from neardex.store.postings import NONE
from neardex.store.segments import PostingKind
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text.encoding import Ragged

MAX_PER_PASSAGE = 500
_UNLIMITED = 2**62
_DOCUMENTS_AT_ONCE = 256
_UNITS_KEPT = 2**20
_QUERIES_AT_ONCE = 64
_new_match = functools.partial(tuple.__new__, PassageMatch)  # It runs no Python code.


def passage_criteria(
    min_coverage: float, limit: int | None, where: Where | None, max_per_passage: int | None
) -> Criteria:
    """Check the arguments of `Index.find_passages`."""
    min_coverage = validation.number("min_coverage", min_coverage, 1)
    criteria = Criteria.from_arguments(min_coverage, limit, where, False, "containment")
    most = _UNLIMITED if max_per_passage is None else max_per_passage
    return criteria._replace(per_passage=validation.integer("max_per_passage", most, 1, _UNLIMITED))


def find_passages(
    transaction: Transaction, texts: Sequence[bytes], criteria: Criteria
) -> list[PassageMatches[Id]]:
    """Answer `Index.find_passages` for each text."""
    require_passages(transaction.settings)
    masks, winnower = masks_for(transaction, criteria.filter), transaction.sketcher.winnower
    sources: dict[int, LocatedText] = {}
    results = []
    for text in texts:
        query, matches = LocatedText(winnower, text), PassageMatches[Id]()
        pages, matches.capped = _find_candidates(transaction, query, masks, criteria)
        # A posting keeps only 40 bits of a fingerprint, too few to accuse anyone of copying. So
        # each candidate is confirmed on its text, or on its full fingerprints if none is stored.
        for rows in pages:
            if transaction.settings.store_text:
                matches += _confirm_on_texts(transaction, query, rows, sources, criteria)
            else:
                matches += _confirm_on_fingerprints(transaction, query, rows, criteria)
        matches.sort(key=attrgetter("id"))
        matches.sort(key=attrgetter("coverage"), reverse=True)
        del matches[len(matches) if criteria.limit is None else criteria.limit :]
        results.append(matches)
    return results


def _confirm_on_fingerprints(
    transaction: Transaction, query: LocatedText, rows: DocumentRows, criteria: Criteria
) -> Iterator[PassageMatch[Id]]:
    """Yield the candidates that cover enough of the query, with estimates of their own coverage."""
    fingerprints = Ragged.from_blobs(transaction.fingerprints(rows.numbers))
    table = minhash.shingle_table(query.shingles.hashes)
    estimates = estimate_coverages(fingerprints, table, transaction.sketcher.winnower)
    for row, (coverage, found) in query.find(query.shingles, fingerprints).items():
        if coverage >= (criteria.threshold or 0):
            fields = metadata.decode(rows.metadata[row])
            yield _new_match((rows.ids[row], coverage, found, None, fields, estimates[row]))


def _confirm_on_texts(
    transaction: Transaction,
    query: LocatedText,
    rows: DocumentRows,
    known: dict[int, LocatedText],
    criteria: Criteria,
) -> Iterator[PassageMatch[Id]]:
    """Yield the candidates that cover enough of the query, with the exact spans in both texts.

    `known` keeps the stored texts by number, so that later queries need not tokenize them again.
    """

    def confirm(numbers: Sequence[int]) -> Iterator[PassageMatch[Id]]:
        hashes = [known[number].windows.hashes for number in numbers]
        windows = Ragged(np.concatenate([*hashes, NONE]), np.cumsum([0, *map(len, hashes)]))
        for at, (coverage, found) in query.find(query.windows, windows).items():
            if coverage >= (criteria.threshold or 0):
                row, (share, spans) = row_of[numbers[at]], known[numbers[at]].shared_with(query)
                fields = metadata.decode(rows.metadata[row])
                yield _new_match((rows.ids[row], coverage, found, spans, fields, share))

    row_of = {number: row for row, number in enumerate(rows.numbers)}
    unknown = [number for number in rows.numbers if number not in known]
    if len(unknown) < len(row_of):
        yield from confirm([number for number in rows.numbers if number in known])
    for page, texts in transaction.text_pages(unknown):
        if sum(len(each.units) for each in known.values()) > _UNITS_KEPT:
            known.clear()
        for number, text in zip(unknown[page], texts, strict=True):
            known[number] = LocatedText(transaction.sketcher.winnower, text)
        yield from confirm(unknown[page])


def find_passages_in_batches(
    session: Session, batches: Iterator[Batch], criteria: Criteria
) -> Iterator[PassageMatches[Id]]:
    for batch in batches:
        for start in range(0, len(batch.texts), _QUERIES_AT_ONCE):
            texts = batch.texts[start : start + _QUERIES_AT_ONCE]
            yield from session.read(find_passages, texts, criteria)


def _find_candidates(
    transaction: Transaction, query: LocatedText, masks: U64, criteria: Criteria
) -> tuple[list[DocumentRows], bool]:
    """Return the documents that may share a passage, and whether the cap has left any out."""
    keys = sorting.unique(winnowing.posting_keys(query.shingles.hashes))
    lookup = probe.Lookup(PostingKind.PASSAGES, keys, np.array([0, len(keys)]), masks=masks)
    pages: list[DocumentRows] = []
    seen: set[int] = set()
    extra = 0
    while True:
        lookup.quotas = np.full(len(keys), criteria.per_passage + extra, np.int64)
        hits, _ = probe.find_hits(transaction, lookup)
        unseen = sorted(set((hits >> np.uint64(lsh.OFFSET_BITS)).tolist()) - seen)
        seen.update(unseen)
        for start in range(0, len(unseen), _DOCUMENTS_AT_ONCE):
            rows = documents.by_number(transaction, unseen[start : start + _DOCUMENTS_AT_ONCE])
            pages.append(documents.verified(transaction, rows).filter(criteria.filter))
        # Documents that were removed or filtered out must not use up the cap, so raise it by as
        # many and look again.
        unusable = len(seen) - sum(len(rows.numbers) for rows in pages)
        if not (capped := bool((lookup.quotas < 0).any())) or unusable <= extra:
            return pages, capped
        extra = 2 * unusable
