"""Assigning records to groups and printing each one's group, for `add --group`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from neardex.cli.options.common import OutputFormat
from neardex.cli.output import open_row_writer

if TYPE_CHECKING:
    from neardex import Index
    from neardex.ingest.stream import InputHistory, StreamItem
    from neardex.sources import Reading

_COLUMNS = ("id", "group", "is_new", "match", "similarity")


def assign_and_print(
    index: "Index", reading: "Reading", format: OutputFormat | None, **keywords: Any
) -> Counter[str]:
    """Store each record in a group, and print a row for it once it has been committed.

    `keywords` are those of `Index.assign_many`. Returns how many records had each outcome.
    """
    from neardex.ingest.stream import FLUSH, RecordSource

    counts: Counter[str] = Counter()
    with open_row_writer(format, _COLUMNS) as writer:

        def records(history: "InputHistory | None") -> Iterator["StreamItem"]:
            for item in reading.batches(history):
                yield item
                if item is FLUSH:  # All before it have been answered, and the next may never come.
                    writer.flush()

        for _, id, outcome, assignment in index._assign_each(RecordSource(records), **keywords):
            group, is_new, match = assignment
            counts[outcome] += 1
            counts["groups"] += is_new
            writer.write(
                {
                    "id": id,
                    "group": group,
                    "is_new": is_new,
                    "match": match and match.id,
                    "similarity": match and match.similarity,
                }
            )
    return counts
