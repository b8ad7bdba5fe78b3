"""Keep queries in a temporary file, because thousands of long ones would fill the memory."""

import os
import pickle
from typing import IO, NamedTuple

from neardex.report.attribution import Attribution


class Query(NamedTuple):
    """A text that was checked, with what was found in it."""

    id: str
    metadata_json: str
    encoded_text: bytes
    attribution: Attribution


class SavedQuery(NamedTuple):
    """Where a query is in a `QueryFile`."""

    offset: int


class QueryFile:
    """Saves queries in a temporary file that only this process can reach, and loads them again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def save(self, query: Query) -> SavedQuery:
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(query, self._file)
        return SavedQuery(offset)

    def load(self, saved: SavedQuery) -> Query:
        self._file.seek(saved.offset)
        query: Query = pickle.load(self._file)
        return query
