"""Finding and dropping the rows of a table that are near-duplicates of other rows."""

import ctypes
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar, Unpack

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neardex import validation
from neardex.boilerplate.check import BoilerplateCheck, SharedText, drops_needed
from neardex.boilerplate.quote import describe_shared_text
from neardex.boilerplate.sample import sample_texts
from neardex.deduplicate import DedupOptions, dedup_verdicts, settings_for
from neardex.errors import InvalidValueError
from neardex.frames.order import group_numbers, preferred_order, rows_by_group
from neardex.frames.source import GROUP_KEY, NumberedRows
from neardex.frames.table import ColumnNames, open_table
from neardex.frames.texts import TableTexts
from neardex.ids import Id
from neardex.jit import I64
from neardex.keep import KeepRule
from neardex.results import Match, ReferenceMatch
from neardex.text.encoding import Text
from neardex.tuning.learn import passages_to_ignore
from neardex.tuning.quoted import find_quoted_passages

_TableT = TypeVar("_TableT")
_LARGE_TABLE_ROWS = 100_000


def duplicates(
    data: _TableT,
    on: ColumnNames,
    *,
    by: ColumnNames | None = None,
    keep: str = "first",
    ignore_common: bool = False,
    **options: Unpack[DedupOptions],
) -> _TableT:
    """Say for each row of a table whether it is a near-duplicate of another row, and of which.

    Args:
        data: A pandas or polars DataFrame, an Arrow table or a Hugging Face `Dataset`.
        on: The column of texts, or several columns to join. A null is an empty text, and an empty
            text is never a duplicate.
        by: One column or several in which two rows must be equal to count as duplicates.
        keep: Which copy to keep: `"first"`, `"last"`, `"longest"`, or the one with the highest or
            lowest value in a column, as in `"max:updated"` or `"min:price"`.
        ignore_common: Find the boilerplate, such as a shared prompt or footer, and ignore it.
        **options: Keywords as for `neardex.dedup`, such as `threshold=0.8` or `exact=True`.

    Returns:
        A table of the same type, with one row for each row of `data`, and for pandas the same
        index. `duplicate` is true for a row that would be dropped. `kept_row` is the position of
        the row that is kept in its place, and `similarity` says how alike the two are. A row that
        is kept has its own position there, and a similarity of 1.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, or a column that cannot be used.
    """
    run = _TableDeduplication(data, on, by, keep, None, ignore_common, options)
    kept_row, similarity = run.find_kept_rows()
    is_duplicate = kept_row != np.arange(len(kept_row))
    columns = {"duplicate": is_duplicate, "kept_row": kept_row, "similarity": similarity}
    frame = nw.from_native(pa.table(columns), eager_only=True)
    result: _TableT = run.table.to_same_type(frame, same_rows=True)
    return result


def drop_duplicates(
    data: _TableT,
    on: ColumnNames,
    *,
    by: ColumnNames | None = None,
    keep: str = "first",
    against: Any = None,
    against_only: bool = False,
    ignore_common: bool | None = None,
    **options: Unpack[DedupOptions],
) -> _TableT:
    """Return a table without the rows that are near-duplicates of a row that is kept.

    Args:
        data: A pandas or polars DataFrame, an Arrow table or a Hugging Face `Dataset`.
        on: The column of texts, or several columns to join. A null is an empty text, and a row
            with an empty text is always kept.
        by: One column or several in which two rows must be equal to count as duplicates.
        keep: Which copy to keep: `"first"`, `"last"`, `"longest"`, or the one with the highest or
            lowest value in a column, as in `"max:updated"` or `"min:price"`.
        against: Also drop the rows that match this. It is another table with the columns in `on`,
            such as a test set, or anything that `neardex.dedup` takes as `against`.
        against_only: Drop only what matches `against`, and keep the table's own duplicates.
        ignore_common: True finds the boilerplate, such as a shared prompt or footer, and ignores
            it. False counts it like any other text. By default it is counted, but it is an error
            if that makes many different rows look like copies.
        **options: Keywords as for `neardex.dedup`, such as `threshold=0.8` or `exact=True`.

    Returns:
        The rows that are kept, in their order, as the type of table that was given.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, or a column that cannot be used.
        InvalidValueError: If boilerplate would make it drop many different rows.
    """
    keywords = {**options, "against_only": against_only}
    run = _TableDeduplication(data, on, by, keep, against, ignore_common, keywords)
    kept_row, similarity = run.find_kept_rows()
    if ignore_common is not False and (shared := run.find_shared_text(kept_row, similarity)):
        advice = "Pass it as ignore" if ignore_common else "Pass ignore_common=True"
        raise InvalidValueError(
            f"{describe_shared_text(shared)} {advice} to compare the rows without it, or pass"
            " ignore_common=False to count it."
        )
    if len(kept_row) >= _LARGE_TABLE_ROWS:
        _release_freed_memory()
    result: _TableT = run.table.filter(kept_row == np.arange(len(kept_row)))
    return result


def _release_freed_memory() -> None:
    """Have glibc hand back what the search has freed, since Arrow's allocator cannot reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _TableDeduplication:
    """Checks the arguments that the two functions share, and runs `dedup` on the table."""

    def __init__(
        self,
        data: Any,
        on: ColumnNames,
        by: ColumnNames | None,
        keep: str,
        against: Any,
        ignore_common: bool | None,
        options: Mapping[str, Any],
    ) -> None:
        self.table = table = open_table(data, "data")
        self.texts = TableTexts(table, table.require_columns("on", on))
        self._by: Sequence[Hashable] = [] if by is None else table.require_columns("by", by, 0)
        self._rule = KeepRule.parse(keep)
        self._leaks: list[Text] = []
        self._explained_rows: list[int] = []
        """Rows that match `against` for a reason other than boilerplate."""
        if self._by and against is not None:
            raise InvalidValueError("by cannot be used with against. Drop in two calls instead.")
        reference_texts = None
        if validation.is_table(against):
            other = open_table(against, "against")
            reference_texts = TableTexts(other, other.require_columns("on", on))
            against = NumberedRows(reference_texts)
        for name in options.keys() & {"partition_by", "id_type", "against", "on_error"}:
            advice = " Name the column in by." if name == "partition_by" else ""
            raise InvalidValueError(f"{name} does not apply here.{advice}")
        self._options = {**options, "against": against}
        self.settings = settings_for(self._options)
        self._options |= self.settings.as_dict()  # An iterator in `options` has now been used up.
        if ignore_common is not None and validation.boolean("ignore_common", ignore_common):
            if against is not None and reference_texts is None:
                raise InvalidValueError("With ignore_common=True, against must be a table.")
            self._ignore_boilerplate(reference_texts)

    def _ignore_boilerplate(self, reference_texts: TableTexts | None) -> None:
        passages = passages_to_ignore(sample_texts(self.texts.decoded()), self.settings)
        if reference_texts:  # A test question that many rows quote is a leak, and no boilerplate.
            self._leaks = find_quoted_passages(passages, reference_texts.decoded(), self.settings)
        ignored = [passage for passage in passages if passage not in self._leaks]
        self._options["ignore"] = [*self.settings.ignore, *ignored]
        self.settings = settings_for(self._options)

    def find_kept_rows(self) -> tuple[I64, NDArray[np.float64]]:
        """Return, for each row, the row that is kept in its place, and their similarity.

        In the place of a row there is a negative number for each document of `against`.
        """
        rows, groups, options = preferred_order(self.texts, self._rule), None, self._options
        if self._by:
            groups = group_numbers(self.table, self._by)
            rows, options = rows_by_group(rows, groups), options | {"partition_by": GROUP_KEY}
        source = NumberedRows(self.texts, rows, groups, hash_texts=options["against"] is not None)
        kept_row, similarity = np.arange(len(self.table)), np.ones(len(self.table))
        reference_numbers: dict[Id, int] = {}
        for _, row, _, match in dedup_verdicts(source, report_kept=False, **options):
            assert match is not None
            kept = match.id
            if isinstance(match, ReferenceMatch):
                kept = reference_numbers.setdefault(match.id, -1 - len(reference_numbers))
                if match.identical or self._leaks:
                    self._explained_rows.append(row)
            kept_row[row], similarity[row] = kept, match.similarity
        return kept_row, similarity

    def find_shared_text(self, kept_row: I64, similarity: NDArray[np.float64]) -> SharedText | None:
        """Return any boilerplate for which many different rows were dropped."""
        dropped = np.flatnonzero(kept_row != np.arange(len(kept_row)))
        check, kept_count = BoilerplateCheck(self.settings), len(kept_row) - len(dropped)
        if len(dropped) < drops_needed(kept_count, len(dropped)):
            return None
        rows = np.setdiff1d(dropped, self._explained_rows)
        kept_rows = kept_row[rows]
        kept_texts = self.texts.decoded(kept_rows[kept_rows >= 0])
        for text, row, kept in zip(self.texts.decoded(rows), rows, kept_rows, strict=True):
            is_identical = kept >= 0 and text == next(kept_texts)
            check.add_drop(text, Match(str(kept), similarity[row], {}, is_identical), kept)
        return check.find_shared_text(kept_count)
