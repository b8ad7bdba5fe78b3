"""Creating and upgrading the schema. Alembic is imported only when there is work for it."""

import threading
from pathlib import Path

import sqlalchemy as sa

from neardex import validation
from neardex.errors import NotAnIndexError
from neardex.store import schema
from neardex.store.session import Session

# Alembic keeps its context in module globals, so even different databases must take turns.
_alembic = threading.Lock()


def _select_revision(t: schema.Tables) -> sa.ClauseElement:
    return sa.select(t.version)


def stored_revision(session: Session, tables: list[str]) -> str | None:
    """The schema's revision, or None if the database holds no such index."""
    if session.tables.version.name not in tables:
        return None
    found = [str(revision) for (revision,) in session.rows(_select_revision)]
    if len(found) != 1 or found[0] not in schema.REVISIONS:
        raise NotAnIndexError(
            f"{session.database.name} was made by a newer release of neardex (format"
            f" {validation.short_repr(', '.join(found))}). Upgrade neardex to open it."
        )
    return found[0]


def scripts_folder() -> Path:
    """`migrations/`: inside the package in a wheel, and at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    packaged = package / "migrations"
    return packaged if packaged.is_dir() else package.parents[1] / "migrations"


def upgrade(session: Session) -> None:
    """Bring the schema up to date, as part of the session's transaction."""
    with _alembic:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
        config.attributes.update(connection=session.link.connection, prefix=session.tables.prefix)
        try:
            command.upgrade(config, schema.REVISIONS[-1])
        except sa.exc.DBAPIError as error:
            raise session.explain(error.orig or error) from None
