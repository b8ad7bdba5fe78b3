"""The `read` function, which checks its arguments and returns a `Reading`."""

import os
from collections.abc import Callable, Iterable

from neardex.errors import InvalidTypeError, NeardexError
from neardex.sources.files import StrPath
from neardex.sources.options import ReadOptions, codec_name
from neardex.sources.reading import Reading
from neardex.sources.types import Unread

_Names = str | int | Iterable[str | int]


def read(
    *sources: StrPath,
    format: str | None = None,
    id_field: str | int | None = None,
    text_fields: _Names | None = None,
    metadata_fields: _Names | None = None,
    extra_field: str | None = None,
    extra_key: str | None = None,
    require_id: bool = True,
    header: bool | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    quotes: bool | None = None,
    short_rows: bool = False,
    sheet: str | None = None,
    html_selector: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    interactive: bool = False,
    glob: str | Iterable[str] | None = None,
    base: StrPath | None = None,
    exclude: Iterable[StrPath] = (),
    on_bad: Callable[[NeardexError], object] | None = None,
    on_unread: Callable[[Unread], object] | None = None,
) -> Reading:
    """Read documents from files, folders or standard input.

    Folders are listed at once, but files are opened only as the result is iterated. Errors in a
    file's content are therefore raised during iteration: see `Reading`.

    Args:
        *sources: Paths of files and folders, or `"-"` for standard input.
        format: One of `FORMATS`. By default, each file's suffix or first bytes decide.
        id_field: The field that holds the id: a name in any letter case, a nested path such as
            `post.id`, or a column number counting from 1. By default, a field with a usual name
            such as `id` is used. A record with no id gets one made from its place and its text.
        text_fields: The field or fields that hold the text, named as for `id_field`. Several are
            joined by line breaks. By default, a field with a usual name such as `text` is used,
            and where it holds only a few words, the record's title is put before them.
        metadata_fields: The fields to keep as metadata. By default, all but the id and the text.
        extra_field: A field to add to the metadata under exactly this name, wherever a record has
            it. It may be the id or the text. For a whole file, `"modified"` is its time of change.
        extra_key: Another name to give `extra_field` in the metadata.
        require_id: Whether it is an error if a file lacks `id_field`. If not, the default applies.
        header: Whether a table has a row of column names. By default it is expected to have one,
            but choosing a column by number is an error if that row looks like data.
        header_row: The number of the row that holds the column names, counting from 1. By default
            it is the first row below any titles.
        delimiter: The character between the columns of a CSV file, or `"tab"`. By default, a comma,
            semicolon, tab or bar is detected.
        quotes: Whether double quotes enclose the cells of a CSV or TSV file. If false, they are
            part of the text. By default they enclose cells, and a TSV row that could be read
            either way is a bad record.
        short_rows: Accept a CSV row that ends early even if it looks as though an unquoted line
            break had cut it in two.
        sheet: The name of a workbook's sheet. By default, the one with a text column.
        html_selector: A CSS selector for the part of each HTML page to read. By default, the
            page's main content is read, without its navigation.
        lines: Read each line of a text file that is not blank as a separate document.
        encoding: The encoding of files that have no byte order mark. The default is UTF-8. In a
            folder or among several files, a file that is one document and is valid UTF-8 is still
            read as UTF-8.
        interactive: Whether the writer of standard input or a pipe awaits an answer to each line.
            A first line such as `[]` is then a bad record, and not the start of one JSON document.
        glob: One or more patterns, such as `"*.md"`, that choose which files of a folder to read.
        base: The id of a whole file is its path relative to this folder. By default it is absolute.
        exclude: Files and folders that must not be read, such as those that `index_files` lists.
        on_bad: A function to call with the error of each bad record or file, after which reading
            goes on. By default the error is raised.
        on_unread: A function to call with an `Unread` whenever a file, or part of one, is skipped.

    Returns:
        A `Reading`, which yields `(id, text, metadata)` for each document and can be iterated once.

    Raises:
        InvalidTypeError: If a source is not a path.
        InvalidValueError: If `format`, `header_row`, `delimiter` or `encoding` is not valid.
        SourceError: If a source does not exist, cannot be listed, or is itself in `exclude`.
    """
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise InvalidTypeError(
                f"A source is a path, not {type(source).__name__}. For several, use read(*paths)."
            )
    options = ReadOptions(
        format=format,
        id_field=None if id_field is None else str(id_field),
        text_fields=_names(text_fields),
        metadata_fields=None if metadata_fields is None else _names(metadata_fields),
        extra_field=extra_field,
        extra_key=extra_key or extra_field,
        require_id=require_id,
        header=header,
        header_row=header_row,
        quotes=quotes,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        short_rows=short_rows,
        sheet=sheet,
        html_selector=html_selector,
        lines=lines,
        encoding=codec_name(encoding),
        interactive=interactive,
        encoding_given=bool(encoding),
    )
    paths = [os.fspath(source) for source in sources]
    return Reading(paths, options, _names(glob), base, exclude, on_bad, on_unread)


def _names(names: _Names | None) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names or ()))
