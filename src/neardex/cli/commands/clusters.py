"""The `clusters` command."""

from typing import Annotated

from neardex.cli.options.common import (
    ExactOption,
    FormatOption,
    IndexArgument,
    ThresholdOption,
    option,
)
from neardex.cli.options.database import BulkOptions
from neardex.cli.options.filters import FilterOptions
from neardex.cli.output import open_row_writer, resolve_format
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count


def clusters(
    location: IndexArgument,
    *,
    threshold: ThresholdOption = None,
    limit: Annotated[int | None, option("N", "Show at most this many clusters.", min=0)] = None,
    format: FormatOption = None,
    filters: FilterOptions,
    exact: ExactOption = False,
    database: BulkOptions,
) -> None:
    """List the groups of similar documents in an index.

    Two documents are in the same cluster if a chain of similar pairs connects them. The ids in a
    cluster are in the order they were added. The table and csv formats have one row for each id.

    Examples:
        neardex clusters news.db
        neardex clusters news.db --threshold 0.5 --where site=wire
    """
    where, format = filters.parse(), resolve_format(format)
    cluster_count = document_count = 0
    with (
        database.open(location, read_only=True) as index,
        show_progress("Finding clusters"),
        open_row_writer(format, ["cluster", "size", "id"]) as writer,
    ):
        for ids in index.clusters(threshold=threshold, limit=limit, where=where, exact=exact):
            cluster_count += 1
            document_count += len(ids)
            if format == "jsonl":
                writer.write({"ids": ids})
                continue
            for position, id in enumerate(ids):
                if format == "table" and position > 0:  # A table labels each cluster only once.
                    writer.write({"cluster": None, "size": None, "id": id})
                else:
                    writer.write({"cluster": cluster_count, "size": len(ids), "id": id})
    terminal.info(
        f"{format_count(cluster_count, 'cluster')},"
        f" holding {format_count(document_count, 'document')}."
    )
