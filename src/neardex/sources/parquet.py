"""Reading and writing Parquet, and turning Arrow's arrays into Python values."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import msgspec

from neardex.sources.chat import is_chat
from neardex.sources.errors import import_extra, translate_errors
from neardex.sources.fields import FieldSelection, select, with_other_columns
from neardex.sources.options import ReadOptions
from neardex.sources.records import FileLayout, Origin, ReaderItem, build_chunks, runs
from neardex.sources.streams import ByteStream

# A file's metadata counts a repeated value only once, so it cannot show that a batch will be small.
# Rows are therefore read a few at a time, and gathered until there are enough.
_BATCH_ROWS, _CHUNK_ROWS, _CHUNK_BYTES = 128, 1024, 2**20
_STRING_TYPE = re.compile(r"(dictionary<values=)?(large_)?string")
_ROW_GROUP_BYTES = 2**25
_WRITABLE_CODECS = ("snappy", "gzip", "brotli", "lz4", "zstd")


def read_parquet(
    stream: ByteStream, file: str, options: ReadOptions, *, every_column: bool
) -> Iterator[ReaderItem]:
    """Yield the documents of a file. Only `every_column` gives originals that can be written."""
    with stream.seekable() as content, translate_errors("Parquet"):
        size = content.seek(0, 2)
        # Without these two settings a whole row group, or the whole file, is held in memory.
        parquet = _pyarrow(".parquet").ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        schema, total = parquet.schema_arrow, parquet.metadata.num_rows
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        fields = _select_columns(schema, options)

        def column(rows: Any, key: str) -> list[Any]:
            return python_values(rows.column(key))

        def tidy_column(rows: Any, key: str) -> list[Any]:
            is_id = fields.id and fields.id.key == key and not fields.id.path
            return (python_values if is_id else json_values)(rows.column(key))

        layout = FileLayout("Parquet", schema, _codec(groups))
        origin = Origin(file, "row", layout, fields, column, tidy_column)
        yield origin
        used = [fields.id, fields.title, fields.extra and fields.extra[1], *fields.texts]
        used += [*fields.media, *(fields.metadata or ())]
        keys = dict.fromkeys([*(field.key for field in used if field), *(fields.others or ())])
        row_size = max((each.total_byte_size // (each.num_rows or 1) for each in groups), default=0)
        count = max(1, min(_BATCH_ROWS, _CHUNK_BYTES // (row_size + 1)))
        wanted = None if every_column else list(keys)
        done, gathered, gathered_size = 0, [], 0
        for batch in parquet.iter_batches(count, columns=wanted, use_threads=False):
            gathered.append(batch)
            for each in batch.columns:
                gathered_size += without_dictionary(each).get_total_buffer_size()
            end = done + sum(map(len, gathered))
            if end - done >= _CHUNK_ROWS or gathered_size >= _CHUNK_BYTES or end == total:
                rows = _pyarrow().Table.from_batches(gathered)
                stream.consumed = size * end // total
                yield from build_chunks(origin, range(done + 1, end + 1), rows, rows)
                done, gathered, gathered_size = end, [], 0
        if done != total:
            raise ValueError("it does not have as many rows as it says")


def _select_columns(schema: Any, options: ReadOptions) -> FieldSelection:
    chats = [column.name for column in schema if _holds_chats(column.type)]
    fields = select(schema.names, options, chats=chats)
    if not any(field.key in chats for field in fields.texts):
        fields = fields._replace(media=())  # They may be large, and only a chat needs them.
    # Raw bytes have no place in JSON, and pandas stores its row labels as a column.
    names = (column.name for column in schema if "binary" not in str(column.type))
    fields = with_other_columns(fields, (n for n in names if not n.startswith("__index_level_")))
    strings = {column.name for column in schema if _STRING_TYPE.match(str(column.type))}
    return fields._replace(others=tuple(name for name in fields.others or () if name in strings))


def _holds_chats(column_type: Any) -> bool:
    """Say whether a type is a list of structs that have the keys of a chat's turns."""
    turn = getattr(column_type, "value_type", column_type)
    keys = dict.fromkeys(turn.field(at).name for at in range(turn.num_fields))
    return turn is not column_type and is_chat([keys])


def _codec(groups: list[Any]) -> str:
    """Return the compression of the first column that has any, as pyarrow's writer names it."""
    columns = (group.column(at) for group in groups[:1] for at in range(group.num_columns))
    codecs = (column.compression.lower() for column in columns)
    codec = next((codec for codec in codecs if codec != "uncompressed"), "none")
    return codec if codec in (*_WRITABLE_CODECS, "none") else "snappy"


@contextmanager
def parquet_sink(layout: FileLayout, file: Any) -> Iterator[Any]:
    """Write the kept rows, collecting them into row groups of about `_ROW_GROUP_BYTES`."""
    group: list[Any] = []
    size = 0

    def write(rows: Any, kept: list[bool], is_last: bool = False) -> None:
        nonlocal size
        # pyarrow cannot filter columns of every type, such as string_view, but it can slice them.
        if slices := [rows[part] for is_kept, part in runs(map(bool, kept)) if is_kept]:
            group.append(_pyarrow().concat_tables(slices).combine_chunks())
            size += group[-1].get_total_buffer_size()
        if group and (is_last or size > _ROW_GROUP_BYTES):
            writer.write_table(_pyarrow().concat_tables(group))
            group.clear()
            size = 0

    writer = _pyarrow(".parquet").ParquetWriter(file, layout.columns, compression=layout.start)
    with closing(writer):
        yield write
        write(None, [], is_last=True)


def without_dictionary(array: Any) -> Any:
    """Return a column with a value for each row, even if it is categorical."""
    return array.dictionary_decode() if hasattr(array, "dictionary") else array


def python_values(array: Any) -> list[Any]:
    """Return a column's values. Times become text, since Python's cannot hold nanoseconds."""
    if not _pyarrow().types.is_timestamp(array.type):
        return array.to_pylist()  # type: ignore[no-any-return]
    if array.type.tz != "UTC":
        return list(array.cast("string").to_pylist())
    # Arrow needs a time zone database even for UTC, and some systems have none.
    times = python_values(array.cast(_pyarrow().timestamp(array.type.unit)))
    return [time and f"{time}Z" for time in times]


def json_values(array: Any) -> list[Any]:
    """Return a column's values as JSON can hold them."""
    values = python_values(array)
    if str(array.type).removeprefix("large_") in ("string", "int32", "int64", "bool"):
        return values
    # The round trip spells dates and decimals as text, and turns NaN into null, at any depth.
    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=str), type=list)


def _pyarrow(module: str = "") -> Any:
    return import_extra(f"pyarrow{module}", "Parquet", "parquet")
