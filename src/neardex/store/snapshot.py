"""The index as one transaction sees it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.db.database import Link
from neardex.jit import U32, U64
from neardex.sketch import lsh, sorting, winnowing
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store import blobs, documents, migrate, segments, state
from neardex.store.cache import Layout, SegmentCache
from neardex.store.documents import Rows
from neardex.store.schema import Statement
from neardex.store.segments import Kind
from neardex.store.session import Session, Statements
from neardex.store.state import State
from neardex.text.tokenizer import Ragged


class Pending(NamedTuple):
    """The postings of the pending documents under `stop`, as a few sorted runs."""

    layout: int
    stop: int
    runs: tuple[U64, ...]


class Memory:
    """What a handle remembers between transactions. The state row says what of it still holds."""

    def __init__(self, cache_bytes: int) -> None:
        self.cache = SegmentCache(cache_bytes)
        self.state: tuple[list[tuple[int, ...]], State] | None = None
        self.steady = False
        """Nothing was written between the last two looks at the state."""
        self.sufficed = False
        """The last search read nothing but its candidates."""
        self.sketcher: tuple[int, Sketcher] | None = None
        self.layout: tuple[int, list[Layout]] | None = None
        self.pending: dict[Kind, Pending] = {}


class Snapshot(Session):
    state: State
    sketcher: Sketcher
    fetches = 0
    """How many of its statements fetched candidates."""

    def __init__(self, statements: Statements, link: Link, memory: Memory) -> None:
        super().__init__(statements, link)
        self._memory = memory
        self.cache = memory.cache
        # Taken before the transaction begins, so it is never ahead of it, and given back only on
        # success, since a rolled-back document's number is issued again.
        self.pending = memory.pending

    def refresh(self) -> None:
        rows, known = self.rows(state.SELECT), self._memory.state
        self._memory.steady = known is not None and known[0] == rows
        if known is None or not self._memory.steady:
            known = self._memory.state = rows, state.parse(self, rows)
        self.adopt(known[1])

    def adopt(self, current: State) -> None:
        known = self._memory.sketcher
        if known is None or known[0] != current.settings:
            migrate.stored_revision(self, [self.tables.version.name])
            stored, settings = state.load_settings(self)
            if stored != current.settings:
                raise self.damaged("its settings are not the ones it was written with")
            known = self._memory.sketcher = stored, Sketcher(settings)
        self.state, self.sketcher = current, known[1]

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(Kind) if self.sketcher.settings.passages else (Kind.BANDS,)

    def layout(self, kind: Kind) -> Layout:
        known = self._memory.layout
        if known is None or known[0] != self.state.layout:
            current = segments.load(self)
            self.cache.plan(current)
            layouts = [
                Layout([s for s in current if s.kind == each], known[1][each] if known else None)
                for each in Kind
            ]
            known = self._memory.layout = self.state.layout, layouts
        return known[1][kind]

    def by_number(self, numbers: Sequence[int]) -> Rows:
        """Those of the documents that still exist."""
        self.fetches += 1
        return documents.by_number(self, numbers)

    def pending_runs(self, kind: Kind) -> tuple[U64, ...]:
        """The pending documents' postings, worked out from their rows."""
        layout, first, stop = self.state.layout, self.state.flushed, self.state.next_number
        known = self.pending.get(kind)
        if known is None or known.layout != layout:
            known = Pending(layout, first, ())
        if known.stop < stop:
            runs = list(known.runs)
            for rows in self.scan(known.stop, stop):
                runs.append(self.postings(kind, rows.numbers, self.sketches(rows, kind), first))
                while len(runs) > 1 and 4 * len(runs[-1]) > len(runs[-2]):
                    runs[-2:] = [sorting.in_order(np.concatenate(runs[-2:]))]
            known = Pending(layout, stop, tuple(runs))
            self.pending = self.pending | {kind: known}
        return known.runs

    def postings(self, kind: Kind, numbers: Sequence[int], sketches: Sketches, first: int) -> U64:
        """The sorted postings of these documents, with offsets counted from the number `first`."""
        offsets = (np.array(numbers, np.int64) - first).view(np.uint64)
        if kind == Kind.PASSAGES:
            return winnowing.postings(Ragged.from_blobs(sketches.fingerprints or ()), offsets)
        postings = self.sketcher.band_postings(sketches.signatures)
        blank = postings[:, 0] == lsh.NO_POSTING
        postings &= lsh.KEY_MASK
        postings |= offsets[:, None]
        postings[blank] = lsh.NO_POSTING
        return lsh.in_order(postings)

    def scan(self, start: int = 0, stop: int = documents.END) -> Iterator[Rows]:
        return documents.scan(self, self.sketcher.settings.num_hashes, start, stop)

    def signatures(self, rows: Rows) -> U32:
        return documents.matrix(self, rows.signatures, self.sketcher.settings.num_hashes)

    def sketches(self, rows: Rows, kind: Kind = Kind.PASSAGES) -> Sketches:
        """What is stored for `rows`. The bands need no fingerprints."""
        if kind == Kind.PASSAGES and self.sketcher.settings.passages:
            return Sketches(self.signatures(rows), self.fingerprints(rows.numbers))
        return Sketches(self.signatures(rows))

    def fingerprints(self, numbers: Sequence[int]) -> list[bytes]:
        return blobs.read(self, "fingerprints", numbers)

    def texts(self, numbers: Sequence[int]) -> list[bytes]:
        return blobs.read(self, "texts", numbers)

    def text_pages(self, numbers: Sequence[int]) -> Iterator[tuple[slice, list[bytes]]]:
        """The texts, a few megabytes at a time, each time with their part of `numbers`."""
        start, pace = 0, documents.Pace(1024)
        while start < len(numbers):
            part = slice(start, min(start + pace.rows, len(numbers)))
            texts = self.texts(numbers[part])
            yield part, texts
            pace.saw(len(texts), sum(map(len, texts)))
            start = part.stop


class OutdatedError(Exception):
    """A guess did not hold. Ask again in a transaction."""


class Guess(Snapshot):
    """A snapshot with no transaction, for a search that the cache can answer.

    It supposes that nothing has been written since the last look. The one statement it allows
    reads the candidates and the state together, which confirms that or raises `OutdatedError`.
    """

    def __init__(self, statements: Statements, link: Link, memory: Memory) -> None:
        super().__init__(statements, link, memory)
        known, signing = memory.state, memory.sketcher
        if not link.reusable or not known or not signing or signing[0] != known[1].settings:
            raise OutdatedError
        self._checksum, self.state, self.sketcher = known[0][0][-1], known[1], signing[1]
        self.confirmed = False

    def rows(self, statement: Statement, **parameters: Any) -> list[Any]:
        raise OutdatedError

    def by_number(self, numbers: Sequence[int]) -> Rows:
        values = self.database.as_list(numbers or [-1])
        rows = Session.rows(self, documents.select_with_state, values=values)
        if not rows or rows[0][-1] != self._checksum:
            raise OutdatedError
        self.confirmed = True
        return documents.in_order(self, [row[:-1] for row in rows if row[0] is not None])
