"""The two tables that have a single row: the settings, and the state that every write updates."""

import json
import os
from typing import NamedTuple

import sqlalchemy as sa
import xxhash

from neardex.errors import NotAnIndexError
from neardex.settings import Settings
from neardex.store import schema
from neardex.store.executor import Executor

SELECT_STATE = schema.select_all("state")
_UPDATE_STATE = schema.update_row("state")


class State(NamedTuple):
    """The state row. Reading it tells a process whether its caches are still current.

    The fields are in the order of the table's columns, some of which have shorter names.
    """

    settings_checksum: int
    """This changes when the index is rebuilt."""
    layout: int
    """A random token that is replaced whenever the segments change."""
    next_number: int = 0
    """The number that the next document will get."""
    documents: int = 0
    first_pending: int = 0
    """The documents from this number on are *pending*: their postings are in no segment yet."""
    pending_postings: int = 0
    """Roughly how many postings the pending documents have."""

    @property
    def removed(self) -> int:
        """How many documents have ever been removed. An older snapshot has a lower count."""
        return self.next_number - self.documents


def select_checksum(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(tables.state.c.checksum)


def checksum(*values: object) -> int:
    return xxhash.xxh3_64_intdigest(ascii(values).encode()) >> 1


def new_token() -> int:
    """Return a key for a cache. It is random, as a counter would repeat itself after a rollback."""
    return int.from_bytes(os.urandom(8)) >> 1


def parse(executor: Executor, rows: list[tuple[int, ...]]) -> State:
    """Verify the result of `SELECT_STATE`."""
    if len(rows) != 1 or rows[0][0] != 0 or checksum(*rows[0][1:-1]) != rows[0][-1]:
        raise executor.damage_error("its counters fail their checksum")
    return State(*rows[0][1:-1])


def save(executor: Executor, state: State) -> tuple[int, ...]:
    """Write the state row, and return it."""
    row = (0, *state, checksum(*state))
    settings, layout, next_number, documents, flushed, pending = state
    executor.execute(
        _UPDATE_STATE, key=0, settings=settings, layout=layout, next_number=next_number,
        documents=documents, flushed=flushed, pending=pending, checksum=row[-1],
    )  # fmt: skip
    return row


def reset(executor: Executor, settings: Settings) -> State:
    """Write these settings, and the state of an empty index."""
    state = State(save_settings(executor, settings), new_token())
    executor.execute(schema.delete_all("state"))
    executor.insert_row("state", 0, *state, checksum(*state))
    return state


def save_settings(executor: Executor, settings: Settings) -> int:
    """Write the settings, and return their checksum, which the state row must be given too."""
    as_json = settings.to_json()
    settings_checksum = checksum(schema.SCHEME, as_json)
    executor.execute(schema.delete_all("settings"))
    executor.insert_row("settings", 0, schema.SCHEME, settings_checksum, as_json)
    return settings_checksum


def load_settings(executor: Executor) -> tuple[int, Settings]:
    """Return the checksum of the stored settings, and the settings."""
    rows = executor.fetch(schema.select_all("settings"))
    if len(rows) != 1 or checksum(rows[0][1], rows[0][3]) != rows[0][2]:
        raise executor.damage_error("its settings fail their checksum")
    _, scheme, stored_checksum, as_json = rows[0]
    if scheme != schema.SCHEME:
        raise NotAnIndexError(
            f"{executor.database.name} was made by a newer release of neardex (hashing scheme"
            f" {scheme}). Upgrade neardex to open it."
        )
    stored = json.loads(as_json)
    # An index from before these settings existed goes on reading texts as it always has.
    absent = {"symbols": False, "fold": False, "match_ignored": not stored["ignore"]}
    has_groups = stored.pop("has_groups", False)
    return stored_checksum, Settings.from_options(absent | stored).with_groups(has_groups)
