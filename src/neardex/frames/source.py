"""A table's rows as a stream of documents."""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from neardex import metadata as metadata_json
from neardex import validation
from neardex.errors import InvalidValueError, NeardexError
from neardex.frames.table import (
    Cells,
    ColumnNames,
    RowNumbers,
    json_values,
    open_table,
    python_values,
)
from neardex.frames.texts import TableTexts
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import BATCH_BYTES
from neardex.ingest.stream import BatchSource, InputHistory, StreamItem
from neardex.jit import I64
from neardex.sources import records
from neardex.sources.fields import Field
from neardex.sources.records import Record
from neardex.text import encoding
from neardex.text.encoding import PackedTexts

GROUP_KEY = "group"
_ROW_NUMBER = object()  # Any other value, even None, can be the name of a column.


def documents(
    data: Any, *, id: Hashable, text: ColumnNames, metadata: ColumnNames = ()
) -> BatchSource:
    """Present a table as documents, for `add_many`, `dedup` and `assign_many`.

    Arrow strings are read from their own buffers, with no Python string for each text.

    Args:
        data: A pandas or polars DataFrame, an Arrow table or a Hugging Face `Dataset`.
        id: The column of ids. They are read as text, and then as the index's `id_type`.
        text: The column of texts, or several columns to join. A null is an empty text.
        metadata: The columns to store as metadata. Empty values are left out.

    Returns:
        A source of documents, which can be used any number of times.

    Raises:
        InvalidTypeError: If `data` is not such a table.
        InvalidValueError: If it lacks one of the columns.
    """
    table = open_table(data, "data")
    id_column, *others = table.require_columns("id", id)
    if others:
        raise InvalidValueError("id must name one column.")
    texts = TableTexts(table, table.require_columns("text", text))
    columns = table.require_columns("metadata", metadata, 0)
    return TableDocuments(texts, id_column=id_column, metadata_columns=columns)


@dataclasses.dataclass
class TableDocuments(BatchSource):
    """Some rows of a table as documents, which can be read any number of times.

    Attributes:
        texts: Their texts.
        rows: The rows, in the order in which they are wanted. By default, all of them.
        id_column: The column of ids. Without one, a row's id is its number, as an int.
        metadata_columns: The columns that make up the metadata.
        groups: A group number for each row of the table, to be the metadata instead.
    """

    texts: TableTexts
    rows: RowNumbers | None = None
    id_column: Hashable = _ROW_NUMBER
    metadata_columns: Sequence[Hashable] = ()
    groups: I64 | None = None

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        return (item for chunk in self.chunks() for item in chunk.items())

    def skim(self) -> "TableDocuments":
        return self

    def chunks(self) -> Iterator["_TableChunk"]:
        start, is_numbered = 0, self.id_column is _ROW_NUMBER
        for rows, texts in (self.texts.encoded_parts if is_numbered else self.texts.parts)(
            self.rows
        ):
            yield _TableChunk(self, start, rows, texts)
            start += len(rows)


class _TableChunk:
    def __init__(self, source: TableDocuments, start: int, rows: RowNumbers, texts: Any) -> None:
        self._source, self.start, self._rows, self.texts = source, start, rows, texts
        self._table, self._is_packed = source.texts.table, isinstance(texts, PackedTexts)
        if source.id_column is _ROW_NUMBER:
            self.ids: Sequence[Any] = rows if isinstance(rows, range) else rows.tolist()
        else:
            self.ids = list(
                map(_id_as_text, python_values(self._table.read(source.id_column, rows)))
            )

    @functools.cached_property
    def _metadata(self) -> list[Any]:
        if self._source.groups is not None:
            return [{GROUP_KEY: group} for group in self._source.groups[self._rows].tolist()]
        names = {str(name): name for name in self._source.metadata_columns}

        def column(name: str) -> list[Any]:
            return json_values(self._table.read(names[name], self._rows))

        return records.chosen_metadata(list(map(Field, names)), column, len(self.ids))

    @functools.cached_property
    def _cells(self) -> dict[Hashable, Cells]:
        return {name: self._table.read(name, self._rows) for name in self._source.texts.columns}

    def items(self) -> Iterable[StreamItem]:
        ids, fields = self.ids, self._metadata
        has_good_ids = self._source.id_column is _ROW_NUMBER or validation.are_plain_ids(ids)
        if self._is_packed and has_good_ids:
            with contextlib.suppress(NeardexError):
                is_empty = not any(fields)
                encoded = (
                    [metadata_json.EMPTY] * len(ids)
                    if is_empty
                    else map(metadata_json.encode, fields)
                )
                return _split(Batch(ids=ids, texts=self.texts, metadata=list(encoded)))
        # The bulk call checks these one by one, and so can skip or report a bad one.
        texts = map(encoding.decode, self.texts) if self._is_packed else self.texts
        return zip(ids, texts, fields, strict=True)

    def __len__(self) -> int:
        return len(self._rows)

    @functools.cached_property
    def has_parts(self) -> bool:
        first, *others = self._cells.values()
        return bool(others) or isinstance(first, list) or pa.types.is_nested(first.type)

    def records(self, rows: Sequence[int]) -> Iterator[Record]:
        for row in rows:
            text = encoding.decode(self.texts[row]) if self._is_packed else self.texts[row]
            parts = self._source.texts.parts_of(self._cells, row) if self.has_parts else {}
            yield Record(self.start + row, self.ids[row], text, self._metadata[row], parts=parts)


def _id_as_text(id: Any) -> Any:
    """Spell an id as a file would. Anything that is no id is left for the bulk call to refuse."""
    if isinstance(id, float) and id.is_integer():  # pandas makes floats of ints that have gaps.
        id = int(id)
    return str(id) if type(id) is int or isinstance(id, uuid.UUID) else id


def _split(batch: Batch) -> Iterator[Batch]:
    """Cut a batch into parts that hold about as much text as any other source's do."""
    offsets = encoding.pack(batch.texts).offsets
    cuts = np.flatnonzero(np.diff(offsets[:-1] // BATCH_BYTES)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(batch)]):
        yield batch.take(range(start, stop))
