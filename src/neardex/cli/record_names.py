"""Storing records under distinct names, although their ids may repeat, for `find`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from neardex.cli.excerpts import excerpt, ignored_passages
from neardex.cli.terminal import escape_controls

if TYPE_CHECKING:
    from neardex import Settings
    from neardex.sources import Reading

_MAX_NAME_LENGTH = 400
_RECORDS_PER_WRITE = 1024


class Record(NamedTuple):
    """What is shown of a record.

    Attributes:
        id: Its own id. For a whole file, that is the path by which it was found.
        source: Its file, with the line or row if the file holds several records.
        text: The start of its text.
    """

    id: str
    source: str
    text: str

    @property
    def description(self) -> str:
        """The source, after the id unless that was only made from the source."""
        from neardex.sources.generated_ids import AFTER_NAME

        if self.id == self.source or AFTER_NAME.search(self.id):
            return self.source
        return f"{self.id} ({self.source})"


class RecordNames:
    """Gives each record a name of its own, and finds the record again by that name.

    The records wait in a temporary file, so that they take little memory. Call `close` afterwards.

    Args:
        readable: Whether people will see the names. If not, a record's name is its position.
    """

    def __init__(self, *, readable: bool) -> None:
        from neardex.ingest.disk_list import DiskList

        self._records: DiskList[tuple[str, str, str]] = DiskList()
        self._positions: dict[str, int] | None = {} if readable else None

    def rename(self, reading: "Reading", settings: "Settings") -> Iterator[tuple[str, Any, Any]]:
        """Yield the documents of a reading, each with its name in the place of its id."""
        ignored = ignored_passages(settings)
        unwritten = []
        for position, (id, text, metadata) in enumerate(reading):
            place = reading.place(position)
            assert place is not None
            fields = id if place.unit else place.file, str(place), excerpt(text, ignored)
            unwritten.append(fields)
            if len(unwritten) == _RECORDS_PER_WRITE:
                self._records.extend(unwritten)
                unwritten.clear()
            yield self._new_name(position, fields), text, metadata
        self._records.extend(unwritten)

    def record(self, name: str) -> Record:
        """Return the record that has this name, once `rename` has reached the end."""
        position = int(name) if self._positions is None else self._positions[name]
        return Record(*self._records[position])

    def close(self) -> None:
        """Delete the temporary file."""
        self._records.close()

    def _new_name(self, position: int, fields: tuple[str, str, str]) -> str:
        if self._positions is None:
            return str(position)
        # An index limits the length of an id, and refuses some of the characters in paths.
        name = escape_controls(Record(*fields).description)[-_MAX_NAME_LENGTH:]
        while self._positions.setdefault(name, position) != position:
            name += f" [{position + 1}]"
        return name
