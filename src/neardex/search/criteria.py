"""What counts as a match, for one call."""

from typing import NamedTuple

from neardex import validation
from neardex.errors import SettingsError
from neardex.search import filters
from neardex.search.filters import Filter, Where
from neardex.settings import Settings
from neardex.sketch import lsh


class Criteria(NamedTuple):
    threshold: float | None = None
    limit: int | None = None
    passes: Filter | None = None
    exact: bool = False

    @classmethod
    def of(
        cls, threshold: float | None, limit: int | None, where: Where | None, exact: bool
    ) -> "Criteria":
        return cls(
            None if threshold is None else validation.number("threshold", threshold, 1),
            None if limit is None else validation.integer("limit", limit, 0),
            filters.parse(where),
            exact is not False and validation.boolean("exact", exact),
        )

    def bar(self, settings: Settings) -> "Bar":
        if self.exact and not settings.store_text:
            raise SettingsError(
                "exact needs the texts, and this index stores none. Create one with"
                " store_text=True (--store-text), and add the documents to that."
            )
        threshold = settings.threshold if self.threshold is None else self.threshold
        return Bar(threshold, lsh.agreements_needed(threshold, settings.num_hashes, self.exact))


class Bar(NamedTuple):
    """What a pair must reach."""

    threshold: float
    agreements: int
    """Positions of the signatures. For exact scores this is only the first hurdle."""

    def banding(self, settings: Settings, exact: bool, as_query: bool = False) -> lsh.Banding:
        """Bands that find 99% of such pairs: the index's, if they do. No rows means all pairs.

        `as_query` asks for just what a query finds, which under the index's bands is everything.
        """
        if settings.banding.covers(self.threshold):
            return settings.banding
        if as_query:
            return lsh.Banding(settings.num_hashes, 1) if self.agreements else lsh.Banding(1, 0)
        fresh = lsh.Banding.for_threshold(self.threshold, settings.num_hashes)
        # Bands of one row miss no pair that agrees anywhere, which is all that an estimate needs.
        if fresh.covers(self.threshold) or (self.agreements and not exact):
            return fresh
        return lsh.Banding(1, 0)
