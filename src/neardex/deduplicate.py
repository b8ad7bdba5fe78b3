"""`neardex.dedup`: deduplicating a corpus through a temporary index."""

from collections.abc import Iterator
from typing import Unpack

from neardex import validation
from neardex.db.location import table_prefix
from neardex.db.sqlite import TEMPORARY, SQLite
from neardex.ids import ID_TYPES
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Documents, OnError
from neardex.ingest.workers import thread_count
from neardex.ops.dedup import Deduplicator
from neardex.ops.write import BulkWrite
from neardex.results import IdT, Verdict
from neardex.search.criteria import Criteria, Measure
from neardex.settings import Options, Settings, check_options
from neardex.store.open import open_store
from neardex.store.session import Session

CACHE_BYTES = 400 * 2**20


def dedup(
    documents: Documents[IdT],
    *,
    measure: Measure = "jaccard",
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict[IdT]]:
    """Keep the first of each set of near-duplicates, and say what became of each document.

    The signatures of the kept documents go into a temporary file, which disappears when the
    iterator does, however the process ends.

    Args:
        documents: An iterable of `(id, text)` or `(id, text, metadata)`. Ids may repeat.
        measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of the
            shorter text that lies in shared passages.
        exact: Decide by the true similarity instead of the estimate.
        on_error: A function to call with the error of each bad document, which gets no verdict.
        cache_bytes: The most memory to use for caching band keys.
        threads: The number of threads. Defaults to the number of cores, up to 4.
        **settings: Settings as for `Index`, such as `threshold=0.8`.

    Returns:
        An iterator of verdicts, in order. A dropped document names its earliest kept match.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, and for the first bad document
            unless `on_error` is given.
    """
    criteria = Criteria.from_arguments(None, None, None, exact, measure)
    fixed = {"store_text": criteria.exact, "passages": criteria.needs_fingerprints}
    chosen = Settings.from_options(check_options(settings) | fixed)
    options = chosen.as_dict() | {"id_type": "str"}  # Each is stored with its position in front.
    cache_bytes, threads = validation.integer("cache_bytes", cache_bytes, 0), thread_count(threads)
    batches = collect_documents(
        documents, on_error, None, chosen, None if criteria.needs_texts else chosen.num_hashes
    )

    def verdicts() -> Iterator[Verdict[IdT]]:
        database = SQLite(TEMPORARY, table_prefix(None), timeout=0, read_only=False)
        store = open_store(database, options, create=True, cache_bytes=cache_bytes)
        try:
            write_batch = Deduplicator(
                criteria, repeatable=True, repeating_ids=ID_TYPES[chosen.id_type]
            ).write_batch
            yield from BulkWrite(Session(store), write_batch, on_error, threads).run(batches)
        finally:
            store.close()

    return verdicts()
