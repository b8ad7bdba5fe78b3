"""Creating and upgrading the tables. Alembic is imported only when there is work for it."""

import contextlib
import functools
import io
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from neardex.errors import DamagedIndexError, StorageError
from neardex.settings import Settings
from neardex.store import schema, state, writer
from neardex.store.executor import Executor
from neardex.store.segments import PostingKind
from neardex.store.transaction import Transaction

# Alembic keeps its context in module globals, so even different databases must take turns.
_alembic_lock = threading.Lock()
_ROWS_MOVED_AT_ONCE = 4096


def upgrade(executor: Executor, revision: str | None, new_settings: Settings | None) -> None:
    """Bring the index up to date from `revision`, or create it, in the transaction that is open."""
    database = executor.database
    moves_documents = revision in (None, schema.REVISIONS[0]) and not database.is_server
    if moves_documents:
        _require_no_dependents(executor)
    statements = _statements_since(revision, database.dialect, database.table_prefix)
    executor.connection.migrate(statements, is_new=revision is None)
    if moves_documents:
        _move_documents(executor)
    if new_settings:
        checksum = state.save_settings(executor, new_settings, identity=state.new_token())
        state.clear(executor)
        state.save(executor, state.State(checksum, state.new_token(), token=state.new_token()))
        return
    executor.execute("UPDATE {state} SET token = ?", state.new_token())
    transaction = Transaction.within(executor)
    # If this stops short, the index opens all the same, and asks for a repair.
    with contextlib.suppress(DamagedIndexError):
        transaction.refresh()
        # This gives the index its identity. The settings then have a new checksum, which makes any
        # process of an earlier release that has the index open look at the revision, and stop.
        transaction.change_settings(transaction.settings)
        if revision == schema.REVISIONS[0]:  # This takes the place of its B-tree on the ids.
            writer.write_segments_again(transaction, PostingKind.IDS, allow_damage=True)


def _require_no_dependents(executor: Executor) -> None:
    """Moving the rows would lose an index, fire a trigger, or cascade through a foreign key."""
    table = executor.database.table_name("documents")
    found = executor.connection.fetch(
        "SELECT name FROM sqlite_master WHERE type IN ('index', 'trigger') AND sql IS NOT NULL"
        " AND tbl_name = ? COLLATE NOCASE"
        " UNION SELECT name FROM sqlite_master, pragma_foreign_key_list(name)"
        " WHERE type = 'table' AND \"table\" = ? COLLATE NOCASE",
        (table, table),
    )
    if found:
        raise StorageError(
            f"{executor.database.name} cannot be upgraded while an index, trigger or foreign key of"
            f" the application depends on {table} ({', '.join(name for (name,) in found)})."
            " Drop that, or open the index read-only."
        )


def _move_documents(executor: Executor) -> None:
    """Complete migration 0002, which on SQLite leaves the documents in a table of another name.

    Moving a few at a time lets the new table reuse the old one's pages, so the file stays small.
    """
    table = executor.database.table_name("documents")
    old, previous = f"{table}_0001", None
    while (first := executor.fetch(f"SELECT min(number) FROM {old}")[0][0]) is not None:
        if first == previous:
            raise executor.damage_error("its documents are out of order")
        rows, previous = f"FROM {old} WHERE number < {first + _ROWS_MOVED_AT_ONCE}", first
        executor.connection.execute_plain(f"INSERT INTO {table} SELECT * {rows}", f"DELETE {rows}")
    executor.connection.execute_plain(f"DROP TABLE {old}")


def scripts_folder() -> Path:
    """Find `migrations/`, which is inside the package in a wheel, and at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    packaged = package / "migrations"
    return packaged if packaged.is_dir() else package.parents[1] / "migrations"


@contextlib.contextmanager
def _preserve_proxies() -> Iterator[None]:
    """Put `alembic.op` and `alembic.context` back as they were, once the block has ended.

    Alembic clears both after a migration, but the application may be in the middle of its own.
    """
    from alembic import context, op

    saved = [(vars(module), dict(vars(module))) for module in (context, op)]
    try:
        yield
    finally:
        for namespace, contents in saved:
            namespace.update(contents)


@functools.lru_cache(maxsize=16)
def _statements_since(revision: str | None, dialect: str, table_prefix: str) -> list[str]:
    """Have Alembic write the SQL, which any driver can then run, outside Alembic's lock.

    The result is cached, so a migration must write nothing that differs between indexes.
    """
    with _alembic_lock, _preserve_proxies():
        from alembic import command
        from alembic.config import Config

        script = io.StringIO()
        config = Config(output_buffer=script)
        config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
        config.attributes.update(dialect=dialect, prefix=table_prefix)
        command.upgrade(config, f"{revision or 'base'}:{schema.REVISIONS[-1]}", sql=True)
    without_comments = re.sub(r"(?m)^--.*", "", script.getvalue())
    return [each.strip() for each in without_comments.split(";\n") if each.strip()]
