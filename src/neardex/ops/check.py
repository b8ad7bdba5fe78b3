"""Verifying an index, and repairing what can be worked out again."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from neardex import validation
from neardex.errors import DamagedIndexError
from neardex.jit import I64, U64
from neardex.ops import rebuild as rebuilding
from neardex.results import CheckReport
from neardex.sketch import lsh
from neardex.store import blobs, documents, segments, state
from neardex.store.documents import Rows
from neardex.store.segments import Kind
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store

_MOST_PROBLEMS = 100


def check(store: Store, repair: bool) -> CheckReport:
    if validation.boolean("repair", repair):
        store.require_writable()
    report = _inspect(store)
    if report.ok or not repair:
        return report
    try:
        with store.writing(bare=True) as snapshot:
            next_number = 0
            with contextlib.suppress(DamagedIndexError):
                snapshot.refresh()
                next_number = snapshot.state.next_number
            settings = state.load_settings(snapshot)[1]
            rebuilding.reindex(snapshot, settings, next_number, lenient=True)
    except DamagedIndexError as error:
        problems = [*report.problems, f"The repair failed, and changed nothing: {error.fault}"]
        return CheckReport(report.documents, problems, [])
    after = _inspect(store)
    repaired = [problem for problem in report.problems if problem not in after.problems]
    return CheckReport(after.documents, after.problems, repaired)


def _inspect(store: Store) -> CheckReport:
    inspection = _Inspection()
    with inspection.noting(), store.reading(bare=True) as snapshot:
        inspection.problems += snapshot.call(snapshot.database.integrity_problems)
        snapshot.refresh()
        state.load_settings(snapshot)
        inspection.run(snapshot)
    return CheckReport(inspection.count, inspection.problems[:_MOST_PROBLEMS], [])


def _sum(postings: U64, first: int) -> int:
    """A digest of postings that does not depend on their order, or on how they are split up."""
    numbers = (postings & lsh.OFFSET_MASK) + np.uint64(first)
    mixed = (postings & lsh.KEY_MASK) ^ (numbers * np.uint64(0x9E3779B97F4A7C15))
    for _ in range(2):
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return int(mixed.sum())


class _Inspection:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.count = 0
        self._expected = dict.fromkeys(Kind, 0)

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except DamagedIndexError as error:
            if error.fault not in self.problems:
                self.problems.append(error.fault)

    def run(self, snapshot: Snapshot) -> None:
        alive = self._documents(snapshot)
        current = snapshot.state
        if self.count != current.documents or (len(alive) and alive[-1] >= current.next_number):
            self.problems.append(
                f"It counts {current.documents:,} documents, but holds {self.count:,}."
            )
        for kind in snapshot.kinds:
            with self.noting():
                if (self._stored(snapshot, kind, alive) - self._expected[kind]) % 2**64:
                    source = "signatures" if kind == Kind.BANDS else "fingerprints"
                    self.problems.append(f"The {kind.name.lower()} disagree with the {source}.")

    def _documents(self, snapshot: Snapshot) -> I64:
        """Verify each document, and add up the postings it should have. Returns the sound ones."""
        settings, flushed = snapshot.sketcher.settings, snapshot.state.flushed
        alive = [np.empty(0, np.int64)]
        for page in documents.scan(snapshot, settings.num_hashes, lenient=True):
            self.count += len(page.numbers)
            damaged = documents.unsound(page)
            self._name(page, damaged, "fails its checksum")
            page = page.without(damaged)
            alive.append(np.array(page.numbers, np.int64))
            for table, kept in (
                ("texts", settings.store_text),
                ("fingerprints", settings.passages),
            ):
                if kept:
                    damaged = blobs.unsound(snapshot, table, page.numbers)
                    self._name(page, damaged, f"is damaged in the {table}")
            for rows in rebuilding.within_spans(page):
                first = rows.numbers[0]
                for kind in snapshot.kinds:
                    with self.noting():
                        sketches = snapshot.sketches(rows, kind)
                        postings = snapshot.postings(kind, rows.numbers, sketches, first)
                        in_segments = (postings & lsh.OFFSET_MASK) < max(flushed - first, 0)
                        self._expected[kind] += _sum(postings[in_segments], first)
        return np.concatenate(alive)

    def _name(self, page: Rows, damaged: Sequence[int], fault: str) -> None:
        self.problems += [
            f"The document {validation.short_repr(page.ids[i])} {fault}."
            " Remove it and add it again, or restore a backup."
            for i in damaged[: max(_MOST_PROBLEMS - len(self.problems), 0)]
        ]

    def _stored(self, snapshot: Snapshot, kind: Kind, alive: I64) -> int:
        """Add up the stored postings of the documents that are `alive`."""
        total = 0
        for segment in segments.load(snapshot):
            if segment.kind != kind:
                continue
            here = np.zeros(2**lsh.OFFSET_BITS, np.bool_)
            mine = alive[
                alive.searchsorted(segment.first) : alive.searchsorted(segment.last, "right")
            ]
            here[mine - segment.first] = True
            removed = segments.removed(snapshot, segment)
            if len(removed) != segment.dead or here[removed].any():
                self.problems.append("A segment's record of removed documents is wrong.")
            for postings in segments.read(snapshot, segment):
                total += _sum(postings[here[postings & lsh.OFFSET_MASK]], segment.first)
        return total
