"""Recognising the records with no id that an index already has from a file of some name."""

import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from neardex import metadata
from neardex.errors import NeardexError
from neardex.ingest.stream import InputHistory
from neardex.sources.files import file_id, path_from_id
from neardex.sources.generated_ids import AFTER_NAME, GeneratedIds, hash_text
from neardex.sources.types import RecordChunk


class StoredIds:
    """Replaces the generated ids of one reading with those that its records are stored under."""

    def __init__(self, generated: GeneratedIds, history: InputHistory, base: str | None) -> None:
        self._generated, self._history, self._base = generated, history, base
        self._stored: dict[str, _RecordTable] = {}
        self._paths_to_save: dict[str, list[str]] = {}

    def finish(self) -> None:
        """Have the index remember which files these records came from."""
        if self._paths_to_save:
            self._history.save_paths(self._paths_to_save)

    def reuse(self, chunk: RecordChunk) -> RecordChunk:
        """Give each record that the index already has the id that it is stored under.

        A record is recognised by its text and its metadata. If only its text is stored, it is the
        same record with changed metadata, provided that no other file has this name, and that it
        is on the same line or most of the records around it are stored too.
        """
        name, rows = self._generated.find(chunk)
        if not rows:
            return chunk
        stored = self._stored_records(name, chunk.origin.file)
        if not stored:
            return chunk
        ids, fields = list(chunk.ids), list(map(_metadata_hash, chunk.metadata))
        in_place = stored.claim_unmoved([ids[row] for row in rows], [fields[row] for row in rows])
        digests = {
            row: _digest_in(ids[row], name)
            for row, done in zip(rows, in_place, strict=True)
            if not done
        }
        known = sum(in_place) + sum(map(stored.has_text, digests.values()))
        mostly_stored = 2 * known > min(len(rows), len(stored))

        unmatched = []
        for row, digest in digests.items():
            if found := stored.claim_same(digest, fields[row]):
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
                ids[row] = self._generated.with_folder(ids[row], chunk)
            ids[row] = found or ids[row]
        return chunk._replace(ids=ids)

    def _stored_records(self, name: str, path: str) -> "_RecordTable":
        """Load what the index has under a file name, before this run adds to it."""
        if name not in self._stored:
            self._stored = {
                n: each for n, each in self._stored.items() if n in self._generated.repeated_names
            }
            this_file, known = file_id(path, self._base), self._history.paths_named(name)
            others = [each for each in known if self._is_another_file(each, path)]
            if this_file not in known:
                # One other path is enough to show a later run that the name is shared.
                self._paths_to_save[name] = [this_file, *others[:1]]
            name_is_shared = bool(others) or name in self._generated.repeated_names
            self._stored[name] = _RecordTable(name, self._history, name_is_shared)
        return self._stored[name]

    def _is_another_file(self, stored_path: str, path: str) -> bool:
        with suppress(OSError):
            return not os.path.samefile(path_from_id(stored_path, self._base), path)
        return False


class _RecordTable:
    """The stored records of one file name. Each can be claimed by one record that is being read.

    A file may have millions, so they are held in sorted arrays, at about 70 bytes each.
    """

    def __init__(self, name: str, history: InputHistory, name_is_shared: bool) -> None:
        self.name_is_shared = name_is_shared
        numbers, texts, fields, id_hashes = (array("Q") for _ in range(4))
        self._id_bytes, self._id_ends = bytearray(), array("Q", [0])
        for number, id, as_json in history.documents_with_prefix(f"{name}:"):
            if parts := AFTER_NAME.fullmatch(id, len(name)):
                numbers.append(number)
                texts.append(int(parts[1], 16))
                fields.append(hash_text(as_json))
                id_hashes.append(hash_text(id))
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
        return bool(_equal_range(self._id_hashes, hash_text(id)))

    def claim_unmoved(self, ids: list[str], metadata_hashes: list[int]) -> list[bool]:
        """Claim the records that are stored just as they are, and say which those were."""
        hashes = np.fromiter(map(hash_text, ids), np.uint64, len(ids))
        found = np.asarray(self._id_hashes).searchsorted(hashes).clip(max=len(self) - 1)
        slots, claimed = (
            np.asarray(self._slots_by_id)[found],
            np.frombuffer(self._claimed, np.bool_),
        )
        is_same = (np.asarray(self._id_hashes)[found] == hashes) & ~claimed[slots]
        is_same &= np.asarray(self._fields)[slots] == np.array(metadata_hashes, np.uint64)
        claimed[slots[is_same]] = True
        return list(is_same.tolist())

    def claim_same(self, digest: int, metadata_hash: int) -> str | None:
        same_text = _equal_range(self._texts, digest)
        return self._claim(_equal_range(self._fields, metadata_hash, same_text))

    def claim_text(self, digest: int) -> str | None:
        return self._claim(_equal_range(self._texts, digest))

    def claim_id(self, id: str) -> str | None:
        for found in _equal_range(self._id_hashes, hash_text(id)):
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


def _digest_in(id: str, name: str) -> int:
    start = id.index(":", len(name) + 1) + 1
    return int(id[start : start + 12], 16)


def _metadata_hash(fields: object) -> int:
    try:
        return hash_text(metadata.encode(fields))
    except NeardexError:
        return 0  # The index will refuse this record, and say why.
