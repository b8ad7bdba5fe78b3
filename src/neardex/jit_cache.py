"""Names and checksums for the files in which numba caches a kernel.

numba trusts those files. One that is cut short makes every run fail, and one with a changed byte
is run as machine code. So each gets a checksum when it is written, and is verified before use.
"""

import glob
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest


def name_after_sources(kernel: Callable[..., Any], helpers: Iterable[Callable[..., Any]]) -> None:
    """Put a hash of the files of a kernel's imported helpers into the name of its cache files.

    numba takes that name from `__qualname__`, and itself watches only the kernel's own file.

    Raises:
        OSError: If one of the files cannot be read.
    """
    helper_ids, files, pending = set(map(id, helpers)), set(), [kernel]
    while pending:
        function = pending.pop()
        if (file := function.__code__.co_filename) not in files:
            files.add(file)
            pending += [each for each in function.__globals__.values() if id(each) in helper_ids]
    if others := sorted(files - {kernel.__code__.co_filename}):
        digest = xxh3_64_hexdigest(b"".join(Path(file).read_bytes() for file in others))
        kernel.__qualname__ = f"{kernel.__name__}_{digest}"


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
    name = f"{Path(code.co_filename).stem}.{function.__qualname__}-{code.co_firstlineno}"
    return list(Path(folder).glob(f"{glob.escape(name)}.*.nb[ic]"))


def _checksum_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.sum")


def _checksum(file: Path) -> bytes:
    return xxh3_64_hexdigest(file.read_bytes()).encode()
