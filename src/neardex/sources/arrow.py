"""Arrow arrays as Python values, for Parquet files and for tables in memory."""

from typing import Any

import msgspec

from neardex.sources.extras import import_pyarrow


def without_dictionary(array: Any) -> Any:
    """Return a column with a value for each row, even if it is categorical."""
    return array.dictionary_decode() if hasattr(array, "dictionary") else array


def python_values(array: Any) -> list[Any]:
    if import_pyarrow().types.is_timestamp(array.type):
        array = array.cast("string")  # Python's datetime cannot hold nanoseconds.
    values: list[Any] = array.to_pylist()
    return values


def json_values(array: Any) -> list[Any]:
    values = python_values(array)
    if str(array.type).removeprefix("large_") in ("string", "int32", "int64", "bool"):
        return values
    # The round trip spells dates and decimals as text, and turns NaN into null, at any depth.
    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=str), type=list)
