"""The user's choices about how to read, checked once."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass

from neardex.errors import InvalidValueError

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "text", "html", "docx", "pdf", "eml")
"""The names that `read` accepts as `format`."""


@dataclass(kw_only=True)
class ReadOptions:
    """The options that the readers need. `read` explains each of them."""

    format: str | None
    id_field: str | None
    text_fields: tuple[str, ...]
    metadata_fields: tuple[str, ...] | None
    extra_field: str | None
    extra_key: str | None
    require_id: bool
    header: bool | None
    header_row: int | None
    delimiter: str | None
    quotes: bool | None
    short_rows: bool
    sheet: str | None
    html_selector: str | None
    lines: bool
    encoding: str | None
    interactive: bool
    globs: tuple[str, ...]
    base: str | None
    has_several_files: bool = False
    is_known_good: Callable[[], bool] = bool
    """Says whether an earlier reading has found every record to be good. See `Reading.skim`."""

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
        try:
            "a".encode(self.encoding or "utf-8")  # Unlike a lookup, this refuses codecs like "hex".
        except (LookupError, ValueError):
            raise InvalidValueError(
                f'"{self.encoding}" is not a known encoding.'
                " Give --encoding a name such as utf-8, cp1252, latin-1 or shift_jis."
            ) from None
        self.encoding = self.encoding and codecs.lookup(self.encoding).name.removesuffix("-sig")
