"""The rules for choosing which of several near-duplicates to keep.

A rule puts the documents in order of preference. Deduplicating in that order keeps the preferred
copy, and still drops a document only for its likeness to one that is kept.

Reordering a stream, and putting its verdicts back in input order, both need the whole stream. So
they keep it in a temporary file.
"""

import contextlib
import math
import numbers
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import numpy as np

from neardex import metadata, validation
from neardex.errors import InvalidTypeError, InvalidValueError
from neardex.ingest.batch import Batch, Row
from neardex.ingest.disk_list import DiskList
from neardex.ingest.pipeline import BATCH_BYTES, BATCH_ITEMS
from neardex.results import Outcome, Verdict
from neardex.text import encoding
from neardex.validation import short_repr

KEEP_VALUE = "#keep"
"""A metadata key whose value stands in for that of a rule's field. It is taken out when used."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_WORDS_FOR_MISSING = {"", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "-"}


class KeepRule(NamedTuple):
    """Which copy to keep.

    Attributes:
        kind: `"first"`, `"last"`, `"longest"`, `"max"` or `"min"`.
        field: For `"max"` and `"min"`, the field whose values are compared. Otherwise None.
    """

    kind: str
    field: str | None = None

    @classmethod
    def parse(cls, text: object) -> "KeepRule":
        """Read a rule as users write it, such as `"longest"` or `"max:updated"`."""
        if not isinstance(text, str):
            raise validation.wrong_type("keep", 'a rule such as "first" or "max:FIELD"', text)
        kind, _, field = text.partition(":")
        if text in ("first", "last", "longest") or (kind in ("max", "min") and field):
            return cls(kind, field or None)
        raise InvalidValueError(
            'keep must be "first", "last", "longest", "max:FIELD" or "min:FIELD", not'
            f" {short_repr(text)}."
        )

    def order(self, values: Iterable[object]) -> list[int]:
        """Return the positions of some documents, the most preferred first.

        Of documents with equal values the first is preferred, and those with no value come last.

        Args:
            values: For each document, its value of the field, or its length for `"longest"`.
        """
        if self.kind in ("first", "last"):
            positions = range(sum(1 for _ in values))
            return list(positions if self.kind == "first" else reversed(positions))
        keys = list(map(self._comparable, values))
        present = [position for position, key in enumerate(keys) if key is not None]
        if keys and not present:
            raise InvalidValueError(
                f'No record has a value for {short_repr(self.field)}, which keep="{self.kind}:'
                f'{self.field}" compares. Check the name of the field.'
            )
        self._require_one_kind(keys)
        present.sort(key=keys.__getitem__, reverse=self.kind != "min")
        return present + [position for position, key in enumerate(keys) if key is None]

    def _comparable(self, value: Any) -> Any:
        """Return a number, a time with a zone or a text, or None for a missing value."""
        if value is None or type(value) is int:
            return value
        if isinstance(value, str):
            return self._parse(value.strip())
        if isinstance(value, numbers.Real | Decimal):
            return None if math.isnan(value) else value
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, date):
            return self._parse(value.isoformat())
        raise self._cannot_order(f"it holds {short_repr(value)}")

    def _parse(self, text: str) -> Any:
        if text.casefold() in _WORDS_FOR_MISSING:
            return None
        with contextlib.suppress(ValueError):
            if _NUMBER.fullmatch(text):
                return int(text) if text.lstrip("+-").isdigit() else float(text)
            time = datetime.fromisoformat(text)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
        # Alphabetical order would be wrong for "3/12/2021", "$1,200" and "v10".
        if re.search(r"\d", text):
            raise self._cannot_order(f"it holds {short_repr(text)}")
        return text.casefold()

    def _require_one_kind(self, keys: list[Any]) -> None:
        example_by_type = {type(key): key for key in keys if key is not None}
        examples = {
            kind if kind in (str, datetime) else float: example
            for kind, example in example_by_type.items()
        }
        if len(examples) > 1:
            raise self._cannot_order(
                f"it holds both {' and '.join(short_repr(str(each)) for each in examples.values())}"
            )

    def _cannot_order(self, reason: str) -> InvalidValueError:
        return InvalidValueError(
            f"The order of {short_repr(self.field)} is not clear, because {reason}. To choose the"
            " copy to keep, its values must all be plain numbers, or all be dates such as"
            " 2024-05-31, or all be text without digits."
        )


KEEP_FIRST = KeepRule("first")


def in_preferred_order(batches: Iterable[Batch], rule: KeepRule) -> Iterator[Batch]:
    """Yield the same documents, with their positions, the one that is best to keep first."""
    saved: DiskList[Row] = DiskList()
    with contextlib.closing(saved):
        values: list[object] = []
        partly_read: set[int] = set()
        for batch in batches:
            texts = batch.require_texts()
            compared, fields = _take_values(batch, rule)
            saved.extend(zip(batch.positions, batch.ids, texts, fields, strict=True))
            values += compared
            partly_read |= batch.partly_read
        order = rule.order(values)
        del values
        yield from in_batches(map(saved.__getitem__, order), partly_read)


def _take_values(batch: Batch, rule: KeepRule) -> tuple[Sequence[object], Sequence[str]]:
    """Return the values that the rule compares, and the metadata without any `KEEP_VALUE`."""
    if rule.field is not None:
        values, stored = [], []
        for encoded in batch.metadata:
            fields = metadata.decode(encoded)
            if KEEP_VALUE in fields:
                values.append(fields.pop(KEEP_VALUE))
                stored.append(msgspec.json.encode(fields).decode())
            else:
                values.append(fields.get(rule.field))
                stored.append(encoded)
        return values, stored
    if rule.kind != "longest":  # Only the number of documents matters.
        return [None] * len(batch), batch.metadata
    if encoding.given_signatures(batch.texts):
        raise InvalidTypeError('keep="longest" needs the texts, and was given a Signature.')
    return encoding.lengths(batch.texts), batch.metadata


def in_batches(rows: Iterable[Row], partly_read: Set[int] = frozenset()) -> Iterator[Batch]:
    values, size = list[Any](), 0
    for count, row in enumerate(rows, 1):
        values += row
        size += len(row[2]) + len(row[3])
        if count % BATCH_ITEMS == 0 or size >= BATCH_BYTES:
            yield Batch.from_rows(values, partly_read)
            values, size = [], 0
    if values:
        yield Batch.from_rows(values, partly_read)


def in_input_order(verdicts: Iterable[Verdict]) -> Iterator[Verdict]:
    """Yield the same verdicts in order of position."""
    positions = array("q")

    def as_plain_tuple(verdict: Verdict) -> tuple[Any, ...]:  # It is far quicker to pickle.
        positions.append(verdict.position)
        return verdict.id, verdict.outcome.value, verdict.match

    saved: DiskList[tuple[Any, ...]] = DiskList()
    with contextlib.closing(saved):
        saved.extend(map(as_plain_tuple, verdicts))
        for turn in np.argsort(positions).tolist():
            id, outcome, match = saved[turn]
            yield Verdict(positions[turn], id, Outcome(outcome), match)
