"""Deduplicating a corpus with no index to keep."""

from collections.abc import Iterator
from typing import Unpack

from neardex import validation
from neardex.db.sqlite import TEMPORARY, SQLite
from neardex.ingest import collect as intake
from neardex.ingest import pipeline
from neardex.ingest.collect import Documents, OnError
from neardex.ops import dedup as sifting
from neardex.results import Verdict
from neardex.search.criteria import Criteria
from neardex.settings import Options, Settings, checked
from neardex.sketch.sketcher import Sketcher
from neardex.store.store import Store

CACHE_BYTES = 400 * 2**20


def dedup(
    documents: Documents,
    *,
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict]:
    """A verdict for each document: the first of each set of near-copies is kept.

    Ids are only labels here, and may repeat. The kept documents' signatures go to a temporary
    file, which is gone when the iterator is, however the process ends.
    """
    criteria = Criteria.of(None, None, None, exact)
    chosen = Settings.of({**checked(settings), "store_text": criteria.exact, "passages": False})
    items = validation.iterable("documents", documents, "(id, text) pairs")
    crew = pipeline.thread_count(threads)
    database = SQLite(TEMPORARY, timeout=0, read_only=False)
    store = Store(database, "neardex_", validation.integer("cache_bytes", cache_bytes, 0))

    def verdicts() -> Iterator[Verdict]:
        try:
            store.open(chosen.as_dict(), create=True)
            batches = intake.batches(items, on_error, queries=False)
            groups = pipeline.signed(batches, store.last_sketcher, Sketcher.sketch, crew)
            sifter = sifting.Sifter(store, criteria, rerunnable=True, labels=True)
            for some, _ in sifter.results(groups, None):
                yield from some
        finally:
            store.close()

    return verdicts()
