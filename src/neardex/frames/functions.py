"""Comparing the rows of tables: `duplicates`, `drop_duplicates` and `join`."""

import ctypes
import sys
from array import array
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar, Unpack

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from neardex import validation
from neardex.deduplicate import DedupOptions, decide_stretches, settings_for
from neardex.errors import InvalidValueError
from neardex.frames.source import GROUP_KEY, TableDocuments
from neardex.frames.table import (
    ColumnNames,
    RowNumbers,
    Table,
    convert,
    open_table,
    python_values,
    sort_keys,
    take_rows,
)
from neardex.index import Index
from neardex.ingest.batch import Batch
from neardex.jit import I64
from neardex.keep import KeepRule
from neardex.ops.dedup import temporary_options
from neardex.results import Verdict
from neardex.search.criteria import Criteria
from neardex.text import encoding

_TableT = TypeVar("_TableT")
_LARGE_TABLE_ROWS = 100_000

_NO_MATCH = -1


def duplicates(
    data: _TableT,
    on: ColumnNames,
    *,
    by: ColumnNames | None = None,
    keep: str = "first",
    ignore_common: bool | None = None,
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
        ignore_common: As for `drop_duplicates`.
        **options: Keywords as for `neardex.dedup`, such as `threshold=0.8` or `exact=True`.

    Returns:
        A table of the same type, with one row for each row of `data`, and for pandas the same
        index. `duplicate` is true for a row that would be dropped. `kept_row` is the position of
        the row that is kept in its place, and `similarity` says how alike the two are. A row that
        is kept has its own position there, and a similarity of 1.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, or a column that cannot be used.
    """
    table = open_table(data, "data")
    kept_row, similarity = np.arange(len(table)), np.ones(len(table))
    keywords = {**options, "ignore_common": ignore_common}
    for _, row, _, match in _dropped_rows(table, on, by, keep, None, keywords):
        assert match is not None
        kept_row[row], similarity[row] = match.id, match.similarity
    is_duplicate = kept_row != np.arange(len(kept_row))
    columns = {"duplicate": is_duplicate, "kept_row": kept_row, "similarity": similarity}
    frame = nw.from_native(pa.table(columns), eager_only=True)
    result: _TableT = table.to_same_type(frame, same_rows=True)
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

    A row is kept although it matches if one of its columns, or a turn of its chat, does not match,
    or if it is one of several different fillings of a template. A warning then says so.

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
            it. False counts it like any other text, and drops the fillings of a template too.
        **options: Keywords as for `neardex.dedup`, such as `threshold=0.8` or `exact=True`.

    Returns:
        The rows that are kept, in their order, as the type of table that was given.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, or a column that cannot be used.
    """
    table = open_table(data, "data")
    is_kept = np.ones(len(table), np.bool_)
    keywords = {**options, "against_only": against_only, "ignore_common": ignore_common}
    for verdict in _dropped_rows(table, on, by, keep, against, keywords):
        is_kept[verdict.id] = False
    if len(table) >= _LARGE_TABLE_ROWS:
        _release_freed_memory()
    result: _TableT = table.filter(is_kept)
    return result


def _release_freed_memory() -> None:
    """Have glibc hand back what the search has freed, since Arrow's allocator cannot reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _dropped_rows(
    table: Table,
    on: ColumnNames,
    by: ColumnNames | None,
    keep: str,
    against: Any,
    options: Mapping[str, Any],
) -> Iterator[Verdict[int]]:
    """Run the job on a table. The id of a row is its number."""
    documents = TableDocuments(table, table.require_columns("on", on))
    by_columns = [] if by is None else table.require_columns("by", by, 0)
    if by_columns and against is not None:
        raise InvalidValueError("by cannot be used with against. Drop in two calls instead.")
    for name in options.keys() & {"partition_by", "id_type", "against", "on_error"}:
        advice = " Name the column in by." if name == "partition_by" else ""
        raise InvalidValueError(f"{name} does not apply here.{advice}")
    if validation.is_table(against):
        other = open_table(against, "against")
        against = TableDocuments(other, other.require_columns("on", on))
    documents.rows = _preferred_order(documents, KeepRule.parse(keep))
    if by_columns:
        documents.groups = _group_numbers(table, by_columns)
        documents.rows = _rows_by_group(documents.rows, documents.groups)
        options = {**options, "partition_by": GROUP_KEY}
    for decisions in decide_stretches(documents, against=against, field_option="`on`", **options):
        yield from decisions.dropped_verdicts()


def _preferred_order(documents: TableDocuments, rule: KeepRule) -> RowNumbers:
    """Return all the rows, the one that is best to keep first."""
    table = documents.table
    rows = range(len(table))
    if rule.kind == "first":
        return rows
    values: Iterator[object] = iter(rows)
    if rule.kind == "longest":
        values = chain.from_iterable(encoding.lengths(each.texts) for each in documents.chunks())
    elif rule.field is not None:
        names = {str(name): name for name in table.columns}
        (column,) = table.require_columns("keep", names.get(rule.field, rule.field))
        values = chain.from_iterable(sort_keys(cells[column]) for _, cells in table.parts([column]))
    return np.array(rule.order(values), np.int64)


def _group_numbers(table: Table, columns: Sequence[Hashable]) -> I64:
    """Give the same number to the rows that are equal in these columns. Nulls are equal."""
    numbers: dict[tuple[Any, ...], int] = {}
    groups = np.empty(len(table), np.int64)
    for rows, cells in table.parts(columns):
        values = [map(_as_key, python_values(column)) for column in cells.values()]
        try:
            groups[rows] = [
                numbers.setdefault(key, len(numbers)) for key in zip(*values, strict=True)
            ]
        except TypeError:
            raise InvalidValueError("by must name columns of single values, not lists.") from None
    return groups


def _as_key(value: Any) -> Any:
    if isinstance(value, dict):  # This is how Arrow gives an interval, such as `pandas.cut` makes.
        return tuple(value.items())
    # NaN is how data frames write "no value", and unlike None it does not equal itself.
    return value if value == value else None


def _rows_by_group(rows: RowNumbers, groups: I64) -> I64:
    """Put each group's rows together, in the same order, and leave out a row that is alone.

    A batch is searched once for each group in it, so this saves time and changes no result.
    """
    ordered = np.asarray(rows, np.int64)
    ordered = ordered[np.bincount(groups)[groups[ordered]] > 1]
    return np.asarray(ordered[np.argsort(groups[ordered], kind="stable")])


class _RowPairs(NamedTuple):
    """For each row of the result, its row on each side. `right` may be `_NO_MATCH`."""

    left: I64
    right: I64
    similarities: Any


def join(
    left: _TableT,
    right: Any,
    on: ColumnNames,
    *,
    right_on: ColumnNames | None = None,
    limit: int | None = 1,
    how: Literal["left", "inner"] = "left",
    **options: Unpack[DedupOptions],
) -> _TableT:
    """Put each row of one table beside the rows of another that have the most similar text.

    The default settings suit prose. For names, titles and other short texts, use those that
    `neardex tune` advises, such as `unit="char"`.

    Args:
        left: A pandas or polars DataFrame, an Arrow table or a Hugging Face `Dataset`.
        right: The table to look in. It need not be of the same type.
        on: The column of texts, or several columns to join. An empty text matches nothing.
        right_on: The same for `right`, if its columns have other names.
        limit: The most matches to give for one left row, or None for all of them.
        how: `"left"` keeps a left row that has no match, with nulls beside it. `"inner"` omits it.
        **options: Keywords as for `neardex.dedup`, such as `threshold=0.8` or `exact=True`.

    Returns:
        A table of the same type as `left`, with its columns, those of `right`, and `similarity`.
        A name that is taken gets `_right` after it. The rows are in the order of `left`, each
        one's best match first. Of equally good matches, the earliest comes first.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, or a column that cannot be used.
    """
    if how not in ("left", "inner"):
        raise InvalidValueError(f'how must be "left" or "inner", not {validation.short_repr(how)}.')
    for name in options.keys() & {"against", "against_only", "partition_by"}:
        raise InvalidValueError(f"{name} does not apply to a join.")
    limit = None if limit is None else validation.integer("limit", limit, 1)
    left_table, right_table = open_table(left, "left"), open_table(right, "right")
    queries = TableDocuments(left_table, left_table.require_columns("on", on))
    if right_on is None:
        right_columns = right_table.require_columns("on", on)
    else:
        right_columns = right_table.require_columns("right_on", right_on)
    pairs = _find_pairs(queries, TableDocuments(right_table, right_columns), limit, how, options)
    result: _TableT = _side_by_side(left_table, right_table, pairs)
    return result


def _find_pairs(
    queries: TableDocuments,
    candidates: TableDocuments,
    limit: int | None,
    how: str,
    options: Mapping[str, Any],
) -> _RowPairs:
    measure, exact = options.get("measure", "jaccard"), options.get("exact", False)
    criteria = Criteria.from_arguments(None, limit, None, exact, measure)
    resources = {name: options[name] for name in options.keys() & {"cache_bytes", "threads"}}
    left, right, similarities = array("q"), array("q"), array("d")
    settings = temporary_options(settings_for(options), criteria)
    settings["id_type"] = "int"
    with Index.temporary(**settings, **resources) as index:
        index.add_many(candidates)
        batches = (Batch(texts=chunk.texts) for chunk in queries.chunks())
        answers = index.query_many(batches, limit=limit, measure=measure, exact=exact)
        for row, matches in enumerate(answers):
            for match in matches:
                left.append(row)
                right.append(match.id)
                similarities.append(match.similarity)
            if not matches and how == "left":
                left.append(row)
                right.append(_NO_MATCH)
                similarities.append(0)
    return _RowPairs(np.array(left, np.int64), np.array(right, np.int64), np.array(similarities))


def _side_by_side(left: Table, right: Table, pairs: _RowPairs) -> Any:
    left_part, is_matched = left.frame_of(pairs.left), pairs.right != _NO_MATCH
    library = left_part.implementation
    right_part = convert(right.frame_of(pairs.right[is_matched]), library)
    *right_names, score_name = _unused_names([*right_part.columns, "similarity"], left.columns)
    right_part = right_part.rename(dict(zip(right_part.columns, right_names, strict=True)))
    scores = nw.new_series(score_name, pairs.similarities[is_matched], backend=library)
    right_part = right_part.with_columns(scores)
    if not is_matched.all():
        rows = np.where(is_matched, np.cumsum(is_matched) - 1, len(right_part))
        right_part = take_rows(_with_row_of_nulls(right_part), rows)
    joined = nw.concat([left_part, nw.maybe_reset_index(right_part)], how="horizontal")
    features = [*left.features.items(), *zip(right_names, right.features.values(), strict=False)]
    return left.to_same_type(joined, features=features)


def _with_row_of_nulls(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """Add a last row, which stands beside each left row that has no match."""
    library = frame.implementation
    if not library.is_pandas():
        null = nw.new_series(frame.columns[-1], [None], nw.Float64, backend=library)
        return nw.concat([frame, null.to_frame()], how="diagonal")
    # pandas needs types that can hold a null. It would otherwise round long ids to floats.
    pandas, native = library.to_native_namespace(), frame.to_native()
    integers = native.select_dtypes(["integer", "bool"], exclude="timedelta")
    native = native.astype(integers.convert_dtypes().dtypes)
    # It fills in the columns that the row lacks, but cannot do that for every Arrow type.
    nulls = {
        name: pandas.array([None], dtype)
        for name, dtype in native.dtypes.items()
        if isinstance(dtype, pandas.ArrowDtype)
    }
    padded = pandas.concat([native, pandas.DataFrame(nulls, index=[0])])
    result: nw.DataFrame[Any] = nw.from_native(padded)
    return result


def _unused_names(names: Sequence[Hashable], taken: Sequence[Hashable]) -> list[Any]:
    chosen: list[Hashable] = []
    for name in names:
        while name in taken or name in chosen:
            name = f"{name}_right"
        chosen.append(name)
    return chosen
