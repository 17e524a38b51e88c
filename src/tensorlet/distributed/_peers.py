"""Calls to other processes over Dask's connections. A call may take any time, as long as its peer answers pings."""

from __future__ import annotations

import asyncio
import os
import pickle
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorlet.base import cancellation, errors, extras, locks

T = TypeVar("T")
HANDLER = "tensorlet"
"""The name of the one handler that Tensorlet adds to a Dask worker."""
_TICKS = 10
"""Silence is counted in parts of the timeout and not by the clock, so a caller that was suspended blames nobody."""
_REFUSAL_SECONDS = 1.0
_FIRST_TRY = 5
"""Dask abandons its first try at a connection after a fifth of the time that it is given."""
_LARGE = 1 << 16
"""From this many bytes, an array travels as a frame of its own and is not copied."""
_MAX_CONNECTIONS = 1 << 14
_starting = locks.new()


class TaskPlace(NamedTuple):
    """Where a task's state is: a worker's address, and the key of a session there."""

    address: str
    key: str


def unavailable(message: str) -> errors.UnavailableError:
    return errors.UnavailableError(None, None, message)


def dask() -> ModuleType:
    """Dask's `distributed`."""
    return extras.require("distributed", "A remote task", "cluster")


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop on which this process's clusters and servers talk."""
    with _starting:
        return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tensorlet-cluster", daemon=True).start()
    return loop


def finish(future: Future[T]) -> T:
    """The future's result. Unlike `result`, this ends when the caller's work is cancelled."""
    if cancellation.current.get() is not None:
        changed = threading.Condition()

        def wake(_: object) -> None:
            with changed:
                changed.notify_all()

        future.add_done_callback(wake)
        with changed:
            cancellation.wait(changed, future.done)
    return future.result()


def pack(value: Any) -> list[Any]:
    """The frames of a message."""
    large: list[Any] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE:
            return True
        large.append(buffer.raw())
        return False

    frames = [pickle.dumps(value, 5, buffer_callback=in_band), *large]
    return [f if len(f) < _LARGE else dask().protocol.to_serialize(np.frombuffer(f, np.uint8)) for f in frames]


def unpack(frames: Sequence[Any]) -> Any:
    aligned = [frame.copy() if frame.ctypes.data % 16 else frame for frame in frames[1:]]
    return pickle.loads(frames[0], buffers=aligned)


class Peers:
    """A pool of connections, for use on `loop`. `timeout` is the seconds of silence after which a peer is given up."""

    def __init__(self, loop: asyncio.AbstractEventLoop, connection_args: dict[str, Any], timeout: float) -> None:
        self.loop, self.timeout, self._process = loop, timeout, os.getpid()
        self._pool = dask().core.ConnectionPool(_MAX_CONNECTIONS, connection_args=connection_args)

    async def open(self) -> None:
        await self._pool.start()

    async def close(self) -> None:
        """Does not wait to flush what a stopped peer would never take."""
        for comms in [*self._pool.occupied.values()]:
            for comm in [*comms]:
                comm.abort()
        await self._pool.close()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, whose loop has no thread."""
        return self._process != os.getpid()

    def check_process(self) -> None:
        if self.inherited:
            raise errors.FailedPreconditionError(None, None, "A forked process cannot use its parent's cluster")

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts a coroutine from another thread."""
        if self.inherited:
            work.close()
            self.check_process()
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine from another thread, and cancels it if that thread stops waiting."""
        future = self.start(work)
        try:
            return finish(future)
        finally:
            future.cancel()

    async def request(self, place: TaskPlace, method: str, *arguments: Any, **options: Any) -> Any:
        """Calls a method of `_service.Service`, with the options of `call`."""
        frames = await self.call(place.address, HANDLER, {"frames": pack((method, place.key, arguments))}, **options)
        if frames is None:  # Dask's answer when it has no such handler
            raise unavailable(f"the worker at {place.address} has restarted")
        if isinstance(result := unpack(frames), errors.OpError):
            raise result
        return result

    async def ping(self, address: str, timeout: float | None = None) -> None:
        await self.call(address, "echo", {}, timeout=timeout)

    async def call(
        self,
        address: str,
        op: str,
        fields: dict[str, Any],
        *,
        timeout: float | None = None,
        repeatable: bool = True,
        patient: bool = False,
        abort: asyncio.Future[str] | None = None,
    ) -> Any:
        """Calls a Dask handler, or raises UnavailableError.

        A `repeatable` call is sent again if its connection breaks. A `patient` one waits for a peer that is not
        listening yet. `abort` ends the wait, with its result as the message.
        """
        timeout = timeout or self.timeout
        answer = asyncio.ensure_future(self._persist(address, op, fields, timeout, repeatable, patient))
        probe, silence = None, 0
        ends: list[asyncio.Future[Any]] = [answer] if abort is None else [answer, abort]
        try:
            while silence < _TICKS:
                await asyncio.wait(ends, timeout=timeout / (_TICKS + 1), return_when=asyncio.FIRST_COMPLETED)
                if answer.done():
                    return answer.result()
                if abort is not None and abort.done():
                    raise unavailable(abort.result())
                silence += 1
                if probe is None or probe.done():
                    silence = 0 if probe is not None and probe.result() else silence
                    probe = asyncio.ensure_future(self._answers(address, timeout))
            raise unavailable(f"{address} has not answered for {timeout:g} s")
        finally:
            answer.cancel()
            if probe is not None:
                probe.cancel()

    async def _answers(self, address: str, timeout: float) -> bool:
        try:
            await self._send(address, await self._connect(address, timeout), "echo", {})
        except (OSError, RuntimeError):
            return False
        return True

    async def _send(self, address: str, comm: Any, op: str, fields: dict[str, Any]) -> Any:
        try:
            return await dask().core.send_recv(comm, op=op, **fields)
        finally:
            self._pool.reuse(address, comm)

    async def _connect(self, address: str, timeout: float) -> Any:
        """A slow connection gets all the time. Dask would spend that on one that is refused, too."""
        connecting = self._pool.connect(address, _FIRST_TRY * timeout)
        if not all(comm.closed() for comm in self._pool.available.get(address, ())):
            return await connecting
        attempt, refusal = asyncio.ensure_future(connecting), asyncio.ensure_future(self._refusal(address))
        try:
            await asyncio.wait([attempt, refusal], return_when=asyncio.FIRST_COMPLETED)
            if attempt.done():
                return attempt.result()
            raise refusal.result()
        finally:
            attempt.cancel()
            refusal.cancel()

    async def _refusal(self, address: str) -> OSError:
        while True:
            await asyncio.sleep(_REFUSAL_SECONDS / 2)
            try:
                (await dask().comm.connect(address, _REFUSAL_SECONDS / 2, **self._pool.connection_args)).abort()
            except OSError as error:
                if isinstance(_root(error), ConnectionRefusedError):
                    return error

    async def _persist(
        self, address: str, op: str, fields: dict[str, Any], timeout: float, repeatable: bool, patient: bool
    ) -> Any:
        deadline = None
        while True:
            sent = False
            try:
                comm = await self._connect(address, timeout)
                sent = True
                return await self._send(address, comm, op, fields)
            except OSError as error:
                deadline, cause = deadline or self.loop.time() + timeout, _root(error)
                refused = isinstance(cause, ConnectionRefusedError) and not patient
                fatal = isinstance(error, dask().comm.core.FatalCommClosedError)
                if refused or fatal or (sent and not repeatable) or self.loop.time() > deadline:
                    raise unavailable(f"{address} cannot be reached: {cause}") from None
            except Exception as error:
                raise unavailable(f"the call to {address} failed: {type(error).__name__}: {error}") from None
            await asyncio.sleep(0.05)


def _root(error: BaseException) -> BaseException:
    while error.__cause__ is not None:
        error = error.__cause__
    return error
