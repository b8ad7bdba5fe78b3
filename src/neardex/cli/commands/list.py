"""The `list` command."""

import sys
from itertools import islice
from typing import Annotated

from neardex.cli.documents import summarize_document, summary_columns
from neardex.cli.options.common import FormatOption, IndexArgument, option
from neardex.cli.options.database import OpenOptions
from neardex.cli.options.filters import FilterOptions
from neardex.cli.output import print_rows


def list_documents(
    location: IndexArgument,
    *,
    limit: Annotated[int | None, option("N", "Show at most this many documents.", min=0)] = None,
    format: FormatOption = None,
    filters: FilterOptions,
    database: OpenOptions,
) -> None:
    """List the documents in an index, in the order they were added.

    Examples:
        neardex list news.db --limit 10
        neardex list news.db --where site=wire --format csv
    """
    where = filters.parse()
    if limit is not None:
        limit = min(limit, sys.maxsize)  # islice accepts nothing larger.
    with database.open(location, read_only=True) as index:
        documents = islice(index.documents(where=where), limit)
        columns = summary_columns(index)
        print_rows(format, columns, (summarize_document(each, columns) for each in documents))
