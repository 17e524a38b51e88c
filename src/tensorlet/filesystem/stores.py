"""Chooses the adapter for a scheme of fsspec's, and holds those for S3 and Google Cloud Storage."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import fsspec

from tensorlet.core import errors, extras
from tensorlet.filesystem import block_cache
from tensorlet.filesystem.base import FileSystem, not_found
from tensorlet.filesystem.members import MemberFileSystem
from tensorlet.filesystem.paths import ARCHIVE_SCHEMES, split_uri
from tensorlet.filesystem.remote import Info, RemoteFileSystem
from tensorlet.filesystem.web import WebFileSystem


class ObjectStore(RemoteFileSystem):
    """An upload is atomic, and a folder is a prefix of names. An empty one is an object whose name ends in a slash."""

    has_atomic_move = False

    def locate(self, path: str) -> tuple[Any, str]:
        store, name = super().locate(path)
        return store, name.rstrip("/")

    def _identity(self, path: str) -> str:
        return path.partition("://")[2].rstrip("/")

    def info(self, path: str) -> Info:
        """A policy that opens `folder/*` says nothing of an object named `folder`, which fsspec asks for first."""
        try:
            return super().info(path)
        except errors.PermissionDeniedError:
            with suppress(errors.OpError):
                if self.call(path, lambda store, name: store.ls(name + "/", detail=False)):
                    return {"type": "directory", "size": 0}
            raise

    def makedirs(self, path: str) -> None:
        try:
            super().makedirs(path)
        except errors.PermissionDeniedError:  # Its parents may be closed to this user, and it does not need them.
            if not split_uri(path)[1].strip("/"):
                raise
            self.call(path, self._make_folder)

    def upload(self, local_path: str, path: str) -> None:
        self.call(path, lambda store, name: store.put_file(local_path, name))
        block_cache.shared.remove(path)

    def copy(self, source: str, target: str) -> None:
        self.size(source)
        self._refuse_folder(target)
        if not self._same(source, target):
            self.call(target, lambda store, name: store.cp_file(self.locate(source)[1], name))
            block_cache.shared.remove(target)

    def duplicate(self, source: str, target: str) -> None:
        self.copy(source, target)

    def _move_file(self, source: str, target: str) -> None:
        self.copy(source, target)
        self.remove(source)

    def mkdir(self, path: str) -> None:
        """Buckets cost money and have owners, so none is ever made or deleted."""
        if not split_uri(path)[1].strip("/") and not self.exists(path):
            raise not_found(path)
        super().mkdir(path)

    def _make_folder(self, store: Any, name: str) -> None:
        store.pipe_file(name + "/", b"")

    def _remove_folder(self, store: Any, name: str) -> None:
        if "/" in name:
            store.rm_file(name + "/")


class S3FileSystem(ObjectStore):
    def connect(self, options: dict[str, Any]) -> Any:
        """The retries of botocore, of s3fs and of Tensorlet would multiply. One is left for the parts of an upload."""
        settings = {"retries": {"total_max_attempts": 1}, **options.get("config_kwargs", {})}
        store = super().connect({**options, "config_kwargs": settings})
        store.retries = 2
        return store


class GoogleFileSystem(ObjectStore):
    def connect(self, options: dict[str, Any]) -> Any:
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")  # gcsfs has no other switch for its usage reports.
        anonymous = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST", "") not in ("", "default") else {}
        return super().connect({**anonymous, **options})


_EXTRAS: dict[str, tuple[type[RemoteFileSystem], str, str]] = {
    **dict.fromkeys(["s3", "s3a"], (S3FileSystem, "s3", "s3fs")),
    **dict.fromkeys(["gs", "gcs"], (GoogleFileSystem, "gcs", "gcsfs")),
    **dict.fromkeys(["http", "https"], (WebFileSystem, "http", "aiohttp")),
}
"""For each scheme its adapter, the extra that brings its library, and that library."""


def installed_schemes() -> list[str]:
    installed = [scheme for scheme, (_, _, library) in _EXTRAS.items() if find_spec(library)]
    return [*ARCHIVE_SCHEMES, *installed, *fsspec.registry]


def from_fsspec(scheme: str, path: str, options: Mapping[str, Any]) -> FileSystem:
    if scheme in ARCHIVE_SCHEMES:
        return MemberFileSystem(scheme, options)
    adapter, extra, _ = _EXTRAS.get(scheme, (RemoteFileSystem, "", ""))
    try:
        return adapter(scheme, options)
    except ImportError as error:
        advice = extras.advice(extra) if extra else str(error)
    except ValueError:
        advice = (
            "The extras tensorlet[s3], tensorlet[gcs] and tensorlet[http] add s3://, gs:// and https://. "
            "For another scheme, install its fsspec package or call tensorlet.filesystem.register."
        )
    raise errors.UnimplementedError(
        None, None, f"File system scheme '{scheme}' not implemented (file: '{path}'). {advice}"
    )
