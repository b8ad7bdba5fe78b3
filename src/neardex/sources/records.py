"""Records, and how the fields of any format become their ids, texts, parts and metadata.

A reader yields rows in whatever form suits its format, with an `Origin` that can take a column from
them. Everything else is done here, a column at a time, which is much faster than a row at a time.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from xxhash import xxh3_64_hexdigest

from neardex.errors import NeardexError, SourceError
from neardex.ingest.stream import PartlyRead, StreamItem
from neardex.sources.chat import chat_parts, chat_reasoning, chat_text, is_chat, media_fields
from neardex.sources.errors import NoSuchFieldError
from neardex.sources.fields import ABSENT, EVERY, Columns, Field, FieldSelection
from neardex.sources.streams import decode_error

RecordText: TypeAlias = str | list[str]
RecordMetadata: TypeAlias = dict[str, Any] | None
DocumentTuple: TypeAlias = tuple[str, RecordText, RecordMetadata]
"""A document as a `Reading` yields it: `(id, text, metadata)`. The text may be a list of tokens."""

# A text within both limits may only stand in for a missing one, as "[No abstract available]" does.
_FEW_WORDS, _FEW_CHARACTERS = 8, 60
_MIN_BATCH_RECORDS = 32


class Place(NamedTuple):
    """Where a document came from. It prints as `feed.csv, line 12`.

    Attributes:
        file: The file's path, or "stdin".
        unit: What `number` counts: "line", "row" or "record". It is empty for a whole file.
        number: The document's line, row or record in the file, counting from 1.
    """

    file: str
    unit: str = ""
    number: int = 0

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}" if self.unit else self.file


class Unread(NamedTuple):
    """A file, or a part of one, that was not read. It prints as `scan.pdf: the reason`.

    Attributes:
        file: The path of the file or folder, or "stdin".
        reason: Why it was not read, in words for the user.
    """

    file: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


class UnreadPart(Unread):
    """What was not read of a file that still gave a document."""


class Record(NamedTuple):
    """One document, with all that is needed to compare it with another in detail.

    Attributes:
        position: Its position in the reading, counting from 0.
        parts: The text fields or the turns of a chat, by names that are fit for a message. Empty
            parts are left out, and a text of one part has none.
        other_fields: If the text field was guessed, the record's other strings but its id.
        partly_read: Whether something was left out that may set it apart from its matches.
    """

    position: int
    id: Any
    text: RecordText
    metadata: RecordMetadata = None
    place: Place | None = None
    parts: Mapping[str, RecordText] = {}
    other_fields: Mapping[str, str] = {}
    partly_read: bool = False


@dataclass(frozen=True)
class FileLayout:
    """How a file stores its records, in enough detail to write another file like it.

    Records from two files can go to the same output if the files' layouts are equal.

    Attributes:
        format: The kind of file, as a message should name it.
        columns: What tables must share: the separator and the header, or a Parquet schema.
        start: What a writer needs before the first record: the UTF-8 bytes that come before it,
            a sheet's title and top rows, or the compression inside a Parquet file.
        encoding: The byte order mark, which may be empty, and the encoding of a text file.
    """

    format: str
    columns: Any = None
    start: Any = field(default=b"", compare=False)
    encoding: tuple[bytes, str] = field(default=(b"", "utf-8"), compare=False)


WHOLE_FILES = FileLayout("whole files")


def column_of(rows: Iterable[Any], key: Any) -> list[Any]:
    return list(map(itemgetter(key), rows))


class Origin(NamedTuple):
    """The file that rows come from, and how to make documents of them.

    Attributes:
        unit: What the rows' numbers count, as in `Place`.
        column: Takes some rows and a key, and returns each row's value.
        tidy_column: Does the same for the id and the metadata, which must be fit for JSON.
        is_typed: Whether a number is a mistake in a text field. In a table it may be typed text.
    """

    file: str
    unit: str
    layout: FileLayout
    fields: FieldSelection = FieldSelection((Field("text"),))
    column: Callable[[Any, str], list[Any]] = column_of
    tidy_column: Callable[[Any, str], list[Any]] = column_of
    is_typed: bool = False

    def error_at(self, number: int, error: SourceError) -> SourceError:
        return type(error)(f"{self.unit} {number}: {error}")


class RecordChunk:
    """Consecutive documents from one file, as the parallel lists `ids`, `texts` and `metadata`.

    Attributes:
        numbers: The line, row or record at which each document begins.
        originals: The records as the file has them, in the form that the layout's writer takes.
        start: The position of the first document in the reading.
        rows_without_id: The rows, counting from 0, whose ids are made from their place and text.
        partly_read: Whether its one document is a file of which a part was left out.
    """

    start, partly_read = 0, False

    def __init__(self, origin: Origin, numbers: Sequence[int], rows: Any, originals: Any) -> None:
        self.origin, self.numbers, self.originals, self._rows = origin, numbers, originals, rows
        fields, tidy = origin.fields, partial(origin.tidy_column, rows)
        self._ids = _given_ids(fields.id, tidy) if fields.id else [""] * len(numbers)
        missing = () if all(self._ids) else enumerate(self._ids)
        self.rows_without_id = [row for row, id in missing if not id]
        columns = partial(origin.column, rows)
        self._plain_texts, self.texts = _texts(fields, columns, origin.is_typed)
        self.metadata = _metadata(fields, tidy, rows)
        self.file_name = portable_path(os.path.basename(origin.file))

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def ids(self) -> list[str]:
        """The ids. The missing ones are made on first use, which a pass that copies never needs."""
        return self._with_made_ids(self.rows_without_id)

    def _with_made_ids(self, rows: Iterable[int]) -> list[str]:
        ids, texts, numbers, name = self._ids, self._plain_texts, self.numbers, self.file_name
        for row in rows:
            text = texts[row] if type(texts[row]) is str else "\0".join(texts[row])
            digest = xxh3_64_hexdigest(text.encode("utf-8", "surrogatepass"))
            ids[row] = f"{name}:{numbers[row]}:{digest[:12]}"
        return ids

    @property
    def has_parts(self) -> bool:
        """Whether a record may have `parts` or `other_fields`."""
        fields = self.origin.fields
        # The objects of one chunk need not all have the same keys.
        others = set().union(*self._rows) - fields.taken if fields.others is None else fields.others
        texts = fields.texts[0].values(partial(self.origin.column, self._rows))
        return bool(others) or len(fields.texts) > 1 or not _all_strings(texts)

    def records(self, rows: Sequence[int]) -> Iterator[Record]:
        """Return some records of the chunk, counting from 0."""
        return map(self._record, rows)

    def _record(self, row: int) -> Record:
        origin, fields, rows = self.origin, self.origin.fields, self._rows[row : row + 1]
        columns = partial(origin.column, rows)
        keys = rows[0].keys() - fields.taken if fields.others is None else fields.others
        others = {key: value for key in sorted(keys) if type(value := columns(key)[0]) is str}
        id = self._ids[row] or self._with_made_ids([row])[row]
        document = id, self.texts[row], self.metadata[row]
        place = Place(origin.file, origin.unit, self.numbers[row])
        [parts] = _parts(fields, columns)
        return Record(self.start + row, *document, place, parts, others, self.partly_read)

    def documents(self) -> Iterator[DocumentTuple]:
        """Return `(id, text, metadata)` for each record."""
        documents = zip(self.ids, self.texts, self.metadata, strict=True)
        return map(PartlyRead, documents) if self.partly_read else documents

    def items(self) -> Iterable[StreamItem]:
        """Return the documents in the form that bulk calls take fastest.

        A few records go one by one, to be batched with those that follow. So do records of which
        one is past a limit, so that it alone is refused.
        """
        from neardex.ingest.batch import Batch  # It loads numpy, which plain reading does not need.

        if len(self) >= _MIN_BATCH_RECORDS:
            positions = range(self.start, self.start + len(self))
            with suppress(NeardexError):
                return [Batch.from_columns(self.ids, self.texts, self.metadata, positions)]
        return self.documents()


ReaderItem: TypeAlias = RecordChunk | Origin | NeardexError | Unread | None
"""What a reader yields: documents, an origin whose header must be written even if no record follows
it, the error of a bad record, a part that it passed over, or None when a pipe pauses."""


def runs(keys: Iterable[Any]) -> Iterator[tuple[Any, slice]]:
    """Yield each key with the slice that its run of equal keys takes up."""
    stop = 0
    for key, run in groupby(keys):
        yield key, slice(stop, stop := stop + len(list(run)))


def build_chunks(
    origin: Origin, numbers: Sequence[int], rows: Any, originals: Any
) -> Iterator[ReaderItem]:
    """Yield one chunk or, if that fails, close in on the bad records by halves, in order."""
    if not numbers:
        return
    try:
        chunk = RecordChunk(origin, numbers, rows, originals)
    except (SourceError, UnicodeDecodeError) as error:
        if len(numbers) == 1:
            reason = error if isinstance(error, SourceError) else decode_error(error)
            yield origin.error_at(numbers[0], reason)
            return
        for half in slice(len(numbers) // 2), slice(len(numbers) // 2, None):
            yield from build_chunks(origin, numbers[half], rows[half], originals[half])
    else:
        yield chunk


def texts_and_parts(
    columns: Mapping[str, list[Any]], text_fields: Sequence[str]
) -> tuple[list[RecordText], Iterator[Mapping[str, RecordText]]]:
    """Return the text and the parts of each row of a table, by the same rules as in a file.

    The parts are made only as they are asked for.

    Raises:
        SourceError: If a text column holds something other than text, tokens or chats.
    """
    texts, media = (tuple(map(Field, names)) for names in (text_fields, media_fields(columns)))
    fields = FieldSelection(texts, joined=len(texts) > 1, media=media)
    return _texts(fields, columns.__getitem__)[1], _parts(fields, columns.__getitem__)


def chosen_metadata(fields: Sequence[Field], columns: Columns, count: int) -> list[RecordMetadata]:
    """Return each record's values of these fields by name, without the empty ones."""
    records: list[Any] = [None] * count
    for chosen in dict.fromkeys(fields):
        name, values = str(chosen), chosen.values(columns)
        if records[:1] == [None]:
            records = [{name: value} for value in values]
        else:
            for record, value in zip(records, values, strict=True):
                record[name] = value
        for row, value in enumerate(values) if chosen.path or not all(values) else ():
            if value is None or value == "" or value is ABSENT:
                del records[row][name]
    return records if all(records) else [record or None for record in records]


def portable_path(path: str) -> str:
    r"""Return a path as it is written in ids, the same under any locale and operating system.

    An id must be valid text, so a byte that is not UTF-8 is written as an escape, such as `\xe9`.
    """
    return os.fsencode(path.replace(os.sep, "/")).decode("utf-8", "backslashreplace")


def _metadata(fields: FieldSelection, columns: Columns, rows: Any) -> list[RecordMetadata]:
    if fields.metadata is None:
        records: list[Any] = list(map(dict.copy, rows))
        for key in fields.taken:
            for record in records:
                del record[key]
        records = records if all(records) else [record or None for record in records]
    else:
        records = chosen_metadata(fields.metadata, columns, len(rows))
    # What a record's own metadata object holds is moved up, to where filters can reach it.
    for record in filter(None, records) if fields.lifts_metadata else ():
        if "metadata" in record and isinstance(record["metadata"], dict | None):
            record.update(record.pop("metadata") or {})
    if fields.extra:
        key, extra = fields.extra
        for row, found in enumerate(chosen_metadata([extra], columns, len(rows))):
            if found:
                records[row] = {**(records[row] or {}), key: found[str(extra)]}
    return records


def _given_ids(id_field: Field, columns: Columns) -> list[str]:
    ids = id_field.values(columns)
    if _all_strings(ids):
        return ids
    if ABSENT in ids:
        raise _no_such_path(id_field, "--id-field")
    return [str(id) if type(id) is int else _id(id) for id in ids]


def _id(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["$oid"]:  # As MongoDB exports its ids.
        value = value["$oid"]
    if isinstance(value, dict | list | bool):
        raise SourceError("the id is not text or a number. Name another field with --id-field.")
    return _spelled(value)


def _texts(
    fields: FieldSelection, columns: Columns, is_typed: bool = False
) -> tuple[list[Any], list[Any]]:
    """Return each record's text, first without and then with a title or a chat's reasoning.

    Generated ids are stored, so what they are made from must never change: it is the first form.
    Several fields are joined, and a lone list is taken as tokens.
    """
    values = [each.values(columns) for each in fields.texts]
    rows = zip(*values, strict=True) if all(each.path for each in fields.texts) else ()
    if any(all(value is ABSENT for value in row) for row in rows):
        raise _no_such_path(fields.texts[0], "--text-field")
    texts, reasoning = [], []
    for each, column in zip(fields.texts, values, strict=True):
        if not _all_strings(column):
            lone = not fields.joined and EVERY not in each.path
            if is_typed and lone and any(isinstance(value, int | float) for value in column):
                raise _not_text(each, "a number or a truth value")
            reasoning.append([chat_reasoning(value) if is_chat(value) else "" for value in column])
            media = [medium.values(columns) for medium in fields.media if any(map(is_chat, column))]
            rows = zip(column, *media, strict=True)
            column = [_text(value, each, own_media, tokens=lone) for value, *own_media in rows]
        texts.append(column)
    plain = _joined(texts)
    whole = _joined([plain, *filter(any, reasoning)])
    if fields.title and min(map(len, whole)) <= _FEW_CHARACTERS:
        whole = list(map(_with_title, fields.title.values(columns), whole))
    return plain, whole


def _joined(columns: list[list[Any]]) -> list[Any]:
    if len(columns) == 1:
        return columns[0]
    rows = zip(*columns, strict=True)
    return ["\n".join(filter(None, row)) if any(row[1:]) else row[0] for row in rows]


def _with_title(title: Any, text: RecordText) -> RecordText:
    """Put the title before a text of a few words, such as "NA", that different records share."""
    if type(text) is not str or not 0 < len(text) <= _FEW_CHARACTERS:
        return text
    spelled = _spelled(title) if isinstance(title, str | int | float) else ""
    is_needed = spelled and len(text.split()) <= _FEW_WORDS and title != text.partition("\n")[0]
    return f"{spelled}\n{text}" if is_needed else text


def _parts(fields: FieldSelection, columns: Columns) -> Iterator[dict[str, RecordText]]:
    count = len(fields.texts)
    for row in zip(*(each.values(columns) for each in fields.texts + fields.media), strict=True):
        parts: dict[str, RecordText] = {}
        for each, value in zip(fields.texts, row[:count], strict=True):
            if is_chat(value):
                suffix = f" of {each.quoted}" if fields.joined else ""
                turns = chat_parts(value, row[count:])
                parts |= {name + suffix: text for name, text in turns.items()}
            else:
                parts[each.quoted] = _text(value, each, row[count:], tokens=False)
        parts = {name: text for name, text in parts.items() if text}
        yield parts if len(parts) > 1 else {}


def _text(value: Any, source: Field, media: Sequence[Any], *, tokens: bool) -> RecordText:
    if not isinstance(value, list):
        return _scalar_text(value, source)
    for _ in range(source.path.count(EVERY) - 1):  # Each further "[]" gives a list of lists.
        value = [item for inner in value for item in inner or ()]
    if is_chat(value):
        return chat_text(value, media)
    items = value if _all_strings(value) else [_scalar_text(item, source) for item in value]
    return items if tokens else "\n".join(filter(None, items))


def _scalar_text(value: Any, source: Field) -> str:
    if isinstance(value, dict):
        inner = next(iter(value), "key")
        raise SourceError(
            f'"{source}" holds an object, not text. Name a field inside it with --text-field, as in'
            f' "{source}.{inner}", or "{source}[].{inner}" for a list of objects.'
        )
    if isinstance(value, list):
        raise _not_text(source, "a list of lists")
    return _spelled(value)


def _spelled(value: Any) -> str:
    if value is None or value is ABSENT or value != value:  # Data frames write "no value" as NaN.
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _all_strings(values: list[Any]) -> bool:
    return set(map(type, values)) <= {str}


def _no_such_path(missing: Field, option: str) -> NoSuchFieldError:
    return NoSuchFieldError(
        f'no "{missing}" field. Name one with {option}; in a list, "{missing.key}[0]" is the'
        f' first item and "{missing.key}[]" is every item.'
    )


def _not_text(source: Field, found: str) -> SourceError:
    return SourceError(f'"{source}" holds {found}, not text. Name another with --text-field.')
