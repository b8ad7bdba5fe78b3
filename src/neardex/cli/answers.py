"""The output of `query --per-query`, which has exactly one line for each query."""

from collections import deque
from collections.abc import Sequence

from neardex.cli.output import OutputRow, RowWriter


class AnswerWriter:
    """Writes a line for each query, and one for each skipped record, in the order of the input."""

    def __init__(self, writer: RowWriter) -> None:
        self._writer = writer
        self._answered = 0
        self._errors: deque[tuple[int, str]] = deque()

    def write(self, query: object, rows: Sequence[OutputRow]) -> None:
        """Write the answer to the next query. `rows` are its matches."""
        matches = [{key: row[key] for key in row if key != "query"} for row in rows]
        self._writer.write({"query": query, "matches": matches})
        self._answered += 1
        self._write_due_errors()

    def write_error(self, message: str, queries_before: int) -> None:
        """Write a line for a bad record, as soon as the queries before it have been answered."""
        self._errors.append((queries_before, message))
        self._write_due_errors()

    def _write_due_errors(self) -> None:
        while self._errors and self._errors[0][0] <= self._answered:
            self._writer.write({"query": None, "matches": [], "error": self._errors.popleft()[1]})
            self._writer.flush()
