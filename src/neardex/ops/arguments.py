"""Checking the arguments of `Index` against its settings, and turning documents into batches."""

from collections.abc import Iterator
from typing import Any

from neardex.ids import Id
from neardex.ingest.batch import Batch
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Content, Documents, InputHistory, OnError
from neardex.search.criteria import Criteria, Measure
from neardex.search.filters import Where
from neardex.settings import Settings
from neardex.signature import Signature
from neardex.store.session import Session


def signature_length(
    settings: Settings, criteria: Criteria | None, to_store: bool = False
) -> int | None:
    """Return the length of a `Signature` that can stand for a text, or None if none can."""
    if to_store and (settings.store_text or settings.passages):
        return None
    return None if criteria and criteria.needs_texts else settings.num_hashes


def required_length(
    session: Session, text: Content, criteria: Criteria | None, to_store: bool = False
) -> int | None:
    """Return the length that `text` must have if it is a `Signature`."""
    if not isinstance(text, Signature):
        return None
    if len(text) == signature_length(session.last_sketcher.settings, criteria, to_store):
        return len(text)
    # Before it is refused, see whether another process has rebuilt the index.
    return signature_length(session.read_settings(), criteria, to_store)


def batch_of_one(
    session: Session, id: Id, text: Content, metadata: object, criteria: Criteria | None = None
) -> Batch:
    """Check one document that is to be stored."""
    length = required_length(session, text, criteria, to_store=True)
    return Batch.from_columns([id], [text], [metadata], (), session.id_type, length)


def batches_to_store(
    session: Session,
    documents: Documents[Any],
    on_error: OnError | None,
    history: InputHistory | None = None,
    criteria: Criteria | None = None,
) -> Iterator[Batch]:
    """Check a stream of documents that are to be stored."""
    # In an application's SQLite transaction, reading first could make the write fail.
    run = session.write if session.in_block else session.read
    settings = run(lambda transaction: transaction.settings)
    length = signature_length(settings, criteria, to_store=True)
    return collect_documents(documents, on_error, history, settings, length)


def stream_criteria(
    session: Session,
    threshold: float | None,
    limit: int | None,
    where: Where | None,
    exact: bool,
    measure: Measure,
) -> Criteria:
    """Check a stream's arguments now, since its iterator would do so only when first used."""
    criteria = Criteria.from_arguments(threshold, limit, where, exact, measure)
    criteria.cutoff(session.read_settings())
    return criteria
