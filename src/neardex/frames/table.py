"""`Table`: one way to read the rows of any kind of table, and to make another of its kind.

Values must come out as they went in. Arrow infers one type for a column of Python objects, and
changes the values to suit it, so only a column that already has a type is left to Arrow.
"""

import abc
import contextlib
import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec
import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.jit import I64
from neardex.sources import parquet
from neardex.sources.errors import format_names

ColumnNames: TypeAlias = Hashable | Sequence[Hashable]
"""The name of a column, or a list of names. pandas allows names that are not strings."""
RowNumbers: TypeAlias = range | I64
"""The positions of some rows, counting from 0."""
Cells: TypeAlias = Any
"""Part of a column: an Arrow array, or a list of Python objects."""

_FIRST_PART_ROWS, _MAX_PART_ROWS = 128, 2**16
_PART_BYTES = 16 * 2**20


def open_table(data: Any, argument: str) -> "Table":
    """Wrap a user's table, or raise an error that calls it `argument`."""
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(data, datasets.Dataset):
        return _DatasetTable(data)
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InvalidValueError(f"Two columns of {argument} have the same name.") from error
    if not isinstance(frame, nw.DataFrame):
        raise InvalidTypeError(
            f"{argument} must be a pandas or polars DataFrame, an Arrow Table or a Hugging Face"
            f" Dataset, not {type(data).__name__}. Collect a lazy table first, and choose one split"
            " of a DatasetDict. For a list or a Series of texts, call neardex.dedup."
        )
    return _FrameTable(frame)


class Table(abc.ABC):
    """What `neardex.frames` needs of a table. Nothing here changes the user's data."""

    columns: list[Any]
    features: Mapping[Any, Any] = {}
    """What a Hugging Face dataset knows about each column, such as the names of its labels."""

    @abc.abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abc.abstractmethod
    def read(self, column: Hashable, rows: RowNumbers) -> Cells:
        """Return the values that some rows have in a column."""

    @abc.abstractmethod
    def filter(self, is_kept: NDArray[np.bool_]) -> Any:
        """Return some of the rows, as the type of table that was given."""

    @abc.abstractmethod
    def frame_of(self, rows: I64) -> nw.DataFrame[Any]:
        """Return these rows, without any row labels."""

    @abc.abstractmethod
    def to_same_type(
        self, frame: nw.DataFrame[Any], *, same_rows: bool = False, features: Any = ()
    ) -> Any:
        """Convert a frame to this type of table.

        With `same_rows`, a DataFrame gets this one's row labels. A dataset gets the `features`.
        """

    def require_columns(self, argument: str, names: ColumnNames, at_least: int = 1) -> list[Any]:
        """Check an argument that names one column or several, and return the names as a list."""
        is_one = isinstance(names, str) or not isinstance(names, list | tuple)
        is_one = is_one or names in self.columns  # With several levels of heading, it is a tuple.
        wanted: list[Any] = [names] if is_one else list(names)  # type: ignore[arg-type]
        if len(wanted) < at_least:
            raise InvalidValueError(f"{argument} must name at least one column.")
        for name in wanted:
            if not isinstance(name, Hashable):
                raise validation.wrong_type(argument, "a column's name, or a list of names", name)
            if name not in self.columns:
                raise InvalidValueError(
                    f"{argument} names the column {validation.short_repr(name)}, which the table"
                    f" does not have (found: {format_names(list(map(str, self.columns)))})."
                )
        return wanted

    def parts(
        self, columns: Sequence[Hashable], rows: RowNumbers | None = None
    ) -> Iterator[tuple[RowNumbers, dict[Hashable, Cells]]]:
        """Yield some rows, or all, in parts that take little memory even if they are copies."""
        rows = range(len(self)) if rows is None else rows
        start, count = 0, _FIRST_PART_ROWS
        while start < len(rows):
            part = rows[start : start + count]
            cells = {column: self.read(column, part) for column in dict.fromkeys(columns)}
            yield part, cells
            size = sum(map(_size_in_bytes, cells.values()))
            start += count
            count = min(4 * count, _MAX_PART_ROWS, count * _PART_BYTES // (size + 1) + 1)


class _FrameTable(Table):
    """A DataFrame or an Arrow table."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame, self.columns = frame, frame.columns

    def __len__(self) -> int:
        return len(self._frame)

    def read(self, column: Any, rows: RowNumbers) -> Cells:
        series = self._frame.get_column(column)
        if (chunked := _arrow_storage(series)) is not None:
            # Older releases of Arrow can neither cast nor measure a view of strings.
            if "string_view" not in str(chunked.type):
                with contextlib.suppress(pa.ArrowNotImplementedError):
                    return _take(chunked, rows)
            return [chunked[row].as_py() for row in rows]
        series = series[_as_index(rows)]
        if not _holds_objects(series):
            with contextlib.suppress(pa.ArrowException, UnicodeEncodeError):
                return _combine(pa.chunked_array(series.to_arrow()).chunks)
        return _to_list(series)

    def filter(self, is_kept: NDArray[np.bool_]) -> Any:
        # Unlike taking rows by number, this needs no second copy of a column that is in chunks.
        flags = nw.new_series("kept", is_kept, backend=self._frame.implementation)
        with contextlib.suppress(pa.ArrowNotImplementedError):
            return self._frame.filter(flags).to_native()
        return take_rows(self._frame, np.flatnonzero(is_kept)).to_native()

    def frame_of(self, rows: I64) -> nw.DataFrame[Any]:
        return nw.maybe_reset_index(take_rows(self._frame, rows))

    def to_same_type(
        self, frame: nw.DataFrame[Any], *, same_rows: bool = False, features: Any = ()
    ) -> Any:
        native = convert(frame, self._frame.implementation).to_native()
        labels = nw.maybe_get_index(self._frame)
        return native.set_axis(labels) if same_rows and labels is not None else native


class _DatasetTable(Table):
    """A Hugging Face dataset. It may be a shuffled or filtered view of its Arrow table."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.columns, self.features = dataset, dataset.column_names, dataset.features

    def __len__(self) -> int:
        return len(self._dataset)

    def read(self, column: Hashable, rows: RowNumbers) -> Cells:
        table = self._dataset.with_format("arrow", columns=[column])[_as_index(rows)]
        return _combine(table.column(column).chunks)

    def filter(self, is_kept: NDArray[np.bool_]) -> Any:
        return self._dataset.select(np.flatnonzero(is_kept), keep_in_memory=True)

    def frame_of(self, rows: I64) -> nw.DataFrame[Any]:
        table: pa.Table = self._dataset.with_format("arrow")[rows if len(rows) else slice(0)]
        frame: nw.DataFrame[Any] = nw.from_native(table.combine_chunks(), eager_only=True)
        return frame

    def to_same_type(
        self, frame: nw.DataFrame[Any], *, same_rows: bool = False, features: Any = ()
    ) -> Any:
        datasets, table = sys.modules["datasets"], frame.to_arrow()
        described = datasets.Features.from_arrow_schema(table.schema)
        described.update(features)
        return datasets.Dataset(table, datasets.DatasetInfo(features=described))


def take_rows(frame: nw.DataFrame[Any], rows: I64) -> nw.DataFrame[Any]:
    """Return the rows at these positions."""
    if not len(rows):
        return frame.head(0)
    try:
        return frame[rows]
    except pa.ArrowNotImplementedError:  # Arrow can only slice some types, such as `string_view`.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return nw.concat([frame[int(run[0]) : int(run[-1]) + 1] for run in runs])


def convert(frame: nw.DataFrame[Any], library: nw.Implementation) -> nw.DataFrame[Any]:
    """Return the same table in another library, or raise an error if a value would change."""
    if frame.implementation is library:
        return frame
    namespace = library.to_native_namespace()
    converted: nw.DataFrame[Any]
    try:
        table = frame.to_arrow()
        if library.is_pandas():  # With its own types, pandas rounds integers that have gaps.
            converted = nw.from_native(table.to_pandas(types_mapper=namespace.ArrowDtype))
        else:
            converted = nw.from_arrow(table, backend=namespace)
        for name, new_name in zip(frame.columns, converted.columns, strict=True):
            before, after = frame.get_column(name), converted.get_column(new_name)
            if _holds_objects(before) and _to_list(before) != _to_list(after):
                raise ValueError(f"the values of {validation.short_repr(name)} would change")
    except Exception as error:  # Each library has its own errors for a type that it lacks.
        raise InvalidValueError(
            f"The tables are of different types, and one cannot be converted: {error}. Convert it"
            " yourself, or leave that column out."
        ) from error
    return converted


def python_values(cells: Cells) -> list[Any]:
    return cells if isinstance(cells, list) else parquet.python_values(cells)


def json_values(cells: Cells) -> list[Any]:
    """Return the values as metadata. One that JSON has no form for, such as a period, is text."""
    if isinstance(cells, list):
        return msgspec.json.decode(msgspec.json.encode(cells, enc_hook=_as_json), type=list)
    if not pa.types.is_timestamp(cells.type):
        return parquet.json_values(cells)
    # Arrow spells a time by the unit of its column, which differs between pandas 2 and 3.
    if cells.type.unit != "ns":
        cells = cells.cast(pa.timestamp("us", cells.type.tz))
    return [time and re.sub(r"(\.\d{6})000", r"\1", time) for time in parquet.json_values(cells)]


def sort_keys(cells: Cells) -> list[Any]:
    """Return the values for `keep` to compare. Ordered categories, such as sizes, go by rank."""
    if isinstance(cells, list):
        return [getattr(value, "ordinal", value) for value in cells]  # A period has an ordinal.
    if getattr(cells.type, "ordered", False):
        cells = cells.indices
    elif pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        cells = cells.cast(pa.int64())  # Python's own types would lose the nanoseconds.
    return python_values(cells)


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _as_index(rows: RowNumbers) -> Any:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


def _holds_objects(series: nw.Series[Any]) -> bool:
    """Say whether a column holds Python objects other than strings, such as dicts or periods."""
    if series.implementation.is_pandas() and (native := series.to_native()).dtype == object:
        return bool(nw.get_native_namespace(series).api.types.infer_dtype(native) != "string")
    return series.dtype in (nw.Object, nw.Unknown)


def _to_list(series: nw.Series[Any]) -> list[Any]:
    """Return a column's values, with None for each null and a list for each numpy array."""
    return [
        None if is_null else value.tolist() if isinstance(value, np.ndarray) else value
        for value, is_null in zip(series.to_list(), series.is_null().to_list(), strict=True)
    ]


def _arrow_storage(series: nw.Series[Any]) -> Any:
    """Return the Arrow chunks in which a column is already held, or None."""
    native = series.to_native()
    if series.implementation.is_pandas():
        arrays = nw.get_native_namespace(series).arrays
        is_arrow = isinstance(native.array, arrays.ArrowExtensionArray)
        return pa.chunked_array(pa.array(native.array)) if is_arrow else None
    return native if series.implementation.is_pyarrow() else None


def _take(column: Any, rows: RowNumbers) -> Any:
    """Return some rows of a chunked column as one array, with no copy if they lie together."""
    if isinstance(rows, range):
        return _combine(column.slice(rows.start, len(rows)).chunks)
    # Arrow's own `take` would first copy the whole column into one chunk.
    chunks, order = column.chunks, np.argsort(rows)
    starts = np.cumsum([0, *map(len, chunks)])
    rows_by_chunk = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    taken = [
        chunk.take(own - start)
        for chunk, start, own in zip(chunks, starts, rows_by_chunk, strict=False)
        if len(own)
    ]
    return _combine(taken).take(np.argsort(order))


def _combine(chunks: Sequence[Any]) -> Any:
    chunks = [chunk for chunk in chunks if len(chunk)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _size_in_bytes(cells: Cells) -> int:
    if isinstance(cells, list):
        return sum(map(sys.getsizeof, cells))
    # Any part of a categorical column carries all the categories, and each of them only once.
    return int(parquet.without_dictionary(cells).nbytes)
