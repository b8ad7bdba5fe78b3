"""`read`: from the caller's arguments to a `Reading`."""

import os
from collections.abc import Callable, Iterable

from neardex.errors import (
    InvalidTypeError,
    NeardexError,
)
from neardex.sources.files import (
    StrPath,
)
from neardex.sources.options import ReadOptions, codec_name
from neardex.sources.reading import Reading
from neardex.sources.types import (
    Unread,
)

_Names = str | int | Iterable[str | int]


def read(
    *sources: StrPath,
    format: str | None = None,
    id_field: str | int | None = None,
    text_fields: _Names | None = None,
    metadata_fields: _Names | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    short_rows: bool = False,
    sheet: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    glob: str | Iterable[str] | None = None,
    base: StrPath | None = None,
    exclude: Iterable[StrPath] = (),
    on_bad: Callable[[NeardexError], object] | None = None,
    on_unread: Callable[[Unread], object] | None = None,
) -> Reading:
    """Stream `(id, text, metadata)` from files, folders and `"-"`, which is standard input.

    Folders are listed now, and a source that does not exist is an error now. Files are opened as
    the result is iterated.

    Args:
        format: One of `FORMATS`, in place of what the suffix or the first bytes suggest.
        id_field: A name in any letter case, a path such as `post.id`, or a column number from 1.
        text_fields: Named like `id_field`. Several are joined by line breaks.
        metadata_fields: The fields to keep. By default, all but the id and the text.
        header: `False` if a table's first row is a record; `True` to insist that it is not.
        delimiter: What separates the columns of a CSV file, if it is not one of `, ; |` and tab.
        short_rows: Take a CSV row that ends early as it is, even if it looks cut by a line break.
        sheet: The sheet of a workbook. By default, the one with a text column.
        lines: Make a document of each line of a text file.
        encoding: For files with no byte order mark. The default is UTF-8.
        glob: Patterns that choose among the files of a folder.
        base: The folder from which whole files' ids are counted. Without it they are absolute.
        exclude: Files and folders that must not be read: see `index_files`.
        on_bad: Called with the error of each bad record or file, in place of raising it.
        on_unread: Called with each entry of `Reading.unread`, as it is met.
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
        header=header,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        short_rows=short_rows,
        sheet=sheet,
        lines=lines,
        encoding=codec_name(encoding),
    )
    paths = [os.fspath(source) for source in sources]
    return Reading(paths, options, _names(glob), base, exclude, on_bad, on_unread)


def _names(names: _Names | None) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names or ()))
