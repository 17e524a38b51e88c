"""The syntax of paths and URIs."""

from __future__ import annotations

import os
import re
from typing import Any

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.+-]*)://")
ARCHIVE_SCHEMES = ("zip", "tar")
"""`zip://folder/file::ARCHIVE` is a member of ARCHIVE, which is any path. Under other schemes `::` is plain text."""


def as_path(path: Any) -> str:
    """A `str` for a str, bytes or path-like object."""
    return os.fsdecode(path)


def scheme_of(path: str) -> str:
    """The scheme of a URI, or "" for a plain path."""
    match = _SCHEME.match(path)
    return match[1] if match else ""


def is_local(path: str) -> bool:
    return scheme_of(path) in ("", "file")


def is_web(path: str) -> bool:
    """A web server has files, but no folders to look into."""
    return scheme_of(path) in ("http", "https")


def split_uri(path: str) -> tuple[str, str]:
    """`scheme://host` and the rest. A plain path is all rest."""
    match = re.match(_SCHEME.pattern + "[^/]*", path)
    return (match[0], path[match.end() :]) if match else ("", path)


def split_member(path: str) -> tuple[str, str]:
    """The name inside an archive, and the archive's own path, which is empty if `path` names no member."""
    scheme = scheme_of(path)
    if scheme not in ARCHIVE_SCHEMES:
        return path, ""
    member, _, archive = path.removeprefix(f"{scheme}://").partition("::")
    return member.strip("/"), archive


def join(folder: str, *names: str) -> str:
    if not (scheme := scheme_of(folder)):
        return os.path.join(folder, *names)
    member, archive = split_member(folder)
    if archive:
        return f"{scheme}://{'/'.join([member, *names]).lstrip('/')}::{archive}"
    start = len(scheme) + len("://")
    rest = folder[start:]
    return folder[:start] + "/".join([rest.rstrip("/"), *names] if rest else names)


def parent(path: str) -> str:
    """The folder that holds `path`. A root is its own parent."""
    host, rest = split_uri(path)
    return host + rest.rstrip("/").rpartition("/")[0] if host else os.path.dirname(path.rstrip("/") or path)


def file_name(path: str) -> str:
    """The last part of a path, with no query or login in it."""
    path = split_member(path)[0]
    return split_uri(path.partition("?")[0])[1].rpartition("/")[2] if is_web(path) else os.path.basename(path)


def split_name(path: str) -> tuple[str, str]:
    """A folder and a name that `join` makes into `path` again. Unlike with `parent`, `ram://name` is in `ram://`."""
    name = path.rpartition("/")[2] if scheme_of(path) else os.path.basename(path)
    return path.removesuffix(name) or os.curdir + os.sep, name


def fnmatch_pattern(pattern: str) -> str:
    """Python's form of a pattern for C's `fnmatch`, which has backslash escapes and `[^...]`."""

    def convert(match: re.Match[str]) -> str:
        return "[!" if not match[1] else f"[{match[1]}]" if match[1] in "*?[" else match[1]

    return re.sub(r"\\(.)|\[\^", convert, pattern)


def with_folder(pattern: str) -> str:
    """Puts `./` before a pattern whose first name has a wildcard, as TensorFlow's matches then start so."""
    fixed, *rest = re.split(r"[*?[]", pattern)
    return os.path.join(".", pattern) if rest and not os.path.dirname(fixed) else pattern
