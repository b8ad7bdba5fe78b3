"""Keeping an index's tables out of the migrations that an application generates."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from neardex.db.location import database_at
from neardex.store.schema import Tables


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
    return not (type_ == "table" and name and _table_pattern().fullmatch(name))


@functools.cache
def _table_pattern() -> re.Pattern[str]:
    unnamed = database_at(":memory:")
    endings = "|".join(name.removeprefix(unnamed.table_prefix) for name in Tables(unnamed).names)
    return re.compile(rf"{unnamed.table_prefix}(\w+_)?({endings})")
