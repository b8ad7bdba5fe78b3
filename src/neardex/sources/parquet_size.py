"""Estimating how much memory the rows of a Parquet file take, without reading them.

A dictionary stores a value once however many rows have it, so the sizes in a file's metadata can
be far too small. The header of a dictionary's page gives its size and its number of values. pyarrow
does not expose that header, and reading the dictionary itself can double the time for a file. A
dictionary is therefore read only if its header leaves room for a very large batch of repeats.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from neardex.sources.extras import import_pyarrow

_SMALL_COLUMN_BYTES = 2**15
# The start of Parquet's PageHeader structure, in Thrift's compact protocol. Each field is one byte
# that identifies it, followed by an integer of variable length.
_DICTIONARY_HEADER = re.compile(
    rb"""
    \x15 \x04                                       # The type of page, which is a dictionary.
    \x15 (?P<size> [\x80-\xff]* [\x00-\x7f])        # Its uncompressed size.
    \x15 [\x80-\xff]* [\x00-\x7f]                   # Its compressed size.
    (\x15 [\x80-\xff]* [\x00-\x7f] \x3c | \x4c)     # Any checksum, then the dictionary's fields.
    \x15 (?P<count> [\x80-\xff]* [\x00-\x7f])       # Its number of values.
    """,
    re.VERBOSE,
)
_DATA_HEADER = re.compile(
    rb"""
    \x15 [\x00\x06]                                 # The type of page: data, in version 1 or 2.
    (\x15 [\x80-\xff]* [\x00-\x7f]){2,3}            # Its two sizes, and any checksum.
    [\x1c\x2c\x4c\x5c]                              # The start of the data page's own fields.
    \x15 (?P<count> [\x80-\xff]* [\x00-\x7f])       # Its number of values.
    """,
    re.VERBOSE,
)
_HEADER_BYTES = 32
_MAX_INDEX_BYTES = 8  # A value takes less than this on a page that refers to the dictionary.
_TOLERATED_BATCH_BYTES = 2**27


class _Dictionary(NamedTuple):
    size: int
    values: int


def estimate_row_size(content: Any, metadata: Any) -> int:
    """Return the average size in bytes of a row, in the row group where that is largest."""
    largest = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = group.total_byte_size
        if size > _SMALL_COLUMN_BYTES:
            columns = map(group.column, range(group.num_columns))
            size = sum(_decoded_size(content, column) for column in columns)
        largest = max(largest, size // (group.num_rows or 1))
    return largest


def _decoded_size(content: Any, column: Any) -> int:
    """Estimate the size of one column of a row group, with its repeated values written out."""
    size: int = column.total_uncompressed_size
    if dictionary := _read_dictionary_header(content, column):
        size = max(size, dictionary.size // (dictionary.values or 1) * column.num_values)
    return size


def limit_batch_rows(content: Any, metadata: Any, rows: int, max_bytes: int) -> int:
    """Lower `rows` to fit `max_bytes`, if repeats of a long value could make a batch very large."""
    for group in range(metadata.num_row_groups):
        for column in _text_columns(metadata.row_group(group)):
            dictionary = _read_dictionary_header(content, column)
            if dictionary is None:
                continue
            # At worst, one value takes up the whole dictionary and every repeat is of that value.
            repeats = min(rows, _count_repeats(content, column, dictionary))
            if repeats * dictionary.size > _TOLERATED_BATCH_BYTES:
                longest = _longest_value(content, metadata, group, column.path_in_schema)
                rows = min(rows, max(1, max_bytes // (longest + 1)))
    return rows


def _text_columns(group: Any) -> Iterator[Any]:
    if group.total_byte_size > _SMALL_COLUMN_BYTES:
        columns = map(group.column, range(group.num_columns))
        yield from (column for column in columns if column.physical_type == "BYTE_ARRAY")


def _count_repeats(content: Any, column: Any, dictionary: _Dictionary) -> int:
    """Estimate how many of a column's values repeat an entry of its dictionary.

    A writer whose dictionary is full ends the page, and stores the remaining values in full. For
    distinct texts that happens on the first page, which then has about one value for each entry.
    """
    values: int = column.num_values
    if column.total_uncompressed_size - dictionary.size > _MAX_INDEX_BYTES * values:
        content.seek(column.data_page_offset)
        header = _DATA_HEADER.match(content.read(_HEADER_BYTES))
        if header and _integer(header["count"]) >= dictionary.values:
            values = _integer(header["count"])
    return values - dictionary.values


def _longest_value(content: Any, metadata: Any, group: int, path: str) -> int:
    """Return the size in bytes of the longest value in the dictionary of one column."""
    parquet = import_pyarrow(".parquet").ParquetFile(
        content, metadata=metadata, read_dictionary=[path], buffer_size=2**16, pre_buffer=False
    )
    # The first row comes with the whole dictionary.
    values = next(parquet.iter_batches(1, [group], [path], use_threads=False)).column(0)
    while not hasattr(values, "dictionary"):  # Go down through lists and structs to the strings.
        if not values.type.num_fields:
            return 0
        values = values.values if hasattr(values, "values") else values.field(0)
    lengths = import_pyarrow(".compute").binary_length(values.dictionary)
    return int(lengths.to_numpy().max(initial=0))


def _read_dictionary_header(content: Any, column: Any) -> _Dictionary | None:
    """Describe a column's dictionary, unless it has none or the column is too small to matter."""
    if column.total_uncompressed_size <= _SMALL_COLUMN_BYTES:
        return None
    content.seek(column.dictionary_page_offset or column.data_page_offset)
    header = _DICTIONARY_HEADER.match(content.read(_HEADER_BYTES))
    return _Dictionary(_integer(header["size"]), _integer(header["count"])) if header else None


def _integer(data: bytes) -> int:
    """Decode Thrift's integer: seven bits in each byte, lowest first, with a bit for the sign."""
    return sum((byte & 0x7F) << (7 * at) for at, byte in enumerate(data)) >> 1
