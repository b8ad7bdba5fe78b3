"""Deduplicating a corpus that no one process holds."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Unpack

import numpy as np

from neardex.dask import cluster, keeping, shuffle, streaming
from neardex.dask.chunks import Chunks
from neardex.dask.cluster import Bag, Client
from neardex.dask.corpus import Collection, Columns, Corpus, Marks
from neardex.dask.sheets import Sheet
from neardex.dask.shuffle import Plan
from neardex.ingest.collect import Documents, OnError
from neardex.results import Verdict
from neardex.settings import Options


class Deduplicated(NamedTuple):
    kept: Collection
    """The kept records, whole and in order, in a collection of the input's kind."""
    dropped: Bag
    """A `Verdict` for each dropped record, with the earliest kept one that it matches."""


def dedup(
    documents: Collection,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    metadata: str | Iterable[str] = (),
    **settings: Unpack[Options],
) -> Deduplicated:
    """Keep the records of a bag or a dataframe that `neardex.dedup` would keep.

    The comparing is done by the time this returns. Computing `kept` reads `documents` again.
    """
    plan, client = Plan.of(settings, exact), cluster.chosen(client)
    corpus = Corpus(documents, Columns.of(id, text, metadata))
    with cluster.reporting(client):
        signed = shuffle.spread(client, corpus, plan, on_error)
        dropped = keeping.dropped(client, signed, plan)
        marking = [
            cluster.submit(client, _mark_kept, sheet, verdicts, offset=offset)
            for sheet, verdicts, offset in zip(signed.sheets, dropped, signed.offsets, strict=False)
        ]
        marks = client.gather(marking)
    return Deduplicated(corpus.marked(marks), cluster.as_bag(dropped))


def dedup_stream(
    documents: Documents,
    *,
    client: Client | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict]:
    """`neardex.dedup` for any iterable. All of it is read before the first verdict is given."""
    plan, client = Plan.of(settings, exact), cluster.chosen(client)
    chunks = Chunks(documents, on_error, streaming.CHUNK_BYTES, prompt=False)

    def verdicts() -> Iterator[Verdict]:
        with contextlib.closing(streaming.Run(client, chunks, plan)) as run:
            yield from run.verdicts()

    return verdicts()


def _mark_kept(sheet: Sheet, dropped: list[Verdict], offset: int) -> Marks:
    kept = np.zeros(sheet.intake.records, np.bool_)
    kept[sheet.positions] = True
    kept[[verdict.position - offset for verdict in dropped]] = False
    return Marks.of(kept)
