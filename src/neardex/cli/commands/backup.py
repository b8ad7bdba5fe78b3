"""The `backup` command."""

from typing import Annotated

from neardex.cli.options.common import ForceOption, argument, index_argument
from neardex.cli.options.database import OpenOptions
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal


def backup(
    location: Annotated[str, index_argument("INDEX", "The SQLite index to copy.")],
    path: Annotated[str, argument("FILE", "Where to write the copy.")],
    *,
    force: ForceOption = False,
    database: OpenOptions,
) -> None:
    """Copy an index safely, even while it is being written to.

    The copy is a complete index in a single file, and can be opened from read-only storage.

    Examples:
        neardex backup news.db news-monday.db
    """
    with database.open(location, read_only=True) as index, show_progress("Copying"):
        index.backup(path, overwrite=force)
    terminal.info(f"Wrote {path}.")
