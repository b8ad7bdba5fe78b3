"""The keep-first pass over a corpus that lies on the workers.

A document is dropped if it is like an earlier *kept* one, so its fate can hang on a chain that
crosses every shard. The shards therefore report links, and the client walks them in order.
*Twins*, the documents of one sheet that have the same signature, are compared only once.
"""

import array
import itertools
from collections.abc import Sequence

import numpy as np

from neardex.dask import cluster, linking, shuffle
from neardex.dask.cluster import Client, Future
from neardex.dask.linking import Links, Report
from neardex.dask.sheets import Sheet
from neardex.dask.shuffle import Plan, Spread
from neardex.jit import I64
from neardex.results import Outcome, Verdict
from neardex.search import ranking

_LINKS_AT_ONCE = 2**16

_Label = tuple[str, int, str]
"""A document's id, digest and metadata."""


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
    reports: dict[int, Report] = {}
    guesses = dict.fromkeys(range(len(shards)), linking.FIRST_GUESS)
    while True:
        running = {
            i: cluster.submit(client, linking.link, shards[i], plan=plan, guess=guess)
            for i, guess in guesses.items()
        }
        reports |= client.gather(running)
        matches = _keep_first([report.links for report in reports.values()], total)
        guesses = {
            i: report.next_guess(matches)
            for i, report in reports.items()
            if not report.suffices_for(matches)
        }
        if not guesses:
            return matches


def _keep_first(reported: Sequence[Links], total: int) -> Links:
    links = np.concatenate(reported)
    order = np.lexsort((links["earlier"], links["later"]))
    is_dropped, chosen = bytearray(total), array.array("q")
    for start in range(0, len(order), _LINKS_AT_ONCE):
        some = order[start : start + _LINKS_AT_ONCE]
        for at, (later, earlier, _) in zip(some.tolist(), links[some].tolist(), strict=True):
            if not (is_dropped[later] or is_dropped[earlier]):
                is_dropped[later] = True
                chosen.append(at)
    return links[np.array(chosen, np.int64)]


def _twins(sheet: Sheet, plan: Plan) -> I64:
    """For each document, the place of the first in its sheet that no comparison tells from it."""
    signatures, shingles = sheet.sketches.signatures, sheet.shingles
    seen: dict[bytes, int] = {}
    places = np.arange(len(signatures))
    for place in np.flatnonzero(~plan.recipe.sketcher.is_blank(signatures)).tolist():
        compared = shingles.at(place) if shingles else signatures[place]
        places[place] = seen.setdefault(compared.tobytes(), place)
    return places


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
