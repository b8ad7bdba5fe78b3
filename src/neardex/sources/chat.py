"""Turning a chat, which is a list of turns such as `{"role": "user", "content": ...}`, into text.

System and developer turns are left out. Many different chats share one long system prompt, which
would make them all look alike.
"""

import json
from collections.abc import Iterable
from typing import Any

from xxhash import xxh3_64_hexdigest

_CHAT_FIELDS = ("messages", "conversations", "conversation")
_INSTRUCTION_ROLES = ("system", "developer")
# The keys under which a turn, a part of one or a tool call holds what was said.
_CONTENT_KEYS = (
    *("content", "value", "text", "parts", "thinking", "refusal"),
    *("tool_calls", "function_call", "function"),
)
_ARGUMENT_KEYS = ("arguments", "input")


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


def chat_text(turns: list[dict[str, Any]]) -> str:
    """Join what is said in a chat by line breaks, without its system and developer turns."""
    lines = []
    # A stack is used because the parts can be nested more deeply than Python can recurse.
    stack: list[Any] = [turn for turn in reversed(turns) if _role(turn) not in _INSTRUCTION_ROLES]
    while stack:
        item = stack.pop()
        if isinstance(item, list):
            stack += reversed(item)
        elif isinstance(item, dict):
            stack += reversed(_contents(item))
        elif item not in (None, ""):
            lines.append(str(item))
    return "\n".join(lines)


def _role(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from")).lower()


def _contents(item: dict[str, Any]) -> list[Any]:
    """Return what a turn, a part of a turn or a tool call says."""
    for key in _ARGUMENT_KEYS:
        if (arguments := item.get(key)) is not None and item.get("name"):
            return [item["name"], arguments if isinstance(arguments, str) else _as_json(arguments)]
    if contents := [item[key] for key in _CONTENT_KEYS if item.get(key) is not None]:
        return contents
    if not any(value for key, value in item.items() if key not in ("role", "from")):
        return []
    # Anything else, such as an image, counts as one word that differs whenever it does.
    return [xxh3_64_hexdigest(_as_json(item).encode(errors="surrogatepass"))]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
