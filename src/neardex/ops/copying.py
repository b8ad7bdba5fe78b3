"""Whole-index operations: compacting, backing up, and merging one index into another."""

import os
import tempfile
from pathlib import Path

from neardex import validation
from neardex.errors import DuplicateIdError, InvalidValueError, StorageError
from neardex.ops import add as adding
from neardex.results import Counts
from neardex.settings import BANDING
from neardex.store import documents, state, writer
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store

_SIDE_FILES = ("-wal", "-shm", "-journal")


def compact(store: Store) -> None:
    store.require_writable()
    store.require_no_transaction()
    # One step to a transaction, so that other writers get their turns. A busy one could keep
    # making new segments for ever, so the steps are counted out beforehand.
    with store.writing() as snapshot:
        writer.flush(snapshot)
        state.save(snapshot, snapshot.state)
        steps = writer.steps_to_merge_all(snapshot)
    for _ in range(steps):
        with store.writing() as snapshot:
            if not writer.merge(snapshot, 0, everything=True):
                break
            state.save(snapshot, snapshot.state)
    with store.connection() as session:
        session.call(session.database.vacuum, session.tables.names)


def backup(store: Store, path: str | os.PathLike[str], overwrite: bool) -> None:
    copy = store.database.copier()
    target, own = Path(validation.path("path", path)), store.database.file
    own_files = [f"{own}{suffix}" for suffix in ("", *_SIDE_FILES)] if own else []
    try:
        if os.path.realpath(target) in own_files or (
            own and target.exists() and target.samefile(own)
        ):
            raise InvalidValueError(f"{target} is the index itself. Name another file.")
        if os.path.lexists(target) and not overwrite:
            raise InvalidValueError(
                f"{target} exists. To replace it, use overwrite=True (--force)."
            )
        for suffix in _SIDE_FILES:
            if os.path.exists(f"{target}{suffix}"):
                raise InvalidValueError(
                    f"{target}{suffix} exists, so a database of that name is open or was not"
                    " closed, and its log would damage the backup. Name another file."
                )
        # Made beside its place and then renamed, so a backup that exists is a whole one.
        with tempfile.TemporaryDirectory(prefix=".neardex-", dir=target.parent) as folder:
            draft = Path(folder, "backup")
            with store.connection() as session:
                session.call(copy, draft)
            if own:
                draft.chmod(os.stat(own).st_mode & 0o777 | 0o600)
            _sync(draft, os.O_RDWR)
            draft.replace(target)
        if os.name == "posix":
            _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        if isinstance(error, StorageError):
            raise
        raise StorageError(f"The backup {target} cannot be written: {error.strerror}.") from None


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def merge(store: Store, other: Store) -> Counts:
    with store.writing() as target, other.reading() as source:
        theirs = source.sketcher.settings.as_dict()
        target.sketcher.settings.require(
            {name: value for name, value in theirs.items() if name not in BANDING},
            target.database.name,
            f"{source.database.name} has",
            "Only indexes that read and keep texts alike can be merged. Nothing was written.",
        )
        for rows in source.scan() if target.state.documents else ():
            _unheld(target, source, rows)
        added = 0
        for page in source.scan():
            rows = _unheld(target, source, page)
            whole: list[tuple[slice, list[bytes]]] = [(slice(None), [])]
            for part, texts in source.text_pages(rows.numbers) if theirs["store_text"] else whole:
                some = rows.part(part)
                added += len(writer.append(target, some, source.sketches(some), texts))
        return Counts(added, source.state.documents - added)


def _unheld(target: Snapshot, source: Snapshot, rows: documents.Rows) -> documents.Rows:
    """Those of the source's `rows` that the target lacks. A clash of ids is an error."""
    held = adding.held_under(target, documents.verified(source, rows).ids)
    if not held:
        return rows
    for id, digest, fields in zip(rows.ids, rows.digests, rows.metadata, strict=True):
        if id in held and (differing := adding.difference(held[id], digest, fields)):
            raise DuplicateIdError(
                f"The id {validation.short_repr(id)} of {source.database.name} is already in"
                f" {target.database.name} with {differing}. Nothing was written."
            )
    return rows.take([i for i, id in enumerate(rows.ids) if id not in held])
