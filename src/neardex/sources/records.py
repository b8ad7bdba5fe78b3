"""Records of any format made into documents, a column at a time."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest

from neardex.errors import SourceError
from neardex.sources.chat import chat_parts, chat_text, is_chat, media_fields
from neardex.sources.fields import ABSENT, EVERY, Field, FieldSelection, follow
from neardex.sources.text import describe_decode_error
from neardex.sources.types import (
    NoSuchFieldError,
    ReaderItem,
    RecordMetadata,
    RecordOrigin,
    RecordText,
)
from neardex.sources.types import Record as Record
from neardex.sources.types import RecordChunk as RecordChunk

ColumnGetter = Callable[[str], list[Any]]
"""Gives the value that each record has under a key."""
DocumentColumns = tuple[list[str], list[Any], list[RecordMetadata], Any]
"""The ids, the texts and the metadata of some records."""

# A text within both limits may only stand in for a missing one, as "[No abstract available]" does.
_FEW_WORDS = 8
_FEW_CHARACTERS = 60


def build_chunks(
    origin: RecordOrigin,
    build: Callable[[Sequence[int], Any, Any], DocumentColumns],
    numbers: Sequence[int],
    records: Any,
    originals: Any,
) -> Iterator[ReaderItem]:
    """Build one chunk; if that fails, close in on the bad records by halves, keeping the order."""
    try:
        ids, texts, metadata, details = build(numbers, records, originals)
    except (SourceError, UnicodeDecodeError) as error:
        reason = describe_decode_error(error) if isinstance(error, UnicodeDecodeError) else error
    else:
        yield RecordChunk(origin, numbers, ids, texts, metadata, originals, details)
        return
    if len(numbers) == 1:
        yield origin.error_at(numbers[0], reason)
        return
    middle = len(numbers) // 2
    for half in slice(middle), slice(middle, None):
        yield from build_chunks(origin, build, numbers[half], records[half], originals[half])


def build_ids_and_texts(
    selection: FieldSelection,
    file: str,
    numbers: Sequence[int],
    column: ColumnGetter,
    given: list[Any] | None,
    *,
    typed: bool = False,
) -> tuple[list[str], list[Any]]:
    """Return each record's id and text. `given` is the result of `given_ids`."""
    texts = build_texts(selection, column, typed)
    # A generated id depends on the text field alone, so it is made before any title is added.
    return build_ids(given, file, numbers, texts), _with_titles(selection, column, texts)


def texts_and_parts(
    columns: Mapping[str, list[Any]], text_fields: Sequence[str]
) -> tuple[list[RecordText], list[Mapping[str, RecordText]]]:
    """Return each row's text and its parts, by the same rules as in a file.

    Raises:
        SourceError: If a text column holds something other than text, tokens or chats.
    """
    fields, media = tuple(map(Field, text_fields)), tuple(map(Field, sorted(media_fields(columns))))
    selection = FieldSelection(None, fields, (), joined=len(fields) > 1, media=media)
    texts = build_texts(selection, columns.__getitem__)
    details = details_of(selection, columns.__getitem__, ())
    return texts, [details(row)[0] for row in range(len(texts))]


def details_of(selection: FieldSelection, column: ColumnGetter, others: Sequence[str]) -> Any:
    """Return a function that gives a row's parts and its `others` that hold strings."""

    def details(row: int) -> tuple[dict[str, RecordText], dict[str, str]]:
        parts: dict[str, RecordText] = {}
        media = [column(field.key)[row] for field in selection.media]
        for name, field in zip(selection.text_names, selection.texts, strict=False):
            value = follow(column(field.key)[row], field.path)
            if is_chat(value):
                prefix = f"{name}, " if selection.joined else ""
                parts |= {prefix + key: text for key, text in chat_parts(value, media).items()}
            elif value is not ABSENT and (text := _text(value, field, media, tokens=False)):
                parts[name] = text
        values = {}
        for key in set(others) - selection.taken:
            with contextlib.suppress(KeyError):
                values[key] = column(key)[row]
        strings = {key: value for key, value in values.items() if isinstance(value, str)}
        return parts if len(parts) > 1 else {}, strings

    return details


def given_ids(selection: FieldSelection, column: ColumnGetter) -> list[Any] | None:
    """Return the values of the id field, or None if there is no such field."""
    return selection.id and _field_values(selection.id, column, "--id-field")


def _field_values(field: Field, column: ColumnGetter, option: str) -> list[Any]:
    values = _follow_all(field, column)
    if field.path and ABSENT in values:
        raise _no_such_path(field, option)
    return values


def _follow_all(field: Field, column: ColumnGetter) -> list[Any]:
    values = column(field.key)
    return [follow(value, field.path) for value in values] if field.path else values


def build_texts(selection: FieldSelection, column: ColumnGetter, typed: bool = False) -> list[Any]:
    """Each record's text. Several fields are joined; a lone list is taken as tokens.

    A cell may hold a number that was typed as text, but in a `typed` format that is a mistake.
    """
    fields = selection.texts
    columns = []
    for field, values in zip(fields, _text_values(fields, column), strict=True):
        if not _all_strings(values):
            lone = not selection.joined and EVERY not in field.path
            if typed and lone and any(isinstance(value, int | float) for value in values):
                raise _not_text(field, "a number or a truth value")
            media = [column(each.key) for each in selection.media]
            values = [
                _text(value, field, own_media, tokens=lone)
                for value, *own_media in zip(values, *media, strict=True)
            ]
        columns.append(values)
    if len(columns) == 1:
        return columns[0]
    return ["\n".join(filter(None, parts)) for parts in zip(*columns, strict=True)]


def _with_titles(selection: FieldSelection, column: ColumnGetter, texts: list[Any]) -> list[Any]:
    """Put each record's title before its text, if that is only a few words.

    Different records often share such a text, as in "NA" or "[removed]". A text whose first line
    is already the title stays as it is.
    """
    if selection.title is None or min(map(len, texts)) > _FEW_CHARACTERS:
        return texts
    return [
        f"{_spelled(title)}\n{text}"
        if _is_few_words(text) and _is_title(title) and title != text.partition("\n")[0]
        else text
        for title, text in zip(column(selection.title.key), texts, strict=True)
    ]


def build_ids(
    given: list[Any] | None, file: str, numbers: Sequence[int], texts: Sequence[RecordText]
) -> list[str]:
    """The given ids as text, and for a record with none its file, number and digest."""
    ids = given or [""] * len(numbers)
    if not _all_strings(ids):
        ids = [str(id) if type(id) is int else _id(id) for id in ids]
    if all(ids):
        return ids
    name = portable_path(os.path.basename(file))
    return [
        id or f"{name}:{number}:{_digest(text)}"
        for id, number, text in zip(ids, numbers, texts, strict=True)
    ]


def chosen_metadata(
    fields: Sequence[Field], column: ColumnGetter, count: int
) -> list[RecordMetadata]:
    """Return each record's values by name, without the empty ones."""
    records: list[Any] = []
    has_gaps = False
    for field in dict.fromkeys(fields):
        name, values = str(field), _follow_all(field, column)
        if records:
            for record, value in zip(records, values, strict=True):
                record[name] = value
        else:
            records = [{name: value} for value in values]
        if field.path or not all(values):
            has_gaps = True
            for record, value in zip(records, values, strict=True):
                if value is None or value == "" or value is ABSENT:
                    del record[name]
    return [record or None for record in records] if has_gaps else records or [None] * count


def extra_values(selection: FieldSelection, column: ColumnGetter) -> list[Any]:
    """Return each record's value of the extra field, or nothing if there is no such field."""
    return _follow_all(selection.extra, column) if selection.extra else []


def add_extra_values(records: list[RecordMetadata], name: str | None, values: list[Any]) -> None:
    """Put the result of `extra_values` in the records' metadata, apart from the empty values."""
    for row, value in enumerate(values):
        if name and value is not None and value != "" and value is not ABSENT:
            records[row] = {**(records[row] or {}), name: value}


def lift_metadata(records: list[RecordMetadata]) -> None:
    """Move the content of each record's own metadata object up, where filters can reach it."""
    for record in records:
        if record and isinstance(record.get("metadata", ABSENT), dict | None):
            record.update(record.pop("metadata") or {})


def _text_values(fields: Sequence[Field], column: ColumnGetter) -> list[list[Any]]:
    """Return the values of each text field. A record may lack some of the fields, but not all."""
    if len(fields) == 1 or not any(field.path for field in fields):
        return [_field_values(field, column, "--text-field") for field in fields]
    columns = [_follow_all(field, column) for field in fields]
    if any(all(value is ABSENT for value in values) for values in zip(*columns, strict=True)):
        raise _no_such_path(fields[0], "--text-field")
    return [[None if value is ABSENT else value for value in values] for values in columns]


def _is_few_words(text: RecordText) -> bool:
    return (
        type(text) is str and 0 < len(text) <= _FEW_CHARACTERS and len(text.split()) <= _FEW_WORDS
    )


def _is_title(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(_spelled(value))


def _no_such_path(field: Field, option: str) -> NoSuchFieldError:
    return NoSuchFieldError(
        f'no "{field}" field. Name one with {option}; in a list, "{field.key}[0]" is the'
        f' first item and "{field.key}[]" is every item.'
    )


def _not_text(field: Field, found: str) -> SourceError:
    return SourceError(f'"{field}" holds {found}, not text. Name another with --text-field.')


def portable_path(path: str) -> str:
    r"""Return a path as it is written in ids, the same under any locale and operating system.

    An id must be valid text, so a byte that is not UTF-8 is written as an escape, such as `\xe9`.
    """
    return os.fsencode(path.replace(os.sep, "/")).decode("utf-8", "backslashreplace")


def _all_strings(values: list[Any]) -> bool:
    return set(map(type, values)) <= {str}


def _digest(text: RecordText) -> str:
    joined = text if isinstance(text, str) else "\0".join(text)
    return xxh3_64_hexdigest(joined.encode("utf-8", "surrogatepass"))[:12]


def _text(value: Any, field: Field, media: list[Any], *, tokens: bool) -> RecordText:
    if not isinstance(value, list):
        return _scalar_text(value, field)
    for _ in range(field.path.count(EVERY) - 1):  # Each further "[]" gives a list of lists.
        value = [item for inner in value for item in inner or ()]
    if is_chat(value):
        return chat_text(value, media)
    items = value if _all_strings(value) else [_scalar_text(item, field) for item in value]
    return items if tokens else "\n".join(filter(None, items))


def _scalar_text(value: Any, field: Field) -> str:
    if isinstance(value, dict):
        inner = next(iter(value), "key")
        raise SourceError(
            f'"{field}" holds an object, not text. Name a field inside it with --text-field, as in'
            f' "{field}.{inner}", or "{field}[].{inner}" for a list of objects.'
        )
    if isinstance(value, list):
        raise _not_text(field, "a list of lists")
    return _spelled(value)


def _id(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["$oid"]:  # As MongoDB exports its ids.
        value = value["$oid"]
    if isinstance(value, dict | list | bool):
        raise SourceError("the id is not text or a number. Name another field with --id-field.")
    return _spelled(value)


def _spelled(value: Any) -> str:
    if value is None or value != value:  # NaN is how data frames write "no value".
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)
