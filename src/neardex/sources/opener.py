"""Opening the inputs of a reading, and telling whether they are the same as in an earlier run."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from xxhash import xxh3_128

from neardex.sources.files import STDIN, InputFile, is_live_database
from neardex.sources.formats import DATABASE
from neardex.sources.types import FileReadError


class InputOpener:
    def __init__(self) -> None:
        self._copies: dict[str, Any] = {}

    def save_pipes(self, files: Iterable[InputFile]) -> None:
        """Save the inputs that can be read only once in temporary files. Do it before reading."""
        for file in files:
            if (file.path == STDIN or file.size is None) and file.path not in self._copies:
                self._save_copy(file)

    def duplicate(self) -> "InputOpener":
        """Return an opener for a pass that comes before this one's, over the same saved pipes."""
        opener = InputOpener()
        for path, copy in self._copies.items():
            opener._copies[path] = os.fdopen(os.dup(copy.fileno()), "rb")
        return opener

    def open(self, file: InputFile) -> AbstractContextManager[Any]:
        """Return a context manager that gives the input as a binary file."""
        if copy := self._copies.pop(file.path, None):
            copy.seek(0)
            return copy  # type: ignore[no-any-return]
        if file.path == STDIN:
            return nullcontext(sys.stdin.buffer)
        if is_live_database(file):
            raise FileReadError(DATABASE)
        return open(file.path, "rb")

    def digest(self, files: Iterable[InputFile]) -> str:
        """Hash the names and contents of the inputs. A pipe is saved, to be read again later."""
        whole = xxh3_128()
        for file in files:
            self.save_pipes([file])
            if copy := self._copies.get(file.path):
                copy.seek(0)
                content = _hash_content(copy)
            else:
                content = b""
                # A file that cannot be opened is reported when its turn comes to be read.
                with suppress(OSError, FileReadError), self.open(file) as opened:
                    content = os.fsencode(os.path.basename(file.path)) + _hash_content(opened)
            whole.update(content)
        return whole.hexdigest()

    def _save_copy(self, file: InputFile) -> None:
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (It is closed after it has been read.)
        with self.open(file) as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        self._copies[file.path] = copy


def _hash_content(file: Any) -> bytes:
    hashed = xxh3_128()
    while chunk := file.read(2**20):
        hashed.update(chunk)
    return hashed.digest()
