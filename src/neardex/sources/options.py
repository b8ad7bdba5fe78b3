"""The user's choices about how to read, checked once."""

import codecs
from dataclasses import dataclass

from neardex.errors import InvalidValueError

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "text", "html", "docx", "pdf", "eml")
"""The names that `read` accepts as `format`."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options that the format readers need. `read` explains each of them."""

    format: str | None
    id_field: str | None
    text_fields: tuple[str, ...]
    metadata_fields: tuple[str, ...] | None
    extra_field: str | None = None
    extra_key: str | None = None
    require_id: bool = True
    header: bool | None
    header_row: int | None
    delimiter: str | None
    quotes: bool | None
    short_rows: bool
    sheet: str | None
    html_selector: str | None
    lines: bool
    encoding: str
    interactive: bool = False
    encoding_given: bool = False
    """Whether the user named `encoding`, which then overrides the one that a page declares."""
    prefers_utf8: bool = False
    """Whether a file that is one document is read as UTF-8 if it is that, despite `encoding`."""

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise InvalidValueError(
                f'"{self.format}" is not an input format.'
                f" Give --input-format one of: {', '.join(FORMATS)}."
            )
        if self.header_row is not None and (self.header_row < 1 or self.header is False):
            raise InvalidValueError(
                "--header-row takes a number from 1, and cannot be combined with --no-header."
            )
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvalidValueError(
                f"{self.delimiter!r} cannot separate columns."
                ' Give --delimiter one character, such as ";", or the word "tab".'
            )


def codec_name(encoding: str | None) -> str:
    """Python's own name for a text encoding."""
    try:
        "a".encode(encoding or "utf-8")  # Unlike a lookup, this refuses codecs such as "hex".
    except (LookupError, ValueError):
        raise InvalidValueError(
            f'"{encoding}" is not a known encoding.'
            " Give --encoding a name such as utf-8, cp1252, latin-1 or shift_jis."
        ) from None
    return codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
