"""The keep-first pass over a corpus that lies on the workers.

A document is dropped if it is like an earlier *kept* one, so its fate can hang on a chain that
crosses every shard. The shards therefore report *links* (a document, an earlier one that it is
like, and their score), and the client walks them in order. Two things keep the links few:

- *Twins*, the documents of one sheet that have the same signature, are compared only once.
- A document that is like a *crowd* of earlier ones is almost surely dropped, so its shard does not
  compare later ones with it. If it is kept after all, the shard is run again. In the end every link
  to a kept document is known, which is all that the verdicts depend on.
"""

import array
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.dask import cluster, shuffle
from neardex.dask.cluster import Client, Future
from neardex.dask.sheets import Sheet
from neardex.dask.shuffle import Plan, Shard, Spread
from neardex.jit import I64
from neardex.results import Outcome, Verdict
from neardex.search import ranking

CROWD = 4
_LINK = np.dtype([("later", np.int64), ("earlier", np.int64), ("score", np.float64)])
_LINKS_AT_ONCE = 2**16

Links = NDArray[Any]
_Label = tuple[str, int, str]
"""A document's id, digest and metadata."""


class _Report(NamedTuple):
    links: Links
    passed_over: I64
    """The documents that later ones were not compared with."""


def dropped(client: Client, signed: Spread, plan: Plan) -> list[Future]:
    """For each sheet, the verdicts of its dropped documents."""
    twins = [cluster.submit(client, _twins, sheet, plan=plan) for sheet in signed.sheets]
    links = _settle(client, shuffle.shards(client, signed, plan, twins), plan, signed.starts[-1])

    kept = np.unique(links["earlier"])
    asked = np.split(kept, kept.searchsorted(signed.starts[1:-1]))
    labelling = [
        cluster.submit(client, _labels, sheet, places=numbers - start)
        for sheet, numbers, start in zip(signed.sheets, asked, signed.starts, strict=False)
    ]
    labels = list(itertools.chain.from_iterable(client.gather(labelling)))

    verdicts = []
    for i, own in enumerate(np.split(links, links["later"].searchsorted(signed.starts[1:-1]))):
        matches = {
            later - signed.starts[i]: (labels[at], score)
            for (later, _, score), at in zip(
                own.tolist(), kept.searchsorted(own["earlier"]).tolist(), strict=True
            )
        }
        sheet, offset = signed.sheets[i], signed.offsets[i]
        verdicts.append(
            cluster.submit(client, _verdicts, sheet, twins[i], matches=matches, offset=offset)
        )
    return verdicts


def _settle(client: Client, shards: Sequence[Future], plan: Plan, total: int) -> Links:
    """The link from each dropped document to the earliest kept one that it is like, in order."""
    reports: dict[int, _Report] = {}
    unsettled = {i: np.empty(0, np.int64) for i in range(len(shards))}
    crowd = CROWD
    while True:
        running = {
            i: cluster.submit(client, _link, shards[i], plan=plan, crowd=crowd, favoured=kept)
            for i, kept in unsettled.items()
        }
        reports |= client.gather(running)
        links, is_dropped = _keep_first([report.links for report in reports.values()], total)
        unsettled = {
            i: np.setdiff1d(np.union1d(report.links["earlier"], report.passed_over), links["later"])
            for i, report in reports.items()
            if not is_dropped[report.passed_over].all()
        }
        if not unsettled:
            return links
        crowd *= 2  # However the links are tangled, the rounds are then logarithmic in number.


def _keep_first(reported: Sequence[Links], total: int) -> tuple[Links, NDArray[np.bool_]]:
    links = np.concatenate(reported)
    order = np.lexsort((links["earlier"], links["later"]))
    is_dropped, chosen = bytearray(total), array.array("q")
    for start in range(0, len(order), _LINKS_AT_ONCE):
        some = order[start : start + _LINKS_AT_ONCE]
        for at, (later, earlier, _) in zip(some.tolist(), links[some].tolist(), strict=True):
            if not (is_dropped[later] or is_dropped[earlier]):
                is_dropped[later] = True
                chosen.append(at)
    return links[np.array(chosen, np.int64)], np.frombuffer(is_dropped, np.bool_)


def _twins(sheet: Sheet, plan: Plan) -> I64:
    """For each document, the place of the first in its sheet that no comparison tells from it."""
    signatures, shingles = sheet.sketches.signatures, sheet.shingles
    seen: dict[bytes, int] = {}
    places = np.arange(len(signatures))
    for place in np.flatnonzero(~plan.recipe.sketcher.is_blank(signatures)).tolist():
        compared = shingles.at(place) if shingles else signatures[place]
        places[place] = seen.setdefault(compared.tobytes(), place)
    return places


def _link(shard: Shard, plan: Plan, crowd: int, favoured: I64) -> _Report:
    """The `favoured` documents are thought to be kept, and are never passed over."""
    numbers, is_favoured = shard.numbers, np.isin(shard.numbers, favoured)
    later, earlier, passed_over = array.array("q"), array.array("q"), array.array("q")
    scored = array.array("d")
    sieve = shard.pool(plan).sieve(np.zeros(len(numbers), np.uint8))
    stays = None
    while True:
        try:
            place, others, scores = sieve.send(stays)
        except StopIteration:
            break
        later.extend([place] * len(others))
        earlier.extend(others)
        scored.extend(scores)
        stays = len(others) < crowd or bool(is_favoured[place])
        if not stays:
            passed_over.append(place)
    links = np.empty(len(scored), _LINK)
    links["later"], links["earlier"], links["score"] = numbers[later], numbers[earlier], scored
    return _Report(links, numbers[passed_over])


def _label(sheet: Sheet, place: int) -> _Label:
    return sheet.ids[place], int(sheet.digests[place]), sheet.metadata[place]


def _labels(sheet: Sheet, places: I64) -> list[_Label]:
    return [_label(sheet, place) for place in places.tolist()]


def _verdicts(
    sheet: Sheet, twins: I64, matches: dict[int, tuple[_Label, float]], offset: int
) -> list[Verdict]:
    """A twin has the match of its first twin, or if that one is kept, has it for its match."""
    verdicts = []
    for place, first in enumerate(twins.tolist()):
        if first != place or place in matches:
            (id, digest, fields), score = matches.get(first) or (_label(sheet, first), 1.0)
            match = ranking.as_match((-score, id, 0, digest, fields), int(sheet.digests[place]))
            position = offset + int(sheet.positions[place])
            verdicts.append(Verdict(position, sheet.ids[place], Outcome.DROPPED, match))
    return verdicts
