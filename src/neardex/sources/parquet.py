"""Parquet, read in batches of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from neardex.sources import arrow
from neardex.sources.chat import chat_fields, is_chat
from neardex.sources.extras import import_pyarrow, translate_errors
from neardex.sources.fields import Field, FieldSelection, select, text_rank
from neardex.sources.options import ReadOptions
from neardex.sources.parquet_size import estimate_row_size, limit_batch_rows
from neardex.sources.records import (
    DocumentColumns,
    add_extra_values,
    build_chunks,
    build_ids_and_texts,
    chosen_metadata,
    details_of,
    extra_values,
    given_ids,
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

_CHUNK_BYTES = 2**20
_MAX_CHUNK_BYTES = 2**23
_MAX_CHUNK_ROWS = 1024
_WRITABLE_CODECS = ("none", "snappy", "gzip", "brotli", "lz4", "zstd")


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
        layout = FileLayout("Parquet", schema=schema, codec=_codec(parquet.metadata))
        origin = RecordOrigin(file, "row", layout, selection.text_names)
        yield RecordChunk(origin)
        strings = [
            each.name for each in schema if str(each.type).endswith(("string", "string_view"))
        ]
        others = [] if options.text_fields else strings
        labels = selection.metadata or ()

        def build(numbers: Sequence[int], rows: Any, originals: Any) -> DocumentColumns:
            def column(key: str) -> list[Any]:
                return arrow.python_values(rows.column(key))

            def json_column(key: str) -> list[Any]:
                return arrow.json_values(rows.column(key))

            given = given_ids(selection, column)
            ids, texts = build_ids_and_texts(selection, file, numbers, column, given)
            metadata = chosen_metadata(labels, json_column, len(rows))
            if options.metadata_fields is None and Field("metadata") in labels:
                lift_metadata(metadata)
            extra = extra_values(selection, json_column)
            add_extra_values(metadata, options.extra_key, extra)
            return ids, texts, metadata, details_of(selection, cache(column), others)

        fields = [selection.id, selection.title, selection.extra, *selection.texts, *labels]
        fields += [*selection.media, *map(Field, others)]
        columns = list(dict.fromkeys(field.key for field in fields if field))
        done = 0
        for rows in _read_chunks(content, parquet, None if every_column else columns):
            numbers = range(done + 1, done + 1 + len(rows))
            done += len(rows)
            stream.consumed = size * done // parquet.metadata.num_rows
            yield from build_chunks(origin, build, numbers, rows, rows)


def _codec(metadata: Any) -> str:
    """Return the compression of the first column that has any, or "none"."""
    if not metadata.num_row_groups:
        return "snappy"
    group = metadata.row_group(0)
    codecs = (group.column(number).compression.lower() for number in range(group.num_columns))
    codec = next((codec for codec in codecs if codec != "uncompressed"), "none")
    return codec if codec in _WRITABLE_CODECS else "snappy"


def _select(schema: Any, options: ReadOptions) -> FieldSelection:
    if not options.text_fields and text_rank(schema.names, options) is None:
        chats = [name for name in chat_fields(schema.names) if _holds_chats(schema.field(name))]
        if len(chats) == 1:
            options = replace(options, text_fields=(chats[0],))
    try:
        selection = select(schema.names, options)
    except NoSuchFieldError as error:
        raise FileReadError(error) from None
    if not any(_holds_chats(schema.field(field.key)) for field in selection.texts):
        selection = selection._replace(media=())  # They may be large, and only a chat needs them.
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


def _read_chunks(content: Any, parquet: Any, columns: list[str] | None) -> Iterator[Any]:
    """Yield the rows of some columns, or of all, few enough at a time to keep memory flat."""
    count = min(_MAX_CHUNK_ROWS, _CHUNK_BYTES // (estimate_row_size(content, parquet.metadata) + 1))
    count = limit_batch_rows(content, parquet.metadata, max(1, count), _MAX_CHUNK_BYTES)
    for batch in parquet.iter_batches(count, columns=columns, use_threads=False):
        # The estimate is an average, so a batch of unusually long rows is cut up further.
        size = sum(
            arrow.without_dictionary(column).get_total_buffer_size() for column in batch.columns
        )
        step = max(1, len(batch) * _MAX_CHUNK_BYTES // (size + 1))
        for start in range(0, len(batch), step):
            yield batch if step >= len(batch) else batch.slice(start, step)
