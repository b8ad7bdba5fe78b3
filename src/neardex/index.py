"""`Index`: the front door."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, Self, Unpack

from neardex import validation
from neardex.db.location import Location, resolve
from neardex.errors import InvalidValueError
from neardex.ingest import collect as intake
from neardex.ingest import pipeline
from neardex.ingest.collect import Batch, Documents, Marker, OnError
from neardex.ingest.pipeline import Sign, Signed
from neardex.ops import add as adding
from neardex.ops import check as checking
from neardex.ops import copying
from neardex.ops import dedup as sifting
from neardex.ops import rebuild as rebuilding
from neardex.ops import remove as removing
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
from neardex.search import filters, lookup, pairs, passages
from neardex.search import query as querying
from neardex.search.criteria import Criteria
from neardex.search.filters import Where
from neardex.search.lookup import Info
from neardex.search.passages import MAX_PER_PASSAGE, PassageCriteria
from neardex.settings import Options, Settings, Unit, checked
from neardex.sketch.sketcher import Sketcher
from neardex.store import documents
from neardex.store.store import Store
from neardex.text.encoding import Text, encode

CACHE_BYTES = 256 * 2**20


class Index:
    """A persistent near-duplicate index, which threads and processes may share.

    `location` is a path, `":memory:"`, a SQLAlchemy URL or an `Engine`. The settings, from
    `threshold` on, are stored when the index is created. One that is left out means "as stored",
    and one that conflicts raises `SettingsError`. docs/python-api.md describes each argument.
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
        stop_symbols: Iterable[str] | None = None,
        stop_words: Iterable[str] | None = None,
        ignore: str | Iterable[Text] | None = None,
        bag: bool | None = None,
        store_text: bool | None = None,
        passages: bool | None = None,
        passage_words: int | None = None,
    ) -> None:
        given = Options(
            threshold=threshold, num_hashes=num_hashes, k=k, seed=seed, bands=bands, rows=rows,
            unit=unit, stop_symbols=stop_symbols, stop_words=stop_words, ignore=ignore, bag=bag,
            store_text=store_text, passages=passages, passage_words=passage_words,
        )  # fmt: skip
        self._threads = pipeline.thread_count(threads)
        self._timeout = validation.number("timeout", timeout, 2_000_000)
        read_only = validation.boolean("read_only", read_only)
        database, prefix = resolve(location, name, self._timeout, read_only, journal)
        self._store = Store(database, prefix, validation.integer("cache_bytes", cache_bytes, 0))
        self._store.open(checked(given), validation.boolean("create", create) and not read_only)

    def close(self) -> None:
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
        with self._store.reading() as snapshot:
            return snapshot.sketcher.settings

    @property
    def path(self) -> str | None:
        """The SQLite file, or None for an index in memory or on a server."""
        return self._store.database.file

    # Writing

    def add(
        self,
        id: str,
        text: Text,
        metadata: Mapping[str, Any] | None = None,
        *,
        replace: bool = False,
    ) -> Outcome:
        """Store one document, durably. Raises `DuplicateIdError` if `id` holds another."""
        signed = self._sign_one(Batch.of(id, text, metadata))
        refusals = adding.Refusals(signed.batch, None)
        outcomes = adding.add(self._store, signed, validation.boolean("replace", replace), refusals)
        refusals.report()
        return next(iter(outcomes))

    def add_many(
        self, documents: Documents, *, replace: bool = False, on_error: OnError | None = None
    ) -> Counts:
        """Store a stream of `(id, text)` or `(id, text, metadata)`, committing in batches.

        A bad document raises, with all before it committed, unless `on_error` takes the error.
        """
        replace = validation.boolean("replace", replace)
        with contextlib.closing(self._sign_documents(documents, on_error)) as groups:
            return adding.add_stream(self._store, groups, replace, on_error)

    def add_if_new(
        self,
        id: str,
        text: Text,
        metadata: Mapping[str, Any] | None = None,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Match | None:
        """Atomically: return the best match and store nothing, or store it and return None."""
        signed = self._sign_one(Batch.of(id, text, metadata))
        refusals = adding.Refusals(signed.batch, None)
        criteria = Criteria.of(threshold, None, where, exact)
        verdicts = sifting.Sifter(self._store, criteria, rerunnable=False).sift(signed, refusals)
        refusals.report()
        return verdicts[0].match

    def add_many_if_new(
        self,
        documents: Documents,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> list[Match | None]:
        """What `add_if_new` returns for each document in turn, at the speed of `add_many`."""
        sifter = sifting.Sifter(self._store, self._criteria(threshold, None, where, exact), False)
        return [each.match for each in sifter.stream(self._sign_documents(documents, None), None)]

    def dedup(
        self,
        documents: Documents,
        *,
        threshold: float | None = None,
        where: Where | None = None,
        exact: bool = False,
        on_error: OnError | None = None,
    ) -> Iterator[Verdict]:
        """Keep, and store, the first of each set of near-copies. A rerun keeps the same ones.

        Documents are read and stored as the verdicts are, so iterate to the end.
        """
        sifter = sifting.Sifter(self._store, self._criteria(threshold, None, where, exact), True)
        return sifter.stream(self._sign_documents(documents, on_error), on_error)

    def remove(self, id: str) -> bool:
        """Remove a document. Returns whether there was one."""
        return removing.remove(self._store, [id]) == 1

    def remove_many(self, ids: Iterable[str]) -> int:
        """Remove documents, committing in batches. Returns how many there were."""
        return removing.remove(self._store, ids)

    def prune(
        self,
        *,
        older_than: timedelta | None = None,
        before: datetime | None = None,
        where: Where | None = None,
        dry_run: bool = False,
    ) -> int:
        """Remove the documents that meet every condition given. Returns how many."""
        return removing.prune(self._store, older_than, before, where, dry_run)

    def transaction(self) -> contextlib.AbstractContextManager[Self]:
        """Make this thread's writes in the block all or nothing. It holds the write lock."""
        return self._store.writing(open_ended=True).yielding(self)

    # Searching

    def query(
        self,
        text: Text,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> list[Match]:
        """The documents like `text`, best first, and ties by id."""
        encoded, criteria = encode(text), Criteria.of(threshold, limit, where, exact)
        return self._store.search(lambda snapshot: querying.by_text(snapshot, encoded, criteria))

    def query_many(
        self,
        texts: Iterable[Text | Marker],
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[list[Match]]:
        """What `query` returns for each text, in order. It reads ahead, up to a `FLUSH`."""
        criteria = self._criteria(threshold, limit, where, exact)
        batches = intake.batches(validation.iterable("texts", texts, "texts"), None, queries=True)
        return querying.by_texts(self._store, self._sign(batches, Sketcher.sign), criteria)

    def similar_to(
        self,
        id: str,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> list[Match]:
        """The other documents like a stored one. Raises `UnknownIdError` if there is none."""
        id, criteria = validation.document_id(id), Criteria.of(threshold, limit, where, exact)
        with self._store.reading() as snapshot:
            return querying.by_id(snapshot, id, criteria)

    def pairs(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[Pair]:
        """Each similar pair once, in the order added; or with `limit`, the most similar."""
        criteria = Criteria.of(threshold, limit, where, exact)
        with self._store.reading() as snapshot:
            candidates = pairs.load(snapshot, criteria)
        return pairs.pairs(candidates, criteria.limit)

    def clusters(
        self,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where | None = None,
        exact: bool = False,
    ) -> Iterator[list[str]]:
        """The groups that pairs connect. Groups, and the ids in each, come first added first."""
        criteria = Criteria.of(threshold, limit, where, exact)
        with self._store.reading() as snapshot:
            candidates = pairs.load(snapshot, criteria)
        return pairs.clusters(candidates, criteria.limit)

    def find_passages(
        self,
        text: Text,
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> PassageMatches:
        """The documents that share runs of words with `text`, most coverage first."""
        criteria = PassageCriteria.of(min_coverage, limit, where, max_per_passage)
        encoded = encode(text)
        with self._store.reading() as snapshot:
            return passages.find(snapshot, encoded, criteria)

    def find_passages_many(
        self,
        texts: Iterable[Text | Marker],
        *,
        min_coverage: float = 0.0,
        limit: int | None = None,
        where: Where | None = None,
        max_per_passage: int | None = MAX_PER_PASSAGE,
    ) -> Iterator[PassageMatches]:
        """What `find_passages` returns for each text, in order."""
        criteria = PassageCriteria.of(min_coverage, limit, where, max_per_passage)
        with self._store.reading() as snapshot:
            passages.require_passages(snapshot)
        batches = intake.batches(validation.iterable("texts", texts, "texts"), None, queries=True)
        return passages.find_in_batches(self._store, batches, criteria)

    # Reading

    def get(self, id: str) -> Document | None:
        id = validation.document_id(id)
        with self._store.reading() as snapshot:
            return next(iter(lookup.as_documents(snapshot, documents.by_id(snapshot, [id]))), None)

    def __contains__(self, id: object) -> bool:
        if not isinstance(id, str):
            raise validation.wrong_type("An id", "a str", id)
        try:
            validation.document_id(id)
        except InvalidValueError:
            return False
        with self._store.reading() as snapshot:
            return bool(documents.by_id(snapshot, [id]).numbers)

    def __len__(self) -> int:
        with self._store.reading() as snapshot:
            return snapshot.state.documents

    def __bool__(self) -> bool:
        return True  # Or `if index:` would be false for an empty one.

    def __iter__(self) -> Iterator[str]:
        """The ids, first added first."""
        return lookup.ids(self._store)

    def documents(self, *, where: Where | None = None) -> Iterator[Document]:
        """The stored documents, first added first."""
        return lookup.all_documents(self._store, filters.parse(where))

    def info(self) -> Info:
        with self._store.reading() as snapshot:
            return lookup.info(snapshot)

    # Upkeep

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify everything. With `repair`, make the bands again from the signatures if need be."""
        return checking.check(self._store, repair)

    def compact(self) -> None:
        """Give space back. Afterwards, what was removed is in neither the file nor its log."""
        copying.compact(self._store)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a consistent copy, as one file, while others go on writing."""
        copying.backup(self._store, path, validation.boolean("overwrite", overwrite))

    def merge(self, other: "Index | Location") -> Counts:
        """Add every document of another index, all or nothing."""
        if isinstance(other, Index):
            return copying.merge(self._store, other._store)
        with Index(other, read_only=True, timeout=self._timeout) as source:
            return self.merge(source)

    def rebuild(self, **settings: Unpack[Options]) -> None:
        """Change settings, all or nothing. Any but the threshold and bands needs stored texts."""
        rebuilding.rebuild(self._store, settings)

    def _criteria(
        self, threshold: float | None, limit: int | None, where: Where | None, exact: bool
    ) -> Criteria:
        """For a stream, whose wrong arguments must fail at the call and not at its first item."""
        criteria = Criteria.of(threshold, limit, where, exact)
        criteria.bar(self.settings)
        return criteria

    def _sign_one(self, batch: Batch) -> Signed:
        sketcher = self._store.last_sketcher
        return Signed(batch, sketcher.sketch(batch.texts), sketcher)

    def _sign_documents(self, documents: Documents, on_error: OnError | None) -> pipeline.Groups:
        self._store.require_writable()
        items = validation.iterable("documents", documents, "(id, text) pairs")
        return self._sign(intake.batches(items, on_error, queries=False), Sketcher.sketch)

    def _sign(self, batches: Iterator[Batch], sign: Sign) -> pipeline.Groups:
        return pipeline.signed(batches, self._store.last_sketcher, sign, self._threads)
