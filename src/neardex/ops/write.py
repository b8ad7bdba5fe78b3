"""The path that every new document takes: collect, sign, and write in a transaction.

What is done with a batch inside the transaction is up to a `WriteBatch` function. `add` stores
every document, and `dedup` stores only those that are like no other.
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from neardex.errors import NeardexError, committed_sentence
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import sign_batches, write_batches
from neardex.ingest.stream import OnError, report_error
from neardex.ingest.workers import WorkerPool
from neardex.ops.plan import WriteResult
from neardex.results import Counts
from neardex.store.session import Session
from neardex.store.transaction import Transaction

WriteBatch = Callable[[Transaction, Batch], WriteResult]


def write_one(session: Session, batch: Batch, write_batch: WriteBatch) -> WriteResult:
    """Sign and write a batch of one document, and raise if the document is refused."""
    signed = batch.sign(session.last_sketcher, with_fingerprints=True)
    result = _commit(session, write_batch, signed)
    if result.errors:
        raise result.errors[0]
    return result


def _commit(session: Session, write_batch: WriteBatch, batch: Batch) -> WriteResult:
    # The batch was signed before the lock was taken. This signs it again only if another process
    # has changed the settings since.
    return session.write(
        lambda transaction: write_batch(
            transaction, batch.sign(transaction.sketcher, with_fingerprints=True)
        )
    )


class BulkWrite:
    """Signs and writes a stream of batches, with one commit for several of them."""

    def __init__(
        self, session: Session, write_batch: WriteBatch, on_error: OnError | None, threads: int
    ) -> None:
        session.require_writable()
        self._session, self._write_batch = session, write_batch
        self._on_error, self._threads = on_error, threads
        self._sketcher = session.last_sketcher
        self.counts = Counts()
        """What has been committed so far."""

    def run(
        self,
        batches: Iterator[Batch],
        after_signing: Callable[[Batch], Batch] | None = None,
        keep_texts: bool = True,
    ) -> Iterator[Any]:
        """Do the work as this is iterated, and yield any answers that `write_batch` gives.

        `after_signing` is applied to each batch on the caller's thread, outside the transaction.
        Without `keep_texts`, a batch's texts are discarded as soon as it is signed.
        """
        session = self._session
        commit = functools.partial(_commit, session, self._write_batch)

        def sign(batch: Batch) -> Batch:
            signed = batch.sign(self._sketcher, with_fingerprints=True)
            return signed if keep_texts else dataclasses.replace(signed, texts=())

        with self._saying_what_was_committed(), WorkerPool(self._threads, sign) as workers:
            signed = sign_batches(batches, workers, self._sketcher.settings.num_hashes)
            results = write_batches(
                map(after_signing, signed) if after_signing else signed,
                commit,
                workers,
                lambda: not session.in_block and not session.database.engine,
                may_run_ahead=session.database.is_temporary,
            )
            with contextlib.closing(signed):
                for result in results:
                    self.counts = Counts(*map(operator.add, self.counts, result.counts))
                    yield from result.answers
                    for error in result.errors:
                        report_error(error, self._on_error)

    def run_to_end(self, batches: Iterator[Batch]) -> Counts:
        """Do all the work now."""
        deque(self.run(batches), maxlen=0)
        return self.counts

    @contextlib.contextmanager
    def _saying_what_was_committed(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            if not (self._session.in_block or self._session.database.is_temporary):
                with contextlib.suppress(AttributeError):
                    error.committed = sum(self.counts)  # type: ignore[attr-defined]
                if not isinstance(error, NeardexError):  # Ours put it in their own message.
                    error.add_note(committed_sentence(sum(self.counts)))
            raise


class ResultList:
    """Gathers one result for each document of a stream, or its error if it went to `on_error`."""

    def __init__(self, on_error: OnError | None) -> None:
        self._by_position: dict[int | None, object] = {}
        self._on_error = on_error
        self.on_error = self._skip if callable(on_error) else on_error
        """What to pass on in the place of the caller's `on_error`."""

    def _skip(self, error: NeardexError) -> None:
        self._by_position[error.position] = error
        report_error(error, self._on_error)

    def fill(self, results: Iterable[tuple[int, object]]) -> list[Any]:
        """Take each position with its result. An error that ends them is given the list so far."""
        try:
            self._by_position.update(results)
        except NeardexError as error:
            error.results = self._as_list()
            raise
        return self._as_list()

    def _as_list(self) -> list[Any]:
        without_gap = itertools.takewhile(self._by_position.__contains__, itertools.count())
        return [self._by_position[position] for position in without_gap]
