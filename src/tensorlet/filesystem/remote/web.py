"""`http://` and `https://`: read-only files, without folders."""

from __future__ import annotations

import re
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import IO, Any
from urllib.parse import quote

from fsspec.asyn import sync

from tensorlet.base import errors, locks
from tensorlet.filesystem.handles import CHUNK_SIZE
from tensorlet.filesystem.progress import progress
from tensorlet.filesystem.remote.adapter import Info, ReadOnlyFileSystem, RemoteFile, replaced, version
from tensorlet.filesystem.remote.retrying import Result
from tensorlet.filesystem.remote.spools import Download

_RECONNECT = {"Connection": "close"}
"""Replicas of a file may each have an ETag of their own. A new connection may lead to the right one."""
_TRIES_FOR_A_RANGE, _TRIES_FOR_A_VERSION = 3, 30


class _NoRange(Exception):
    """The server gives no such part of this version."""


def _describe(response: Any) -> Info:
    """A strong ETag alone tells the content (RFC 9110, 8.8.1). A weak one needs the date beside it."""
    headers, size = response.headers, response.content_length
    if response.status == 206:
        size = int(total[1]) if (total := re.search(r"/(\d+)$", headers.get("Content-Range", ""))) else None
    tag, date = headers.get("ETag"), headers.get("Last-Modified")
    marks = (tag,) if tag and not tag.startswith("W/") else tuple(filter(None, (tag, date)))
    return {"type": "file", "size": None if _is_encoded(response) else size, "Last-Modified": date, "version": marks}


def _is_encoded(response: Any) -> bool:
    return response.headers.get("Content-Encoding", "").lower() not in ("", "identity")


async def _first_bytes(response: Any, count: int) -> bytes:
    pieces = []
    while count > 0 and (piece := await response.content.read(count)):
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)


def _ask(
    store: Any, method: str, url: str, headers: dict[str, str], take: Callable[[Any], Awaitable[Result]]
) -> Result:
    """One request. fsspec's own methods hide the answer's headers, and call every failure a missing file."""

    async def run() -> Result:
        options = {**store.kwargs, "headers": {**store.kwargs["headers"], **headers}}
        async with (await store.set_session()).request(method, store.encode_url(url), **options) as response:
            response.raise_for_status()
            if response.status >= 300:
                raise OSError(f"The server answered {response.status} {response.reason}, with no place to go on to")
            return await take(response)

    return sync(store.loop, run)


class _WebReader(RemoteFile):
    """Reads ranges while they are surely of one version. Then it takes the file in one answer, which cannot be a mix.

    That must agree with all that it has given out before.
    """

    _files: WebFileSystem

    def __init__(self, files: WebFileSystem, path: str, info: Info) -> None:
        super().__init__(files, path, info)
        self._info, self._lock, self._has_asked = info, locks.new(), False
        self._whole: Download | None = None
        self._given: list[tuple[int, int, int]] = []
        """The start, end and checksum of each stretch."""

    def read(self, offset: int, size: int, cached: bool = True) -> bytes:
        data = None
        with suppress(_NoRange):
            data = None if self._whole else super().read(offset, size, cached)
        with self._lock:
            if data is not None and not self._whole:
                goes_on = self._given and self._given[-1][1] == offset
                start, _, checksum = self._given.pop() if goes_on else (offset, offset, 0)
                self._given.append((start, offset + len(data), zlib.crc32(data, checksum)))
                return data
            self._whole = self._whole or self._agreeing(self._files.whole(self._path, self._info))
        return self._whole.read(offset, size)

    def _agreeing(self, whole: Download) -> Download:
        for start, end, expected in self._given:
            checksum = 0
            for offset in range(start, end, CHUNK_SIZE):
                checksum = zlib.crc32(whole.read(offset, min(CHUNK_SIZE, end - offset)), checksum)
            if checksum != expected:
                raise replaced(self._path)
        if whole.size != self.size:
            raise replaced(self._path)
        return whole

    def _fetch(self, offset: int, size: int) -> bytes:
        """A server may send less than it was asked for (RFC 9110, 15.3.7)."""
        end, pieces = min(offset + size, self.size), []
        while offset < end:
            pieces.append(self._piece(offset, end))
            offset += len(pieces[-1])
        return b"".join(pieces)

    def _piece(self, start: int, end: int) -> bytes:
        with self._lock:
            if self._has_asked and not self._version:
                raise _NoRange
            self._has_asked = True
        is_other_version = True

        async def take(response: Any) -> bytes:
            nonlocal is_other_version
            found, first = _describe(response), 0
            if response.status == 206:
                stated = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""), re.IGNORECASE)
                first = int(stated[1]) if stated else start
            is_other_version = version(found) != self._version or found["size"] not in (None, self.size)
            if is_other_version or _is_encoded(response) or not 0 <= start - first <= CHUNK_SIZE:
                return b""
            if not (data := (await _first_bytes(response, end - first))[start - first :]):
                raise EOFError(f"got none of {end - start} bytes")
            return data

        for attempt in range(_TRIES_FOR_A_RANGE):
            headers = {"Range": f"bytes={start}-{end - 1}", **(_RECONNECT if attempt else {})}
            with suppress(errors.OutOfRangeError):
                if data := self._files.ask("GET", self._path, headers, take):
                    return data
            if not is_other_version:
                break
        raise _NoRange


class WebFileSystem(ReadOnlyFileSystem):
    reader = _WebReader

    def connect(self, options: dict[str, Any]) -> Any:
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=30)
        client = {"timeout": timeout, "trust_env": True, **options.get("client_kwargs", {})}
        headers = {"Accept-Encoding": "identity", **options.get("headers", {})}
        return super().connect({**options, "client_kwargs": client, "headers": headers, "encoded": True})

    def locate(self, path: str) -> tuple[Any, str]:
        """What is already escaped stays exactly so, or the signature of a signed URL would break."""
        return super().locate(path)[0], quote(path.partition("#")[0], safe="%/:?[]@!$&'()*+,;=~")

    def ask(self, method: str, path: str, headers: dict[str, str], take: Callable[[Any], Awaitable[Result]]) -> Result:
        return self.call(path, lambda store, url: _ask(store, method, url, headers, take))

    def info(self, path: str, headers: dict[str, str] | None = None) -> Info:
        """Many servers refuse HEAD, as all do for a URL that was signed for GET."""
        import aiohttp

        async def take(response: Any) -> Info:
            return _describe(response)

        def attempt(store: Any, url: str) -> Info:
            try:
                if (found := _ask(store, "HEAD", url, headers or {}, take))["size"]:
                    return found
            except (aiohttp.ClientError, OSError) as error:
                if "Retry-After" in (getattr(error, "headers", None) or ()):
                    raise
            return _ask(store, "GET", url, headers or {}, take)

        return self.call(path, attempt)

    def watch(self, path: str) -> Callable[[], bool]:
        before = self.info(path)

        def is_same(info: Info) -> bool:
            return (info["size"], version(info)) == (before["size"], version(before))

        return lambda: any(is_same(self.info(path, _RECONNECT if n else {})) for n in range(_TRIES_FOR_A_VERSION))

    def read(self, path: str, limit: int = -1) -> bytes:
        """A look at the start of a file needs neither its size nor its version."""
        if limit < 0 or self.info(path)["size"] is not None:
            return super().read(path, limit)
        return self.ask("GET", path, {}, lambda response: _first_bytes(response, limit))

    def download(self, store: Any, name: str, file: IO[bytes]) -> None:
        async def take(response: Any) -> None:
            with progress("Downloading", _describe(response)["size"]) as report:
                async for chunk in response.content.iter_chunked(CHUNK_SIZE):
                    file.write(chunk)
                    report(file.tell())

        _ask(store, "GET", name, {}, take)

    def listdir(self, path: str) -> list[str]:
        raise self._unimplemented("listing folders", path)

    def glob(self, pattern: str) -> list[str]:
        """A question mark starts a query here, so only a star before it asks for a listing."""
        if "*" in pattern.partition("?")[0]:
            raise self._unimplemented("wildcards", pattern)
        return [pattern] if "??" not in pattern and self.exists(pattern) else []
