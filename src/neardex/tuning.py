"""Choosing settings by trying them on a sample of texts, with no labelled duplicates.

Character shingles are advised if they find clearly more copies than words do, among the texts
themselves or among copies that are given a typo. They are not advised if a quarter of the
further matches look like different texts.
"""

import dataclasses
import heapq
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from neardex.boilerplate import passages_to_ignore, sample_texts
from neardex.functions import tokenize
from neardex.jobs.dedup import DedupJob
from neardex.plurals import format_count
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.sources import DocumentTuple
from neardex.text import encoding
from neardex.text.encoding import Text

SAMPLE_SIZE = 25_000
MAX_TEXT_LENGTH = 200_000
_CHARACTERS_PER_DOCUMENT = 1000  # A sample of texts that are longer than this holds fewer of them.
_READ_FACTOR = 40  # Reading stops after this many times what the sample can hold.

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)

# From the strictest to the loosest. On names, shorter shingles find a typo at the cost of far fewer
# false matches than a lower threshold does, so `k` is lowered first.
_CHARACTER_SETTINGS = (
    {"unit": "char", "k": 3},
    {"unit": "char", "k": 2},
    {"unit": "char", "k": 2, "threshold": 0.6},
    {"unit": "char", "k": 2, "threshold": 0.5},
)
_MISSED_TYPOS = 0.05  # Settings may fail to match this share of the texts to a copy with one typo.
_MORE_COPIES = 0.1  # Finding this much more is finding clearly more.
_DOUBTFUL_SHARE = 0.25
_FEWEST_MATCHES = 5  # Fewer than this may be chance, and count neither for nor against.
_COMMON_SHARE = 0.1  # Boilerplate is worth ignoring if one passage is in this share of the texts.
_TEXTS_GIVEN_TYPOS, _CHARACTERS_COMPARED = 2000, 10_000
_PASSAGES_LISTED, _EXAMPLES, _EXAMPLE_RANGE = 5, 2, 0.1


@dataclasses.dataclass(frozen=True)
class Sample:
    """Documents that were chosen at random, in the order of the input.

    Attributes:
        ids: Their ids.
        texts: Their texts.
        documents_read: The number of documents that they were chosen from.
        read_all: Whether the input was read to its end.
        shortened: How many of the texts were cut to `MAX_TEXT_LENGTH` characters.
    """

    ids: list[str]
    texts: list[Text]
    documents_read: int
    read_all: bool
    shortened: int


def draw_sample(documents: Iterable[DocumentTuple], size: int = SAMPLE_SIZE) -> Sample:
    """Choose up to `size` documents at random. The same input always gives the same sample.

    Each document draws a random priority, and the sample holds those with the highest.
    """
    max_characters = _CHARACTERS_PER_DOCUMENT * max(size, SAMPLE_SIZE)
    max_documents_read = _READ_FACTOR * max(size, SAMPLE_SIZE)
    rng = random.Random(0)
    heap: list[tuple[float, int, str, Text, bool]] = []
    priority_needed = 0.0
    characters_held = characters_read = documents_read = 0
    read_all = True
    for id, text, _ in documents:
        if documents_read >= max_documents_read or characters_read >= _READ_FACTOR * max_characters:
            read_all = False
            break
        documents_read += 1
        characters_read += len(text)
        if (priority := rng.random()) < priority_needed:
            continue
        start = text[:MAX_TEXT_LENGTH]
        heapq.heappush(heap, (priority, documents_read, id, start, len(start) < len(text)))
        characters_held += len(start)
        while len(heap) > size or characters_held > max_characters:
            priority_needed, _, _, removed, _ = heapq.heappop(heap)
            characters_held -= len(removed)
    chosen = sorted(entry[1:] for entry in heap)
    return Sample(
        ids=[id for _, id, _, _ in chosen],
        texts=[text for _, _, text, _ in chosen],
        documents_read=documents_read,
        read_all=read_all,
        shortened=sum(is_shortened for _, _, _, is_shortened in chosen),
    )


class DroppedPair(NamedTuple):
    """A text that `dedup` drops and the one that it keeps instead, as positions in the sample."""

    similarity: float
    dropped: int
    kept: int


class ThresholdTrial(NamedTuple):
    """How many texts `dedup` drops at a threshold, and the least similar pairs just above it."""

    threshold: float
    dropped: int
    examples: list[DroppedPair]


class Advice(NamedTuple):
    """The settings that suit some texts.

    Attributes:
        changes: The options of `neardex dedup` to add to the user's own, by name.
        reasons: The sentences that explain them.
        options: The user's settings together with the advised ones.
        boilerplate: The commonest shared passages, and how many texts have each word for word.
        typo_recall: The share of texts that match a copy with one typo under the advice, or None
            if that was not tried.
    """

    changes: dict[str, Any]
    reasons: list[str]
    options: dict[str, Any]
    boilerplate: list[tuple[Text, int]]
    typo_recall: float | None = None


def advise(texts: Sequence[Text], options: Mapping[str, Any]) -> Advice:
    """Choose settings for these texts, without changing any that `options` gives."""
    passages = passages_to_ignore(sample_texts(texts), Settings.from_options(options))
    commonest = _count_passages(passages[:_PASSAGES_LISTED], texts)
    changes, reasons, options = {}, [], dict(options)
    if commonest and commonest[0][1] >= _COMMON_SHARE * len(texts):
        changes["ignore_common"] = True
        options["ignore"] = [*options.get("ignore", ()), *passages]
        reasons.append("Ignore the boilerplate, unless it is part of what you want to compare.")
    elif commonest:
        reasons.append("The boilerplate is rare, so it need not be ignored.")
    if options.get("ignore"):
        # An ignored text has most of a language's runs of two or three characters, and ignoring
        # those would leave too little of any text.
        reasons.append(
            "Short runs of characters work badly with ignored text, so they were not tried. To"
            " match typos, run tune again with --unit char --k 5, and compare the matches."
        )
        return Advice(changes, reasons, options, commonest)
    changes, more_reasons, recall = _choose_shingles(texts, options)
    return Advice(changes, reasons + more_reasons, options | changes, commonest, recall)


def try_thresholds(texts: Sequence[Text], options: Mapping[str, Any]) -> list[ThresholdTrial]:
    """Deduplicate the texts at the threshold of `options`, and at each of `THRESHOLDS`."""
    trials = []
    for threshold in sorted({*THRESHOLDS, Settings.from_options(options).threshold}):
        pairs = _dropped_pairs(texts, {**options, "threshold": threshold})
        near = (pair for pair in pairs if pair.similarity < min(threshold + _EXAMPLE_RANGE, 1))
        trials.append(ThresholdTrial(threshold, len(pairs), heapq.nsmallest(_EXAMPLES, near)))
    return trials


def with_typo(text: str, rng: random.Random) -> str:
    """Replace one letter or digit with another from the same text, which suits any script."""
    position = rng.choice([at for at, char in enumerate(text) if char.isalnum()])
    replaced = text[position].casefold()
    others = sorted(char for char in set(text) if char.isalnum() and char.casefold() != replaced)
    return text[:position] + (rng.choice(others) if others else "") + text[position + 1 :]


def _choose_shingles(
    texts: Sequence[Text], options: dict[str, Any]
) -> tuple[dict[str, Any], list[str], float | None]:
    """Try the given settings and character shingles. Return the changes, reasons and recall."""
    # A text that is repeated many times, such as "N/A", should not outvote the others.
    distinct = dict.fromkeys(text for text in texts if isinstance(text, str))
    originals, rng = [text for text in distinct if any(map(str.isalnum, text))], random.Random(0)
    if not originals:
        return {}, ["No text has words to measure, so no change is advised."], None
    originals = rng.sample(originals, min(len(originals), _TEXTS_GIVEN_TYPOS))
    typos = [with_typo(text, rng) for text in originals]
    recall = _match_rate(originals, typos, options)
    reasons = [f"Without changes, {recall:.1%} of the texts match a copy with one typo."]

    decided = {*options, "threshold"} if "bands" in options else set(options)
    for candidate in _CHARACTER_SETTINGS:
        changes = {name: value for name, value in candidate.items() if name not in decided}
        new_recall = _match_rate(originals, typos, options | changes)
        if new_recall >= 1 - _MISSED_TYPOS:
            break
    if options.get("unit") == "word" or not changes:
        return {}, reasons, recall

    # The advice is for an index too, which has no rule that keeps the fillings of a template.
    before = {pair.dropped for pair in _dropped_pairs(texts, options, keeps_templates=False)}
    after = _dropped_pairs(texts, options | changes, keeps_templates=False)
    further = [pair for pair in after if pair.dropped not in before]
    doubtful = sum(_look_different(texts[pair.dropped], texts[pair.kept]) for pair in further)
    flags = " ".join(f"--{name} {value}" for name, value in changes.items())
    reasons.append(
        f"With {flags}, {new_recall:.1%} do, and {len(after):,} of the"
        f" {format_count(len(texts), 'record')} match an earlier one, instead of {len(before):,}."
    )
    if doubtful >= max(_FEWEST_MATCHES, _DOUBTFUL_SHARE * len(further)):
        reasons.append(
            f"That is not advised, because {doubtful:,} of the further matches differ mainly in"
            " numbers, or in over a third of their characters."
        )
        return {}, reasons, recall
    finds_more = len(further) - doubtful >= max(_FEWEST_MATCHES, _MORE_COPIES * len(before))
    if not finds_more and new_recall - recall < _MISSED_TYPOS:
        return {}, [*reasons, "That finds too few further copies to be worth a change."], recall
    reasons.append(
        "Different texts may be as alike as a typo makes them, and the shorter they are, the more"
        " often. Add --dropped FILE to list the matches, and review them before deleting anything."
    )
    return changes, reasons, new_recall


def _look_different(a: Text, b: Text) -> bool:
    """Tell whether two texts differ mainly in numbers, or in over a third of their characters.

    These are the two ways in which character shingles match different texts. Another issue number
    or price changes few characters, and long texts in one language share most of their short runs.
    """
    a, b = a[:_CHARACTERS_COMPARED], b[:_CHARACTERS_COMPARED]
    words_a, words_b = (set(filter(str.isalnum, tokenize(text))) for text in (a, b))
    numbers = [sum(map(str.isdigit, own)) for own in (words_a - words_b, words_b - words_a)]
    if all(numbers) and 2 * sum(numbers) >= len(words_a ^ words_b):
        return True
    characters = ("".join(tokenize(text, unit="char")) for text in (a, b))
    return Levenshtein.normalized_distance(*characters) > 1 / 3


def _dropped_pairs(
    texts: Sequence[Text], options: Mapping[str, Any], *, keeps_templates: bool = True
) -> list[DroppedPair]:
    """Run `dedup` on the texts, and return a pair for each one that it drops."""
    settings = Settings.from_options({**options, "id_type": "int"})
    with DedupJob(settings=settings, keeps_templates=keeps_templates) as job:
        return [
            DroppedPair(verdict.match.similarity, verdict.position, verdict.match.id)
            for stretch in job.stretches(list(enumerate(texts)))
            for verdict in job.decide(stretch).dropped_verdicts()
            if verdict.match
        ]


def _match_rate(texts: Sequence[str], copies: Sequence[str], options: Mapping[str, Any]) -> float:
    """Return the share of texts whose estimated similarity to their copy reaches the threshold."""
    sketcher = Sketcher(Settings.from_options(options))
    a, b = (sketcher.signatures(list(map(encoding.encode, each))) for each in (texts, copies))
    return float(((a == b).mean(axis=1) >= sketcher.settings.threshold).mean())


def _count_passages(passages: Sequence[Text], texts: Sequence[Text]) -> list[tuple[Text, int]]:
    """Count the texts that have each passage, whatever its case and spacing, commonest first."""

    def one_line(text: Text) -> str:
        return " ".join(text.split() if isinstance(text, str) else text).casefold()

    lines = list(map(one_line, texts)) if passages else []
    counts = [sum(wanted in line for line in lines) for wanted in map(one_line, passages)]
    return sorted(zip(passages, counts, strict=True), key=lambda each: -each[1])
