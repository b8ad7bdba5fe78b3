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
_OPERATORS = ("eq", "ne", "in", "text", *_ORDERINGS)


def parse_filter(where: Where | None) -> Filter | None:
    """Check `where` and turn it into a function. Returns None if it accepts every document."""
    if where is None:
        return None
    if not isinstance(where, Mapping):
        raise validation.wrong_type("where", 'a dict such as {"site": "wire"}', where)
    conditions: Any = metadata.to_json_types(where, "where")
    tests = []
    for key, condition in conditions.items():
        if condition == {}:
            raise InvalidValueError(f"where gives no condition for {short_repr(key)}.")
        operations = condition if isinstance(condition, dict) else {"eq": condition}
        tests += [_condition(key, name, operand) for name, operand in operations.items()]
    if not tests:
        return None

    def accepts(stored: str) -> bool:
        fields = metadata.decode(stored)
        return all(test(fields) for test in tests)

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
    if _comparable_type(operand) is None:
        raise wrong_operand("a number or a str")

    def is_in_order(fields: Metadata) -> bool:
        value = fields.get(key)
        if value is not None and _comparable_type(value) != _comparable_type(operand):
            raise InvalidTypeError(
                f"where cannot order {short_repr(key)} by {short_repr(operand)}: a document has"
                f" {short_repr(value)} there, which is of another type."
            )
        return value is not None and bool(_ORDERINGS[name](value, operand))

    return is_in_order


def _comparable_type(value: object) -> type | None:
    return {int: float, float: float, str: str}.get(type(value))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
