"""Building throwaway indexes, from Python and from the command line."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import processes, timing
from neardex import Index


@contextlib.contextmanager
def fresh_path(scratch: Path, name: str = "index.db") -> Iterator[Path]:
    """A path with nothing at it. What is put there, or beside it, is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield Path(folder, name)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def build(path: Path, documents: Iterable[Any], **settings: Any) -> Path:
    with Index(path, **settings) as index:
        index.add_many(documents)
    return path


def add_many_seconds(scratch: Path, documents: Iterable[Any], **settings: Any) -> float:
    with fresh_path(scratch) as path, Index(path, **settings) as index:
        return timing.seconds(index.add_many, documents)


def add_command(scratch: Path, *arguments: object) -> processes.Cost:
    with fresh_path(scratch) as path:
        return processes.neardex("add", path, *arguments)
