"""The two single-row tables: the settings, and the counters that every write updates."""

import json
import os
from typing import NamedTuple

import xxhash

from neardex.errors import NotAnIndexError
from neardex.settings import Settings
from neardex.store import schema
from neardex.store.session import Session


class State(NamedTuple):
    settings: int
    """The settings' checksum, by which an open handle notices a rebuild."""
    layout: int
    """Drawn afresh whenever segments change. A counter would repeat itself after a rollback."""
    next_number: int = 0
    documents: int = 0
    flushed: int = 0
    """Documents from this number on are pending: their postings are in no segment yet."""
    pending: int = 0
    """About how many postings those have."""


def checksum(*values: object) -> int:
    return xxhash.xxh3_64_intdigest(ascii(values).encode()) >> 1


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


SELECT = schema.select_all("state")


def parse(session: Session, rows: list[tuple[int, ...]]) -> State:
    if len(rows) != 1 or rows[0][0] != 0 or checksum(*rows[0][1:-1]) != rows[0][-1]:
        raise session.damaged("its counters fail their checksum")
    return State(*rows[0][1:-1])


def save(session: Session, state: State) -> None:
    session.run(schema.update_row("state"), key=0, checksum=checksum(*state), **state._asdict())


def reset(session: Session, settings: Settings) -> State:
    """Write both rows anew, for an index that has no segments."""
    text = settings.to_json()
    state = State(checksum(schema.SCHEME, text), new_token())
    for table in ("settings", "state"):
        session.run(schema.delete_all(table))
    session.insert("settings", [0], [schema.SCHEME], [state.settings], [text])
    session.insert("state", *([value] for value in (0, *state, checksum(*state))))
    return state


def load_settings(session: Session) -> tuple[int, Settings]:
    """The settings' checksum, and the settings."""
    rows = session.rows(schema.select_all("settings"))
    if len(rows) != 1 or checksum(rows[0][1], rows[0][3]) != rows[0][2]:
        raise session.damaged("its settings fail their checksum")
    _, scheme, stored, text = rows[0]
    if scheme != schema.SCHEME:
        raise NotAnIndexError(
            f"{session.database.name} was made by a newer release of neardex (hashing scheme"
            f" {scheme}). Upgrade neardex to open it."
        )
    return stored, Settings.of(json.loads(text))
