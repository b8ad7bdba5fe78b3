"""The tables that have a single row: the format's revision, the settings, and the state.

The notes are here too. Each is a small JSON value that a caller has saved under a key.
"""

import json
import os
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from neardex.errors import NotAnIndexError
from neardex.limits import LATEST_SCHEME
from neardex.settings import Settings
from neardex.store import schema
from neardex.store.executor import Executor
from neardex.validation import short_repr

_HISTORY_BYTES = 64 * 8
_COUNTERS = "settings, layout, next_number, documents, flushed, pending"
_SELECT = f"SELECT {_COUNTERS}, {{token}}, {{history}}, checksum FROM {{state}} WHERE number = 0"
_UPDATE = (
    f"UPDATE {{state}} SET ({_COUNTERS}, token, history, checksum) = (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    " WHERE number = 0"
)


class State(msgspec.Struct, frozen=True, gc=False):
    """The state row, which every write replaces. Some of its columns have shorter names."""

    settings_checksum: int
    layout: int
    """A random value that is replaced whenever the list of segments changes."""
    next_number: int = 0
    """The number that the next document will get."""
    documents: int = 0
    first_pending: int = 0
    """The documents from this number on are *pending*: their postings are in no segment yet."""
    pending_postings: int = 0
    """Roughly how many postings the pending documents have."""
    token: int = -1
    """A random value that identifies this state. One that was rolled back never comes again."""
    history: bytes = b""
    """The tokens of the last few states that led to this one."""

    def follows(self, token: int) -> bool:
        """Say whether this is known to be the state with that token, or to have come from it."""
        return token == self.token or token.to_bytes(8, signed=True) in self.history

    def after_write(self, **changes: Any) -> "State":
        history = (self.token.to_bytes(8, signed=True) + self.history)[:_HISTORY_BYTES]
        return msgspec.structs.replace(self, token=new_token(), history=history, **changes)


def checksum(*values: object) -> int:
    return xxh3_64_intdigest(ascii(values).encode()) >> 1


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


def load(executor: Executor, known: State | None = None) -> State:
    """Read the state. If it is the `known` one, that is returned, and nothing is verified."""
    for *counters, token, history, stored_checksum in executor.fetch(_SELECT):
        if known and token == known.token:
            return known
        is_typed = type(token) is int and type(history or b"") is bytes
        if is_typed and checksum(*counters) == stored_checksum:
            return State(*counters, token, history or b"")  # type: ignore[call-arg]
    raise executor.damage_error("its counters fail their checksum")


def save(executor: Executor, state: State) -> None:
    values = msgspec.structs.astuple(state)
    executor.execute(_UPDATE, *values, checksum(*values[:-2]))


def clear(executor: Executor) -> None:
    """Make sure that there is a row for `save` to overwrite, however damaged the table is."""
    executor.execute("DELETE FROM {state}")
    executor.insert_row("state", 0, 0, 0, 0, 0, 0, 0, 0, 0, b"")


def save_settings(executor: Executor, settings: Settings, identity: int) -> int:
    """Write the settings, and return their checksum, which the state must be given too."""
    as_json = json.dumps(json.loads(settings.to_json()) | {"identity": identity})
    settings_checksum = checksum(settings.scheme, as_json)
    executor.execute("DELETE FROM {settings}")
    executor.insert_row("settings", 0, settings.scheme, settings_checksum, as_json)
    return settings_checksum


def load_settings(executor: Executor) -> tuple[int, Settings, int]:
    """Return the checksum of the settings, the settings, and the identity of the index.

    The identity is a random value that only copies of this index share. An older format has 0.
    """
    rows = executor.fetch("SELECT scheme, settings, checksum FROM {settings}")
    if len(rows) != 1 or checksum(*rows[0][:2]) != rows[0][2]:
        raise executor.damage_error("its settings fail their checksum")
    scheme, as_json, stored_checksum = rows[0]
    if scheme > LATEST_SCHEME:
        raise _newer_release_error(executor, f"hashing scheme {scheme}")
    stored = json.loads(as_json)
    # An index from before these settings existed goes on reading texts as it always has.
    absent = {"symbols": False, "fold": False, "scheme": 1, "match_ignored": not stored["ignore"]}
    has_groups, identity = stored.pop("has_groups", False), stored.pop("identity", 0)
    return stored_checksum, Settings.from_options(absent | stored).with_groups(has_groups), identity


def load_revision(executor: Executor) -> str:
    """Return the revision of the index's schema, or raise if this release does not know it."""
    found = ", ".join(str(revision) for (revision,) in executor.fetch("SELECT * FROM {version}"))
    if found not in schema.REVISIONS:
        raise _newer_release_error(executor, f"format {short_repr(found)}")
    return found


def load_note(executor: Executor, key: str) -> Any:
    """Return the value that was saved under `key`, or None if there is none."""
    number = checksum(key) >> 1
    found = executor.read_blobs("notes", range(number, number + 1), all_exist=False)
    return json.loads(found[0]) if found else None


def save_note(executor: Executor, key: str, value: Any) -> None:
    numbers = [checksum(key) >> 1]
    executor.delete("notes", numbers)
    executor.write_blobs("notes", numbers, [json.dumps(value).encode()])


def _newer_release_error(executor: Executor, evidence: str) -> NotAnIndexError:
    return NotAnIndexError(
        f"{executor.database.name} was made by a newer release of neardex ({evidence}). Upgrade"
        " neardex to open it."
    )
