"""Telling a few records on one template from a few reprints or versions of one text."""

from collections.abc import Sequence

import numpy as np

from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text


class Family:
    """Some texts that have most of their words in common, and each a part of their own."""

    def __init__(self, texts: Sequence[Text], sketcher: Sketcher) -> None:
        self._sketcher = sketcher
        self._encoded = list(map(encoding.encode, texts))
        self._shingles = sketcher.shingle_sets(self._encoded)
        hashes, counts = np.unique(self._shingles.values, return_counts=True)
        is_common = 2 * counts > len(texts)
        self._common, self._own_counts = hashes[is_common], counts[~is_common]

    def are_versions(self) -> bool:
        """Say whether most of what sets a text apart is in some of the others too.

        The versions of a licence combine the same few clauses, whereas each record on a template
        brings words of its own.
        """
        return bool(2 * np.count_nonzero(self._own_counts == 1) < self._own_counts.sum())

    def are_reprints(self, similarities: Sequence[float]) -> bool:
        """Say whether each text may be one original with something added.

        Such texts look just like records on a template, except that a template does not occur
        alone. So this asks whether one of them, or the document that they matched, is nothing but
        what they have in common.

        Args:
            similarities: Each text's similarity to that document, which is not at hand itself.
        """
        count, sizes = len(self._encoded), np.diff(self._shingles.bounds)
        shared = np.array(
            [np.isin(self._shingles.at(row), self._common).sum() for row in range(count)]
        )
        if (shared == sizes).any():
            return True
        # Adding to a text can only lower the values of its signature, so the original's are the
        # highest. The very highest may instead come from a text whose addition splits a shingle.
        signatures = self._sketcher.signatures(self._encoded)
        original = np.sort(signatures, axis=0)[-min(2, count)]
        # These are the scores that the original would give, by each way of scoring.
        estimated = (signatures == original).mean(axis=1)
        exact, contained = shared / (sizes + len(self._common) - shared), 1.0
        return any(
            2 * np.isclose(similarities, expected).sum() > count
            for expected in (estimated, exact, contained)
        )
