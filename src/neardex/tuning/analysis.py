"""Everything that `neardex tune` finds out about a sample."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from neardex.settings import Settings
from neardex.tuning.advice import Advice, advise
from neardex.tuning.boilerplate import BoilerplateTrial, ignoring, try_boilerplate
from neardex.tuning.sample import Sample
from neardex.tuning.thresholds import ThresholdTrial, dropped_pairs, try_thresholds


class Analysis(NamedTuple):
    """The advice for a sample, and what following it would do.

    Attributes:
        sample: The sample.
        boilerplate: The passages that many of its texts share.
        advice: The advised shingles and threshold, or None if the sample has no words.
        settings: The user's settings together with the advised ones.
        trials: What `dedup` drops from the sample with those settings, at several thresholds.
        dropped_before: How many it drops without the advice.
    """

    sample: Sample
    boilerplate: BoilerplateTrial
    advice: Advice | None
    settings: Settings
    trials: list[ThresholdTrial]
    dropped_before: int

    @property
    def advised_options(self) -> dict[str, Any]:
        """The options to add to the user's own, by name."""
        changes = self.advice.changes if self.advice else {}
        return changes | {"ignore_common": True} if self.boilerplate.should_ignore else changes


def analyse(sample: Sample, options: Mapping[str, Any]) -> Analysis:
    """Advise settings for a sample and try them out. The settings in `options` are kept."""
    dropped_before = len(dropped_pairs(sample.texts, options))
    boilerplate = try_boilerplate(sample.texts, options)
    if boilerplate.should_ignore:
        options = ignoring(boilerplate.passages, options)
    advice = advise(sample.texts, options)
    options = {**options, **(advice.changes if advice else {})}
    trials = list(try_thresholds(sample, options))
    settings = Settings.from_options(options)
    return Analysis(sample, boilerplate, advice, settings, trials, dropped_before)
