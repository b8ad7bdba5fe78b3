"""`pairs`, `clusters` and `report`."""

import contextlib
from typing import Annotated

from neardex.cli.feed import Feed, Input
from neardex.cli.options import (
    BusyDatabase,
    Exact,
    Filters,
    Force,
    Format,
    Limit,
    Location,
    Queries,
    Threshold,
    option,
    refuse_together,
)
from neardex.cli.outputs import check_outputs
from neardex.cli.progress import working
from neardex.cli.results import chosen, results, write_rows
from neardex.cli.terminal import counted, screen


def pairs(
    location: Location,
    *,
    threshold: Threshold = None,
    limit: Annotated[int | None, option("N", "Only this many, most similar first.", min=0)] = None,
    filters: Filters,
    exact: Exact = False,
    format: Format = None,
    database: BusyDatabase,
) -> None:
    """List each pair of similar documents in an index.

    In a pair, `a` was added before `b`.

    Examples:
        neardex pairs news.db --limit 20
        neardex pairs news.db --threshold 0.9 --format csv > pairs.csv
    """
    where = filters.parsed()
    with database.open(location, read_only=True) as index, working("Pairing"):
        found = index.pairs(threshold=threshold, limit=limit, where=where, exact=exact)
        rows = ({"a": a, "b": b, "similarity": similarity} for a, b, similarity in found)
        count = write_rows(format, ["a", "b", "similarity"], rows)
    screen.note(f"{counted(count, 'pair')}.")


def clusters(
    location: Location,
    *,
    threshold: Threshold = None,
    limit: Limit = None,
    filters: Filters,
    exact: Exact = False,
    format: Format = None,
    database: BusyDatabase,
) -> None:
    """List the groups of documents that similar pairs connect.

    A group's ids come in the order added. In a table or CSV each id has a row.

    Examples:
        neardex clusters news.db
        neardex clusters news.db --threshold 0.5 --where site=wire
    """
    where, format = filters.parsed(), chosen(format)
    count = members = 0
    with (
        database.open(location, read_only=True) as index,
        working("Clustering"),
        results(format, ["cluster", "size", "id"]) as output,
    ):
        for ids in index.clusters(threshold=threshold, limit=limit, where=where, exact=exact):
            count, members = count + 1, members + len(ids)
            if format == "jsonl":
                output.write({"ids": ids})
                continue
            for at, id in enumerate(ids):
                number, size = (None, None) if at and format == "table" else (count, len(ids))
                output.write({"cluster": number, "size": size, "id": id})
    screen.note(f"{counted(count, 'cluster')}, holding {counted(members, 'document')}.")


def report(
    location: Location,
    sources: Queries = None,
    *,
    output: Annotated[str, option("FILE", "The HTML file to write.", "--output", "-o")],
    threshold: Threshold = None,
    filters: Filters,
    exact: Exact = False,
    passages: Annotated[
        bool | None, option(None, "Whether to look for copied passages. Default: if indexed.")
    ] = None,
    force: Force = False,
    input: Input,
    database: BusyDatabase,
) -> None:
    """Write an HTML report of the matches in an index, or against it.

    The report is one file that works offline. Stored texts are shown side by side.

    Examples:
        neardex report news.db -o duplicates.html
        neardex report sources.db essays/ -o essays.html
    """
    from neardex.report import write_report

    refuse_together(passages=passages, exact=exact)
    where = filters.parsed()
    with database.open(location, read_only=True) as index, contextlib.ExitStack() as stack:
        feed = Feed(sources, input, index.path) if sources else None
        reading = feed.reading if feed else None
        check_outputs({"-o": output}, force=force, index_file=index.path, reading=reading)
        stack.enter_context(feed.consumed("Reporting") if feed else working("Reporting"))
        write_report(
            index,
            output,
            queries=feed.documents() if feed else None,
            unread=feed.passed_over() if feed else None,
            on_error=feed.on_error if feed else None,
            threshold=threshold,
            where=where,
            exact=exact,
            passages=passages,
            overwrite=force,
        )
    screen.note(f"Wrote {output}.")
