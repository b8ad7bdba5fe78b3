"""Judging whether the boilerplate in a sample matters enough to be ignored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from neardex.boilerplate.find import passages_to_ignore
from neardex.settings import Settings
from neardex.text.encoding import Text
from neardex.tuning.thresholds import dropped_pairs

_PASSAGES_LISTED = 5
# Ignoring is advised for a passage in this share of the texts, or to save this share of them.
_COMMON_SHARE, _SAVED_SHARE = 0.1, 0.01


class SharedPassage(NamedTuple):
    """A passage of boilerplate, and the number of sampled texts that have it word for word."""

    text: Text
    texts: int


class BoilerplateTrial(NamedTuple):
    """The boilerplate of a sample, and what ignoring it would change.

    Attributes:
        passages: All the passages, as the `ignore` setting takes them.
        commonest: The first few of them, with their counts.
        saved: The number of texts that `dedup` drops unless the passages are ignored.
        should_ignore: Whether ignoring them is advised.
    """

    passages: list[Text]
    commonest: list[SharedPassage]
    saved: int
    should_ignore: bool


def try_boilerplate(texts: Sequence[Text], options: Mapping[str, Any]) -> BoilerplateTrial:
    """Find the boilerplate in the texts, and deduplicate them with and without it."""
    passages = passages_to_ignore(texts, Settings.from_options(options))
    if not passages:
        return BoilerplateTrial([], [], saved=0, should_ignore=False)
    lines = list(map(_one_line, texts))
    commonest = []
    for passage in passages[:_PASSAGES_LISTED]:
        wanted = _one_line(passage)
        commonest.append(SharedPassage(passage, sum(wanted in line for line in lines)))
    commonest.sort(key=lambda passage: -passage.texts)

    dropped = {pair.dropped for pair in dropped_pairs(texts, options)}
    still_dropped = {pair.dropped for pair in dropped_pairs(texts, ignoring(passages, options))}
    saved = len(dropped - still_dropped)
    is_common = commonest[0].texts >= _COMMON_SHARE * len(texts)
    should_ignore = is_common or saved >= _SAVED_SHARE * len(texts)
    return BoilerplateTrial(passages, commonest, saved, should_ignore)


def ignoring(passages: Sequence[Text], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with these passages added to the `ignore` setting."""
    return {**options, "ignore": [*options.get("ignore", ()), *passages]}


def _one_line(text: Text) -> str:
    return " ".join(text.split() if isinstance(text, str) else text).casefold()
