"""Files, by path or URI. Every reader and writer goes through `for_path`, and gets TensorFlow's error classes."""

from tensorlet.filesystem.base import FileSystem, Stat, Undeleted
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile
from tensorlet.filesystem.paths import as_path, join
from tensorlet.filesystem.remote.block_cache import configure_cache
from tensorlet.filesystem.schemes import configure, for_path, register, write_file

__all__ = [
    "FileSystem",
    "RandomAccessFile",
    "Stat",
    "Undeleted",
    "WritableFile",
    "as_path",
    "configure",
    "configure_cache",
    "for_path",
    "join",
    "register",
    "write_file",
]
