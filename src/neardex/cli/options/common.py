"""Functions for declaring arguments and options, and the single ones that commands share."""

from typing import Annotated, Any, Literal

import typer

from neardex.cli.errors import UsageError
from neardex.cli.help import HelpSection
from neardex.cli.misplaced import reject_data_as_index
from neardex.cli.wildcards import expand_wildcards


def argument(metavar: str, help: str) -> Any:
    """Declare a positional argument, which the help calls `metavar`."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def index_argument(metavar: str, help: str) -> Any:
    """Declare a positional argument that names an index.

    Data in its place is noticed at once, before any complaint about the other arguments.
    """
    return typer.Argument(
        metavar=metavar, help=help, show_default=False, callback=reject_data_as_index
    )


def sources_argument(metavar: str, help: str) -> Any:
    """Declare a positional argument that takes any number of paths, which may have wildcards."""
    return typer.Argument(metavar=metavar, help=help, show_default=False, callback=expand_wildcards)


def option(
    metavar: str,
    help: str,
    *names: str,
    section: HelpSection = HelpSection.GENERAL,
    min: int | None = None,
) -> Any:
    """Declare an option that takes a value. Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=section, min=min)


def flag(name: str, help: str, *, section: HelpSection = HelpSection.GENERAL) -> Any:
    """Declare an option that takes no value. A `name` like "--bag/--no-bag" declares a pair."""
    return typer.Option(name, help=help, rich_help_panel=section)


def reject_combination(**options: object) -> None:
    """Raise a `UsageError` if more than one of these options was given."""
    given = [f"--{name.replace('_', '-')}" for name, value in options.items() if value]
    if len(given) > 1:
        raise UsageError(f"{given[0]} and {given[1]} cannot be used together.")


OutputFormat = Literal["table", "jsonl", "csv"]

IndexArgument = Annotated[str, index_argument("INDEX", "A SQLite file, or a postgresql:// URL.")]
SourcesArgument = Annotated[
    list[str], sources_argument("SOURCE...", "Files or folders to read. Use - for standard input.")
]
QuerySourcesArgument = Annotated[
    list[str] | None,
    sources_argument(
        "[SOURCE...]", "Files or folders of texts to search for. Use - for standard input."
    ),
]

MeasureOption = Annotated[
    Literal["jaccard", "containment"],
    option(
        "NAME",
        "How to score two texts: jaccard (the default) compares them as wholes, and containment"
        " finds a shorter text inside a longer one. An index needs --passages for containment.",
    ),
]
ExactOption = Annotated[
    bool,
    flag(
        "--exact",
        "Compute the exact similarity instead of an estimate. The index must have been created"
        " with --store-text.",
    ),
]
ForceOption = Annotated[bool, flag("--force", "Overwrite the output if it already exists.")]
FormatOption = Annotated[
    OutputFormat | None,
    option(
        "table|jsonl|csv",
        "How to print the results. Default: table on a terminal, otherwise jsonl.",
        "--format",
    ),
]
QuietOption = Annotated[
    bool, typer.Option("--quiet", "-q", help="Hide progress and summaries, but not warnings.")
]
SchedulerOption = Annotated[
    str | None,
    option(
        "ADDRESS",
        "Run on the Dask cluster whose scheduler has this address.",
        section=HelpSection.PERFORMANCE,
    ),
]
ThresholdOption = Annotated[
    float | None,
    option("X", "The lowest similarity to report, from 0 to 1. Default: the index's threshold."),
]
