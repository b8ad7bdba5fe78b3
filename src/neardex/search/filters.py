"""Filters on metadata. They run in Python, where `1`, `"1"` and `true` differ on any database."""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.results import Metadata

Where = Mapping[str, Any]
Filter = Callable[[str], bool]
"""Says whether stored metadata, as JSON, passes."""

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", "in", "text", *_ORDERINGS)


def parse(where: Where | None) -> Filter | None:
    if where is None:
        return None
    if not isinstance(where, Mapping):
        raise validation.wrong_type("where", 'a dict such as {"site": "wire"}', where)
    conditions: Any = metadata.plain(where, "where")
    tests = []
    for key, condition in conditions.items():
        if condition == {}:
            raise InvalidValueError(f"where gives no condition for {validation.short_repr(key)}.")
        operations = condition if isinstance(condition, dict) else {"eq": condition}
        tests += [_test(key, name, operand) for name, operand in operations.items()]
    if not tests:
        return None

    def passes(stored: str) -> bool:
        fields = metadata.decode(stored)
        return all(test(fields) for test in tests)

    return passes


def _test(key: str, name: str, operand: Any) -> Callable[[Metadata], bool]:
    def needs(wanted: str) -> InvalidTypeError:
        return validation.wrong_type(
            f"The value of {name!r} for {validation.short_repr(key)}", wanted, operand
        )

    if name in ("eq", "ne"):
        equal = name == "eq"
        return lambda fields: (key in fields and metadata.same(fields[key], operand)) == equal
    if name == "in":
        if not isinstance(operand, list):
            raise needs("a list")
        return lambda fields: key in fields and any(metadata.same(fields[key], x) for x in operand)
    if name == "text":
        if not isinstance(operand, str):
            raise needs("a str")
        return lambda fields: key in fields and _as_text(fields[key]) == operand
    if name not in _ORDERINGS:
        raise InvalidValueError(
            f"where has no operator {validation.short_repr(name)}. The operators are"
            f' {", ".join(_OPERATORS)}; to match a whole object, use {{"eq": ...}}.'
        )
    if _order_of(operand) is None:
        raise needs("a number or a str")

    def in_order(fields: Metadata) -> bool:
        value = fields.get(key)
        if value is not None and _order_of(value) != _order_of(operand):
            raise InvalidTypeError(
                f"where cannot order {validation.short_repr(key)} by {validation.short_repr(operand)}: a document has"
                f" {validation.short_repr(value)} there, which is of another type."
            )
        return value is not None and bool(_ORDERINGS[name](value, operand))

    return in_order


def _order_of(value: object) -> type | None:
    return {int: float, float: float, str: str}.get(type(value))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
