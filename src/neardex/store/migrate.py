"""Creating and upgrading the schema. Alembic is imported only when there is work for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from neardex import validation
from neardex.errors import NotAnIndexError
from neardex.store import schema
from neardex.store.executor import Executor

# Alembic keeps its context in module globals, so even different databases must take turns.
_alembic_lock = threading.Lock()


def _select_revision(tables: schema.Tables) -> sa.ClauseElement:
    return sa.select(tables.version)


def stored_revision(executor: Executor) -> str:
    """Return the revision of the index's schema, or raise if this release does not know it."""
    found = [str(revision) for (revision,) in executor.fetch(_select_revision)]
    if len(found) != 1 or found[0] not in schema.REVISIONS:
        raise NotAnIndexError(
            f"{executor.database.name} was made by a newer release of neardex (format"
            f" {validation.short_repr(', '.join(found))}). Upgrade neardex to open it."
        )
    return found[0]


def scripts_folder() -> Path:
    """Find `migrations/`, which is inside the package in a wheel, and at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    packaged = package / "migrations"
    return packaged if packaged.is_dir() else package.parents[1] / "migrations"


@contextmanager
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


def upgrade(executor: Executor) -> None:
    """Bring the schema up to date, as part of the transaction that is open."""
    with _alembic_lock, _preserve_proxies():
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
        config.attributes.update(
            connection=executor.connection.wrapper, prefix=executor.database.table_prefix
        )
        try:
            command.upgrade(config, schema.REVISIONS[-1])
        except sa.exc.DBAPIError as error:
            raise executor.connection.translate_error(error.orig or error) from None
