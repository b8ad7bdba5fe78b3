"""Deduplicating a whole stream: ordering it by a `KeepRule`, and searching the reference."""

from collections.abc import Iterator

from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.ingest.reorder import in_input_order, in_preferred_order
from neardex.ingest.stream import OnError
from neardex.keep import KeepRule
from neardex.ops.dedup import Deduplicator
from neardex.ops.reference import Reference, open_reference
from neardex.ops.write import BulkWrite
from neardex.results import Verdict
from neardex.store.session import Session

KEEP_FIRST = KeepRule("first")


def deduplicate_stream(
    session: Session,
    batches: Iterator[Batch],
    deduplicator: Deduplicator,
    *,
    on_error: OnError | None,
    threads: int,
    rule: KeepRule = KEEP_FIRST,
    reference: Reference | None = None,
) -> Iterator[Verdict[Id]]:
    """Return an iterator that stores the documents to keep, and yields verdicts in input order."""
    bulk_write = BulkWrite(session, deduplicator.write_batch, on_error, threads)

    def verdicts(batches: Iterator[Batch]) -> Iterator[Verdict]:
        settings, cache_bytes = session.last_sketcher.settings, session.memory.cache.budget_bytes
        criteria = deduplicator.criteria
        # Another process may rebuild a lasting index, and the texts must then be signed again.
        may_sign_again = not session.database.is_temporary or isinstance(reference, Session)
        keep_texts = may_sign_again or criteria.needs_texts or settings.store_text
        with open_reference(reference, settings, criteria, cache_bytes, threads) as search:
            yield from bulk_write.run(batches, search, keep_texts)

    if rule == KEEP_FIRST:
        return verdicts(batches)
    return in_input_order(verdicts(in_preferred_order(batches, rule)))
