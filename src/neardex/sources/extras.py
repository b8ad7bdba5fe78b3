"""Libraries that are loaded only when a file needs them."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from neardex.errors import MissingExtraError, NeardexError
from neardex.sources.types import FileReadError


def import_extra(module: str, purpose: str, extra: str) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError.naming(purpose, extra) from error


@contextmanager
def translate_errors(kind: str) -> Iterator[None]:
    """Report a library's failure on a damaged file, for which no error class can be relied on."""
    try:
        yield
    except (NeardexError, FileReadError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise FileReadError(
            f"cannot be read as {kind} ({detail}). It may be damaged, cut short or of another type."
        ) from error


def import_pyarrow(module: str = "") -> Any:
    return import_extra(f"pyarrow{module}", "Parquet", "parquet")
