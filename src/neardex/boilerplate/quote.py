"""Showing a passage of boilerplate in a message."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neardex.boilerplate.check import SharedText

_QUOTED_LENGTH = 300


def describe_shared_text(shared: "SharedText") -> str:
    """Say why a deduplication has to stop. The caller adds the ways to go on."""
    count = len(shared.others) + 1
    which = f"one of {count:,} texts, such as this" if shared.others else "this text"
    quoted = quote_passage(shared.text)
    return f"Many different records look like copies because they share {which}: {quoted}"


def quote_passage(passage: str | Sequence[str]) -> str:
    """Put a passage on one line, in quotation marks, and without its middle if it is long."""
    line = " ".join((passage if isinstance(passage, str) else " ".join(passage)).split())
    if len(line) > _QUOTED_LENGTH:
        line = f"{line[: _QUOTED_LENGTH * 2 // 3]} [...] {line[-_QUOTED_LENGTH // 3 :]}"
    return f'"{line}"'
