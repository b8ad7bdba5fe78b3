"""What counts as a match in one call: a threshold, a measure, and the `where` filter on metadata.

The filter runs in Python, because the databases disagree on whether `1`, `"1"` and `true` are
equal.
"""

import dataclasses
import functools
import json
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError, SettingsError
from neardex.results import Metadata
from neardex.settings import Banding, Settings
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


Measure = Literal["jaccard", "containment"]

_ALL_PAIRS = Banding(1, 0)  # Every document has the same key in a band of no rows.


class Criteria(NamedTuple):
    """The arguments that the search methods of `Index` have in common, checked."""

    threshold: float | None = None
    limit: int | None = None
    filter: Filter | None = None
    exact: bool = False
    measure: Measure = "jaccard"
    earliest_first: bool = False
    """Rank the matches in the order they were added, and not by their similarity."""
    sample_crowds: bool = False
    """If a thousand documents share a band, accept the best match among a few of them."""
    per_passage: int = 0
    """For `find_passages`, the most documents to follow one passage to."""

    @classmethod
    def from_arguments(
        cls,
        threshold: float | None,
        limit: int | None,
        where: Where | None,
        exact: bool,
        measure: Measure = "jaccard",
    ) -> "Criteria":
        is_plain = threshold is None and limit is None and where is None and exact is False
        if is_plain and measure == "jaccard":
            return _DEFAULTS  # Skipping the checks makes a typical query a few percent faster.
        return cls(
            None if threshold is None else validation.number("threshold", threshold, 1),
            None if limit is None else validation.integer("limit", limit, 0),
            parse_filter(where),
            validation.boolean("exact", exact),
            validation.choice("measure", measure, ("jaccard", "containment")),
        )

    @property
    def needs_fingerprints(self) -> bool:
        return self.measure == "containment"

    @property
    def needs_texts(self) -> bool:
        """Whether a text's signature is not enough to search for it."""
        return self.exact or self.needs_fingerprints

    def ties_by_id(self, settings: Settings) -> bool:
        """Say whether the id alone decides among the documents whose signatures agree equally."""
        return not (self.filter or self.needs_texts or self.earliest_first or settings.partition_by)

    def check_search(self, settings: Settings) -> None:
        """Raise now, and not when a stream of answers is iterated, if a search cannot be done."""
        self.cutoff(settings)
        if settings.partition_by is not None:
            named_partitions(settings.partition_by, self.filter)

    def cutoff(self, settings: Settings) -> "Cutoff":
        """Apply these criteria to an index, or raise if its settings do not allow them."""
        threshold, exact = self.threshold, self.exact
        if exact and not settings.store_text:
            raise SettingsError(
                "exact needs the texts, and this index stores none. Create one with"
                " store_text=True (--store-text), and add the documents to that."
            )
        if self.measure == "containment":
            require_passages(settings)
        threshold = settings.threshold if threshold is None else threshold
        return _cutoff(threshold, settings.num_hashes, exact, settings.bands, settings.rows)


_DEFAULTS, _BEST_MATCH = Criteria(), Criteria(limit=1, sample_crowds=True)


def best_match(
    threshold: float | None, where: Where | None, exact: bool, measure: Measure
) -> Criteria:
    """Check the arguments of a call that acts on each document's best match."""
    criteria = Criteria.from_arguments(threshold, None, where, exact, measure)
    return _BEST_MATCH if criteria is _DEFAULTS else criteria._replace(limit=1, sample_crowds=True)


def require_passages(settings: Settings) -> None:
    if not settings.passages:
        remedy = (
            "Turn them on with rebuild(passages=True) (`neardex rebuild --passages`)."
            if settings.store_text
            else "Create one with passages=True (--passages), and add the documents to that."
        )
        raise SettingsError(f"This index does not index passages. {remedy}")


class Cutoff(NamedTuple):
    """What a pair of documents must reach to be a match."""

    threshold: float
    min_agreements: int
    """The fewest positions at which their signatures must be equal."""
    exact: bool
    """If set, the signatures only screen a pair, and its true similarity decides."""
    bands_suffice: bool
    """Whether the index's bands find 99% of such pairs."""

    @property
    def min_estimate(self) -> float:
        """The lowest estimate of containment that may lead to a match."""
        return self.threshold / 2 if self.exact else self.threshold

    def banding_for_pairs(self, settings: Settings) -> Banding:
        """Return bands that find 99% of such pairs: the index's own, if they do."""
        if self.bands_suffice:
            return settings.banding
        banding = Banding.for_threshold(self.threshold, settings.num_hashes)
        # If even bands of one row do not cover the threshold, they still find every pair whose
        # signatures agree anywhere, and no other pair has an estimate above zero.
        if banding.covers(self.threshold) or (self.min_agreements and not self.exact):
            return banding
        return _ALL_PAIRS

    def banding_for_queries(self, settings: Settings) -> Banding:
        """Return bands that find just what a query does, even one that scans every signature."""
        if self.bands_suffice:
            return settings.banding
        return Banding(settings.num_hashes, 1) if self.min_agreements else _ALL_PAIRS


@functools.lru_cache(maxsize=256)
def _cutoff(threshold: float, num_hashes: int, exact: bool, bands: int, rows: int) -> Cutoff:
    needed = _agreements_needed(threshold, num_hashes, exact)
    return Cutoff(threshold, needed, exact, Banding(bands, rows).covers(threshold))


def _agreements_needed(threshold: float, num_hashes: int, exact: bool) -> int:
    if not exact or threshold in (0, 1):
        return next(count for count in range(num_hashes + 1) if count / num_hashes >= threshold)
    # The texts will decide, so allow for the noise in the estimate. Going by the binomial
    # distribution, screen out only one in a thousand of the pairs that lie right at the threshold.
    screened_out = 0.0
    for count in range(num_hashes):
        rest = num_hashes - count
        ways = math.lgamma(num_hashes + 1) - math.lgamma(count + 1) - math.lgamma(rest + 1)
        screened_out += math.exp(ways + count * math.log(threshold) + rest * math.log1p(-threshold))
        if screened_out > 0.001:
            return count
    return num_hashes
