"""`join`: matching the rows of one table with the most similar rows of another."""

from array import array
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, Unpack

import narwhals.stable.v2 as nw
import numpy as np

from neardex import validation
from neardex.deduplicate import DedupOptions, settings_for
from neardex.errors import InvalidValueError
from neardex.frames.source import TableDocuments
from neardex.frames.table import ColumnNames, Table, convert, open_table, take_rows
from neardex.frames.texts import TableTexts
from neardex.index import Index
from neardex.ingest.batch import Batch
from neardex.jit import I64
from neardex.ops.dedup import temporary_options
from neardex.search.criteria import Criteria

_TableT = TypeVar("_TableT")
_NO_MATCH = -1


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
    queries = TableTexts(left_table, left_table.require_columns("on", on))
    if right_on is None:
        right_columns = right_table.require_columns("on", on)
    else:
        right_columns = right_table.require_columns("right_on", right_on)
    pairs = _find_pairs(queries, TableTexts(right_table, right_columns), limit, how, options)
    result: _TableT = _side_by_side(left_table, right_table, pairs)
    return result


def _find_pairs(
    queries: TableTexts,
    candidates: TableTexts,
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
        index.add_many(TableDocuments(candidates))
        batches = (Batch(texts=texts) for _, texts in queries.encoded_parts())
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
