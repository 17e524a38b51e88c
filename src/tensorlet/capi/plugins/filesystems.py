"""Filesystem plugins: their tables of operations, as a `FileSystem`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from tensorlet.base import errors
from tensorlet.capi import values
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib, refusal
from tensorlet.capi.plugins.tables import require
from tensorlet.filesystem import schemes
from tensorlet.filesystem.base import ABSENT, FileSystem, Stat, Undeleted
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile
from tensorlet.runtime.plugins import transactions

_AGREED = ffi.offsetof("TF_FilesystemOps", "get_filesystem_configuration")
"""Older headers have six transaction slots here, in a table of 264 bytes. Nothing from here on is ever called."""
_TABLES = {
    "filesystem_ops": ("TF_FilesystemOps", lib.TF_FILESYSTEM_OPS_ABI, "init cleanup"),
    "random_access_file_ops": ("TF_RandomAccessFileOps", lib.TF_RANDOM_ACCESS_FILE_OPS_ABI, "cleanup"),
    "writable_file_ops": ("TF_WritableFileOps", lib.TF_WRITABLE_FILE_OPS_ABI, "cleanup"),
    "read_only_memory_region_ops": (
        "TF_ReadOnlyMemoryRegionOps",
        lib.TF_READ_ONLY_MEMORY_REGION_OPS_ABI,
        "cleanup data length",
    ),
}
_OPENERS = {
    "new_random_access_file": "random_access_file_ops",
    "new_writable_file": "writable_file_ops",
    "new_appendable_file": "writable_file_ops",
    "new_read_only_memory_region_from_file": "read_only_memory_region_ops",
}


class Tables(NamedTuple):
    """Copies of a scheme's tables, in the order of `_TABLES`. What the plugin left out is NULL."""

    filesystem: Pointer
    readable: Pointer
    writable: Pointer
    region: Pointer


def register(entry: Pointer) -> None:
    if skipped := register_each(entry):
        raise skipped[0]


def register_each(entry: Pointer) -> list[errors.OpError]:
    """Raises if any table is unfit. Returns the errors of the schemes whose names are."""
    info = ffi.new("TF_FilesystemPluginInfo*")
    ffi.cast("void(*)(TF_FilesystemPluginInfo*)", entry)(info)
    require(info, "plugin_memory_allocate plugin_memory_free" + (" ops" if info.num_schemes else ""))
    offered, free = [info.ops[index] for index in range(info.num_schemes)], info.plugin_memory_free
    try:
        found = [(values.string(ops.scheme), _tables(ops)) for ops in offered if ops.scheme]
    finally:
        for memory in [*(getattr(ops, name) for ops in offered for name in ("scheme", *_TABLES)), info.ops]:
            if memory:
                free(memory)
    skipped = [invalid("A scheme is NULL")] if len(found) < len(offered) else []
    for scheme, tables in found:
        filesystem = PluginFileSystem(scheme, tables, free)
        try:
            schemes.register(scheme, filesystem)
            transactions.record(lambda scheme=scheme: schemes.unregister(scheme))  # type: ignore[misc]
        except errors.OpError as error:
            skipped.append(error)
    return skipped


def _tables(ops: Pointer) -> Tables:
    copies = []
    try:
        require(ops, "filesystem_ops")
        for name, (kind, abi, required) in _TABLES.items():
            copies.append(copy := ffi.new(kind + "*"))
            if table := getattr(ops, name):
                if (given := getattr(ops, name + "_abi")) != abi:
                    raise refusal(f"{kind} has the ABI number {given}, where this library has {abi}")
                size = min(getattr(ops, name + "_size"), ffi.sizeof(kind), _AGREED)
                ffi.memmove(copy, table, size - size % ffi.sizeof("void*"))
                require(copy, required)
        for opener, name in _OPENERS.items():
            if getattr(copies[0], opener) and not getattr(ops, name):
                raise refusal(f"{opener} is set, but {name} is NULL")
    except errors.OpError as error:
        raise errors.reworded(error, f"scheme {values.string(ops.scheme)!r}: {error.message}") from None
    return Tables(*copies)


def _call(table: Pointer, operation: str, path: str, *arguments: Any) -> Any:
    """A plugin sees only translated names, so its errors are given the whole path."""
    if not (function := getattr(table, operation)):
        raise errors.UnimplementedError(None, None, f"The filesystem of {path} does not support {operation}")
    try:
        return values.call(function, *arguments)
    except errors.OpError as error:
        raise errors.reworded(error, f"{path}; {error.message}") from None


class _Opened:
    """A plugin's object. It is cleaned up when no thread is using it any longer, and before its filesystem is."""

    def __init__(self, table: Pointer, struct: Pointer, owner: _Opened | None = None) -> None:
        self.table, self.struct = table, struct
        weakref.finalize(self, lambda _: table.cleanup(struct), owner).atexit = False


class _PluginFile:
    def __init__(self, opened: _Opened, path: str) -> None:
        self._opened: _Opened | None = opened
        self._path = path

    def _use(self) -> _Opened:
        if (opened := self._opened) is None:
            raise refusal(f"{self._path} is closed")
        return opened

    def _call(self, operation: str, *arguments: Any) -> Any:
        opened = self._use()
        return _call(opened.table, operation, self._path, opened.struct, *arguments)


class _Readable(_PluginFile, RandomAccessFile):
    def read(self, offset: int, size: int) -> bytes:
        opened, buffer, counts = self._use(), ffi.new("char[]", size), []
        if not opened.table.read:
            return self._call("read")

        def read(status: Pointer) -> None:
            counts.append(opened.table.read(opened.struct, offset, size, buffer, status))

        try:
            values.call(read)
        except errors.OutOfRangeError:  # the end of the file, which comes with a count
            pass
        except errors.OpError as error:
            raise errors.reworded(error, f"{self._path}; {error.message}") from None
        return values.data(buffer, min(max(counts[0], 0), size))

    def close(self) -> None:
        self._opened = None


class _Writable(_PluginFile, WritableFile):
    def append(self, data: bytes) -> None:
        buffer = ffi.from_buffer(data)
        self._call("append", buffer, len(buffer))

    def tell(self) -> int:
        return self._call("tell")

    def flush(self) -> None:
        if self._use().table.flush:
            self._call("flush")

    def sync(self) -> None:
        if self._use().table.sync:
            self._call("sync")

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None and opened.table.close:
            _call(opened.table, "close", self._path, opened.struct)


class PluginFileSystem(FileSystem):
    """An operation that the plugin leaves out has the default of `FileSystem`."""

    def __init__(self, scheme: str, tables: Tables, free: Callable[[Pointer], None]) -> None:
        self._tables, self._ops, self._free = tables, tables.filesystem, free
        self._struct = ffi.new("TF_Filesystem*")
        _call(self._ops, "init", f"{scheme}://", self._struct)
        self._alive = _Opened(self._ops, self._struct)

    def _name(self, path: str) -> bytes:
        return _c_string(self.translate_name(path))

    def _on(self, operation: str, path: str, *arguments: Any) -> Any:
        return _call(self._ops, operation, path, self._struct, self._name(path), *arguments)

    def _open(self, operation: str, path: str, table: Pointer, kind: str) -> _Opened:
        self._on(operation, path, struct := ffi.new(kind + "*"))
        return _Opened(table, struct, self._alive)

    def _taken(self, text: Pointer) -> str:
        """A string that the plugin allocated."""
        found = values.string(text)
        self._free(text)
        return found

    def _names(self, operation: str, path: str, argument: bytes) -> list[str]:
        entries = ffi.new("char***")
        count = _call(self._ops, operation, path, self._struct, argument, entries)
        names = sorted(map(self._taken, values.items(entries[0], count)))
        if entries[0]:
            self._free(entries[0])
        return names

    def translate_name(self, path: str) -> str:
        if not self._ops.translate_name:
            return super().translate_name(path)
        return self._taken(self._ops.translate_name(self._struct, _c_string(path)))

    def new_random_access_file(self, path: str) -> RandomAccessFile:
        return _Readable(self._open("new_random_access_file", path, self._tables.readable, "TF_RandomAccessFile"), path)

    def new_writable_file(self, path: str) -> WritableFile:
        return _Writable(self._open("new_writable_file", path, self._tables.writable, "TF_WritableFile"), path)

    def new_appendable_file(self, path: str) -> WritableFile:
        return _Writable(self._open("new_appendable_file", path, self._tables.writable, "TF_WritableFile"), path)

    def map(self, path: str) -> memoryview:
        table = self._tables.region
        with suppress(errors.UnimplementedError, errors.InvalidArgumentError):  # the second is for an empty file
            region = self._open("new_read_only_memory_region_from_file", path, table, "TF_ReadOnlyMemoryRegion")
            data = ffi.gc(ffi.cast("char*", table.data(region.struct)), lambda _: region)  # which it keeps alive
            return memoryview(ffi.buffer(data, table.length(region.struct))).toreadonly()
        return super().map(path)

    def stat(self, path: str) -> Stat:
        self._on("stat", path, found := ffi.new("TF_FileStatistics*"))
        return Stat(found.length, found.mtime_nsec, bool(found.is_directory))

    def listdir(self, path: str) -> list[str]:
        return self._names("get_children", path, self._name(path))

    def mkdir(self, path: str) -> None:
        self._on("create_dir", path)

    def remove(self, path: str) -> None:
        self._on("delete_file", path)

    def rmdir(self, path: str) -> None:
        self._on("delete_dir", path)

    def exists(self, path: str) -> bool:
        if not self._ops.path_exists:
            return super().exists(path)
        with suppress(*ABSENT):
            self._on("path_exists", path)
            return True
        return False

    def isdir(self, path: str) -> bool:
        if not self._ops.is_directory:
            return super().isdir(path)
        with suppress(*ABSENT):
            return bool(self._on("is_directory", path))
        return False

    def size(self, path: str) -> int:
        return self._on("get_file_size", path) if self._ops.get_file_size else super().size(path)

    def makedirs(self, path: str) -> None:
        if not self._ops.recursively_create_dir:
            return super().makedirs(path)
        return self._on("recursively_create_dir", path)

    def delete_recursively(self, path: str) -> Undeleted:
        if not self._ops.delete_recursively:
            try:
                self.stat(path)
            except ABSENT as error:  # The plugin tells a missing path from one that leads through a file.
                return Undeleted(0, 1, error)
            except errors.UnimplementedError:
                pass
            return super().delete_recursively(path)
        left = ffi.new("uint64_t[2]")
        try:
            self._on("delete_recursively", path, left, left + 1)
        except errors.OpError as error:
            return Undeleted(left[0], left[1], error)
        return Undeleted()

    def copy(self, source: str, target: str) -> None:
        if not self._ops.copy_file or self._same(source, target):
            return super().copy(source, target)
        self._on("copy_file", source, self._name(target))

    def rename(self, source: str, target: str) -> None:
        """The plugin's operation is only for files."""
        can_tell = self._ops.stat or self._ops.is_directory
        if not self._ops.rename_file or (can_tell and self.isdir(source)):
            return super().rename(source, target)
        return self._on("rename_file", source, self._name(target))

    def glob(self, pattern: str) -> list[str]:
        if not self._ops.get_matching_paths:
            return super().glob(pattern)
        return self._names("get_matching_paths", pattern, _c_string(pattern))

    def flush_caches(self) -> None:
        if self._ops.flush_caches:
            self._ops.flush_caches(self._struct)

    @property
    def has_atomic_move(self) -> bool:
        return bool(self._ops.rename_file)


def _c_string(path: str) -> bytes:
    if "\0" in path:
        raise invalid(f"The path {path!r} has a NUL character")
    return values.as_data(path)
