"""Telling a few records on one template from a few reprints or versions of one text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from neardex.jit import I64, U32, U64
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding
from neardex.text.encoding import Text

_SENTENCE_BREAK = re.compile(rb"\n|(?<=[.!?]) ")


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
        own_sizes = np.diff(self._shingles.bounds) - self._count_shared(self._common)
        # Lines that differ only in a name or a date leave each text a word or two of its own.
        if not own_sizes.all() or np.median(own_sizes) <= self._sketcher.settings.k + 1:
            return True
        signatures = self._sketcher.signatures(self._encoded)
        expected = [1.0]  # This is the score by containment.
        for shingles, signature in self._possible_originals(signatures):
            shared = self._count_shared(shingles)
            exact = shared / (np.diff(self._shingles.bounds) + len(shingles) - shared)
            expected += [exact, (signatures == signature).mean(axis=1)]
        return any(2 * np.isclose(similarities, each).sum() > len(signatures) for each in expected)

    def _possible_originals(self, signatures: U32) -> Iterator[tuple[U64, U32]]:
        """Yield the shingles and the signature of each text that may have been added to."""
        # Adding to a text can only lower the values of its signature, so the original's are the
        # highest. The very highest may instead come from a text whose addition splits a shingle.
        yield self._common, np.sort(signatures, axis=0)[-min(2, len(signatures))]
        # The added lines may have some words in common too, so also try the common sentences.
        sentences = [_SENTENCE_BREAK.split(text) for text in self._encoded]
        counts = Counter(each for own in sentences for each in set(own))
        original = b" ".join(each for each in sentences[0] if 2 * counts[each] > len(sentences))
        yield (
            self._sketcher.shingle_sets([original]).at(0),
            self._sketcher.signatures([original])[0],
        )

    def _count_shared(self, shingles: U64) -> I64:
        rows = range(len(self._encoded))
        return np.array([np.isin(self._shingles.at(row), shingles).sum() for row in rows])
