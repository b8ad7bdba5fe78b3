"""Reading a Dask bag or dataframe on the workers, one partition at a time.

A record's *position* is its place in the whole input, where bad records count too. A worker knows
only a record's place in its partition, so it leaves the reporting of errors to the client.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, takewhile, zip_longest
from typing import Any, NamedTuple, TypeAlias

import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from neardex import __version__, validation
from neardex.dask.cluster import KEEP_OBJECTS, for_each, require_same_version
from neardex.errors import InvalidTypeError, InvalidValueError, NeardexError, SourceError
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import collect_documents
from neardex.ingest.stream import FLUSH, Documents, InputHistory, OnError, report_error
from neardex.jit import I64
from neardex.metadata import decode
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.sources.records import Record, texts_and_parts
from neardex.text import encoding

DaskCollection: TypeAlias = Any
"""A `dask.bag.Bag` or a `dask.dataframe.DataFrame`."""

_CHUNK_DOCUMENTS = 2**15
_cached_sketcher = functools.lru_cache(maxsize=8)(Sketcher)


@dataclasses.dataclass(frozen=True)
class WorkerSigner:
    """Tells a worker how to check and sign documents."""

    settings: Settings
    keeps_texts: bool = False
    for_queries: bool = False
    """Queries need no fingerprints, and their ids are strings whatever the `id_type` is."""
    client_version: str = __version__

    @property
    def sketcher(self) -> Sketcher:
        """The sketcher for these settings, unless a worker has joined with another version."""
        require_same_version(__version__, self.client_version)
        return _cached_sketcher(self.settings)

    def check(
        self, documents: Documents, on_error: OnError | None, history: InputHistory | None = None
    ) -> Iterator[Batch]:
        """Check documents and the type of their ids. An index checks their partitions itself."""
        settings = dataclasses.replace(self.settings, partition_by=None)
        return collect_documents(
            documents, on_error, history, None if self.for_queries else settings
        )

    def sign(self, batches: Iterable[Batch]) -> Batch:
        """Sign some batches and join them. The texts are left out unless they are to be kept."""
        signed = []
        for batch in [Batch(), *batches]:
            batch = batch.sign(self.sketcher, with_fingerprints=not self.for_queries)
            signed.append(batch if self.keeps_texts else batch.replace(texts=()))
        return Batch.concatenate(signed)


def in_chunks(batches: Iterable[Batch], max_bytes: int, *, ends_at_flush: bool) -> Iterator[Batch]:
    """Join batches into chunks that are worth a task. The last is flushed, even before an error."""
    chunk, size, count = [Batch()], 0, 0
    try:
        for batch in batches:
            chunk.append(batch)
            size, count = size + encoding.total_bytes(batch.texts), count + len(batch)
            if (batch.flush and ends_at_flush) or size >= max_bytes or count >= _CHUNK_DOCUMENTS:
                yield Batch.concatenate(chunk)
                chunk, size, count = [Batch()], 0, 0
    except Exception:
        yield Batch.concatenate([*chunk, Batch(flush=True)])
        raise
    yield Batch.concatenate([*chunk, Batch(flush=True)])


class PartitionResult(NamedTuple):
    """What a task made of the valid documents of a partition, and the errors of the others."""

    value: Any
    record_count: int
    errors: list[NeardexError]

    def report_errors(self, start: int, on_error: OnError | None) -> None:
        """Pass on the errors of a partition that begins at position `start`, or raise the first."""
        for error in self.errors:
            error.position = start + (error.position or 0)
            report_error(error, on_error)


class _Columns(NamedTuple):
    """The columns of a dataframe that make up its documents."""

    id: str
    text: list[str]
    metadata: list[str]


class Corpus:
    """A Dask bag or dataframe of documents. The names of columns apply only to a dataframe."""

    def __init__(
        self, documents: DaskCollection, id: str, text: str | Iterable[str], metadata: Any = ()
    ) -> None:
        self._documents, self._columns = documents, None
        if isinstance(documents, dask.dataframe.DataFrame):
            self._columns = _Columns(id, _as_names("text", text), _as_names("metadata", metadata))
            documents = _select(documents, self._columns)
        elif not isinstance(documents, dask.bag.Bag):
            raise InvalidTypeError(
                f"documents must be a Dask bag or dataframe, not {type(documents).__name__}."
                " Make one with dask.bag.from_sequence or dask.dataframe.from_pandas."
            )
        with dask.config.set(KEEP_OBJECTS):
            self.partitions: list[Delayed] = list(documents.to_delayed())

    def map_batches(
        self, task: Callable[[Iterator[Batch]], Any], signer: WorkerSigner, stops_at_error: bool
    ) -> list[Delayed]:
        """Return a delayed `PartitionResult` of `task` on each partition's checked documents."""
        constants = {"columns": self._columns, "signer": signer, "stops_at_error": stops_at_error}
        return for_each(_read_partition, self.partitions, use=task, **constants)

    def read_again(
        self, wanted: pd.DataFrame, starts: list[int], signer: WorkerSigner
    ) -> list[Delayed]:
        """Split a frame by partition, and add the `record` at each `position`, which ascend."""
        bounds = pairwise(wanted["position"].searchsorted(starts))
        inputs = self.partitions, [wanted[a:b] for a, b in bounds], starts, starts[1:]
        return for_each(_with_records, *inputs, columns=self._columns, signer=signer)

    def without(self, positions: I64, starts: list[int]) -> DaskCollection:
        """Return the input without the records at some positions, which are in ascending order."""
        whole, pieces = self._documents, np.split(positions, positions.searchsorted(starts[1:-1]))
        with dask.config.set(KEEP_OBJECTS):
            parts = for_each(_without_records, whole.to_delayed(), pieces, starts, starts[1:])
            if self._columns is None:
                return dask.bag.from_delayed(parts)
            meta, divisions = whole._meta, whole.divisions
            return dask.dataframe.from_delayed(parts, meta, divisions, verify_meta=False)


def _as_names(argument: str, names: Any) -> list[str]:
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    if not (listed := [names] if is_one else list(names)) and argument == "text":
        raise InvalidValueError("text must name at least one column.")
    return listed


def _select(frame: DaskCollection, columns: _Columns) -> DaskCollection:
    names = [columns.id, *columns.text, *columns.metadata]
    for name in names:
        if name not in frame.columns:
            raise InvalidValueError(
                f"The dataframe has no column {validation.short_repr(name)} (found:"
                f" {', '.join(map(str, frame.columns))}). Name yours with id=, text= and metadata=."
            )
    return frame[list(dict.fromkeys(names))]


def _read(partition: Any, columns: _Columns | None) -> tuple[list[Any], Iterable[Any]]:
    """Return the documents of a partition, and the parts of each one's text."""
    if columns is None:
        documents = [item for item in partition if item is not FLUSH]
        return documents, [{}] * len(documents)

    def values(name: str) -> list[Any]:
        # pandas has several ways to say "missing", and gives lists from Parquet as arrays.
        column = partition[name]
        return [
            None if missing else value.tolist() if isinstance(value, np.ndarray) else value
            for value, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]

    texts, parts = _texts_and_parts({str(name): values(name) for name in columns.text})
    rows = zip(*map(values, columns.metadata), strict=True)
    fields = (dict(zip(columns.metadata, row, strict=True)) for row in rows)
    return list(zip_longest(values(columns.id), texts, fields)), parts


def _texts_and_parts(cells: dict[str, list[Any]]) -> tuple[list[Any], Iterable[Any]]:
    """Read texts as in a file. A row that has none is left for the check of documents to refuse."""
    with contextlib.suppress(SourceError):
        return texts_and_parts(cells, list(cells))
    if (count := len(next(iter(cells.values())))) == 1:
        return [cells], [{}]
    rows = [_texts_and_parts({name: [cells[name][i]] for name in cells}) for i in range(count)]
    return [text for (text,), _ in rows], [parts for _, (parts,) in rows]


def _read_partition(
    partition: Any, columns: _Columns | None, signer: WorkerSigner, use: Any, stops_at_error: bool
) -> PartitionResult:
    documents, _ = _read(partition, columns)
    errors: list[NeardexError] = []
    wanted = takewhile(lambda _: not (errors and stops_at_error), documents)
    return PartitionResult(use(signer.check(wanted, errors.append)), len(documents), errors)


def _with_records(
    partition: Any, wanted: pd.DataFrame, start: int, stop: int, columns: Any, signer: WorkerSigner
) -> pd.DataFrame:
    positions = wanted["position"].tolist()
    documents, all_parts = _read(_take(partition, positions, start, stop), columns)
    parts = list(all_parts)
    records = [
        Record(positions[row], id, encoding.decode(text), decode(fields), parts=parts[row])
        for batch in signer.check(documents, None)
        for row, id, text, fields in zip(
            batch.positions, batch.ids, batch.texts, batch.metadata, strict=True
        )
    ]
    return wanted.assign(record=pd.Series(records, wanted.index, object))


def _without_records(partition: Any, positions: I64, start: int, stop: int) -> Any:
    return _take(partition, np.setdiff1d(np.arange(start, stop), positions), start, stop)


def _take(partition: Any, positions: Any, start: int, stop: int) -> Any:
    """Return some records of a partition that held the positions from `start` to `stop`."""
    is_frame, rows = isinstance(partition, pd.DataFrame), np.asarray(positions, np.int64) - start
    records = partition if is_frame else _read(partition, None)[0]
    if len(records) != stop - start:
        raise InvalidValueError(
            f"A partition had {stop - start:,} records when it was first read, and now has"
            f" {len(records):,}. The input must not change until the kept records are written."
        )
    return partition.iloc[rows] if is_frame else [records[row] for row in rows.tolist()]
