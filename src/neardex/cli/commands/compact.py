"""The `compact` command."""

from neardex.cli.formatting import format_size
from neardex.cli.options.common import IndexArgument
from neardex.cli.options.database import OpenOptions
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal


def compact(location: IndexArgument, database: OpenOptions) -> None:
    """Free the disk space left by removed documents.

    This also erases their texts from the index file and from its write-ahead log.

    Examples:
        neardex compact news.db
    """
    with database.open(location, create=False) as index, show_progress("Compacting"):
        size_before = index.info().size_bytes
        index.compact()
        size_after = index.info().size_bytes
    terminal.info(f"Compacted from {format_size(size_before)} to {format_size(size_after)}.")
