"""The options that say how to open an index, and which of its documents to include.

They apply to one run only.
"""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import neardex
from neardex.cli.errors import UsageError
from neardex.cli.help import HelpSection
from neardex.cli.options.common import option, reject_data_as_index
from neardex.permissions import permission_limit

_option = functools.partial(option, section=HelpSection.PERFORMANCE)
_JSON_FILTER = """'{"year": {"gte": 2020}, "site": {"in": ["a", "b"]}}'"""


@dataclasses.dataclass(frozen=True)
class OpenOptions:
    """The options of every command that opens an index."""

    timeout: Annotated[
        float | None, _option("SECONDS", "How long to wait for another writer. Default: 30.")
    ] = None

    def open(
        self, location: str, made_from: Iterable[str] = (), **keywords: Any
    ) -> "neardex.Index":
        """Open an index with these options, and with any other `keywords` that `Index` takes.

        If this creates a SQLite file, it is no more open than the files that it is `made_from`.
        """
        path = sqlite_path(reject_data_as_index(location))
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

    threads: Annotated[
        int | None, _option("N", "Worker threads. Default: one per core, up to 4.", min=1)
    ] = None
    cache_mb: Annotated[
        int | None,
        _option("N", "The cache's size in MiB. Default: 256 (400 for dedup with no index).", min=0),
    ] = None

    def resource_keywords(self) -> dict[str, Any]:
        """Return the library's keywords for the options that were given."""
        return _as_keywords(ResourceOptions(self.threads, self.cache_mb))


@dataclasses.dataclass(frozen=True)
class BulkOptions(ResourceOptions, OpenOptions):
    """The options of the commands that work through many documents of an index."""


@dataclasses.dataclass(frozen=True)
class CreateOptions(BulkOptions):
    """The options of the commands that may create an index."""

    journal: Annotated[
        Literal["wal", "delete"] | None,
        _option("MODE", "wal (the default), or delete for a network drive. SQLite remembers it."),
    ] = None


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

    where: Annotated[
        list[str] | None,
        option("KEY=VALUE", "Require this metadata value, compared as text. Can be repeated."),
    ] = None
    where_json: Annotated[
        str | None, option("JSON", f"A metadata filter that respects types: {_JSON_FILTER}.")
    ] = None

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
