"""The `restore` command."""

from typing import Annotated

import neardex
from neardex.cli.options.common import flag, index_argument
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal


def restore(
    backup: Annotated[str, index_argument("BACKUP", "A file that 'neardex backup' wrote.")],
    path: Annotated[str, index_argument("INDEX", "Where the index belongs.")],
    *,
    force: Annotated[
        bool,
        flag(
            "--force",
            "Go on even if INDEX also holds another program's tables, or if the two arguments seem"
            " to be swapped.",
        ),
    ] = False,
) -> None:
    """Put a backup in the place of an index.

    The backup is checked first, and the file that it replaces is kept under a new name. Stop every
    program that has the index open before you run this.

    Examples:
        neardex restore news-monday.db news.db
    """
    with show_progress("Restoring"):
        replaced = neardex.restore(backup, path, force=force)
    kept = f" The file that was there is now {replaced}." if replaced else ""
    terminal.info(f"Restored {path} from {backup}.{kept}")
