"""Lance, which keeps the texts in a dataset on disk, and a MinHash index beside them."""

import functools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import lance
import pyarrow as pa
from lance.indices import IndexConfig
from lance.query import MinHashQuery

from benchmarks.contenders.base import BANDS, ROWS, THRESHOLD, Contender

_LIMIT = 100  # Lance has no threshold, and lists the nearest of its candidates.
_CHARACTERS = {"base_tokenizer": "ngram", "min_ngram_length": 1, "max_ngram_length": 1}


class Lance(Contender):
    def __init__(self, scratch: Path, unspaced: bool = False) -> None:
        self._folder = tempfile.mkdtemp(dir=scratch)
        parameters = {"num_hashes": BANDS * ROWS, "num_bands": BANDS, "shingle_size": 3}
        if unspaced:
            parameters["tokenizer"] = _CHARACTERS
        # Given as keywords to `create_scalar_index`, these would be silently ignored.
        self._config = IndexConfig("minhashlsh", parameters)

    def add_many(self, ids: list[str], texts: list[str]) -> None:
        self._dataset = lance.write_dataset(pa.table({"id": ids, "text": texts}), self._folder)
        self._dataset.create_scalar_index("text", self._config)

    def add(self, document: tuple[str, str]) -> None:
        """Commit the row and leave the index as it is. Queries scan the rows that it lacks."""
        self._dataset.insert(pa.table({"id": [document[0]], "text": [document[1]]}))

    def query(self, text: str) -> list[int]:
        nearest = self._dataset.to_table(
            columns=["_distance"],
            with_row_id=True,
            nearest=MinHashQuery(text, "text"),
            limit=_LIMIT,
        ).to_pydict()
        rows = zip(nearest["_rowid"], nearest["_distance"], strict=True)
        return [row for row, distance in rows if 1 - distance >= THRESHOLD]

    def ids(self, answer: Sequence[int]) -> Iterable[str]:
        return map(self._id_of_row.__getitem__, answer)

    @functools.cached_property
    def _id_of_row(self) -> dict[int, str]:
        columns = self._dataset.to_table(columns=["id"], with_row_id=True).to_pydict()
        return dict(zip(columns["_rowid"], columns["id"], strict=True))
