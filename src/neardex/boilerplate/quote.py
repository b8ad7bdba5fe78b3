"""Showing a passage of boilerplate in a message."""

from collections.abc import Sequence

_QUOTED_LENGTH = 300


def quote_passage(passage: str | Sequence[str]) -> str:
    """Put a passage on one line, in quotation marks, and without its middle if it is long."""
    line = " ".join((passage if isinstance(passage, str) else " ".join(passage)).split())
    if len(line) > _QUOTED_LENGTH:
        line = f"{line[: _QUOTED_LENGTH * 2 // 3]} [...] {line[-_QUOTED_LENGTH // 3 :]}"
    return f'"{line}"'
