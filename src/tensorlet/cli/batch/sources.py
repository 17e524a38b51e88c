"""From the names, patterns and folders that the user gave to a list of files."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from tensorlet import filesystem
from tensorlet.cli.batch.job import JobError, Options, Source
from tensorlet.filesystem import access
from tensorlet.filesystem.paths import file_name, is_web, split_name

_NOT_DATA = (".", "_", "~$")
"""Hidden files, markers such as _SUCCESS, and the lock files of spreadsheets."""
_IMAGE_SUFFIXES = (".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
"""Also of the kinds that cannot be decoded, which are bad rows and not files to leave out."""
_CAMERA_NAME = re.compile(r"_\w{3}\d{4}\.jpe?g", re.IGNORECASE)
"""A camera starts a name with an underscore to mark its colour space."""
IMAGES_OF_A_PART = 1000
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class _Listed(NamedTuple):
    path: str
    stat: filesystem.Stat
    partitions: Mapping[str, Any]


def absolute(path: str) -> str:
    """A path that means the same in another process. A link to a file keeps its name, which may give its format."""
    path = os.path.expanduser(path)
    if os.path.isfile(path):
        return os.path.join(access.resolve(os.path.dirname(path)), os.path.basename(path))
    return access.resolve(path)


def find(names: Sequence[str], outputs: Sequence[str], options: Options) -> tuple[list[Source], list[str]]:
    """Each file once, in the order given and without the `outputs`; and the files left out from among images."""
    finder = _Search(outputs, options)
    for name in map(os.path.expanduser, names):
        files = filesystem.for_path(name)
        matches = [name] if is_web(name) or files.exists(name) else files.glob(name)
        finder.may_repeat = len(names) > 1 or len(matches) > 1
        if not sum(map(finder.add, matches)):
            if matches == [name] and absolute(name) in outputs:
                raise JobError(f"{name} is both an input and the output.")
            raise JobError(f"{name} holds no input files." if matches else f"No file matches {name}.")
    return finder.finish(), finder.left_out


class _Search:
    def __init__(self, outputs: Sequence[str], options: Options) -> None:
        self._outputs, self._options = tuple(filesystem.join(output, "") for output in outputs), options
        self._sources: list[Source] = []
        self._images: list[_Listed] = []
        """Those that are not yet in a source."""
        self._seen: set[str] = set()
        self.may_repeat = True
        """One walk meets no file twice, and so need not remember them all."""
        self.left_out: list[str] = []

    def add(self, match: str) -> int:
        """Returns how many files it stands for. If a third are images, the rest are taken to describe them."""
        others, images = [], 0
        for file in self._walk(absolute(match), _partitions(os.path.dirname(match)), file_name(match), set()):
            if self._is_image(file.path):
                images += 1
                self._add_image(file)
            else:
                others.append(file)
        if 2 * images >= len(others):
            self.left_out += [file.path for file in others]
        else:
            for file in filter(self._is_new, others):
                self._close_images()
                self._sources.append(Source(0, file.path, file.stat.length, file.stat.mtime_nsec, file.partitions))
        return images + len(others)

    def _walk(self, path: str, partitions: Mapping[str, Any], name: str, entered: set[str]) -> Iterator[_Listed]:
        """`name` is what led to it, which may be a link. That may lead back to a folder that has been `entered`."""
        if path in entered or filesystem.join(path, "").startswith(self._outputs):
            return
        files = filesystem.for_path(path)
        if not (stat := files.stat(path)).is_directory:
            yield _Listed(path, stat, partitions)
            return
        entered.add(path)
        partitions = {**partitions, **_partitions(name)}
        for inner in files.listdir(path):
            if not inner.startswith(_NOT_DATA) or _CAMERA_NAME.fullmatch(inner):
                yield from self._walk(absolute(filesystem.join(path, inner)), partitions, inner, entered)

    def _is_image(self, path: str) -> bool:
        if self._options.input_format:
            return self._options.input_format == "image"
        return file_name(path).lower().endswith(_IMAGE_SUFFIXES)

    def _is_new(self, file: _Listed) -> bool:
        if file.path in self._seen:
            return False
        if self.may_repeat:
            self._seen.add(file.path)
        return True

    def _add_image(self, file: _Listed) -> None:
        if self._is_new(file):
            is_full = len(self._images) >= min(self._options.shard_rows, IMAGES_OF_A_PART)
            if self._images and (is_full or split_name(file.path)[0] != split_name(self._images[0].path)[0]):
                self._close_images()
            self._images.append(file)

    def _close_images(self) -> None:
        if images := self._images:
            names = zlib.compress(b"\0".join(os.fsencode(split_name(file.path)[1]) for file in images))
            state = _state_of_images([(file.path, file.stat) for file in images])
            self._sources.append(Source(0, images[0].path, *state, images[0].partitions, names))
            self._images = []

    def finish(self) -> list[Source]:
        """A partition's column holds integers if all its values are integers."""
        self._close_images()
        values = [pair for source in self._sources for pair in source.partitions.items() if pair[1] is not None]
        texts = {name for name, value in values if not _INTEGER.fullmatch(value)}

        def typed(partitions: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value if value is None or name in texts else int(value) for name, value in partitions.items()}

        return [replace(each, number=n, partitions=typed(each.partitions)) for n, each in enumerate(self._sources)]


def _partitions(folders: str) -> dict[str, str | None]:
    """Hive writes a column's value into the name of a folder, with the escapes of a URL."""
    pairs = [part.split("=", 1) for part in folders.replace(os.sep, "/").split("/") if "=" in part[1:]]
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def _state_of_images(images: Sequence[tuple[str, filesystem.Stat]]) -> tuple[int, int]:
    text = ascii([(file_name(path), stat.length, stat.mtime_nsec) for path, stat in images])
    return sum(stat.length for _, stat in images), int(hashlib.sha256(text.encode()).hexdigest()[:15], 16)


def check_unchanged(source: Source) -> None:
    stats = [(path, filesystem.for_path(path).stat(path)) for path in source.files]
    now = _state_of_images(stats) if source.images else (stats[0][1].length, stats[0][1].mtime_nsec)
    if now != (source.size, source.modified):
        what = f"{source.path}, or an image after it," if source.images else source.path
        raise JobError(f"{what} has changed since the job started, or this machine has another file there.")
