"""Signing on the workers for a client that takes the results in order, a few at a time."""

import functools
from collections import deque
from collections.abc import Iterator
from typing import Self

from neardex.dask import cluster, corpus, sheets
from neardex.dask.chunks import Chunks
from neardex.dask.cluster import Client, Future
from neardex.dask.corpus import Collection, Columns, Corpus
from neardex.dask.sheets import Recipe, Sheet
from neardex.errors import SettingsError
from neardex.ingest import collect as intake
from neardex.ingest import pipeline
from neardex.ingest.collect import Batch, Documents, OnError
from neardex.ingest.pipeline import Groups, Sign, Signed
from neardex.settings import FINGERPRINT_SETTINGS, SIGNATURE_SETTINGS
from neardex.sketch.sketcher import Sketcher, Sketches

_CHUNK_BYTES = 2**22  # Dask warns of a task that carries 10 MB.
_MOST_CHUNKS = 16  # One writer cannot keep up with more.
_GROUP = pipeline.LARGEST_GROUP * intake.BATCH_ITEMS


class _Textless(Signed):
    """Documents whose texts stayed on the worker, with empty ones in their place."""

    _digests: list[int]

    def having(self, digests: list[int]) -> Self:
        self._digests = digests
        return self

    def digests(self) -> list[int]:
        return self._digests

    def under(self, current: Sketcher, sign: Sign) -> Sketches:
        if current.settings.differ(
            self.sketcher.settings, (*SIGNATURE_SETTINGS, *FINGERPRINT_SETTINGS, "passages")
        ):
            raise SettingsError(
                "The index was rebuilt with other settings while the workers were signing."
                " Run this again."
            )
        return self.sketches


def signed(
    client: Client,
    documents: Collection | Documents,
    columns: Columns,
    recipe: Recipe,
    on_error: OnError | None,
) -> Groups:
    """What `pipeline.signed` gives, from a cluster."""
    if corpus.is_collection(documents):
        return _from_corpus(client, Corpus(documents, columns), recipe, on_error)
    return _from_chunks(client, Chunks(documents, on_error, _CHUNK_BYTES, prompt=True), recipe)


def _from_corpus(
    client: Client, documents: Corpus, recipe: Recipe, on_error: OnError | None
) -> Groups:
    sign = functools.partial(sheets.sign_records, recipe=recipe, past_errors=on_error is not None)
    partitions = documents.mapped(sign)
    ahead: deque[Future] = deque()
    started = offset = 0
    for _ in partitions:
        with cluster.reporting(client):
            wave = cluster.threads(client)
            # In waves, or the whole corpus would pile up on the workers behind a slower writer.
            if len(ahead) <= wave:
                ahead += client.compute(partitions[started : started + wave])
                started += wave
            sheet: Sheet = ahead.popleft().result()
        yield from _groups(sheet, offset, recipe.sketcher)
        sheet.intake.report(offset, on_error)
        offset += sheet.intake.records


def _groups(sheet: Sheet, offset: int, sketcher: Sketcher) -> Iterator[Signed]:
    for start in range(0, len(sheet.ids), _GROUP):
        part = slice(start, start + _GROUP)
        ids, positions = sheet.ids[part], (sheet.positions[part] + offset).tolist()
        sketches = sheet.sketches.take(range(start, start + len(ids)))
        batch = Batch([b""] * len(ids), ids, sheet.metadata[part], positions)
        if sheet.texts is None:
            yield _Textless(batch, sketches, sketcher).having(sheet.digests[part].tolist())
        else:
            batch.texts = sheet.texts[part]
            yield Signed(batch, sketches, sketcher)


def _from_chunks(client: Client, chunks: Chunks, recipe: Recipe) -> Groups:
    ahead: deque[tuple[Batch, Future]] = deque()

    def until(left: int) -> Iterator[Signed]:
        while len(ahead) > left:
            batch, future = ahead.popleft()
            yield Signed(batch, future.result(), recipe.sketcher)

    with cluster.reporting(client):
        window = min(cluster.threads(client) + 1, _MOST_CHUNKS)
        for chunk in chunks:
            batch = Batch.concatenate(chunk)
            if batch.texts:
                # The texts are part of the task, so the scheduler can run it again by itself.
                ahead.append((batch, cluster.submit(client, _sketch, recipe, texts=batch.texts)))
            yield from until(0 if chunk[-1].urgent else window)
        yield from until(0)
    chunks.raise_held()


def _sketch(recipe: Recipe, texts: list[bytes]) -> Sketches:
    return recipe.sketch(texts)
