"""`Transaction`: the index as one database transaction sees it. Every operation is given one."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from neardex.db.database import Connection
from neardex.ids import ID_TYPES, IdType
from neardex.jit import U32
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store import blobs, documents, marks, migrate, partitions, segments, state
from neardex.store.cache import CachedSegmentLists, CachedSketcher, CachedState, IndexCache, Prefix
from neardex.store.executor import CompiledStatements, Executor
from neardex.store.marks import Mark
from neardex.store.rows import DocumentRows
from neardex.store.segment_cache import SegmentList
from neardex.store.segments import PostingKind
from neardex.store.state import State

_T = TypeVar("_T")


class Transaction(Executor):
    """An executor that also knows the index's state and settings, and can use its cache."""

    state: State
    """The state row, including this transaction's own changes."""
    sketcher: Sketcher
    _first_state: State | None = None
    mark: Mark | None = None
    """In an application's transaction, the latest row of the marks table."""
    new_prefixes: Mapping[Hashable, Prefix] = {}
    """These go into the cache only when the transaction has succeeded."""
    may_share_prefixes = True
    uses_left = 0
    """How many more calls may be given this same object. Only an `OptimisticRead` has any."""
    prepared_search: Any = None
    """What a query has prepared, for those calls to use again."""
    _candidate_fetch_count = 0

    def __init__(
        self, statements: CompiledStatements, connection: Connection, cache: IndexCache
    ) -> None:
        super().__init__(statements, connection)
        self.cache = cache
        # This copy is taken before the first read, so it is seldom ahead of what will be seen.
        self._shared_prefixes = cache.prefixes

    def _fetch_state(self) -> list[Any]:
        return self.fetch(state.SELECT_STATE)

    def load_state(self) -> None:
        """Read the state row, and the settings too if they have changed."""
        fetched, cached = self._fetch_state(), self.cache.state
        unchanged = self.cache.state_was_unchanged = bool(cached and cached.fetched == fetched)
        if not (cached and unchanged):
            saved = self.cache.last_saved
            current = saved[1] if saved and saved[0] == fetched else state.parse(self, fetched)
            cached = self.cache.state = CachedState(fetched, current, {})
        self.use_state(cached.state)
        self._first_state = cached.state

    @property
    def sees_only_commits(self) -> bool:
        """Whether all that it can read has been committed, and so can never be undone."""
        return self.state is self._first_state

    def use_state(self, current: State) -> None:
        """Go on from this state, with the settings that belong to it."""
        cached = self.cache.sketcher
        if cached is None or cached.settings_checksum != current.settings_checksum:
            migrate.stored_revision(self)  # This raises if a newer release has upgraded the index.
            checksum, settings = state.load_settings(self)
            if checksum != current.settings_checksum:
                raise self.damage_error("its settings are not the ones it was written with")
            if cached is None or cached.sketcher.settings != settings:  # This ignores has_groups.
                self.cache.settings_have_changed = True
            cached = self.cache.sketcher = CachedSketcher(checksum, Sketcher(settings))
        self.state, self.sketcher = current, cached.sketcher

    def save_state(self) -> None:
        self.cache.last_saved = [state.save(self, self.state)], self.state

    @property
    def settings(self) -> Settings:
        return self.sketcher.settings

    @property
    def id_type(self) -> IdType:
        return ID_TYPES[self.sketcher.settings.id_type]

    @property
    def posting_kinds(self) -> tuple[PostingKind, ...]:
        """The kinds of posting that this index makes from sketches."""
        bands = (PostingKind.BANDS,)
        return (*bands, PostingKind.PASSAGES) if self.settings.passages else bands

    def segment_list(self, kind: PostingKind) -> SegmentList:
        cached = self.cache.segment_lists
        if cached is None or cached.layout != self.state.layout:
            current = [each for each in segments.load(self) if each.kind != PostingKind.IDS]
            self.cache.segments.choose_among(current)
            by_kind = [
                SegmentList(
                    [segment for segment in current if segment.kind == each],
                    previous=cached.by_kind[each] if cached else None,
                )
                for each in PostingKind
            ]
            cached = self.cache.segment_lists = CachedSegmentLists(self.state.layout, by_kind)
        return cached.by_kind[kind]

    def compute_incrementally(
        self, name: Hashable, key: Hashable, extend: Callable[[_T | None, int], _T]
    ) -> _T:
        """Return something that is worked out from the documents, reading only the new ones.

        Args:
            name: What it is cached under.
            key: A cached value is used only if it was made under an equal key.
            extend: Takes a cached value, or None, and the first document number that it does not
                cover. Returns a value that covers all documents. It must not change the cached
                one, which other transactions may be using or extending.
        """
        stop, removed = self.state.next_number, self.state.removed
        versions = self._shared_prefixes.get(name, ())
        if name in self.new_prefixes:
            versions = (self.new_prefixes[name], *versions)
        usable, trusted = [], (None, self.mark)
        for each in versions:
            if each.key == key and each.stop <= stop and each.removed <= removed:
                if each.stop == stop and each.mark in trusted:
                    current: _T = each.value
                    return current
                usable.append(each)
        if doubtful := [each.mark for each in usable if each.mark and each.mark != self.mark]:
            visible = marks.visible(self, doubtful)
            usable = [each for each in usable if each.mark in trusted or each.mark in visible]
        best = max(usable, key=lambda each: each.stop, default=None)
        value = extend(best.value, best.stop) if best else extend(None, 0)
        prefix = Prefix(value, key, stop, removed, self.mark, id(self.connection.driver))
        self.new_prefixes = {**self.new_prefixes, name: prefix}
        return value

    def share_prefixes(self) -> None:
        """Put what `compute_incrementally` has worked out into the cache."""
        if self.may_share_prefixes:
            for name, prefix in self.new_prefixes.items():
                self.cache.add_prefix(name, prefix)

    @property
    def fetched_only_candidates(self) -> bool:
        """Whether it has fetched nothing but the state row and candidates."""
        return self.fetch_count <= 1 + self._candidate_fetch_count

    def read_candidates(self, numbers: Sequence[int]) -> DocumentRows:
        """Read the documents that postings point to. Those that were removed are left out."""
        self._candidate_fetch_count += 1
        return documents.by_number(self, numbers)

    def scan(self, start: int = 0, stop: int = documents.END) -> Iterator[DocumentRows]:
        return documents.scan(self, self.settings.num_hashes, start, stop)

    def signatures(self, rows: DocumentRows) -> U32:
        return documents.signature_matrix(self, rows, self.sketcher.settings.num_hashes)

    def sketches(self, rows: DocumentRows, with_fingerprints: bool = True) -> Sketches:
        """Return the documents' signatures, and their fingerprints if the index has any."""
        settings = self.settings
        return Sketches(
            self.signatures(rows),
            self.fingerprints(rows.numbers) if with_fingerprints and settings.passages else None,
            partitions.masks_for_documents(settings.partition_by, rows.metadata),
        )

    def fingerprints(self, numbers: Sequence[int]) -> list[bytes]:
        return blobs.read(self, "fingerprints", numbers)

    def texts(self, numbers: Sequence[int]) -> list[bytes]:
        return blobs.read(self, "texts", numbers)

    def text_pages(self, numbers: Sequence[int]) -> Iterator[tuple[slice, list[bytes]]]:
        """Read the texts a few megabytes at a time. Each page comes with its slice of `numbers`."""
        return blobs.read_pages(self, "texts", numbers)
