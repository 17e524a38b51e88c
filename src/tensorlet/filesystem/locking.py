"""Makes saves to one place take turns, between threads, processes and machines."""

from __future__ import annotations

import errno
import os
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from tensorlet.base import cancellation, errors
from tensorlet.filesystem.base import ABSENT, FileSystem, wrong_state
from tensorlet.filesystem.local import LocalFileSystem, native_path
from tensorlet.filesystem.paths import join

LOCK = "lock"
"""The names of the files that this module keeps in a folder start with this."""
LEASE_SECONDS = 30.0
"""A claim that was not renewed for so long is that of a process that died."""


@contextmanager
def exclusive(files: FileSystem, folder: str, wait: bool = True) -> Iterator[Callable[[], None]]:
    """Makes `folder`, holds it, and removes it if it ends up empty. Yields a check that it is still held.

    A folder that is held by another is an AbortedError, unless there is to be a `wait`.
    """
    if files.is_link(folder):
        raise wrong_state(folder, "Is a link")

    def pause(seconds: float) -> None:
        if not wait:
            raise errors.AbortedError(None, None, f"{folder} is in use")
        time.sleep(seconds * random.SystemRandom().uniform(0.1, 1))
        cancellation.poll()

    try:
        with ExitStack() as stack:
            if isinstance(files, LocalFileSystem) and os.name == "posix" and _lock(folder, pause, stack):
                yield lambda: None
            else:
                yield stack.enter_context(_lease(files, folder, pause))
    finally:
        with suppress(errors.OpError):
            files.rmdir(folder)


def _lock(folder: str, pause: Callable[[float], None], stack: ExitStack) -> bool:
    """Takes the system's lock, which ends with its process. False on a mount that has none."""
    import fcntl

    with native_path(folder) as name:
        path = os.path.join(name, LOCK)
        while True:
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            with suppress(FileExistsError):
                os.mkdir(name)
            # The last holder deletes the file and the folder, so either may be gone at any step.
            with ExitStack() as attempt, suppress(FileNotFoundError, BlockingIOError):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                attempt.callback(os.close, descriptor)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                        raise
                    os.remove(path)
                    return False
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    stack.enter_context(attempt.pop_all())
                    stack.callback(_remove, LocalFileSystem(), path)
                    return True
            pause(0.02)


def _remove(files: FileSystem, path: str) -> None:
    with suppress(errors.OpError):
        files.remove(path)


@contextmanager
def _lease(files: FileSystem, folder: str, pause: Callable[[float], None]) -> Iterator[Callable[[], None]]:
    """Each contender writes a claim and then lists the folder, so of any two at least one sees the other."""
    first_seen: dict[Hashable, float] = {}
    done = threading.Event()

    def is_live(other: str, now_nsec: int) -> bool:
        """Its age goes by the store's clock, or by how long it was watched. No two machines' clocks are compared."""
        with suppress(*ABSENT):
            written = files.stat(other).mtime_nsec
            watched = time.monotonic() - first_seen.setdefault((other, files.read(other)), time.monotonic())
            if max(watched, (now_nsec - written) / 1e9) < LEASE_SECONDS:
                return True
            files.remove(other)
        return False

    def check() -> None:
        if not files.exists(claim):
            raise errors.AbortedError(None, None, f"This save stalled for so long that another took over {folder}")

    def renew() -> None:
        while not done.wait(max(LEASE_SECONDS / 6, 1)):
            with suppress(errors.OpError):
                check()
                files.write(claim, [os.urandom(8)])

    renewing = threading.Thread(target=renew, name="tensorlet-lease", daemon=True)
    missing = 0
    while True:
        claim = join(folder, mine := f"{LOCK}-{os.urandom(8).hex()}")
        try:
            files.makedirs(folder)
            files.write(claim, [b""])
            others = [join(folder, name) for name in files.listdir(folder) if name.startswith(LOCK) and name != mine]
            if not any(is_live(other, files.stat(claim).mtime_nsec) for other in others):
                break
            missing = 0
        except BaseException as error:
            missing += 1  # The last holder may just have been clearing the folder.
            if not isinstance(error, errors.NotFoundError) or missing > 4:
                _remove(files, claim)
                raise
        _remove(files, claim)
        pause(0.5)
    try:
        with suppress(RuntimeError):  # No thread starts at exit. `check` then still tells if the claim was lost.
            renewing.start()
        yield check
    finally:
        done.set()
        if renewing.is_alive():
            renewing.join()
        _remove(files, claim)
