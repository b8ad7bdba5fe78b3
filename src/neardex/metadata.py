"""Encoding metadata as JSON.

UUIDs, dates and times become text. Any other value that JSON has no form for is refused.
"""

import math
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import Any

import msgspec
import numpy as np

from neardex import validation
from neardex.errors import DamagedIndexError, InvalidTypeError, InvalidValueError, LimitError
from neardex.limits import MAX_METADATA_BYTES, MAX_METADATA_DEPTH
from neardex.results import Metadata

Partition = str | int
"""A document's value of the key that the index is partitioned by."""

EMPTY = "{}"
_to_json = msgspec.json.Encoder().encode
_to_sorted_json = msgspec.json.Encoder(order="sorted").encode
_from_json = msgspec.json.Decoder(dict).decode
_MAX_INT_BITS = 2000  # Python may refuse to read back a number of 640 digits or more.
_MAPPINGS, _SEQUENCES = (dict, Mapping), (list, tuple)
_CONTAINERS = (dict, list, tuple, Mapping)


def encode(metadata: object) -> str:
    if metadata is None or (type(metadata) is dict and not metadata):
        return EMPTY
    if not isinstance(metadata, _MAPPINGS):
        raise validation.wrong_type("Metadata", "a dict", metadata)
    try:
        encoded = _to_json(to_json_types(metadata, "Metadata"))
    except ValueError as error:
        if isinstance(error, InvalidValueError):
            raise
        raise InvalidValueError(f"Metadata cannot be written as JSON: {error}.") from None
    if len(encoded) > MAX_METADATA_BYTES:
        raise _too_large("Metadata")
    return encoded.decode()


def decode(encoded: str) -> Metadata:
    if encoded == EMPTY:
        return {}
    try:
        return _from_json(encoded)
    except (ValueError, TypeError, RecursionError):
        raise DamagedIndexError("Stored metadata is damaged.") from None


def partition_of(key: str, encoded_metadata: str) -> Partition:
    """Return a document's value of the partition key, or raise if it has no usable one."""
    value = decode(encoded_metadata).get(key)
    if value is None:
        raise InvalidValueError(
            f"This index is partitioned by {validation.short_repr(key)}, so every document's"
            " metadata needs a value for that key."
        )
    if type(value) is not str and type(value) is not int:
        raise InvalidTypeError(
            f"The partition key {validation.short_repr(key)} must be a str, an int or a UUID, not"
            f" {type(value).__name__}."
        )
    return value


def partitions_of(key: str | None, encoded_metadata: Iterable[str]) -> list[Partition]:
    """Return the partition of each document, or nothing if the index has no partitions."""
    return [partition_of(key, each) for each in encoded_metadata] if key else []


def equal_json(a: str, b: str) -> bool:
    """Say whether two encoded objects are the same, apart from the order of their keys."""
    return a == b or _to_sorted_json(decode(a)) == _to_sorted_json(decode(b))


def equal_values(a: object, b: object) -> bool:
    """Compare decoded JSON values. `1` equals `1.0`, but unlike in Python, not `True`."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal_values(value, b[key]) for key, value in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal_values, a, b))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def to_json_types(value: object, name: str) -> object:
    """Copy `value` using only JSON's types, or raise an error that calls it `name`."""
    return _convert(value, name, 1, [MAX_METADATA_BYTES])


def _convert(value: object, name: str, depth: int, bytes_left: list[int]) -> object:
    """Convert one value, counting `bytes_left[0]` down so that a huge one is refused early.

    A value can be far larger than the memory it takes, by holding one list a million times.
    """
    if isinstance(value, _CONTAINERS):
        if depth > MAX_METADATA_DEPTH:
            raise LimitError(f"{name} is nested past the limit of {MAX_METADATA_DEPTH} levels.")
        result: Any
        if isinstance(value, _SEQUENCES):
            bytes_left[0] -= len(value) + 1
            result = bytes_left[0] >= 0 and [
                _convert(item, name, depth + 1, bytes_left) for item in value
            ]
        else:
            result, size = {}, 1
            for key, item in value.items():
                if type(key) is not str:
                    if not isinstance(key, str):
                        raise validation.wrong_type(f"{name} keys", "str", key)
                    key = str.__str__(key)
                if type(item) is str:
                    size += len(item)
                elif type(item) is not int or item.bit_length() > _MAX_INT_BITS:
                    item = _convert(item, name, depth + 1, bytes_left)
                result[key] = item
                size += len(key) + 1
            bytes_left[0] -= size
        if bytes_left[0] < 0:
            raise _too_large(name)
        return result
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, uuid.UUID | date):
        value = _as_text(value, name)
    if isinstance(value, str):
        bytes_left[0] -= len(value)
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INT_BITS:
            raise LimitError(f"{name} holds an int of over {_MAX_INT_BITS:,} bits. Make it a str.")
        return int(value)
    if not isinstance(value, float):
        raise InvalidTypeError(
            f"{name} holds a {type(value).__name__}, which JSON has no form for."
            " Make it a str or a number."
        )
    if not math.isfinite(value):
        raise InvalidValueError(f"{name} holds {value}, which JSON has no form for. Use None.")
    return float(value)


def _as_text(value: uuid.UUID | date, name: str) -> str:
    if isinstance(value, uuid.UUID):
        return str(value)
    try:
        if isinstance(value, datetime) and value.utcoffset() is not None:
            value = value.astimezone(UTC)  # In one time zone, texts sort as their times do.
    except (OverflowError, ValueError):
        raise InvalidValueError(f"{name} holds {value}, which is not a usable time.") from None
    return value.isoformat()


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name} is over the limit of {MAX_METADATA_BYTES >> 20} MiB.")
