"""Counting, listing and summing up what deduplication did, for `dedup` and `add --if-new`."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from neardex.cli.excerpts import EXCERPT_SOURCE_LENGTH, excerpt
from neardex.cli.output import RowWriter
from neardex.results import ReferenceMatch

if TYPE_CHECKING:
    from neardex import Index, Match, Verdict
    from neardex.cli.boilerplate import BoilerplateGuard
    from neardex.sources import Reading

DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source", "text", "kept_text")
AGAINST_COLUMN = "against"
POSITION_KEY, TEXT_KEY = "#at", "#text"  # These must differ from the name of any partition key.
_GROUPS_SHOWN = 5
_MAX_GROUPS = _MAX_EXCERPTS = 200_000  # These bound the memory that an endless stream takes.


class AgainstMatch(NamedTuple):
    """A document of `--against`: its id, where it is, and the start of its text if known."""

    id: object
    source: str
    text: str | None


class VerdictLog:
    """Follows the verdicts on the documents of a reading. Create it before reading any.

    Attributes:
        counts: How many documents had each outcome.
        dropped_writer: If set, it receives a row of `DROPPED_COLUMNS` for each dropped document.
        index: The index that the kept documents are stored in, if there is one.
        guard: If set, it is told of each dropped document.
        guards_against_matches: Whether that includes those dropped for matching `--against`.
        ignored: The passages to leave out of the start of each text that is shown.
        describe_against: If set, it says which document of `--against` a match is.
        against_count: How many documents were dropped for matching `--against`.
        matches_may_come_later: Set this if a document can be dropped for one that follows it and
            is stored in `index`. The rows are then held back until that one's text is known.
    """

    def __init__(self, reading: "Reading") -> None:
        self._reading = reading
        reading.recent.keeps_texts = True
        self.counts: Counter[str] = Counter()
        self.dropped_writer: RowWriter | None = None
        self.index: Index | None = None
        self.guard: BoilerplateGuard | None = None
        self.guards_against_matches = True
        self.ignored: Sequence[str] = ()
        self.describe_against: Callable[[Match], AgainstMatch] | None = None
        self.against_count = 0
        self.matches_may_come_later = False
        self._held_rows: list[dict[str, Any]] = []
        self._next_position = 0
        self._group_sizes: Counter[object] = Counter()
        self._group_starts: dict[object, str | Sequence[str]] = {}
        self._kept_excerpts: OrderedDict[str, str] = OrderedDict()

    def keep_flags(self, verdicts: Iterable["Verdict"]) -> Iterator[bool]:
        """Count and list the verdicts, and yield whether to keep each record that was read."""
        counts, text_at = self.counts, self._reading.recent.text
        needs_kept_texts = self.dropped_writer is not None and self.index is not None
        for position, id, outcome, match in verdicts:
            if position > self._next_position:  # Those between were refused, and have no verdict.
                yield from repeat(False, position - self._next_position)
            self._next_position = position + 1
            counts[outcome] += 1
            if outcome == "dropped" and match:
                self._log_drop(position, id, match)
            elif needs_kept_texts:
                self._kept_excerpts[id] = excerpt(text_at(position), self.ignored)
                if len(self._kept_excerpts) > _MAX_EXCERPTS:
                    self._kept_excerpts.popitem(last=False)
            elif position % 256 == 0:
                text_at(position)  # This lets the reading forget the texts before it.
            yield outcome != "dropped"
        self._write_held_rows()

    def check_boilerplate(self) -> None:
        """Have the guard judge all the verdicts. Call this before the results are made final."""
        if self.guard:
            self.guard.finish(self._kept_count)

    @property
    def _kept_count(self) -> int:
        return self._next_position - self.counts["dropped"]

    def _log_drop(self, position: int, id: str, match: "Match") -> None:
        text = self._reading.recent.text(position)
        group: object
        if isinstance(match, ReferenceMatch):
            self.against_count += 1
            group = AGAINST_COLUMN, match.id
        else:
            group = match.id if self.index else match.metadata[POSITION_KEY]
            self._add_to_group(group, text)
        if self.guard and (self.guards_against_matches or not isinstance(match, ReferenceMatch)):
            self.guard.add_drop(text, match, group, self._kept_count)
        if self.dropped_writer:
            row = self._dropped_row(position, id, text, match)
            if self.matches_may_come_later:
                self._held_rows.append(row)
                return
            self.dropped_writer.write(row)
            if self._reading.bytes_total is None:  # The writer of the pipe may be waiting for it.
                self.dropped_writer.flush()

    def _add_to_group(self, group: object, text: str | Sequence[str]) -> None:
        if group not in self._group_starts:
            if len(self._group_starts) >= _MAX_GROUPS:
                self._group_sizes = Counter(dict(self._group_sizes.most_common(_MAX_GROUPS // 2)))
                self._group_starts = {key: self._group_starts[key] for key in self._group_sizes}
            self._group_starts[group] = (
                excerpt(text, self.ignored) if self.ignored else text[: EXCERPT_SOURCE_LENGTH + 1]
            )
        self._group_sizes[group] += 1

    def _dropped_row(
        self, position: int, id: str, text: str | Sequence[str], match: "Match"
    ) -> dict[str, Any]:
        place, start = self._reading.place(position), excerpt(text, self.ignored)
        if self.describe_against and isinstance(match, ReferenceMatch):
            kept_id, against, kept_start = self.describe_against(match)
        else:
            kept_id, against = match.id, None
            kept_start = None if match.identical else self._kept_excerpt(match)
        values = id, kept_id, match.similarity, match.identical, place and str(place), start
        kept_start = start if match.identical else kept_start
        row = dict(zip(DROPPED_COLUMNS, (*values, kept_start), strict=True))
        return row | {AGAINST_COLUMN: against} if self.describe_against else row

    def _write_held_rows(self) -> None:
        for row in self._held_rows:
            if row["kept_text"] is None and not row.get(AGAINST_COLUMN):
                row["kept_text"] = self._kept_excerpts.get(row["kept"])
            if self.dropped_writer:
                self.dropped_writer.write(row)
        self._held_rows.clear()

    def _kept_excerpt(self, match: "Match") -> str | None:
        """Return None for a document from an earlier run, unless the index stores texts."""
        if self.index is None:
            return str(match.metadata[TEXT_KEY])
        if match.id in self._kept_excerpts:
            return self._kept_excerpts[match.id]
        stored = self.index.get(match.id)
        return excerpt(stored.text, self.ignored) if stored and stored.text is not None else None

    def describe_groups(self) -> Iterator[str]:
        """Yield lines about the largest groups. A group is a kept document and its duplicates."""
        largest = self._group_sizes.most_common(_GROUPS_SHOWN)
        if largest:
            yield "The largest groups of near-duplicates, each with the start of one text:"
        for group, dropped in largest:
            yield f"{dropped + 1:>9,}  {excerpt(self._group_starts[group])}"
