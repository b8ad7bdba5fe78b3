"""A folder that gets one output for each input file, under the same relative path."""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from neardex.errors import InvalidValueError
from neardex.permissions import permission_limit
from neardex.sources.compression import compression_of_file
from neardex.sources.files import file_id
from neardex.sources.formats import WHOLE_FILES
from neardex.sources.output import new_compressed_file
from neardex.sources.sinks import Sink, file_sink
from neardex.sources.types import RecordOrigin


class FolderLayout:
    """Says where each input file goes, which is its path below the sources' common folder."""

    def __init__(self, sources: Iterable[str]) -> None:
        paths = list(map(os.path.abspath, sources))
        self.source_folders = list(filter(os.path.isdir, paths))
        folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
        self._root = os.path.commonpath(folders or ["."])

    def target(self, path: str, folder: str) -> str:
        """Return the path in `folder` of the output for the input at `path`."""
        return os.path.join(folder, os.path.relpath(path, self._root))

    def check(self, paths: Iterable[str], folder: str, protected: Iterable[str]) -> None:
        """Refuse a folder in which an output would find no place, or replace a `protected` file.

        Raises:
            InvalidValueError: With the output that is at fault.
        """
        if not os.path.lexists(os.path.normpath(folder)):
            return
        # A link among a target's folders can lead anywhere, even back to the sources.
        taken = {name for path in protected for name in (file_id(path, None), _resolved(path))}
        for path in paths:
            target = self.target(path, folder)
            name = file_id(target, None)
            if name in taken:
                raise InvalidValueError(
                    f"The output for {path} would be {target}, which this command also reads or"
                    " writes. Name another folder."
                )
            if obstacle := _obstacle(target):
                raise InvalidValueError(
                    f"The output for {path} cannot be written, because {obstacle} is in the way."
                )
            taken.add(name)


class FolderOutput:
    """Writes each input's kept records to a file of its own, and copies the kept whole files.

    Only one output is open at a time, so the records must come file by file.
    """

    def __init__(self, layout: FolderLayout, folder: str) -> None:
        self._layout, self._folder = layout, folder
        self.dropped_files: list[str] = []
        self._open_output = ExitStack()
        self._sink: Sink | None = None
        self._current: str | None = None

    def __enter__(self) -> "FolderOutput":
        return self

    def __exit__(self, *error: Any) -> None:
        self._open_output.__exit__(*error)

    def write(self, origin: RecordOrigin, originals: Any, kept: list[bool]) -> None:
        """Write those of some records of one input that are flagged True."""
        path = origin.file
        if origin.layout is WHOLE_FILES:
            if kept[0]:
                self.copy(path)
            else:
                self.dropped_files.append(path)
            return
        if self._sink is None or path != self._current:
            self._open_output.close()
            sources = [path, *self._layout.source_folders]
            output = new_compressed_file(self._claim(path), compression_of_file(path), sources)
            file = self._open_output.enter_context(output)
            self._sink = self._open_output.enter_context(file_sink(origin.layout, file))
            self._current = path
        self._sink(originals, kept)

    def copy(self, path: str) -> None:
        """Copy an input as it is, but keep it as private as the folders around it did."""
        target = self._claim(path)
        shutil.copy2(path, target)
        limit = permission_limit(target, [path, *self._layout.source_folders])
        os.chmod(target, os.stat(path).st_mode & limit)

    def _claim(self, path: str) -> str:
        """Return the path of an input's output, and make the folders that lead to it."""
        target = self._layout.target(path, self._folder)
        # Only the file system knows which names are the same to it, as `a.csv` and `A.csv` may be.
        if os.path.lexists(target):
            raise InvalidValueError(
                f"{path} and another input would both be written as"
                f" {os.path.relpath(target, self._folder)}. Rename one of them."
            )
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return target


def _resolved(path: str) -> str:
    return file_id(os.path.realpath(path), None)


def _obstacle(target: str) -> str | None:
    """Return the folder that has a new file's name, or the file that has its folder's name."""
    if os.path.isdir(target) and not os.path.islink(target):
        return target
    folder = os.path.dirname(target)
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return None if os.path.isdir(folder) else folder
