"""What an index knows about the files that were read into it."""

from collections.abc import Iterator, Mapping

from neardex.ingest.stream import InputHistory
from neardex.store import blobs, documents
from neardex.store.session import Session
from neardex.store.transaction import Transaction


class StoredInputHistory(InputHistory):
    def __init__(self, session: Session) -> None:
        self._session = session

    def documents_with_prefix(self, prefix: str) -> Iterator[tuple[int, str, str]]:
        after, stop = prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)
        while True:
            page = self._session.read(documents.with_generated_ids, after, stop)
            if not page:
                return
            yield from page
            after = page[-1][1]

    def paths_named(self, file_name: str) -> list[str]:
        return self._session.read(blobs.load_note, f"file {file_name}") or []

    def save_paths(self, paths_by_name: Mapping[str, list[str]]) -> None:
        def save(transaction: Transaction) -> None:
            for file_name, paths in paths_by_name.items():
                blobs.save_note(transaction, f"file {file_name}", paths)
            transaction.save_state()

        self._session.write(save)
