"""Removing documents by id, by age or by filter."""

import itertools
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from neardex import validation
from neardex.errors import InvalidValueError
from neardex.search import filters
from neardex.search.filters import Where
from neardex.store import documents, writer
from neardex.store.store import Store

_IDS_AT_ONCE = 8192


def remove(store: Store, ids: Iterable[str]) -> int:
    store.require_writable()
    stream, removed, done = validation.iterable("ids", ids, "ids"), 0, 0
    while True:
        some: list[str] = []
        try:
            try:
                some.extend(map(validation.document_id, itertools.islice(stream, _IDS_AT_ONCE)))
            finally:  # What came before a fault is removed, as it would be added.
                if some:
                    with store.writing() as snapshot:
                        numbers = documents.by_id(snapshot, list(set(some))).numbers
                        writer.remove(snapshot, numbers)
                    removed, done = removed + len(numbers), done + len(some)
        except BaseException as error:
            if done:
                error.add_note(f"The first {done:,} ids were dealt with before this.")
            raise
        if len(some) < _IDS_AT_ONCE:
            return removed


def prune(
    store: Store,
    older_than: timedelta | None,
    before: datetime | None,
    where: Where | None,
    dry_run: bool,
) -> int:
    passes, cutoff = filters.parse(where), _cutoff(older_than, before)
    if passes is None and cutoff is None:
        raise InvalidValueError(
            "prune needs a condition: --older-than, --before or --where (in Python, keywords)."
        )
    if not validation.boolean("dry_run", dry_run):
        store.require_writable()
    # All are chosen before any goes, so a filter that fails part of the way removes nothing.
    doomed: list[int] = []
    with store.reading() as snapshot:
        for rows in snapshot.scan():
            documents.verified(snapshot, rows)
            doomed += [
                number
                for number, added_at, fields in zip(
                    rows.numbers, rows.added_at, rows.metadata, strict=True
                )
                if (cutoff is None or added_at < cutoff) and (passes is None or passes(fields))
            ]
    if dry_run:
        return len(doomed)
    removed = 0
    for start in range(0, len(doomed), _IDS_AT_ONCE):
        with store.writing() as snapshot:
            # A document that was replaced meanwhile has a new number, and stays.
            numbers = snapshot.by_number(doomed[start : start + _IDS_AT_ONCE]).numbers
            writer.remove(snapshot, numbers)
        removed += len(numbers)
    return removed


def _cutoff(older_than: object, before: object) -> int | None:
    cutoffs = []
    if older_than is not None:
        if not isinstance(older_than, timedelta):
            raise validation.wrong_type("older_than", "a datetime.timedelta", older_than)
        if older_than < timedelta(0):
            raise InvalidValueError("older_than must not be negative.")
        now = (datetime.now(UTC) - documents.EPOCH) // documents.MICROSECOND
        cutoffs.append(now - older_than // documents.MICROSECOND)
    if before is not None:
        if not isinstance(before, datetime):
            raise validation.wrong_type("before", "a datetime.datetime", before)
        # The local zone is unknown at the very ends of time, where an hour makes no difference.
        local = not before.tzinfo and 1971 < before.year < 3000
        moment = before.astimezone() if local else before.replace(tzinfo=before.tzinfo or UTC)
        cutoffs.append((moment - documents.EPOCH) // documents.MICROSECOND)
    return min(cutoffs, default=None)
