"""Chooses the adapter for a scheme of fsspec's, and holds those for S3 and Google Cloud Storage."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import fsspec

from tensorlet.base import errors, extras
from tensorlet.filesystem.base import FileSystem, not_found
from tensorlet.filesystem.members import MemberFileSystem
from tensorlet.filesystem.paths import ARCHIVE_SCHEMES, split_uri
from tensorlet.filesystem.remote import block_cache, retrying
from tensorlet.filesystem.remote.adapter import Info, RemoteFileSystem, masked, unmasked
from tensorlet.filesystem.remote.web import WebFileSystem

LONG_TRANSFER_BYTES = 5 << 20
"""Nothing smaller is sent in parts."""


class ObjectStore(RemoteFileSystem):
    """An upload is atomic, and a folder is a prefix of names. An empty one is an object whose name ends in a slash."""

    has_atomic_move = False

    def locate(self, path: str) -> tuple[Any, str]:
        store, name = super().locate(path)
        return store, name.rstrip("/")

    def _identity(self, path: str) -> str:
        return path.partition("://")[2].rstrip("/")

    def info(self, path: str) -> Info:
        """A policy that opens `folder/*` says nothing of an object named `folder`, which fsspec asks for first.

        A listing also tells an expired token, which the answer to HEAD does not, as it has no body.
        """
        try:
            return super().info(path)
        except (errors.PermissionDeniedError, errors.InvalidArgumentError):
            try:
                if self.call(path, lambda store, name: store.ls(name + "/", detail=False)):
                    return {"type": "directory", "size": 0}
            except errors.UnauthenticatedError as error:
                raise error from None
            except errors.OpError:
                pass
            raise

    def makedirs(self, path: str) -> None:
        try:
            super().makedirs(path)
        except errors.PermissionDeniedError:  # Its parents may be closed to this user, and it does not need them.
            if not split_uri(path)[1].strip("/"):
                raise
            self.call(path, self._make_folder)

    def upload(self, local_path: str, path: str) -> None:
        self._for_size(os.path.getsize(local_path)).call(path, lambda store, name: store.put_file(local_path, name))
        block_cache.shared.remove(path)

    def copy(self, source: str, target: str) -> None:
        size = self._file_info(source)["size"] or 0
        self._refuse_folder(target)
        if self._same(source, target):
            return
        # botocore cuts the source of a long copy at "?versionId=", and zonal buckets cannot copy at all.
        with suppress(errors.UnimplementedError):
            if "?versionId=" not in source:
                self._for_size(size).call(target, lambda store, name: store.cp_file(self.locate(source)[1], name))
                return block_cache.shared.remove(target)
        self.write(target, self.chunks(source))

    def _for_size(self, size: int) -> ObjectStore:
        """The filesystem that is to transfer so many bytes."""
        return self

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
    """The retries of botocore and of Tensorlet would multiply, so botocore has them only for long transfers.

    There they are needed: s3fs does not repeat a part after a server's error, and Tensorlet can only start afresh.
    """

    def __init__(self, scheme: str, options: Mapping[str, Any], patient: bool = False) -> None:
        super().__init__(scheme, options)
        self._attempts = retrying.ATTEMPTS if patient else 1
        self._patient = self if patient else S3FileSystem(scheme, options, patient=True)

    def _for_size(self, size: int) -> ObjectStore:
        return self._patient if size >= LONG_TRANSFER_BYTES else self

    def connect(self, options: dict[str, Any]) -> Any:
        retries = {"total_max_attempts": self._attempts, "mode": "standard"}
        store = super().connect({**options, "config_kwargs": {"retries": retries, **options.get("config_kwargs", {})}})
        store.retries, split = 2, store.split_path

        def split_literally(path: str) -> tuple[str, str, None]:
            """s3fs drops `?versionId=` and what follows it even when it is not to use versions."""
            bucket, key, _ = split(masked(path))
            return bucket, unmasked(key), None

        if not store.version_aware:
            store.split_path = split_literally
        return store


class GoogleFileSystem(ObjectStore):
    def connect(self, options: dict[str, Any]) -> Any:
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")  # gcsfs has no other switch for its usage reports.
        anonymous = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST", "") not in ("", "default") else {}
        return super().connect({**anonymous, **options})

    def info(self, path: str) -> Info:
        """An object with `Content-Encoding: gzip` arrives unpacked and whole, but its stated size is the packed one."""
        info = super().info(path)
        return {**info, "size": None} if (info.get("contentEncoding") or "").lower() == "gzip" else info

    def _remove_folder(self, store: Any, name: str) -> None:
        """A hierarchical bucket has real folders. For any other `rmdir` does nothing, except to the bucket itself."""
        if "/" in name:
            with suppress(FileNotFoundError):
                store.rm_file(name + "/")
            store.rmdir(name)


_EXTRAS: dict[str, tuple[type[RemoteFileSystem], str, str]] = {
    **dict.fromkeys(["s3", "s3a"], (S3FileSystem, "s3", "s3fs")),
    **dict.fromkeys(["gs", "gcs"], (GoogleFileSystem, "gcs", "gcsfs")),
    **dict.fromkeys(["http", "https"], (WebFileSystem, "http", "aiohttp")),
}
"""For each scheme its adapter, the extra that brings its library, and that library."""


def installed_schemes() -> list[str]:
    installed = [scheme for scheme, (_, _, library) in _EXTRAS.items() if find_spec(library)]
    return [*ARCHIVE_SCHEMES, *installed, *fsspec.registry]


def from_fsspec(
    scheme: str, path: str, options: Mapping[str, Any], for_path: Callable[[str], FileSystem]
) -> FileSystem:
    if scheme in ARCHIVE_SCHEMES:
        return MemberFileSystem(scheme, options, for_path)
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
