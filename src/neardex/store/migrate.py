"""Creating and upgrading the schema. Alembic is imported only when there is work for it."""

import functools
import io
import re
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


def upgrade(executor: Executor, revision: str | None) -> None:
    """Bring the schema up to date from `revision`, as part of the transaction that is open."""
    database = executor.database
    executor.connection.before_migrating()
    for statement in _statements_since(revision, database.dialect.name, database.table_prefix):
        executor.connection.execute_plain(statement)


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
