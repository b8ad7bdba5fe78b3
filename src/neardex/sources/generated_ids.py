"""Keeping the ids that are made for records with none distinct, and the same from run to run.

Such an id is `name:number:digest`: the file's name, the record's line or row, and a hash of its
text. That leaves two things to handle here. Files in different folders can have the same name, and
a record can move to another line between one run and the next.
"""

import os
import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from xxhash import xxh3_64_intdigest

from neardex.errors import NeardexError
from neardex.ingest.stream import InputHistory
from neardex.sources.files import InputFile, file_id, path_from_id
from neardex.sources.records import portable_path
from neardex.sources.types import RecordChunk

_AFTER_NAME = re.compile(r":\d+:([0-9a-f]{12})(@.*)?", re.DOTALL)


class GeneratedIds:
    """Adjusts the generated ids of one reading, chunk by chunk."""

    def __init__(self, files: Iterable[InputFile], base: str | None) -> None:
        self._base = base
        # A pipe is never the same input twice, so only files take part.
        self._names = {f.path: _file_name(f.path) for f in files if f.name == f.path and f.size}
        counts = Counter(self._names.values())
        self._repeated_names = {name for name, count in counts.items() if count > 1}
        self._issued: defaultdict[str, set[int]] = defaultdict(set)
        self._stored: dict[str, _StoredRecords] = {}
        self.paths_to_save: dict[str, list[str]] = {}
        """For each file name, the paths that the index should remember having read."""

    def make_distinct(self, chunk: RecordChunk) -> RecordChunk:
        """Add the folder to any id that a file of the same name has already used."""
        name = self._names.get(chunk.origin.file)
        if name is None or name not in self._repeated_names:
            return chunk
        ids, issued = list(chunk.ids), self._issued[name]
        for row in _generated_rows(chunk, name):
            if _hash(ids[row]) in issued:
                ids[row] = self._with_folder(ids[row], chunk)
            issued.add(_hash(ids[row]))
        return chunk._replace(ids=ids)

    def reuse_stored(self, chunk: RecordChunk, history: InputHistory) -> RecordChunk:
        """Give each record that the index already has the id that it is stored under.

        A record is recognised by its text and its metadata. If only its text is stored, it is the
        same record with changed metadata, provided that no other file has this name, and that it
        is on the same line or most of the records around it are stored too.
        """
        name = self._names.get(chunk.origin.file)
        rows = _generated_rows(chunk, name) if name else []
        if not (name and rows):
            return chunk
        stored = self._stored_records(name, chunk.origin.file, history)
        if not stored:
            return chunk
        ids, digests = list(chunk.ids), {row: _digest_in(chunk.ids[row], name) for row in rows}
        known = sum(map(stored.has_text, digests.values()))
        mostly_stored = 2 * known > min(len(rows), len(stored))

        unmatched = []
        for row in rows:
            if found := stored.claim_same(digests[row], _metadata_hash(chunk.metadata[row])):
                ids[row] = found
            else:
                unmatched.append(row)
        for row in unmatched:
            found = None
            if not stored.name_is_shared:
                found = stored.claim_id(ids[row])
                if not found and mostly_stored:
                    found = stored.claim_text(digests[row])
            while not found and stored.has_id(ids[row]):
                ids[row] = self._with_folder(ids[row], chunk)
            ids[row] = found or ids[row]
        return chunk._replace(ids=ids)

    def _stored_records(self, name: str, path: str, history: InputHistory) -> "_StoredRecords":
        """Load what the index has under a file name, before this run adds to it."""
        if name not in self._stored:
            self._stored = {
                n: each for n, each in self._stored.items() if n in self._repeated_names
            }
            this_file, known = file_id(path, self._base), history.paths_named(name)
            others = [each for each in known if self._is_another_file(each, path)]
            if this_file not in known:
                # One other path is enough to show a later run that the name is shared.
                self.paths_to_save[name] = [this_file, *others[:1]]
            name_is_shared = bool(others) or name in self._repeated_names
            self._stored[name] = _StoredRecords(name, history, name_is_shared)
        return self._stored[name]

    def _is_another_file(self, stored_path: str, path: str) -> bool:
        with suppress(OSError):
            return not os.path.samefile(path_from_id(stored_path, self._base), path)
        return False

    def _with_folder(self, id: str, chunk: RecordChunk) -> str:
        return f"{id}@{os.path.dirname(file_id(chunk.origin.file, self._base)) or '.'}"


class _StoredRecords:
    """The stored records of one file name. Each can be claimed by one record that is being read.

    A file may have millions, so they are held in sorted arrays, at about 70 bytes each.
    """

    def __init__(self, name: str, history: InputHistory, name_is_shared: bool) -> None:
        import numpy as np

        self.name_is_shared = name_is_shared
        numbers, texts, fields, id_hashes = (array("Q") for _ in range(4))
        self._id_bytes, self._id_ends = bytearray(), array("Q", [0])
        for number, id, as_json in history.documents_with_prefix(f"{name}:"):
            if parts := _AFTER_NAME.fullmatch(id, len(name)):
                numbers.append(number)
                texts.append(int(parts[1], 16))
                fields.append(_hash(as_json))
                id_hashes.append(_hash(id))
                self._id_bytes += id.encode()
                self._id_ends.append(len(self._id_bytes))

        # A record's *slot* is its index when sorted by text, by metadata, and by when it was added.
        order = np.lexsort((np.asarray(numbers), np.asarray(fields), np.asarray(texts)))
        self._id_of_slot = order.data
        self._texts, self._fields = np.asarray(texts)[order].data, np.asarray(fields)[order].data
        slots_by_id = np.asarray(id_hashes)[order].argsort()
        self._slots_by_id = slots_by_id.data
        self._id_hashes = np.asarray(id_hashes)[order][slots_by_id].data
        self._claimed = bytearray(len(order))

    def __len__(self) -> int:
        return len(self._claimed)

    def has_text(self, digest: int) -> bool:
        return bool(_equal_range(self._texts, digest))

    def has_id(self, id: str) -> bool:
        return bool(_equal_range(self._id_hashes, _hash(id)))

    def claim_same(self, digest: int, metadata_hash: int) -> str | None:
        same_text = _equal_range(self._texts, digest)
        return self._claim(_equal_range(self._fields, metadata_hash, same_text))

    def claim_text(self, digest: int) -> str | None:
        return self._claim(_equal_range(self._texts, digest))

    def claim_id(self, id: str) -> str | None:
        for found in _equal_range(self._id_hashes, _hash(id)):
            return self._claim(range(self._slots_by_id[found], self._slots_by_id[found] + 1))
        return None

    def _claim(self, slots: range) -> str | None:
        """Claim the first free record among `slots`, and return its id."""
        slot = self._claimed.find(0, slots.start, slots.stop)
        if slot < 0:
            return None
        self._claimed[slot], which = 1, self._id_of_slot[slot]
        return self._id_bytes[self._id_ends[which] : self._id_ends[which + 1]].decode()


def _equal_range(values: Sequence[int], value: int, within: range | None = None) -> range:
    """Return the indexes at which sorted `values` equal `value`."""
    start, stop = (0, len(values)) if within is None else (within.start, within.stop)
    start = bisect_left(values, value, start, stop)
    if start + 1 < stop and values[start + 1] == value:
        return range(start, bisect_right(values, value, start, stop))
    return range(start, start + (start < stop and values[start] == value))


def _file_name(path: str) -> str:
    return portable_path(os.path.basename(path))


def _generated_rows(chunk: RecordChunk, name: str) -> list[int]:
    start = f"{name}:"
    if start not in "".join(chunk.ids):
        return []
    return [
        row
        for row, id in enumerate(chunk.ids)
        if id.startswith(f"{start}{chunk.numbers[row]}:") and _AFTER_NAME.fullmatch(id, len(name))
    ]


def _digest_in(id: str, name: str) -> int:
    start = id.index(":", len(name) + 1) + 1
    return int(id[start : start + 12], 16)


def _metadata_hash(fields: object) -> int:
    from neardex import metadata

    try:
        return _hash(metadata.encode(fields))
    except NeardexError:
        return 0  # The index will refuse this record, and say why.


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))
