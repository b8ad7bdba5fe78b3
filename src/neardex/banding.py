"""How many bands to cut a signature into, and which pairs of documents they then find."""

from typing import NamedTuple

from neardex import validation
from neardex.limits import MAX_NUM_HASHES

RECALL = 0.9899  # 99%, rounded down so that 25 bands of 5 rows reach it at a similarity of 0.7.


class Banding(NamedTuple):
    """A way to cut a signature into bands. Documents that agree on a whole band are compared.

    Attributes:
        bands: The number of bands. More bands find more pairs, and take more space.
        rows: The number of hashes in each band. More rows let fewer unlike pairs through.
    """

    bands: int
    rows: int

    def chance(self, similarity: float) -> float:
        """Work out how likely a pair of documents is to be found.

        Args:
            similarity: The pair's Jaccard similarity, from 0 to 1.

        Returns:
            The probability that the two documents share at least one band.
        """
        return 1 - (1 - similarity**self.rows) ** self.bands

    def covers(self, threshold: float) -> bool:
        """Say whether these bands are good enough for a threshold.

        Args:
            threshold: A similarity, from 0 to 1.

        Returns:
            Whether they find 99% of the pairs with that similarity.
        """
        return self.chance(threshold) >= RECALL

    @property
    def lowest_threshold(self) -> float:
        """The lowest similarity, to two decimal places, at which 99% of pairs are found."""
        return next(step / 100 for step in range(101) if self.covers(step / 100))

    @classmethod
    def for_threshold(cls, threshold: float, num_hashes: int = 128) -> "Banding":
        """Choose the bands that an index with these settings would use.

        Args:
            threshold: The similarity, from 0 to 1, at which 99% of pairs must be found.
            num_hashes: The length of a signature.

        Returns:
            The banding with the most rows that still covers the threshold. If none does, it is
            the one that comes closest, with one row in each band.

        Raises:
            InvalidValueError: If an argument is out of range.
        """
        threshold = validation.number("threshold", threshold, 1)
        num_hashes = validation.integer("num_hashes", num_hashes, 1, MAX_NUM_HASHES)
        choices = (cls(num_hashes // rows, rows) for rows in range(num_hashes, 0, -1))
        return next((choice for choice in choices if choice.covers(threshold)), cls(num_hashes, 1))
