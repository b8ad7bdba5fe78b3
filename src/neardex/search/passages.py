"""Finding the stored documents that share runs of words with a text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neardex import metadata, validation
from neardex.errors import SettingsError
from neardex.ingest.collect import Batch
from neardex.jit import U64
from neardex.results import PassageMatch, PassageMatches
from neardex.search import filters
from neardex.search.filters import Filter, Where
from neardex.sketch import lsh, sorting, spans, winnowing
from neardex.store import probing
from neardex.store.documents import Rows
from neardex.store.segments import Kind
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store
from neardex.text.tokenizer import Ragged

MAX_PER_PASSAGE = 500
_DOCUMENTS_AT_ONCE = 256
_KEYS_AT_ONCE = 2**22
_QUERIES_AT_ONCE = 64


class PassageCriteria(NamedTuple):
    min_coverage: float
    limit: int | None
    passes: Filter | None
    max_per_passage: int | None

    @classmethod
    def of(
        cls, min_coverage: float, limit: int | None, where: Where | None, most: int | None
    ) -> "PassageCriteria":
        return cls(
            validation.number("min_coverage", min_coverage, 1),
            None if limit is None else validation.integer("limit", limit, 0),
            filters.parse(where),
            None if most is None else validation.integer("max_per_passage", most, 1, 2**62),
        )


def require_passages(snapshot: Snapshot) -> None:
    settings = snapshot.sketcher.settings
    if not settings.passages:
        remedy = (
            "Turn them on with rebuild(passages=True) (`neardex rebuild --passages`)."
            if settings.store_text
            else "Create one with passages=True (--passages), and add the documents to that."
        )
        raise SettingsError(f"{snapshot.database.name} does not index passages. {remedy}")


def find(snapshot: Snapshot, encoded: bytes, criteria: PassageCriteria) -> PassageMatches:
    require_passages(snapshot)
    winnower, matches = snapshot.sketcher.winnower, PassageMatches()
    text = winnower.locate(encoded)
    shingles = winnowing.shingles(winnowing.alone(text.units), winnower.span)
    candidates, matches.capped = _candidates(snapshot, shingles, criteria)
    for rows in candidates:
        # A posting has 40 bits of a fingerprint, too few to accuse anyone. These have all 64.
        fingerprints = Ragged.from_blobs(snapshot.fingerprints(rows.numbers))
        for i, (coverage, found) in spans.under_fingerprints(text, shingles, fingerprints).items():
            source_spans = None
            if snapshot.sketcher.settings.store_text:
                source = winnower.locate(snapshot.texts([rows.numbers[i]])[0])
                near = spans.around(text, found)
                coverage, found = spans.shared(near, source, winnower.run)
                if found:
                    source_spans = spans.shared(source, near, winnower.run)[1]
            if found and coverage >= criteria.min_coverage:
                fields = metadata.decode(rows.metadata[i])
                matches.append(PassageMatch(rows.ids[i], coverage, found, source_spans, fields))
    matches.sort(key=lambda match: (-match.coverage, match.id))
    del matches[len(matches) if criteria.limit is None else criteria.limit :]
    return matches


def find_in_batches(
    store: Store, batches: Iterator[Batch], criteria: PassageCriteria
) -> Iterator[PassageMatches]:
    for batch in batches:
        for start in range(0, len(batch.texts), _QUERIES_AT_ONCE):
            with store.reading() as snapshot:
                some = batch.texts[start : start + _QUERIES_AT_ONCE]
                results = [find(snapshot, encoded, criteria) for encoded in some]
            yield from results


def _candidates(
    snapshot: Snapshot, shingles: winnowing.Shingles, criteria: PassageCriteria
) -> tuple[list[Rows], bool]:
    """The documents that may hold one of the shingles, and whether the cap left any out."""
    keys = sorting.distinct(winnowing.keys_of(shingles.hashes[shingles.lengths > 0]))
    most = criteria.max_per_passage or 2**62
    pages: list[Rows] = []
    seen: set[int] = set()
    spare = 0
    while True:
        numbers, capped = _holders(snapshot, keys, most + spare)
        fresh = sorted(numbers - seen)
        seen |= numbers
        for start in range(0, len(fresh), _DOCUMENTS_AT_ONCE):
            rows = snapshot.by_number(fresh[start : start + _DOCUMENTS_AT_ONCE])
            pages.append(rows.passing(criteria.passes))
        # Documents that are removed, or filtered out, must not use up the cap.
        wasted = len(seen) - sum(len(rows.numbers) for rows in pages)
        if not capped or wasted <= spare:
            return pages, capped
        spare = 2 * wasted


def _holders(snapshot: Snapshot, keys: U64, most: int) -> tuple[set[int], bool]:
    numbers: set[int] = set()
    capped = False
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[start : start + _KEYS_AT_ONCE]
        left = np.full(len(some), most, np.int64)
        numbered = some | np.arange(len(some), dtype=np.uint64)
        hits = probing.probe(snapshot, Kind.PASSAGES, numbered, len(some), left)
        numbers.update(sorting.distinct(hits >> np.uint64(lsh.OFFSET_BITS)).tolist())
        capped |= bool(left.min() < 0)
    return numbers, capped
