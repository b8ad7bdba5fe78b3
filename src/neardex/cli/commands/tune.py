"""The `tune` command."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex import SourceError
from neardex.cli.banding import (
    chance_curve,
    describe_banding,
    estimate_document_bytes,
    render_chance_curve,
)
from neardex.cli.errors import UsageError
from neardex.cli.options.common import (
    FormatOption,
    OutputFormat,
    as_flags,
    given_options,
    option,
    sources_argument,
)
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import (
    BandsOption,
    RowsOption,
    TextSettingsOptions,
    validate_settings,
)
from neardex.cli.output import (
    format_size,
    key_value_table,
    print_record,
    print_rows,
    resolve_format,
)
from neardex.cli.reader import InputReader
from neardex.cli.terminal import show_progress
from neardex.cli.tuning import print_analysis

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings
    from neardex.sources import Reading

_BANDING_SETTINGS = ("threshold", "num_hashes", "bands", "rows")


def tune(
    sources: Annotated[
        list[str] | None,
        sources_argument("[SOURCE...]", "Files or folders of your data. Use - for standard input."),
    ] = None,
    *,
    threshold: Annotated[
        float | None, option("X", "The threshold to try, from 0 to 1. Default: 0.7.")
    ] = None,
    sample_size: Annotated[
        int | None,
        option("N", "The most records to put in the sample. Default: 25,000.", "--sample", min=2),
    ] = None,
    format: FormatOption = None,
    input_options: InputOptions,
    settings: TextSettingsOptions,
    bands: BandsOption = None,
    rows: RowsOption = None,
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
    options = settings.load() | validate_settings(band_options)
    checked = neardex.Settings.from_options(options)
    if not sources:
        if unused := as_flags(given_options(input_options) | {"sample": sample_size}):
            raise UsageError(f"{unused[0]} can only be used with a SOURCE.")
        _print_banding(checked, format)
        return

    from neardex.tuning.analysis import analyse
    from neardex.tuning.sample import SAMPLE_SIZE, draw_sample

    reader = InputReader(sources, input_options, index_path=None, keep_metadata=False)
    with reader.track("Reading"):
        sample = draw_sample(reader.documents(), sample_size or SAMPLE_SIZE)
    if not any(sample.texts):
        raise SourceError("The sources hold no text, so there is nothing to base advice on.")
    with show_progress("Trying settings"):
        analysis = analyse(sample, options)
    flags = as_flags(given_options(settings) | band_options) + as_flags(analysis.advised_options)
    output = _output_name(reader.reading, input_options)
    command = _dedup_command(sources, as_flags(given_options(input_options)) + flags, output)
    print_analysis(analysis, list(reader.reading.text_fields), flags, command, format)


def _output_name(reading: "Reading", input_options: InputOptions) -> str:
    """Suggest an output that suits the input, since `dedup` writes records in their own format."""
    first_file = next(filter(os.path.isfile, reading.paths), None)
    if first_file is None or first_file.startswith("/dev/"):
        return "-"
    has_records = reading.text_fields or input_options.lines
    is_one_file = list(reading.paths) == [first_file]
    return f"unique-{Path(first_file).name}" if has_records and is_one_file else "unique/"


def _dedup_command(sources: list[str], flags: list[str], output: str) -> str:
    """Write the command that applies the advice to the same sources."""
    paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in sources]
    return shlex.join(["neardex", "dedup", *paths, *flags, "-o", output])


def _print_banding(settings: "Settings", format: OutputFormat | None) -> None:
    document_bytes = estimate_document_bytes(settings)
    record: dict[str, Any] = {name: getattr(settings, name) for name in _BANDING_SETTINGS}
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
