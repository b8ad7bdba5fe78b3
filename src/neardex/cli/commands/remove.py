"""The `remove` command."""

from typing import Annotated

from neardex import UnknownIdError
from neardex.cli.documents import parse_ids
from neardex.cli.errors import UsageError
from neardex.cli.options.common import IndexArgument, argument, flag, option
from neardex.cli.options.database import OpenOptions
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count


def remove(
    location: IndexArgument,
    ids: Annotated[
        list[str] | None, argument("[ID...]", "The ids of the documents to remove.")
    ] = None,
    *,
    ids_from: Annotated[
        str | None,
        option("FILE", "Read ids from this file, one per line. Use - for standard input."),
    ] = None,
    missing_ok: Annotated[
        bool, flag("--missing-ok", "Ignore ids that are not in the index.")
    ] = False,
    database: OpenOptions,
) -> None:
    """Remove documents by id.

    If any of the ids is not in the index, nothing is removed. To erase every trace of the
    documents from the file, run 'neardex compact' afterwards.

    Examples:
        neardex remove news.db a17 a18
        neardex remove news.db --ids-from retracted.txt --missing-ok
    """
    from neardex.sources import read

    if not ids and ids_from is None:
        raise UsageError("Give the ids to remove, or name a file of ids with --ids-from.")
    ids = list(ids or ())
    if ids_from is not None:
        ids += [str(line) for _, line, _ in read(ids_from, format="text", lines=True)]
    with database.open(location, create=False) as index, show_progress("Removing"):
        ids = parse_ids(index, ids)
        if not missing_ok and (unknown := [str(id) for id in ids if id not in index]):
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise UnknownIdError(
                f"There is no document {unknown[0]!r}{others}, so nothing was removed."
                " To ignore unknown ids, pass --missing-ok."
            )
        removed = format_count(index.remove_many(ids), "document")
        terminal.info(f"Removed {removed}. The index holds {len(index):,}.")
