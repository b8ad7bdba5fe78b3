"""Telling the user when most texts are too short for word shingles."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from neardex.cli.terminal import terminal

if TYPE_CHECKING:
    from neardex import Settings
    from neardex.sources import Reading

_MIN_TEXTS = 10
_ENOUGH_WORDS = 53  # From this length on, a text with three changed words matches by default.


def note_short_texts(reading: "Reading", settings: "Settings", given: Mapping[str, Any]) -> None:
    """Point to `tune` if most of the texts that were read are short.

    Nothing is said if the user chose the shingles, in the `given` settings or for the index.
    """
    from neardex.sketch import winnowing
    from neardex.sketch.sketcher import Sketcher
    from neardex.sources.reading import START_LENGTH
    from neardex.text import encoding

    defaults = type(settings)
    if given.keys() & {"unit", "k"} or (settings.unit, settings.k) != (defaults.unit, defaults.k):
        return
    # A text that is repeated many times, such as "N/A", should not outvote the others.
    starts = {start for start in reading.text_starts if isinstance(start, str) and start.strip()}
    if len(starts) < _MIN_TEXTS:
        return
    # Ignored passages weigh nothing. A start that was cut short may be followed by any length.
    locate = Sketcher(settings).winnower.locate
    whole_texts = (encoding.encode(start) for start in starts if len(start) < START_LENGTH)
    weights = [winnowing.weights(locate(text)[0]).sum() for text in whole_texts]
    min_weight = _ENOUGH_WORDS * winnowing.WORD_WEIGHT
    # With only a bare majority, `tune`, which takes a larger sample, might advise no change.
    if sum(weight < min_weight for weight in weights) > 0.65 * len(starts):
        advice = "Run `neardex tune` on them to find better settings."
        if settings.ignore:  # `tune` would only advise the settings that are already in use.
            advice = "To match texts with typos, try --unit char --k 5, and review the matches."
        terminal.info(
            "Most of these texts are so short that a few changed words hide a near-duplicate."
            f" {advice}"
        )
