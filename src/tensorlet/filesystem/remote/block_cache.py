"""A cache in memory of the aligned blocks of remote files."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from tensorlet.base import errors, locks

Fetch = Callable[[int, int], bytes]
"""Gets a file's bytes by offset and count. It gives fewer only where the file ends."""

_SIGNATURES_KEPT = 10_000


@dataclass
class _CachedBlock:
    data: bytes | None = None
    fetched_at: float = 0.0
    settled: threading.Event = field(default_factory=threading.Event)


class BlockCache:
    """Holds at most `max_bytes`, dropping the least recently used blocks. A `max_staleness` of 0 means no expiry."""

    def __init__(
        self, block_size: int, max_bytes: int, max_staleness: float = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        if not (block_size >= 0 and max_bytes >= 0 and max_staleness >= 0):
            raise ValueError(f"A cache's settings cannot be negative, got {block_size, max_bytes, max_staleness}")
        self.block_size, self.max_bytes, self.max_staleness = int(block_size), int(max_bytes), max_staleness
        self.size = 0
        self._clock, self._swept_at = clock, clock()
        self._lock = threading.Lock()
        self._files: dict[str, dict[int, _CachedBlock]] = {}
        """Blocks by file and offset, those still being fetched included."""
        self._resident: OrderedDict[tuple[str, int], int] = OrderedDict()
        """The sizes of the fetched blocks, least recently used first."""
        self._signatures: OrderedDict[str, Hashable] = OrderedDict()

    def read(self, name: str, offset: int, size: int, fetch: Fetch, signature: Hashable = None) -> bytes:
        """Up to `size` bytes. Starting at or past the end of the file is an OutOfRangeError.

        With a `signature`, only blocks that were fetched under the same one are used.
        """
        if size == 0:
            return b""
        if not 0 < self.block_size <= self.max_bytes or size > self.max_bytes:
            pieces = [fetch(offset, size)]
        else:
            pieces = []
            for start in range(offset - offset % self.block_size, offset + size, self.block_size):
                data = self._block(name, start, fetch, signature)
                pieces.append(data[max(offset - start, 0) : offset + size - start])
                if len(data) < self.block_size:
                    break
        if not pieces[0]:
            raise errors.OutOfRangeError(None, None, f"Offset {offset} is at or past the end of {name}")
        return b"".join(pieces)

    def remove(self, name: str) -> None:
        with self._lock:
            self._drop_file(name)

    def clear(self) -> None:
        with self._lock:
            for name in list(self._files):
                self._drop_file(name)

    def _block(self, name: str, offset: int, fetch: Fetch, signature: Hashable) -> bytes:
        while True:
            with self._lock:
                if signature is not None:
                    self._validate(name, signature)
                self._expire(name, offset)
                blocks = self._files.setdefault(name, {})
                if (block := blocks.get(offset)) is None:
                    block = blocks[offset] = _CachedBlock()
                    break
                if block.data is not None:
                    self._resident.move_to_end((name, offset))
                    return self._checked(name, offset, block.data)
            block.settled.wait()
            if block.data is not None:  # Otherwise the fetch failed, and one of those who waited makes another.
                return block.data
        try:
            data = fetch(offset, self.block_size)
            with self._lock:
                if self._holds(name, offset, block) and data:
                    while self.size + len(data) > self.max_bytes:
                        self._drop(*next(iter(self._resident)))
                    self._resident[name, offset] = len(data)
                    self.size += len(data)
                block.data, block.fetched_at = data, self._clock()
                return self._checked(name, offset, data)
        finally:
            with self._lock:
                if self._holds(name, offset, block) and not block.data:
                    self._drop(name, offset)
            block.settled.set()

    def _holds(self, name: str, offset: int, block: _CachedBlock) -> bool:
        """False if the file was invalidated during the fetch."""
        return self._files.get(name, {}).get(offset) is block

    def _checked(self, name: str, offset: int, data: bytes) -> bytes:
        blocks = self._files.get(name, {})
        if len(data) < self.block_size and any(start > offset and block.data for start, block in blocks.items()):
            self._drop_file(name)
            message = f"The cached blocks of {name} are inconsistent: the one at {offset} is short, but is not the last"
            raise errors.InternalError(None, None, message)
        return data

    def _validate(self, name: str, signature: Hashable) -> None:
        """Records a file's signature. If that has changed, drops the file's blocks."""
        if self._signatures.pop(name, signature) != signature:
            self._drop_file(name)
        self._signatures[name] = signature
        if len(self._signatures) > _SIGNATURES_KEPT:
            self._drop_file(self._signatures.popitem(last=False)[0])

    def _expire(self, name: str, offset: int) -> None:
        """Looks at the block that is wanted and, once a second, at all. An old block takes its whole file with it."""
        if not self.max_staleness:
            return
        now, keys = self._clock(), [(name, offset)]
        if now - self._swept_at >= 1:
            self._swept_at, keys = now, list(self._resident)
        for name, offset in keys:
            if (name, offset) in self._resident and now - self._files[name][offset].fetched_at > self.max_staleness:
                self._drop_file(name)

    def _drop(self, name: str, offset: int) -> None:
        self.size -= self._resident.pop((name, offset), 0)
        del self._files[name][offset]
        if not self._files[name]:
            del self._files[name]

    def _drop_file(self, name: str) -> None:
        for offset in list(self._files.get(name, ())):
            self._drop(name, offset)


shared = BlockCache(2 << 20, 128 << 20)
"""The cache of all remote files."""


def configure_cache(
    *, block_size: int | None = None, max_bytes: int | None = None, max_staleness: float | None = None
) -> None:
    """Empties the cache of remote files and changes the given settings. A size of 0 turns it off."""
    global shared
    shared = BlockCache(
        shared.block_size if block_size is None else block_size,
        shared.max_bytes if max_bytes is None else max_bytes,
        shared.max_staleness if max_staleness is None else max_staleness,
    )


locks.after_fork(configure_cache)  # A child would wait for ever for the fetches of its parent's threads.
