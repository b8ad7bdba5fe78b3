"""The `tune` command, and the description of an index's bands that `info` prints too."""

import dataclasses
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import neardex
from neardex import SourceError
from neardex.cli import options
from neardex.cli.errors import UsageError
from neardex.cli.options import OutputFormat, option
from neardex.cli.output import (
    differing_excerpts,
    excerpt,
    format_fields,
    format_size,
    key_value_table,
    print_record,
    print_rows,
    resolve_format,
)
from neardex.cli.reader import InputReader
from neardex.cli.terminal import escape_controls, show_progress, stdout_console
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings
    from neardex.tuning import DroppedPair, Sample

_CHART_WIDTH = 40
_MAX_SQLITE_PAGE_BYTES = 65_536


def tune(
    sources: list[str] | None = options.OPTIONAL_SOURCES,
    *,
    threshold: float | None = option("X", "The threshold to try, from 0 to 1. Default: 0.7."),
    sample_size: int | None = option(
        "N", "The most records to put in the sample. Default: 25,000.", "--sample", min=2
    ),
    format: OutputFormat | None = options.FORMAT,
    input_options: options.InputOptions,
    settings: options.TextSettingsOptions,
    bands: int | None = options.BANDS,
    rows: int | None = options.ROWS,
) -> None:
    """Help choose a threshold and other settings.

    With sources, this takes a sample of your data and advises the flags that suit it. It also
    shows any boilerplate, how many records each threshold would drop, and example pairs near each
    threshold. Any setting that you give is kept. Nothing is written, and no index is needed.

    Without sources, it shows how likely an index would be to find pairs of each similarity, and
    how much disk space it would take. Give a threshold to see the bands that would be chosen for
    it, or give --bands and --rows to see which thresholds they suit.

    Examples:
        neardex tune products.csv --text-field title
        neardex tune --threshold 0.8
        neardex tune --bands 20 --rows 5
    """
    band_options = {"threshold": threshold, "bands": bands, "rows": rows}
    keywords = settings.load() | options.validate_settings(band_options)
    checked = neardex.Settings.from_options(keywords)
    if not sources:
        if unused := _as_flags(_given_options(input_options) | {"sample": sample_size}):
            raise UsageError(f"{unused[0]} can only be used with a SOURCE.")
        _print_banding(checked, format)
        return

    from neardex.tuning import SAMPLE_SIZE, advise, draw_sample, try_thresholds

    reader = InputReader(sources, input_options, keep_metadata=False)
    with reader.track("Reading"):
        sample = draw_sample(reader.documents(), sample_size or SAMPLE_SIZE)
    if not any(sample.texts):
        raise SourceError("The sources hold no text, so there is nothing to base advice on.")
    with show_progress("Trying settings"):
        advice = advise(sample.texts, keywords)
        trials = try_thresholds(sample.texts, advice.options)

    flags = _as_flags(_given_options(settings) | band_options) + _as_flags(advice.changes)
    record = {
        "flags": flags,
        "command": _dedup_command(sources, reader, input_options, flags),
        "reasons": advice.reasons,
        "sampled": len(sample.texts),
        "read": sample.documents_read,
        "read_all": sample.read_all,
        "typo_recall": advice.typo_recall,
        "boilerplate": [{"text": text, "records": count} for text, count in advice.boilerplate],
        "threshold": neardex.Settings.from_options(advice.options).threshold,
        "thresholds": [
            trial._asdict() | {"examples": [_example(pair, sample) for pair in trial.examples]}
            for trial in trials
        ],
    }
    _print_advice(record, " ".join(_describe_sample(sample, reader)), format)


def _as_flags(values: Mapping[str, Any]) -> list[str]:
    """Turn `{"k": 2, "fold": False}` into `["--k", "2", "--no-fold"]`. None is left out."""
    words = []
    for name, value in values.items():
        # An option that can be repeated, such as --text-field, is named in the singular.
        name = name.replace("_fields", "_field").replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                words += [f"--{name}", str(each)]
    return words


def _given_options(group: Any) -> dict[str, Any]:
    """Return the options of a group, such as `InputOptions`, that differ from their defaults."""
    defaults = {field.name: cast(Any, field.default).default for field in dataclasses.fields(group)}
    return {name: value for name, value in vars(group).items() if value != defaults[name]}


def _dedup_command(
    sources: list[str], reader: InputReader, input_options: options.InputOptions, flags: list[str]
) -> str:
    """Write the command that applies the advice, with an output in the format of the input."""
    files = list(reader.reading.paths)
    first_file, output = next(filter(os.path.isfile, files), None), "unique/"
    if first_file is None or first_file.startswith("/dev/"):
        output = "-"
    elif files == [first_file] and (reader.reading.text_fields or input_options.lines):
        output = f"unique-{Path(first_file).name}"
    paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in sources]
    arguments = [*paths, *_as_flags(_given_options(input_options)), *flags, "-o", output]
    return shlex.join(["neardex", "dedup", *arguments])


def _example(pair: "DroppedPair", sample: "Sample") -> dict[str, Any]:
    text, kept_text = differing_excerpts(sample.texts[pair.dropped], sample.texts[pair.kept])
    ids = {"id": sample.ids[pair.dropped], "kept": sample.ids[pair.kept]}
    return ids | {"similarity": pair.similarity, "text": text, "kept_text": kept_text}


def _describe_sample(sample: "Sample", reader: InputReader) -> Iterator[str]:
    read = format_count(sample.documents_read, "record")
    if len(sample.texts) == sample.documents_read and sample.read_all:
        yield f"Compared the whole input, which has {read}."
    else:
        yield (
            f"Compared a random sample of {len(sample.texts):,} from"
            f" {read if sample.read_all else f'the first {read}'}. A sample often holds only one"
            " record of a pair, so dedup may drop a larger share of the whole input."
        )
    if text_fields := list(reader.reading.text_fields):
        yield f"The text came from {format_fields(text_fields)}."
    if sample.shortened:
        yield f"Only the start of {format_count(sample.shortened, 'very long text')} was compared."


def _print_advice(record: dict[str, Any], introduction: str, format: OutputFormat | None) -> None:
    flags, command = shlex.join(record["flags"]), escape_controls(record["command"])
    if resolve_format(format) == "csv":
        rows = [record | trial | {"flags": flags} for trial in record["thresholds"]]
        print_rows(format, ["threshold", "dropped", "sampled", "read", "flags"], rows)
        return
    print_record(format, record, lambda: _render_advice(record, introduction))
    if resolve_format(format) == "table":
        # A line break inside the command would spoil it for pasting.
        stdout_console().print(f"  {command}", soft_wrap=True, style="bold")


def _render_advice(record: dict[str, Any], introduction: str) -> Iterator["RenderableType"]:
    from rich.text import Text as RichText

    yield escape_controls(introduction)
    if record["boilerplate"]:
        yield RichText("\nBoilerplate that many different records share", "bold")
    for passage in record["boilerplate"]:
        yield key_value_table({f"  in {passage['records']:>6,}": excerpt(passage["text"])})
    yield RichText("\nWhat dedup would drop at each threshold, with the advised settings", "bold")
    yield "These count whole texts. dedup also keeps a record if one of its fields differs."
    yield "The least similar pairs are shown. If they are not duplicates, use a higher threshold."
    for trial in record["thresholds"]:
        threshold, dropped = trial["threshold"], trial["dropped"]
        line = f"\nAt {threshold:g}: {dropped:,} dropped ({dropped / record['sampled']:.1%})"
        is_advised = threshold == record["threshold"]
        yield RichText(f"{line}  <- the command below", "green") if is_advised else line
        for pair in trial["examples"]:
            keeps = f"  {pair['similarity']:.2f}  keeps"
            yield key_value_table({keeps: pair["kept_text"], "        drops": pair["text"]})
    yield RichText("\nAdvice", "bold")
    yield " ".join(record["reasons"])
    use_flags = "\nUse this command, or give the same flags to 'neardex add':\n"
    yield use_flags if record["flags"] else "\nKeep the default settings:\n"


def _print_banding(settings: "Settings", format: OutputFormat | None) -> None:
    document_bytes = _estimate_document_bytes(settings)
    names = "threshold", "num_hashes", "bands", "rows"
    record = {name: getattr(settings, name) for name in names}
    record["bytes_per_document"] = document_bytes
    if resolve_format(format) == "csv":
        points = [point | record for point in chance_curve(settings)]
        print_rows(format, list(points[0]), points)
        return

    def render() -> Iterator["RenderableType"]:
        disk = (
            f"about {document_bytes:,} bytes per document, or {format_size(document_bytes * 10**6)}"
            " per million, plus metadata and stored texts"
        )
        yield key_value_table(describe_banding(settings) | {"disk": disk})
        yield from render_chance_curve(settings)

    print_record(format, record | {"chances": chance_curve(settings)}, render)


def describe_banding(settings: "Settings") -> dict[str, object]:
    """Return the threshold, the signature and the bands, as rows for `key_value_table`."""
    return {
        "threshold": settings.threshold,
        "signature": format_count(settings.num_hashes, "hash", "hashes"),
        "bands": f"{settings.bands:,} of {format_count(settings.rows, 'row')}, which find 99% of"
        f" pairs with a similarity of {settings.banding.lowest_threshold} or more",
    }


def chance_curve(settings: "Settings") -> list[dict[str, float]]:
    """Return the chance of finding a pair at the threshold, and at similarities 0.1, 0.2, ... 1."""
    similarities = sorted({step / 10 for step in range(1, 11)} | {settings.threshold})
    return [
        {"similarity": similarity, "chance": settings.banding.chance(similarity)}
        for similarity in similarities
    ]


def render_chance_curve(settings: "Settings") -> Iterator["RenderableType"]:
    """Yield the lines of a bar chart of `chance_curve`."""
    from rich.text import Text as RichText

    yield RichText("\nsimilarity  chance of finding the pair", "bold")
    for point in chance_curve(settings):
        similarity, chance = point["similarity"], point["chance"]
        line = RichText(f"{similarity:10.2f}  {chance:6.4f}  ", no_wrap=True)
        style = "green" if similarity >= settings.threshold else "dim"
        line.append("█" * round(chance * _CHART_WIDTH), style)
        yield line.append(" threshold" if similarity == settings.threshold else "")


def _estimate_document_bytes(settings: "Settings") -> int:
    """Estimate the disk space that one document takes.

    The constants were fitted to SQLite indexes of documents with short ids and no metadata.
    """
    # Only a few very long signatures fit in the largest page, and the rest of the page is wasted.
    signatures_per_page = (_MAX_SQLITE_PAGE_BYTES - 1) // (4 * settings.num_hashes)
    signature_bytes = max(4.25 * settings.num_hashes, _MAX_SQLITE_PAGE_BYTES / signatures_per_page)
    return int(round(signature_bytes + 8.5 * settings.bands + 75, -1))
