"""Parquet, read in batches of rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.fields import Field, FieldSelection, select
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    build_chunks,
    build_ids,
    build_texts,
    chosen_metadata,
    field_values,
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
_MAX_CHUNK_ROWS = 1024


def import_pyarrow(module: str = "") -> Any:
    return import_extra(f"pyarrow{module}", "Parquet", "parquet")


def read_parquet(
    stream: ByteStream, file: str, options: ReadOptions, *, every_column: bool
) -> Iterator[ReaderItem]:
    """Only the columns in use are read, unless `every_column` asks for whole originals."""
    with stream.seekable() as content, translate_errors("Parquet"):
        size = content.seek(0, 2)
        # Without these two settings a whole row group, or the whole file, is held in memory.
        parquet = import_pyarrow(".parquet").ParquetFile(
            content, buffer_size=2**20, pre_buffer=False
        )
        schema = parquet.schema_arrow
        selection = _select(schema, options)
        origin = RecordOrigin(file, "row", FileLayout("Parquet", schema=schema))
        yield RecordChunk(origin)
        build = _builder(origin, selection, lift=options.metadata_fields is None)
        fields = [*selection.texts, *(selection.metadata or ()), *filter(None, [selection.id])]
        done = 0
        for rows in parquet.iter_batches(
            _rows_per_chunk(parquet.metadata),
            columns=None if every_column else list(dict.fromkeys(field.key for field in fields)),
            use_threads=False,
        ):
            numbers = range(done + 1, done + 1 + len(rows))
            done += len(rows)
            stream.consumed = size * done // parquet.metadata.num_rows
            yield from build_chunks(origin, build, numbers, rows, rows)


def _select(schema: Any, options: ReadOptions) -> FieldSelection:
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


def _rows_per_chunk(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // (group.num_rows or 1) for group in groups), default=0)
    return int(max(1, min(_MAX_CHUNK_ROWS, _CHUNK_BYTES // (row_bytes + 1))))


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
