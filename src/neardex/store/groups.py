"""The groups table, which holds the name of the group that a document was assigned to."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from neardex import ids
from neardex.ids import Id
from neardex.store import documents, schema, state
from neardex.store.partitions import same_partition
from neardex.store.transaction import Transaction


def read(transaction: Transaction, numbers: Sequence[int]) -> dict[int, Id]:
    """Return the group of each of these documents that is in one."""
    if not (transaction.settings.has_groups and numbers):
        return {}
    rows = transaction.fetch_for_values(schema.select_by_number("groups"), numbers)
    names = transaction.id_type.from_stored(_verified_names(transaction, rows))
    return {row[0]: name for row, name in zip(rows, names, strict=True)}


def _verified_names(transaction: Transaction, rows: list[Any]) -> list[str]:
    if any(checksum != state.checksum(number, name) for number, checksum, name in rows):
        raise transaction.damage_error("a document's group fails its checksum")
    return [name for _, _, name in rows]


def write(transaction: Transaction, groups: Mapping[int, Id]) -> None:
    """Put documents that are in no group yet into groups. `groups` is keyed by their numbers."""
    if not groups:
        return
    if not transaction.settings.has_groups:  # Until now, no operation has had to look for groups.
        checksum = state.save_settings(transaction, transaction.settings.with_groups())
        transaction.use_state(transaction.state._replace(settings_checksum=checksum))
        transaction.save_state()
    numbers, names = list(groups), ids.to_stored(list(groups.values()))
    transaction.insert("groups", numbers, list(map(state.checksum, numbers, names)), names)


def _select_members(tables: schema.Tables) -> sa.ClauseElement:
    table = tables.groups
    return sa.select(table).where(table.c.name == sa.bindparam("name")).order_by(table.c.number)


def member_numbers(transaction: Transaction, group: Id) -> list[int]:
    """Return the numbers of a group's documents, first added first."""
    if not transaction.settings.has_groups:
        return []
    rows = transaction.fetch(_select_members, name=str(group))
    if not set(_verified_names(transaction, rows)) <= {str(group)}:
        raise transaction.damage_error("its index of groups is wrong")
    return [row[0] for row in rows]


def is_in_another_partition(transaction: Transaction, group: Id, encoded_metadata: str) -> bool:
    """Say whether a group's members are in another partition than a document with this metadata."""
    if (key := transaction.settings.partition_by) is None:
        return False
    first = documents.by_number(transaction, member_numbers(transaction, group)[:1])
    return not all(same_partition(key, each, encoded_metadata) for each in first.metadata)


def _select_names_in_use(tables: schema.Tables) -> sa.ClauseElement:
    table, names = tables.groups, tables.value_list(sa.Text)
    member = sa.select(table.c.number).where(table.c.name == names.c.value)
    first = member.limit(sa.literal_column("1")).offset(sa.literal_column("0")).scalar_subquery()
    return sa.select(names.c.value).where(first.is_not(None))


def names_in_use(transaction: Transaction, names: Sequence[Id]) -> set[Id]:
    """Return those of the names that belong to a group with at least one member."""
    if not transaction.settings.has_groups:
        return set()
    rows = transaction.fetch_for_values(_select_names_in_use, ids.to_stored(names))
    return set(transaction.id_type.from_stored([name for (name,) in rows]))
