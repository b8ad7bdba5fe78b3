"""Parquet, read in batches of rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from neardex.sources.batch import Batch, FileFault, Item, Layout, NoSuchFieldError, Origin
from neardex.sources.extras import load, parsing
from neardex.sources.fields import Field, Selection, select
from neardex.sources.options import Options
from neardex.sources.records import (
    chosen_metadata,
    ids_of,
    lift_metadata,
    salvage,
    texts_of,
    values_of,
)
from neardex.sources.stream import Stream

_BATCH_BYTES = 2**21
_MOST_BATCH_ROWS = 1024


def arrow(module: str = "") -> Any:
    return load(f"pyarrow{module}", "Parquet", "parquet")


def read_parquet(
    stream: Stream, file: str, options: Options, *, every_column: bool
) -> Iterator[Item]:
    """Only the columns in use are read, unless `every_column` asks for whole originals."""
    with stream.seekable() as content, parsing("Parquet"):
        size = content.seek(0, 2)
        # Without these two settings a whole row group, or the whole file, is held in memory.
        parquet = arrow(".parquet").ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        schema = parquet.schema_arrow
        selection = _select(schema, options)
        origin = Origin(file, "row", Layout("Parquet", schema=schema))
        yield Batch(origin)
        build = _builder(origin, selection, lift=options.metadata_fields is None)
        fields = [*selection.texts, *(selection.metadata or ()), *filter(None, [selection.id])]
        done = 0
        for rows in parquet.iter_batches(
            _batch_rows(parquet.metadata),
            columns=None if every_column else list(dict.fromkeys(field.key for field in fields)),
            use_threads=False,
        ):
            numbers = range(done + 1, done + 1 + len(rows))
            done += len(rows)
            stream.consumed = size * done // parquet.metadata.num_rows
            yield from salvage(origin, build, numbers, rows, rows)


def _select(schema: Any, options: Options) -> Selection:
    try:
        selection = select(schema.names, options)
    except NoSuchFieldError as error:
        raise FileFault(error) from None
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


def _batch_rows(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // (group.num_rows or 1) for group in groups), default=0)
    return int(max(1, min(_MOST_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1))))


def _builder(
    origin: Origin, selection: Selection, *, lift: bool
) -> Callable[[Sequence[int], Any, Any], Batch]:
    labels = selection.metadata or ()

    def build(numbers: Sequence[int], rows: Any, originals: Any) -> Batch:
        def column(key: str) -> list[Any]:
            return _values(rows.column(key))

        def as_json(key: str) -> list[Any]:
            return _json_values(rows.column(key))

        texts = texts_of(selection, column)
        given = selection.id and values_of(selection.id, column, "--id-field")
        ids = ids_of(given, origin.file, numbers, texts)
        metadata = chosen_metadata(labels, as_json, len(numbers))
        if lift and Field("metadata") in labels:
            lift_metadata(metadata, "metadata")
        return Batch(origin, numbers, ids, texts, metadata, originals)

    return build


def _values(array: Any) -> list[Any]:
    if arrow().types.is_timestamp(array.type):
        array = array.cast("string")  # Python's datetime cannot hold nanoseconds.
    values: list[Any] = array.to_pylist()
    return values


def _json_values(array: Any) -> list[Any]:
    values = _values(array)
    if str(array.type).removeprefix("large_") in ("string", "int32", "int64", "bool"):
        return values
    # The round trip spells dates and decimals as text, and turns NaN into null, at any depth.
    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=str), type=list)
