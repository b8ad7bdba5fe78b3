"""A list that is kept in a temporary file."""

import os
import pickle
from array import array
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from neardex.outputs import temporary_file

_T = TypeVar("_T")


class DiskList(Generic[_T]):
    """A list that can only be appended to, whose items are pickled into a temporary file.

    The file has no name. No other program can open it to change what will be unpickled, and it
    disappears however the process ends.
    """

    def __init__(self) -> None:
        self._file = temporary_file()
        self._offsets, self._flushed_size = array("q", [0]), 0

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, i: int) -> _T:
        start, end = self._offsets[i : i + 2]
        item: _T = pickle.loads(self._read(start, end - start))
        return item

    def __iter__(self) -> Iterator[_T]:
        return map(self.__getitem__, range(len(self)))

    def _read(self, start: int, size: int) -> bytes:
        if start >= self._flushed_size:
            self._file.flush()
            self._flushed_size = self._offsets[-1]
        if hasattr(os, "pread"):  # It takes one system call, and fills no buffer for a small item.
            return os.pread(self._file.fileno(), size, start)
        self._file.seek(start)
        content = self._file.read(size)
        self._file.seek(self._offsets[-1])
        return content

    def append(self, item: _T) -> None:
        size = self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        self._offsets.append(self._offsets[-1] + size)

    def extend(self, items: Iterable[_T]) -> None:
        for item in items:
            self.append(item)

    def close(self) -> None:
        self._file.close()
