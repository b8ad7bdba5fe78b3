"""Counting and listing the results of deduplication, for `dedup` and `add --if-new`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from neardex.cli.output import RowWriter

if TYPE_CHECKING:
    from neardex import Verdict
    from neardex.sources import Reading

DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source")


def record_verdicts(
    verdicts: Iterable["Verdict"],
    reading: "Reading",
    dropped_writer: RowWriter | None,
    counts: Counter[str],
) -> Iterator["Verdict"]:
    """Yield each verdict, after counting it and listing its document if that was dropped.

    Args:
        verdicts: The library's verdicts on the documents of `reading`.
        reading: Gives the file and line of each dropped document.
        dropped_writer: Receives a row of `DROPPED_COLUMNS` for each dropped document.
        counts: Updated with the number of times each outcome occurs.
    """
    has_pipe = reading.bytes_total is None
    for verdict in verdicts:
        counts[verdict.outcome] += 1
        if dropped_writer and verdict.outcome == "dropped":
            match, place = verdict.match, reading.place(verdict.position)
            assert match is not None
            row = verdict.id, match.id, match.similarity, match.identical, place and str(place)
            dropped_writer.write(dict(zip(DROPPED_COLUMNS, row, strict=True)))
            if has_pipe:
                dropped_writer.flush()
        yield verdict
