"""The interface of a filesystem: the operations of TensorFlow's modular filesystem, with its defaults."""

from __future__ import annotations

import fnmatch
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO, NamedTuple, cast

from tensorlet.base import errors
from tensorlet.filesystem.handles import (
    CHUNK_SIZE,
    RandomAccessFile,
    ReadingStream,
    Sliceable,
    UpdatingStream,
    WritableFile,
    WritingStream,
)
from tensorlet.filesystem.paths import fnmatch_pattern, join, parent, scheme_of, split_uri

Chunks = Iterable[bytes | memoryview]
ABSENT = (errors.NotFoundError, errors.FailedPreconditionError)
"""The ways to say that nothing is at a path. The second means that a parent is a file."""


class Stat(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


class Undeleted(NamedTuple):
    """How many files and folders a recursive delete had to leave, and the first reason why."""

    files: int = 0
    folders: int = 0
    error: errors.OpError | None = None


def not_found(path: str) -> errors.OpError:
    return errors.NotFoundError(None, None, f"{path}; No such file or directory")


def wrong_state(path: str, reason: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, f"{path}; {reason}")


def temporary_beside(path: str) -> str:
    return join(parent(path), f".tmp-{os.urandom(8).hex()}")


class FileSystem:
    """Methods take whole paths, scheme included, and raise `tf.errors` classes that name the path.

    A subclass overrides what it can do. The first group of methods has no default and raises UnimplementedError; the
    others are built on that group.
    """

    def _unimplemented(self, operation: str, path: str) -> errors.OpError:
        return errors.UnimplementedError(None, None, f"The filesystem of {path} does not support {operation}")

    # Operations without a default.

    def new_random_access_file(self, path: str) -> RandomAccessFile:
        raise self._unimplemented("reading", path)

    def new_writable_file(self, path: str) -> WritableFile:
        """Creates a file, or empties it."""
        raise self._unimplemented("writing", path)

    def new_appendable_file(self, path: str) -> WritableFile:
        """Creates a file, or continues it."""
        raise self._unimplemented("appending", path)

    def stat(self, path: str) -> Stat:
        raise self._unimplemented("stat", path)

    def listdir(self, path: str) -> list[str]:
        """The names in a folder, sorted."""
        raise self._unimplemented("listing folders", path)

    def mkdir(self, path: str) -> None:
        """Makes one folder. It is an AlreadyExistsError if anything is there."""
        raise self._unimplemented("making folders", path)

    def remove(self, path: str) -> None:
        """Deletes a file."""
        raise self._unimplemented("deleting files", path)

    def rmdir(self, path: str) -> None:
        """Deletes an empty folder."""
        raise self._unimplemented("deleting folders", path)

    # Operations with a default.

    def translate_name(self, path: str) -> str:
        """The clean path without scheme and host, for subclasses to call: `s://host/x/..//y/` gives `/y`."""
        host, rest = split_uri(path)
        return posixpath.normpath(re.sub("/+", "/", rest)) if rest else "/" if host else ""

    def new_memory_region(self, path: str) -> memoryview:
        """As `map`, except that an empty file is refused."""
        if not (region := self.map(path)).nbytes:
            raise errors.InvalidArgumentError(None, None, f"{path} is empty, and cannot be mapped")
        return region

    def exists(self, path: str) -> bool:
        return self._stat_if_any(path) is not None

    def isdir(self, path: str) -> bool:
        found = self._stat_if_any(path)
        return found is not None and found.is_directory

    def size(self, path: str) -> int:
        if (found := self.stat(path)).is_directory:
            raise wrong_state(path, "Is a directory")
        return found.length

    def makedirs(self, path: str) -> None:
        """Makes a folder and its parents, unless they exist."""
        missing = []
        while split_uri(path)[1].strip("/") and not self.isdir(path):
            missing.append(path)
            path = parent(path)
        for folder in reversed(missing):
            try:
                self.mkdir(folder)
            except errors.AlreadyExistsError:
                if not self.isdir(folder):
                    raise wrong_state(folder, "Not a directory") from None

    def delete_recursively(self, path: str) -> Undeleted:
        """Deletes all that it can of a folder, or a file. Failures are counted, not raised."""
        if not self.is_link(path) and not self.exists(path):
            return Undeleted(0, 1, not_found(path))
        failures: list[tuple[bool, errors.OpError]] = []

        def attempt(action: Callable[[str], object], entry: str, is_folder: bool) -> None:
            try:
                action(entry)
            except errors.NotFoundError:
                pass  # As when a folder that was only a prefix of names went with its last file.
            except errors.OpError as error:
                failures.append((is_folder, error))

        def enter(folder: str) -> None:
            pending.extend(join(folder, name) for name in self.listdir(folder))
            folders.append(folder)

        pending = [path]
        folders: list[str] = []
        while pending:
            entry = pending.pop()
            is_folder = not self.is_link(entry) and self.isdir(entry)
            attempt(enter if is_folder else self.remove, entry, is_folder)
        for folder in reversed(folders):
            attempt(self.rmdir, folder, True)
        kept_folders = sum(is_folder for is_folder, _ in failures)
        return Undeleted(len(failures) - kept_folders, kept_folders, failures[0][1] if failures else None)

    def copy(self, source: str, target: str) -> None:
        """Copies a file, replacing any file at `target`."""
        self.size(source)
        if not self._same(source, target):
            self._fill(target, self.chunks(source))

    def rename(self, source: str, target: str) -> None:
        """Moves a file or folder, replacing a file or an empty folder at `target`."""
        is_folder = self.stat(source).is_directory
        if self._same(source, target):
            return
        self._check_rename(source, target, is_folder)
        self._copy_tree(source, target)
        if error := self.delete_recursively(source).error:
            raise error

    def glob(self, pattern: str) -> list[str]:
        """The paths that match a pattern with `*`, `?`, `[...]` and backslash escapes, sorted."""
        wildcard = re.search(r"[*?[\\]", pattern)
        if not wildcard:
            return [pattern] if self.exists(pattern) else []
        start = pattern.rfind("/", 0, wildcard.start()) + 1
        return self._match(pattern[:start], pattern[start:])

    def flush_caches(self) -> None:
        """Forgets whatever was remembered about files."""

    @property
    def has_atomic_move(self) -> bool:
        """Whether `rename` replaces a file in one step. By default, whether the subclass has its own."""
        return type(self).rename is not FileSystem.rename

    # What the rest of Tensorlet calls.

    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        """Opens a binary stream."""
        stream: io.IOBase
        if "+" in mode:
            if "w" in mode or ("a" in mode and not self.exists(path)):
                self.write(path, [])
            stream = UpdatingStream(self.read(path), partial(self._store_edited, path), "a" in mode)
        elif "r" in mode:
            stream = io.BufferedReader(ReadingStream(self.new_random_access_file(path), lambda: self.size(path)))
        else:
            stream = WritingStream(self.new_appendable_file(path) if "a" in mode else self.new_writable_file(path))
        return cast(IO[bytes], stream)

    def chunks(self, path: str) -> Iterator[bytes]:
        """The whole file, in pieces."""
        with closing(self.new_random_access_file(path)) as file:
            offset = 0
            while chunk := file.read(offset, CHUNK_SIZE):
                yield chunk
                offset += len(chunk)

    def read(self, path: str, limit: int = -1) -> bytes:
        """The whole file, or its first `limit` bytes."""
        if limit >= 0:
            with closing(self.new_random_access_file(path)) as file:
                return file.read(0, limit)
        whole = io.BytesIO()  # Unlike a join, this never holds the content twice.
        whole.writelines(self.chunks(path))
        return whole.getvalue()

    def map(self, path: str) -> memoryview:
        """A read-only view of the whole file, without copying it where that is possible."""
        return memoryview(self.read(path))

    def in_slices(self, path: str) -> Sliceable:
        """The file, to take slices of. They stay as they are, whatever happens to the file later."""
        return memoryview(self.read(path))

    def write(self, path: str, chunks: Chunks) -> None:
        """Replaces the file. Given an atomic move, a failure or a crash leaves what was there before."""
        if not self.has_atomic_move:
            return self._fill(path, list(chunks))
        temporary = temporary_beside(path)
        try:
            self._fill(temporary, chunks)
            self.rename(temporary, path)
        except BaseException:
            with suppress(errors.OpError):
                self.remove(temporary)
            raise

    def duplicate(self, source: str, target: str) -> None:
        """Like `write`, with the content of a file that is about to be deleted. The two may share their storage."""
        self.write(target, self.chunks(source))

    def watch(self, path: str) -> Callable[[], bool]:
        """Gives a function that tells whether the file is still the one that it is now."""
        before = self._edition(path)
        return lambda: self._edition(path) == before

    def is_link(self, path: str) -> bool:
        return False

    def _store_edited(self, path: str, content: bytes) -> None:
        self.write(path, [content])

    def _edition(self, path: str) -> object:
        return self.stat(path)

    def _stat_if_any(self, path: str) -> Stat | None:
        try:
            return self.stat(path)
        except ABSENT:
            return None

    def _same(self, first: str, second: str) -> bool:
        return self._identity(first) == self._identity(second)

    def _identity(self, path: str) -> str:
        return split_uri(path)[0].removeprefix(scheme_of(path)) + self.translate_name(path).rstrip("/")

    def _fill(self, path: str, chunks: Chunks) -> None:
        with closing(self.new_writable_file(path)) as file:
            for chunk in chunks:
                file.append(bytes(chunk))
            file.sync()

    def _check_rename(self, source: str, target: str, is_folder: bool) -> None:
        if is_folder and self._identity(target).startswith(self._identity(source) + "/"):
            raise errors.InvalidArgumentError(None, None, f"{source} cannot be moved into itself, to {target}")
        if (found := self._stat_if_any(target)) is None:
            return
        if found.is_directory != is_folder:
            raise wrong_state(target, "Not a directory" if is_folder else "Is a directory")
        if is_folder and self.listdir(target):
            raise wrong_state(target, "Directory not empty")

    def _copy_tree(self, source: str, target: str) -> None:
        """Subfolders go first, so that the main file of a model arrives after its variables."""
        if not self.isdir(source):
            return self.copy(source, target)
        self.makedirs(target)
        for name in sorted(self.listdir(source), key=lambda name: not self.isdir(join(source, name))):
            self._copy_tree(join(source, name), join(target, name))

    def _match(self, folder: str, pattern: str) -> list[str]:
        found = [folder]
        for part in filter(None, fnmatch_pattern(pattern).split("/")):
            folders, found = found, []
            for folder in folders:
                with suppress(*ABSENT):
                    found += [join(folder, name) for name in self.listdir(folder) if fnmatch.fnmatchcase(name, part)]
        return sorted(found)
