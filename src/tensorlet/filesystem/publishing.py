"""Puts a model or checkpoint in place so that, whenever the process dies, the old or the new one is there whole.

A save holds a hidden work folder in the destination, and writes the new version to a staging folder in it. Local files
are then replaced all at once (`switching`). Elsewhere a pointer to the staging folder is written, the old marker is
deleted, and the files are copied in, with the marker last. A reader who finds no marker follows the pointer
(`layouts.waiting`). The next save first ends whatever a dead one left.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tensorlet.base import errors
from tensorlet.filesystem import layouts, switching
from tensorlet.filesystem.base import ABSENT, FileSystem, wrong_state
from tensorlet.filesystem.layouts import POINTER, STAGING_FOLDER, WORK_FOLDER, Layout
from tensorlet.filesystem.local import LocalFileSystem, native_path, sync
from tensorlet.filesystem.locking import LOCK, exclusive
from tensorlet.filesystem.paths import as_path, join, split_name
from tensorlet.filesystem.schemes import for_path

_ABANDONED_AFTER_SECONDS = 3600


@contextmanager
def publishing(folder: Any, layout: Layout, marker_last: bool = True) -> Iterator[str]:
    """Yields a folder on the same filesystem. If the block ends well, what it wrote there is in `folder`.

    Other files stay as they are. A block that writes the `marker_last` may be given `folder` itself, to save a copy.
    """
    folder = as_path(folder) or "."
    files = for_path(folder)
    is_local = isinstance(files, LocalFileSystem)
    files.makedirs(folder)
    _sweep(files, folder)
    with _Destination(files, folder, layout).held() as place:
        if marker_last and not is_local and not place.own_files():
            yield folder
            return
        files.makedirs(staging := join(place.work, os.urandom(8).hex()))
        yield staging
        place.commit(staging)


@contextmanager
def publishing_model(folder: Any) -> Iterator[str]:
    """For a SavedModel. A new local folder appears only with all its files, as servers that watch for one need."""
    folder = as_path(folder)
    files, (home, name) = for_path(folder), split_name(folder.rstrip("/"))
    if isinstance(files, LocalFileSystem) and name and not files.exists(folder) and not files.is_link(folder):
        files.makedirs(home)
        _sweep(files, home)
        with _Destination(files, home, Layout(name, "", ())).held() as place:
            if not files.exists(folder):
                files.mkdir(staging := join(place.work, os.urandom(8).hex()))
                yield staging
                _sync_tree(files, staging)
                if not files.exists(folder):
                    files.rename(staging, folder)
                    with native_path(home) as native:
                        sync(native)
                    return
                with publishing(folder, layouts.SAVED_MODEL) as again:  # Another program has made the folder meanwhile.
                    for inner in files.listdir(staging):
                        files.rename(join(staging, inner), join(again, inner))
                return
    with publishing(folder, layouts.SAVED_MODEL) as staging:
        yield staging


def delete(folder: str, layout: Layout, more: Sequence[str] = ()) -> None:
    """Deletes the layout's files, the marker first so that no part is taken for the whole, and then those in `more`."""
    place = _Destination(files := for_path(folder), folder, layout)
    if files.exists(place.work):
        with place.held():
            pass
    for name in [*place.in_order(place.own_files())[::-1], *more]:
        with suppress(*ABSENT):
            files.remove(join(folder, name))


class _Destination:
    def __init__(self, files: FileSystem, folder: str, layout: Layout) -> None:
        self.files, self.folder, self.layout, self.work = files, folder, layout, layout.work_folder(folder)
        self._check_held: Callable[[], None] = lambda: None

    @contextmanager
    def held(self) -> Iterator[_Destination]:
        with exclusive(self.files, self.work) as self._check_held:
            self._settle()
            try:
                yield self
            except BaseException:
                with suppress(errors.OpError):
                    self._settle()
                raise
            self._settle()

    def own_files(self) -> list[str]:
        found = []
        for inner in {name[: name.rfind("/") + 1] for name in self.layout.entrances}:
            with suppress(*ABSENT):
                found += [inner + name for name in self.files.listdir(join(self.folder, inner))]
        own = [name for name in found if re.fullmatch(self.layout.own, name)]
        return [name for name in own if not self.files.isdir(join(self.folder, name))]

    def in_order(self, names: list[str]) -> list[str]:
        """As they are put in."""
        last = self.layout.entrances[::-1]
        return sorted(set(names) - set(last)) + [name for name in last if name in names]

    def commit(self, staging: str) -> None:
        files, (folders, names) = self.files, _tree(self.files, staging)
        for name in [*folders, *names]:
            if files.exists(path := join(self.folder, name)) and files.isdir(path) != (name in folders):
                raise wrong_state(path, "Not a directory" if name in folders else "Is a directory")
        has_marker = self.layout.marker in names  # Checkpoints from before bundles have none.
        old = self.own_files() if has_marker else []
        self._check_held()
        if isinstance(files, LocalFileSystem):
            for name in folders:
                files.makedirs(join(self.folder, name))
            with native_path(staging) as new, native_path(self.work) as work, native_path(self.folder) as folder:
                replaced = [name for name in names if os.path.isfile(os.path.join(folder, name))]
                for name in replaced:
                    with suppress(OSError):
                        shutil.copymode(os.path.join(folder, name), os.path.join(new, name))
                _sync_tree(files, staging)
                if (old or replaced) and switching.switch(folder, work, new, self.in_order([*names, *old])):
                    return
        if old:
            files.write(join(self.work, POINTER), [split_name(staging)[1].encode()])
        self._install(staging, folders, names, old)

    def _install(self, staging: str, folders: list[str], names: list[str], old: list[str]) -> None:
        """No marker is there while old and new files are together."""
        for name in folders:
            self.files.makedirs(join(self.folder, name))
        for name in self.in_order(old)[::-1]:
            if name in self.layout.entrances or name not in names:
                self._check_held()
                self.files.remove(join(self.folder, name))
        for name in self.in_order(names):
            self._check_held()
            self.files.duplicate(join(staging, name), join(self.folder, name))

    def _settle(self) -> None:
        """Leaves plain files of the version that readers see, and only the lock in the work folder."""
        self._check_held()
        if not (left := _contents(self.files, self.work)):
            return
        if isinstance(self.files, LocalFileSystem):
            with native_path(self.work) as work, native_path(self.folder) as folder:
                switching.make_plain(folder, work)
        if POINTER in left:
            is_unfinished = not self.files.exists(join(self.folder, self.layout.marker))
            if is_unfinished and (staging := layouts.waiting(self.folder, self.layout)):
                self._install(staging, *_tree(self.files, staging), self.own_files())
            self.files.remove(join(self.work, POINTER))
        for name in left:
            self.files.delete_recursively(join(self.work, name))


def _contents(files: FileSystem, work: str) -> list[str]:
    return [name for name in files.listdir(work) if not name.startswith(LOCK)]


def _sweep(files: FileSystem, folder: str) -> None:
    """Deletes what saves of other names had staged when they died, unless a reader can be led to it."""
    found: list[str] = []
    with suppress(*ABSENT, errors.PermissionDeniedError):
        found = files.listdir(folder)
    for work in [join(folder, name) for name in found if WORK_FOLDER.fullmatch(name)]:
        with suppress(errors.OpError):
            times = [files.stat(join(work, name)).mtime_nsec for name in files.listdir(work) if name.startswith(LOCK)]
            if times and time.time() - max(times) / 1e9 > _ABANDONED_AFTER_SECONDS:
                with exclusive(files, work, wait=False):
                    if all(map(STAGING_FOLDER.fullmatch, left := _contents(files, work))):
                        for name in left:
                            files.delete_recursively(join(work, name))


def _tree(files: FileSystem, top: str, inner: str = "") -> tuple[list[str], list[str]]:
    """The folders and the files under `top`."""
    folders, names = [], []
    for name in files.listdir(join(top, inner)):
        if not files.isdir(join(top, inner + name)):
            names.append(inner + name)
        elif inner.startswith("assets/") or not WORK_FOLDER.fullmatch(name):
            below = _tree(files, top, f"{inner}{name}/")
            folders += [inner + name, *below[0]]
            names += below[1]
    return folders, names


def _sync_tree(files: FileSystem, top: str) -> None:
    folders, names = _tree(files, top)
    with native_path(top) as native:
        for name in [*names, *folders, "."]:
            sync(os.path.join(native, name))
