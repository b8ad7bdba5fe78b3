"""A table's rows as a stream of documents, whose texts come from one or more columns."""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neardex import metadata as metadata_json
from neardex import validation
from neardex.errors import InvalidValueError, NeardexError, SourceError
from neardex.frames.table import (
    Cells,
    ColumnNames,
    RowNumbers,
    Table,
    json_values,
    open_table,
    python_values,
)
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import BATCH_BYTES
from neardex.ingest.stream import BatchSource, InputHistory, StreamItem
from neardex.jit import I64
from neardex.sources import parquet, records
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
    text_columns = table.require_columns("text", text)
    columns = table.require_columns("metadata", metadata, 0)
    return TableDocuments(table, text_columns, id_column=id_column, metadata_columns=columns)


@dataclasses.dataclass
class TableDocuments(BatchSource):
    """Some rows of a table as documents, which can be read any number of times.

    Attributes:
        table: The table.
        columns: The columns that make up the text.
        rows: The rows, in the order in which they are wanted. By default, all of them.
        id_column: The column of ids. Without one, a row's id is its number, as an int.
        metadata_columns: The columns that make up the metadata.
        groups: A group number for each row of the table, to be the metadata instead.
    """

    table: Table
    columns: Sequence[Hashable]
    rows: RowNumbers | None = None
    id_column: Hashable = _ROW_NUMBER
    metadata_columns: Sequence[Hashable] = ()
    groups: I64 | None = None

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        return (item for chunk in self.chunks() for item in chunk.items())

    def skim(self) -> "TableDocuments":
        return self

    def chunks(self) -> Iterator["_TableChunk"]:
        """Yield the rows. Their texts are packed, unless some have yet to be checked."""
        start = 0
        for rows, cells in self.table.parts(self.columns, self.rows):
            texts = _read_texts(cells, self.columns)
            if isinstance(texts, list) and self.id_column is _ROW_NUMBER:
                texts = encoding.pack(list(encoding.encode_all(texts)))
            yield _TableChunk(self, start, rows, cells, texts)
            start += len(rows)


class _TableChunk:
    """Consecutive documents of a `TableDocuments`, with the `cells` of their text columns."""

    def __init__(
        self,
        source: TableDocuments,
        start: int,
        rows: RowNumbers,
        cells: Mapping[Hashable, Cells],
        texts: Any,
    ) -> None:
        self._source, self._table, self._rows, self._cells = source, source.table, rows, cells
        self.start, self.texts, self._is_packed = start, texts, isinstance(texts, PackedTexts)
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
            parts = self._parts_of(row) if self.has_parts else {}
            yield Record(self.start + row, self.ids[row], text, self._metadata[row], parts=parts)

    def _parts_of(self, row: int) -> Mapping[str, Any]:
        values = {
            str(name): python_values(each[row : row + 1]) for name, each in self._cells.items()
        }
        return next(records.texts_and_parts(values, list(map(str, self._source.columns)))[1])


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


def _read_texts(
    cells: Mapping[Hashable, Cells], columns: Sequence[Hashable]
) -> PackedTexts | list[Any]:
    """Join the text columns of some rows. Texts that come in a list have yet to be checked."""
    strings = [_as_strings(cells[name], name) for name in columns]
    if any(each is None for each in strings):
        return _texts_of_other_types(cells, columns)
    joined = functools.reduce(_join_lines, strings)
    packed = _packed(joined)
    return packed if packed.longest <= encoding.SURELY_SHORT else list(joined.to_pylist())


def _as_strings(cells: Cells, name: Hashable) -> Any:
    """Return a column of text as Arrow strings with no nulls, or None for any other column."""
    if isinstance(cells, list):
        return None
    cells = parquet.without_dictionary(cells)
    text_types = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
    if cells.type not in text_types:
        return None
    try:
        strings = cells.cast(pa.large_string())
        strings.validate(full=True)  # The kernels rely on this, and Arrow's readers do not check.
    except pa.ArrowInvalid:
        raise InvalidValueError(
            f"The column {validation.short_repr(name)} holds bytes that are not UTF-8 text. Decode"
            " them first."
        ) from None
    return strings.fill_null("") if strings.null_count else strings


def _join_lines(first: Any, second: Any) -> Any:
    """Join two columns as the file readers do: with a line break, unless one text is empty."""
    either_is_empty = pc.or_(pc.equal(first, ""), pc.equal(second, ""))
    separators = pc.if_else(either_is_empty, "", "\n").cast(pa.large_string())
    return pc.binary_join_element_wise(first, second, separators)


def _packed(strings: Any) -> PackedTexts:
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    data.flags.writeable = False
    return PackedTexts(data, offsets - offsets[0], int(np.diff(offsets).max()))


def _texts_of_other_types(
    cells: Mapping[Hashable, Cells], columns: Sequence[Hashable]
) -> list[Any]:
    """Read numbers, lists of tokens and chats by the same rules as in a file."""
    values = {str(name): python_values(column) for name, column in cells.items()}
    try:
        return records.texts_and_parts(values, list(map(str, columns)))[0]
    except SourceError:
        raise InvalidValueError(
            f"The text must be in columns of strings, numbers, lists of strings or chats, and"
            f" {' or '.join(map(validation.short_repr, columns))} holds something else."
        ) from None
