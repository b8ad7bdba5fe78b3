"""`write_report`, which checks its arguments, runs the searches and writes the page."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from neardex import Index, InvalidValueError, StorageError, validation
from neardex.ingest.stream import Documents, OnError
from neardex.outputs import check_output_path
from neardex.report.checking import ReportSearch
from neardex.report.collect import collect_findings
from neardex.report.contents import PageContents
from neardex.report.queries import QueryFile
from neardex.report.render import render_page
from neardex.report.table import build_document_rows, build_pair_rows
from neardex.search.criteria import Criteria
from neardex.search.filters import Where
from neardex.sources import Reading
from neardex.sources.output import new_file


class Summary(NamedTuple):
    """What `write_report` found, and how much of it the page shows.

    Attributes:
        pairs: The number of pairs found, either of two documents or of a query and a document.
        listed: The number of pairs that the page lists: those with the 5,000 highest scores.
        with_texts: The number of listed pairs whose texts are shown.
        clusters: The number of clusters, or None in a report on queries or passages.
        queries: The number of texts that were searched for, or None in a report on an index's own
            pairs.
        matched_queries: The number of those texts that are in a pair, or None if `queries` is None.
    """

    pairs: int
    listed: int
    with_texts: int
    clusters: int | None
    queries: int | None
    matched_queries: int | None


def write_report(
    index: Index,
    path: str | os.PathLike[str],
    *,
    queries: Documents | None = None,
    unread: Iterable[object] | None = None,
    on_error: OnError | None = None,
    threshold: float | None = None,
    where: Where | None = None,
    exact: bool = False,
    passages: bool | None = None,
    overwrite: bool = False,
    sources: Iterable[str] = (),
) -> Summary:
    """Write an HTML report on an index's pairs and clusters, or on what `queries` match in it.

    With `queries` or `passages`, the page also has a row for each checked document, with its status
    and, if passages were searched for, the share of it that is copied from all sources together.

    The report is one file that works offline. It contains ids, metadata and any texts that it
    shows. If the call fails, no partial file is left, and an existing file is not changed.

    Args:
        index: The open index to report on.
        path: The file to write.
        queries: The texts to search for, each as `(id, text)` or `(id, text, metadata)`. They are
            read as a stream and are not stored. By default, the index's own documents are compared
            with one another.
        unread: Inputs to list on the page as not checked, each shown as its `str()`. This is
            iterated after `queries`, so it may grow while they are read. If `queries` comes from
            `neardex.sources.read`, the default is the files and records that it skipped.
        on_error: A function to call with the error of each invalid query, which is then skipped.
            By default the error is raised.
        threshold: The lowest score to report, from 0 to 1. Defaults to the index's threshold, or
            to 0 when searching for passages. It does not affect a document's copied share.
        where: A filter on the stored documents' metadata, such as `{"year": {"gte": 2020}}`. On an
            index with partitions, a report on queries or on passages must name a partition here.
        exact: Score by the true Jaccard similarity instead of the estimate.
        passages: Search for shared passages instead of similar documents. The score is then the
            coverage: the share of the query's words that lie in those passages. Without `queries`,
            each stored text is checked against the others. Defaults to True if there are
            `queries`, the index has passages and `exact` is not set.
        overwrite: Replace the file if it exists. The index's own files are never replaced.
        sources: The files that a temporary index was made from. The report is no more open to other
            users than they are.

    Returns:
        The counts of what was found, and of what the page shows.

    Raises:
        InvalidTypeError: If an argument or a query has the wrong type.
        InvalidValueError: If an argument or a query has an invalid value, if both `exact` and
            `passages` are set, or if `path` cannot be used: it exists and `overwrite` is not set,
            it is a folder or one of the index's files, or its folder is missing.
        SettingsError: If the index lacks what the search needs. `passages` needs an index with
            passages. `exact` needs stored texts, and so does `passages` without `queries`.
        StorageError: If the index cannot be read, or the file cannot be written.
    """
    if not isinstance(index, Index):
        raise validation.wrong_type("index", "an Index", index)
    path = validation.path("path", path)
    overwrite = validation.boolean("overwrite", overwrite)
    check_output_path(path, overwrite=overwrite, index_file=index.path)
    search = _choose_search(index, queries is not None, threshold, where, exact, passages)
    if unread is None:
        unread = _skipped_inputs(queries) if isinstance(queries, Reading) else ()
    unread = validation.iterable("unread", unread, "descriptions of inputs")

    with contextlib.closing(QueryFile()) as query_file:
        findings = collect_findings(index, queries, search, query_file, on_error)
        findings.add_unread(unread)
        contents = PageContents(index, query_file)
        documents = build_document_rows(findings.documents.items(), contents)
        cluster_ranks = findings.clusters.rank_by_id if findings.clusters else {}
        pairs = build_pair_rows(findings.pairs.items(), cluster_ranks, index.settings, contents)

    sources = [*sources, index.path] if index.path else list(sources)
    sources += queries.paths if isinstance(queries, Reading) else []
    html = render_page(index.info(), index.path, search, findings, contents, documents, pairs)
    _write_file(path, html, sources)
    return Summary(
        pairs=findings.total,
        listed=len(pairs),
        with_texts=sum("shared" in row for row in pairs),
        clusters=None if findings.clusters is None else findings.clusters.sizes.total(),
        queries=findings.queries,
        matched_queries=None if findings.queries is None else findings.matched_queries,
    )


def _choose_search(
    index: Index,
    has_queries: bool,
    threshold: float | None,
    where: Where | None,
    exact: bool,
    passages: bool | None,
) -> ReportSearch:
    """Check the arguments that describe the search, and fill in their defaults."""
    settings = index.settings
    Criteria.from_arguments(threshold, None, where, exact).cutoff(settings)
    if passages is None:
        passages = has_queries and settings.passages and not exact
    if validation.boolean("passages", passages) and exact:
        raise InvalidValueError("exact is about similarities, so it cannot go with passages.")
    if threshold is None:
        threshold = 0.0 if passages else settings.threshold
    return ReportSearch(float(threshold), where, exact, passages)


def _skipped_inputs(reading: Reading) -> Iterator[object]:
    """Describe what `reading` skipped. This is a generator so that it runs after the reading."""
    yield from reading.missed
    if reading.bad:
        yield f"Bad records skipped: {reading.bad:,}."


def _write_file(path: str, html: str, sources: list[str]) -> None:
    try:
        with new_file(path, sources) as file:
            file.write(html.encode())
    except BrokenPipeError:
        raise  # The program reading the pipe, such as `head`, has stopped. Storage is not at fault.
    except OSError as error:
        raise StorageError(f"The report {path} cannot be written: {error.strerror}.") from None
