"""Putting a stream in the order that a `KeepRule` prefers, and its verdicts back in input order.

Both need the whole stream, so they keep it in a temporary file.
"""

import contextlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from neardex import metadata
from neardex.errors import InvalidTypeError
from neardex.ingest.batch import Batch
from neardex.ingest.collect import BATCH_BYTES, BATCH_ITEMS
from neardex.ingest.disk_list import DiskList
from neardex.keep import KEEP_VALUE, KeepRule
from neardex.results import Outcome, Verdict
from neardex.text import encoding

_Row = tuple[int, object, bytes, str]
"""A document's position, id, text and metadata."""


def in_preferred_order(batches: Iterable[Batch], rule: KeepRule) -> Iterator[Batch]:
    """Yield the same documents, with their positions, the one that is best to keep first."""
    saved: DiskList[_Row] = DiskList()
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
        for batch in in_batches(map(saved.__getitem__, order)):
            yield batch.replace(partly_read=frozenset(partly_read.intersection(batch.positions)))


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


def in_batches(rows: Iterable[_Row]) -> Iterator[Batch]:
    rows = iter(rows)
    while True:
        taken, size = [], 0
        for row in rows:
            taken.append(row)
            size += len(row[2]) + len(row[3])
            if len(taken) >= BATCH_ITEMS or size >= BATCH_BYTES:
                break
        if not taken:
            return
        positions, ids, texts, fields = zip(*taken, strict=True)
        yield Batch(ids=ids, texts=texts, metadata=fields, positions=positions)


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
