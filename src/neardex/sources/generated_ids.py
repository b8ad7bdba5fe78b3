"""Keeping the ids that are made for records with none distinct.

Such an id is `name:number:digest`: the file's name, the record's line or row, and a hash of its
text. Files in different folders can have the same name, and so make the same id.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from neardex.sources.files import STDIN, InputFile, file_id
from neardex.sources.records import portable_path
from neardex.sources.types import RecordChunk

AFTER_NAME = re.compile(r":\d+:([0-9a-f]{12})(@.*)?", re.DOTALL)
"""What follows the file's name in a generated id. The first group is the digest."""


class GeneratedIds:
    """Finds and adjusts the generated ids of one reading, chunk by chunk."""

    def __init__(self, files: Iterable[InputFile], base: str | None) -> None:
        self._base = base
        # A pipe is never the same input twice, so only files take part.
        self._names = {
            file.path: portable_path(os.path.basename(file.path))
            for file in files
            if file.size and file.path != STDIN
        }
        counts = Counter(self._names.values())
        self.repeated_names = {name for name, count in counts.items() if count > 1}
        self._issued: defaultdict[str, set[int]] = defaultdict(set)

    def find(self, chunk: RecordChunk) -> tuple[str, list[int]]:
        """Return the name of a chunk's file, and the rows whose ids were generated."""
        name = self._names.get(chunk.origin.file, "")
        if not name or f"{name}:" not in "".join(chunk.ids):
            return name, []
        return name, [
            row
            for row, (id, number) in enumerate(zip(chunk.ids, chunk.numbers, strict=True))
            if id.startswith(f"{name}:{number}:") and AFTER_NAME.fullmatch(id, len(name))
        ]

    def make_distinct(self, chunk: RecordChunk) -> RecordChunk:
        """Add the folder to any id that a file of the same name has already used."""
        if self._names.get(chunk.origin.file) not in self.repeated_names:
            return chunk
        name, rows = self.find(chunk)
        ids, issued = list(chunk.ids), self._issued[name]
        for row in rows:
            if hash_text(ids[row]) in issued:
                ids[row] = self.with_folder(ids[row], chunk)
            issued.add(hash_text(ids[row]))
        return chunk._replace(ids=ids)

    def with_folder(self, id: str, chunk: RecordChunk) -> str:
        return f"{id}@{os.path.dirname(file_id(chunk.origin.file, self._base)) or '.'}"


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))
