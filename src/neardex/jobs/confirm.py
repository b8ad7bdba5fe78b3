"""Confirming a drop with the records in hand.

A *family* is a kept document and the records that matched it. A member is kept after all if one of
its parts does not match, or if it is one of several different fillings of a template. Among those
that are kept after all, only the first of each set with the very same words stays.
"""

import dataclasses
import itertools
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from neardex.boilerplate.quote import quote_passage
from neardex.ingest.disk_list import DiskList
from neardex.jit import U64
from neardex.plurals import format_count
from neardex.report.differences import equal_runs
from neardex.search.criteria import Measure
from neardex.settings import Settings
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sources.records import Record
from neardex.text import encoding
from neardex.text.encoding import Text

TEMPLATE = ""
"""The reason for keeping a filling of a template. Any other reason is the name of a part."""

_FILLINGS_NEEDED = 3
_LONG_RUN_WEIGHT = 8 * winnowing.WORD_WEIGHT
_ANYWHERE = -1  # The place of a long run of a record's own words.
_MEMBERS_AT_ONCE = _TEMPLATES_REMEMBERED = 1000
_PROSE_WORDS = 4
# From U+0E00 on there are scripts without spaces, in which eight characters are about four words.
_QUESTION_OR_UNSPACED = re.compile(r"[?\uff1f\u061f]\s*$|[\u0e00-\U0003ffff]{8}")


def is_prose(value: str) -> bool:
    """Say whether a field is a question, or has four words without digits. A date has fewer."""
    words = (word for word in value.split(None, 100) if not any(map(str.isdigit, word)))
    has_words = next(itertools.islice(words, _PROSE_WORDS - 1, None), None) is not None
    return has_words or _QUESTION_OR_UNSPACED.search(value) is not None


class Original(NamedTuple):
    """The document that the members of a family matched.

    A stored one has no parts, and maybe no text, so its `signature` stands in for them.
    """

    record: Record
    signature: Sequence[int] | None = None


class Spared(NamedTuple):
    """A record that is not dropped for its match, and any earlier one that has the same words."""

    record: Record
    reason: str
    copy_of: Record | None


@dataclasses.dataclass
class SparedCounts:
    """How many records were kept although they matched, by reason, and the text of a template."""

    reasons: Counter[str] = dataclasses.field(default_factory=Counter)
    shared_text: Text = ""

    def describe(self, field_option: str, ignore_option: str, count_option: str) -> Iterator[str]:
        """Yield a message for each rule that kept some. The arguments name the caller's options."""
        filled = self.reasons[TEMPLATE]
        if differing := self.reasons.total() - filled:
            names = [name for name, _ in self.reasons.most_common(4) if name != TEMPLATE][:3]
            yield (
                f"Kept {format_count(differing, 'record')} that matched another, but not in"
                f" {' or '.join(names)}. Only the fields that you name with {field_option} count."
            )
        if filled:
            yield (
                f"Kept {format_count(filled, 'record')} that matched another, but had words of"
                f" their own in a shared text, such as {quote_passage(self.shared_text)}. Pass"
                f" {ignore_option} to compare them without it, or {count_option} to drop them."
            )


class Confirmer:
    """Applies the rules to the families of one job. Close it afterwards."""

    def __init__(self, settings: Settings, measure: Measure, keeps_templates: bool) -> None:
        self._sketcher, self._measure = Sketcher(settings), measure
        self._keeps_templates = keeps_templates
        self._templates: OrderedDict[Hashable, _Template] = OrderedDict()
        self._spared: DiskList[Record] = DiskList()
        self._spared_by_words: dict[int, int] = {}
        self.shared_text: Text = ""
        """The longest shared run of words in the template that has had the most fillings."""
        self._most_fillings = 0

    def close(self) -> None:
        self._spared.close()

    def confirm(
        self, family: Hashable, original: Original, members: Iterable[tuple[Record, bool]]
    ) -> Iterator[Spared]:
        """Yield the members that are not to be dropped for `original`, in their order.

        Each member comes with whether its text is identical to the original's. A family may be
        given again with further members, as those of a stream arrive.
        """
        judged = (
            (record, self.differing_part(record, original, is_identical), is_identical)
            for record, is_identical in members
            if isinstance(record.text, str | list)  # A signature has no words to look at.
        )
        doubtful = ((record, part) for record, part, is_same in judged if part or not is_same)
        while block := list(itertools.islice(doubtful, _MEMBERS_AT_ONCE)):
            texts: list[Text] = [record.text for record, part in block if not part]
            fills = iter(self._fill_template(family, original.record.text, texts))
            for record, part in block:
                if part or next(fills):
                    yield Spared(record, part or TEMPLATE, self._earlier_copy(family, record))

    def differing_part(self, record: Record, original: Original, is_identical: bool) -> str | None:
        """Name a part that both documents have, and that does not reach the threshold alone."""
        kept = original.record
        pairs = {
            name: (text, kept.parts[name])
            for name, text in record.parts.items()
            if name in kept.parts
        }
        for name, text in record.other_fields.items():
            other = kept.other_fields.get(name)
            if text and other and text != other and (is_prose(text) or is_prose(other)):
                pairs[f'"{name}"'] = text, other
        for name, (a, b) in pairs.items():
            if a != b and not self._are_similar(a, b):
                return name
        if record.parts and original.signature is not None and not is_identical:
            return self._part_missing_from(record, original.signature)
        return None

    def _are_similar(self, a: Text, b: Text) -> bool:
        shingles = self._sketcher.shingle_sets([encoding.encode(a), encoding.encode(b)])
        sizes = np.diff(shingles.bounds).tolist()
        shared = len(np.intersect1d(shingles.at(0), shingles.at(1), assume_unique=True))
        total = min(sizes) if self._measure == "containment" else sum(sizes) - shared
        return bool(shared >= self._sketcher.settings.threshold * total)

    def _part_missing_from(self, record: Record, stored: Sequence[int]) -> str | None:
        """Name a part of which a stored document, going by its signature, lacks too much.

        Each value of a signature is the lowest hash of any shingle. Where the record's lowest lies
        in one part, an equal stored value shows that this shingle is in the stored document, and a
        higher one that it is not.
        """
        texts = map(encoding.encode, [record.text, *record.parts.values()])
        whole, *parts = self._sketcher.signatures(list(texts))
        is_shared, is_missing = whole == stored, whole < stored
        for name, part in zip(record.parts, parts, strict=True):
            shared, missing = is_shared[part == whole].sum(), is_missing[part == whole].sum()
            if shared < self._sketcher.settings.threshold * (shared + missing):
                return name
        return None

    def _fill_template(self, family: Hashable, kept: Text | None, texts: list[Text]) -> list[bool]:
        if not (self._keeps_templates and texts):
            return [False] * len(texts)
        template = self._templates.pop(family, None) or _Template(self._sketcher, kept)
        self._templates[family] = template
        if len(self._templates) > _TEMPLATES_REMEMBERED:
            self._templates.popitem(last=False)
        fills = template.are_fillings(texts)
        if template.filling_count > self._most_fillings:
            self._most_fillings, self.shared_text = template.filling_count, template.shared_text()
        return fills

    def _earlier_copy(self, family: Hashable, record: Record) -> Record | None:
        """Return the spared record that has the same words as this one, or remember this one."""
        prose = {name: text for name, text in record.other_fields.items() if is_prose(text)}
        parts: Mapping[str, Text] = {"": record.text, **record.parts, **prose}
        words = self._sketcher.tokenizer.hashes(
            encoding.pack([encoding.encode(parts[name]) for name in sorted(parts)])
        )
        key = hash((family, words.values[: words.bounds[-1]].tobytes(), words.bounds.tobytes()))
        if key in self._spared_by_words:
            return self._spared[self._spared_by_words[key]]
        self._spared_by_words[key] = len(self._spared)
        self._spared.append(record)
        return None


class _Template:
    """Finds the places where the texts of one family differ from the kept text, and each other.

    If the kept text is not known, the first text stands in for it, and counts as one filling.
    """

    def __init__(self, sketcher: Sketcher, kept: Text | None) -> None:
        self._winnower, self._text, self._has_stand_in = sketcher.winnower, kept, kept is None
        self._waiting: list[Text] = []
        self._words: list[int] | None = None
        self._fillings: defaultdict[int, set[int]] = defaultdict(set)
        self._varying: set[int] = set()
        self.filling_count = 0

    def are_fillings(self, texts: list[Text]) -> list[bool]:
        """Say which texts have their own words at a place where three have different ones."""
        self._waiting += texts
        if self._words is None:
            if len(self._waiting) < _FILLINGS_NEEDED:  # As most families stay this small.
                return [False] * len(texts)
            self._text = self._waiting[0] if self._text is None else self._text
            self._words = self._split(self._text).tolist()
        places = [self._note_differences(self._words, text) for text in self._waiting]
        self._waiting = []
        stand_in_fills = self._has_stand_in and bool(self._varying)
        fills = [
            not self._varying.isdisjoint(own) if own else stand_in_fills
            for own in places[-len(texts) :]
        ]
        self.filling_count += sum(fills)
        return fills

    def shared_text(self) -> Text:
        """Return the longest stretch of the kept text in which no place varies."""
        assert self._text is not None
        units, offsets = self._winnower.locate(encoding.encode(self._text))
        offsets = offsets[units != winnowing.IGNORED]
        cuts = sorted({0, len(offsets), *self._varying} - {_ANYWHERE})
        start, stop = max(
            itertools.pairwise(cuts), key=lambda pair: pair[1] - pair[0], default=(0, 0)
        )
        return self._text[offsets[start, 0] : offsets[stop - 1, 1]] if stop else self._text

    def _split(self, text: Text) -> U64:
        units = self._winnower.locate(encoding.encode(text))[0]
        return np.asarray(units[units != winnowing.IGNORED])

    def _note_differences(self, kept_words: list[int], text: Text) -> set[int]:
        """Return the places in the kept text where a text's own words begin or end."""
        words, places, i, j = self._split(text), set(), 0, 0
        for kept_start, start, size in equal_runs(kept_words, words.tolist()):
            if (i, j) != (kept_start, start):
                own = words[j:start]
                is_long = winnowing.weights(own).sum() >= _LONG_RUN_WEIGHT
                for place in {i, kept_start, *[_ANYWHERE] * bool(is_long)}:
                    places.add(place)
                    if place not in self._varying:
                        self._fillings[place].add(xxh3_64_intdigest(own.tobytes()))
                        if len(self._fillings[place]) + self._has_stand_in >= _FILLINGS_NEEDED:
                            self._varying.add(place)
            i, j = kept_start + size, start + size
        return places
