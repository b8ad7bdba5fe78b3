"""`write_report`, which runs the searches, counts their results, and keeps what fits on a page."""

import contextlib
import dataclasses
import heapq
import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from neardex import Index, StorageError, validation
from neardex.ids import Id
from neardex.index import load_for_pairs
from neardex.ingest.disk_list import DiskList
from neardex.ingest.stream import Documents, OnError
from neardex.outputs import check_output_path
from neardex.report import checking
from neardex.report.checking import CheckedDocument, Search, Source, Status
from neardex.report.page import Page, SavedDocument, histogram_bin
from neardex.search.criteria import Criteria, Where
from neardex.sources import Reading
from neardex.sources.streams import new_file

MAX_DOCUMENTS = 5_000
MAX_PAIRS = 5_000
MAX_CLUSTERS = 200
MAX_UNREAD = 200

T = TypeVar("T")


class Summary(NamedTuple):
    """What `write_report` found, and how much of it the page shows.

    Attributes:
        pairs: The number of pairs found, either of two documents or of a query and a document.
        listed: The number of pairs that the page lists, which is at most 5,000. Copies that
            score 100% take one row each, so this may be less than `pairs` in a small report too.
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
    shows, always as text: a list of tokens has spaces between them, and a control character or a
    lone surrogate appears as U+FFFD. If the call fails, no partial file is left, and an existing
    file is not changed.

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
            It is listed on the page only if you add it to `unread`. By default the error is raised.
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
    search = checking.choose_search(index, queries is not None, threshold, where, exact, passages)
    if unread is None:
        unread = _skipped_inputs(queries) if isinstance(queries, Reading) else ()
    unread = validation.iterable("unread", unread, "descriptions of inputs")

    # Thousands of long documents would fill the memory, so they wait in a temporary file.
    with contextlib.closing(DiskList[CheckedDocument]()) as saved:
        findings, page = _Findings(index, search, saved), Page(index, search, saved)
        if queries is None and not search.passages:
            findings.find_pairs_and_clusters(unread)
        else:
            findings.check_documents(queries, unread, on_error)
        page.add_documents(findings.documents.items())
        page.add_pairs(findings.pairs.items(), findings.cluster_numbers)
    html = page.render(findings=findings, against_index=queries is not None)

    sources = [*sources, index.path] if index.path else list(sources)
    sources += queries.paths if isinstance(queries, Reading) else []
    try:
        with new_file(path, sources) as file:
            file.write(html.encode())
    except BrokenPipeError:
        raise  # The program reading the pipe, such as `head`, has stopped. Storage is not at fault.
    except OSError as error:
        raise StorageError(f"The report {path} cannot be written: {error.strerror}.") from None
    return Summary(
        pairs=findings.histogram.total(),
        listed=len(page.pairs),
        with_texts=sum("shared" in row for row in page.pairs),
        clusters=findings.counts.get("clusters"),
        queries=findings.counts.get("queries"),
        matched_queries=findings.counts.get("matched_queries"),
    )


def _skipped_inputs(reading: Reading) -> Iterator[object]:
    """Describe what `reading` skipped. This is a generator so that it runs after the reading."""
    yield from reading.missed
    if reading.bad:
        yield f"Bad records skipped: {reading.bad:,}."


class _Highest(Generic[T]):
    """The items with the highest ranks so far, up to a limit on their number."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # The top of this heap is the item to drop next: the lowest rank, and the last one found.
        self._heap: list[tuple[float, int, T]] = []
        self._arrivals = itertools.count()

    def add(self, rank: float, item: T) -> bool:
        """Offer an item, and say whether it is kept for now."""
        entry = rank, -next(self._arrivals), item
        if len(self._heap) < self._limit:
            heapq.heappush(self._heap, entry)
            return True
        return heapq.heappushpop(self._heap, entry) is not entry

    def items(self) -> list[T]:
        """Return the kept items, highest rank first. Ties are in the order they were found."""
        return [item for _, _, item in sorted(self._heap, reverse=True)]


class _Findings:
    """The totals of a report, and the pairs, clusters and documents that it lists.

    The best pair of each listed cluster or checked document has 1 added to its rank, so that a
    crowd of similar texts cannot push all its evidence off the page.

    Attributes:
        pairs: The pairs to list, each as a document and one of its matches.
        histogram: The number of all pairs in each range of scores.
        documents: The checked documents and unread inputs to list.
        document_histogram: The number of all checked documents in each range of scores.
        statuses: The number of all checked documents and unread inputs that have each status.
        clusters: The ids of the largest clusters.
        cluster_numbers: For each of those ids, its cluster's place in that list, counting from 1.
        unread: Descriptions of the first inputs that could not be checked in full.
        counts: The other totals, by the names that the page's template uses.
    """

    def __init__(self, index: Index, search: Search, saved: DiskList[CheckedDocument]) -> None:
        self._index, self._search, self._saved = index, search, saved
        self.pairs = _Highest[tuple[Id | SavedDocument, Source]](MAX_PAIRS)
        self.histogram: Counter[int | None] = Counter()
        self.documents = _Highest[tuple[SavedDocument, int]](MAX_DOCUMENTS)
        self.document_histogram: Counter[int | None] = Counter()
        self.statuses: Counter[Status] = Counter()
        self.clusters: list[list[Id]] = []
        self.cluster_numbers: dict[Id, int] = {}
        self.unread: list[str] = []
        self.counts: Counter[str] = Counter()
        self._text_hashes: set[int] = set()

    def find_pairs_and_clusters(self, unread: Iterable[object]) -> None:
        """Find what is similar within the index.

        Of several identical copies, the first is listed with each of the others, and stands for
        them all in any other pair.
        """
        threshold, where, exact, _ = self._search
        clusters = list(self._index.clusters(threshold=threshold, where=where, exact=exact))
        self.counts.update(clusters=len(clusters), clustered=sum(map(len, clusters)))
        self.clusters = heapq.nlargest(MAX_CLUSTERS, clusters, key=len)
        self.cluster_numbers = {id: n for n, ids in enumerate(self.clusters, 1) for id in ids}

        criteria = Criteria.from_arguments(threshold, None, where, exact)
        ids, matcher = load_for_pairs(self._index, criteria)
        best_by_cluster: dict[int | None, tuple[Id, Source]] = {}
        for copies, others, score in matcher.similar_groups():
            if copies is others:
                count, partners = math.comb(len(copies), 2), copies[1:]
            else:
                count, partners = len(copies) * len(others), others[:1]
            self.histogram[histogram_bin(score)] += count
            self.counts["repeated_pairs"] += count - len(partners)
            first = ids[copies[0]]
            pairs = [(first, Source(ids[partner], score)) for partner in partners]
            cluster = self.cluster_numbers.get(first)
            best = best_by_cluster.get(cluster)
            if cluster and (best is None or score > best[1].score):
                best_by_cluster[cluster] = pairs.pop(0)
                pairs += [best] if best else []
            for pair in pairs:
                self.pairs.add(pair[1].score, pair)
        for pair in best_by_cluster.values():
            self.pairs.add(1 + pair[1].score, pair)
        for each in unread:
            self._note_unread(str(each))

    def check_documents(
        self, queries: Documents | None, unread: Iterable[object], on_error: OnError | None
    ) -> None:
        """Check the queries, or else the stored documents, and then record the unread inputs."""
        self.counts.update(queries=0, matched_queries=0)
        checked = checking.check_documents(self._index, self._search, queries, on_error)
        for document in itertools.chain(checked, checking.unread_documents(unread)):
            status, score, matches = document.status, document.score, document.matches
            self.statuses[status] += 1
            if score is not None:
                self.document_histogram[histogram_bin(score)] += 1
            self.counts["queries"] += document.text is not None
            self.counts["capped"] += document.capped
            self.counts["self_matches"] += any(str(each.id) == document.id for each in matches)
            if status is Status.NOT_CHECKED or checking.unread_part(document.metadata):
                self._note_unread(": ".join(filter(None, [document.id, document.note])))

            key = SavedDocument(len(self._saved))
            # Matches rank by their score, above whatever was not checked, and clean documents last.
            rank = score or -list(Status).index(status)
            has_row = self.documents.add(rank, (key, len(matches)))
            if self._add_matches(key, document) or has_row:
                self._saved.append(dataclasses.replace(document, matches=()))

    def _add_matches(self, key: SavedDocument, document: CheckedDocument) -> bool:
        """Count a document's pairs, and say whether any is listed for now.

        A text that was checked before has the same matches again, so only the best is listed.
        """
        least = self._search.threshold if self._search.passages else 0
        matches = [each for each in document.matches if each.score >= least]
        self.histogram.update(histogram_bin(each.score) for each in matches)
        self.counts["matched_queries"] += bool(matches)
        if len(matches) > 1:
            partition = document.metadata.get(self._index.settings.partition_by or "")
            text_hash = hash((str(document.text), str(partition)))
            if text_hash in self._text_hashes:
                self.counts["repeated_pairs"] += len(matches) - 1
                del matches[1:]
            self._text_hashes.add(text_hash)
        kept = [self.pairs.add(each.score + (each is matches[0]), (key, each)) for each in matches]
        return any(kept)

    def _note_unread(self, description: str) -> None:
        self.counts["unread"] += 1
        if len(self.unread) < MAX_UNREAD:
            self.unread.append(description)
