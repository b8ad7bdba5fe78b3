"""Assigning records to groups and printing each one's group, for `add --group`."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from neardex.cli.options.common import OutputFormat
from neardex.cli.output import OutputRow, RowWriter, open_row_writer, resolve_format
from neardex.cli.reader import InputReader

if TYPE_CHECKING:
    from neardex import Index
    from neardex.ingest.stream import InputHistory, StreamItem

_COLUMNS = ("id", "group", "is_new", "match", "similarity")
_NO_GROUP = {"id": None, "group": None, "is_new": False, "match": None, "similarity": None}


class GroupPrinter:
    """Prints a row for each record, in the order of the input. Create it before reading any.

    In JSON Lines, a record that is skipped gets a row too, since a program may be waiting for it.
    """

    def __init__(self, reader: InputReader, format: OutputFormat | None) -> None:
        self._reading = reader.reading
        self._format = resolve_format(format)
        self._writer: RowWriter | None = None
        self._next_position = 0
        # A batch's errors come after its answers, so rows wait here for those before them.
        self._waiting: dict[int, OutputRow] = {}
        # A record that could not be read has no position. It goes before the one given here.
        self._unread: deque[tuple[int, OutputRow]] = deque()
        reader.on_skip = self._add_skipped

    def assign_and_print(self, index: "Index", **keywords: Any) -> Counter[str]:
        """Store each record in a group, and print a row for it once it has been committed.

        `keywords` are those of `Index.assign_many`. Returns how many records had each outcome.
        """
        from neardex.index import bulk_write
        from neardex.ingest.stream import FLUSH, RecordSource
        from neardex.ops.assign import Assigner
        from neardex.search.criteria import best_match

        on_error, replace = keywords.pop("on_error"), keywords.pop("replace")
        policy = Assigner(criteria=best_match(None, None, **keywords), replace=replace)
        counts: Counter[str] = Counter()
        with open_row_writer(self._format, _COLUMNS) as writer:
            self._writer = writer

            def records(history: "InputHistory | None") -> Iterator["StreamItem"]:
                for item in self._reading.batches(history):
                    yield item
                    if item is FLUSH:  # All before it are answered, and the next may never come.
                        writer.flush()

            self._write_due_rows()
            writing = bulk_write(index, policy, on_error)
            answers = writing.run(writing.collect(RecordSource(records), index.input_history))
            for position, id, outcome, (group, is_new, match) in answers:
                counts[outcome] += 1
                counts["groups"] += is_new
                self._waiting[position] = {
                    "id": id,
                    "group": group,
                    "is_new": is_new,
                    "match": match and match.id,
                    "similarity": match and match.similarity,
                }
                self._write_due_rows()
        return counts

    def _add_skipped(self, message: str, position: int | None) -> None:
        row = _NO_GROUP | {"error": message}
        if position is None:
            self._unread.append((self._reading.count, row))
        else:
            self._waiting[position] = row
        self._write_due_rows()

    def _write_due_rows(self) -> None:
        while self._writer:
            if self._unread and self._unread[0][0] <= self._next_position:
                row = self._unread.popleft()[1]
            elif self._next_position in self._waiting:
                row = self._waiting.pop(self._next_position)
                self._next_position += 1
            else:
                return
            if "error" not in row:
                self._writer.write(row)
            elif self._format == "jsonl":
                self._writer.write(row)
                self._writer.flush()
