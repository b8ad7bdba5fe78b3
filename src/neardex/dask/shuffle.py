"""Bringing together the documents that share a band, without moving the others.

Band keys are shuffled first, as 8-byte postings. Each bucket of two or more documents is given to
one *shard*, chosen by the bucket's first document, and only then do signatures move. Near-copies
share most of their buckets, and those have the same first document, so a signature moves about
once and not once for each band.

A document's *number* is its place among all the documents of the corpus.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardex import validation
from neardex.dask import cluster, sheets
from neardex.dask.cluster import Client, Future
from neardex.dask.corpus import Corpus
from neardex.dask.sheets import Intake, Recipe, Sheet
from neardex.errors import LimitError
from neardex.ingest.collect import OnError
from neardex.jit import I64, U32, U64
from neardex.search.criteria import Bar, Criteria
from neardex.search.pool import Pool
from neardex.settings import Options, Settings
from neardex.sketch import lsh, sorting
from neardex.text.ragged import Ragged

SHARD_POSTINGS = 2**22
_OFFSET_BITS = np.uint64(lsh.OFFSET_BITS)


class Plan(NamedTuple):
    """How a corpus is signed and compared."""

    recipe: Recipe
    bar: Bar

    @classmethod
    def of(cls, options: Options, exact: bool) -> "Plan":
        exact = validation.boolean("exact", exact)
        settings = Settings.from_options({**options, "store_text": exact, "passages": False})
        return cls(Recipe(settings, shingles=exact), Criteria(exact=exact).bar(settings))

    @property
    def banding(self) -> lsh.Banding:
        return self.bar.banding(self.recipe.settings, exact=self.recipe.shingles)


class Spread(NamedTuple):
    """A signed corpus that lies on the workers."""

    sheets: list[Future]
    starts: list[int]
    """The number of each sheet's first document, and then the count of them all."""
    offsets: list[int]
    """What to add to a sheet's positions."""


class Shard(NamedTuple):
    """Some documents, in order of number."""

    numbers: I64
    ids: list[str]
    signatures: U32
    shingles: Ragged | None

    def pool(self, plan: Plan) -> Pool:
        return Pool(plan.recipe.sketcher, self.signatures, plan.bar, self.shingles)


def spread(client: Client, corpus: Corpus, plan: Plan, on_error: OnError | None) -> Spread:
    """Sign every partition, and report the bad records in order."""
    past_errors = on_error is not None
    sign = functools.partial(sheets.sign_records, recipe=plan.recipe, past_errors=past_errors)
    signed = Spread(client.compute(corpus.mapped(sign)), [0], [0])
    for future in [cluster.submit(client, _intake, sheet) for sheet in signed.sheets]:
        intake: Intake = future.result()
        if intake.documents > 2**lsh.OFFSET_BITS:
            raise LimitError(
                f"A partition has {intake.documents:,} documents, over the limit of"
                f" {2**lsh.OFFSET_BITS:,}. Repartition the input."
            )
        intake.report(signed.offsets[-1], on_error)
        signed.starts.append(signed.starts[-1] + intake.documents)
        signed.offsets.append(signed.offsets[-1] + intake.records)
    return signed


def shards(
    client: Client, signed: Spread, plan: Plan, twins: Sequence[Future] | None = None
) -> list[Future]:
    """Shards such that any two documents that share a band are together in at least one.

    With `twins`, a document takes no part unless it is its own first twin.
    """
    postings, parts = signed.starts[-1] * plan.banding.bands, len(signed.sheets)
    count = max(-(-postings // SHARD_POSTINGS), min(cluster.threads(client), parts))
    keys = [
        cluster.submit(client, _split_keys, sheet, firsts, plan=plan, count=count)
        for sheet, firsts in zip(signed.sheets, twins or [None] * parts, strict=True)
    ]
    routes = [
        cluster.submit(client, _route, pieces, starts=signed.starts, count=count)
        for pieces in cluster.exchange(client, keys, count)
    ]
    parcels = [
        cluster.submit(client, _pack, sheet, pieces, start=start, count=count)
        for sheet, pieces, start in zip(
            signed.sheets, cluster.exchange(client, routes, parts), signed.starts, strict=False
        )
    ]
    return [
        cluster.submit(client, _join, pieces) for pieces in cluster.exchange(client, parcels, count)
    ]


def _intake(sheet: Sheet) -> Intake:
    return sheet.intake


def _cut(postings: U64, keys: Sequence[int]) -> list[U64]:
    """Sorted postings, cut before each of `keys`."""
    return np.split(postings, postings.searchsorted(np.array(keys, np.uint64) << _OFFSET_BITS))


def _split_keys(sheet: Sheet, twins: I64 | None, plan: Plan, count: int) -> list[U64]:
    """A sheet's postings, in `count` ranges of keys."""
    postings = plan.recipe.sketcher.band_postings(sheet.sketches.signatures, plan.banding)
    if twins is not None:
        postings = postings[twins == np.arange(len(twins))]
    return _cut(
        lsh.sort_postings(postings), [2**lsh.KEY_BITS * i // count for i in range(1, count)]
    )


def _route(pieces: Sequence[U64], starts: Sequence[int], count: int) -> list[U64]:
    """For each sheet, which of its documents go where: postings with a shard for their key."""
    keys = np.concatenate(pieces)
    keys >>= _OFFSET_BITS
    keys.sort()
    # No key is as high as the one at the end, so every search lands on an entry.
    shared = np.append(sorting.unique(keys[1:][keys[1:] == keys[:-1]]), lsh.NO_POSTING)
    firsts = np.full(len(shared), starts[-1], np.uint64)
    routes = []
    for piece, start in zip(pieces, starts, strict=False):
        keys = piece >> _OFFSET_BITS
        buckets = shared.searchsorted(keys)
        colliding = shared[buckets] == keys
        buckets, places = buckets[colliding], piece[colliding] & lsh.OFFSET_MASK
        # Sheets come in order, so no later one can hold the first document of these buckets.
        np.minimum.at(firsts, buckets, places + np.uint64(start))
        destinations = firsts[buckets] % np.uint64(count)
        routes.append(sorting.unique(destinations << _OFFSET_BITS | places))
    return routes


def _pack(sheet: Sheet, routes: Sequence[U64], start: int, count: int) -> list[Shard]:
    """This sheet's part of each shard."""
    parcels = []
    for route in _cut(sorting.unique(np.concatenate(routes)), range(1, count)):
        places = (route & lsh.OFFSET_MASK).astype(np.int64)
        listed, sets = places.tolist(), sheet.shingles
        ids = [sheet.ids[place] for place in listed]
        shingles = sets and Ragged.from_blobs([sets.at(place).tobytes() for place in listed])
        parcels.append(Shard(places + start, ids, sheet.sketches.signatures[places], shingles))
    return parcels


def _join(parcels: Sequence[Shard]) -> Shard:
    numbers, ids, signatures, shingles = zip(*parcels, strict=True)
    return Shard(
        np.concatenate(numbers),
        list(itertools.chain.from_iterable(ids)),
        np.concatenate(signatures),
        shingles[0] and Ragged.concatenate(shingles),
    )
