"""The errors that readers raise or yield.

A reader's message says what is wrong, after a place such as "line 5: " if it knows one. `Reading`
puts the name of the file before it, with `in_file`.
"""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from neardex.errors import LimitError, MissingExtraError, NeardexError, SourceError

_MOST_NAMES_LISTED = 30


class NoSuchFieldError(SourceError):
    """A record or a table lacks a field that is needed."""


def in_file(name: str, error: NeardexError, note: str = "") -> NeardexError:
    """Return an error of the same class, whose message begins with the name of the file."""
    has_place = re.match(r"(line|row|record) \d+: ", str(error))
    return type(error)(f"{name}{',' if has_place else ':'} {error}{note}")


def too_long_error(what: str, limit: int, advice: str = "") -> LimitError:
    return LimitError(f"{what} is longer than the limit of {limit // 2**20} MiB.{advice}")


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
    except NeardexError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise SourceError(
            f"cannot be read as {kind} ({detail}). It may be damaged, cut short or of another type."
        ) from error
