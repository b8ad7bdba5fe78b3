"""Recognizing what an index already has: records with no id, and files that moved or are gone."""

import os
import posixpath
import re
import stat
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec
from xxhash import xxh3_64_intdigest

from neardex.errors import SourceError
from neardex.ingest.stream import InputHistory
from neardex.sources.files import InputFile, file_id, is_whole_file, matches_globs, path_from_id
from neardex.sources.options import ReadOptions
from neardex.sources.records import DocumentTuple, RecordChunk

if TYPE_CHECKING:
    from neardex.index import Index

AFTER_NAME = re.compile(r":\d+:([0-9a-f]{12})(@.*)?", re.DOTALL)
"""What follows the file's name in a generated id. The first group is the digest of the text."""

_SAMPLED_FILES = 32


class GeneratedIds:
    """Adjusts the ids that are made for the records of files, which are `name:number:digest`.

    A record that is stored already, with the same file name, text and metadata, gets its stored id.
    Any other record keeps its own id, with an ending if another record has that.
    """

    def __init__(
        self, files: Iterable[InputFile], base: str | None, history: InputHistory | None
    ) -> None:
        self._base, self._history = base, history
        # A pipe is never the same input twice, so only files take part.
        self._name_counts = Counter(os.path.basename(f.path) for f in files if not f.is_pipe)
        self._known: dict[str, tuple[_StoredRecords | None, set[int]]] = {}

    def adjust(self, chunk: RecordChunk | None) -> RecordChunk | None:
        if not chunk or not self._name_counts[name := os.path.basename(chunk.origin.file)]:
            return chunk
        is_shared = self._name_counts[name] > 1
        if not chunk.rows_without_id or not (is_shared or self._history):
            return chunk
        if name not in self._known:
            if self._known and self._name_counts[next(reversed(self._known))] == 1:
                self._known.popitem()  # No other file has the name that was read last.
            stored = self._history and _StoredRecords(chunk.file_name, self._history)
            self._known[name] = stored or None, set()
        stored, issued = self._known[name]
        for row in chunk.rows_without_id if stored or is_shared else ():
            id = own_id = chunk.ids[row]
            if not (stored and (id := stored.claim(own_id, chunk.metadata[row]))):
                id, count = own_id, 1
                if _hash(id) in issued:
                    id += f"@{os.path.dirname(file_id(chunk.origin.file, self._base)) or '.'}"
                while _hash(id) in issued or (stored and stored.has_id(id)):
                    id = f"{own_id}@{(count := count + 1)}"
                if is_shared:
                    issued.add(_hash(id))
            chunk.ids[row] = id
        return chunk


class _StoredRecords:
    """The stored records of one file name, each of which can be claimed once.

    A file may have millions, so they are held in sorted arrays of hashes.
    """

    def __init__(self, name: str, history: InputHistory) -> None:
        import numpy as np  # Plain reading needs neither of these.

        from neardex import metadata

        numbers, keys, id_hashes = array("Q"), array("Q"), array("Q")
        self._name, self._ids, self._id_ends = name, bytearray(), array("Q", [0])
        for number, id, as_json in history(f"{name}:"):
            if AFTER_NAME.fullmatch(id, len(name)):
                numbers.append(number)
                keys.append(self._key(id, metadata.decode(as_json)))
                id_hashes.append(_hash(id))
                self._ids += id.encode()
                self._id_ends.append(len(self._ids))
        # Records that are alike are claimed in the order in which they were added.
        order = np.lexsort((np.asarray(numbers), np.asarray(keys)))
        self._order, self._keys = order.data, np.asarray(keys)[order].data
        self._id_hashes, self._claims = np.sort(id_hashes).data, array("I", [0]) * (len(keys) + 1)

    def __len__(self) -> int:
        return len(self._keys)

    def has_id(self, id: str) -> bool:
        at = bisect_left(self._id_hashes, hashed := _hash(id))
        return at < len(self) and self._id_hashes[at] == hashed

    def claim(self, id: str, fields: Any) -> str:
        """Return the id of an unclaimed record with this text and metadata, or an empty string."""
        with suppress(ValueError, RecursionError):  # The index will refuse such metadata.
            first = bisect_left(self._keys, key := self._key(id, fields))
            if (at := first + self._claims[first]) < len(self) and self._keys[at] == key:
                self._claims[first] += 1
                which = self._order[at]
                return self._ids[self._id_ends[which] : self._id_ends[which + 1]].decode()
        return ""

    def _key(self, id: str, fields: Any) -> int:
        start = id.index(":", len(self._name) + 1) + 1
        as_json = msgspec.json.encode(fields or {}, order="sorted")
        return xxh3_64_intdigest(as_json, int(id[start : start + 12], 16))


def _hash(id: str) -> int:
    return xxh3_64_intdigest(id.encode("utf-8", "surrogatepass"))


def find_deleted_files(
    index: "Index[Any]", folder: str, options: ReadOptions, moved: set[str], force: bool
) -> list[str]:
    """Return the ids of the stored whole files that are no longer in a folder.

    Unless `force` is set, this raises if most of its files are missing and have not just `moved`.
    """
    prefix, stored, deleted = os.path.join(os.path.realpath(folder), ""), 0, []
    for id in index:
        with suppress(ValueError):  # The id cannot be a path.
            path = path_from_id(id, options.base)
            if path.startswith(prefix) and matches_globs(path.removeprefix(prefix), options.globs):
                if not _is_missing(path):
                    stored += 1
                # A record's id can look like a path too, so only the metadata shows it is a file.
                elif (found := index.get(id)) and is_whole_file(found.metadata):
                    deleted.append(id)
    lost, stored = len(set(deleted) - moved), stored + len(deleted)
    if not force and lost > 1 and 2 * lost > stored:
        raise SourceError(
            f"{lost:,} of the {stored:,} files that the index has from {folder} are missing,"
            " which is how a disk looks when it is not mounted. Nothing was removed. If they"
            " really are deleted, pass --force (in Python, force=True)."
        )
    return deleted


def find_moved_files(
    index: "Index[Any]",
    files: Sequence[InputFile],
    read_file: Callable[[InputFile], Iterable[DocumentTuple]],
    base: str | None,
) -> list[str]:
    """Return the ids under which some of these whole files were stored before they moved.

    A file has moved if it is not stored, but matches a stored file of the same name that no longer
    exists. Telling that means reading it, so a sample is tried first, and must show two such files.
    """
    key = index.settings.partition_by

    def is_new(file: InputFile) -> bool:
        with suppress(ValueError):  # The path cannot be an id, which adding the file will report.
            return index.get(file_id(file.path, base)) is None
        return False

    def old_ids(some_files: Iterable[InputFile]) -> list[str]:
        found: dict[str, None] = {}
        for id, text, fields in chain.from_iterable(map(read_file, filter(is_new, some_files))):
            where = None if key is None else {key: {"eq": (fields or {}).get(key)}}
            for match in index.query(text, where=where):
                is_like = posixpath.basename(match.id) == posixpath.basename(id)
                is_like = is_like and is_whole_file(match.metadata) and match.id not in found
                if is_like and _is_missing(path_from_id(match.id, base)):
                    found[match.id] = None
                    break
        return list(found)

    sample = files[:: len(files) // _SAMPLED_FILES + 1]
    return old_ids(files) if len(index) and len(old_ids(sample)) > 1 else []


def _is_missing(path: str) -> bool:
    """A file that has been replaced by a folder of the same name is missing too."""
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (OSError, ValueError) as error:  # A file that cannot be checked may still exist.
        return isinstance(error, FileNotFoundError | NotADirectoryError)
