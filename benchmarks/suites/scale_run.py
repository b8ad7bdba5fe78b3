"""One size of the `scale` suite, which runs this as a process: `PLAN INDEX REPORT`."""

import itertools
import json
import resource
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import generator, indexes, processes, timing
from neardex import Index

_WARM_UP = 12_000
WARMING_ROUNDS = 5  # A large segment is loaded only after thousands of queries have read from it.


class Plan(NamedTuple):
    documents: int
    random_ids: bool
    chunk: int
    queries: int
    adds: int

    def with_ids(self, documents: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
        return list(generator.with_random_ids(documents) if self.random_ids else documents)

    def generate(self, start: int, stop: int) -> list[tuple[str, str]]:
        return self.with_ids(generator.documents(start, stop))


class Measured(NamedTuple):
    documents: int
    rate: float
    first_rate: float
    last_rate: float
    adding_megabytes: float
    document_bytes: float
    early_query_microseconds: float
    query_microseconds: float
    found: float
    add_microseconds: float
    longest_add_seconds: float
    megabytes: float


def _peak() -> float:
    return processes.megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _add_range(index: Index, plan: Plan, start: int, stop: int) -> float:
    """Each chunk is made first. Made in the stream, it would let signing run off the clock."""
    return sum(
        timing.seconds(index.add_many, plan.generate(first, min(first + plan.chunk, stop)))
        for first in range(start, stop, plan.chunk)
    )


def _queries(plan: Plan, seed: int) -> list[tuple[str, str]]:
    return plan.with_ids(generator.queries(plan.documents, plan.queries, seed))


def measure(plan: Plan, path: Path) -> Measured:
    size = plan.documents
    with Index(":memory:") as index:  # Loads the kernels.
        index.add_many(plan.generate(0, min(_WARM_UP, size)))
        index.add("one", "more")
    tenths = list(itertools.pairwise(size * tenth // 10 for tenth in range(11)))
    with Index(path) as index:
        times = [_add_range(index, plan, start, stop) for start, stop in tenths]
    rates = [(stop - start) / taken for (start, stop), taken in zip(tenths, times, strict=True)]
    adding_peak = _peak()
    disk = indexes.folder_bytes(path.parent)

    with Index(path) as index:
        early, *_, query = (
            timing.median_seconds(index.query, [text for _, text in _queries(plan, seed)])
            for seed in range(2, WARMING_ROUNDS + 3)
        )
        sample = _queries(plan, 1)
        found = [id in (match.id for match in index.query(text)) for id, text in sample][::2]
        adds = timing.each_seconds(lambda d: index.add(*d), plan.generate(size, size + plan.adds))
    return Measured(
        size, size / sum(times), rates[0], rates[-1], adding_peak, disk / size,
        early * 1e6, query * 1e6, statistics.fmean(found), statistics.median(adds) * 1e6,
        max(adds), _peak(),
    )  # fmt: skip


if __name__ == "__main__":
    measured = measure(Plan(*json.loads(sys.argv[1])), Path(sys.argv[2]))
    Path(sys.argv[3]).write_text(json.dumps(measured))
