"""Which of a record's fields are its text, its id and its metadata."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from neardex.sources.chat import media_fields
from neardex.sources.errors import NoSuchFieldError, format_names
from neardex.sources.options import ReadOptions

# A name counts only if no name of an earlier group is present.
_TEXT_NAMES = (
    {"text"},
    {"body", "content", "contents", "fulltext", "document", "article", "tokens"},
    {"message", "comment", "review", "tweet", "post", "abstract", "sentence", "paragraph"},
    {"description"},
)
_CHAT_NAMES = ({"messages", "conversations", "conversation"},)
_ID_NAMES = ({"id"}, {"docid", "documentid"}, {"uuid"})
_TITLE_NAMES = ({"title"}, {"headline"})

EVERY = "*"
"""The step of a path that takes every item of a list."""
ABSENT: Any = object()
"""What lies at the end of a path that leads nowhere."""
Columns = Callable[[str], list[Any]]
"""Gives the value that each of some records has under a key."""


class Field(NamedTuple):
    """A column or top-level key, and the path to follow inside its value."""

    key: str
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.key, *self.path))

    @property
    def quoted(self) -> str:
        """The field as a message should name it."""
        return f'"{self}"'.replace(f".{EVERY}", "[]")

    def values(self, columns: Columns) -> list[Any]:
        """Return each record's value, which is `ABSENT` where the path leads nowhere."""
        values = columns(self.key)
        return [_follow(value, self.path) for value in values] if self.path else values


class FieldSelection(NamedTuple):
    """The fields that give a record its id, its text and its metadata.

    Attributes:
        texts: The text fields that the record has.
        id: The field that holds the id, if there is one.
        metadata: The fields to keep. None stands for every key of an object that is not `taken`.
        joined: Whether several text fields were asked for.
        media: The fields that hold the images or sounds that a chat is about.
        title: The field to put before a text of only a few words, if the text field was guessed.
        extra: The metadata key and the field that `extra_field` names, if the record has it.
        others: If the text field was guessed, the other columns. None stands for all other keys.
        lifts_metadata: Whether the keys of an object named "metadata" move to the top level.
        text_names: The fields that the texts are made from, each as a message should name it.
    """

    texts: tuple[Field, ...]
    id: Field | None = None
    metadata: tuple[Field, ...] | None = ()
    joined: bool = False
    media: tuple[Field, ...] = ()
    title: Field | None = None
    extra: tuple[str, Field] | None = None
    others: tuple[str, ...] | None = ()
    lifts_metadata: bool = False
    text_names: tuple[str, ...] = ()

    @property
    def taken(self) -> set[str]:
        keys = {field.key for field in self.texts}
        return keys | {self.id.key} if self.id and not self.id.path else keys


def select(
    names: Sequence[str], options: ReadOptions, noun: str = "column", chats: Iterable[str] = ()
) -> FieldSelection:
    """Choose among the `names` of a table's columns or, with the noun "field", an object's keys.

    `chats` are those of the names that hold a chat. In a table, every field that an option names
    must exist. Objects differ, so one that lacks a field is no worse than a row with an empty cell.
    """
    is_table = noun == "column"

    def found(wanted: Sequence[str], option: str, required: bool = is_table) -> tuple[Field, ...]:
        fields = [find(names, name, by_number=is_table) for name in wanted]
        if required and None in fields:
            raise NoSuchFieldError(
                f'no "{wanted[fields.index(None)]}" {noun} (found: {format_names(names)}).'
                f" Name one with {option}."
            )
        return tuple(filter(None, fields))

    named = options.text_fields
    texts = found(named, "--text-field") or found(named, "--text-field", required=True)
    texts = texts or (_usual_text(names, noun, list(chats)),)
    ids = found([options.id_field] if options.id_field else [], "--id-field", options.require_id)
    usual = [name for name in usual_ids(names) if Field(name) not in texts]
    ids += tuple(map(Field, ["id"] if "id" in usual else usual))
    titles = [] if named else _usual(names, _TITLE_NAMES)[1][:1]
    title_names = [f'"{title}" (only where the text is a few words)' for title in titles]
    # What a record's own metadata object holds counts as fields of the record.
    extra_name, chosen = options.extra_field, options.metadata_fields
    extra = found([extra_name, f"metadata.{extra_name}"] if extra_name else [], "", required=False)
    return FieldSelection(
        texts,
        id=ids[0] if ids else None,
        metadata=chosen if chosen is None else found(chosen, "--metadata-field"),
        joined=len(named) > 1,
        media=tuple(map(Field, media_fields(names))),
        title=Field(titles[0]) if titles else None,
        extra=(options.extra_key or str(extra_name), extra[0]) if extra else None,
        others=() if named else None,
        lifts_metadata=chosen is None and "metadata" in names,
        text_names=(*(field.quoted for field in texts), *title_names),
    )


def with_other_columns(selection: FieldSelection, names: Iterable[str]) -> FieldSelection:
    """Complete a selection for a table, with those of its columns that can serve as metadata."""
    taken = selection.taken
    rest = tuple(name for name in names if name not in taken)
    return selection._replace(
        metadata=tuple(map(Field, rest)) if selection.metadata is None else selection.metadata,
        others=rest if selection.others is None else (),
    )


def find(names: Sequence[str], wanted: str, *, by_number: bool = False) -> Field | None:
    """Return the field meant by a name, a path such as `post.parts[0].body`, or a number from 1."""
    if (name := _match(names, wanted)) is not None:
        return Field(name)
    if by_number and is_number(wanted):
        return Field(names[int(wanted) - 1]) if 1 <= int(wanted) <= len(names) else None
    steps = re.sub(r"\[(\d*|\*)\]", lambda match: f".{match[1] or EVERY}", wanted).split(".")
    for cut in range(len(steps) - 1, 0, -1):
        if (name := _match(names, ".".join(steps[:cut]))) is not None:
            return Field(name, tuple(steps[cut:]))
    return None


def usual_ids(names: Sequence[str]) -> list[str]:
    return _usual(names, _ID_NAMES)[1]


def text_rank(names: Sequence[str], options: ReadOptions) -> int | None:
    """Say how surely `names` name the text, 0 being surest, or return None if they do not."""
    if wanted := [field for field in options.text_fields if not is_number(field)]:
        return 0 if any(find(names, field) for field in wanted) else None
    rank, found = _usual(names, _TEXT_NAMES)
    return rank if found else None


def is_number(name: str) -> bool:
    return re.fullmatch("[0-9]{1,9}", name) is not None


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    for at, step in enumerate(path):
        if isinstance(value, dict) and (key := _match(list(value), step)) is not None:
            value = value[key]
        elif isinstance(value, list) and step == EVERY:
            found = [_follow(item, path[at + 1 :]) for item in value]
            return [item for item in found if item is not ABSENT] or (ABSENT if value else [])
        elif isinstance(value, list) and is_number(step):
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None:
            return ABSENT
    return value


def _usual_text(names: Sequence[str], noun: str, chats: list[str]) -> Field:
    found = _usual(names, _TEXT_NAMES)[1] or _usual(chats, _CHAT_NAMES)[1]
    if len(found) == 1 or "text" in found:
        return Field("text" if "text" in found else found[0])
    problem = f"more than one {noun} could be the text" if found else f'no "text" {noun}'
    raise NoSuchFieldError(f"{problem} (found: {format_names(names)}). Name one with --text-field.")


def _usual(names: Sequence[str], groups: Sequence[set[str]]) -> tuple[int, list[str]]:
    folded = [_fold(name) for name in names]
    for rank, group in enumerate(groups):
        if found := [name for name, key in zip(names, folded, strict=True) if key in group]:
            return rank, found
    return len(groups), []


def _match(names: Sequence[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    key = _fold(wanted)
    return next((name for name in names if _fold(name) == key), None)


def _fold(name: str) -> str:
    """`Full Text`, `full_text` and `fullText` are one name."""
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())
