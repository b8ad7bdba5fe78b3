"""`Index`, the main class. Its methods check their arguments, and then call `ops` or `search`."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, Self, Unpack, overload
from uuid import UUID

from neardex import validation
from neardex.db.location import (
    Connectable,
    Location,
    database_at,
    is_connectable,
    require_connectable,
)
from neardex.errors import InvalidValueError
from neardex.ids import Id
from neardex.ingest import pipeline
from neardex.ingest.batch import Batch
from neardex.ingest.stream import BatchSource, Content, Documents, InputHistory, Marker, OnError
from neardex.keep import KeepRule
from neardex.metadata import encode as encode_metadata
from neardex.ops import maintenance, stored, write
from neardex.ops.assign import Assigner
from neardex.ops.backup import backup
from neardex.ops.dedup import Deduplicator, Reference, deduplicate_stream, search_index
from neardex.ops.stored import Info
from neardex.ops.write import BulkWrite, Policy, write_one
from neardex.results import (
    Assignment,
    CheckReport,
    Counts,
    Document,
    IdT,
    Match,
    Outcome,
    Pair,
    PassageMatches,
    Verdict,
)
from neardex.search import pairs, passages
from neardex.search.criteria import Criteria, Measure, Where, best_match, parse_filter
from neardex.search.passages import MAX_PER_PASSAGE
from neardex.search.query import query_batches, query_id, query_text
from neardex.search.self_join import Matcher
from neardex.settings import Options, Settings, UntypedOptions, check_options
from neardex.store.session import Session
from neardex.text.encoding import Signature, Text, digests, encode

CACHE_BYTES = 256 * 2**20


class _Keywords(UntypedOptions, total=False):
    """The keywords of `Index` other than `id_type`, for type checkers."""

    read_only: bool
    create: bool
    name: str | None
    timeout: float
    cache_bytes: int
    threads: int | None
    journal: Literal["wal", "delete"] | None


class Index(Generic[IdT]):
    """A persistent index that finds near-duplicate texts. Threads and processes may share it.

    The arguments from `threshold` on are the index's settings, which are stored when it is
    created. When you open an existing index, leave them out to use the stored ones.

    Besides the errors that each method lists, any method raises `InvalidTypeError` or
    `InvalidValueError` for a bad argument, and a `StorageError` if the database fails. Any write
    raises `ReadOnlyError` on an index that cannot be written, and `LockTimeoutError` if another
    writer keeps it waiting for longer than `timeout`.

    Args:
        location: A path, `":memory:"`, a SQLAlchemy URL or a SQLAlchemy `Engine`. It may also be a
            connection, as for `using`, and then the index makes no connection of its own.
        read_only: Refuse all writes, and do not create the index if it is missing.
        create: Create the index if it is missing.
        name: Tells apart several indexes in one database. In a URL, write `?index=NAME`.
        timeout: How many seconds to wait for another writer.
        cache_bytes: The most memory to use for caching the index.
        threads: The number of threads for bulk calls. Defaults to the number of cores, up to 4.
        journal: SQLite's journal mode. A new index uses `"wal"`. Use `"delete"` on a network drive.
        **settings: Any of those that follow.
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
        scheme: The version of the rules for tokens. Defaults to the newest, which is 2. An index
            made by 0.1.0 or 0.2.0 has 1.
        stop_symbols: Characters to delete before a text is split into tokens.
        stop_words: Words or phrases to leave out.
        ignore: Boilerplate to ignore, such as a footer or a system prompt.
        match_ignored: Let a text that is nothing but ignored boilerplate match its exact copies.
            This is on by default.
        bag: Count a repeated shingle each time that it appears.
        store_text: Keep the texts. Exact scores need them, and so do most rebuilds.
        passages: Index passages too, for `find_passages`.
        passage_words: The fewest words in a shared passage that is sure to be found. Defaults to 9.
        id_type: The type of the ids: `"str"`, which is the default, `"int"` or `"uuid"`.
        partition_by: A metadata key, such as a tenant, that every document must have. Documents
            then match only others with the same value, and a search names that value in `where`.
        indexed: Metadata keys to index, so that a filter on their values need not read every
            document.

    Raises:
        IndexNotFoundError: If there is no index, and it may not be created.
        NotAnIndexError: If the location holds something else, or an index from a newer release.
        SettingsError: If a setting that is given differs from the stored one.
    """

    @overload
    def __init__(
        self: "Index[int]",
        location: Location | Connectable,
        *,
        id_type: Literal["int"],
        **keywords: Unpack[_Keywords],
    ) -> None: ...
    @overload
    def __init__(
        self: "Index[UUID]",
        location: Location | Connectable,
        *,
        id_type: Literal["uuid"],
        **keywords: Unpack[_Keywords],
    ) -> None: ...
    @overload
    def __init__(
        self,
        location: Location | Connectable,
        *,
        id_type: Literal["str"] | None = None,
        **keywords: Unpack[_Keywords],
    ) -> None: ...
    def __init__(
        self,
        location: Location | Connectable,
        *,
        read_only: bool = False,
        create: bool = True,
        name: str | None = None,
        timeout: float = 30.0,
        cache_bytes: int = CACHE_BYTES,
        threads: int | None = None,
        journal: Literal["wal", "delete"] | None = None,
        **settings: Unpack[Options],
    ) -> None:
        self._threads = pipeline.thread_count(threads)
        connectable = location if is_connectable(location) else None
        database = database_at(
            location,
            name=name,
            timeout=validation.number("timeout", timeout, 2_000_000),
            read_only=validation.boolean("read_only", read_only),
            journal=journal,
        )
        self._session = Session(
            database,
            check_options(settings),
            create=validation.boolean("create", create) and not read_only,
            cache_bytes=validation.integer("cache_bytes", cache_bytes, 0),
            connectable=connectable,
        )
        self._is_view = False

    @classmethod
    def temporary(
        cls,
        *,
        cache_bytes: int = CACHE_BYTES,
        threads: int | None = None,
        **settings: Unpack[Options],
    ) -> "Index[Any]":
        """Create an index in a temporary file, for work that is too large for `":memory:"`.

        The file has no name. It disappears when the index is closed, however the process ends.

        Args:
            cache_bytes: The most memory to use for caching the index.
            threads: The number of threads for bulk calls. Defaults to the number of cores, up to 4.
            **settings: The index's settings, such as `threshold=0.8`.

        Returns:
            An empty index.
        """
        index = object.__new__(cls)
        index._threads, index._is_view = pipeline.thread_count(threads), False
        cache_bytes = validation.integer("cache_bytes", cache_bytes, 0)
        index._session = Session.temporary(check_options(settings), cache_bytes)
        return index

    def using(self, connection: Connectable) -> Self:
        """Give this index as it is seen from the application's transaction.

        The calls of the result run on that connection, so they commit or roll back together with
        the application's own changes. They never end its transaction, and one that fails leaves it
        usable. After a write, other writers of the index wait until the transaction ends.

        Args:
            connection: A SQLAlchemy `Session`, scoped session or `Connection`, a DB-API connection,
                or Django's `connection`. In asyncio, use the one that `run_sync` gives.

        Returns:
            An index that shares this one's caches, costs almost nothing to make, and need not be
            closed. Its calls raise `InvalidValueError` if the connection leads to another database
            or schema, and `TransactionConflictError` if the transaction has to be run again.

        Raises:
            InvalidTypeError: If `connection` is none of those, or has to be awaited.
        """
        require_connectable(connection)
        view = object.__new__(type(self))
        view.__dict__ = vars(self).copy()
        view._is_view, view._session = True, self._session.using(connection)
        return view

    def close(self) -> None:
        """Close the index's connections. Leaving a `with` block does this too.

        It never closes an application's connection, and does nothing to the result of `using`.
        """
        if not self._is_view:
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({self._session.database.name!r})"

    def __reduce__(self) -> Any:
        raise InvalidValueError(
            "An Index cannot be pickled. Send its location, and open it in the other process."
        )

    @property
    def settings(self) -> Settings:
        """The stored settings."""
        return self._session.read_settings()

    @property
    def path(self) -> str | None:
        """The SQLite file, or None for an index that is in memory or on a server."""
        return self._session.database.file

    @property
    def input_history(self) -> InputHistory:
        """What the index knows about files that were added to it. `Reading.batches` takes this."""
        return functools.partial(stored.documents_with_prefix, self._session)

    # Adding and removing

    def add(
        self,
        id: IdT,
        text: Content,
        metadata: Mapping[str, Any] | None = None,
        *,
        replace: bool = False,
    ) -> Outcome:
        """Store one document. It is safely on disk when this returns.

        Args:
            id: What identifies the document. It is a non-empty string, unless `id_type` is set.
            text: A string, a list of tokens to use as given, or a `Signature`.
            metadata: A dict that can be written as JSON. It is returned with each match.
            replace: Overwrite the document that has this id, if there is one.

        Returns:
            `"added"`, `"replaced"`, or `"unchanged"` if the same document is already stored.

        Raises:
            DuplicateIdError: If the id is stored with another text or other metadata, and
                `replace` is not set. Also if the id is stored in another partition.
            LimitError: If the id, the text or the metadata is too large.
        """
        outcome: Outcome = write_one(self._session, Policy(replace=replace), id, text, metadata)
        return outcome

    def add_many(
        self, documents: Documents[IdT], *, replace: bool = False, on_error: OnError | None = None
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
        writing = bulk_write(self, Policy(replace=replace), on_error)
        return writing.run_to_end(writing.collect(documents, self.input_history))

    def add_if_new(
        self,
        id: IdT,
        text: Content,
        metadata: Mapping[str, Any] | None = None,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
    ) -> Match[IdT] | None:
        """Store a document unless a near-duplicate of it is stored already.

        Looking and storing are one atomic step, so of two processes that race with near-duplicates,
        exactly one stores its document.

        Args:
            id: What identifies the document. It is a non-empty string, unless `id_type` is set.
            text: A string, a list of tokens to use as given, or a `Signature`.
            metadata: A dict that can be written as JSON.
            threshold: The lowest similarity that makes a duplicate. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as duplicates.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Decide by the true similarity instead of the estimate.
            replace: Remove the document that has this id, if it has changed. The new version is
                then stored, unless it is a duplicate of some other document.

        Returns:
            The best match, in which case nothing was stored, or None if the document is new. A
            text that is already stored under this id matches itself.

        Raises:
            DuplicateIdError: If the id belongs to another text, or to a document that `where`
                rejects, and `replace` is not set.
            SettingsError: If `exact` is set and the index stores no texts.
        """
        criteria = best_match(threshold, where, exact, measure)
        policy = Deduplicator(criteria=criteria, replace=replace)
        match: Match[IdT] | None = write_one(self._session, policy, id, text, metadata)
        return match

    def add_many_if_new(
        self,
        documents: Documents[IdT],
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
            replace: Remove the old version of a changed document, even if the new one is dropped.
            on_error: A function to call with the error of each bad document, which is skipped.

        Returns:
            For each document, its best `Match`, or None if it is new. A document that went to
            `on_error` has its error here, so the list stays in step with `documents`.

        Raises:
            NeardexError: What `add_if_new` would raise for the first bad document, unless
                `on_error` is given. All before it are committed, and the error's `results` holds
                the list for those.
        """
        criteria = best_match(threshold, where, exact, measure)
        policy = Deduplicator(criteria=criteria, replace=replace)
        return bulk_write(self, policy, on_error).list_results(documents)

    def dedup(
        self,
        documents: Documents[IdT],
        *,
        keep: str = "first",
        against: "Index[Any] | Documents[Any] | Iterable[str] | None" = None,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
        run: str | None = None,
        on_error: OnError | None = None,
    ) -> Iterator[Verdict[IdT]]:
        """Keep and store one of each set of near-duplicates, and say what became of each.

        The work is done as you iterate, so iterate to the end. Running the same documents again,
        even after a crash, keeps the same ones. It goes by similarity alone, whereas
        `neardex.dedup` also keeps a document whose parts differ, or that fills a template.

        Args:
            documents: An iterable of `(id, text)` or `(id, text, metadata)`. It may be endless.
            keep: Which copy in the input to keep, as for `neardex.dedup`. A stored one always
                stays. With any rule but `"first"`, the whole input is read before any is stored.
            against: Another `Index`, or other documents. A document that matches one of these is
                dropped too. They are only read.
            threshold: The lowest similarity that makes a duplicate. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as duplicates.
            measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of
                the shorter text that lies in shared passages, and needs an index with passages.
            exact: Decide by the true similarity instead of the estimate.
            replace: Remove the old version of a changed document, even if the new one is dropped.
            run: A name for this input, such as the date of a daily feed. Without one, a document
                that is already stored is kept, as `"unchanged"`. With one it is dropped, unless it
                was stored by an earlier call with the same name.
            on_error: A function to call with the error of each bad document, which gets no verdict.

        Returns:
            An iterator of verdicts, in order. A dropped document names its earliest match, or
            among over a thousand near-copies, one of the earliest.

        Raises:
            NeardexError: What `add_if_new` would raise for the first bad document, unless
                `on_error` is given. With `keep="first"`, all before it are committed.
        """
        criteria, settings = best_match(threshold, where, exact, measure), self.settings
        if run is not None and not isinstance(run, str):
            raise validation.wrong_type("run", "a str", run)
        threshold = criteria.cutoff(settings).threshold
        criteria = criteria._replace(threshold=threshold, earliest_first=True)
        rule, reference = KeepRule.parse(keep), _as_reference(against, settings, criteria)
        policy = Deduplicator(criteria=criteria, replace=replace, run=run)
        writing = bulk_write(self, policy, on_error)
        return deduplicate_stream(writing, writing.collect(documents), rule, reference)

    def assign(
        self,
        id: IdT,
        text: Content,
        metadata: Mapping[str, Any] | None = None,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
    ) -> Assignment[IdT]:
        """Store a document in the group of its best match, or in a new group if it has none.

        A group is named by the id of its first member, and keeps that name when the member is
        removed. If that name is in use, the new group gets another, such as `"report#2"`. The call
        is atomic, and repeating it gives the same group.

        Args:
            id: What identifies the document.
            text: A string, a list of tokens to use as given, or a `Signature`.
            metadata: A dict that can be written as JSON.
            threshold: The lowest similarity that makes a match. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as matches.
            measure: `"jaccard"` or `"containment"`, as for `query`.
            exact: Decide by the true similarity instead of the estimate.
            replace: Overwrite the document that has this id. The new version stays in its group
                if it still matches a member, or is the only one. Otherwise it is assigned afresh.

        Returns:
            The group, whether it is new, and the match that led to it.

        Raises:
            DuplicateIdError: If the id is stored with another text or other metadata, and
                `replace` is not set. Also if the id is stored in another partition.
            SettingsError: If `exact` is set and the index stores no texts.
        """
        policy = Assigner(criteria=best_match(threshold, where, exact, measure), replace=replace)
        assignment: Assignment[IdT] = write_one(self._session, policy, id, text, metadata)
        return assignment

    def assign_many(
        self,
        documents: Documents[IdT],
        *,
        threshold: float | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
        replace: bool = False,
        on_error: OnError | None = None,
    ) -> list[Assignment[IdT]]:
        """Do `assign` for each document in turn, committing in batches.

        Args:
            documents: An iterable of `(id, text)` or `(id, text, metadata)`.
            threshold: The lowest similarity that makes a match. Defaults to the index's.
            where: A filter on metadata. Only the documents that it accepts count as matches.
            measure: `"jaccard"` or `"containment"`, as for `query`.
            exact: Decide by the true similarity instead of the estimate.
            replace: Overwrite the documents that have the same ids.
            on_error: A function to call with the error of each bad document, which is skipped.

        Returns:
            The `Assignment` of each document. A document that went to `on_error` has its error
            here instead, so the list stays in step with `documents`.

        Raises:
            NeardexError: What `assign` would raise for the first bad document, unless `on_error`
                is given. All before it are committed, and the error's `results` holds the list for
                those.
        """
        policy = Assigner(criteria=best_match(threshold, where, exact, measure), replace=replace)
        return bulk_write(self, policy, on_error).list_results(documents, self.input_history)

    def update(self, id: IdT, metadata: Mapping[str, Any], *, replace: bool = False) -> None:
        """Change a document's metadata, without needing its text.

        Its signature, its time of adding, its place in the order and its group all stay. Only if
        it moves to another partition does it leave its group, and become the last in the order.

        Args:
            id: The document's id.
            metadata: The keys to set. The document's other keys are kept.
            replace: Remove the other keys instead.

        Raises:
            UnknownIdError: If no document has this id.
        """
        id, changes = self._session.id_type.check(id), encode_metadata(metadata)
        replace = validation.boolean("replace", replace)
        self._session.write(stored.update_metadata, id, changes, replace)

    def remove(self, id: IdT) -> bool:
        """Remove one document.

        Args:
            id: The document's id.

        Returns:
            Whether there was such a document.
        """
        return stored.remove_ids(self._session, [id]) == 1

    def remove_many(self, ids: Iterable[IdT]) -> int:
        """Remove documents, committing in batches.

        Args:
            ids: Their ids. One that is not stored is passed over.

        Returns:
            How many documents were removed.
        """
        return stored.remove_ids(self._session, ids)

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
        return stored.prune(self._session, older_than, before, where, dry_run)

    def transaction(self) -> contextlib.AbstractContextManager[Self]:
        """Make this thread's writes inside a `with` block all or nothing.

        Other writers wait until the block ends. Blocks may be nested. In asyncio, a call from
        another task raises `InvalidValueError` while the block is open.

        Returns:
            A context manager, which gives this index to its block.
        """
        return self._session.block(self)

    # Searching

    def query(
        self,
        text: Content,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> list[Match[IdT]]:
        """Find the stored documents that are similar to a text.

        Args:
            text: A string, a list of tokens to use as given, or a `Signature`.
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
        criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
        length = None if type(text) is str else write.required_length(self._session, text, criteria)
        return self._session.read(query_text, encode(text, length), criteria)

    def query_many(
        self,
        texts: Iterable[Content | Batch | Marker],
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> Iterator[list[Match[IdT]]]:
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
        criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
        criteria.check_search(settings := self.settings)
        batches = pipeline.collect_queries(texts, write.signature_length(settings, criteria))
        return query_batches(self._session, batches, criteria, self._threads)

    def similar_to(
        self,
        id: IdT,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        measure: Measure = "jaccard",
        exact: bool = False,
    ) -> list[Match[IdT]]:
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
        id = self._session.id_type.check(id)
        criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
        return self._session.read(query_id, id, criteria)

    def pairs(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[Pair[IdT]]:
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
        return pairs.list_pairs(*load_for_pairs(self, criteria), criteria.limit)

    def clusters(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[list[IdT]]:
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
        return pairs.list_clusters(*load_for_pairs(self, criteria), criteria.limit)

    def find_passages(
        self,
        text: Text,
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> PassageMatches[IdT]:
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
        criteria = passages.passage_criteria(min_coverage, limit, where, max_per_passage)
        return self._session.read(passages.find_passages, [encode(text)], criteria)[0]

    def find_passages_many(
        self,
        texts: Iterable[Text | Marker],
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> Iterator[PassageMatches[IdT]]:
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
        criteria = passages.passage_criteria(min_coverage, limit, where, max_per_passage)
        criteria.check_search(self.settings)
        return passages.find_passages_in_batches(
            self._session, pipeline.collect_queries(texts), criteria
        )

    def sign(self, text: Text) -> Signature:
        """Work out a text's signature with this index's settings, and store nothing.

        Args:
            text: A string, or a list of tokens to use as given.

        Returns:
            A signature that can be added or searched for in the place of the text.
        """
        encoded = [encode(text)]
        sketcher = self._session.read(lambda transaction: transaction.sketcher)
        return Signature(sketcher.signatures(encoded)[0].tolist(), *digests(encoded))

    # Reading

    def get(self, id: IdT) -> Document[IdT] | None:
        """Read one document.

        Args:
            id: The document's id.

        Returns:
            The document, or None if there is none with this id.

        Raises:
            DamagedIndexError: If the document fails its checksum.
        """
        id = self._session.id_type.check(id)
        return self._session.read(stored.get_document, id)

    def __contains__(self, id: object) -> bool:
        try:
            id = self._session.id_type.check(id)
        except InvalidValueError:
            return False
        return self._session.read(stored.has_document, id)

    def __len__(self) -> int:
        return self._session.read(lambda transaction: transaction.state.documents)

    def __bool__(self) -> bool:
        return True  # Otherwise `if index:` would be false for an empty index.

    def __iter__(self) -> Iterator[IdT]:
        """Iterate over the ids, in the order in which they were added."""
        return stored.list_ids(self._session)

    def documents(self, *, where: Where | None = None) -> Iterator[Document[IdT]]:
        """Read the stored documents.

        Args:
            where: A filter on metadata.

        Returns:
            An iterator of documents, in the order in which they were added.
        """
        return stored.list_documents(self._session, parse_filter(where))

    def members(self, group: IdT) -> list[IdT]:
        """List the documents that `assign` has put in a group.

        Args:
            group: The group's name.

        Returns:
            Their ids, first added first. The list is empty if there is no such group.
        """
        group = self._session.id_type.check(group)
        return self._session.read(stored.list_members, group)

    def info(self) -> Info:
        """Return the index's size, settings and storage format."""
        return self._session.read(stored.describe)

    # Maintenance

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify the database, every checksum, and that the bands agree with the signatures.

        Args:
            repair: If anything is wrong, make the bands again from the signatures. A damaged
                document cannot be repaired: it is named, for you to remove and add again.

        Returns:
            What is wrong, and what was repaired.
        """
        return maintenance.check(self._session, validation.boolean("repair", repair))

    def compact(self) -> None:
        """Give unused space back, and erase removed documents from the file and its log.

        This needs free disk space of about twice the index's size.

        Raises:
            InvalidValueError: If it is called inside `transaction()`, or through a connection.
        """
        maintenance.compact(self._session)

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

    def merge(self, other: "Index[IdT] | Location") -> Counts:
        """Add every document of another index, all or nothing, keeping the times they were added.

        Two groups become one if they share a member. Any other whose name is in use is renamed.

        Args:
            other: An open index, or the location of one.

        Returns:
            How many documents were added, and how many were here already.

        Raises:
            SettingsError: If the indexes differ in more than the threshold, the bands and
                `indexed`.
            DuplicateIdError: If an id is in both, with another text or other metadata.
        """
        if not isinstance(other, Index):
            timeout = self._session.database.timeout
            with Index[IdT](other, read_only=True, timeout=timeout) as opened:
                return self.merge(opened)
        return self._session.write(maintenance.merge_from, other._session)

    def rebuild(self, **settings: Unpack[Options]) -> None:
        """Change the index's settings, all or nothing. Other processes notice the change.

        Args:
            **settings: The settings to change, as for `Index`. The threshold, the bands,
                `partition_by` and `indexed` can always be changed, and `id_type` never. The others
                need an index created with `store_text=True`. `partition_by=""` removes partitions.

        Raises:
            SettingsError: If the change needs the texts, and the index stores none.
        """
        self._session.write(maintenance.rebuild, settings)


def _as_reference(against: object, settings: Settings, criteria: Criteria) -> Reference | None:
    """Check the `against` argument of a deduplication that has these settings."""
    if against is None:
        return None
    if isinstance(against, Index):
        criteria.cutoff(against.settings)
        return against._session
    if isinstance(against, str | os.PathLike):
        raise validation.wrong_type("against", "an open Index, or documents", against)
    length = write.signature_length(settings, criteria)
    # Their ids are only reported, so they need not suit an index of ints or UUIDs.
    if isinstance(against, BatchSource):
        settings = dataclasses.replace(settings, id_type="str")
    return pipeline.collect_documents_or_texts(against, None, settings, length)


# Other modules of neardex need more of an index than its public methods give. They call these
# functions, so that only this module touches its private attributes.


def bulk_write(index: Index[Any], policy: Policy, on_error: OnError | None) -> BulkWrite:
    """Prepare to apply a policy to a stream of documents."""
    return BulkWrite(index._session, policy, on_error, index._threads)


def search_documents(
    index: Index[Any], documents: Documents[str], criteria: Criteria
) -> Iterator[tuple[Any, bytes, list[Match[Any]]]]:
    """Yield the id, the encoded text and the matches of each good document that has any."""
    sketcher = index._session.last_sketcher
    settings = dataclasses.replace(sketcher.settings, id_type="str")
    length = write.signature_length(settings, criteria)
    batches = pipeline.collect_documents(documents, lambda error: None, None, settings, length)
    with pipeline.Pipeline(batches, index._threads) as stages:
        for batch in stages.sign(lambda batch: batch.sign(sketcher, criteria.needs_fingerprints)):
            for row, matches in enumerate(search_index(index._session, batch, criteria)):
                if matches:
                    yield batch.ids[row], batch.texts[row], matches


def load_for_pairs(index: Index[Any], criteria: Criteria) -> tuple[list[Id], Matcher]:
    """Read into memory the documents of an index that may be in a pair."""
    return index._session.read(pairs.load_documents, criteria)
