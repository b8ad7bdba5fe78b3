"""Reading and writing gzip, bzip2, xz and zstd.

The compression of an input is detected from its first bytes. That of an output is chosen by its
suffix.
"""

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
    """Name the compression of a file that begins with `head`, or return None if it has none."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def split_suffixes(path: str) -> tuple[str, str | None]:
    """Return a path's format suffix, in lower case, and the compression that it names, if any.

    For example, `feed.CSV.gz` gives `(".csv", "gzip")`, and `feed.csv` gives `(".csv", None)`.
    """
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _SUFFIXES:
        return os.path.splitext(stem)[1], _SUFFIXES[suffix]
    return suffix, None


def open_compressed(compression: str, file: Any, mode: str) -> Any:
    """Wrap a binary file so that it is decompressed as it is read, or compressed as it is written.

    Closing the wrapper leaves `file` open.

    Raises:
        MissingExtraError: If the compression is zstd and its library is not installed.
    """
    if compression == "zstd":
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        return import_extra(f"{package}.zstd", "zstd compression", "zstd").open(file, mode)
    module = importlib.import_module(compression)
    if compression == "gzip":
        # With no name or time in the header, the same records always give the same bytes.
        return module.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    return module.open(file, mode)
