"""Bags and dataframes, seen as partitions of documents."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neardex import validation
from neardex.dask import cluster
from neardex.dask.cluster import Delayed
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.ingest.collect import FLUSH

Collection: TypeAlias = Any
"""A `dask.bag.Bag` or a `dask.dataframe.DataFrame`."""


class Marks(NamedTuple):
    """A bit for each record of a partition."""

    records: int
    bits: bytes

    @classmethod
    def of(cls, flags: NDArray[np.bool_]) -> "Marks":
        return cls(len(flags), np.packbits(flags).tobytes())


class Columns(NamedTuple):
    id: str
    text: str
    metadata: Sequence[str]

    @classmethod
    def of(cls, id: str, text: str, metadata: str | Iterable[str]) -> "Columns":
        names = [metadata] if isinstance(metadata, str) else metadata
        return cls(id, text, list(validation.iterable("metadata", names, "column names")))

    def select(self, frame: Collection) -> Collection:
        wanted = list(dict.fromkeys([self.id, self.text, *self.metadata]))
        for name in wanted:
            if name not in frame.columns:
                raise InvalidValueError(
                    f"The dataframe has no column {validation.short_repr(name)} (found:"
                    f" {', '.join(map(str, frame.columns))}). Name yours with id=, text= and"
                    " metadata=."
                )
        return frame[wanted]


def is_collection(documents: object) -> bool:
    return bool(cluster.load("dask").is_dask_collection(documents))


class Corpus:
    def __init__(self, documents: Collection, columns: Columns) -> None:
        self._documents = self._source = documents
        self._columns: Columns | None = None
        if is_collection(documents) and getattr(documents, "ndim", 0) == 2:
            self._columns, self._source = columns, columns.select(documents)
        elif not isinstance(documents, cluster.load("dask.bag").Bag):
            raise InvalidTypeError(
                f"documents must be a Dask bag or dataframe, not {type(documents).__name__}."
                " Make one with dask.bag.from_sequence or dask.dataframe.from_pandas."
            )

    def mapped(self, task: Callable[[Iterable[Any]], Any]) -> list[Delayed]:
        """`task` of each partition's documents."""
        bound = functools.partial(_on_documents, task, self._columns)
        if self._columns is None:
            # Dask then fuses reading and signing, so a partition's texts are never a result.
            return list(self._source.map_partitions(bound).to_delayed())
        return list(map(cluster.load("dask").delayed(bound), self._source.to_delayed()))

    def marked(self, marks: Sequence[Marks]) -> Collection:
        """The records whose mark is set, whole, in a collection of the same kind."""
        # The marks are part of the task. Were they an input, Dask might move the texts to them.
        delayed = cluster.load("dask").delayed
        parts = [
            delayed(functools.partial(_take, marks=own), name="neardex-take")(partition)
            for partition, own in zip(self._documents.to_delayed(), marks, strict=True)
        ]
        if self._columns is None:
            return cluster.load("dask.bag").from_delayed(parts)
        frame = self._documents
        return cluster.load("dask.dataframe").from_delayed(
            parts, meta=frame._meta, divisions=frame.divisions, verify_meta=False
        )


def _on_documents(
    task: Callable[[Iterable[Any]], Any], columns: Columns | None, partition: Any
) -> Any:
    return task(_items(partition) if columns is None else _rows(partition, columns))


def _items(partition: Iterable[Any]) -> Iterator[Any]:
    return (item for item in partition if item is not FLUSH)


def _rows(frame: Any, columns: Columns) -> Iterator[Any]:
    def values(name: str) -> list[Any]:
        column = frame[name]
        # pandas has several ways to say "missing", and gives lists from Parquet as arrays.
        return [
            None if missing else value.tolist() if isinstance(value, np.ndarray) else value
            for value, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]

    ids, texts = values(columns.id), values(columns.text)
    if not columns.metadata:
        return zip(ids, texts, strict=True)
    rows = zip(*map(values, columns.metadata), strict=True)
    fields = (dict(zip(columns.metadata, row, strict=True)) for row in rows)
    return zip(ids, texts, fields, strict=True)


def _take(partition: Any, marks: Marks) -> Any:
    is_frame = hasattr(partition, "iloc")
    records = partition if is_frame else list(_items(partition))
    if len(records) != marks.records:
        raise InvalidValueError(
            f"A partition had {marks.records:,} records when it was deduplicated, and now has"
            f" {len(records):,}. The input must not change until the kept records are written."
        )
    flags = np.unpackbits(np.frombuffer(marks.bits, np.uint8), count=marks.records).view(np.bool_)
    return partition.iloc[flags] if is_frame else list(itertools.compress(records, flags))
