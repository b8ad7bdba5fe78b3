"""The *reference* of a deduplication: the index or the documents that it was given as `against`.

Here the safe mistake is to drop. So besides each whole record, each of its parts is searched for,
and a match is final unless the part is shorter than a passage, or many reference records share it.
The text that many reference records share, such as an instruction, is ignored.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex.boilerplate import passages_to_ignore, sample_texts
from neardex.errors import InvalidValueError
from neardex.index import Index, search_documents
from neardex.ingest.disk_list import DiskList
from neardex.jobs.confirm import Original, is_prose
from neardex.jobs.stretches import Stretch
from neardex.ops.dedup import temporary_options
from neardex.results import Match, ReferenceMatch
from neardex.search.criteria import Criteria
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.sources.records import Record
from neardex.text import encoding
from neardex.text.encoding import Text

_MANY = 5


class EmptyReferenceError(InvalidValueError):
    """The reference, or one of its sources, has no text, which is surely a mistake."""

    def __init__(self) -> None:
        super().__init__("against holds no text, so nothing could match it.")


class Found(NamedTuple):
    """A record's match in the reference. Unless it `is_final`, it has yet to be confirmed."""

    match: Match[Any]
    is_final: bool


class StoredDocuments:
    """The documents of an index, as what records have matched."""

    def __init__(self, index: Index[Any]) -> None:
        self.index = index

    def original(self, id: Any) -> Original:
        """Return what is known of a matched document. It may have been removed since."""
        document = self.index.get(id)
        text: Any = document and document.text
        metadata = document.metadata if document else {}
        fields = {name: value for name, value in metadata.items() if isinstance(value, str)}
        record = Record(-1, id, text, metadata, other_fields=fields)
        return Original(record, document.signature if document else None)

    def as_reported(self, match: Match[Any]) -> Match[Any]:
        """Return a match as the user is to see it."""
        return match


class IndexReference(StoredDocuments):
    """An index that is given as `against`. Its documents have no parts.

    Attributes:
        count: The number of documents.
        short_count: How many of them are too short for containment to find in longer texts.
        shared: The passages that are ignored because many of them have those.
    """

    shared: Sequence[Text] = ()

    def __init__(self, index: Index[Any]) -> None:
        self.index, self.count, self.short_count = index, len(index), 0
        if not self.count:
            raise EmptyReferenceError

    def unquoted(self, passages: list[Text]) -> list[Text]:
        """Return those passages that can be ignored without hiding a quoted reference record."""
        return passages  # An index is searched with its own settings.

    def prepare(self, settings: Settings, criteria: Criteria, **resources: Any) -> None:
        """Get ready for searches with these settings."""
        criteria.cutoff(self.index.settings)

    def close(self) -> None:
        """Release what `prepare` has made."""

    def as_reported(self, match: Match[Any]) -> Match[Any]:
        return ReferenceMatch(*match)

    def _record_of(self, id: Any) -> object:
        return id

    def search(self, records: Iterable[Record], criteria: Criteria) -> dict[int, Found]:
        """Return the match of each record that has one, by position."""
        sketcher, found = Sketcher(self.index.settings), dict[int, Found]()
        many, key = max(2, min(_MANY, self.count)), sketcher.settings.partition_by
        queries = (
            (f"{record.position} {kind}", text, _partition(record, key))
            for record in records
            for kind, text in _pieces(record)
        )
        # A reference record may match both as a whole and by a part.
        criteria = criteria._replace(limit=2 * many, earliest_first=False, sample_crowds=False)
        for label, text, matches in search_documents(self.index, queries, criteria):
            position, kind = int(label.split()[0]), label.split()[1]
            best = next((each for each in matches if each.identical), matches[0])
            is_rare = len({self._record_of(each.id) for each in matches}) < many
            if kind != "part":
                found[position] = Found(best, is_rare and kind == "text")
            elif is_rare and not _is_short(sketcher, text):
                earlier = found.get(position)
                match = earlier.match if earlier else best._replace(identical=False)
                found[position] = Found(match, True)
        return found


class RecordsReference(IndexReference):
    """Records, which are kept in a temporary file, and indexed both whole and by their parts."""

    def __init__(self, stretches: Iterable[Stretch], settings: Settings, learns: bool) -> None:
        self._records: DiskList[Record] = DiskList()
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self._records.close)
        self.count = self.short_count = 0
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._records.extend(self._distinct(stretches, settings.partition_by))
            on_failure.pop_all()
        texts = (each.text for each in self._records if isinstance(each.text, str | list))
        sample = sample_texts(texts) if learns else []
        self.shared = passages_to_ignore(sample, settings, max(3, min(_MANY, len(sample))))
        self._sketcher = Sketcher(settings.ignoring(self.shared))

    def _distinct(self, stretches: Iterable[Stretch], key: str | None) -> Iterator[Record]:
        """Leave out the repeats, which would make a text seem to be shared by many records."""
        seen: set[int] = set()
        for stretch in stretches:
            count_before = self.count
            ids = {
                p: id for b in stretch.batches() for p, id in zip(b.positions, b.ids, strict=True)
            }
            for record in stretch.records():
                if isinstance(record.text, str | list) and not "".join(record.text).strip():
                    continue
                self.count += 1
                content = hash(repr((list(_pieces(record)), _partition(record, key))))
                if content not in seen:
                    seen.add(content)
                    yield record._replace(id=ids[record.position])
            if self.count == count_before:
                raise EmptyReferenceError

    def unquoted(self, passages: list[Text]) -> list[Text]:
        in_passages = self._sketcher.shingle_sets(list(map(encoding.encode, passages)))
        owners = np.repeat(np.arange(len(passages)), np.diff(in_passages.bounds))
        values, quoted = in_passages.values[: len(owners)], set[int]()
        for _, text, _ in self._entries():
            own = self._sketcher.shingle_sets([encoding.encode(text)]).at(0)
            if 2 * np.isin(own, values).sum() > len(own):
                quoted.update(owners[np.isin(values, own)].tolist())
        return [passage for number, passage in enumerate(passages) if number not in quoted]

    def _entries(self) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        key = self._sketcher.settings.partition_by
        for slot, record in enumerate(self._records):
            for number, (kind, text) in enumerate(_pieces(record)):
                if kind != "part" or not _is_short(self._sketcher, encoding.encode(text)):
                    yield f"{slot} {number}", text, _partition(record, key)

    def prepare(self, settings: Settings, criteria: Criteria, **resources: Any) -> None:
        options = temporary_options(settings.ignoring(self.shared), criteria)
        self.index = self._cleanup.enter_context(Index.temporary(**options, **resources))
        self.index.add_many(self._entries())
        if criteria.measure == "containment":
            sketcher = Sketcher(dataclasses.replace(settings, ignore=()))
            texts = (encoding.encode(record.text) for record in self._records)
            self.short_count = sum(_is_short(sketcher, text) for text in texts)

    def close(self) -> None:
        self._cleanup.close()

    def _record_of(self, id: str) -> int:
        return int(id.split()[0])

    def original(self, id: str) -> Original:
        return Original(self._records[self._record_of(id)])

    def as_reported(self, match: Match[Any]) -> Match[Any]:
        record = self.original(match.id).record
        is_identical = match.identical and match.id.endswith(" 0")
        return ReferenceMatch(record.id, match.similarity, record.metadata or {}, is_identical)


def _pieces(record: Record) -> Iterator[tuple[str, Text]]:
    """Yield a record's text, which is "joined" if it has parts, and then each of its parts."""
    yield "joined" if record.parts else "text", record.text
    parts: Sequence[Text] = [
        *record.parts.values(),
        *filter(is_prose, record.other_fields.values()),
    ]
    for part in parts:
        yield "part", part


def _partition(record: Record, key: str | None) -> dict[str, Any]:
    return {key: (record.metadata or {}).get(key)} if key else {}


def _is_short(sketcher: Sketcher, encoded: bytes) -> bool:
    """Say whether a text, without what is ignored, is shorter than a passage."""
    return sketcher.locate(encoded).total_weight < sketcher.winnower.run_weight
