"""Reading Dask bags and dataframes in the same way, as partitions of documents."""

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
from neardex.ingest.stream import FLUSH

DaskCollection: TypeAlias = Any
"""A `dask.bag.Bag` or a `dask.dataframe.DataFrame`."""


class RecordMask(NamedTuple):
    """Which records of a partition to keep, packed as one bit for each record."""

    record_count: int
    bits: bytes

    @classmethod
    def from_flags(cls, flags: NDArray[np.bool_]) -> "RecordMask":
        return cls(len(flags), np.packbits(flags).tobytes())


class ColumnNames(NamedTuple):
    """The columns of a dataframe that hold the parts of each document."""

    id: str
    text: str
    metadata: Sequence[str]

    @classmethod
    def from_arguments(cls, id: str, text: str, metadata: str | Iterable[str]) -> "ColumnNames":
        names = [metadata] if isinstance(metadata, str) else metadata
        return cls(id, text, list(validation.iterable("metadata", names, "column names")))

    def select(self, frame: DaskCollection) -> DaskCollection:
        """Return just these columns of a dataframe, or raise if one is missing."""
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
    return bool(cluster.import_extra("dask").is_dask_collection(documents))


class Corpus:
    """A Dask bag or dataframe of documents. `columns` is used only for a dataframe."""

    def __init__(self, documents: DaskCollection, columns: ColumnNames) -> None:
        self._documents = self._source = documents
        self._columns: ColumnNames | None = None
        if is_collection(documents) and getattr(documents, "ndim", 0) == 2:
            self._columns, self._source = columns, columns.select(documents)
        elif not isinstance(documents, cluster.import_extra("dask.bag").Bag):
            raise InvalidTypeError(
                f"documents must be a Dask bag or dataframe, not {type(documents).__name__}."
                " Make one with dask.bag.from_sequence or dask.dataframe.from_pandas."
            )

    def map_partitions(self, task: Callable[[Iterable[Any]], Any]) -> list[Delayed]:
        """Return, for each partition, a delayed call of `task` on its documents."""
        bound = functools.partial(_call_on_documents, task, self._columns)
        if self._columns is None:
            # Dask then fuses reading and signing, so it never stores or moves the texts.
            return list(self._source.map_partitions(bound).to_delayed())
        return list(map(cluster.import_extra("dask").delayed(bound), self._source.to_delayed()))

    def filter(self, masks: Sequence[RecordMask]) -> DaskCollection:
        """Return the records that `masks` keep, unchanged, in a collection of the same kind."""
        # Each mask is bound into its task. If it were a separate input, Dask might send the
        # partition's texts to the worker that has the mask.
        delayed = cluster.import_extra("dask").delayed
        parts = [
            delayed(functools.partial(_apply_mask, mask=mask), name="neardex-filter")(partition)
            for partition, mask in zip(self._documents.to_delayed(), masks, strict=True)
        ]
        if self._columns is None:
            return cluster.import_extra("dask.bag").from_delayed(parts)
        frame = self._documents
        return cluster.import_extra("dask.dataframe").from_delayed(
            parts, meta=frame._meta, divisions=frame.divisions, verify_meta=False
        )


def _call_on_documents(
    task: Callable[[Iterable[Any]], Any], columns: ColumnNames | None, partition: Any
) -> Any:
    return task(_bag_records(partition) if columns is None else _frame_records(partition, columns))


def _bag_records(partition: Iterable[Any]) -> Iterator[Any]:
    return (item for item in partition if item is not FLUSH)


def _frame_records(frame: Any, columns: ColumnNames) -> Iterator[Any]:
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


def _apply_mask(partition: Any, mask: RecordMask) -> Any:
    is_frame = hasattr(partition, "iloc")
    records = partition if is_frame else list(_bag_records(partition))
    if len(records) != mask.record_count:
        raise InvalidValueError(
            f"A partition had {mask.record_count:,} records when it was deduplicated, and now has"
            f" {len(records):,}. The input must not change until the kept records are written."
        )
    flags = np.unpackbits(np.frombuffer(mask.bits, np.uint8), count=mask.record_count).view(
        np.bool_
    )
    return partition.iloc[flags] if is_frame else list(itertools.compress(records, flags))
