"""The one bounded cache."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Bounded(dict[Key, Item]):
    """A dict that `add` keeps to about `limit` items. Threads may share it without a lock."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def add(self, key: Key, item: Item) -> Item:
        """Gives the item that is then under `key`, which may be another thread's. If full, the oldest quarter goes."""
        if len(self) >= self.limit:
            for old in list(self)[: -(-self.limit // 4)]:
                self.pop(old, None)
        return self.setdefault(key, item)
