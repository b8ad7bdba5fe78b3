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
from typing import Any, NamedTuple

import numpy as np

from neardex.boilerplate import quote_passage
from neardex.ingest.disk_list import DiskList
from neardex.jit import U64
from neardex.plurals import format_count
from neardex.report.differences import equal_runs
from neardex.results import Match
from neardex.search.criteria import Measure
from neardex.settings import Settings
from neardex.sketch import winnowing
from neardex.sketch.sketcher import Sketcher
from neardex.sources.records import Record
from neardex.text import encoding
from neardex.text.encoding import Text

TEMPLATE = ""
"""The reason for keeping a filling of a template. Any other reason is the name of a part."""

FILLINGS_NEEDED = 3
# Two texts that each have a tenth of their own have a similarity of 0.82, and few estimates of that
# are higher than this.
_SIMILARITY_IF_LARGE = 0.87
_CHANCE_WORDS, _LONG_RUN_WORDS = 3, 8
_LONG_RUN_WEIGHT = _LONG_RUN_WORDS * winnowing.WORD_WEIGHT
_VARYING_SHARE, _LARGE_SHARE = 0.2, 0.1
_MEMBERS_AT_ONCE = _TEMPLATES_REMEMBERED = 1000
_PROSE_WORDS = 4
_QUESTION_MARKS = "?", "\uff1f", "\u061f"
# A line break ends no sentence, since copies may be wrapped at different widths.
_SENTENCE = re.compile(r"(?:[^.!?\u3002\uff1f\u061f\n]|\n(?!\s*\n))++[?\uff1f\u061f]?")
# From U+0E00 on there are scripts without spaces, in which eight characters are about four words.
_UNSPACED = re.compile(r"[\u0e00-\U0003ffff]{8}")


def is_prose(value: str) -> bool:
    """Say whether a field is a question, or has four words without digits. A date has fewer."""
    words = (word for word in value.split(None, 100) if not any(map(str.isdigit, word)))
    has_words = next(itertools.islice(words, _PROSE_WORDS - 1, None), None) is not None
    return has_words or value.rstrip().endswith(_QUESTION_MARKS) or bool(_UNSPACED.search(value))


def _questions(text: Text) -> set[str]:
    sentences = _SENTENCE.findall(text) if isinstance(text, str) else ()
    return {" ".join(each.split()) for each in sentences if each.endswith(_QUESTION_MARKS)}


def evidence_of_template(match: Match[Any]) -> int:
    """Weigh a match. A family whose total is under `FILLINGS_NEEDED` cannot have a filling."""
    return (
        0 if match.identical else FILLINGS_NEEDED if match.similarity < _SIMILARITY_IF_LARGE else 1
    )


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
                f" {' or '.join(names)}. To compare fewer fields, name them with {field_option}."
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
        self, family: Hashable, original: Original, members: Iterable[tuple[Record, Match[Any]]]
    ) -> Iterator[Spared]:
        """Yield the members that are not to be dropped for `original`, in their order.

        Each member comes with its match. A family may be given again with further members, as those
        of a stream arrive.
        """
        judged = (
            (record, match, self.differing_part(record, original, match.identical))
            for record, match in members
            if isinstance(record.text, str | list)  # A signature has no words to look at.
        )
        doubtful = (
            (record, match, part) for record, match, part in judged if part or not match.identical
        )
        while block := list(itertools.islice(doubtful, _MEMBERS_AT_ONCE)):
            texts = [(record.text, match.similarity) for record, match, part in block if not part]
            fills = iter(self._fill_template(family, original.record.text, texts))
            for record, _, part in block:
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
            if a != b and not (self._are_similar(a, b) and self._ask_the_same(a, b)):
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

    def _ask_the_same(self, a: Text, b: Text) -> bool:
        """Compare the questions alone, since a passage in the same part would outweigh them."""
        in_a, in_b = (_questions(text) for text in (a, b))
        only_a, only_b = " ".join(sorted(in_a - in_b)), " ".join(sorted(in_b - in_a))
        return not (only_a and only_b) or self._are_similar(only_a, only_b)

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

    def _fill_template(
        self, family: Hashable, kept: Text | None, texts: Sequence[tuple[Text, float]]
    ) -> list[bool]:
        if not (self._keeps_templates and texts):
            return [False] * len(texts)
        kept = kept if isinstance(kept, str | list) else None  # It may have been a signature.
        template = self._templates.pop(family, None) or _Template(self._sketcher, kept, texts[0][0])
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
    """Tells the fillings of a template from edited copies, among the texts of one family.

    A *place* is a gap between two words of the kept text, or one of its ends. A text is a filling
    if any of these holds:

    - It differs at a place where three texts have different words, and where a fifth of all that
      differ do so, which scattered edits do not.
    - It is one of three that have different runs of eight words, anywhere.
    - It and the kept text have different runs of eight words at one place, each a tenth of the
      whole. Such texts lie near the threshold, so chance spreads them over many small families.

    If the kept text is not known, the first text stands in for it.
    """

    def __init__(self, sketcher: Sketcher, kept: Text | None, first: Text) -> None:
        self._winnower, self._text = sketcher.winnower, first if kept is None else kept
        self._has_stand_in = kept is None
        self._needed = FILLINGS_NEEDED - self._has_stand_in
        self._long_runs: set[int] = set()
        self._counts: Counter[int] = Counter()
        self._fillings: defaultdict[int, set[int]] = defaultdict(set)
        self._varying: set[int] = set()
        self._differing_count = self.filling_count = 0

    def are_fillings(self, texts: Sequence[tuple[Text, float]]) -> list[bool]:
        """Say which further texts are fillings. Each comes with its similarity to the kept text."""
        encoded = [encoding.encode(self._text), *(encoding.encode(text) for text, _ in texts)]
        units = self._winnower.units(encoding.pack(encoded))
        kept, *others = (units.at(row) for row in range(len(encoded)))
        kept = kept[kept != winnowing.IGNORED]
        runs = [
            tuple(
                _differences(
                    kept, words[words != winnowing.IGNORED], similarity < _SIMILARITY_IF_LARGE
                )
            )
            for words, (_, similarity) in zip(others, texts, strict=True)
        ]
        for own in filter(None, set(runs)):
            self._count(own)
        least = _VARYING_SHARE * self._differing_count
        self._varying.update(
            place
            for place, fillings in self._fillings.items()
            if len(fillings) >= self._needed and self._counts[place] >= least
        )
        fills = [any(map(self._is_filling, own)) for own in runs]
        self.filling_count += sum(fills)
        if self._has_stand_in and self.filling_count:
            return [is_filling or not own for is_filling, own in zip(fills, runs, strict=True)]
        return fills

    def _is_filling(self, run: "_Difference") -> bool:
        is_one_of_several = run.is_long and len(self._long_runs) >= self._needed
        return run.is_large or is_one_of_several or not self._varying.isdisjoint(run.places)

    def _count(self, runs: tuple["_Difference", ...]) -> None:
        self._differing_count += 1
        for places, words, is_long, _ in runs:
            self._counts.update(places)
            if is_long and len(self._long_runs) < self._needed:
                self._long_runs.add(words)
            for place in places:
                if len(self._fillings[place]) < self._needed:
                    self._fillings[place].add(words)

    def shared_text(self) -> Text:
        """Return the longest stretch of the kept text in which few texts differ."""
        units, offsets = self._winnower.locate(encoding.encode(self._text))
        offsets, least = offsets[units != winnowing.IGNORED], _VARYING_SHARE * self._differing_count
        cuts = [0, *sorted(place for place, n in self._counts.items() if n >= least), len(offsets)]
        start, stop = max(itertools.pairwise(cuts), key=lambda pair: pair[1] - pair[0])
        return self._text[offsets[start, 0] : offsets[stop - 1, 1]] if stop else self._text


def _differences(kept: U64, words: U64, may_be_large: bool) -> Iterator["_Difference"]:
    i = j = 0
    for kept_start, start, size in equal_runs(kept.tolist(), words.tolist()):
        if (i, j) != (kept_start, start):
            if 0 < size < _CHANCE_WORDS and start + size < len(words):
                continue  # Any two passages have a word or two in common.
            own, replaced = words[j:start], kept[i:kept_start]
            is_long = _is_long(own)
            is_large = may_be_large and is_long and _is_long(replaced)
            is_large = (
                is_large and min(len(own) / len(words), len(replaced) / len(kept)) >= _LARGE_SHARE
            )
            yield _Difference(range(i, kept_start + 1), hash(own.tobytes()), is_long, is_large)
        i, j = kept_start + size, start + size


class _Difference(NamedTuple):
    """The hash of some words that a text has instead of the kept text's, and their places.

    A run `is_long` if it has eight words. It `is_large` if the words that it replaces are as many,
    and both are a tenth of their texts.
    """

    places: range
    words: int
    is_long: bool
    is_large: bool


def _is_long(words: U64) -> bool:
    return len(words) >= _LONG_RUN_WORDS and winnowing.weights(words).sum() >= _LONG_RUN_WEIGHT
