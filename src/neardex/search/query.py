"""One query, and streams of them, each answered from a fresh snapshot."""

from collections.abc import Iterator

from neardex import validation
from neardex.errors import UnknownIdError
from neardex.ingest import collect as intake
from neardex.ingest.pipeline import Signed
from neardex.results import Match
from neardex.search import ranking
from neardex.search.criteria import Criteria
from neardex.search.ranking import Queries, as_match
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store


def by_text(snapshot: Snapshot, encoded: bytes, criteria: Criteria) -> list[Match]:
    """The documents like one text, best first."""
    queries = Queries(snapshot.sketcher.sign([encoded]).signatures, [encoded])
    (found,) = ranking.find(snapshot, queries, criteria)
    digest = intake.digest(encoded) if found else 0
    return [as_match(each, digest) for each in found]


def by_id(snapshot: Snapshot, id: str, criteria: Criteria) -> list[Match]:
    rows = documents.by_id(snapshot, [id])
    if not rows.numbers:
        raise UnknownIdError(
            f"{snapshot.database.name} has no document {validation.short_repr(id)}."
        )
    criteria.bar(snapshot.sketcher.settings)
    texts = snapshot.texts(rows.numbers) if criteria.exact else []
    queries = Queries(snapshot.signatures(rows), texts, left_out=rows.numbers[0])
    (found,) = ranking.find(snapshot, queries, criteria)
    return [as_match(each, rows.digests[0]) for each in found]


def by_texts(store: Store, groups: Iterator[Signed], criteria: Criteria) -> Iterator[list[Match]]:
    for signed in groups:
        texts = signed.batch.texts
        digests, done, step = signed.digests(), 0, len(texts)
        while done < len(texts):
            with store.reading() as snapshot:
                signatures = signed.under(snapshot.sketcher, Sketcher.sign).signatures
                queries = Queries(signatures, texts).part(done, done + step)
                results = ranking.find(snapshot, queries, criteria, whole=False)
            for found, digest in zip(results, digests[done:], strict=False):
                yield [as_match(each, digest) for each in found] if found else []
            done, step = done + len(results), len(results)
