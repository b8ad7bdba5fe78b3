"""The arguments, and the groups of options, that several commands take."""

import dataclasses
import json
import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import neardex
from neardex.cli.failures import WrongCallError

if TYPE_CHECKING:
    from neardex import Index


def option(
    metavar: str | None, help: str, *names: str, section: str | None = None, **more: Any
) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help, show_default=False, rich_help_panel=section, **more
    )


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


Location = Annotated[str, argument("INDEX", "A SQLite file, or a postgresql:// URL.")]
Sources = Annotated[list[str], argument("SOURCE...", "Files, folders, or - for standard input.")]
Queries = Annotated[
    list[str] | None, argument("[SOURCE...]", "Files or folders of queries; - is standard input.")
]
FormatName = Literal["table", "jsonl", "csv"]
Format = Annotated[
    FormatName | None,
    option("table|jsonl|csv", "Default: a table on a terminal, JSON Lines in a pipe.", "--format"),
]
Force = Annotated[bool, option(None, "Overwrite an output that exists.", "--force")]
Limit = Annotated[int | None, option("N", "Give at most this many.", min=0)]
Threshold = Annotated[
    float | None, option("X", "The least similarity, from 0 to 1. Default: the index's.")
]
Exact = Annotated[bool, option(None, "Score by the true Jaccard, from stored texts.", "--exact")]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Share the work with the Dask cluster of this scheduler.")
]

_DATABASE = "Database"


@dataclasses.dataclass(frozen=True)
class Database:
    """How an index is opened. None of this is stored in it, but for the journal mode."""

    timeout: Annotated[
        float | None,
        option("SECONDS", "How long to wait for another writer. Default: 30.", section=_DATABASE),
    ] = None

    def open(self, location: str, **keywords: Any) -> "Index":
        if keywords.get("create", not keywords.get("read_only")):
            _refuse_name_of_source(location)
        return neardex.Index(location, **self.keywords(), **keywords)

    def keywords(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if "cache_mb" in given:
            given["cache_bytes"] = given.pop("cache_mb") * 2**20
        return given


@dataclasses.dataclass(frozen=True)
class BusyDatabase(Database):
    cache_mb: Annotated[
        int | None, option("N", "Memory for bands, in MiB. Default: 256.", section=_DATABASE, min=0)
    ] = None
    threads: Annotated[
        int | None,
        option("N", "Threads that sign texts. Default: up to 4.", section=_DATABASE, min=1),
    ] = None

    def resources(self) -> dict[str, Any]:
        """The keywords that also apply to work with no index."""
        given = self.keywords()
        return {name: given[name] for name in ("cache_bytes", "threads") if name in given}


@dataclasses.dataclass(frozen=True)
class NewDatabase(BusyDatabase):
    journal: Annotated[
        Literal["wal", "delete"] | None,
        option("wal|delete", "Use delete on a network drive. Default: wal.", section=_DATABASE),
    ] = None


def file_of(location: str) -> str | None:
    """The SQLite file that `location` names, whether or not it exists."""
    from neardex.db.location import resolve

    return resolve(location, name=None, timeout=0, read_only=True, journal=None)[0].file


def _refuse_name_of_source(location: str) -> None:
    """With INDEX forgotten, a first source that is empty would become the index."""
    from neardex.sources.formats import format_named_by

    file = file_of(location) if format_named_by(location) else None
    if file and os.path.isfile(file) and not os.path.getsize(file):
        raise WrongCallError(
            f"{location} is an empty source, not an index. Name the index first, as in news.db."
        )


@dataclasses.dataclass(frozen=True)
class Filters:
    where: Annotated[
        list[str] | None,
        option("KEY=VALUE", "Only documents with this metadata, compared as text. Repeatable."),
    ] = None
    where_json: Annotated[
        str | None, option("JSON", """A filter with types, as in '{"year": {"gte": 2020}}'.""")
    ] = None

    def parsed(self) -> dict[str, Any] | None:
        conditions = {} if self.where_json is None else _json_object(self.where_json)
        for condition in self.where or ():
            key, equals, value = condition.partition("=")
            if not (key and equals) or key[-1] in "!<>":
                raise WrongCallError(
                    f"--where takes KEY=VALUE, not {condition!r}. For other comparisons use"
                    """ --where-json, as in '{"year": {"gte": 2020}}'."""
                )
            if key in conditions:
                raise WrongCallError(
                    f"There are two conditions on {key!r}. For a choice of values use"
                    """ --where-json, as in '{"site": {"in": ["wire", "blog"]}}'."""
                )
            conditions[key] = {"text": value}
        return conditions or None


def _json_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise WrongCallError(f"--where-json is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise WrongCallError("""--where-json takes an object, as in '{"site": "wire"}'.""")
    return parsed


def refuse_together(**flags: object) -> None:
    """Raise if more than one of these options was given."""
    given = [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]
    if len(given) > 1:
        raise WrongCallError(f"{given[0]} and {given[1]} cannot be used together.")
