"""Outputs that appear whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from neardex.errors import InvalidValueError
from neardex.sources.compression import open_compressed, split_suffixes

STDOUT = "-"


def is_device(path: str) -> bool:
    """Whether `path` is something like /dev/null or a named pipe, to be written in place."""
    if path in (STDOUT, "/dev/stdout"):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def refuse_existing(path: str) -> None:
    if os.path.isfile(path) or (os.path.isdir(path) and os.listdir(path)):
        raise InvalidValueError(f"{path} already exists. Pass --force to overwrite it.")


@contextmanager
def new_file(path: str) -> Iterator[Any]:
    """A binary file, compressed as its suffix says, that takes its name only on success."""
    if path in (STDOUT, "/dev/stdout"):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with ExitStack() as stack:
        target = path if is_device(path) else stack.enter_context(_draft_file(path))
        file = stack.enter_context(open(target, "wb"))
        compression = split_suffixes(path)[1]
        yield stack.enter_context(open_compressed(compression, file, "wb")) if compression else file


@contextmanager
def new_folder(path: str) -> Iterator[str]:
    """A folder whose files move to `path` on success. Other files that are there stay."""
    path = os.path.realpath(path)
    draft = _draft_name(path)
    os.mkdir(draft)
    try:
        yield draft
        if os.path.exists(path):
            shutil.copytree(draft, path, copy_function=_move, dirs_exist_ok=True)
        else:
            os.rename(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move(source: str, target: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(target)  # Were it a link, a move between disks would write through it.
    shutil.move(source, target)


@contextmanager
def _draft_file(path: str) -> Iterator[str]:
    path = os.path.realpath(path)
    draft = _draft_name(path)
    try:
        yield draft
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _draft_name(path: str) -> str:
    # Hidden, so that one left by a killed process is not read as part of its folder.
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.part")
