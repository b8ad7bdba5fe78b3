"""The notes table: small JSON values under a key, about the inputs that an index has read."""

import json
from typing import Any

from neardex.store import blobs, state
from neardex.store.executor import Executor


def load(executor: Executor, key: str) -> Any:
    """Return the value under `key`, or None if there is none."""
    number = _number(key)
    return next(map(json.loads, blobs.read_range(executor, "notes", number, number + 1)), None)


def save(executor: Executor, key: str, value: Any) -> None:
    executor.delete("notes", [_number(key)])
    blobs.write(executor, "notes", [_number(key)], [json.dumps(value).encode()])


def _number(key: str) -> int:
    return state.checksum(key) >> 1
