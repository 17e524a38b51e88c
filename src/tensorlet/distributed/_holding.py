"""Shows Dask that a worker is in use. It sees only its own tasks, and would retire the worker with our state.

So each session has one, which gives its thread back and waits. `adapt()` never retires a worker with such a task, and a
scheduler with one is not idle. The worker submits it itself, so it cannot outlast the worker or the session.
"""

from __future__ import annotations

import asyncio
import pickle
import threading
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from tensorlet.distributed._peers import dask

_PRIORITY = 1 << 30
_START_SECONDS = 2.0
"""A worker whose threads are all busy starts the task later. Meanwhile it does not look idle either."""
_holds: dict[str, WorkerHold] = {}
_keepers: set[asyncio.Task[None]] = set()


class WorkerHold:
    """Made and ended on the worker's loop."""

    def __init__(self, worker: Any, key: str) -> None:
        self._key, self._started, self._ended = key, asyncio.Event(), threading.Event()
        self._loop, _holds[key] = asyncio.get_running_loop(), self
        _keepers.add(keeper := asyncio.ensure_future(self._keep(worker)))
        keeper.add_done_callback(_keepers.discard)

    async def _keep(self, worker: Any) -> None:
        # By this name a client uses the worker's certificate.
        options = {"name": "worker", "security": worker.security, "set_as_default": False, "asynchronous": True}
        place = {"workers": [worker.contact_address or worker.address], "priority": _PRIORITY}
        with suppress(OSError, CancelledError):  # The scheduler has gone.
            async with dask().Client(worker.scheduler.address, **options) as client:
                await client.submit(pickle.loads, pickle.dumps(self), key=f"tensorlet-{uuid.uuid4().hex}", **place)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling is the task. The scheduler sees only bytes, and so needs no Tensorlet of its own."""
        return _wait, (self._key,)

    async def started(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._started.wait(), _START_SECONDS)

    def end(self) -> None:
        del _holds[self._key]
        self._ended.set()


def _wait(key: str) -> None:
    if (hold := _holds.get(key)) is not None:
        dask().secede()
        hold._loop.call_soon_threadsafe(hold._started.set)
        hold._ended.wait()
