"""Explaining what to do when a command is given data in the place of an index, or the reverse."""

import os
import shlex
from collections.abc import Iterable

from neardex import NotAnIndexError, SourceError
from neardex.cli.errors import UsageError
from neardex.outputs import DATABASE_SUFFIXES

_HEAD_BYTES = 1024


def reject_data_as_index(location: str) -> str:
    """Return `location`, unless it names a folder or a data file. Nothing is written to it."""
    if os.path.isdir(location):
        what = "a folder"
    elif location == "-" and not os.path.exists(location):
        what = "standard input"
    elif _is_data_file(location):
        # SQLite would take an empty file for a new database, and so make an index of it.
        if not os.path.getsize(location):
            raise UsageError(
                f"{location} is an empty input file, not an index. Name the index first, as in"
                " news.db, or use `neardex find`, which needs none."
            )
        what = "a data file"
    else:
        return location
    source = shlex.quote(location)
    raise NotAnIndexError(
        f"{location} is {what}, not an index. To list its near-duplicates, run"
        f" `neardex find {source}`. To work with an index, name the index before the data, as in"
        f" `neardex add my-index.db {source}`."
    )


def reject_index_as_source(sources: Iterable[str]) -> None:
    """Point to `clusters` if `find` is given what looks like an index."""
    for source in sources:
        if source.lower().endswith(DATABASE_SUFFIXES) and os.path.isfile(source):
            raise SourceError(
                f"{source} is named like a database, and `find` reads only documents. If it is an"
                f" index, run `neardex clusters {shlex.quote(source)}`."
            )


def _is_data_file(path: str) -> bool:
    """Say whether this is a file of documents, as opposed to an index, even a damaged one."""
    if path.lower().endswith(DATABASE_SUFFIXES) or not os.path.isfile(path):
        return False
    from neardex.sources.compression import detect_compression, split_suffixes
    from neardex.sources.files import SQLITE_MAGIC
    from neardex.sources.formats import format_named_by
    from neardex.sources.unsupported import BINARY_FORMATS, find_unsupported

    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False  # Opening it as an index will report why it cannot be read.
    if head.startswith(SQLITE_MAGIC):
        return False
    if format_named_by(path) or find_unsupported(BINARY_FORMATS, suffix=split_suffixes(path)[0]):
        return True
    return bool(head) and (b"\0" not in head or bool(detect_compression(head)))
