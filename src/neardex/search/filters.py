"""The `where` filter on metadata.

It runs in Python, because the databases disagree on whether `1`, `"1"` and `true` are equal.
"""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.results import Metadata
from neardex.validation import short_repr

Where = Mapping[str, Any]
Filter = Callable[[str], bool]
"""Takes a document's metadata, as stored JSON, and says whether the document is accepted."""

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_TYPE_NAMES = {
    int: "a number",
    float: "a number",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_OPERATORS = ("eq", "ne", "in", "text", *_ORDERINGS)


def parse_filter(where: Where | None, for_removal: bool = False) -> Filter | None:
    """Check `where` and turn it into a function. Returns None if it accepts every document.

    A filter `for_removal` also raises where `ne` would hold only because two types differ.
    """
    if where is None:
        return None
    if not isinstance(where, Mapping):
        raise validation.wrong_type("where", 'a dict such as {"site": "wire"}', where)
    conditions: Any = metadata.to_json_types(where, "where")
    tests, typed_keys = [], []
    for key, condition in sorted(conditions.items()):
        if key in ("$or", "$and", "$not", "$nor"):
            raise InvalidValueError(
                f"where has no {key}. All of its conditions must hold. To allow several values of"
                ' one key, use {"in": [...]}.'
            )
        if condition == {}:
            raise InvalidValueError(f"where gives no condition for {short_repr(key)}.")
        operations = condition if isinstance(condition, dict) else {"eq": condition}
        for name, operand in operations.items():
            tests.append(_condition(key, name, operand))
            if name in _ORDERINGS or (for_removal and name == "ne" and operand is not None):
                typed_keys.append((key, operand))
    if not tests:
        return None

    def accepts(stored: str) -> bool:
        fields = metadata.decode(stored)
        if not all(test(fields) for test in tests):
            return False
        # Types are checked last, so a document that another condition rejects causes no error.
        for key, operand in typed_keys:
            if fields.get(key) is not None and _type_name(fields[key]) != _type_name(operand):
                raise InvalidTypeError(
                    f"where cannot compare {short_repr(key)} with {short_repr(operand)}, because a"
                    f" document has a value of another type there: {_type_name(fields[key])}."
                )
        return True

    return accepts


def _condition(key: str, name: str, operand: Any) -> Callable[[Metadata], bool]:
    def wrong_operand(expected: str) -> InvalidTypeError:
        return validation.wrong_type(
            f"The value of {name!r} for {short_repr(key)}", expected, operand
        )

    if name in ("eq", "ne"):
        equal = name == "eq"
        return lambda fields: (
            (key in fields and metadata.equal_values(fields[key], operand)) == equal
        )
    if name == "in":
        if not isinstance(operand, list):
            raise wrong_operand("a list")
        return lambda fields: (
            key in fields and any(metadata.equal_values(fields[key], x) for x in operand)
        )
    if name == "text":
        if not isinstance(operand, str):
            raise wrong_operand("a str")
        return lambda fields: key in fields and _as_text(fields[key]) == operand
    if name not in _ORDERINGS:
        raise InvalidValueError(
            f"where has no operator {short_repr(name)}. The operators are"
            f' {", ".join(_OPERATORS)}; to match a whole object, use {{"eq": ...}}.'
        )
    if _type_name(operand) not in ("a number", "text"):
        raise wrong_operand("a number or a str")

    def may_be_in_order(fields: Metadata) -> bool:
        """A value of another type passes here, and is an error if the other conditions hold."""
        value = fields.get(key)
        if value is None:
            return False
        return _type_name(value) != _type_name(operand) or bool(_ORDERINGS[name](value, operand))

    return may_be_in_order


def _type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
