"""A list that is kept in a temporary file."""

import os
import pickle
import tempfile
from typing import Generic, TypeVar

_T = TypeVar("_T")


class DiskList(Generic[_T]):
    """A list that can only be appended to, whose items are pickled into a temporary file.

    The file has no name. No other program can open it to change what will be unpickled, and it
    disappears however the process ends.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="neardex-")  # noqa: SIM115
        self._offsets: list[int] = []

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, i: int) -> _T:
        self._file.seek(self._offsets[i])
        item: _T = pickle.load(self._file)
        return item

    def append(self, item: _T) -> None:
        self._offsets.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def close(self) -> None:
        self._file.close()
