"""The options that say how to read the sources."""

import dataclasses
import functools
from typing import Annotated, Any

from neardex.cli.help import HelpSection
from neardex.cli.options.common import flag, option

_option = functools.partial(option, section=HelpSection.INPUT)
_flag = functools.partial(flag, section=HelpSection.INPUT)


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """The keywords of `neardex.sources.read`, as command-line options."""

    text_fields: Annotated[
        list[str] | None,
        _option(
            "FIELD",
            "The field that holds the text: a name, a path such as post.body, or a column number."
            " Repeat it to join several fields.",
            "--text-field",
        ),
    ] = None
    id_field: Annotated[
        str | None,
        _option(
            "FIELD",
            "The field that holds the id. Default: a field with a name like id. If there is none,"
            " ids are generated.",
        ),
    ] = None
    metadata_fields: Annotated[
        list[str] | None,
        _option(
            "FIELD",
            "A field to keep as metadata. Can be repeated. Default: all the other fields.",
            "--metadata-field",
        ),
    ] = None
    glob: Annotated[
        list[str] | None,
        _option("PATTERN", "In folders, read only the files that match. Can be repeated."),
    ] = None
    lines: Annotated[bool, _flag("--lines", "Treat each line of a text file as a document.")] = (
        False
    )
    skip_bad: Annotated[
        bool, _flag("--skip-bad", "Report each bad record and continue, instead of stopping.")
    ] = False
    encoding: Annotated[
        str | None,
        _option("NAME", "The encoding of files that have no byte order mark. Default: UTF-8."),
    ] = None
    input_format: Annotated[
        str | None,
        _option(
            "NAME",
            "The format of the input, such as csv, jsonl or text. Default: detected from the"
            " file's name or contents.",
        ),
    ] = None
    header: Annotated[
        bool | None,
        _flag("--header/--no-header", "Whether the first row of a table holds the column names."),
    ] = None
    header_row: Annotated[
        int | None,
        _option("NUMBER", "The row that holds the column names. Default: the first of full width."),
    ] = None
    quotes: Annotated[
        bool | None,
        _flag(
            "--quotes/--no-quotes",
            "Whether double quotes enclose CSV and TSV cells, or are part of the text.",
        ),
    ] = None
    delimiter: Annotated[
        str | None, _option("CHAR", "The character between CSV columns, or the word 'tab'.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet to read from an Excel workbook.")] = (
        None
    )
    html_selector: Annotated[
        str | None,
        _option(
            "SELECTOR",
            "A CSS selector, such as article, for the part of each HTML page to read. Default: the"
            " main content.",
        ),
    ] = None
    short_rows: Annotated[
        bool,
        _flag(
            "--short-rows",
            "Accept CSV rows that end at their text, as if a line break had cut them short.",
        ),
    ] = False

    def keeping(self, field: str | None) -> "InputOptions":
        """Return options that keep this field as metadata, even if --metadata-field omits it."""
        if not field or not self.metadata_fields or field in self.metadata_fields:
            return self
        return dataclasses.replace(self, metadata_fields=[*self.metadata_fields, field])

    def read_keywords(self) -> dict[str, Any]:
        """Return the keywords for `read`, apart from `on_bad`, which `--skip-bad` stands for."""
        keywords = dict(vars(self))
        del keywords["skip_bad"]
        keywords["format"] = keywords.pop("input_format")
        keywords["metadata_fields"] = self.metadata_fields or None
        return keywords
