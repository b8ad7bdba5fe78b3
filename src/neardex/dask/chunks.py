"""Reading a plain iterable on the client, in chunks that are large enough to be worth a task."""

from collections.abc import Iterator

from neardex.ingest.batch import Batch
from neardex.text import encoding

_MAX_DOCUMENTS = 2**15


class ChunkReader:
    """An iterator of chunks, each of which is a list of checked batches.

    An error in the source ends the iteration instead of being raised, so that the caller can finish
    with the documents before it. The caller must then call `raise_if_failed`.

    A chunk ends once it has `max_bytes` of text. With `end_at_flush`, it also ends when the source
    pauses.
    """

    def __init__(self, batches: Iterator[Batch], max_bytes: int, *, end_at_flush: bool) -> None:
        self._batches = batches
        self._max_bytes, self._end_at_flush = max_bytes, end_at_flush
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[list[Batch]]:
        return self

    def __next__(self) -> list[Batch]:
        chunk, size_bytes, count = [], 0, 0
        try:
            for batch in self._batches:
                chunk.append(batch)
                size_bytes += encoding.total_bytes(batch.texts)
                count += len(batch)
                paused = self._end_at_flush and batch.flush
                if paused or size_bytes >= self._max_bytes or count >= _MAX_DOCUMENTS:
                    break
        except Exception as error:
            self._error = error
        if not chunk:
            raise StopIteration
        return chunk

    def raise_if_failed(self) -> None:
        """Raise the error that ended the iteration, if there was one."""
        if self._error:
            raise self._error
