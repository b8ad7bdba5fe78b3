"""Declaring and checking arguments and options, and the single ones that commands share."""

import glob
import os
import shlex
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import typer

from neardex import NotAnIndexError, SourceError
from neardex.cli.errors import UsageError
from neardex.cli.help import HelpSection
from neardex.outputs import DATABASE_SUFFIXES

SHELL_EXPANDS_WILDCARDS = os.name != "nt"


def argument(metavar: str, help: str) -> Any:
    """Declare a positional argument, which the help calls `metavar`."""
    return typer.Argument(metavar=metavar, help=help)


def index_argument(metavar: str, help: str) -> Any:
    """Declare a positional argument that names an index.

    Data in its place is noticed at once, before any complaint about the other arguments.
    """
    return typer.Argument(metavar=metavar, help=help, callback=reject_data_as_index)


def sources_argument(metavar: str, help: str) -> Any:
    """Declare a positional argument that takes any number of paths, which may have wildcards."""
    return typer.Argument(metavar=metavar, help=help, callback=_expand_wildcards)


def option(
    metavar: str, help: str, *names: str, section: HelpSection | None = None, min: int | None = None
) -> Any:
    """Declare an option that takes a value. Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=section, min=min)


def flag(name: str, help: str, *, section: HelpSection | None = None) -> Any:
    """Declare an option that takes no value. A `name` like "--bag/--no-bag" declares a pair."""
    return typer.Option(name, help=help, rich_help_panel=section)


def _expand_wildcards(sources: list[str] | None) -> list[str] | None:
    """Replace each pattern with the paths that it matches, on Windows, whose shells do not."""
    if SHELL_EXPANDS_WILDCARDS or not sources:
        return sources
    paths = []
    for pattern in map(os.path.expanduser, sources):
        # On Windows only * and ? are wildcards, and brackets are common in names.
        paths += sorted(glob.glob(pattern.replace("[", "[[]"), recursive=True)) or [pattern]
    return paths


def reject_combination(**options: object) -> None:
    """Raise a `UsageError` if more than one of these options was given."""
    given = [f"--{name.replace('_', '-')}" for name, value in options.items() if value]
    if len(given) > 1:
        raise UsageError(f"{given[0]} and {given[1]} cannot be used together.")


def reject_data_as_index(location: str) -> str:
    """Return `location`, unless it names a folder, standard input or a data file."""
    if os.path.isdir(location) or location == "-" or _is_data_file(location):
        source = shlex.quote(location)
        raise NotAnIndexError(
            f"{location} is not an index. To list its near-duplicates, run `neardex find {source}`."
            f" To work with an index, name it first, as in `neardex add my-index.db {source}`."
        )
    return location


def _is_data_file(path: str) -> bool:
    """Say whether this is a file that neither is named like a database nor begins like one."""
    if path.lower().endswith(DATABASE_SUFFIXES) or not os.path.isfile(path):
        return False
    from neardex.sources.files import SQLITE_MAGIC
    from neardex.sources.formats import format_named_by

    with open(path, "rb") as file:
        head = file.read(len(SQLITE_MAGIC))
    # SQLite takes an empty file for a new database, which is right only for one such as mktemp's.
    if not head and format_named_by(path):
        raise UsageError(f"{path} is an empty input file. Name the index first, as in news.db.")
    return head not in (b"", SQLITE_MAGIC)


def reject_index_as_source(sources: Iterable[str]) -> None:
    """Point to `clusters` if `find` is given what looks like an index."""
    for source in sources:
        if source.lower().endswith(DATABASE_SUFFIXES) and os.path.isfile(source):
            raise SourceError(
                f"{source} is named like a database, and `find` reads only documents. If it is an"
                f" index, run `neardex clusters {shlex.quote(source)}`."
            )


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """Turn `{"k": 2, "fold": False}` into `["--k", "2", "--no-fold"]`. None is left out."""
    words = []
    for name, value in options.items():
        # An option that can be repeated, such as --text-field, is named in the singular.
        name = name.replace("_fields", "_field").replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                words += [f"--{name}", str(each)]
    return words


def given_options(group: Any) -> dict[str, Any]:
    """Return the options of a group, such as `InputOptions`, that differ from their defaults."""
    defaults = vars(type(group)())
    return {name: value for name, value in vars(group).items() if value != defaults[name]}


OutputFormat = Literal["table", "jsonl", "csv"]

IndexArgument = Annotated[str, index_argument("INDEX", "A SQLite file, or a postgresql:// URL.")]
SourcesArgument = Annotated[
    list[str], sources_argument("SOURCE...", "Files or folders, or - for standard input.")
]
QuerySourcesArgument = Annotated[
    list[str] | None, sources_argument("[SOURCE...]", "Files or folders, or - for standard input.")
]

MeasureOption = Annotated[
    Literal["jaccard", "containment"],
    option(
        "NAME",
        "jaccard (the default) compares whole texts. containment scores the share of the shorter"
        " text that lies in shared passages, and needs --passages in an index.",
    ),
]
ExactOption = Annotated[
    bool, flag("--exact", "Use the exact similarity, not an estimate. Needs stored texts.")
]
ForceOption = Annotated[bool, flag("--force", "Overwrite the output if it exists.")]
FormatOption = Annotated[
    OutputFormat | None, option("NAME", "table (the default on a terminal), jsonl or csv.")
]
LimitOption = Annotated[int | None, option("N", "Show at most this many results.", min=0)]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Hide progress and summaries.")]
SchedulerOption = Annotated[
    str | None, option("ADDRESS", "Run on this Dask cluster.", section=HelpSection.PERFORMANCE)
]
ThresholdOption = Annotated[
    float | None, option("X", "The lowest similarity to report. Default: the index's threshold.")
]
