"""Counts in messages and on the report's page."""


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun, as in "1 file" or "2,000 files"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
