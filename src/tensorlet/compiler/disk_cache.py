"""The per-user cache of machine code and programs. It is disposable: whatever is wrong with it is a miss."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from tensorlet.compiler.schedule.weights import aligned
from tensorlet.filesystem.mapped import Mapping

MAX_BYTES = 4 << 30
MAX_ENTRIES = 50_000
_TRAILER = struct.Struct("<8sQI")
_MAGIC = b"tlcache1"
_LARGE = 1 << 20


def _default_folder() -> str:
    """Empty for a user with no home, as in a container that is run under an arbitrary user id."""
    import platformdirs

    try:
        found = platformdirs.user_cache_dir("tensorlet", appauthor=False)
    except (KeyError, OSError, RuntimeError, ValueError):
        return ""
    return found if os.path.isabs(found) else ""


def folder() -> Path | None:
    """None if the cache is switched off, or if others could put code in it."""
    chosen = os.environ.get("TENSORLET_CACHE_DIR")
    if chosen is None:
        chosen = _default_folder()
    if not chosen:
        return None
    try:
        os.makedirs(chosen, 0o700, exist_ok=True)
        status = os.stat(chosen)
    except OSError:
        return None
    return Path(chosen) if _is_only_ours(status) else None


def _is_only_ours(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _checksum(name: str, chunks: Sequence[Any]) -> int:
    total = google_crc32c.value(name.encode())
    for chunk in chunks:
        data = np.frombuffer(chunk, np.uint8)
        data.flags.writeable = False
        total = google_crc32c.extend(total, data)
    return total


def is_writable() -> bool:
    return (place := folder()) is not None and os.access(place, os.W_OK)


def has(name: str) -> bool:
    """Whether there is such an entry, whole or not."""
    return (place := folder()) is not None and os.path.isfile(place / f"{name}.tlc")


def read(name: str) -> memoryview | None:
    """An entry's content, starting on a cache line. A large one is mapped."""
    place = folder()
    if place is None:
        return None
    try:
        with open(place / f"{name}.tlc", "rb") as file:
            if not _is_only_ours(status := os.fstat(file.fileno())):
                return None
            size = status.st_size
            data = memoryview(Mapping(file.fileno())) if size > _LARGE else aligned((size,), np.dtype(np.uint8)).data
            if size <= _LARGE and file.readinto(data) != size:
                return None
        content = data[: -_TRAILER.size]
        if _TRAILER.unpack(data[-_TRAILER.size :]) != (_MAGIC, len(content), _checksum(name, [content])):
            return None
        with contextlib.suppress(OSError):
            os.utime(place / f"{name}.tlc")
    except (OSError, ValueError, struct.error):
        return None
    return content


def write(name: str, chunks: Sequence[Any]) -> None:
    place = folder()
    if place is None:
        return
    size = sum(memoryview(chunk).nbytes for chunk in chunks)
    if size > MAX_BYTES // 2:  # it would push all else out
        return
    with contextlib.suppress(OSError):
        import tempfile

        handle, temporary = tempfile.mkstemp(".tlc", "partial-", place)
        try:
            with open(handle, "wb") as file:
                file.writelines([*chunks, _TRAILER.pack(_MAGIC, size, _checksum(name, chunks))])
            os.replace(temporary, place / f"{name}.tlc")
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
        if size > _LARGE or name.endswith("00"):  # small entries take turns at the housekeeping
            _trim(place)


def _trim(place: Path) -> None:
    """Removes the least recently used entries until the rest fit. Other processes may be doing the same."""
    entries = []
    for path in place.glob("*.tlc"):
        with contextlib.suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            with contextlib.suppress(OSError):  # Windows keeps a file that is mapped
                path.unlink()
