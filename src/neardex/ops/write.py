"""The path that every new document takes: collect, sign, and write in a transaction.

What is done inside the transaction is up to a `Policy`. `BulkWrite` has `walk.py` apply it to each
batch. `write_one` takes a single document there too, unless its id is new and there is nothing to
decide but whether it has a match.
"""

import contextlib
import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from neardex import metadata
from neardex.errors import NeardexError, committed_sentence
from neardex.ids import Id
from neardex.ingest import pipeline
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.collect import collect_documents
from neardex.ingest.stream import Content, Documents, InputHistory, OnError, report_error
from neardex.ops.walk import Policy, WriteResult
from neardex.results import Counts
from neardex.search import query
from neardex.search.candidates import ScoredDocument
from neardex.search.criteria import Criteria
from neardex.settings import Settings
from neardex.signature import Signature
from neardex.sketch.signer import Signer
from neardex.store import find, postings
from neardex.store.session import Session
from neardex.store.transaction import Transaction
from neardex.text import encoding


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


def write_one(session: Session, policy: Policy, id: Id, text: Content, given: object) -> Any:
    """Check, sign and write a document and its metadata. Return the policy's answer, or raise."""
    id = session.id_type.check(id)
    length = None if type(text) is str else required_length(session, text, policy.criteria, True)
    try:
        encoded, fields = encoding.encode(text, length), metadata.encode(given)
    except NeardexError as error:
        raise naming_document(error, id) from None
    sketcher = session.last_sketcher
    signer, settings = sketcher.sign_one(encoded), sketcher.settings
    batch = Batch(ids=[id], texts=[encoded], metadata=[fields], signed_with=settings)
    batch.digests, batch.signatures = [encoding.digest(encoded)], signer.signatures
    batch.fingerprints = sketcher.fingerprints([encoded]) if settings.passages else ()
    answer = session.write(_write_signed, policy, batch, signer)
    sketcher.spare_signers.append(signer)
    if isinstance(answer, NeardexError):
        raise answer
    return answer


def _write_signed(transaction: Transaction, policy: Policy, batch: Batch, signer: Signer) -> Any:
    """Nearly every single document has a new id, and so needs no walk."""
    settings, criteria, key = transaction.settings, policy.criteria, postings.id_key(batch.ids[0])
    if settings is batch.signed_with and not find.nominate(transaction, [key]):
        found: Sequence[ScoredDocument] = ()
        if criteria and settings.partition_by:
            (found,) = query.search_batch(transaction, batch, criteria)
        elif criteria:
            found = query.find_for_one(transaction, batch.texts[0], signer, criteria)
        if not (settings.partition_by or settings.passages):
            batch.postings = functools.partial(postings.of_one, signer, key)
        if answer := policy.write_new(transaction, batch, found[0] if found else None):
            return answer[0]
    outcomes, errors, answers = policy.write(transaction, batch)
    return errors[0] if errors else answers[0][-1] if answers else outcomes[0]


class BulkWrite:
    """Signs and writes a stream of batches, with one commit for several of them."""

    def __init__(
        self, session: Session, policy: Policy, on_error: OnError | None, threads: int
    ) -> None:
        session.require_writable()
        self.session, self.policy, self._on_error, self.threads = session, policy, on_error, threads
        policy.stop_at_error = on_error is None
        self.counts = Counts()
        """What has been committed so far."""

    def collect(
        self, documents: Documents[Any], history: InputHistory | None = None
    ) -> Iterator[Batch]:
        """Check a stream of documents that are to be stored."""
        session, settings = self.session, self.session.last_sketcher.settings
        if not session.in_block:
            settings = session.read_settings()
        elif settings.partition_by:  # In a SQLite transaction, reading first could fail the write.
            settings = session.write(operator.attrgetter("settings"))
        if self.policy.criteria:  # This checks them now, and not when the result is iterated.
            self.policy.criteria.cutoff(session.read_settings())
        length = signature_length(settings, self.policy.criteria, to_store=True)
        return collect_documents(documents, self._on_error, history, settings, length)

    def run(
        self,
        batches: Iterator[Batch],
        after_signing: Callable[[Batch], Batch] | None = None,
        keep_texts: bool = True,
    ) -> Iterator[Any]:
        """Do the work as this is iterated, and yield the policy's answers once they are committed.

        `after_signing` is applied to each batch on the caller's thread, outside the transaction.
        Without `keep_texts`, a batch's texts are discarded as soon as it is signed.
        """
        session, database = self.session, self.session.database
        sketcher, nothing = session.last_sketcher, WriteResult([], [], [])

        def sign(batch: Batch) -> Batch:
            signed = batch.sign(sketcher)
            return signed if keep_texts else signed.replace(texts=())

        def write(batch: Batch) -> WriteResult:
            return session.write(self.policy.write, batch) if len(batch) else nothing

        def is_tied_to_thread() -> bool:
            """No other thread can join this one's block, and an engine may be tied to a thread."""
            return session.in_block or database.engine is not None

        try:
            with pipeline.Pipeline(batches, self.threads) as stages:
                signed = stages.join(stages.sign(sign))
                if not self.policy.criteria:  # All will be stored, so their postings are known.
                    make = functools.partial(postings.of_batch, sketcher)
                    after_signing = functools.partial(stages.with_postings, make)
                to_write = map(after_signing, signed) if after_signing else signed
                may_run_ahead = database.is_temporary
                for result in stages.write(write, to_write, is_tied_to_thread, may_run_ahead):
                    self.counts = Counts(*map(operator.add, self.counts, result.counts))
                    yield from result.answers
                    for error in result.errors:
                        report_error(error, self._on_error)
        except BaseException as error:
            if not (isinstance(error, GeneratorExit) or session.in_block or database.is_temporary):
                with contextlib.suppress(AttributeError):
                    error.committed = sum(self.counts)  # type: ignore[attr-defined]
                if not isinstance(error, NeardexError):  # Ours put it in their own message.
                    error.add_note(committed_sentence(sum(self.counts)))
            raise

    def run_to_end(self, batches: Iterator[Batch]) -> Counts:
        """Do all the work now."""
        deque(self.run(batches), maxlen=0)
        return self.counts


def list_results(
    run: Callable[[OnError | None], Iterable[Any]], on_error: OnError | None
) -> list[Any]:
    """Gather one result for each document of a stream, or its error if it went to `on_error`.

    `run` yields answers that begin with a position and end with a result. An error that ends them
    is given the list so far.
    """
    by_position: dict[int | None, object] = {}

    def skip(error: NeardexError) -> None:
        by_position[error.position] = error
        report_error(error, on_error)

    def as_list() -> list[Any]:
        without_gap = itertools.takewhile(by_position.__contains__, itertools.count())
        return list(map(by_position.__getitem__, without_gap))

    answers = run(skip if callable(on_error) else on_error)
    try:
        by_position.update(map(operator.itemgetter(0, -1), answers))
    except NeardexError as error:
        error.results = as_list()
        raise
    return as_list()
