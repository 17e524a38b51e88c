"""The files and folders of env.h."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.capi import handles, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, ffi, lib
from tensorlet.filesystem.handles import WritableFile


@dataclass
class StringStream:
    names: Iterator[str]


@shell
def TF_StringStreamDone(stream: StringStream | None) -> None:
    if stream is not None:
        handles.release(stream)


@shell
def TF_CreateDir(path: str) -> None:
    filesystem.for_path(path).mkdir(path)


@shell
def TF_DeleteDir(path: str) -> None:
    filesystem.for_path(path).rmdir(path)


@shell
def TF_DeleteFile(path: str) -> None:
    filesystem.for_path(path).remove(path)


@shell
def TF_DeleteRecursively(path: str, files: Pointer, folders: Pointer) -> None:
    left = filesystem.for_path(path).delete_recursively(path)
    for pointer, count in ((files, left.files), (folders, left.folders)):
        if pointer:
            pointer[0] = count
    if left.error:
        raise left.error


@shell
def TF_FileStat(path: str, stats: Pointer) -> None:
    stats[0] = filesystem.for_path(path).stat(path)._asdict()


@shell
def TF_NewWritableFile(path: str, handle: Pointer) -> None:
    values.fill(handle, 1, [ffi.NULL])
    handle[0] = handles.new(filesystem.for_path(path).new_writable_file(path))


@shell
def TF_AppendWritableFile(file: WritableFile, content: Pointer, length: int) -> None:
    file.append(values.data(content, length))


@shell
def TF_FlushWritableFile(file: WritableFile) -> None:
    file.flush()


@shell
def TF_SyncWritableFile(file: WritableFile) -> None:
    file.sync()


@shell
def TF_CloseWritableFile(file: WritableFile) -> None:
    handles.release(file)
    file.close()


@shell
def TF_GetChildren(path: str, status: Pointer) -> StringStream:
    """Gives a stream even when it fails, as TensorFlow does."""
    try:
        names = filesystem.for_path(path).listdir(path)
        lib.TF_SetStatus(status, errors.OK, b"")
    except errors.OpError as error:
        names = []
        values.set_status(status, error, "TF_GetChildren")
    return StringStream(iter(names))


@shell
def TF_StringStreamNext(stream: StringStream, result: Pointer) -> bool:
    name = next(stream.names, None)
    values.fill(result, 1, [ffi.NULL if name is None else handles.text(stream, name)])
    return name is not None


@shell
def TF_GetLocalTempDirectories() -> StringStream:
    return StringStream(iter([os.path.join(tempfile.gettempdir(), "")]))


@shell
def TF_GetTempFileName(extension: str | None) -> Pointer:
    suffix = f".{extension}" if extension else ""
    descriptor, path = tempfile.mkstemp(suffix, "tmp_file_tensorlet_")
    os.close(descriptor)
    return values.allocated(path)
