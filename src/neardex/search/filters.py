"""The `where` filter on metadata.

It runs in Python, because the databases disagree on whether `1`, `"1"` and `true` are equal.
"""

import dataclasses
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.results import Metadata
from neardex.validation import short_repr

Where = Mapping[str, Any]

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_TYPE_NAMES = {
    int: "a number",
    float: "a number",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_PLAIN_TYPES = (str, int, float)
_OPERATORS = ("eq", "ne", "in", "not_in", "contains", "text", *_ORDERINGS)


@dataclasses.dataclass(frozen=True, slots=True)
class Filter:
    """Call it with a document's metadata, as stored JSON, to learn whether it is accepted."""

    tests: tuple[Callable[[Metadata], bool], ...] = ()
    typed_keys: tuple[tuple[str, list[Any]], ...] = ()
    """Keys whose stored value is an error unless it has the type of one of these operands."""
    allowed_values: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    """For the keys that must have one of a few values, those values."""

    def __call__(self, stored: str) -> bool:
        fields = metadata.decode(stored)
        if not all(test(fields) for test in self.tests):
            return False
        # Types are checked last, so a document that another condition rejects causes no error.
        for key, operands in self.typed_keys:
            value = fields.get(key)
            if value is not None and _type_name(value) not in map(_type_name, operands):
                raise InvalidTypeError(
                    f"where cannot compare {short_repr(key)} with {short_repr(operands[0])},"
                    " because a document has a value of another type there:"
                    f" {_type_name(value)}."
                )
        return True


def named_partitions(key: str, accepts: Filter | None) -> Sequence[Any]:
    """Return the values of the partition key that a search's filter names, or raise if none."""
    if accepts is None or key not in accepts.allowed_values:
        raise InvalidValueError(
            f"This index is partitioned by {short_repr(key)}, so a search must say which partition"
            f" to look in. Pass where={{{short_repr(key)}: VALUE}} (--where {key}=VALUE)."
        )
    values = accepts.allowed_values[key]
    if values and all(value is None or isinstance(value, list) for value in values):
        raise InvalidValueError(
            f"No document can have {short_repr(values[0])} as its {short_repr(key)}. Name one"
            ' partition, or several with {"in": [...]}.'
        )
    return values


def parse_filter(where: Where | None, for_removal: bool = False) -> Filter | None:
    """Check `where` and turn it into a function. Returns None if it accepts every document.

    A filter `for_removal` also raises where a negation would hold only because two types differ.
    """
    if where is None:
        return None
    if not isinstance(where, Mapping):
        raise validation.wrong_type("where", 'a dict such as {"site": "wire"}', where)
    conditions: Any = metadata.to_json_types(where, "where")
    tests, typed_keys, allowed_values = [], [], {}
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
            operands = operand if name in ("in", "not_in") else [operand]
            is_negation = name in ("ne", "not_in") and any(each is not None for each in operands)
            if name in _ORDERINGS or (for_removal and is_negation):
                typed_keys.append((key, operands))
            if name in ("eq", "in", "text"):
                allowed_values[key] = _values_written_as(operand) if name == "text" else operands
    return Filter(tuple(tests), tuple(typed_keys), allowed_values) if tests else None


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
    if name in ("in", "not_in"):
        if not isinstance(operand, list):
            raise wrong_operand("a list")
        is_listed, wanted = _membership_test(operand), name == "in"
        return lambda fields: (key in fields and is_listed(fields[key])) == wanted
    if name == "contains":
        return lambda fields: (
            isinstance(fields.get(key), list)
            and any(metadata.equal_values(item, operand) for item in fields[key])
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


def _membership_test(values: list[Any]) -> Callable[[object], bool]:
    """Return a test of whether a value is in `values`. Strings and numbers are put in a set."""
    plain = {each for each in values if type(each) in _PLAIN_TYPES}
    others = [each for each in values if type(each) not in _PLAIN_TYPES]
    return lambda value: (
        value in plain
        if type(value) in _PLAIN_TYPES
        else any(metadata.equal_values(value, each) for each in others)
    )


def _values_written_as(text: str) -> list[Any]:
    try:
        return [text, json.loads(text)]
    except (ValueError, RecursionError):
        return [text]


def _type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
