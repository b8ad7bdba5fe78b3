"""The parts of upgrading the first format that a migration's fixed SQL cannot express."""

import contextlib
from collections.abc import Iterator

from neardex.errors import DamagedIndexError, StorageError
from neardex.store import id_index, state
from neardex.store.executor import Executor
from neardex.store.transaction import Transaction

_ROWS_MOVED_AT_ONCE = 4096


@contextlib.contextmanager
def moving_documents(executor: Executor) -> Iterator[None]:
    """Surround migration 0002, which on SQLite leaves the documents in a table of another name."""
    if executor.database.is_server:
        yield
        return
    connection, table = executor.connection, executor.tables.documents.name
    _require_no_dependents(executor, table)
    # With this setting, the application's views do not follow the old table to its new name.
    ((was_legacy,),) = connection.fetch("PRAGMA legacy_alter_table")
    connection.execute("PRAGMA legacy_alter_table = ON")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA legacy_alter_table = {was_legacy}")
    # Moving a few at a time lets the new table reuse the old one's pages, so the file stays small.
    old, previous = f"{table}_0001", None
    while (first := connection.fetch(f"SELECT min(number) FROM {old}")[0][0]) is not None:
        if first == previous:
            raise executor.damage_error("its documents are out of order")
        rows, previous = f"FROM {old} WHERE number < {first + _ROWS_MOVED_AT_ONCE}", first
        connection.execute_plain(f"INSERT INTO {table} SELECT * {rows}")
        connection.execute_plain(f"DELETE {rows}")
    connection.execute_plain(f"DROP TABLE {old}")


def _require_no_dependents(executor: Executor, table: str) -> None:
    """Moving the rows would lose an index, fire a trigger, or cascade through a foreign key."""
    found = executor.connection.fetch(
        "SELECT name FROM sqlite_master WHERE type IN ('index', 'trigger') AND sql IS NOT NULL"
        " AND tbl_name = :name COLLATE NOCASE"
        " UNION SELECT name FROM sqlite_master, pragma_foreign_key_list(name)"
        " WHERE type = 'table' AND \"table\" = :name COLLATE NOCASE",
        {"name": table},
    )
    if found:
        raise StorageError(
            f"{executor.database.name} cannot be upgraded while an index, trigger or foreign key of"
            f" the application depends on {table} ({', '.join(name for (name,) in found)})."
            " Drop that, or open the index read-only."
        )


def index_ids(transaction: Transaction) -> None:
    """Write what takes the place of the B-tree on the ids, which the migration has dropped."""
    # The settings are saved with more keys than release 0.1.0 knew. Their new checksum makes any
    # process of that release that has the index open look at the revision, and stop.
    old_checksum, settings = state.load_settings(transaction)
    new_checksum = state.save_settings(transaction, settings)
    # If this stops short, the state no longer fits the settings, and the index asks for a repair.
    with contextlib.suppress(DamagedIndexError):
        before = state.parse(transaction, transaction.fetch(state.SELECT_STATE))
        if before.settings_checksum == old_checksum:
            layout = state.new_token()
            transaction.state = before._replace(settings_checksum=new_checksum, layout=layout)
            id_index.build(transaction)
            transaction.save_state()
