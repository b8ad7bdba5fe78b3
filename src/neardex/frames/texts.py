"""Reading the text of each row from one or more columns of a table."""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neardex import validation
from neardex.errors import InvalidValueError, SourceError
from neardex.frames.table import Cells, RowNumbers, Table, python_values
from neardex.sources import parquet, records
from neardex.text import encoding
from neardex.text.encoding import PackedTexts


class TableTexts:
    """The texts that some columns of a table make up."""

    def __init__(self, table: Table, columns: Sequence[Hashable]) -> None:
        self.table, self.columns = table, columns

    def parts(
        self, rows: RowNumbers | None = None
    ) -> Iterator[tuple[RowNumbers, PackedTexts | list[Any]]]:
        """Yield some rows, or all, with their texts. Those in a list have yet to be checked."""
        for part, cells in self.table.parts(self.columns, rows):
            strings = [_as_strings(cells[name], name) for name in self.columns]
            if any(each is None for each in strings):
                yield part, _texts_of_other_types(cells, self.columns)
                continue
            joined = functools.reduce(_join_lines, strings)
            packed = _packed(joined)
            yield part, packed if packed.longest <= encoding.SURELY_SHORT else joined.to_pylist()

    def encoded_parts(
        self, rows: RowNumbers | None = None
    ) -> Iterator[tuple[RowNumbers, PackedTexts]]:
        """Like `parts`, but all the texts are checked and encoded."""
        for part, texts in self.parts(rows):
            if isinstance(texts, list):
                texts = encoding.pack(list(encoding.encode_all(texts)))
            yield part, texts

    def parts_of(self, cells: Mapping[Hashable, Cells], row: int) -> Mapping[str, Any]:
        """Return the parts of one row's text, given the cells of the text columns."""
        values = {str(name): python_values(column[row : row + 1]) for name, column in cells.items()}
        return next(records.texts_and_parts(values, list(map(str, self.columns)))[1])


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
