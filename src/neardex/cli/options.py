"""Declaring and checking arguments and options, and those that several commands share.

An option is declared as the default of a command's parameter. A group of options is a dataclass,
which `neardex.cli.app.wrap_command` expands into one option for each field. A setting that is not
given stays None, so that the index's stored value or the library's default applies.
"""

import contextlib
import dataclasses
import enum
import functools
import glob
import json
import os
import shlex
from collections.abc import Callable, Iterable
from typing import Any, Literal

import typer

import neardex
from neardex import LimitError, NotAnIndexError, SourceError
from neardex.cli.errors import UsageError
from neardex.outputs import DATABASE_SUFFIXES
from neardex.permissions import permission_limit

OutputFormat = Literal["table", "jsonl", "csv"]
Measure = Literal["jaccard", "containment"]

SHELL_EXPANDS_WILDCARDS = os.name != "nt"

_JSON_FILTER = """'{"year": {"gte": 2020}, "site": {"in": ["a", "b"]}}'"""


class HelpSection(enum.StrEnum):
    """The headings that `--help-all` and the manual list the options under."""

    GENERAL = "Options"
    INPUT = "Input options"
    INDEX_SETTINGS = "Index settings"
    TEXT_SETTINGS = "Text settings"
    MINHASH_SETTINGS = "MinHash settings"
    PERFORMANCE = "Performance options"


def argument(metavar: str, help: str, callback: Callable[..., Any] | None = None) -> Any:
    """Declare a positional argument. It may be left out if its `metavar` is in brackets."""
    default = None if metavar.startswith("[") else ...
    return typer.Argument(default, metavar=metavar, help=help, callback=callback)


def index_argument(metavar: str, help: str) -> Any:
    """Declare a positional argument that names an index.

    Data in its place is noticed at once, before any complaint about the other arguments.
    """
    return argument(metavar, help, _reject_data_as_index)


def sources_argument(metavar: str, help: str = "Files or folders, or - for standard input.") -> Any:
    """Declare a positional argument that takes any number of paths, which may have wildcards."""
    return argument(metavar, help, _expand_wildcards)


def option(metavar: str, help: str, *names: str, default: object = None, **more: Any) -> Any:
    """Declare an option that takes a value. Without `names`, it is named after its parameter.

    A `default` of `...` makes it required. `more` are keywords of `typer.Option`.
    """
    return typer.Option(default, *names, metavar=metavar, help=help, **more)


def flag(name: str, help: str, *names: str, **more: Any) -> Any:
    """Declare an option that takes no value. A pair, like "--bag/--no-bag", is None by default."""
    return typer.Option(None if "/" in name else False, name, *names, help=help, **more)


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


def _reject_data_as_index(location: str) -> str:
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


_input_option = functools.partial(option, rich_help_panel=HelpSection.INPUT)
_input_flag = functools.partial(flag, rich_help_panel=HelpSection.INPUT)
_text_option = functools.partial(option, rich_help_panel=HelpSection.TEXT_SETTINGS)
_text_flag = functools.partial(flag, rich_help_panel=HelpSection.TEXT_SETTINGS)
_index_option = functools.partial(option, rich_help_panel=HelpSection.INDEX_SETTINGS)
_index_flag = functools.partial(flag, rich_help_panel=HelpSection.INDEX_SETTINGS)
_minhash_option = functools.partial(option, rich_help_panel=HelpSection.MINHASH_SETTINGS)
_performance_option = functools.partial(option, rich_help_panel=HelpSection.PERFORMANCE)

INDEX = index_argument("INDEX", "A SQLite file, or a postgresql:// URL.")
SOURCES = sources_argument("SOURCE...")
OPTIONAL_SOURCES = sources_argument("[SOURCE...]")

BANDS = _minhash_option("N", "Bands in a signature. Default: chosen from the threshold.")
ROWS = _minhash_option("N", "Hashes in a band. Give it with --bands.")
EXACT = flag("--exact", "Use the exact similarity, not an estimate. An index needs stored texts.")
FORCE = flag("--force", "Overwrite the output if it exists.")
FORMAT = option("NAME", "table (the default on a terminal), jsonl or csv.")
IGNORE_COMMON = _text_flag(
    "--ignore-common/--no-ignore-common",
    "Ignore the text that many records share, or count it like any other. Default: count it, but"
    " keep the different fillings of a template.",
)
LIMIT = option("N", "Show at most this many results.", min=0)
MEASURE = option(
    "NAME",
    "jaccard (the default) compares whole texts. containment scores the share of the shorter text"
    " that lies in shared passages, and needs --passages in an index.",
    default="jaccard",
)
SCHEDULER = _performance_option("ADDRESS", "Run on this Dask cluster.")
THRESHOLD = option("X", "The lowest similarity to report. Default: the index's threshold.")


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """The keywords of `neardex.sources.read`, as command-line options."""

    text_fields: list[str] | None = _input_option(
        "FIELD",
        "The field that holds the text: a name, a path such as post.body, or a column number."
        " Repeat it to join several fields.",
        "--text-field",
    )
    id_field: str | None = _input_option(
        "FIELD",
        "The field that holds the id. Default: a field with a name like id. If there is none,"
        " ids are generated.",
    )
    metadata_fields: list[str] | None = _input_option(
        "FIELD",
        "A field to keep as metadata. Can be repeated. Default: all the other fields.",
        "--metadata-field",
    )
    glob: list[str] | None = _input_option(
        "PATTERN", "In folders, read only the files that match. Can be repeated."
    )
    lines: bool = _input_flag("--lines", "Treat each line of a text file as a document.")
    skip_bad: bool = _input_flag(
        "--skip-bad", "Report each bad record and continue, instead of stopping."
    )
    encoding: str | None = _input_option(
        "NAME", "The encoding of files that have no byte order mark. Default: UTF-8."
    )
    input_format: str | None = _input_option(
        "NAME",
        "The format of the input, such as csv, jsonl or text. Default: detected from the"
        " file's name or contents.",
    )
    header: bool | None = _input_flag(
        "--header/--no-header", "Whether the first row of a table holds the column names."
    )
    header_row: int | None = _input_option(
        "NUMBER", "The row that holds the column names. Default: the first of full width."
    )
    quotes: bool | None = _input_flag(
        "--quotes/--no-quotes",
        "Whether double quotes enclose CSV and TSV cells, or are part of the text.",
    )
    delimiter: str | None = _input_option(
        "CHAR", "The character between CSV columns, or the word 'tab'."
    )
    sheet: str | None = _input_option("NAME", "The sheet to read from an Excel workbook.")
    html_selector: str | None = _input_option(
        "SELECTOR",
        "A CSS selector, such as article, for the part of each HTML page to read. Default: the"
        " main content.",
    )
    short_rows: bool = _input_flag(
        "--short-rows",
        "Accept CSV rows that end at their text, as if a line break had cut them short.",
    )

    def keeping(self, field: str | None) -> "InputOptions":
        """Return options that keep this field as metadata, even if --metadata-field omits it."""
        if not field or not self.metadata_fields or field in self.metadata_fields:
            return self
        return dataclasses.replace(self, metadata_fields=[*self.metadata_fields, field])

    def read_keywords(self) -> dict[str, Any]:
        """Return the keywords for `read`, apart from `on_bad`, which `--skip-bad` stands for."""
        keywords = dict(vars(self))
        del keywords["skip_bad"]
        keywords["format"] = keywords.pop("input_format")
        keywords["metadata_fields"] = self.metadata_fields or None
        return keywords


@dataclasses.dataclass(frozen=True)
class TextSettingsOptions:
    """The settings that affect how two texts are compared, with or without an index."""

    k: int | None = _text_option("N", "Words or characters in each shingle. Default: 3.")
    unit: Literal["word", "char"] | None = _text_option(
        "word|char", "What --k counts. Default: word."
    )
    ignore: list[str] | None = _text_option(
        "FILE", "Boilerplate to ignore, such as a footer. Can be repeated."
    )
    match_ignored: bool | None = _text_flag(
        "--match-ignored/--no-match-ignored",
        "Let a text that is nothing but boilerplate match its exact copies. Default: on.",
    )
    symbols: bool | None = _text_flag(
        "--symbols/--no-symbols", "Compare signs, brackets and emoji too. Default: on."
    )
    fold: bool | None = _text_flag(
        "--fold/--no-fold", "Ignore accents and other spelling variants. Default: on."
    )
    scheme: int | None = _text_option(
        "N", "The version of the rules for splitting a text into words. Default: 2."
    )
    stop_words: str | None = _text_option("FILE", "Words to ignore, one per line.")
    stop_symbols: str | None = _text_option("FILE", "Characters to ignore.")
    bag: bool | None = _text_flag("--bag/--no-bag", "Count a shingle every time it occurs.")
    passage_words: int | None = _text_option("N", "The fewest words in a passage. Default: 9.")
    num_hashes: int | None = _minhash_option("N", "Hashes in a signature. Default: 128.")
    seed: int | None = _minhash_option("N", "The seed for hashing. Default: 0.")

    @property
    def files(self) -> list[str]:
        """The files that these options name."""
        return list(filter(None, [self.stop_symbols, self.stop_words, *(self.ignore or ())]))

    def load(self) -> dict[str, Any]:
        """Read the files that the options name, and return the given settings as keywords."""
        settings = dict(vars(self))
        if self.stop_symbols is not None:
            symbols = "".join(_read_texts("--stop-symbols", [self.stop_symbols], "text"))
            settings["stop_symbols"] = "".join(symbols.split())
        if self.stop_words is not None:
            lines = "".join(_read_texts("--stop-words", [self.stop_words], "text")).splitlines()
            settings["stop_words"] = list(filter(None, map(str.strip, lines)))
        settings["ignore"] = _read_texts("--ignore", self.ignore) if self.ignore else None
        return validate_settings(settings)


@dataclasses.dataclass(frozen=True)
class MatchSettingsOptions(TextSettingsOptions):
    """The settings that decide which of many documents match."""

    threshold: float | None = _index_option(
        "X", "How similar two texts must be, 0 to 1. Default: 0.7."
    )
    partition_by: str | None = _index_option(
        "FIELD", "Match only documents with the same value of this field."
    )
    bands: int | None = BANDS
    rows: int | None = ROWS


@dataclasses.dataclass(frozen=True)
class IndexSettingsOptions(MatchSettingsOptions):
    """All the settings of an index."""

    store_text: bool | None = _index_flag(
        "--store-text/--no-store-text", "Keep texts, for --exact, rebuild and report."
    )
    passages: bool | None = _index_flag(
        "--passages/--no-passages", "Index passages, to find copied ones."
    )
    id_type: Literal["str", "int", "uuid"] | None = _index_option(
        "str|int|uuid", "The type of the ids. Default: str."
    )
    indexed: list[str] | None = _index_option(
        "FIELD", "A field that --where should find quickly. Can be repeated."
    )

    def load(self) -> dict[str, Any]:
        settings = super().load()
        if self.partition_by == "":  # Checking turned this into None, which means "not given".
            settings["partition_by"] = ""
        return settings


def settings_needed(exact: bool, measure: str) -> dict[str, Any]:
    """Return the settings that an index must have to be searched in this way."""
    needed = {"store_text": exact, "passages": measure == "containment"}
    return {name: True for name, is_needed in needed.items() if is_needed}


def validate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Check the settings that were given, and leave out those that are None."""
    from neardex.settings import check_options

    try:
        return check_options(settings)
    except LimitError as error:
        raise UsageError(str(error)) from None


def _read_texts(option_name: str, paths: list[str], format: str | None = None) -> list[Any]:
    from neardex.sources import read
    from neardex.sources.streams import ENCODING_ADVICE

    try:
        reading = read(*paths, format=format)
        texts = [text for _, text, _ in reading]
        if reading.missed:
            raise SourceError(reading.missed[0])
    except SourceError as error:
        # The usual advice is to pass --encoding, but that option applies only to the documents.
        reason = str(error).replace(ENCODING_ADVICE, "Save the file as UTF-8.")
        if reason.endswith("no such file or folder."):
            reason += " This option takes the name of a file that holds the text."
        raise SourceError(f"{option_name}: {reason}") from None
    return texts


@dataclasses.dataclass(frozen=True)
class OpenOptions:
    """The options of every command that opens an index."""

    timeout: float | None = _performance_option(
        "SECONDS", "How long to wait for another writer. Default: 30."
    )

    def open(
        self, location: str, made_from: Iterable[str] = (), **keywords: Any
    ) -> "neardex.Index":
        """Open an index with these options, and with any other `keywords` that `Index` takes.

        If this creates a SQLite file, it is no more open than the files that it is `made_from`.
        """
        path = sqlite_path(_reject_data_as_index(location))
        with contextlib.ExitStack() as stack:
            if made_from and path and not os.path.exists(path):
                # SQLite creates the file, and later gives its side files the same mode.
                forbidden = 0o777 & ~permission_limit(path, made_from)
                stack.callback(os.umask, umask := os.umask(0o077))
                os.umask(umask | forbidden)
            return neardex.Index(location, **_as_keywords(self), **keywords)

    def stored_settings(self, location: str) -> "neardex.Settings | None":
        """Return the settings of an index, or None if it does not exist yet."""
        try:
            with self.open(location, read_only=True) as index:
                return index.settings
        except neardex.IndexNotFoundError:
            return None


@dataclasses.dataclass(frozen=True)
class ResourceOptions:
    """The options for threads and memory, which also apply when there is no index."""

    threads: int | None = _performance_option(
        "N", "Worker threads. Default: one per core, up to 4.", min=1
    )
    cache_mb: int | None = _performance_option(
        "N", "The cache's size in MiB. Default: 256 (400 for dedup with no index).", min=0
    )

    def resource_keywords(self) -> dict[str, Any]:
        """Return the library's keywords for the options that were given."""
        return _as_keywords(ResourceOptions(self.threads, self.cache_mb))


@dataclasses.dataclass(frozen=True)
class BulkOptions(ResourceOptions, OpenOptions):
    """The options of the commands that work through many documents of an index."""


@dataclasses.dataclass(frozen=True)
class CreateOptions(BulkOptions):
    """The options of the commands that may create an index."""

    journal: Literal["wal", "delete"] | None = _performance_option(
        "MODE", "wal (the default), or delete for a network drive. SQLite remembers it."
    )


def _as_keywords(options: object) -> dict[str, Any]:
    keywords = {name: value for name, value in vars(options).items() if value is not None}
    if "cache_mb" in keywords:
        keywords["cache_bytes"] = keywords.pop("cache_mb") * 2**20
    return keywords


def sqlite_path(location: str) -> str | None:
    """Return the path of the file that `location` names, whether or not it exists yet.

    The result is None for an index in PostgreSQL or in memory.
    """
    from neardex.db.location import database_at

    return database_at(location).file


@dataclasses.dataclass(frozen=True)
class FilterOptions:
    """The options that select documents by their metadata."""

    where: list[str] | None = option(
        "KEY=VALUE", "Require this metadata value, compared as text. Can be repeated."
    )
    where_json: str | None = option(
        "JSON", f"A metadata filter that respects types: {_JSON_FILTER}."
    )

    def parse(self) -> dict[str, Any] | None:
        """Combine both options into the library's `where` argument."""
        try:
            conditions = {} if self.where_json is None else json.loads(self.where_json)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"--where-json is not valid JSON: {error}.") from None
        if not isinstance(conditions, dict):
            raise UsageError(f"--where-json takes an object, as in {_JSON_FILTER}.")
        for condition in self.where or ():
            key, equals, value = condition.partition("=")
            if not (key and equals) or key[-1] in "!<>" or key in conditions:
                raise UsageError(
                    f"--where takes one KEY=VALUE for each key, so it cannot take {condition!r}."
                    f" For other conditions, use --where-json, as in {_JSON_FILTER}."
                )
            conditions[key] = {"text": value}
        return conditions or None


@dataclasses.dataclass(frozen=True)
class DedupCommandOptions:
    """What to compare the records with, which copy to keep, and where the results go."""

    output: str | None = option(
        "PATH",
        "Where to write the records that are kept: a file, - for standard output, or a folder"
        " such as clean/, which gets one output for each input file.",
        "--output",
        "-o",
    )
    dry_run: bool = flag(
        "--dry-run", "Only report what would be dropped. Nothing is written but the --dropped file."
    )
    dropped: str | None = option(
        "FILE",
        "List the dropped records in this file, as CSV if its name ends in .csv and otherwise"
        " as JSON Lines.",
    )
    keep: str = option(
        "RULE",
        "Which copy to keep: first (the default), last, longest, max:FIELD or min:FIELD. Among"
        " whole files, max:modified keeps the newest.",
        default="first",
    )
    against: list[str] | None = option(
        "INDEX_OR_SOURCE",
        "Also drop whatever matches this index, file or folder, which is only read. Can be"
        " repeated for files and folders.",
    )
    against_only: bool = flag(
        "--against-only",
        "Drop only what matches --against, and keep the duplicates within the sources.",
    )
    against_text_fields: list[str] | None = option(
        "FIELD",
        "The field that holds the text in the --against files. Repeat it to join several"
        " fields. Default: the same as --text-field.",
        "--against-text-field",
    )
    location: str | None = option(
        "INDEX",
        "Also drop near-duplicates of the documents in this index, and add the kept records to it.",
        "--index",
    )
    exact: bool = EXACT
    measure: Measure = MEASURE
    replace: bool = flag(
        "--replace",
        "With --index, keep a record that has changed since the index saw its id, instead of"
        " stopping with an error.",
    )
    ignore_common: bool | None = IGNORE_COMMON
    force: bool = FORCE
    scheduler: str | None = SCHEDULER

    def check(self, settings: IndexSettingsOptions) -> None:
        """Raise a `UsageError` if these options do not go together, or with the `settings`."""
        if self.output is None and not self.dry_run:
            raise UsageError(
                "Say where to write the kept records with -o, or pass --dry-run for only a report."
            )
        if self.output == self.dropped == "-" and not self.dry_run:
            raise UsageError("-o and --dropped cannot both be standard output.")
        not_on_cluster = {
            "index": self.location,
            "measure": self.measure != "jaccard",
            "partition_by": settings.partition_by,
            "keep": self.keep != "first",
            "against": self.against,
        }
        for name, value in not_on_cluster.items():
            reject_combination(**{name: value}, scheduler=self.scheduler)
        for name, value, needed, is_given in [
            ("--replace", self.replace, "--index", self.location),
            ("--id-type", settings.id_type, "--index", self.location),
            ("--indexed", settings.indexed, "--index", self.location),
            ("--against-text-field", self.against_text_fields, "--against", self.against),
            ("--against-only", self.against_only, "--against", self.against),
        ]:
            if value and not is_given:
                raise UsageError(f"{name} can only be used with {needed}.")
        reject_combination(against_only=self.against_only, index=self.location)
        reject_combination(against_only=self.against_only, keep=self.keep != "first")
