"""Reading and writing gzip, bzip2, xz and zstd.

The compression of an input is detected from its first bytes. That of an output is chosen by its
suffix.
"""

import importlib
import os
import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any

from neardex.sources.extras import import_extra, translate_errors

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<lzma>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_MAGIC_BYTES = 10
_SUFFIXES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}


def detect_compression(head: bytes) -> str | None:
    """Name the compression of a file that begins with `head`, or return None if it has none."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def compression_of_file(path: str) -> str | None:
    """Name the compression of the file at `path`, whatever its suffix says."""
    with open(path, "rb") as file:
        return detect_compression(file.read(_MAGIC_BYTES))


def split_suffixes(path: str) -> tuple[str, str | None]:
    """Return a path's format suffix, in lower case, and the compression that it names, if any.

    For example, `feed.CSV.gz` gives `(".csv", "gzip")`, and `feed.csv` gives `(".csv", None)`.
    """
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _SUFFIXES:
        return os.path.splitext(stem)[1], _SUFFIXES[suffix]
    return suffix, None


def decompress(compression: str, chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Yield the content of every compressed stream in a file, at most `size` bytes at a time.

    Python's `bz2.open` and `lzma.open` are not used, because they take damage at the start of a
    later stream for the end of the file.

    Raises:
        FileReadError: If the data is damaged or cut short.
        MissingExtraError: If the compression is zstd and its library is not installed.
    """
    decompressor = None
    with translate_errors("a compressed file"):
        for data in filter(None, chunks):
            # Zero bytes between streams, or after the last one, are padding.
            while decompressor or (data := data.lstrip(b"\0")):
                decompressor = decompressor or _new_decompressor(compression)
                if content := decompressor.decompress(data, size):
                    yield content
                if decompressor.eof:
                    data, decompressor = decompressor.unused_data, None
                elif content:
                    # zlib hands back the input that it has not used. The others keep it.
                    data = getattr(decompressor, "unconsumed_tail", b"")
                else:
                    break
        if decompressor:
            raise EOFError("it ends in the middle of the compressed data")


def open_compressed(compression: str, file: Any) -> Any:
    """Wrap a binary file so that it is compressed as it is written.

    Closing the wrapper leaves `file` open.

    Raises:
        MissingExtraError: If the compression is zstd and its library is not installed.
    """
    module = _import_module(compression)
    if compression == "gzip":
        # With no name or time in the header, the same records always give the same bytes.
        return module.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    return module.open(file, "wb")


def _new_decompressor(compression: str) -> Any:
    if compression == "gzip":
        return zlib.decompressobj(zlib.MAX_WBITS + 16)  # Adding 16 selects the gzip format.
    module = _import_module(compression)
    if compression == "zstd":
        # By default, zstd refuses the 2 GiB window of `zstd --long=31`.
        window = module.DecompressionParameter.window_log_max
        return module.ZstdDecompressor(options={window: window.bounds()[1]})
    if compression == "lzma":
        return module.LZMADecompressor(module.FORMAT_XZ)
    return module.BZ2Decompressor()


def _import_module(compression: str) -> Any:
    if compression == "zstd":
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        return import_extra(f"{package}.zstd", "zstd compression", "zstd")
    return importlib.import_module(compression)
