"""Making documents from parsed JSON values, whichever kind of JSON file they came from."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import groupby, repeat
from operator import contains, itemgetter
from typing import Any

from neardex.errors import SourceError
from neardex.sources.chat import chat_fields, is_chat
from neardex.sources.fields import ABSENT, FieldSelection, find, follow, select, text_rank
from neardex.sources.options import ReadOptions
from neardex.sources.records import (
    DocumentColumns,
    add_extra_values,
    build_chunks,
    build_ids_and_texts,
    chosen_metadata,
    details_of,
    extra_values,
    given_ids,
    lift_metadata,
)
from neardex.sources.types import NoSuchFieldError, ReaderItem, RecordMetadata, RecordOrigin, Unread

_AS_TYPED = json.JSONDecoder(strict=False, parse_constant=lambda _: None, parse_float=str)


class JsonObjects:
    """Makes the documents of one file. The first good record settles which field is the text."""

    def __init__(self, origin: RecordOrigin, options: ReadOptions) -> None:
        self._origin = origin
        self._options = options
        self._guessed = not options.text_fields
        self._unseen = set(options.metadata_fields or ())
        self._unseen_texts = set(options.text_fields if len(options.text_fields) > 1 else ())
        self._count = 0
        self._wrapped: str | None = None
        self._selection_for = lru_cache(maxsize=1024)(self._select)

    def items(
        self, numbers: Sequence[int], values: list[Any], originals: list[bytes]
    ) -> Iterator[ReaderItem]:
        """Yield the documents made from `values`, and an error for each bad record, in order.

        A value that is a `SourceError` stands for a record that could not be parsed.
        """
        all_objects = set(map(type, values)) == {dict}
        if not all_objects:
            values = [{"text": value} if isinstance(value, str) else value for value in values]
        if values and not self._count and not self._options.text_fields:
            self._wrapped = _wrapped_records(values[0], self._options)
        if not self._options.text_fields and (field := _chat_field(values, self._options)):
            self._options = replace(self._options, text_fields=(field,))
        self._count += len(values)
        if all_objects:
            selections = list(map(self._selection_for, map(tuple, values)))
        else:
            selections = [
                self._selection_for(tuple(value)) if type(value) is dict else _refusal(value)
                for value in values
            ]
        start = 0
        for selection, run in groupby(selections):
            part = slice(start, start + len(list(run)))
            start = part.stop
            if isinstance(selection, SourceError):
                for number, value in zip(numbers[part], values[part], strict=True):
                    yield self._origin.error_at(number, _with_hint(selection, value))
            else:
                origin = self._origin._replace(text_fields=selection.text_names)
                build = partial(self._build, selection)
                yield from build_chunks(origin, build, numbers[part], values[part], originals[part])

    def warnings(self) -> Iterator[Unread]:
        """At the end of the file, report a wrapper object or a misspelt field."""
        if self._wrapped is not None and self._count == 1:
            reason = f"read as one document. {_piping_advice(self._wrapped)}"
            yield Unread(self._origin.file, reason)
        for name in sorted(self._unseen_texts) if self._count else ():
            yield Unread(self._origin.file, f'no record has the --text-field "{name}".')
        for name in sorted(self._unseen) if self._count else ():
            yield Unread(self._origin.file, f'no record has the --metadata-field "{name}".')

    def _select(self, keys: tuple[str, ...]) -> FieldSelection | SourceError:
        try:
            selection = select(keys, self._options, "field", guessed=self._guessed)
        except SourceError as error:
            return error
        if not self._options.text_fields:
            self._options = replace(self._options, text_fields=(selection.texts[0].key,))
        return selection

    def _build(
        self, selection: FieldSelection, numbers: Sequence[int], records: Any, originals: Any
    ) -> DocumentColumns:
        column = partial(_column, records)
        given = given_ids(selection, column)
        if given and float in set(map(type, given)):
            # As a float, the id 1.50 would come back as 1.5.
            as_typed = [_AS_TYPED.decode(text.decode().lstrip("\ufeff")) for text in originals]
            given = given_ids(selection, partial(_column, as_typed))
        file = self._origin.file
        ids, texts = build_ids_and_texts(selection, file, numbers, column, given, typed=True)
        self._unseen_texts = {name for name in self._unseen_texts if not _any_has(records, name)}
        extra = extra_values(selection, column)
        metadata = self._metadata(selection, list(map(dict, records)))
        add_extra_values(metadata, self._options.extra_key, extra)
        others = list(records[0]) if self._guessed else []
        return ids, texts, metadata, details_of(selection, cache(column), others)

    def _metadata(self, selection: FieldSelection, records: Any) -> list[RecordMetadata]:
        if selection.metadata is not None:
            self._unseen = {name for name in self._unseen if not _any_has(records, name)}
            return chosen_metadata(selection.metadata, partial(_column, records), len(records))
        # Nothing can fail from here on, so the records themselves can become the metadata.
        for key in selection.taken:
            for record in records:
                del record[key]
        metadata = [record or None for record in records]
        if any(map(contains, records, repeat("metadata"))):
            lift_metadata(metadata)
        return metadata


def _column(records: list[dict[str, Any]], key: str) -> list[Any]:
    return list(map(itemgetter(key), records))


def _chat_field(values: list[Any], options: ReadOptions) -> str | None:
    """Return the field that holds a chat, if one comes before any usual text field does."""
    for record in values:
        if isinstance(record, dict):
            if text_rank(list(record), options) is not None:
                return None
            if len(names := [name for name in chat_fields(record) if is_chat(record[name])]) == 1:
                return names[0]
    return None


def _any_has(records: list[dict[str, Any]], name: str) -> bool:
    return any(
        (field := find(list(record), name)) and follow(record[field.key], field.path) is not ABSENT
        for record in records
    )


def _refusal(value: Any) -> SourceError:
    if isinstance(value, SourceError):
        return value
    found = "a list" if isinstance(value, list) else json.dumps(value)[:40]
    return NoSuchFieldError(
        f'expected an object such as {{"id": "a", "text": "..."}}, found {found}.'
    )


def _with_hint(error: SourceError, value: Any) -> SourceError:
    key = next(_lists_of_objects(value), None)
    return error if key is None else NoSuchFieldError(f"{error} {_piping_advice(key)}")


def _wrapped_records(value: Any, options: ReadOptions) -> str | None:
    """Return the key of the records in a wrapper that also has a text, such as a description."""
    for key in _lists_of_objects(value):
        outer, inner = (text_rank(list(each), options) for each in (value, value[key][0]))
        if outer and inner is not None and inner <= outer:
            return key
    return None


def _lists_of_objects(value: Any) -> Iterator[str]:
    """Yield the keys that may hold the records of a wrapper such as `{"data": [...]}`."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, list) and len(inner) > 1 and isinstance(inner[0], dict):
            yield key


def _piping_advice(key: str) -> str:
    return (
        f'If the records are the items of "{key}", pipe them in:'
        f" jq -c '.{key}[]' FILE | neardex ..."
    )
