"""What a worker serves: sessions, which it drops when their clients fall silent."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from tensorlet.distributed._holding import WorkerHold
from tensorlet.distributed._peers import HANDLER, Peers, TaskPlace, pack, unavailable, unpack
from tensorlet.distributed._session import TaskSession
from tensorlet.runtime.devices.base import as_status

_FROM_CLIENTS = ("perform", "touch", "cancel", "join", "lose")
_FROM_TASKS = ("read", "meet", "withdraw")


class Service:
    """It is also a Dask worker plugin, so that it hears when its worker closes."""

    def __init__(self, connection_args: dict[str, Any], worker: Any = None) -> None:
        self._connection_args, self._worker = connection_args, worker
        self._holds: dict[str, WorkerHold] = {}
        self._sessions: dict[str, TaskSession] = {}
        self._collectors: dict[str, asyncio.Task[None]] = {}

    async def handle(self, frames: Sequence[Any]) -> list[Any]:
        """The Dask handler. An error is a result like any other, so that the worker does not log it."""
        try:
            method, key, arguments = unpack(frames)
            return pack(await self._serve(method, key, arguments))
        except Exception as error:
            return pack(as_status(error, "The worker"))

    async def _serve(self, method: str, key: str, arguments: Sequence[Any]) -> Any:
        if method == "open":
            return await self._open(key, *arguments)
        if method == "drop":
            return await self._drop(key)
        if (session := self._sessions.get(key)) is None:
            raise unavailable("its worker has restarted, or has dropped the context after `keep_alive_secs` of silence")
        if method in _FROM_CLIENTS:
            session.heard = session.peers.loop.time()
        elif method not in _FROM_TASKS:
            raise NotImplementedError(f"there is no request {method!r}")
        if method == "join":
            *arguments, keep_alive = arguments
            self._keep(key, keep_alive)
        return await getattr(session, method)(*arguments)

    async def _open(self, key: str, task: str, address: str, timeout: float, keep_alive: float) -> None:
        if key not in self._sessions:
            peers = Peers(asyncio.get_running_loop(), self._connection_args, timeout)
            self._sessions[key] = TaskSession(task, TaskPlace(address, key), peers)
            self._keep(key, keep_alive)
            await peers.open()
            if self._worker is not None and key in self._sessions:
                await self._holds.setdefault(key, WorkerHold(self._worker, key)).started()

    def _keep(self, key: str, keep_alive: float) -> None:
        """Sets the silence after which a session is dropped. With 0 it never is."""
        if (collector := self._collectors.pop(key, None)) is not None:
            collector.cancel()
        if keep_alive:
            self._collectors[key] = asyncio.ensure_future(self._collect(self._sessions[key], keep_alive))

    async def _collect(self, session: TaskSession, keep_alive: float) -> None:
        while (left := session.heard + keep_alive - session.peers.loop.time()) > 0:
            await asyncio.sleep(left)
        del self._collectors[session.place.key]
        await self._drop(session.place.key)

    async def _drop(self, key: str) -> None:
        self._keep(key, 0)
        if (hold := self._holds.pop(key, None)) is not None:
            hold.end()
        if (session := self._sessions.pop(key, None)) is not None:
            await session.close()

    async def teardown(self, worker: Any = None) -> None:
        for key in [*self._sessions]:
            await self._drop(key)


def install(dask_worker: Any) -> None:
    """Runs on a Dask worker, to add the service unless an earlier client has."""
    if HANDLER not in dask_worker.handlers:
        service = dask_worker.plugins[HANDLER] = Service(dask_worker.connection_args, dask_worker)
        dask_worker.handlers[HANDLER] = service.handle
