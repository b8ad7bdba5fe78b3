"""The commands that search an index: `query`, `pairs`, `clusters` and `report`."""

import contextlib
import dataclasses
import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import typer

import neardex
from neardex import InvalidValueError, SourceError
from neardex.cli import options
from neardex.cli.commands.inspection import get_document, parse_ids
from neardex.cli.errors import ExitStatus, UsageError
from neardex.cli.options import OutputFormat, flag, option, reject_combination
from neardex.cli.output import RowWriter, print_rows, resolve_format
from neardex.cli.reader import InputReader
from neardex.cli.terminal import show_progress, terminal
from neardex.outputs import check_output_path
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex.ids import Id

_MATCH_COLUMNS = ["query", "id", "similarity", "identical", "metadata"]
_PASSAGE_COLUMNS = ["query", "id", "coverage", "passage"]
_PASSAGE_DETAILS = ["spans", "source_spans", "capped", "metadata", "source_coverage"]
_PASSAGE_EXCERPT_LENGTH = 200


def query(
    location: str = options.INDEX,
    sources: list[str] | None = options.OPTIONAL_SOURCES,
    *,
    texts: list[str] | None = option("TEXT", "Search for this text. Can be repeated.", "--text"),
    ids: list[str] | None = option(
        "ID", "Search for this stored document. Can be repeated.", "--id"
    ),
    threshold: float | None = options.THRESHOLD,
    limit: int | None = options.LIMIT,
    format: OutputFormat | None = options.FORMAT,
    per_query: bool = flag(
        "--per-query", "Print one JSON line for each query, even with no matches."
    ),
    filters: options.FilterOptions,
    measure: options.Measure = options.MEASURE,
    exact: bool = options.EXACT,
    passages: bool = flag("--passages", "Find copied passages. The index needs --passages too."),
    max_per_passage: int | None = option(
        "N", "The most documents to list for a passage. Default: 500.", min=1
    ),
    fail_on_match: bool = flag("--fail-on-match", "Exit with status 3 if anything matches."),
    input_options: options.InputOptions,
    database: options.BulkOptions,
) -> None:
    """Find stored documents that are similar to a text.

    Each --text, --id and document in the sources is a query. A match has the `query`, `id`,
    `similarity`, `identical` and `metadata`. The best come first, and --limit is for each query.

    With --passages, the score is `coverage`, the share of the query that is copied, and `spans`
    are the offsets. `source_coverage` and `source_spans` are those of the stored text. `passage` is
    the start of the longest passage, and `capped` says that --max-per-passage was reached.

    With --fail-on-match, status 0 means that everything was checked. Without a match, the status is
    1 if the input was empty or partly unread.

    Examples:
        neardex query news.db --text "Storm closes the harbour for a second day"
        neardex query news.db incoming.jsonl --threshold 0.5 --where site=wire
        neardex query news.db --id a17 --threshold 0 --limit 5
        neardex query sources.db essays/ --passages --fail-on-match
    """
    sources, texts, ids = sources or [], texts or [], ids or []
    if not (sources or texts or ids):
        raise UsageError("There is nothing to search for. Give --text, --id or a SOURCE.")
    for path in sources:
        if " " in path and not os.path.lexists(path):
            raise SourceError(f"{path}: no such file or folder. To search for a text, pass --text.")
    if per_query and format not in (None, "jsonl"):
        raise UsageError(f"--per-query prints JSON Lines, so it cannot go with --format {format}.")
    keywords = _search_keywords(threshold, measure, exact, passages, max_per_passage)
    keywords |= {"limit": limit, "where": filters.parse()}
    format = "jsonl" if per_query else resolve_format(format)
    columns = _PASSAGE_COLUMNS if passages else _MATCH_COLUMNS
    if format != "table" and passages:
        columns = columns + _PASSAGE_DETAILS
    elif format == "table" and not sources and len(texts) + len(ids) == 1:
        columns = columns[1:]  # A single query needs no column to name it.

    with database.open(location, read_only=True) as index, contextlib.ExitStack() as stack:
        reader = None
        if sources:
            reader = InputReader(sources, input_options, index.path, interactive=per_query)
        stack.enter_context(reader.track("Searching") if reader else show_progress("Searching"))
        writer = stack.enter_context(RowWriter(format, columns))
        search = _Search(index, writer, keywords, passages=passages, per_query=per_query)
        for id in parse_ids(index, ids):
            search.answer_id(id)
        if texts:  # Searching for texts needs a partition to be named, even for none of them.
            for text, matches in zip(texts, search.find_matches(texts), strict=True):
                search.write_answer(text, text, matches)
        if reader:
            search.answer_sources(reader)

    terminal.info(search.summarize())
    if fail_on_match and search.match_count:
        raise typer.Exit(ExitStatus.MATCH_FOUND)
    if fail_on_match and not search.query_count:
        raise SourceError("The input holds no documents, so nothing was checked.")
    if fail_on_match and reader and any(reader.describe_unread()):
        raise SourceError("Some input could not be read, so it may still contain matches.")


def _search_keywords(
    threshold: float | None, measure: str, exact: bool, passages: bool, max_per_passage: int | None
) -> dict[str, Any]:
    """Check the options that depend on the kind of search, and return the library's keywords."""
    if not passages:
        if max_per_passage:
            raise UsageError("--max-per-passage can only be used with --passages.")
        return {"threshold": threshold, "measure": measure, "exact": exact}
    reject_combination(passages=passages, exact=exact, measure=measure != "jaccard")
    # The library would check this too, but its message names min_coverage instead of the option.
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    cap = {"max_per_passage": max_per_passage} if max_per_passage else {}
    return {"min_coverage": threshold or 0.0, **cap}


@dataclasses.dataclass
class _Search:
    """Answers the queries of one `query` command, and prints and counts the matches."""

    index: "neardex.Index"
    writer: RowWriter
    keywords: dict[str, Any]
    passages: bool
    per_query: bool
    query_count = matched_count = match_count = 0

    def find_matches(self, texts: Iterable[Any]) -> Iterator[Any]:
        """Yield the list of matches for each of `texts`."""
        search = self.index.find_passages_many if self.passages else self.index.query_many
        return search(texts, **self.keywords)

    def answer_id(self, id: "Id") -> None:
        """Print the matches of a stored document."""
        if not self.passages:
            self.write_answer(id, None, self.index.similar_to(id, **self.keywords))
            return
        document = get_document(self.index, id)
        if document.text is None:
            raise SourceError("--id with --passages needs an index created with --store-text.")
        # A stored document matches itself, so apply the limit after removing that match.
        keywords: dict[str, Any] = {**self.keywords, "limit": None}
        if (key := self.index.settings.partition_by) is not None:
            keywords["where"] = {key: document.metadata[key]} | (keywords["where"] or {})
        matches = self.index.find_passages(document.text, **keywords)
        matches[:] = [match for match in matches if match.id != id][: self.keywords["limit"]]
        self.write_answer(id, document.text, matches)

    def answer_sources(self, reader: InputReader) -> None:
        """Print the matches of each document that `reader` reads, in order.

        The library reads ahead of its answers, so the documents wait in a queue. Under
        `--per-query`, so does the message about each bad record, which is answered in its turn.
        """
        from neardex.ids import INT

        waiting: deque[tuple[Any, Any] | str] = deque()
        has_int_ids = self.index.settings.id_type == "int"

        def read_texts() -> Iterator[Any]:
            for burst in reader.documents().bursts():
                for id, text, _ in burst:
                    waiting.append((id, text))
                    yield text
                yield neardex.FLUSH

        def catch_up() -> None:
            """Answer the bad records whose turn it is, and flush if no answer is outstanding."""
            while waiting and isinstance(waiting[0], str):
                self.writer.write({"query": None, "matches": [], "error": waiting.popleft()})
            if reader.has_pipe and not waiting:  # The program at its other end may be waiting.
                self.writer.flush()

        def skip(message: str, position: int | None) -> None:
            waiting.append(message)
            catch_up()

        reader.on_skip = skip if self.per_query else None
        if self.query_count:
            catch_up()
        for matches in self.find_matches(read_texts()):
            id, text = cast(tuple[Any, Any], waiting.popleft())
            if has_int_ids:
                with contextlib.suppress(InvalidValueError):  # It is a label, so any text will do.
                    id = INT.parse(id)
            self.write_answer(id, text, matches)
            catch_up()

    def write_answer(self, name: "Id", text: Any, matches: Any) -> None:
        """Print the `matches` that were found for `text`, under the query's `name`."""
        if self.passages:
            rows = _passage_rows(name, text, matches)
        else:
            rows = [{key: getattr(each, key) for key in _MATCH_COLUMNS[1:]} for each in matches]
        self.query_count += 1
        self.matched_count += bool(rows)
        self.match_count += len(rows)
        for row in [{"matches": rows}] if self.per_query else rows:
            self.writer.write({"query": name, **row})

    def summarize(self) -> str:
        """Say how many matches there were, and for how many of the queries."""
        if not self.query_count:
            return "There was nothing to search for."
        summary, queries = "No matches", f"{self.query_count:,} queries"
        if self.match_count:
            summary = format_count(self.match_count, "match", "matches")
            queries = f"{self.matched_count:,} of {queries}"
        return f"{summary}." if self.query_count == 1 else f"{summary} for {queries}."


def _passage_rows(name: "Id", text: Any, matches: "neardex.PassageMatches") -> list[dict[str, Any]]:
    if matches.capped:
        terminal.warn(
            f"A passage of {str(name)[:80]!r} appears in too many documents to list them all."
            " Raise --max-per-passage, or use --ignore to leave boilerplate out of the index."
        )
    rows = []
    for match in matches:
        start, end = max(match.spans, key=lambda span: span[1] - span[0])
        excerpt = text[start : min(end, start + _PASSAGE_EXCERPT_LENGTH)]
        passage = " ".join(excerpt.split() if isinstance(excerpt, str) else excerpt)
        rows.append({**match._asdict(), "capped": matches.capped, "passage": passage})
    return rows


def pairs(
    location: str = options.INDEX,
    *,
    threshold: float | None = options.THRESHOLD,
    limit: int | None = options.LIMIT,
    format: OutputFormat | None = options.FORMAT,
    filters: options.FilterOptions,
    exact: bool = options.EXACT,
    database: options.BulkOptions,
) -> None:
    """List the pairs of similar documents in an index.

    Each pair appears once, as `a` (the older), `b` and `similarity`. --limit keeps the most
    similar.

    Examples:
        neardex pairs news.db --limit 20 --exact
        neardex pairs news.db --threshold 0.9 --format csv > pairs.csv
    """
    where = filters.parse()
    with database.open(location, read_only=True) as index, show_progress("Finding pairs"):
        found = index.pairs(threshold=threshold, limit=limit, where=where, exact=exact)
        rows = ({"a": a, "b": b, "similarity": similarity} for a, b, similarity in found)
        count = print_rows(format, ["a", "b", "similarity"], rows)
    terminal.info(f"{format_count(count, 'pair')}.")


def clusters(
    location: str = options.INDEX,
    *,
    threshold: float | None = options.THRESHOLD,
    limit: int | None = options.LIMIT,
    format: OutputFormat | None = options.FORMAT,
    filters: options.FilterOptions,
    exact: bool = options.EXACT,
    database: options.BulkOptions,
) -> None:
    """List the groups of similar documents in an index.

    A cluster is the `ids` that a chain of similar pairs connects, oldest first. In a table or CSV,
    each id has its own row.

    Examples:
        neardex clusters news.db
        neardex clusters news.db --threshold 0.5 --where site=wire
    """
    where, format = filters.parse(), resolve_format(format)
    number = document_count = 0
    index = database.open(location, read_only=True)
    columns = ["cluster", "size", "id"]
    with index, show_progress("Finding clusters"), RowWriter(format, columns) as writer:
        found = index.clusters(threshold=threshold, limit=limit, where=where, exact=exact)
        for number, ids in enumerate(found, 1):
            document_count += len(ids)
            if format == "jsonl":
                writer.write({"ids": ids})
                continue
            label: dict[str, int | None] = {"cluster": number, "size": len(ids)}
            for id in ids:
                writer.write({**label, "id": id})
                if format == "table":  # A table labels each cluster only once.
                    label = dict.fromkeys(label)
    documents = format_count(document_count, "document")
    terminal.info(f"{format_count(number, 'cluster')}, holding {documents}.")


def report(
    location: str = options.INDEX,
    sources: list[str] | None = options.OPTIONAL_SOURCES,
    *,
    output: str = option("FILE", "The HTML file to write.", "--output", "-o", default=...),
    threshold: float | None = options.THRESHOLD,
    filters: options.FilterOptions,
    exact: bool = options.EXACT,
    passages: bool | None = flag(
        "--passages/--no-passages",
        "Whether to look for copied passages. Default: yes, if you give sources and the index"
        " was created with --passages.",
    ),
    force: bool = options.FORCE,
    input_options: options.InputOptions,
    database: options.BulkOptions,
) -> None:
    """Write an HTML report of near-duplicates.

    Without sources, the report covers the similar pairs within the index. With sources, it has a
    row for each of their documents, and if the index has passages, says how much of each is copied
    and from where. --passages without sources checks the stored texts against one another. The
    report is a single file that works offline. If the index stores texts, it shows each pair side
    by side with the differences marked.

    Examples:
        neardex report news.db -o duplicates.html
        neardex report sources.db essays/ -o essays.html
        neardex report class.db --passages -o class.html
    """
    from neardex.report import write_report

    reject_combination(passages=passages, exact=exact)
    where = filters.parse()
    with database.open(location, read_only=True) as index:
        reader = InputReader(sources, input_options, index.path) if sources else None
        if reader:
            # write_report protects the index and applies --force, but cannot see the sources.
            check_output_path(output, overwrite=True, inputs=reader.reading.paths)
        with reader.track("Writing report") if reader else show_progress("Writing report"):
            write_report(
                index,
                output,
                queries=reader.documents() if reader else None,
                unread=reader.describe_unread() if reader else None,
                on_error=reader.on_error if reader else None,
                threshold=threshold,
                where=where,
                exact=exact,
                passages=passages,
                overwrite=force,
            )
    terminal.info(f"Wrote {output}.")
