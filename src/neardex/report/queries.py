"""Keep queries in a temporary file, because thousands of long ones would fill the memory."""

from typing import NamedTuple

from neardex.ingest.disk_list import DiskList
from neardex.report.attribution import Attribution


class Query(NamedTuple):
    """A text that was checked, with what was found in it."""

    id: str
    metadata_json: str
    encoded_text: bytes
    attribution: Attribution


class SavedQuery(NamedTuple):
    """Where a query is in a `QueryFile`."""

    position: int


class QueryFile:
    """Saves queries in a temporary file that only this process can reach, and loads them again."""

    def __init__(self) -> None:
        self._queries: DiskList[Query] = DiskList()

    def save(self, query: Query) -> SavedQuery:
        self._queries.append(query)
        return SavedQuery(len(self._queries) - 1)

    def load(self, saved: SavedQuery) -> Query:
        return self._queries[saved.position]

    def close(self) -> None:
        self._queries.close()
