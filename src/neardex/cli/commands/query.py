"""The `query` command."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

import neardex
from neardex import SourceError
from neardex.cli.documents import get_document
from neardex.cli.errors import ExitStatus, UsageError
from neardex.cli.formatting import format_count
from neardex.cli.options.common import (
    ExactOption,
    FormatOption,
    IndexArgument,
    MeasureOption,
    OutputFormat,
    QuerySourcesArgument,
    ThresholdOption,
    flag,
    option,
    reject_combination,
)
from neardex.cli.options.database import BulkOptions
from neardex.cli.options.filters import FilterOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.output import OutputRow, open_row_writer, resolve_format
from neardex.cli.progress import show_progress
from neardex.cli.reader import InputReader
from neardex.cli.terminal import terminal

if TYPE_CHECKING:
    from neardex import Index, Match, PassageMatches

_MATCH_COLUMNS = ["query", "id", "similarity", "identical", "metadata"]
_PASSAGE_TABLE_COLUMNS = ["query", "id", "coverage", "passage"]
_PASSAGE_COLUMNS = [
    *_PASSAGE_TABLE_COLUMNS,
    "spans",
    "source_spans",
    "capped",
    "metadata",
    "source_coverage",
]
_PASSAGE_EXCERPT_LENGTH = 200


def query(
    location: IndexArgument,
    sources: QuerySourcesArgument = None,
    *,
    texts: Annotated[
        list[str] | None, option("TEXT", "Search for this text. Can be repeated.", "--text")
    ] = None,
    ids: Annotated[
        list[str] | None,
        option("ID", "Search for documents similar to this stored one. Can be repeated.", "--id"),
    ] = None,
    threshold: ThresholdOption = None,
    limit: Annotated[
        int | None, option("N", "Show at most this many matches for each query.", min=0)
    ] = None,
    format: FormatOption = None,
    filters: FilterOptions,
    measure: MeasureOption = "jaccard",
    exact: ExactOption = False,
    passages: Annotated[
        bool,
        flag(
            "--passages",
            "Find copied passages instead of similar documents. --threshold then sets how much of"
            " the query must be copied. The index must have been created with --passages.",
        ),
    ] = False,
    max_per_passage: Annotated[
        int | None,
        option("N", "List at most this many documents for any one passage. Default: 500.", min=1),
    ] = None,
    fail_on_match: Annotated[
        bool,
        flag(
            "--fail-on-match",
            "Exit with status 3 if anything matches, or otherwise with 1 if some input could not"
            " be read.",
        ),
    ] = False,
    input_options: InputOptions,
    database: BulkOptions,
) -> None:
    """Find stored documents that are similar to a text.

    Search with --text, with --id, or with files, in which each document is a separate query. The
    best matches come first. The queries are not added to the index.

    Examples:
        neardex query news.db --text "Storm closes the harbour for a second day"
        neardex query news.db incoming.jsonl --threshold 0.5 --where site=wire
        neardex query news.db --id a17 --threshold 0 --limit 5
        neardex query sources.db essays/ --passages --fail-on-match
    """
    sources, texts, ids = sources or [], texts or [], ids or []
    _check_queries(sources, texts, ids)
    keywords = _search_keywords(threshold, measure, exact, passages, max_per_passage)
    keywords |= {"limit": limit, "where": filters.parse()}
    search = _search_passages if passages else _search_documents
    format = resolve_format(format)
    columns = _choose_columns(format, passages, not sources and len(texts) + len(ids) == 1)

    query_count = matched_count = 0
    with database.open(location, read_only=True) as index:
        reader = InputReader(sources, input_options, index.path) if sources else None
        with (
            reader.track("Searching") if reader else show_progress("Searching"),
            open_row_writer(format, columns) as writer,
        ):
            # The sources are searched in a call of their own. The position in an error then counts
            # only their documents, and can be turned into a file and a line.
            text_queries = _QueryStream([[(text, text, None) for text in texts]])
            source_queries = _QueryStream(reader.documents().bursts() if reader else ())
            for rows in chain(
                search(index, ids, text_queries, keywords),
                search(index, [], source_queries, keywords),
            ):
                query_count += 1
                matched_count += bool(rows)
                for row in rows:
                    writer.write(row)
                if reader and reader.has_pipe and not source_queries.pending:
                    writer.flush()

    terminal.info(_summarize(writer.count, matched_count, query_count))
    if fail_on_match and matched_count:
        raise typer.Exit(ExitStatus.MATCH_FOUND)
    if fail_on_match and not query_count:
        raise SourceError("The input holds no documents, so nothing was checked.")
    if fail_on_match and reader and any(reader.describe_unread()):
        raise SourceError("Some input could not be read, so it may still contain matches.")


def _check_queries(sources: list[str], texts: list[str], ids: list[str]) -> None:
    if not (sources or texts or ids):
        raise UsageError(
            "There is nothing to search for. Give --text, --id, a file, a folder, or - for"
            " standard input."
        )
    for source in sources:
        if " " in source and not os.path.lexists(source):
            raise SourceError(
                f"{source}: no such file or folder. To search for a text, pass --text."
            )


def _search_keywords(
    threshold: float | None, measure: str, exact: bool, passages: bool, max_per_passage: int | None
) -> dict[str, Any]:
    """Check the options that depend on the kind of search, and return the library's keywords."""
    reject_combination(passages=passages, exact=exact)
    if not passages:
        if max_per_passage:
            raise UsageError("--max-per-passage can only be used with --passages.")
        return {"threshold": threshold, "measure": measure, "exact": exact}
    reject_combination(passages=passages, measure=measure != "jaccard")
    # The library would check this too, but its message names min_coverage instead of the option.
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    keywords: dict[str, Any] = {"min_coverage": threshold or 0.0}
    if max_per_passage:
        keywords["max_per_passage"] = max_per_passage
    return keywords


def _choose_columns(format: OutputFormat, passages: bool, is_single_query: bool) -> list[str]:
    if format != "table":
        return _PASSAGE_COLUMNS if passages else _MATCH_COLUMNS
    columns = _PASSAGE_TABLE_COLUMNS if passages else _MATCH_COLUMNS
    return [name for name in columns if name != "query"] if is_single_query else columns


def _summarize(match_count: int, matched_count: int, query_count: int) -> str:
    if not query_count:
        return "There was nothing to search for."
    matches = format_count(match_count, "match", "matches") if match_count else "No matches"
    if query_count == 1:
        return f"{matches}."
    if not match_count:
        return f"{matches} for {query_count:,} queries."
    return f"{matches} for {matched_count:,} of {query_count:,} queries."


class _QueryStream:
    """Passes the texts of documents to a search, and remembers which documents they came from.

    The library takes plain texts and answers them in order, so each answer belongs to the oldest
    document in `pending`.
    """

    def __init__(self, bursts: Iterable[Iterable[tuple[str, Any, Any]]]) -> None:
        self._bursts = bursts
        self.pending: deque[tuple[str, Any, Any]] = deque()

    def __iter__(self) -> Iterator[Any]:
        for burst in self._bursts:
            for document in burst:
                self.pending.append(document)
                _, text, _ = document
                yield text
            yield neardex.FLUSH


def _search_documents(
    index: "Index", ids: list[str], queries: _QueryStream, keywords: dict[str, Any]
) -> Iterator[list[OutputRow]]:
    """Yield the rows of matches for each of `ids`, and then for each of `queries`."""
    answers = index.query_many(queries, **keywords)
    for id in ids:
        yield _match_rows(id, index.similar_to(id, **keywords))
    for matches in answers:
        query_id, _, _ = queries.pending.popleft()
        yield _match_rows(query_id, matches)


def _match_rows(query_id: str, matches: list["Match"]) -> list[OutputRow]:
    return [
        {
            "query": query_id,
            "id": match.id,
            "similarity": match.similarity,
            "identical": match.identical,
            "metadata": match.metadata,
        }
        for match in matches
    ]


def _search_passages(
    index: "Index", ids: list[str], queries: _QueryStream, keywords: dict[str, Any]
) -> Iterator[list[OutputRow]]:
    """Yield the rows of copied passages for each of `ids`, and then for each of `queries`."""
    answers = index.find_passages_many(queries, **keywords)
    for id in ids:
        text = get_document(index, id).text
        if text is None:
            raise SourceError("--id with --passages needs an index created with --store-text.")
        # A stored document matches itself, so apply the limit after removing that match.
        unlimited: dict[str, Any] = {**keywords, "limit": None}
        matches = index.find_passages(text, **unlimited)
        matches[:] = [match for match in matches if match.id != id][: keywords["limit"]]
        yield _passage_rows(id, text, matches)
    for matches in answers:
        query_id, query_text, _ = queries.pending.popleft()
        yield _passage_rows(query_id, query_text, matches)


def _passage_rows(
    query_id: str, text: str | list[str], matches: "PassageMatches"
) -> list[OutputRow]:
    if matches.capped:
        terminal.warn(
            f"A passage of {query_id[:80]!r} appears in too many documents to list them all."
            " Raise --max-per-passage, or use --ignore to leave boilerplate out of the index."
        )
    rows: list[OutputRow] = []
    for match in matches:
        start, end = max(match.spans, key=lambda span: span[1] - span[0])
        excerpt = text[start : min(end, start + _PASSAGE_EXCERPT_LENGTH)]
        passage = " ".join(excerpt.split() if isinstance(excerpt, str) else excerpt)
        rows.append(
            {"query": query_id, **match._asdict(), "capped": matches.capped, "passage": passage}
        )
    return rows
