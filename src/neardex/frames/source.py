"""A table's rows as a stream of documents."""

import uuid
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from neardex import metadata as metadata_json
from neardex import validation
from neardex.errors import InvalidValueError, NeardexError
from neardex.frames.table import ColumnNames, RowNumbers, json_values, open_table, python_values
from neardex.frames.texts import TableTexts
from neardex.ingest.batch import Batch
from neardex.ingest.collect import BATCH_BYTES
from neardex.ingest.stream import BatchSource, InputHistory, StreamItem
from neardex.jit import I64
from neardex.sources import records
from neardex.sources.fields import Field
from neardex.text import encoding
from neardex.text.encoding import PackedTexts

GROUP_KEY = "group"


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
    return _TableDocuments(texts, id_column, table.require_columns("metadata", metadata, 0))


class _TableDocuments(BatchSource):
    def __init__(self, texts: TableTexts, id: Hashable, metadata: Sequence[Hashable]) -> None:
        self._texts, self._table, self._id = texts, texts.table, id
        self._metadata_columns = {str(name): name for name in metadata}

    def batches(self, history: InputHistory | None = None) -> Iterator[StreamItem]:
        for rows, texts in self._texts.parts():
            ids = list(map(_id_as_text, python_values(self._table.read(self._id, rows))))
            fields = self._metadata(rows)
            batch = _checked_batch(ids, texts, fields)
            if batch is not None:
                yield from _split(batch)
            else:  # The bulk call checks these one by one, and so can skip or report a bad one.
                decoded = map(encoding.decode, texts) if isinstance(texts, PackedTexts) else texts
                yield from zip(ids, decoded, fields, strict=True)

    def _metadata(self, rows: RowNumbers) -> list[Any]:
        def column(name: str) -> list[Any]:
            return json_values(self._table.read(self._metadata_columns[name], rows))

        return records.chosen_metadata(list(map(Field, self._metadata_columns)), column, len(rows))


class NumberedRows(BatchSource):
    """Some rows as documents whose ids are their numbers, as ints.

    `groups` has a group number for each row of the table. If given, it becomes the metadata.
    Without `hash_texts`, a row's number also stands in for its digest. That saves a Python call for
    each text, but no match is then marked as identical.
    """

    def __init__(
        self,
        texts: TableTexts,
        rows: RowNumbers | None = None,
        groups: I64 | None = None,
        *,
        hash_texts: bool = True,
    ) -> None:
        self._texts, self._rows, self._groups = texts, rows, groups
        self._hash_texts = hash_texts

    def batches(self, history: InputHistory | None = None) -> Iterator[Batch]:
        for rows, texts in self._texts.encoded_parts(self._rows):
            ids = rows if isinstance(rows, range) else rows.tolist()
            fields = [metadata_json.EMPTY] * len(rows)
            if self._groups is not None:
                fields = [f'{{"{GROUP_KEY}":{group}}}' for group in self._groups[rows].tolist()]
            digests = () if self._hash_texts else ids
            yield from _split(Batch(ids=ids, texts=texts, metadata=fields, digests=digests))


def _id_as_text(id: Any) -> Any:
    """Spell an id as a file would. Anything that is no id is left for the bulk call to refuse."""
    if isinstance(id, float) and id.is_integer():  # pandas makes floats of ints that have gaps.
        id = int(id)
    return str(id) if type(id) is int or isinstance(id, uuid.UUID) else id


def _checked_batch(ids: list[Any], texts: Any, fields: list[Any]) -> Batch | None:
    """Return the documents as a batch, or None if they need checking one by one."""
    if not isinstance(texts, PackedTexts) or not validation.are_plain_ids(ids):
        return None
    try:
        return Batch(ids=ids, texts=texts, metadata=list(map(metadata_json.encode, fields)))
    except NeardexError:
        return None


def _split(batch: Batch) -> Iterator[Batch]:
    """Cut a batch into parts that hold about as much text as any other source's do."""
    offsets = encoding.pack(batch.texts).offsets
    cuts = np.flatnonzero(np.diff(offsets[:-1] // BATCH_BYTES)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(batch)]):
        yield batch.take(range(start, stop))
