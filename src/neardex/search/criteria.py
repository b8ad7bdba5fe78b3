"""What counts as a match in one call."""

import functools
import math
from typing import Literal, NamedTuple

from neardex import validation
from neardex.banding import Banding
from neardex.errors import InvalidValueError, SettingsError
from neardex.search.filters import Filter, Where, parse_filter
from neardex.settings import Settings

Measure = Literal["jaccard", "containment"]

_ALL_PAIRS = Banding(1, 0)  # Every document has the same key in a band of no rows.


class Criteria(NamedTuple):
    """The arguments that the search methods of `Index` have in common, checked."""

    threshold: float | None = None
    limit: int | None = None
    filter: Filter | None = None
    exact: bool = False
    measure: Measure = "jaccard"
    earliest_first: bool = False
    """Rank the matches in the order they were added, and not by their similarity."""
    sample_crowds: bool = False
    """If a thousand documents share a band, accept the best match among a few of them."""
    per_passage: int = 0
    """For `find_passages`, the most documents to follow one passage to."""

    @classmethod
    def from_arguments(
        cls,
        threshold: float | None,
        limit: int | None,
        where: Where | None,
        exact: bool,
        measure: Measure = "jaccard",
    ) -> "Criteria":
        is_plain = threshold is None and limit is None and where is None and exact is False
        if is_plain and measure == "jaccard":
            return _DEFAULTS  # Skipping the checks makes a typical query a few percent faster.
        if measure not in ("jaccard", "containment"):
            raise InvalidValueError(
                f'measure must be "jaccard" or "containment", not {validation.short_repr(measure)}.'
            )
        return cls(
            None if threshold is None else validation.number("threshold", threshold, 1),
            None if limit is None else validation.integer("limit", limit, 0),
            parse_filter(where),
            validation.boolean("exact", exact),
            measure,
        )

    @property
    def needs_fingerprints(self) -> bool:
        return self.measure == "containment"

    @property
    def needs_texts(self) -> bool:
        """Whether a text's signature is not enough to search for it."""
        return self.exact or self.needs_fingerprints

    def ties_by_id(self, settings: Settings) -> bool:
        """Say whether the id alone decides among the documents whose signatures agree equally."""
        return not (self.filter or self.needs_texts or self.earliest_first or settings.partition_by)

    def cutoff(self, settings: Settings) -> "Cutoff":
        """Apply these criteria to an index, or raise if its settings do not allow them."""
        threshold, exact = self.threshold, self.exact
        if exact and not settings.store_text:
            raise SettingsError(
                "exact needs the texts, and this index stores none. Create one with"
                " store_text=True (--store-text), and add the documents to that."
            )
        if self.measure == "containment":
            require_passages(settings)
        threshold = settings.threshold if threshold is None else threshold
        return _cutoff(threshold, settings.num_hashes, exact, settings.bands, settings.rows)


_DEFAULTS, _BEST_MATCH = Criteria(), Criteria(limit=1, sample_crowds=True)


def best_match(
    threshold: float | None, where: Where | None, exact: bool, measure: Measure
) -> Criteria:
    """Check the arguments of a call that acts on each document's best match."""
    criteria = Criteria.from_arguments(threshold, None, where, exact, measure)
    return _BEST_MATCH if criteria is _DEFAULTS else criteria._replace(limit=1, sample_crowds=True)


def require_passages(settings: Settings) -> None:
    if not settings.passages:
        remedy = (
            "Turn them on with rebuild(passages=True) (`neardex rebuild --passages`)."
            if settings.store_text
            else "Create one with passages=True (--passages), and add the documents to that."
        )
        raise SettingsError(f"This index does not index passages. {remedy}")


class Cutoff(NamedTuple):
    """What a pair of documents must reach to be a match."""

    threshold: float
    min_agreements: int
    """The fewest positions at which their signatures must be equal."""
    exact: bool
    """If set, the signatures only screen a pair, and its true similarity decides."""
    bands_suffice: bool
    """Whether the index's bands find 99% of such pairs."""

    @property
    def min_estimate(self) -> float:
        """The lowest estimate of containment that may lead to a match."""
        return self.threshold / 2 if self.exact else self.threshold

    def banding_for_pairs(self, settings: Settings) -> Banding:
        """Return bands that find 99% of such pairs: the index's own, if they do."""
        if self.bands_suffice:
            return settings.banding
        banding = Banding.for_threshold(self.threshold, settings.num_hashes)
        # If even bands of one row do not cover the threshold, they still find every pair whose
        # signatures agree anywhere, and no other pair has an estimate above zero.
        if banding.covers(self.threshold) or (self.min_agreements and not self.exact):
            return banding
        return _ALL_PAIRS

    def banding_for_queries(self, settings: Settings) -> Banding:
        """Return bands that find just what a query does, even one that scans every signature."""
        if self.bands_suffice:
            return settings.banding
        return Banding(settings.num_hashes, 1) if self.min_agreements else _ALL_PAIRS


@functools.lru_cache(maxsize=256)
def _cutoff(threshold: float, num_hashes: int, exact: bool, bands: int, rows: int) -> Cutoff:
    needed = _agreements_needed(threshold, num_hashes, exact)
    return Cutoff(threshold, needed, exact, Banding(bands, rows).covers(threshold))


def _agreements_needed(threshold: float, num_hashes: int, exact: bool) -> int:
    if not exact or threshold in (0, 1):
        return next(count for count in range(num_hashes + 1) if count / num_hashes >= threshold)
    # The texts will decide, so allow for the noise in the estimate. Going by the binomial
    # distribution, screen out only one in a thousand of the pairs that lie right at the threshold.
    screened_out = 0.0
    for count in range(num_hashes):
        rest = num_hashes - count
        ways = math.lgamma(num_hashes + 1) - math.lgamma(count + 1) - math.lgamma(rest + 1)
        screened_out += math.exp(ways + count * math.log(threshold) + rest * math.log1p(-threshold))
        if screened_out > 0.001:
            return count
    return num_hashes
