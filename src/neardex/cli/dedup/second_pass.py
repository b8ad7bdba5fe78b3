"""Reading the sources again, for a deduplication that gives no verdict until it has seen them all.

The writer holds each record in memory until its verdict arrives, so it gets a pass of its own.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator

from neardex import SourceError, Verdict
from neardex.sources import Reading

_CHANGED = "The sources changed while they were being read. Run the command again."


class SecondPass:
    """Another reading of the same sources. Create it before the first one begins."""

    def __init__(self, first: Reading) -> None:
        self._first = first
        self.reading = first.again()
        self._versions = self._file_versions()

    def follow(self, verdicts: Iterable[Verdict]) -> Iterator[Verdict]:
        """Yield each verdict after advancing `reading` to the document that it is about.

        Raises:
            SourceError: If a file has changed, so that the verdicts may be about other records.
        """
        reading = self.reading
        documents = iter(reading)
        for verdict in verdicts:
            while reading.count <= verdict.position:
                if next(documents, None) is None:
                    raise SourceError(_CHANGED)
            yield verdict
        deque(documents, maxlen=0)  # The writer must also hear of any files without documents.
        if reading.count != self._first.count or self._file_versions() != self._versions:
            raise SourceError(_CHANGED)

    def _file_versions(self) -> list[tuple[int, int, int]]:
        statuses = map(os.stat, filter(os.path.isfile, self.reading.paths))
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
