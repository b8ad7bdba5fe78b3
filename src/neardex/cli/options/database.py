"""The options that control how an index is opened. They apply to one run only."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import neardex
from neardex import IndexNotFoundError
from neardex.cli.help import HelpSection
from neardex.cli.misplaced import reject_data_as_index
from neardex.cli.options.common import option

if TYPE_CHECKING:
    from neardex import Index

_option = functools.partial(option, section=HelpSection.PERFORMANCE)


@dataclasses.dataclass(frozen=True)
class OpenOptions:
    """The options of every command that opens an index."""

    timeout: Annotated[
        float | None,
        _option("SECONDS", "How long to wait while another process is writing. Default: 30."),
    ] = None

    def open(self, location: str, made_from: Iterable[str] = (), **keywords: Any) -> "Index":
        """Open an index with these options, and with any other `keywords` that `Index` takes.

        If this creates a SQLite file, it is no more open than the files that it is `made_from`.
        """
        reject_data_as_index(location)
        with _limit_permissions(location, made_from):
            return neardex.Index(location, **_as_keywords(self), **keywords)

    def stored_partition_key(self, location: str) -> str | None:
        """Return the key that an index is partitioned by, or None if it has none or is missing."""
        with contextlib.suppress(IndexNotFoundError), self.open(location, read_only=True) as index:
            return index.settings.partition_by
        return None


@dataclasses.dataclass(frozen=True)
class ResourceOptions:
    """The options for threads and memory, which also apply when there is no index."""

    threads: Annotated[
        int | None,
        _option("N", "Number of worker threads. Default: one per core, up to 4.", min=1),
    ] = None
    cache_mb: Annotated[
        int | None,
        _option(
            "N",
            "Memory for caching the index, in MiB. Default: 256 (400 for dedup without --index).",
            min=0,
        ),
    ] = None

    def resource_keywords(self) -> dict[str, Any]:
        """Return the library's keywords for the options that were given."""
        keywords = _as_keywords(self)
        return {name: keywords[name] for name in ("cache_bytes", "threads") if name in keywords}


@dataclasses.dataclass(frozen=True)
class BulkOptions(ResourceOptions, OpenOptions):
    """The options of the commands that work through many documents of an index."""


@dataclasses.dataclass(frozen=True)
class CreateOptions(BulkOptions):
    """The options of the commands that may create an index."""

    journal: Annotated[
        Literal["wal", "delete"] | None,
        _option(
            "wal|delete",
            "SQLite's journal mode, which the file remembers. Use delete on a network drive."
            " Default: wal.",
        ),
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


@contextlib.contextmanager
def _limit_permissions(location: str, sources: Iterable[str]) -> Iterator[None]:
    """Narrow the umask while SQLite creates a file. Its side files then take the same mode."""
    from neardex.permissions import permission_limit

    path = sqlite_path(location) if sources else None
    if path is None or os.path.exists(path):
        yield
        return
    forbidden = 0o777 & ~permission_limit(path, sources)
    umask = os.umask(0o077)
    try:
        os.umask(umask | forbidden)
        yield
    finally:
        os.umask(umask)
