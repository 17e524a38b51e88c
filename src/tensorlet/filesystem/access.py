"""Which files a model's ops may touch: they read its own folder, and use what the user has allowed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from tensorlet.base import errors, pickles
from tensorlet.filesystem.paths import scheme_of

ENVIRONMENT_VARIABLE = "TENSORLET_ALLOW_PATHS"

allowed_paths: list[str] = []
"""Resolved files and folders that every model in this process may use (`tensorlet.config.set_allowed_paths`)."""

_allowed_here: ContextVar[Sequence[str]] = ContextVar("allowed", default=())
_saver: ContextVar[tuple[str, bool] | None] = ContextVar("saver", default=None)

_SAVER_SUFFIX = re.compile(r"(_temp(_[0-9a-f]+)?/part|\.part)?(-(\d{5}|\?{5})-of-\d{5})?")
"""What TensorFlow's savers append to the checkpoint prefix that they are fed."""

_LISTED_PATH = re.compile(rf"(?:[A-Za-z][\w.+-]*://[^/{os.pathsep}]*(?::\d+)?|[^{os.pathsep}])[^{os.pathsep}]*")
"""One entry of a list like PATH, in which the colons of a URI's scheme and port separate nothing."""


def resolve(path: Any) -> str:
    """The absolute form of a local path, free of symbolic links and `..`; other URIs stay as they are."""
    name = os.fsdecode(path).removeprefix("file://")
    if "\0" in name:
        raise errors.InvalidArgumentError(None, None, f"The path {name!r} contains a zero byte")
    return name if scheme_of(name) else os.path.realpath(name)


def _inside(path: str, root: str) -> bool:
    separator = "/" if scheme_of(path) else os.sep
    if path != root and not path.startswith(root.rstrip(separator) + separator):
        return False
    if not scheme_of(path):
        return True
    # Nothing resolves a URI here, so whatever a server might take for a way up, or for a query, is refused.
    rest = path.removeprefix(root)
    return "?" not in rest and ".." not in re.split(r"[/\\;#]", re.sub(r"[\t\r\n]", "", unquote(rest)))


def all_allowed() -> list[str]:
    listed = _LISTED_PATH.findall(os.environ.get(ENVIRONMENT_VARIABLE, ""))
    return [*allowed_paths, *map(resolve, [*_allowed_here.get(), *listed])]


@contextmanager
def allowing(paths: Sequence[str]) -> Iterator[None]:
    """For one job on a worker that others share."""
    token = _allowed_here.set(paths)
    try:
        yield
    finally:
        _allowed_here.reset(token)


@contextmanager
def saver_prefix(prefix: str | bytes, write: bool) -> Iterator[None]:
    """Lets checkpoint ops, and no others, use this one checkpoint. The outermost grant holds."""
    token = _saver.set(_saver.get() or (os.fsdecode(prefix), write))
    try:
        yield
    finally:
        _saver.reset(token)


@pickles.stable
class FileAccess:
    """The policy of one loaded model or session. Ops call `check` on each path before they use it."""

    allowed: Sequence[str] = ()
    """On a remote task, what the client allows."""

    def __init__(self, roots: Iterable[Any] = (), unrestricted: bool = False) -> None:
        self.roots = tuple(map(resolve, roots))
        """The model's own folders, which it may read."""
        self.unrestricted = unrestricted

    def for_node(self, node: Any) -> FileAccess:
        """A node with an `origin` was built by the program, also in a graph that holds a model. No file gives one."""
        return self if node is None or node.origin is None else FileAccess(unrestricted=True)

    def check(self, path: str | bytes, write: bool = False) -> str:
        """Returns the path to use if the model may use it, and raises PermissionDeniedError otherwise."""
        name = os.fsdecode(path)
        if self.unrestricted:
            return name
        resolved = resolve(name)
        if any(_inside(resolved, root) for root in (*(() if write else self.roots), *self.allowed, *all_allowed())):
            # A writer makes the folders on its way, which for `elsewhere/new/../../allowed/file` lie outside.
            return os.path.join(resolved, "") if write and name.endswith("/") else resolved if write else name
        is_link = resolved != name and any(_inside(os.path.abspath(name), root) for root in self.roots)
        shown = f"{name!r} (that is, {resolved!r})" if is_link else repr(name)
        raise errors.PermissionDeniedError(
            None,
            None,
            f"The model tried to {'write' if write else 'read'} {shown}, but by default a model reads only its own "
            f"folder and writes nothing. If you trust it and whoever feeds it, allow that place with "
            f"tensorlet.config.set_allowed_paths([folder]) or the environment variable {ENVIRONMENT_VARIABLE}.",
        )

    def covers_checkpoint(self, prefix: str | bytes, write: bool) -> bool:
        """Whether all files of this checkpoint may be used, as those of a Saver's run may."""
        name, (granted, writable) = os.fsdecode(prefix), _saver.get() or (None, False)
        if self.unrestricted or granted is None or (write and not writable):
            return self.unrestricted
        return name.startswith(granted) and _SAVER_SUFFIX.fullmatch(name, len(granted)) is not None
