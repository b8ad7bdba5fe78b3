"""Deduplicating a pipe that may never end against an index."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from neardex import Index, NeardexError, Outcome, Verdict
from neardex.ingest.stream import RecordSource
from neardex.sources import Reading

_STREAM_RECORDS_PER_COMMIT = 8192


def dedup_pipe(
    index: Index,
    reading: Reading,
    write: Callable[[Iterable[Verdict]], None],
    on_error: Callable[[NeardexError], None] | None,
    **keywords: Any,
) -> None:
    """Deduplicate a pipe that may never end, committing each part once it has been written out."""
    start = next_start = 0

    def locate(error: NeardexError) -> NeardexError:
        error.position = None if error.position is None else start + error.position
        return error

    def skip(error: NeardexError) -> None:
        assert on_error is not None
        on_error(locate(error))

    def in_stream(verdict: Verdict) -> Verdict:
        """Count positions from the start of the pipe, and drop what was stored before this part."""
        outcome = Outcome.DROPPED if verdict.outcome == "unchanged" else verdict.outcome
        return verdict._replace(position=start + verdict.position, outcome=outcome)

    def as_source(records: Iterator[Any]) -> RecordSource:
        return RecordSource(lambda history: records)

    for burst in reading.bursts():
        start = next_start
        for first in burst:
            part = as_source(chain([first], islice(burst, _STREAM_RECORDS_PER_COMMIT - 1)))
            try:
                with index.transaction():
                    write(map(in_stream, index.dedup(part, on_error=on_error and skip, **keywords)))
            except NeardexError as error:
                raise locate(error) from None
            start += _STREAM_RECORDS_PER_COMMIT
        next_start = reading.count
