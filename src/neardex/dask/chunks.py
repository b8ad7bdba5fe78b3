"""A plain iterable, checked on the client and cut into chunks that are worth a task."""

from collections.abc import Iterator

from neardex import validation
from neardex.ingest import collect as intake
from neardex.ingest.collect import Batch, Documents, OnError

_MOST_DOCUMENTS = 2**15


class Chunks:
    """Lists of batches. An error ends them early and is held, for when they have been dealt with.

    With `prompt`, a pause in the source ends a chunk too.
    """

    def __init__(
        self, documents: Documents, on_error: OnError | None, most_bytes: int, prompt: bool
    ) -> None:
        items = validation.iterable("documents", documents, "(id, text) pairs")
        self._batches = intake.batches(items, on_error, queries=False)
        self._most_bytes, self._prompt = most_bytes, prompt
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[list[Batch]]:
        return self

    def __next__(self) -> list[Batch]:
        chunk, size, count = [], 0, 0
        try:
            for batch in self._batches:
                chunk.append(batch)
                size, count = size + sum(map(len, batch.texts)), count + len(batch.texts)
                paused = self._prompt and batch.urgent
                if paused or size >= self._most_bytes or count >= _MOST_DOCUMENTS:
                    break
        except Exception as error:
            self._failure = error
        if not chunk:
            raise StopIteration
        return chunk

    def raise_held(self) -> None:
        if self._failure:
            raise self._failure
