"""Counting, listing and summing up what deduplication did, for `dedup` and `add --if-new`."""

import json
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from neardex.cli.output import RowWriter

if TYPE_CHECKING:
    from neardex import Index, Match, Settings, Verdict
    from neardex.cli.boilerplate import BoilerplateGuard
    from neardex.sources import Reading

DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source", "text", "kept_text")
_POSITION, _TEXT = "#at", "#text"  # These must differ from the name of any partition key.
_EXCERPT_LENGTH = 80
_EXCERPT_SOURCE = 4 * _EXCERPT_LENGTH  # How much of a text its excerpt is made from.
_GROUPS_SHOWN = 5
_MAX_GROUPS = _MAX_EXCERPTS = 200_000  # These bound the memory that an endless stream takes.


def excerpt(text: str | Sequence[str], ignored: Sequence[str] = ()) -> str:
    """Return the start of a text, on one line, after any `ignored` passage that it begins with."""
    if ignored and isinstance(text, str):
        skipped = max((len(passage) for passage in ignored if text.startswith(passage)), default=0)
        if skipped and (rest := excerpt(text[skipped:])):
            return f"...{rest}"
    head = text[:_EXCERPT_SOURCE]
    line = " ".join((head if isinstance(head, str) else " ".join(head)).split())
    is_whole = len(line) <= _EXCERPT_LENGTH and len(head) == len(text)
    return line if is_whole else f"{line[:_EXCERPT_LENGTH]}..."


def ignored_passages(settings: "Settings") -> list[str]:
    """Return the ignored passages that are text, in the form that `excerpt` takes."""
    return [passage.strip() for passage in settings.ignore if isinstance(passage, str)]


def label_documents(reading: "Reading", settings: "Settings", with_excerpts: bool) -> Iterator[Any]:
    """Yield the documents of a run that has no index, with metadata that `VerdictLog` needs.

    Ids may repeat in such a run. The metadata comes back with each match, and says which document
    was matched. Of a record's own fields, only its partition is kept.
    """
    from neardex import FLUSH, metadata
    from neardex.ingest.batch import Batch
    from neardex.signature import Signature
    from neardex.text.encoding import decode_start

    partition_key, ignored = settings.partition_by, ignored_passages(settings)
    start_length = max(map(len, ignored), default=0) + _EXCERPT_SOURCE + 1

    def partition(fields: Mapping[str, Any] | None) -> dict[str, Any]:
        return {partition_key: (fields or {}).get(partition_key)} if partition_key else {}

    count = 0
    for item in reading.batches():
        if isinstance(item, Batch):
            count = item.positions[-1] + 1
            own_fields = item.metadata
            item.metadata = [f'{{"{_POSITION}":{position}}}' for position in item.positions]
            if partition_key:
                item.metadata = [
                    f"{label[:-1]},{metadata.encode(partition(metadata.decode(fields)))[1:]}"
                    for label, fields in zip(item.metadata, own_fields, strict=True)
                ]
            if with_excerpts:
                starts = (decode_start(text, start_length) for text in item.texts)
                item.metadata = [
                    f'{label[:-1]},"{_TEXT}":{json.dumps(_printable(excerpt(start, ignored)))}}}'
                    for label, start in zip(item.metadata, starts, strict=True)
                ]
            yield item
        elif item is FLUSH:
            yield item
        else:
            assert not isinstance(item[1], Signature)  # Files hold only texts.
            label = {_POSITION: count, _TEXT: _printable(excerpt(item[1], ignored))}
            yield item[0], item[1], label | partition(item[2] if len(item) == 3 else None)
            count += 1


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()  # Metadata cannot hold a lone surrogate.


class VerdictLog:
    """Follows the verdicts on the documents of a reading. Create it before reading any.

    Attributes:
        counts: How many documents had each outcome.
        dropped_writer: If set, it receives a row of `DROPPED_COLUMNS` for each dropped document.
        index: The index that the kept documents are stored in, if there is one.
        guard: If set, it is told of each dropped document.
        ignored: The passages to leave out of the start of each text that is shown.
    """

    def __init__(self, reading: "Reading") -> None:
        self._reading = reading
        reading.recent.keeps_texts = True
        self.counts: Counter[str] = Counter()
        self.dropped_writer: RowWriter | None = None
        self.index: Index | None = None
        self.guard: BoilerplateGuard | None = None
        self.ignored: Sequence[str] = ()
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

    def check_boilerplate(self) -> None:
        """Have the guard judge all the verdicts. Call this before the results are made final."""
        if self.guard:
            self.guard.finish(self._kept_count)

    @property
    def _kept_count(self) -> int:
        return self._next_position - self.counts["dropped"]

    def _log_drop(self, position: int, id: str, match: "Match") -> None:
        text = self._reading.recent.text(position)
        group = match.id if self.index else match.metadata[_POSITION]
        if self.guard:
            self.guard.add_drop(text, match, group, self._kept_count)
        if group not in self._group_starts:
            if len(self._group_starts) >= _MAX_GROUPS:
                self._group_sizes = Counter(dict(self._group_sizes.most_common(_MAX_GROUPS // 2)))
                self._group_starts = {key: self._group_starts[key] for key in self._group_sizes}
            self._group_starts[group] = (
                excerpt(text, self.ignored) if self.ignored else text[: _EXCERPT_SOURCE + 1]
            )
        self._group_sizes[group] += 1
        if self.dropped_writer:
            place, start = self._reading.place(position), excerpt(text, self.ignored)
            kept_start = start if match.identical else self._kept_excerpt(match)
            row = id, match.id, match.similarity, match.identical, place and str(place), start
            self.dropped_writer.write(dict(zip(DROPPED_COLUMNS, (*row, kept_start), strict=True)))
            if self._reading.bytes_total is None:  # The writer of the pipe may be waiting for it.
                self.dropped_writer.flush()

    def _kept_excerpt(self, match: "Match") -> str | None:
        """Return None for a document from an earlier run, unless the index stores texts."""
        if self.index is None:
            return str(match.metadata[_TEXT])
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
