"""From the names, patterns and folders that the user gave to a list of files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from tensorlet import filesystem
from tensorlet.cli.batch.job import JobError, Source
from tensorlet.filesystem import access
from tensorlet.filesystem.paths import is_web

_NOT_DATA = (".", "_", "~$")
"""Hidden files, markers such as _SUCCESS, and the lock files of spreadsheets."""


def absolute(path: str) -> str:
    """A path that means the same in another process. A link to a file keeps its name, which may give its format."""
    path = os.path.expanduser(path)
    if os.path.isfile(path):
        return os.path.join(access.resolve(os.path.dirname(path)), os.path.basename(path))
    return access.resolve(path)


def find(names: Sequence[str], output: str) -> list[Source]:
    """Each file once, in the order given. The output folder is left out, wherever it is."""
    found: dict[str, filesystem.Stat] = {}
    for name in names:
        name = os.path.expanduser(name)
        files = filesystem.for_path(name)
        matches = [name] if is_web(name) or files.exists(name) else files.glob(name)
        within = [item for match in matches for item in _walk(absolute(match), output, set())]
        if not within:
            raise JobError(f"{name} holds no input files." if matches else f"No file matches {name}.")
        found.update(within)
    return [Source(number, path, stat.length, stat.mtime_nsec) for number, (path, stat) in enumerate(found.items())]


def _walk(path: str, output: str, seen: set[str]) -> Iterator[tuple[str, filesystem.Stat]]:
    """A link may lead back to a folder that has been `seen`."""
    if path in seen or f"{path}/".startswith(filesystem.join(output, "")):
        return
    seen.add(path)
    files = filesystem.for_path(path)
    if not (stat := files.stat(path)).is_directory:
        yield path, stat
        return
    for name in files.listdir(path):
        if not name.startswith(_NOT_DATA):
            yield from _walk(absolute(filesystem.join(path, name)), output, seen)


def check_unchanged(source: Source) -> None:
    stat = filesystem.for_path(source.path).stat(source.path)
    if (stat.length, stat.mtime_nsec) != (source.size, source.modified):
        raise JobError(f"{source.path} has changed since the job started, or this machine has another file there.")
