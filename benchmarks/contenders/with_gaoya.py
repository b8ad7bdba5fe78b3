"""gaoya, which shingles in Rust and runs its bulk calls on every core."""

from gaoya.minhash import MinHashStringIndex

from benchmarks.contenders.base import BANDS, ROWS, THRESHOLD, Numbered


class Gaoya(Numbered):
    def __init__(self, unspaced: bool) -> None:
        super().__init__()
        self._index = MinHashStringIndex(
            hash_size=32,
            jaccard_threshold=THRESHOLD,
            num_bands=BANDS,
            band_size=ROWS,
            analyzer="char" if unspaced else "word",
            lowercase=True,
            ngram_range=(3, 3),
            id_container="smallvec",  # Its documentation's advice when duplicates are few.
        )

    def add_many(self, ids: list[str], texts: list[str]) -> None:
        self._index.par_bulk_insert_docs(list(self.number(ids)), texts)

    def add(self, document: tuple[str, str]) -> None:
        self._index.insert_document(self.number([document[0]])[0], document[1])

    def query(self, text: str) -> list[int]:
        return self._index.query(text)

    def query_many(self, texts: list[str]) -> list[list[int]]:
        return self._index.par_bulk_query(texts)
