"""A shard's *links*: a document, an earlier one that it is like, and their score.

A family of near-copies has a link for every pair, but a verdict needs only the link to the earliest
kept document. Which are kept is not known yet, so the shard guesses, and saves work in two ways:

- A document that is like a *crowd* of earlier ones is almost surely dropped. It is *passed over*:
  later ones are not compared with it.
- A long list of links is *cut* after the first to a document that looks kept.

The report says where it did so, and the shard runs again if the verdicts prove a guess wrong.
"""

import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardex.dask.shuffle import Plan, Shard
from neardex.jit import I64

_LINK = np.dtype([("later", np.int64), ("earlier", np.int64), ("score", np.float64)])
Links = NDArray[Any]


class Guess(NamedTuple):
    crowd: int
    kept: I64
    dropped: I64


FIRST_GUESS = Guess(4, np.empty(0, np.int64), np.empty(0, np.int64))


class Report(NamedTuple):
    crowd: int
    links: Links
    passed_over: I64
    cuts: Links
    """The last link of each list that was cut."""

    def suffices_for(self, matches: Links) -> bool:
        """Whether no link that was left out could change these matches, which are in order."""
        if not np.isin(np.union1d(self.passed_over, self.cuts["later"]), matches["later"]).all():
            return False
        found = matches[matches["later"].searchsorted(self.cuts["later"])]
        return bool((found["earlier"] <= self.cuts["earlier"]).all())

    def next_guess(self, matches: Links) -> Guess:
        """The crowd doubles, so however the links are tangled, a few rounds report them all."""
        named = np.union1d(self.links["earlier"], self.links["later"])
        is_dropped = np.isin(named, matches["later"])
        return Guess(2 * self.crowd, named[~is_dropped], named[is_dropped])


def link(shard: Shard, plan: Plan, guess: Guess) -> Report:
    numbers, crowd = shard.numbers, guess.crowd
    was_kept = np.isin(numbers, guess.kept).tolist()
    looks_kept = np.isin(numbers, guess.dropped, invert=True).tolist()
    later, earlier, passed_over, cuts = (array.array("q") for _ in range(4))
    scores = array.array("d")
    sieve = shard.pool(plan).sieve(np.zeros(len(numbers), np.uint8))
    stays = None
    while True:
        try:
            place, others, their_scores = sieve.send(stays)
        except StopIteration:
            break
        ordered = sorted(others)
        match = next((at for at, other in enumerate(ordered) if looks_kept[other]), None)
        if match is not None:
            looks_kept[place] = False
            del ordered[max(match + 1, crowd) :]
        later.extend([place] * len(ordered))
        earlier.extend(ordered)
        scores.extend(map(dict(zip(others, their_scores, strict=True)).__getitem__, ordered))
        if len(ordered) < len(others):
            cuts.append(len(scores) - 1)
        stays = len(others) < crowd or looks_kept[place] or was_kept[place]
        if not stays:
            passed_over.append(place)
    links = np.empty(len(scores), _LINK)
    links["later"], links["earlier"], links["score"] = numbers[later], numbers[earlier], scores
    return Report(crowd, links, numbers[passed_over], links[cuts])
