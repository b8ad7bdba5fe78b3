"""Parquet, read in batches of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import msgspec

from neardex.sources.chat import chat_fields, is_chat
from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import Field, FieldSelection, select, text_rank
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    build_chunks,
    build_ids,
    build_texts,
    chosen_metadata,
    field_values,
    join_titles,
    lift_metadata,
)
from neardex.sources.stream import ByteStream
from neardex.sources.types import (
    FileLayout,
    FileReadError,
    NoSuchFieldError,
    ReaderItem,
    RecordChunk,
    RecordOrigin,
)

_CHUNK_BYTES = 2**21
_MAX_CHUNK_BYTES = 2**23
_MAX_CHUNK_ROWS = 1024
_SMALL_COLUMN_BYTES = 2**15


def import_pyarrow(module: str = "") -> Any:
    return import_extra(f"pyarrow{module}", "Parquet", "parquet")


def read_parquet(
    stream: ByteStream, file: str, options: ReadOptions, *, every_column: bool
) -> Iterator[ReaderItem]:
    """Only the columns in use are read, unless `every_column` asks for whole originals."""
    with stream.seekable() as content, translate_errors("Parquet"):
        size = content.seek(0, 2)
        parquet = _open(content)
        schema = parquet.schema_arrow
        selection = _select(schema, options)
        origin = RecordOrigin(
            file, "row", FileLayout("Parquet", schema=schema), selection.text_names
        )
        yield RecordChunk(origin)
        build = _builder(origin, selection, lift=options.metadata_fields is None)
        fields = [selection.id, selection.title, *selection.texts, *(selection.metadata or ())]
        columns = list(dict.fromkeys(field.key for field in fields if field))
        longest = _longest_repeated_value(
            content, parquet.metadata, schema.names if every_column else columns
        )
        done = 0
        for rows in parquet.iter_batches(
            min(_rows_per_chunk(parquet.metadata), _MAX_CHUNK_BYTES // (longest + 1) + 1),
            columns=None if every_column else columns,
            use_threads=False,
        ):
            numbers = range(done + 1, done + 1 + len(rows))
            done += len(rows)
            stream.consumed = size * done // parquet.metadata.num_rows
            yield from build_chunks(origin, build, numbers, rows, rows)


def _select(schema: Any, options: ReadOptions) -> FieldSelection:
    if not options.text_fields and text_rank(schema.names, options) is None:
        chats = [name for name in chat_fields(schema.names) if _holds_chats(schema.field(name))]
        if len(chats) == 1:
            options = replace(options, text_fields=(chats[0],))
    try:
        selection = select(schema.names, options)
    except NoSuchFieldError as error:
        raise FileReadError(error) from None
    if selection.metadata is not None:
        return selection
    # Raw bytes have no place in JSON, and pandas stores its row labels as a column.
    rest = [
        Field(column.name)
        for column in schema
        if column.name not in selection.taken
        and "binary" not in str(column.type)
        and not column.name.startswith("__index_level_")
    ]
    return selection._replace(metadata=tuple(rest))


def _holds_chats(column: Any) -> bool:
    """Say whether a column's type is a list of structs that have the keys of a chat's turns."""
    turn = getattr(column.type, "value_type", None)
    if turn is None:
        return False
    keys = [turn.field(number).name for number in range(turn.num_fields)]
    return is_chat([dict.fromkeys(keys)])


def _rows_per_chunk(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // (group.num_rows or 1) for group in groups), default=0)
    return int(max(1, min(_MAX_CHUNK_ROWS, _CHUNK_BYTES // (row_bytes + 1))))


def _longest_repeated_value(content: Any, metadata: Any, columns: list[str]) -> int:
    """Return the size in bytes of the longest value in the dictionaries of some columns.

    A dictionary stores a value once however many rows have it, so the sizes that the file states
    do not show how much memory the rows will take. Small dictionaries are not looked at.
    """
    longest = 0
    compute = import_pyarrow(".compute")
    flat_columns = [column.path for column in metadata.schema if column.path in columns]
    parquet = _open(content, metadata=metadata, read_dictionary=flat_columns)
    for group in range(metadata.num_row_groups):
        names = [
            chunk.path_in_schema
            for chunk in map(metadata.row_group(group).column, range(metadata.num_columns))
            if chunk.total_uncompressed_size > _SMALL_COLUMN_BYTES
            and chunk.physical_type == "BYTE_ARRAY"
            and chunk.has_dictionary_page
            and chunk.path_in_schema in flat_columns
        ]
        # The first row comes with the whole dictionary.
        rows = parquet.iter_batches(1, [group], names, use_threads=False) if names else ()
        for column in chain.from_iterable(row.columns for row in islice(rows, 1)):
            if values := getattr(column, "dictionary", None):
                longest = max(longest, compute.max(compute.binary_length(values)).as_py())
    return longest


def _open(content: Any, **settings: Any) -> Any:
    # Without these two settings a whole row group, or the whole file, is held in memory.
    return import_pyarrow(".parquet").ParquetFile(
        content, buffer_size=2**20, pre_buffer=False, **settings
    )


def _builder(
    origin: RecordOrigin, selection: FieldSelection, *, lift: bool
) -> Callable[[Sequence[int], Any, Any], RecordChunk]:
    labels = selection.metadata or ()

    def build(numbers: Sequence[int], rows: Any, originals: Any) -> RecordChunk:
        def column(key: str) -> list[Any]:
            return _values(rows.column(key))

        def as_json(key: str) -> list[Any]:
            return _json_values(rows.column(key))

        texts = build_texts(selection, column)
        given = selection.id and field_values(selection.id, column, "--id-field")
        ids = build_ids(given, origin.file, numbers, texts)
        texts = join_titles(selection, column, texts)
        metadata = chosen_metadata(labels, as_json, len(numbers))
        if lift and Field("metadata") in labels:
            lift_metadata(metadata, "metadata")
        return RecordChunk(origin, numbers, ids, texts, metadata, originals)

    return build


def _values(array: Any) -> list[Any]:
    if import_pyarrow().types.is_timestamp(array.type):
        array = array.cast("string")  # Python's datetime cannot hold nanoseconds.
    values: list[Any] = array.to_pylist()
    return values


def _json_values(array: Any) -> list[Any]:
    values = _values(array)
    if str(array.type).removeprefix("large_") in ("string", "int32", "int64", "bool"):
        return values
    # The round trip spells dates and decimals as text, and turns NaN into null, at any depth.
    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=str), type=list)
