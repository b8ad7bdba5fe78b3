"""What an index knows about the files that were read into it."""

import functools
from collections.abc import Iterator, Mapping

from neardex.ingest.stream import InputHistory
from neardex.store import generated_ids, notes
from neardex.store.session import Session


class StoredInputHistory(InputHistory):
    def __init__(self, session: Session) -> None:
        self._session = session

    def documents_with_prefix(self, prefix: str) -> Iterator[tuple[int, str, str]]:
        after, stop = prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)
        while True:
            page = self._session.run_read(
                functools.partial(generated_ids.labels_in_range, after=after, stop=stop)
            )
            if not page:
                return
            yield from page
            after = page[-1][1]

    def paths_named(self, file_name: str) -> list[str]:
        key = f"file {file_name}"
        return self._session.run_read(lambda transaction: notes.load(transaction, key)) or []

    def save_paths(self, paths_by_name: Mapping[str, list[str]]) -> None:
        with self._session.write() as transaction:
            for file_name, paths in paths_by_name.items():
                notes.save(transaction, f"file {file_name}", paths)
