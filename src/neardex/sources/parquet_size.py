"""Estimating how much memory the rows of a Parquet file take, without reading them.

A dictionary stores a value once however many rows have it, so the sizes in a file's metadata can
be far too small. The header of a dictionary's page gives its size and its number of values. pyarrow
does not expose that header, and reading the dictionary itself can double the time for a file.
"""

import re
from typing import Any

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
_HEADER_BYTES = 32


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
    if size > _SMALL_COLUMN_BYTES:
        content.seek(column.dictionary_page_offset or column.data_page_offset)
        if header := _DICTIONARY_HEADER.match(content.read(_HEADER_BYTES)):
            average = _integer(header["size"]) // (_integer(header["count"]) or 1)
            size = max(size, average * column.num_values)
    return size


def _integer(data: bytes) -> int:
    """Decode Thrift's integer: seven bits in each byte, lowest first, with a bit for the sign."""
    return sum((byte & 0x7F) << (7 * at) for at, byte in enumerate(data)) >> 1
