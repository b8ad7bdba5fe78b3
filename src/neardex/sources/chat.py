"""Turning a chat, which is a list of turns such as `{"role": "user", "content": ...}`, into text.

System and developer turns are left out. Many different chats share one long system prompt, which
would make them all look alike.

An *attachment* is whatever in a chat is not prose: an image, a sound, a file or a tool call. Chats
with different attachments are different, however many words they share. See `_attachment_words`.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from xxhash import xxh3_64_intdigest, xxh32_hexdigest

_CHAT_FIELDS = ("messages", "conversations", "conversation")
_INSTRUCTION_ROLES = ("system", "developer")
_USER_ROLES = ("user", "human")
# The keys under which a turn, a part of one or a tool call holds what was said.
_CONTENT_KEYS = (
    *("content", "value", "text", "parts", "thinking", "refusal"),
    *("tool_calls", "function_call", "function"),
)
# A turn or a part that has nothing but these keys is empty.
_DESCRIPTIVE_KEYS = ("role", "from", "type")
_ARGUMENT_KEYS = ("arguments", "input")
# The roles, and the types of part, whose text is a tool call.
_CALL_KINDS = ("tool_call", "function_call")
_MEDIA_NAME = re.compile(
    r"(input_)?((image|audio|video|attachment)s?|files|documents|media|(inline|file)_?data)"
    r"(_?(url|path|file|name|id)s?)?",
    re.IGNORECASE,
)
# This finds at least as many pieces as the tokenizer finds tokens. From U+0E00 on there are scripts
# without spaces, so there each character is a piece.
_PIECE = re.compile(r"[^\W\u0e00-\U0010ffff]+|[^\s.,;:!?]")


def chat_fields(names: Iterable[str]) -> list[str]:
    """Return those of `names` that are usual for a field that holds a chat."""
    return [name for name in names if name.lower() in _CHAT_FIELDS]


def is_chat(value: Any) -> bool:
    """Say whether a value is a list of turns, each with a `role`, or a `from` and a `value`."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(
            isinstance(turn, dict) and ("role" in turn or ("from" in turn and "value" in turn))
            for turn in value
        )
    )


def media_fields(names: Iterable[str]) -> list[str]:
    """Return those of `names` that are usual for a field that holds images, sounds or files."""
    return [name for name in names if _MEDIA_NAME.fullmatch(name)]


def chat_text(turns: list[dict[str, Any]], media: Iterable[Any] = ()) -> str:
    """Join what is said in a chat by line breaks, without its system and developer turns.

    If the chat has attachments, a last line stands for them. `media` are those that its record
    holds beside the turns.
    """
    attachments = list(filter(None, media))
    said: list[tuple[str, str]] = []
    for turn in turns:
        lines, role = list(_read_turn(turn, attachments)), _role(turn)
        if role not in _INSTRUCTION_ROLES:
            said += [(role, line) for line in lines]
    lines = [line for _, line in said]
    if attachments:
        lines.append(" ".join(_attachment_words(attachments, said)))
    return "\n".join(lines)


def chat_parts(turns: list[dict[str, Any]], media: Iterable[Any] = ()) -> dict[str, str]:
    """Return what is said in each turn, without the system and developer turns."""
    said = [turn for turn in turns if _role(turn) not in _INSTRUCTION_ROLES]
    texts = ("\n".join(_read_turn(turn, [])) for turn in said)
    return {f"turn {number}": text for number, text in enumerate(texts, 1) if text}


def _attachment_words(attachments: list[Any], said: list[tuple[str, str]]) -> Iterator[str]:
    """Make up as many words as the chat has, none of which a chat with other attachments gets.

    Two such chats then have a similarity of at most a third. One word would not do, since a long
    chat would outweigh it. But so many words must not make chats match just because they are about
    the same image, even if `ignore` removes a prompt from their real words. So these are hashes of
    the words of the answers, and they all change if anything that the user said does.
    """
    asked: list[str] = []
    answered: list[str] = []
    for role, line in said:
        (asked if role in _USER_ROLES else answered).extend(_PIECE.findall(line.casefold()))
    seed = xxh3_64_intdigest(_as_bytes(_as_json([attachments, asked])))
    pieces = list(map(_as_bytes, answered or [""]))
    words = (xxh32_hexdigest(piece, seed + repeat) for repeat in count() for piece in pieces)
    return islice(words, len(asked) + len(answered) + 1)


def _role(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from")).lower()


def _read_turn(turn: dict[str, Any], attachments: list[Any]) -> Iterator[str]:
    """Yield the lines of text in a turn, and append its attachments to the list."""
    # A stack is used because the parts can be nested more deeply than Python can recurse.
    stack: list[Any] = [turn]
    while stack:
        item = stack.pop()
        if isinstance(item, list):
            stack += reversed(item)
        elif isinstance(item, dict):
            stack += reversed(_contents(item, attachments))
        elif item not in (None, ""):
            yield str(item)


def _contents(item: dict[str, Any], attachments: list[Any]) -> list[Any]:
    """Return what a turn, a part of a turn or a tool call says, and note its attachments."""
    contents = [item[key] for key in _CONTENT_KEYS if item.get(key) is not None]
    if contents and (_role(item) in _CALL_KINDS or item.get("type") in _CALL_KINDS):
        attachments += map(_parsed, contents)
    for key in _ARGUMENT_KEYS:
        if (arguments := item.get(key)) is not None and (name := item.get("name")):
            attachments.append([name, _parsed(arguments)])
            contents += [name, arguments if isinstance(arguments, str) else _as_json(arguments)]
    if any(contents):
        attachments += [item[key] for key in sorted(media_fields(item)) if item[key]]
    elif any(value for key, value in item.items() if key not in _DESCRIPTIVE_KEYS):
        attachments.append(item)
    return contents


def _parsed(arguments: Any) -> Any:
    """Parse arguments that are written as JSON, so that their order and spacing do not count."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
