"""Checks of plain arguments, each with the message that its failure deserves."""

import numbers
import os
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from neardex.errors import InvalidTypeError, InvalidValueError, LimitError
from neardex.limits import MAX_ID_BYTES

# The plain type comes first, since asking an abstract one takes ten times as long.
_INTEGRAL, _REAL = (int, numbers.Integral), (float, numbers.Real)
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
short_repr = _brief.repr
"""A value for a message: escaped, and cut short."""


def wrong_type(name: str, wanted: str, value: object) -> InvalidTypeError:
    return InvalidTypeError(f"{name} must be {wanted}, not {type(value).__name__}.")


def integer(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, _INTEGRAL):
        raise wrong_type(name, "an int", value)
    number = int(value)
    if number < least:
        raise InvalidValueError(f"{name} must be at least {least}, not {number}.")
    if most is not None and number > most:
        raise LimitError(f"{name} is {number:,}, over the limit of {most:,}.")
    return number


def number(name: str, value: object, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise wrong_type(name, f"a number from 0 to {most:,}", value)
    if value < 0 or not value <= most:
        raise InvalidValueError(f"{name} must be from 0 to {most:,}, not {value}.")
    return float(value)


def boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def iterable(name: str, values: Any, wanted: str) -> Iterator[Any]:
    """Iterate over `values`, unless it is one string, whose letters are never what was meant."""
    try:
        if not isinstance(values, (str, bytes)):
            stream: Iterator[Any] = iter(values)
            return stream
    except TypeError:
        pass
    raise wrong_type(name, f"a list or other iterable of {wanted}", values)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a path", value)
    try:
        usable = b"\0" not in os.fsencode(value) and os.fspath(value)
    except UnicodeEncodeError:
        usable = False
    if not usable:
        raise InvalidValueError(f"{short_repr(os.fspath(value))} is not a path.")
    return os.path.expanduser(os.fsdecode(value))


def document_id(value: object) -> str:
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
