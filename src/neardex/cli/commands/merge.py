"""The `merge` command."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from neardex import IndexNotFoundError
from neardex.cli.options.common import index_argument, sources_argument
from neardex.cli.options.database import CreateOptions, OpenOptions, sqlite_path
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index


def merge(
    target: Annotated[
        str, index_argument("TARGET", "The index to add to. It is created if necessary.")
    ],
    sources: Annotated[
        list[str], sources_argument("SOURCE...", "The indexes to copy documents from.")
    ],
    database: CreateOptions,
) -> None:
    """Copy the documents of other indexes into one index.

    If anything goes wrong, no documents are added. A new TARGET gets the settings of the first
    SOURCE. Each index can be a SQLite file or a postgresql:// URL.

    Examples:
        neardex merge year.db january.db february.db
        neardex merge postgresql://localhost/news news.db
    """
    with contextlib.ExitStack() as stack:
        source_options = OpenOptions(database.timeout)
        source_indexes = [
            stack.enter_context(source_options.open(source, read_only=True)) for source in sources
        ]
        index = stack.enter_context(_open_or_create(target, database, source_indexes))
        with show_progress("Merging"), index.transaction():
            results = [index.merge(source_index) for source_index in source_indexes]
        total = len(index)
    summary = f"Added {format_count(sum(counts.added for counts in results), 'document')}"
    if unchanged := sum(counts.unchanged for counts in results):
        summary += f", {unchanged:,} unchanged"
    terminal.info(f"{summary}. The index holds {total:,}.")


@contextlib.contextmanager
def _open_or_create(
    location: str, database: OpenOptions, sources: list["Index"]
) -> Iterator["Index"]:
    """Open an index, or create it with the settings of the first of the `sources`.

    If this creates a SQLite file and the block fails while it is still empty, the file is deleted.
    """
    from neardex.outputs import index_files

    path = sqlite_path(location)
    new_files = index_files(path) if path and not os.path.exists(path) else []
    try:
        index = database.open(location, create=False)
    except IndexNotFoundError:
        files = [source.path for source in sources if source.path]
        index = database.open(location, files, **sources[0].settings.as_dict())
    with index:
        try:
            yield index
        except BaseException:
            if new_files and len(index) == 0:
                index.close()
                for file in filter(os.path.exists, new_files):
                    os.unlink(file)
            raise
