"""The `query` command."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

import neardex
from neardex import InvalidValueError, SourceError
from neardex.cli.answers import AnswerWriter
from neardex.cli.documents import get_document, parse_ids
from neardex.cli.errors import ExitStatus, UsageError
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
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index, Match, PassageMatches
    from neardex.ids import Id

_Answer = tuple["Id", list[OutputRow]]
"""What names a query, and a row for each of its matches."""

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
    per_query: Annotated[
        bool,
        flag(
            "--per-query",
            "Print exactly one JSON line for each query, with a list of its matches, even if it has"
            " none. Each line from a pipe is answered at once.",
        ),
    ] = False,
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
        neardex query news.db incoming.jsonl --per-query
    """
    sources, texts, ids = sources or [], texts or [], ids or []
    _check_queries(sources, texts, ids)
    keywords = _search_keywords(threshold, measure, exact, passages, max_per_passage)
    keywords |= {"limit": limit, "where": filters.parse()}
    search = _search_passages if passages else _search_documents
    if per_query and format not in (None, "jsonl"):
        raise UsageError(f"--per-query prints JSON Lines, so it cannot go with --format {format}.")
    format = "jsonl" if per_query else resolve_format(format)
    columns = _choose_columns(format, passages, not sources and len(texts) + len(ids) == 1)

    query_count = matched_count = match_count = 0
    with database.open(location, read_only=True) as index:
        reader = None
        if sources:
            reader = InputReader(sources, input_options, index.path, interactive=per_query)
        with (
            reader.track("Searching") if reader else show_progress("Searching"),
            open_row_writer(format, columns) as writer,
        ):
            # The sources are searched in a call of their own. The position in an error then counts
            # only their documents, and can be turned into a file and a line.
            text_queries = _QueryStream([[(text, text, None) for text in texts]] if texts else ())
            source_queries = _QueryStream(_read_queries(reader, index) if reader else ())
            answers = AnswerWriter(writer)
            if per_query and reader:
                reader.on_skip = lambda message, _: answers.write_error(
                    message, len(ids) + len(texts) + source_queries.count
                )
            for name, rows in chain(
                search(index, parse_ids(index, ids), text_queries, keywords),
                search(index, [], source_queries, keywords),
            ):
                query_count += 1
                matched_count += bool(rows)
                match_count += len(rows)
                if per_query:
                    answers.write(name, rows)
                else:
                    for row in rows:
                        writer.write(row)
                if reader and reader.has_pipe and not source_queries.pending:
                    writer.flush()

    terminal.info(_summarize(match_count, matched_count, query_count))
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


def _read_queries(reader: InputReader, index: "Index") -> Iterator[Iterable[tuple["Id", Any, Any]]]:
    """Yield the sources in bursts. An id becomes a number if the index's ids are numbers."""
    from neardex.ids import INT

    def with_int_id(document: tuple[str, Any, Any]) -> tuple["Id", Any, Any]:
        with contextlib.suppress(InvalidValueError):  # It is only a label, so any text will do.
            return INT.parse(document[0]), *document[1:]
        return document

    has_int_ids = index.settings.id_type == "int"
    for burst in reader.documents().bursts():
        yield map(with_int_id, burst) if has_int_ids else burst


class _QueryStream:
    """Passes the texts of documents to a search, and remembers which documents they came from.

    The library takes plain texts and answers them in order, so each answer belongs to the oldest
    document in `pending`.
    """

    def __init__(self, bursts: Iterable[Iterable[tuple["Id", Any, Any]]]) -> None:
        self._bursts = bursts
        self.is_empty = bursts == ()
        self.pending: deque[tuple[Id, Any, Any]] = deque()
        self.count = 0

    def __iter__(self) -> Iterator[Any]:
        for burst in self._bursts:
            for document in burst:
                self.pending.append(document)
                self.count += 1
                _, text, _ = document
                yield text
            yield neardex.FLUSH


def _search_documents(
    index: "Index", ids: list["Id"], queries: _QueryStream, keywords: dict[str, Any]
) -> Iterator[_Answer]:
    """Yield the rows of matches for each of `ids`, and then for each of `queries`."""
    for id in ids:
        yield id, _match_rows(id, index.similar_to(id, **keywords))
    if queries.is_empty:  # Texts would need a partition to be named, but ids do not.
        return
    for matches in index.query_many(queries, **keywords):
        query_id, _, _ = queries.pending.popleft()
        yield query_id, _match_rows(query_id, matches)


def _match_rows(query_id: "Id", matches: list["Match"]) -> list[OutputRow]:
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
    index: "Index", ids: list["Id"], queries: _QueryStream, keywords: dict[str, Any]
) -> Iterator[_Answer]:
    """Yield the rows of copied passages for each of `ids`, and then for each of `queries`."""
    for id in ids:
        document = get_document(index, id)
        if (text := document.text) is None:
            raise SourceError("--id with --passages needs an index created with --store-text.")
        # A stored document matches itself, so apply the limit after removing that match.
        unlimited: dict[str, Any] = {**keywords, "limit": None}
        if (key := index.settings.partition_by) is not None:
            unlimited["where"] = {key: document.metadata[key]} | (keywords["where"] or {})
        matches = index.find_passages(text, **unlimited)
        matches[:] = [match for match in matches if match.id != id][: keywords["limit"]]
        yield id, _passage_rows(id, text, matches)
    if queries.is_empty:
        return
    for matches in index.find_passages_many(queries, **keywords):
        query_id, query_text, _ = queries.pending.popleft()
        yield query_id, _passage_rows(query_id, query_text, matches)


def _passage_rows(
    query_id: "Id", text: str | list[str], matches: "PassageMatches"
) -> list[OutputRow]:
    if matches.capped:
        terminal.warn(
            f"A passage of {str(query_id)[:80]!r} appears in too many documents to list them all."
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
