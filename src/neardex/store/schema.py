"""The index's tables as the code sees them, and the SQL of its statements.

`migrations/` creates the tables, and docs/storage-format.md explains their columns.

A statement is written once for both databases, as a template. It has a `?` for each parameter, and
these names in braces:

- The name of a table, such as `{documents}`.
- `{numbers}` or `{names}`: a list that is bound as one parameter, and read as the column `value`.
- `{json_array}`: the aggregate that gives all the values of a column as one JSON array.
- `{joined_signatures}`: the aggregate that joins the signatures of all rows into one blob.
- `{id_is_generated}`: the condition of the partial index that migration 0002 makes.
- `{table_names}`: a SELECT of table names that include the index's own.
- `{product}` and `{size}`: the database's name and version, and the bytes that the index takes.
- `{token}` and `{history}`: those columns of the state row, or what stands in for them.

A list is always joined with CROSS JOIN, because SQLite then looks its values up in the table
whatever statistics an ANALYZE has left behind.
"""

import re
from collections.abc import Mapping
from typing import Any

from neardex.db.database import Database

REVISIONS = ("0001", "0002", "0003")
"""Every revision of the schema that this release can open, oldest first."""

DOCUMENT_TABLES = ("documents", "texts", "fingerprints", "fields", "groups")
TABLES = "version", "settings", "state", "segments", "blocks", "removals", "notes", *DOCUMENT_TABLES


class Statements(dict[str, str]):
    """The SQL of each template, for one database and one revision of the schema."""

    def __init__(self, database: Database, revision: str | None = REVISIONS[-1]) -> None:
        self.database, self.revision = database, revision

    def __missing__(self, template: str) -> str:
        database, placeholder = self.database, "%s" if self.database.is_server else "?"
        names = {name: database.table_name(name).replace("%", "%%") for name in TABLES}
        names |= database.fragments()
        # An older index is only ever read. Its state's checksum changes with each new document.
        names["token"] = "token" if self.revision == REVISIONS[-1] else "checksum"
        names["history"] = "history" if self.revision == REVISIONS[-1] else "NULL"
        sql = self[template] = template.replace("?", placeholder).format_map(names)
        return sql


def include_name(name: str | None, type_: str, parent_names: Mapping[Any, Any]) -> bool:
    """Tell Alembic's autogenerate to leave the tables of every neardex index alone.

    Pass it as `context.configure(include_name=neardex.include_name)`, or call it from a hook of
    your own. Without it, autogenerate writes a migration that drops those tables.

    Args:
        name: The name of something that Alembic has found in the database.
        type_: What it is, such as `"table"` or `"index"`.
        parent_names: The names of the schema and the table that it belongs to.

    Returns:
        False for an index's table, which also hides its columns and SQL indexes. Otherwise True.
    """
    pattern = rf"neardex_(\w+_)?({'|'.join(TABLES)}|marks)"  # Revision 0002 has `marks` too.
    return not (type_ == "table" and name and re.fullmatch(pattern, name))
