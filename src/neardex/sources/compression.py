"""gzip, bzip2, xz and zstd: known by their first bytes on input, and by suffix on output."""

import importlib
import os
import re
import sys
from typing import Any

from neardex.sources.extras import import_extra

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<lzma>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_SUFFIXES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}


def detect_compression(head: bytes) -> str | None:
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def split_suffixes(path: str) -> tuple[str, str | None]:
    """The suffix that tells a file's format, in lower case, and the compression named after it."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _SUFFIXES:
        return os.path.splitext(stem)[1], _SUFFIXES[suffix]
    return suffix, None


def open_compressed(compression: str, file: Any, mode: str) -> Any:
    """Wrap a binary file in a compression. Closing the wrapper leaves the file open."""
    if compression == "zstd":
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        return import_extra(f"{package}.zstd", "zstd compression", "zstd").open(file, mode)
    module = importlib.import_module(compression)
    if compression == "gzip":
        # With no name or time in the header, the same records always give the same bytes.
        return module.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    return module.open(file, mode)
