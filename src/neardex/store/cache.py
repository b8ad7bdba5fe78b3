"""The one cache: whatever an open index has loaded of its segments, within a budget of memory.

A segment never changes, and its token is random. So an item is good for any snapshot that has that
segment, whatever has been committed, rolled back or restored meanwhile.

An item is loaded only after doing without it has cost a good part of what loading would, so a
one-off query never loads the index. When memory is short, the order of `Item` decides what stays,
and then the smaller goes first, since a small segment saves as many reads as a large one.

Threads share the cache without a lock. The worst that a race can do is to load something twice.
"""

import enum
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from neardex.jit import U64
from neardex.store import segments
from neardex.store.executor import Executor
from neardex.store.segments import Segment


class Item(enum.IntEnum):
    """What can be cached of a segment, the most valuable first."""

    KEY_FILTER = 0
    SCREEN = 1
    POSTINGS = 2


_Key = tuple[Item, int, int]


def _key(item: Item, segment: Segment) -> _Key:
    return item, segment.token, segment.high


class Cache:
    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self._values: dict[_Key, tuple[int, Any]] = {}
        self._costs: Counter[_Key] = Counter()
        self.derived: dict[object, Any] = {}
        """Whatever searches have worked out from the items. It is dropped when they change."""

    def get(self, item: Item, segment: Segment) -> Any:
        return self._values.get(_key(item, segment), (0, None))[1]

    def is_due(self, item: Item, segment: Segment, cost: float, price: float) -> bool:
        """Add to the cost of lacking an item, and say whether that has now reached its price."""
        key = _key(item, segment)
        total = self._costs[key] + cost
        self._costs[key] = 0 if total >= price else total  # type: ignore[assignment]
        return total >= price

    def room_for(self, item: Item, size: int) -> int:
        """Return how many bytes are free, or are held by something less valuable than this."""
        held = ((key[0], each) for key, (each, _) in self._values.items())
        return self.budget_bytes - sum(each[1] for each in held if each <= (item, size))

    def put(self, item: Item, segment: Segment, value: object, size: int) -> None:
        values, room = {}, self.budget_bytes
        everything = self._values | {_key(item, segment): (size, value)}
        for key in sorted(everything, key=lambda key: (key[0], everything[key][0])):
            if (room := room - everything[key][0]) >= 0:
                values[key] = everything[key]
        self._values, self.derived = values, {}

    def keep_only(self, current: Iterable[Segment]) -> None:
        """Forget everything about all other segments."""
        keys = {_key(item, segment) for segment in current for item in Item}
        self._costs = Counter({key: self._costs[key] for key in keys})
        self._values = {key: value for key, value in self._values.items() if key in keys}
        self.derived = {}

    def load_postings(
        self, executor: Executor, segment: Segment, postings: U64 | None = None
    ) -> U64 | None:
        """Keep a segment's postings, reading them unless they are given. Return any at hand."""
        size = 8 * segment.postings
        if self.room_for(Item.POSTINGS, size) < size:
            return postings
        if postings is None:
            postings, count = np.empty(segment.postings, np.uint64), 0
            for part in segments.read(executor, segment):
                postings[count : count + len(part)] = part
                count += len(part)
            postings = postings[:count]
        self.put(Item.POSTINGS, segment, postings, size)
        return postings
