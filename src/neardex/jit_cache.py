"""Checksums for the files in which numba caches a kernel.

numba trusts those files. One that is cut short makes every run fail, and one with a changed byte
is run as machine code. So each gets a checksum when it is written, and is verified before use.
"""

import glob
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest


def remove_damaged_files(folder: str, function: Callable[..., Any]) -> None:
    """Delete each of a kernel's cache files that does not match its checksum, or has none.

    Raises:
        OSError: If such a file cannot be deleted.
    """
    for file in _cache_files(folder, function):
        with suppress(OSError):
            if _checksum_file(file).read_bytes() == _checksum(file):
                continue
        file.unlink(missing_ok=True)


def record_checksums(folder: str, function: Callable[..., Any]) -> None:
    """Record the checksums of a kernel's cache files, just after numba has written them."""
    for file in _cache_files(folder, function):
        with suppress(OSError):  # Without a checksum, the next run compiles the kernel again.
            checksum, target = _checksum(file), _checksum_file(file)
            target.unlink(missing_ok=True)  # In a shared folder, it may be another user's.
            target.write_bytes(checksum)


def _cache_files(folder: str, function: Callable[..., Any]) -> list[Path]:
    code = function.__code__
    name = f"{Path(code.co_filename).stem}.{function.__name__}-{code.co_firstlineno}"
    return list(Path(folder).glob(f"{glob.escape(name)}.*.nb[ic]"))


def _checksum_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.sum")


def _checksum(file: Path) -> bytes:
    return xxh3_64_hexdigest(file.read_bytes()).encode()
