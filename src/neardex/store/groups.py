"""The groups table, which holds the name of the group that a document was assigned to."""

from collections.abc import Mapping, Sequence
from typing import Any

from neardex import ids
from neardex.ids import Id
from neardex.store import state
from neardex.store.transaction import Transaction


def _verified(transaction: Transaction, rows: list[Any]) -> dict[int, Id]:
    if any(checksum != state.checksum(number, name) for number, checksum, name in rows):
        raise transaction.damage_error("a document's group fails its checksum")
    return {number: transaction.id_type.from_text(name) for number, _, name in rows}


def read(transaction: Transaction, numbers: Sequence[int]) -> dict[int, Id]:
    """Return the group of each of these documents that is in one."""
    if not transaction.settings.has_groups:
        return {}
    return _verified(transaction, transaction.fetch_by_number("groups", numbers))


def write(transaction: Transaction, groups: Mapping[int, Id]) -> None:
    """Put documents that are in no group yet into groups. `groups` is keyed by their numbers."""
    if groups:
        if not transaction.settings.has_groups:  # Until now, nothing has had to look for groups.
            transaction.change_settings(transaction.settings.with_groups())
        numbers, names = list(groups), ids.to_stored(list(groups.values()))
        transaction.insert("groups", numbers, list(map(state.checksum, numbers, names)), names)


def member_numbers(transaction: Transaction, group: Id, limit: int = 2**62) -> list[int]:
    """Return the numbers of a group's documents, first added first."""
    if not transaction.settings.has_groups:
        return []
    template = "SELECT * FROM {groups} WHERE name = ? ORDER BY number LIMIT ?"
    members = _verified(transaction, transaction.fetch(template, str(group), limit))
    if set(members.values()) - {group}:
        raise transaction.damage_error("its index of groups is wrong")
    return list(members)


def names_in_use(transaction: Transaction, names: Sequence[Id]) -> set[Id]:
    """Return those of the names that belong to a group with at least one member."""
    if not (transaction.settings.has_groups and names):
        return set()
    rows = transaction.fetch(
        "SELECT value FROM {names}"
        " WHERE (SELECT number FROM {groups} WHERE name = value LIMIT 1) IS NOT NULL",
        transaction.database.encode_list(ids.to_stored(names)),
    )
    return {transaction.id_type.from_text(name) for (name,) in rows}
