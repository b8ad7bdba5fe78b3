"""Checks of plain arguments. Each returns the value in its plain type, or raises a clear error."""

import numbers
import os
import reprlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from neardex.errors import InvalidTypeError, InvalidValueError, LimitError
from neardex.limits import MAX_ID_BYTES

# The built-in type comes first, since testing for an abstract class takes ten times as long.
_INTEGRAL, _REAL = (int, numbers.Integral), (float, numbers.Real)
_SHORT_ID = MAX_ID_BYTES // 4  # An id of this many characters is within the limit in any script.
_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 120
short_repr = _repr.repr
"""Show a value in a message: quoted, escaped, and shortened if it is long."""


def wrong_type(name: str, expected: str, value: object) -> InvalidTypeError:
    return InvalidTypeError(f"{name} must be {expected}, not {type(value).__name__}.")


def integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, _INTEGRAL):
        raise wrong_type(name, "an int", value)
    number = int(value)
    if number < minimum:
        raise InvalidValueError(f"{name} must be at least {minimum}, not {number}.")
    if maximum is not None and number > maximum:
        raise LimitError(f"{name} is {number:,}, over the limit of {maximum:,}.")
    return number


def number(name: str, value: object, maximum: float) -> float:
    """Check for a number from 0 to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise wrong_type(name, f"a number from 0 to {maximum:,}", value)
    if value < 0 or not value <= maximum:
        raise InvalidValueError(f"{name} must be from 0 to {maximum:,}, not {value}.")
    return float(value)


def boolean(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{each}"' for each in choices)
        expected = f"{', '.join(others)} or {last}"
        raise InvalidValueError(f"{name} must be {expected}, not {short_repr(value)}.")
    return value


def iterable(name: str, values: Any, expected_items: str) -> Iterator[Any]:
    """Return an iterator over `values`. A string is refused, since its letters are never meant."""
    if type(values) is not list and is_table(values):
        raise InvalidTypeError(
            f"{name} must be a list or other iterable of {expected_items}, not a"
            f" {type(values).__name__}, which would give only its columns. For texts, pass one"
            ' column, such as df["text"]. For documents, pass neardex.frames.documents(df, id="id",'
            ' text="text"). To clean the table, call neardex.frames.drop_duplicates(df, "text").'
        )
    try:
        if not isinstance(values, (str, bytes)):
            iterator: Iterator[Any] = iter(values)
            return iterator
    except TypeError:
        pass
    raise wrong_type(name, f"a list or other iterable of {expected_items}", values)


def is_table(value: object) -> bool:
    """Say whether this is a DataFrame or the like. A database result's `columns` is a method."""
    kind = type(value)
    names = ("columns", "column_names")
    return any(hasattr(kind, name) and not callable(getattr(kind, name)) for name in names)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a path", value)
    try:
        is_usable = b"\0" not in os.fsencode(value) and os.fspath(value)
    except UnicodeEncodeError:
        is_usable = False
    if not is_usable:
        raise InvalidValueError(f"{short_repr(os.fspath(value))} is not a path.")
    return os.path.expanduser(os.fsdecode(value))


def are_plain_ids(values: Sequence[Any]) -> bool:
    """Say, faster than `document_id` could for each, whether all are short, printable strings."""
    return (
        set(map(type, values)) == {str}
        and all(values)
        and max(map(len, values)) < _SHORT_ID
        and "".join(values).isprintable()
    )


def document_id(value: object) -> str:
    if type(value) is str and 0 < len(value) < _SHORT_ID and value.isprintable():
        return value
    if not isinstance(value, str):
        raise InvalidTypeError(
            f"An id must be a str, not {type(value).__name__} ({short_repr(value)})."
        )
    try:
        size = len(value[: MAX_ID_BYTES + 1].encode())
    except UnicodeEncodeError:
        raise InvalidValueError(f"The id {short_repr(value)} holds a lone surrogate.") from None
    if size > MAX_ID_BYTES:
        raise LimitError(f"The id {short_repr(value)} is over the limit of {MAX_ID_BYTES:,} bytes.")
    if "\0" in value:
        raise InvalidValueError(f"The id {short_repr(value)} holds a NUL character.")
    if not value:
        raise InvalidValueError("An id must not be empty.")
    return str.__str__(value)
