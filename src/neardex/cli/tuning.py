"""Printing what `tune` found out about a sample of the user's data."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from neardex.cli.excerpts import excerpt
from neardex.cli.options.common import OutputFormat
from neardex.cli.output import format_fields, print_record, print_rows, resolve_format
from neardex.cli.terminal import escape_controls, stdout_console
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex.text.encoding import Text
    from neardex.tuning.analysis import Analysis
    from neardex.tuning.sample import Sample
    from neardex.tuning.thresholds import DroppedPair, ThresholdTrial

_CSV_COLUMNS = ("threshold", "dropped", "sampled", "estimate_low", "estimate_high", "read", "flags")
_CHARACTERS_BEFORE_DIFFERENCE = 30
_SHORTEST_RELIABLE_K = 3


def print_analysis(
    analysis: "Analysis",
    text_fields: list[str],
    flags: list[str],
    command: str,
    format: OutputFormat | None,
) -> None:
    """Print an analysis, with the `flags` that it advises and a `command` that uses them."""
    sample, advice = analysis.sample, analysis.advice
    counts = {"sampled": len(sample.texts), "read": sample.documents_read}
    thresholds = [_trial_record(trial, sample) for trial in analysis.trials]
    if resolve_format(format) == "csv":
        rows = [row | counts | {"flags": shlex.join(flags)} for row in thresholds]
        print_rows(format, _CSV_COLUMNS, rows)
        return
    record = {
        "flags": flags,
        "command": command,
        "reasons": list(_reasons(analysis)),
        **counts,
        "read_all": sample.read_all,
        "median_words": advice and advice.median_words,
        "typo_recall": advice and advice.typo_recall,
        "boilerplate": [
            {"text": text, "records": count} for text, count in analysis.boilerplate.commonest
        ],
        "threshold": analysis.settings.threshold,
        "thresholds": thresholds,
    }
    print_record(format, record, lambda: _render(analysis, text_fields, flags))
    if resolve_format(format) == "table":
        # A line break inside the command would spoil it for pasting.
        stdout_console().print(f"  {escape_controls(command)}", style="bold", soft_wrap=True)


def _trial_record(trial: "ThresholdTrial", sample: "Sample") -> dict[str, Any]:
    return {
        "threshold": trial.threshold,
        "dropped": trial.dropped,
        "estimate_low": trial.estimate[0],
        "estimate_high": trial.estimate[1],
        "examples": [_example_record(pair, sample) for pair in trial.examples],
    }


def _example_record(pair: "DroppedPair", sample: "Sample") -> dict[str, Any]:
    text, kept_text = _excerpts(sample.texts[pair.dropped], sample.texts[pair.kept])
    return {
        "id": sample.ids[pair.dropped],
        "kept": sample.ids[pair.kept],
        "similarity": pair.similarity,
        "text": text,
        "kept_text": kept_text,
    }


def _excerpts(a: "Text", b: "Text") -> list[str]:
    """Return a line of each text. If their starts look the same, show where they first differ."""
    if excerpt(a) != excerpt(b):
        return [excerpt(a), excerpt(b)]
    lines = [" ".join(text.split() if isinstance(text, str) else text) for text in (a, b)]
    difference = next((i for i, (x, y) in enumerate(zip(*lines, strict=False)) if x != y), None)
    before = min(lines, key=len)[:difference][:-_CHARACTERS_BEFORE_DIFFERENCE]
    start = before.rfind(" ") + 1 or len(before)
    return [("..." if start else "") + excerpt(line[start:]) for line in lines]


def _render(
    analysis: "Analysis", text_fields: list[str], flags: list[str]
) -> Iterator["RenderableType"]:
    yield escape_controls(" ".join(_describe_sample(analysis.sample, text_fields)))
    yield from _render_boilerplate(analysis)
    yield from _render_thresholds(analysis)
    yield from _render_examples(analysis)
    yield _heading("Advice")
    yield " ".join(_reasons(analysis))
    if flags:
        yield "\nUse this command, or give the same flags to 'neardex add':\n"
    else:
        yield "\nKeep the default settings:\n"


def _heading(text: str) -> "RenderableType":
    from rich.text import Text as RichText

    return RichText(f"\n{text}", "bold")


def _describe_sample(sample: "Sample", text_fields: list[str]) -> Iterator[str]:
    read = format_count(sample.documents_read, "record")
    if len(sample.texts) == sample.documents_read:
        yield f"Compared all {read}." if sample.documents_read > 1 else "Read only 1 record."
    else:
        which = read if sample.read_all else f"the first {read}. The rest were not read"
        yield f"Compared a random sample of {len(sample.texts):,} from {which}."
    if text_fields:
        yield f"The text came from {format_fields(text_fields)}."
    if sample.shortened:
        yield f"Only the start of {format_count(sample.shortened, 'very long text')} was compared."


def _render_boilerplate(analysis: "Analysis") -> Iterator["RenderableType"]:
    from rich.table import Table

    passages, commonest, _, _ = analysis.boilerplate
    if not passages:
        yield "No boilerplate was found."
        return
    yield _heading("Boilerplate that many different records share")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    for text, count in commonest:
        grid.add_row(format_count(count, "record"), escape_controls(excerpt(text)))
    yield grid
    if remaining := len(passages) - len(commonest):
        yield f"...and {format_count(remaining, 'more passage')}."


def _render_thresholds(analysis: "Analysis") -> Iterator["RenderableType"]:
    from rich.table import Table

    sampled, read = len(analysis.sample.texts), analysis.sample.documents_read
    yield _heading("Records that dedup would drop, with the settings advised below")
    columns = ["threshold", "dropped", "share"]
    if sampled < read:
        columns = ["threshold", "in the sample", "share", f"estimate for all {read:,}"]
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="right")
    table.add_column()
    for threshold, dropped, (low, high), _ in analysis.trials:
        cells = f"{threshold:g}", f"{dropped:,}", f"{dropped / sampled:.1%}", f"{low:,} to {high:,}"
        if threshold == analysis.settings.threshold:
            table.add_row(*cells[: len(columns)], "<- the command below", style="green")
        else:
            table.add_row(*cells[: len(columns)])
    yield table
    if sampled < read:
        yield (
            "\nA sample often holds only one record of a pair, so it understates the share. Expect"
            " the low estimate if copies come in large groups, and nearer the high one if they come"
            " in pairs. A larger --sample narrows the range."
        )


def _render_examples(analysis: "Analysis") -> Iterator["RenderableType"]:
    from rich.table import Table

    trials = [trial for trial in analysis.trials if trial.examples]
    if trials:
        yield _heading("The least similar pairs that each threshold matches")
        yield "If a pair is not a duplicate to you, choose a higher threshold."
    for trial in trials:
        yield f"\nAt {trial.threshold:g}:"
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for pair in trial.examples:
            example = _example_record(pair, analysis.sample)
            grid.add_row(f"  {pair.similarity:.2f}  keeps", escape_controls(example["kept_text"]))
            grid.add_row("        drops", escape_controls(example["text"]))
        yield grid


def _reasons(analysis: "Analysis") -> Iterator[str]:
    """Yield the sentences that explain the advice."""
    advice, settings, boilerplate = analysis.advice, analysis.settings, analysis.boilerplate
    if boilerplate.should_ignore:
        yield "Ignore the boilerplate, unless it is part of what you want to compare."
        if boilerplate.saved:
            yield f"Otherwise it makes dedup drop {format_count(boilerplate.saved, 'record')}."
    elif boilerplate.passages:
        yield "The boilerplate is rare and changes little, so it need not be ignored."
    if advice is None:
        yield "No text has words to measure, so no change is advised."
        return
    length = f"The median text has {format_count(advice.median_words, 'word')}"
    if settings.ignore:
        length += " besides the ignored text"
    if advice.median_words >= advice.words_needed:
        yield f"{length}, which is enough to compare runs of words."
        return
    yield f"{length}. Under {advice.words_needed}, a few changed words can hide a copy."
    if not advice.changes:
        yield f"With these settings, {advice.typo_recall:.1%} of texts match a copy with one typo."
        if settings.ignore and settings.unit == "word":
            yield (
                "Short runs of characters work badly with ignored text. To match more typos, run"
                " tune again with --unit char --k 5, and compare the matches."
            )
        return
    yield (
        f"Comparing runs of {format_count(settings.k, 'character')} at a threshold of"
        f" {settings.threshold:g} matches {advice.typo_recall:.1%} of the texts to a copy with one"
        f" typo, against {advice.typo_recall_before:.1%} without this advice."
    )
    dropped = next(each.dropped for each in analysis.trials if each.threshold == settings.threshold)
    yield (
        f"It drops {dropped:,} of the {format_count(len(analysis.sample.texts), 'record')}"
        f" compared, instead of {analysis.dropped_before:,}."
    )
    if settings.k < _SHORTEST_RELIABLE_K:
        yield "Among texts this short, many different ones are as alike as a typo makes them."
    else:
        yield "Short texts that differ in only a name or a number will match too."
    yield "Add --dropped FILE to list the matches, and review them before you delete anything."
