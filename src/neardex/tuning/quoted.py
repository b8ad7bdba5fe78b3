"""Telling boilerplate from a record of `--against` that many records of the input quote."""

from collections import Counter
from collections.abc import Iterable, Sequence

from neardex.boilerplate.shingles import shingle_texts
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.text.encoding import Text

_MIN_TEXTS_ON_TEMPLATE = 5


def find_quoted_passages(
    passages: Sequence[Text], texts: Iterable[Text], settings: Settings
) -> list[Text]:
    """Return the passages that make up most of one of the texts, apart from its template.

    The template is whatever part of the passages is in at least five distinct texts, or in all of
    them if there are two to four. A prompt that a test set shares with the input is therefore not
    returned, however short the questions are.
    """
    sketcher = Sketcher(settings)

    def shingles_of(text: Text) -> frozenset[int]:
        return frozenset(shingle_texts([text], sketcher)[0].distinct_hashes.tolist())

    passage_shingles = list(map(shingles_of, passages))
    in_passages = frozenset[int]().union(*passage_shingles)
    seen: set[int] = set()
    text_counts: Counter[int] = Counter()
    # Of the texts that have the same part of the passages, only the shortest matters.
    shortest: dict[frozenset[int], int] = {}
    for shingles in filter(None, map(shingles_of, texts)):
        if hash(shingles) not in seen:
            seen.add(hash(shingles))
            shared = shingles & in_passages
            text_counts.update(shared)
            shortest[shared] = min(len(shingles), shortest.get(shared, len(shingles)))
    needed = max(2, min(_MIN_TEXTS_ON_TEMPLATE, len(seen)))
    template = {shingle for shingle, count in text_counts.items() if count >= needed}
    quoted: set[int] = set()
    for shared, size in shortest.items():
        own = shared - template
        if 2 * len(own) > size - len(shared & template):
            quoted |= own
    return [
        passage
        for passage, shingles in zip(passages, passage_shingles, strict=True)
        if shingles & quoted
    ]
