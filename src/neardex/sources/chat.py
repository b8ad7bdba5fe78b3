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

_Said = list[tuple[str, list[str]]]  # The role and the lines of each turn.

_INSTRUCTION_ROLES = ("system", "developer")
_USER_ROLES = ("user", "human")
# The keys under which a turn, a part of one or a tool call holds what was said.
_CONTENT_KEYS = (
    *("content", "value", "text", "parts", "thinking", "refusal"),
    *("tool_calls", "function_call", "function"),
)
_REASONING_KEYS = ("reasoning_content", "reasoning")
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


def is_chat(value: Any) -> bool:
    """Say whether a value is a list of turns, each with a `role`, or a `from` and a `value`."""
    return isinstance(value, list) and bool(value) and all(map(_is_turn, value))


def _is_turn(item: Any) -> bool:
    return isinstance(item, dict) and ("role" in item or ("from" in item and "value" in item))


def media_fields(names: Iterable[str]) -> list[str]:
    """Return those of `names` that are usual for a field that holds images, sounds or files."""
    return sorted(filter(_MEDIA_NAME.fullmatch, names))


def chat_text(turns: list[dict[str, Any]], media: Iterable[Any] = ()) -> str:
    """Join what is said in a chat by line breaks, without its system and developer turns.

    If the chat has attachments, a last line stands for them. `media` are those that its record
    holds beside the turns.
    """
    said, attachments = _read_turns(turns, media)
    lines = [line for _, lines in said for line in lines]
    if attachments:
        lines.append(" ".join(_attachment_words(attachments, said)))
    return "\n".join(lines)


def chat_reasoning(turns: list[dict[str, Any]]) -> str:
    """Join the reasoning that a model wrote beside its answers."""
    values = (turn.get(key) for turn in turns for key in _REASONING_KEYS)
    return "\n".join(value for value in values if value and isinstance(value, str))


def chat_parts(turns: list[dict[str, Any]], media: Iterable[Any] = ()) -> dict[str, str]:
    """Return each turn, the reasoning and a hash of the attachments, any of which may be empty."""
    said, attachments = _read_turns(turns, media)
    parts = {f"turn {number}": "\n".join(lines) for number, (_, lines) in enumerate(said, 1)}
    hashed = xxh32_hexdigest(_as_bytes(_as_json(attachments))) if attachments else ""
    return parts | {"the reasoning": chat_reasoning(turns), "the attachments": hashed}


def _read_turns(turns: list[dict[str, Any]], media: Iterable[Any]) -> tuple[_Said, list[Any]]:
    attachments = list(filter(None, media))
    said = [(_role(turn), list(_read_turn(turn, attachments))) for turn in turns]
    return [turn for turn in said if turn[0] not in _INSTRUCTION_ROLES], attachments


def _attachment_words(attachments: list[Any], said: _Said) -> Iterator[str]:
    """Make up as many words as the chat has, none of which a chat with other attachments gets.

    Two such chats then have a similarity of at most a third. One word would not do, since a long
    chat would outweigh it. But so many words must not make chats match just because they are about
    the same image, even if `ignore` removes a prompt from their real words. So these are hashes of
    the words of the answers, and they all change if anything that the user said does.
    """
    asked: list[str] = []
    answered: list[str] = []
    for role, lines in said:
        words = asked if role in _USER_ROLES else answered
        words += _PIECE.findall("\n".join(lines).casefold())
    seed = xxh3_64_intdigest(_as_bytes(_as_json([attachments, asked])))
    pieces = list(map(_as_bytes, answered or [""]))
    hashes = (xxh32_hexdigest(piece, seed + repeat) for repeat in count() for piece in pieces)
    return islice(hashes, len(asked) + len(answered) + 1)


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
        attachments += [item[key] for key in media_fields(item) if item[key]]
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
