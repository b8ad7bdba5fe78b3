"""The `pairs` command."""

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
from neardex.cli.output import print_rows
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count


def pairs(
    location: IndexArgument,
    *,
    threshold: ThresholdOption = None,
    limit: Annotated[
        int | None, option("N", "Show only this many pairs, the most similar first.", min=0)
    ] = None,
    format: FormatOption = None,
    filters: FilterOptions,
    exact: ExactOption = False,
    database: BulkOptions,
) -> None:
    """List the pairs of similar documents in an index.

    Each pair is listed once. The column named 'a' holds the document that was added first.

    Examples:
        neardex pairs news.db --limit 20
        neardex pairs news.db --threshold 0.9 --format csv > pairs.csv
    """
    where = filters.parse()
    with database.open(location, read_only=True) as index, show_progress("Finding pairs"):
        found = index.pairs(threshold=threshold, limit=limit, where=where, exact=exact)
        rows = ({"a": a, "b": b, "similarity": similarity} for a, b, similarity in found)
        count = print_rows(format, ["a", "b", "similarity"], rows)
    terminal.info(f"{format_count(count, 'pair')}.")
