"""The *reference* of a deduplication: the documents given as `against`, which are only searched."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from neardex.errors import NeardexError
from neardex.ids import Id, with_positions, without_position
from neardex.ingest.batch import Batch
from neardex.ops.plan import WritePlan, WriteResult
from neardex.ops.write import BulkWrite
from neardex.results import Match, ReferenceMatch
from neardex.search.criteria import Criteria
from neardex.search.query import search_batch
from neardex.settings import Settings
from neardex.store.session import Session
from neardex.store.transaction import Transaction

Reference = Session | Iterator[Batch]
"""An index, or documents."""


@contextlib.contextmanager
def open_reference(
    reference: Reference | None,
    settings: Settings,
    criteria: Criteria,
    cache_bytes: int,
    threads: int,
) -> Iterator[Callable[[Batch], Batch] | None]:
    """Give a function that fills in a signed batch's `reference_matches`, if there is a reference.

    Documents are first put into a temporary index with these settings. All of them go in, even
    those that are like one another, since a text may match the second of two and not the first.
    """
    criteria = criteria._replace(limit=1, filter=None)
    if reference is None:
        yield None
    elif isinstance(reference, Session):
        yield functools.partial(_with_matches, reference, criteria, ids_may_repeat=False)
    else:
        session = Session.temporary(temporary_options(settings, criteria), cache_bytes)
        with contextlib.closing(session):
            try:
                BulkWrite(session, _add_all, None, threads).run_to_end(reference)
            except NeardexError as error:
                raise _in_reference(error) from None
            yield functools.partial(_with_matches, session, criteria, ids_may_repeat=True)


def temporary_options(settings: Settings, criteria: Criteria) -> dict[str, Any]:
    """Return the settings of a temporary index that stores no more than these criteria need."""
    needed = {"store_text": criteria.needs_texts, "passages": criteria.needs_fingerprints}
    return settings.as_dict() | needed | {"id_type": "str", "indexed": ()}


def _add_all(transaction: Transaction, batch: Batch) -> WriteResult:
    batch = dataclasses.replace(batch, ids=with_positions(batch.positions, batch.ids))
    plan = WritePlan(transaction, batch, replace=False, stop_at_error=True, ids_are_new=True)
    return plan.write()


def _in_reference(error: NeardexError) -> NeardexError:
    """Reword an error, since its position would be taken for one in the input."""
    return error if error.position is None else type(error)(f"In against: {error}")


def _with_matches(
    session: Session, criteria: Criteria, batch: Batch, *, ids_may_repeat: bool
) -> Batch:
    def search(transaction: Transaction) -> list[Match[Id] | None]:
        signed = batch.sign(transaction.sketcher, with_fingerprints=criteria.needs_fingerprints)
        found = zip(search_batch(transaction, signed, criteria), batch.digests, strict=True)
        return [
            ReferenceMatch(*matches[0].as_match(digest)) if matches else None
            for matches, digest in found
        ]

    matches = session.read(search) if len(batch) else []
    if ids_may_repeat:
        matches = [match and match._replace(id=without_position(match.id)) for match in matches]
    return dataclasses.replace(batch, reference_matches=matches)
