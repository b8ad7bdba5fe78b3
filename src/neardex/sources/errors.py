"""The errors that readers raise, which `Reading` completes with the name of the file."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from neardex.errors import LimitError, MissingExtraError, NeardexError, SourceError

_MOST_NAMES_LISTED = 30


class NoSuchFieldError(SourceError):
    """A record or a table lacks a field that is needed."""


class FileReadError(Exception):
    """The rest of a file cannot be read. The public error will be of the class `kind`."""

    def __init__(self, reason: object, line: int = 0, kind: type[NeardexError] = SourceError):
        super().__init__(reason)
        self.line, self.kind = line, kind


def too_long_error(what: str, limit: int, line: int = 0, advice: str = "") -> FileReadError:
    reason = f"{what} is longer than the limit of {limit // 2**20} MiB.{advice}"
    return FileReadError(reason, line, LimitError)


def describe_os_error(error: OSError) -> str:
    """Describe an error in words that can follow the file's name in a message."""
    return f"cannot be read ({(error.strerror or str(error)).lower()})."


def format_names(names: Sequence[str]) -> str:
    """List some names in a message, shortened if they are long or many."""
    shown = [name if len(name) <= 40 else f"{name[:37]}..." for name in names[:_MOST_NAMES_LISTED]]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown):,} more")
    return ", ".join(shown) or "none"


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
