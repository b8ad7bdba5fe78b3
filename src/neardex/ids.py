"""The types that an id can have. Whatever its type, an id is stored as text."""

import numbers
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError, LimitError
from neardex.validation import short_repr

Id: TypeAlias = Any
"""A `str`, an `int` or a `UUID`, depending on the index's `id_type`."""
IdTypeName = Literal["str", "int", "uuid"]

_MAX_INT_BITS = 128
_POSITION_DIGITS = 10


class IdType(NamedTuple):
    name: IdTypeName
    check: Callable[[object], Id]
    """Returns a caller's id as the plain type, or raises a clear error."""
    from_text: Callable[[str], Id]

    def parse(self, text: str) -> Id:
        """Read an id that was written as text, in a file or on the command line."""
        try:
            id = self.check(self.from_text(text))
        except ValueError:
            if self is STR:
                raise
            id = None
        # "007" and "7" may be two records, so they must not become one id.
        if id is None or (self is INT and str(id) != text):
            expected = "a UUID" if self is UUID else "a plain whole number"
            raise InvalidValueError(
                f"This index has id_type={self.name!r}, and the id {short_repr(text)} is not"
                f" {expected}."
            )
        return id


def to_stored(ids: Sequence[Id]) -> Sequence[str]:
    """Return ids, which are all of one type, as the text that is stored."""
    return ids if not ids or type(ids[0]) is str else list(map(str, ids))


def _check_int(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise _wrong_type("int", "an int", value)
    if int(value).bit_length() > _MAX_INT_BITS:
        raise LimitError(f"An id that is an int is over the limit of {_MAX_INT_BITS} bits.")
    return int(value)


def _check_uuid(value: object) -> uuid.UUID:
    if not isinstance(value, uuid.UUID):
        raise _wrong_type("uuid", "a uuid.UUID", value)
    return value if type(value) is uuid.UUID else uuid.UUID(int=value.int)


def _wrong_type(name: str, expected: str, value: object) -> InvalidTypeError:
    return InvalidTypeError(
        f"This index has id_type={name!r}, so an id must be {expected}, not"
        f" {type(value).__name__} ({short_repr(value)})."
    )


STR = IdType("str", validation.document_id, str)
INT = IdType("int", _check_int, int)
UUID = IdType("uuid", _check_uuid, uuid.UUID)
ID_TYPES = {each.name: each for each in (STR, INT, UUID)}
_TYPES_BY_INITIAL = {name[0]: each for name, each in ID_TYPES.items()}


def with_positions(positions: Sequence[int], ids: Sequence[Id]) -> list[str]:
    """Make ids that may repeat unique, for a temporary index.

    Each becomes its position in the input, the first letter of its type, and its own text.
    """
    initial = type(ids[0]).__name__[0].lower() if ids else ""
    template = f"%0{_POSITION_DIGITS}x{initial}%s"
    return list(map(template.__mod__, zip(positions, ids, strict=True)))


def without_position(stored: str) -> Id:
    """Undo `with_positions`."""
    return _TYPES_BY_INITIAL[stored[_POSITION_DIGITS]].from_text(stored[_POSITION_DIGITS + 1 :])
