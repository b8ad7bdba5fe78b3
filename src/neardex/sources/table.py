"""Making documents of the rows of a CSV file or a sheet."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Any

from neardex.errors import SourceError
from neardex.sources.fields import Field, FieldSelection, is_number, select, text_rank, usual_ids
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    DocumentColumns,
    add_extra_values,
    build_chunks,
    build_ids_and_texts,
    chosen_metadata,
    details_of,
    extra_values,
    given_ids,
)
from neardex.sources.types import NoSuchFieldError, ReaderItem, RecordOrigin

_NO_HEADER = "If that row is a record, not the names of the columns, pass --no-header"
# A number, a sentence or a long phrase.
_NOT_A_NAME = re.compile(r"[-+]?[\d.,]+|.*[.?!。？！]|(\S+\s+){3}.*|.{40,}", re.DOTALL)


class TableReader:
    """Makes documents of the rows under a header. With no header, `first_row` gives the width.

    Attributes:
        positions: The columns that each row must hold, counting from 0. These are all the columns,
            unless `in_use` says which of them have any value.
        names: The name of each of those columns.
        text_names: The columns that the texts are made from, each as a message should name it.
    """

    def __init__(
        self, first_row: list[str], options: ReadOptions, in_use: Sequence[int] | None = None
    ) -> None:
        has_header = options.header is not False
        names = _unique(first_row if has_header else [""] * len(first_row))
        selection = _select(names, first_row, options)
        others = filter(None, [*(selection.metadata or ()), selection.extra])
        chosen = selection.taken | {field.key for field in others}
        used = set(range(len(names)) if in_use is None else in_use)
        self.positions = [at for at, name in enumerate(names) if at in used or name in chosen]
        self.names = [names[at] for at in self.positions]
        first_row = [first_row[at] for at in self.positions]
        # Files joined with `cat` repeat their header, which is no record.
        self._header = first_row if has_header and sum(map(bool, first_row)) > 1 else None
        self._columns = {name: at for at, name in enumerate(self.names)}
        if selection.metadata is None:
            rest = (Field(name) for name in self.names if name not in selection.taken)
            selection = selection._replace(metadata=tuple(rest))
        self._selection, self._extra_name = selection, options.extra_key
        self._others = [] if options.text_fields else self.names
        self.text_names = selection.text_names
        ends = (self._columns[field.key] + 1 for field in selection.texts)
        self.early_stops = {end for end in ends if any(first_row[end:])}
        """The widths of the rows that a line break in a text would cut short."""

    def items(
        self,
        origin: RecordOrigin,
        numbers: Sequence[int],
        rows: list[list[Any]],
        originals: list[Any],
        check: Callable[[list[Any]], None] | None = None,
    ) -> Iterator[ReaderItem]:
        """Yield the documents and the errors of some rows. `check` raises for bad originals."""

        def build(numbers: Sequence[int], rows: list[list[Any]], originals: Any) -> DocumentColumns:
            if check:
                check(originals)
            if set(map(len, rows)) != {len(self.names)}:
                rows = [row if len(row) == len(self.names) else self._fitted(row) for row in rows]

            def column(key: str) -> list[Any]:
                at = self._columns[key]
                return [row[at] for row in rows]

            def trimmed(key: str) -> list[Any]:
                return [cell.strip() if type(cell) is str else cell for cell in column(key)]

            given = given_ids(self._selection, trimmed)
            ids, texts = build_ids_and_texts(self._selection, origin.file, numbers, column, given)
            metadata = chosen_metadata(self._selection.metadata or (), trimmed, len(rows))
            add_extra_values(metadata, self._extra_name, extra_values(self._selection, trimmed))
            return ids, texts, metadata, details_of(self._selection, cache(column), self._others)

        filled = [row != self._header and _has_content(row) for row in rows]
        if not all(filled):
            numbers = list(compress(numbers, filled))
            rows, originals = list(compress(rows, filled)), list(compress(originals, filled))
        if rows:
            yield from build_chunks(origin, build, numbers, rows, originals)

    def _fitted(self, row: list[Any]) -> list[Any]:
        width = len(self.names)
        counts = f"{len(row)} {'cell' if len(row) == 1 else 'cells'} in a table of {width} columns"
        if _has_content(row[width:]):
            raise SourceError(
                f"{counts}. A text that holds the separator must be in double quotes;"
                " if the separator is another, name it with --delimiter."
            )
        if all(self._columns[field.key] >= len(row) for field in self._selection.texts):
            raise SourceError(f"{counts}. A text with line breaks must be in double quotes.")
        return [*row[:width], *[""] * (width - len(row))]


def _select(names: list[str], first_row: list[str], options: ReadOptions) -> FieldSelection:
    if options.header is False and len(names) == 1 and not options.text_fields:
        options = replace(options, text_fields=("1",))
    by_number = options.text_fields and all(map(is_number, options.text_fields))
    try:
        selection = select(names, options)
    except NoSuchFieldError as error:
        if options.header is False:
            raise NoSuchFieldError(f"{error} With --no-header, columns go by number.") from None
        if options.header or usual_ids(names) or text_rank(names, options) is not None:
            raise
        raise NoSuchFieldError(
            f"{error} {_NO_HEADER} and give the column's number."
            " If the names are in another row, pass --header-row."
        ) from None
    for field in selection.texts:
        if first_row.count(field.key) > 1 and not by_number and options.header is not False:
            raise NoSuchFieldError(
                f'more than one column is named "{field.key}". Give --text-field its number.'
            )
    in_doubt = by_number and options.header is None and not (options.header_row or usual_ids(names))
    if (
        in_doubt
        and text_rank(names, options) is None
        and any(map(_NOT_A_NAME.fullmatch, first_row))
    ):
        raise NoSuchFieldError(
            f"the first row does not look like a header. {_NO_HEADER}; otherwise pass --header."
        )
    return selection


def _unique(row: list[str]) -> list[str]:
    """A column with no name goes by its number, and a repeated name has its number added."""
    names: dict[str, None] = {}
    for number, cell in enumerate(row, 1):
        name = cell or str(number)
        while name in names:
            name = f"{name}_{number}"
        names[name] = None
    return list(names)


def _has_content(row: list[Any]) -> bool:
    for cell in row:  # noqa: SIM110 (a generator for each row would cost three times as much)
        if cell != "" and not (type(cell) is str and cell.isspace()):
            return True
    return False
