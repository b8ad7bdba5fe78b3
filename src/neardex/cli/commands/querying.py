"""`query`."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

import neardex
from neardex.cli.commands.inspecting import stored
from neardex.cli.failures import Status, WrongCallError
from neardex.cli.feed import Feed, Input
from neardex.cli.options import (
    BusyDatabase,
    Exact,
    Filters,
    Format,
    Location,
    Queries,
    Threshold,
    option,
    refuse_together,
)
from neardex.cli.progress import working
from neardex.cli.results import Row, chosen, results
from neardex.cli.terminal import counted, screen
from neardex.errors import SourceError

if TYPE_CHECKING:
    from neardex import Index

_MATCH_COLUMNS = ["query", "id", "similarity", "identical", "metadata"]
_PASSAGE_TABLE = ["query", "id", "coverage", "passage"]
_PASSAGE_COLUMNS = [*_PASSAGE_TABLE, "spans", "source_spans", "capped", "metadata"]


def query(
    location: Location,
    sources: Queries = None,
    *,
    texts: Annotated[
        list[str] | None, option("TEXT", "Look for this text. Repeatable.", "--text")
    ] = None,
    ids: Annotated[
        list[str] | None, option("ID", "Look for others like a stored one. Repeatable.", "--id")
    ] = None,
    threshold: Threshold = None,
    limit: Annotated[int | None, option("N", "At most this many matches a query.", min=0)] = None,
    filters: Filters,
    exact: Exact = False,
    passages: Annotated[
        bool,
        option(None, "Find copied passages. --threshold is then the least coverage.", "--passages"),
    ] = False,
    max_per_passage: Annotated[
        int | None, option("N", "Follow a passage to this many documents. Default: 500.", min=1)
    ] = None,
    fail_on_match: Annotated[
        bool, option(None, "Exit 3 on any match, and 1 if input went unread.", "--fail-on-match")
    ] = False,
    format: Format = None,
    input: Input,
    database: BusyDatabase,
) -> None:
    """Find the stored documents that are like some texts.

    Matches come best first. The queries are not stored.

    Examples:
        neardex query news.db --text "Storm closes the harbour for a second day"
        neardex query news.db incoming.jsonl --threshold 0.5 --where site=wire
        neardex query news.db --id a17 --threshold 0 --limit 5
        neardex query sources.db essays/ --passages --fail-on-match
    """
    if not (sources or texts or ids):
        raise WrongCallError(
            "Say what to look for: --text, --id, a file, a folder, or - for a pipe."
        )
    for source in sources or ():
        if " " in source and not os.path.lexists(source):
            raise SourceError(f"{source}: no such file or folder. To look for a text, pass --text.")
    refuse_together(passages=passages, exact=exact)
    if max_per_passage and not passages:
        raise WrongCallError("--max-per-passage goes with --passages.")
    if passages and threshold is not None and not 0 <= threshold <= 1:
        raise WrongCallError(f"--threshold must be from 0 to 1, not {threshold}.")
    criteria: dict[str, Any] = {"limit": limit, "where": filters.parsed()}
    format = chosen(format)
    columns = _MATCH_COLUMNS
    if passages:
        criteria["min_coverage"] = threshold or 0.0
        criteria |= {"max_per_passage": max_per_passage} if max_per_passage else {}
        columns = _PASSAGE_TABLE if format == "table" else _PASSAGE_COLUMNS
    else:
        criteria |= {"threshold": threshold, "exact": exact}
    if format == "table" and not sources and len([*(texts or ()), *(ids or ())]) == 1:
        columns = columns[1:]

    asked = matched = 0
    with database.open(location, read_only=True) as index:
        feed = Feed(sources, input, index.path) if sources else None
        typed = [(text, text, None) for text in texts or ()]
        with (
            feed.consumed("Searching") if feed else working("Searching"),
            results(format, columns) as output,
        ):
            search = _passages if passages else _matches
            # Searched apart, so that the position in an error is a position in the sources.
            queries = _Queries(feed.documents() if feed else ())
            for rows in chain(
                search(index, ids or [], _Queries(typed), criteria),
                search(index, [], queries, criteria),
            ):
                asked, matched = asked + 1, matched + bool(rows)
                for row in rows:
                    output.write(row)
                if feed and feed.is_live and not queries.waiting:
                    output.flush()

    found = counted(output.count, "match", "matches") if matched else "No matches"
    among = f"{matched:,} of " if matched else ""
    summary = {0: "Nothing to look for.", 1: f"{found}."}
    screen.note(summary.get(asked, f"{found} for {among}{asked:,} queries."))
    if fail_on_match and matched:
        raise typer.Exit(Status.MATCH)
    if fail_on_match and feed and any(feed.passed_over()):
        raise SourceError("Some input was not read, so it is not known to be free of matches.")


class _Queries:
    """Documents as the bare texts that a search takes. Each waits here for its answer."""

    def __init__(self, documents: Iterable[Any]) -> None:
        self._documents = documents
        self.waiting: deque[Any] = deque()

    def __iter__(self) -> Iterator[Any]:
        flush = neardex.FLUSH
        for document in self._documents:
            if document is flush:
                yield flush
            else:
                self.waiting.append(document)
                yield document[1]


def _matches(
    index: "Index", ids: list[str], queries: _Queries, criteria: dict[str, Any]
) -> Iterator[list[Row]]:
    by_id = ((id, index.similar_to(id, **criteria)) for id in ids)
    by_text = (
        (queries.waiting.popleft()[0], each) for each in index.query_many(queries, **criteria)
    )
    for name, matches in chain(by_id, by_text):
        yield [
            {
                "query": name,
                "id": id,
                "similarity": similarity,
                "identical": identical,
                "metadata": metadata,
            }
            for id, similarity, metadata, identical in matches
        ]


def _passages(
    index: "Index", ids: list[str], queries: _Queries, criteria: dict[str, Any]
) -> Iterator[list[Row]]:
    limit = criteria["limit"]
    unlimited: dict[str, Any] = {**criteria, "limit": None}
    answers = index.find_passages_many(queries, **criteria)
    for id in ids:
        text = _stored_text(index, id)
        found = index.find_passages(text, **unlimited)
        found[:] = [match for match in found if match.id != id][:limit]
        yield _passage_rows(id, text, found)
    for found in answers:
        name, text, _ = queries.waiting.popleft()
        yield _passage_rows(name, text, found)


def _stored_text(index: "Index", id: str) -> str | list[str]:
    text = stored(index, id).text
    if text is None:
        raise SourceError("--id with --passages needs an index made with --store-text.")
    return text


def _passage_rows(name: str, text: str | list[str], found: "neardex.PassageMatches") -> list[Row]:
    if found.capped:
        screen.warn(
            f"Capped: a passage of {name[:80]!r} is in very many documents, and not all of them"
            " are listed. Raise --max-per-passage, or leave boilerplate out with --ignore."
        )
    rows: list[Row] = []
    for match in found:
        start, end = max(match.spans, key=lambda span: span[1] - span[0])
        longest = text[start : min(end, start + 200)]
        passage = " ".join(longest.split() if isinstance(longest, str) else longest)
        rows.append({"query": name, **match._asdict(), "capped": found.capped, "passage": passage})
    return rows
