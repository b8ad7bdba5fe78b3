"""Which of a record's fields are its text, its id and its metadata."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from neardex.sources.chat import media_fields
from neardex.sources.options import ReadOptions
from neardex.sources.types import NoSuchFieldError

# A name counts only if no name of an earlier group is present.
_TEXT_NAMES = (
    {"text"},
    {"body", "content", "contents", "fulltext", "document", "article", "tokens"},
    {"message", "comment", "review", "tweet", "post", "abstract", "sentence", "paragraph"},
    {"description"},
)
_ID_NAMES = ({"id"}, {"docid", "documentid"}, {"uuid"})
_TITLE_NAMES = ({"title"}, {"headline"})
_MOST_NAMES_LISTED = 30

EVERY = "*"
"""The step of a path that takes every item of a list."""
ABSENT: Any = object()


class Field(NamedTuple):
    """A column or top-level key, and the path to follow inside its value."""

    key: str
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.key, *self.path))


class FieldSelection(NamedTuple):
    """The fields that give a record its id, its text and its metadata."""

    id: Field | None
    texts: tuple[Field, ...]
    metadata: tuple[Field, ...] | None
    """`None` stands for every field that is not `taken`."""
    title: Field | None = None
    """The field to put before a text of only a few words, if the text field was guessed."""
    joined: bool = False
    """Whether several text fields were asked for. `texts` holds those that the record has."""
    extra: Field | None = None
    """The field that `extra_field` names, if the record has it."""
    media: tuple[Field, ...] = ()
    """The fields that hold the images or sounds that a chat is about, if the text is a chat."""

    @property
    def text_names(self) -> tuple[str, ...]:
        """The fields that the texts are made from, each as a message should name it."""
        names = tuple(f'"{field}"'.replace(f".{EVERY}", "[]") for field in self.texts)
        title = f'"{self.title}" (only where the text is a few words)'
        return (*names, title) if self.title else names

    @property
    def taken(self) -> set[str]:
        keys = {field.key for field in self.texts}
        return keys | {self.id.key} if self.id and not self.id.path else keys


def select(
    names: Sequence[str], options: ReadOptions, noun: str = "column", *, guessed: bool = False
) -> FieldSelection:
    """Choose among the `names` of a table's columns, or of an object's fields.

    Pass `guessed` if `options.text_fields` holds the guess made for an earlier record of the file.
    """

    by_number = noun == "column"

    def require(wanted: str, option: str) -> Field:
        if field := find(names, wanted, by_number=by_number):
            return field
        raise NoSuchFieldError(
            f'no "{wanted}" {noun} (found: {format_names(names)}). Name one with {option}.'
        )

    wanted_texts = options.text_fields
    joined = len(wanted_texts) > 1
    if joined and noun != "column":  # Objects differ, and a field that one lacks is empty.
        wanted_texts = tuple(name for name in wanted_texts if find(names, name)) or wanted_texts
    texts = tuple(require(wanted, "--text-field") for wanted in wanted_texts)
    titles = _usual(names, _TITLE_NAMES)[1] if guessed or not texts else []
    title = Field(titles[0]) if titles else None
    texts = texts or (_usual_text(names, noun),)
    if options.id_field is not None and (
        options.require_id or find(names, options.id_field, by_number=by_number)
    ):
        id = require(options.id_field, "--id-field")
    elif ids := [name for name in usual_ids(names) if Field(name) not in texts]:
        id = Field("id" if "id" in ids else ids[0])
    else:
        id = None
    media = tuple(map(Field, sorted(media_fields(names))))
    extra = None
    if name := options.extra_field:
        # What a record's own metadata object holds counts as fields of the record.
        extra = find(names, name, by_number=by_number) or find(names, f"metadata.{name}")
    if options.metadata_fields is None:
        return FieldSelection(id, texts, None, title, joined, extra, media)
    if noun == "column":
        metadata = [require(wanted, "--metadata-field") for wanted in options.metadata_fields]
    else:  # Objects differ, and one that lacks a label is no worse than an empty cell.
        metadata = [field for wanted in options.metadata_fields if (field := find(names, wanted))]
    return FieldSelection(id, texts, tuple(metadata), title, joined, extra, media)


def find(names: Sequence[str], wanted: str, *, by_number: bool = False) -> Field | None:
    """The field meant by a name, a path such as `post.parts[0].body`, or a number from 1."""
    if (name := _match(names, wanted)) is not None:
        return Field(name)
    if by_number and is_number(wanted):
        return Field(names[int(wanted) - 1]) if 1 <= int(wanted) <= len(names) else None
    steps = re.sub(r"\[(\d*|\*)\]", lambda match: f".{match[1] or EVERY}", wanted).split(".")
    for cut in range(len(steps) - 1, 0, -1):
        if (name := _match(names, ".".join(steps[:cut]))) is not None:
            return Field(name, tuple(steps[cut:]))
    return None


def follow(value: Any, path: tuple[str, ...]) -> Any:
    """What lies at the end of `path`, or `ABSENT`."""
    for at, step in enumerate(path):
        if isinstance(value, dict) and (key := _match(list(value), step)) is not None:
            value = value[key]
        elif isinstance(value, list) and step == EVERY:
            found = [follow(item, path[at + 1 :]) for item in value]
            return [item for item in found if item is not ABSENT] or (ABSENT if value else [])
        elif isinstance(value, list) and is_number(step):
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None:
            return ABSENT
    return value


def usual_ids(names: Sequence[str]) -> list[str]:
    return _usual(names, _ID_NAMES)[1]


def text_rank(names: Sequence[str], options: ReadOptions) -> int | None:
    """How surely `names` name the text, 0 being surest; `None` if they do not."""
    if wanted := [field for field in options.text_fields if not is_number(field)]:
        return 0 if any(find(names, field) for field in wanted) else None
    rank, found = _usual(names, _TEXT_NAMES)
    return rank if found else None


def is_number(name: str) -> bool:
    return re.fullmatch("[0-9]{1,9}", name) is not None


def format_names(names: Sequence[str]) -> str:
    shown = [name if len(name) <= 40 else f"{name[:37]}..." for name in names[:_MOST_NAMES_LISTED]]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown):,} more")
    return ", ".join(shown) or "none"


def _usual_text(names: Sequence[str], noun: str) -> Field:
    found = _usual(names, _TEXT_NAMES)[1]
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
