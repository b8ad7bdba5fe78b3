"""`Index`, the main class. Its methods check their arguments, and then call `ops` or `search`."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, Self, Unpack

from neardex import validation
from neardex.db.location import Location, database_at
from neardex.errors import InvalidValueError, NeardexError
from neardex.ingest.batch import Batch
from neardex.ingest.collect import collect_documents, collect_queries, report_error
from neardex.ingest.stream import Documents, InputHistory, Marker, OnError
from neardex.ingest.workers import thread_count
from neardex.ops import read, remove
from neardex.ops.add import add_batch
from neardex.ops.backup import backup
from neardex.ops.check import check
from neardex.ops.compact import compact
from neardex.ops.dedup import Deduplicator
from neardex.ops.history import StoredInputHistory
from neardex.ops.info import Info, describe
from neardex.ops.merge import merge_into
from neardex.ops.rebuild import rebuild
from neardex.ops.write import BulkWrite, write_one
from neardex.results import (
    CheckReport,
    Counts,
    Document,
    Match,
    Outcome,
    Pair,
    PassageMatches,
    Verdict,
)
from neardex.search import pairs, passages
from neardex.search.criteria import Criteria, Measure, require_passages
from neardex.search.filters import Where, parse_filter
from neardex.search.pairs import LoadedDocuments
from neardex.search.passages import MAX_PER_PASSAGE, PassageCriteria
from neardex.search.query import query_batches, query_id, query_text
from neardex.settings import Options, Settings, Unit, check_options
from neardex.store.open import open_store
from neardex.store.session import Session
from neardex.text.encoding import Text, encode

CACHE_BYTES = 256 * 2**20


class Index:
    """A persistent index that finds near-duplicate texts. Threads and processes may share it.

    The arguments from `threshold` on are the index's settings, which are stored when it is
    created. When you open an existing index, leave them out to use the stored ones.

    Besides the errors that each method lists, any method raises `InvalidTypeError` or
    `InvalidValueError` for a bad argument, and a `StorageError` if the database fails. Any write
    raises `ReadOnlyError` on an index that cannot be written, and `LockTimeoutError` if another
    writer keeps it waiting for longer than `timeout`.

    Args:
        location: A path, `":memory:"`, a SQLAlchemy URL or a SQLAlchemy `Engine`.
        read_only: Refuse all writes, and do not create the index if it is missing.
        create: Create the index if it is missing.
        name: Tells apart several indexes in one database. In a URL, write `?index=NAME`.
        timeout: How many seconds to wait for another writer.
        cache_bytes: The most memory to use for caching band keys.
        threads: The number of threads for bulk calls. Defaults to the number of cores, up to 4.
        journal: SQLite's journal mode. A new index uses `"wal"`. Use `"delete"` on a network drive.
        threshold: The lowest similarity, from 0 to 1, that counts as a match. Defaults to 0.7.
        num_hashes: The length of a signature. Defaults to 128.
        k: The number of consecutive tokens in a shingle. Defaults to 3.
        seed: Chooses the hash functions. Defaults to 0.
        bands: The number of bands. By default it is chosen to suit the threshold.
        rows: The number of hashes in each band. Give it together with `bands`.
        unit: Whether a token is a `"word"`, which is the default, or a `"char"`.
        symbols: Make tokens of operators, signs, brackets and emoji, and one token of a URL. This
            is on by default.
        fold: Treat spelling variants as equal, such as a letter with and without its accent. This
            is on by default.
        stop_symbols: Characters to delete before a text is split into tokens.
        stop_words: Words or phrases to leave out.
        ignore: Boilerplate to ignore, such as a footer or a system prompt.
        match_ignored: Let a text that is nothing but ignored boilerplate match its exact copies.
            This is on by default.
        bag: Count a repeated shingle each time that it appears.
        store_text: Keep the texts. Exact scores need them, and so do most rebuilds.
        passages: Index passages too, for `find_passages`.
        passage_words: The fewest words in a shared passage that is sure to be found. Defaults to 9.

    Raises:
        IndexNotFoundError: If there is no index, and it may not be created.
        NotAnIndexError: If the location holds something else, or an index from a newer release.
        SettingsError: If a setting that is given differs from the stored one.
    """

    def __init__(
        self,
        location: Location,
        *,
        read_only: bool = False,
        create: bool = True,
        name: str | None = None,
        timeout: float = 30.0,
        cache_bytes: int = CACHE_BYTES,
        threads: int | None = None,
        journal: Literal["wal", "delete"] | None = None,
        threshold: float | None = None,
        num_hashes: int | None = None,
        k: int | None = None,
        seed: int | None = None,
        bands: int | None = None,
        rows: int | None = None,
        unit: Unit | None = None,
        symbols: bool | None = None,
        fold: bool | None = None,
        stop_symbols: Iterable[str] | None = None,
        stop_words: Iterable[str] | None = None,
        ignore: str | Iterable[Text] | None = None,
        match_ignored: bool | None = None,
        bag: bool | None = None,
        store_text: bool | None = None,
        passages: bool | None = None,
        passage_words: int | None = None,
    ) -> None:
        options = Options(
            threshold=threshold, num_hashes=num_hashes, k=k, seed=seed, bands=bands, rows=rows,
            unit=unit, symbols=symbols, fold=fold, stop_symbols=stop_symbols, stop_words=stop_words,
            ignore=ignore, match_ignored=match_ignored, bag=bag, store_text=store_text,
            passages=passages, passage_words=passage_words,
        )  # fmt: skip
        self._threads = thread_count(threads)
        database = database_at(
            location,
            name=name,
            timeout=validation.number("timeout", timeout, 2_000_000),
            read_only=validation.boolean("read_only", read_only),
            journal=journal,
        )
        self._store = open_store(
            database,
            check_options(options),
            create=validation.boolean("create", create) and not read_only,
            cache_bytes=validation.integer("cache_bytes", cache_bytes, 0),
        )
        self._session = Session(self._store)

    def close(self) -> None:
        """Close the index's connections. Leaving a `with` block does this too."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({self._store.database.name!r})"

    def __reduce__(self) -> Any:
        raise InvalidValueError(
            "An Index cannot be pickled. Send its location, and open it in the other process."
        )

    @property
    def settings(self) -> Settings:
        """The stored settings."""
        with self._session.read() as transaction:
            return transaction.settings

    @property
    def path(self) -> str | None:
        """The SQLite file, or None for an index that is in memory or on a server."""
        return self._store.database.file

    @property
    def input_history(self) -> InputHistory:
        """What the index knows about files that were added to it. `Reading.batches` takes this."""
        return StoredInputHistory(self._session)

    # Adding and removing

    def add(
        self,
        id: str,
        text: Text,
        metadata: Mapping[str, Any] | None = None,
        *,
        replace: bool = False,
    ) -> Outcome:
        """Store one document. It is safely on disk when this returns.

        Args:
            id: A non-empty string that identifies the document.
            text: A string, or a list of tokens to use as given.
            metadata: A dict that can be written as JSON. It is returned with each match.
            replace: Overwrite the document that has this id, if there is one.

        Returns:
            `"added"`, `"replaced"`, or `"unchanged"` if the same document is already stored.

        Raises:
            DuplicateIdError: If the id is stored with another text or other metadata, and
                `replace` is not set.
            LimitError: If the id, the text or the metadata is too large.
        """
        batch = Batch.from_columns([id], [text], [metadata])
        replace = validation.boolean("replace", replace)
        write_batch = functools.partial(add_batch, replace=replace, stop_at_error=True)
        (outcome,) = write_one(self._session, batch, write_batch).outcomes
        assert outcome is not None  # A refusal would have been raised.
        return outcome

    def add_many(
        self, documents: Documents, *, replace: bool = False, on_error: OnError | None = None
    ) -> Counts:
        """Store a stream of documents, many times faster than `add`, committing in batches.

        Args:
            documents: An iterable of `(id, text)` or `(id, text, metadata)`. It may be endless.
                If it can block, have it yield `FLUSH` first, which commits all that came before.
            replace: Overwrite the documents that have the same ids.
            on_error: A function to call with the error of each bad document, which is skipped.
                The calls may not come in the order of the stream: a conflict with a stored id is
                reported only once its batch has been committed.

        Returns:
            How many documents were added, unchanged and replaced.

        Raises:
            NeardexError: What `add` would raise for the first bad document, unless `on_error` is
                given. All before it are committed, as the error's `position` and `committed` say.
        """
        replace = validation.boolean("replace", replace)
        write_batch = functools.partial(add_batch, replace=replace, stop_at_error=on_error is None)
        bulk_write = BulkWrite(self._session, write_batch, on_error, self._threads)
        return bulk_write.run_to_end(collect_documents(documents, on_error, self.input_history))

    def add_if_new(
        self,
        id: str,
        text: Text,
        metadata: Mapping[str, Any] | None = None,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
    ) -> Match | None:
        """Store a document unless a near-duplicate of it is stored already.

        Looking and storing are one atomic step, so of two processes that race with near-duplicates,
        exactly one stores its document.

        Args:
            id: A non-empty string that identifies the document.
            text: A string, or a list of tokens to use as given.
            metadata: A dict that can be written as JSON.
            threshold: The lowest similarity that makes a duplicate. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as duplicates.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Decide by the true similarity instead of the estimate.
            replace: Overwrite the document that has this id, unless the new text is a duplicate of
                some other document.

        Returns:
            The best match, in which case nothing was stored, or None if the document is new. A
            text that is already stored under this id matches itself.

        Raises:
            DuplicateIdError: If the id belongs to another text, or to a document that `where`
                rejects, and `replace` is not set.
            SettingsError: If `exact` is set and the index stores no texts.
        """
        batch = Batch.from_columns([id], [text], [metadata])
        criteria = Criteria.from_arguments(threshold, None, where, exact, measure)
        replace = validation.boolean("replace", replace)
        deduplicator = Deduplicator(criteria, repeatable=False, replace=replace)
        (verdict,) = write_one(self._session, batch, deduplicator.write_batch).verdicts
        return verdict.match

    def add_many_if_new(
        self,
        documents: Documents,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
        on_error: OnError | None = None,
    ) -> list[Any]:
        """Do `add_if_new` for each document in turn, at the speed of `add_many`.

        Args:
            documents: An iterable of `(id, text)` or `(id, text, metadata)`.
            threshold: The lowest similarity that makes a duplicate. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as duplicates.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Decide by the true similarity instead of the estimate.
            replace: Let a document that is no duplicate overwrite the one that has its id.
            on_error: A function to call with the error of each bad document, which is skipped.

        Returns:
            For each document, its best `Match`, or None if it is new. A document that went to
            `on_error` has its error here, so the list stays in step with `documents`.

        Raises:
            NeardexError: What `add_if_new` would raise for the first bad document, unless
                `on_error` is given. All before it are committed, and the error's `results` holds
                the list for those.
        """
        criteria = self._stream_criteria(threshold, None, where, exact, measure)
        results: dict[int | None, object] = {}

        def skip(error: NeardexError) -> None:
            results[error.position] = error
            report_error(error, on_error)

        handler = skip if callable(on_error) else on_error
        verdicts = self._deduplicate(documents, criteria, replace, handler, repeatable=False)
        try:
            results.update((verdict.position, verdict.match) for verdict in verdicts)
        except NeardexError as error:
            error.results = _in_order(results)
            raise
        return _in_order(results)

    def dedup(
        self,
        documents: Documents,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
        run: str | None = None,
        on_error: OnError | None = None,
    ) -> Iterator[Verdict]:
        """Keep and store the first of each set of near-duplicates, and say what became of each.

        The work is done as you iterate, so iterate to the end. Running the same documents again,
        even after a crash, keeps the same ones.

        Args:
            documents: An iterable of `(id, text)` or `(id, text, metadata)`. It may be endless.
            threshold: The lowest similarity that makes a duplicate. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as duplicates.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Decide by the true similarity instead of the estimate.
            replace: Let a document that is no duplicate overwrite the one that has its id.
            run: A name for this input, such as the date of a daily feed. Without one, a document
                that is already stored is kept, as `"unchanged"`. With one it is dropped, unless it
                was stored by an earlier call with the same name.
            on_error: A function to call with the error of each bad document, which gets no verdict.

        Returns:
            An iterator of verdicts, in order. A dropped document names its earliest match.

        Raises:
            NeardexError: What `add_if_new` would raise for the first bad document, unless
                `on_error` is given. All before it are committed.
        """
        criteria = self._stream_criteria(threshold, None, where, exact, measure)
        if run is not None and not isinstance(run, str):
            raise validation.wrong_type("run", "a str", run)
        return self._deduplicate(documents, criteria, replace, on_error, repeatable=True, run=run)

    def remove(self, id: str) -> bool:
        """Remove one document.

        Args:
            id: The document's id.

        Returns:
            Whether there was such a document.
        """
        return remove.remove_ids(self._session, [id]) == 1

    def remove_many(self, ids: Iterable[str]) -> int:
        """Remove documents, committing in batches.

        Args:
            ids: Their ids. One that is not stored is passed over.

        Returns:
            How many documents were removed.
        """
        return remove.remove_ids(self._session, ids)

    def prune(
        self,
        *,
        older_than: timedelta | None = None,
        before: datetime | None = None,
        where: Where | None = None,
        dry_run: bool = False,
    ) -> int:
        """Remove the documents that meet every condition that is given.

        Args:
            older_than: They were added longer ago than this.
            before: They were added before this time, which is local if it has no time zone.
            where: This filter accepts their metadata.
            dry_run: Only count them.

        Returns:
            How many documents were removed, or would be.

        Raises:
            InvalidValueError: If no condition is given.
        """
        return remove.prune(self._session, older_than, before, where, dry_run)

    def transaction(self) -> contextlib.AbstractContextManager[Self]:
        """Make this thread's writes inside a `with` block all or nothing.

        Other writers wait until the block ends. Blocks may be nested.

        Returns:
            A context manager, which gives this index to its block.
        """
        return self._session.block(self)

    # Searching

    def query(
        self,
        text: Text,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> list[Match]:
        """Find the stored documents that are similar to a text.

        Args:
            text: A string, or a list of tokens to use as given.
            threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's. A
                lower one than that works too, but more slowly.
            limit: Return only this many of the best matches.
            where: A filter on metadata, such as `{"site": "wire", "year": {"gte": 2020}}`.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Score by the true similarity instead of the estimate.

        Returns:
            The matches, most similar first. Equally similar ones are in order of id.

        Raises:
            SettingsError: If `exact` is set and the index stores no texts.
        """
        encoded, criteria = (
            encode(text),
            Criteria.from_arguments(threshold, limit, where, exact, measure),
        )
        return self._session.search(lambda transaction: query_text(transaction, encoded, criteria))

    def query_many(
        self,
        texts: Iterable[Text | Batch | Marker],
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> Iterator[list[Match]]:
        """Do `query` for each of a stream of texts, many times faster.

        Args:
            texts: The texts. They are read ahead of the answers, though never past a `FLUSH`.
            threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's.
            limit: Return only this many of the best matches for each text.
            where: A filter on metadata.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Score by the true similarity instead of the estimate.

        Returns:
            An iterator with a list of matches for each text, in order.

        Raises:
            SettingsError: If `exact` is set and the index stores no texts.
        """
        criteria = self._stream_criteria(threshold, limit, where, exact, measure)
        return query_batches(self._session, collect_queries(texts), criteria, self._threads)

    def similar_to(
        self,
        id: str,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> list[Match]:
        """Find the other documents that are similar to a stored one.

        Args:
            id: The stored document's id.
            threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's.
            limit: Return only this many of the best matches.
            where: A filter on metadata.
            measure: `"jaccard"` or `"containment"`, as for `query`.
            exact: Score by the true similarity instead of the estimate.

        Returns:
            The matches, most similar first, without the document itself.

        Raises:
            UnknownIdError: If no document has this id.
            SettingsError: If `exact` is set and the index stores no texts.
        """
        id = validation.document_id(id)
        criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
        with self._session.read() as transaction:
            return query_id(transaction, id, criteria)

    def pairs(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[Pair]:
        """List the pairs of stored documents that are similar to each other.

        Args:
            threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's.
            limit: Return only this many pairs, the most similar first.
            where: A filter on metadata, which must accept both documents.
            exact: Score by the true Jaccard similarity instead of the estimate.

        Returns:
            An iterator with each pair once. Without `limit`, they come in the order of adding.

        Raises:
            SettingsError: If `exact` is set and the index stores no texts.
        """
        criteria = Criteria.from_arguments(threshold, limit, where, exact)
        return pairs.list_pairs(self._load_for_pairs(criteria), criteria.limit)

    def clusters(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[list[str]]:
        """List the groups of documents that are connected by similar pairs.

        Args:
            threshold: The lowest similarity that connects two documents. Defaults to the index's.
            limit: Return only the first groups, up to this many.
            where: A filter on metadata. Other documents are left out, and connect nothing.
            exact: Score by the true Jaccard similarity instead of the estimate.

        Returns:
            An iterator of lists of ids. The groups, and the ids in each, are in order of adding.

        Raises:
            SettingsError: If `exact` is set and the index stores no texts.
        """
        criteria = Criteria.from_arguments(threshold, limit, where, exact)
        return pairs.list_clusters(self._load_for_pairs(criteria), criteria.limit)

    def _load_for_pairs(self, criteria: Criteria) -> LoadedDocuments:
        with self._session.read() as transaction:
            return pairs.load_documents(transaction, criteria)

    def find_passages(
        self,
        text: Text,
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> PassageMatches:
        """Find the stored documents that share a run of `passage_words` words with a text.

        Args:
            text: A string, or a list of tokens to use as given.
            min_coverage: The least share of the text, from 0 to 1, that a document must cover.
            limit: Return only this many documents.
            where: A filter on metadata.
            max_per_passage: Follow any one passage to only about this many documents. None means
                all of them.

        Returns:
            The documents, highest coverage first, each with the positions of the shared passages.

        Raises:
            SettingsError: If the index was not created with `passages=True`.
        """
        criteria = PassageCriteria.from_arguments(min_coverage, limit, where, max_per_passage)
        encoded = encode(text)
        with self._session.read() as transaction:
            return passages.find_passages(transaction, encoded, criteria)

    def find_passages_many(
        self,
        texts: Iterable[Text | Marker],
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> Iterator[PassageMatches]:
        """Do `find_passages` for each of a stream of texts.

        Args:
            texts: The texts. They are read ahead of the answers, though never past a `FLUSH`.
            min_coverage: The least share of a text, from 0 to 1, that a document must cover.
            limit: Return only this many documents for each text.
            where: A filter on metadata.
            max_per_passage: Follow any one passage to only about this many documents. None means
                all of them.

        Returns:
            An iterator with a list of documents for each text, in order.

        Raises:
            SettingsError: If the index was not created with `passages=True`.
        """
        criteria = PassageCriteria.from_arguments(min_coverage, limit, where, max_per_passage)
        require_passages(self.settings)
        return passages.find_passages_in_batches(self._session, collect_queries(texts), criteria)

    # Reading

    def get(self, id: str) -> Document | None:
        """Read one document.

        Args:
            id: The document's id.

        Returns:
            The document, or None if there is none with this id.

        Raises:
            DamagedIndexError: If the document fails its checksum.
        """
        id = validation.document_id(id)
        with self._session.read() as transaction:
            return read.get_document(transaction, id)

    def __contains__(self, id: object) -> bool:
        if not isinstance(id, str):
            raise validation.wrong_type("An id", "a str", id)
        try:
            validation.document_id(id)
        except InvalidValueError:
            return False
        with self._session.read() as transaction:
            return read.has_document(transaction, id)

    def __len__(self) -> int:
        with self._session.read() as transaction:
            return transaction.state.documents

    def __bool__(self) -> bool:
        return True  # Otherwise `if index:` would be false for an empty index.

    def __iter__(self) -> Iterator[str]:
        """Iterate over the ids, in the order in which they were added."""
        return read.list_ids(self._session)

    def documents(self, *, where: Where | None = None) -> Iterator[Document]:
        """Read the stored documents.

        Args:
            where: A filter on metadata.

        Returns:
            An iterator of documents, in the order in which they were added.
        """
        return read.list_documents(self._session, parse_filter(where))

    def info(self) -> Info:
        """Return the index's size, settings and storage format."""
        with self._session.read() as transaction:
            return describe(transaction)

    # Maintenance

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify the database, every checksum, and that the bands agree with the signatures.

        Args:
            repair: If anything is wrong, make the bands again from the signatures. A damaged
                document cannot be repaired: it is named, for you to remove and add again.

        Returns:
            What is wrong, and what was repaired.
        """
        return check(self._session, validation.boolean("repair", repair))

    def compact(self) -> None:
        """Give unused space back, and erase removed documents from the file and its log.

        This needs free disk space of about twice the index's size.

        Raises:
            InvalidValueError: If it is called inside `transaction()`.
        """
        compact(self._session)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a consistent copy of a SQLite index as one file, while others go on writing.

        Args:
            path: The file to write. It appears only when it is complete.
            overwrite: Replace the file if it exists.

        Raises:
            InvalidValueError: If the path cannot be used, or the index is on PostgreSQL.
        """
        overwrite = validation.boolean("overwrite", overwrite)
        backup(self._session, validation.path("path", path), overwrite)

    def merge(self, other: "Index | Location") -> Counts:
        """Add every document of another index, all or nothing, keeping the times they were added.

        Args:
            other: An open index, or the location of one.

        Returns:
            How many documents were added, and how many were here already.

        Raises:
            SettingsError: If the indexes differ in more than the threshold and the bands.
            DuplicateIdError: If an id is in both, with another text or other metadata.
        """
        if not isinstance(other, Index):
            with Index(other, read_only=True, timeout=self._store.database.timeout) as opened:
                return self.merge(opened)
        with self._session.write() as target:
            if other is self:
                return merge_into(target, target)
            with other._session.read() as source:
                return merge_into(target, source)

    def rebuild(self, **settings: Unpack[Options]) -> None:
        """Change the index's settings, all or nothing. Other processes notice the change.

        Args:
            **settings: The settings to change, as for `Index`. The threshold and the bands can
                always be changed. The others need an index created with `store_text=True`.

        Raises:
            SettingsError: If the change needs the texts, and the index stores none.
        """
        with self._session.write() as transaction:
            rebuild(transaction, settings)

    def _stream_criteria(
        self,
        threshold: float | None,
        limit: int | None,
        where: Where | None,
        exact: bool,
        measure: Measure,
    ) -> Criteria:
        """Check a stream's arguments now, since its iterator would do so only when first used."""
        criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
        criteria.cutoff(self.settings)
        return criteria

    def _deduplicate(
        self,
        documents: Documents,
        criteria: Criteria,
        replace: bool,
        on_error: OnError | None,
        repeatable: bool,
        run: str | None = None,
    ) -> Iterator[Verdict]:
        deduplicator = Deduplicator(
            criteria,
            repeatable=repeatable,
            run=run,
            replace=validation.boolean("replace", replace),
            stop_at_error=on_error is None,
        )
        bulk_write = BulkWrite(self._session, deduplicator.write_batch, on_error, self._threads)
        return bulk_write.run(collect_documents(documents, on_error))


def _in_order(results: Mapping[int | None, object]) -> list[Any]:
    """List the results by position, as far as they go without a gap."""
    return [results[each] for each in itertools.takewhile(results.__contains__, itertools.count())]
