"""Running tasks on a Dask cluster. Dask gives a dead worker's tasks to another."""

from __future__ import annotations

import pickle
import queue
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tensorlet.base import errors, extras
from tensorlet.cli.batch import tasks
from tensorlet.cli.batch.job import JobError
from tensorlet.cli.batch.tasks import Task

TASKS_PER_THREAD = 2
"""One runs while the next waits, so that no worker idles for a round trip."""
POLL_SECONDS = 1.0
_RESUME = "The finished shards are kept: run the command again to resume."


@dataclass(frozen=True)
class Scheduler:
    address: str
    ca_file: str | None = None
    cert: str | None = None
    key: str | None = None
    timeout: float = 60
    """How long to wait for a connection, or for a worker when there is none."""


class _Deferred:
    """Runs a task when it is unpickled. The scheduler sees only bytes, and so needs no Tensorlet of its own."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __reduce__(self) -> tuple[Any, ...]:
        return tasks.run_on_worker, (self.task,)


def _unavailable(message: str) -> errors.OpError:
    return errors.UnavailableError(None, None, message)


class DaskPool:
    def __init__(self, scheduler: Scheduler) -> None:
        self._dask = extras.require("distributed", "--scheduler", "cluster")
        self._scheduler, address, security = scheduler, scheduler.address, None
        if scheduler.ca_file or scheduler.cert or scheduler.key:
            if not (scheduler.ca_file and scheduler.cert):
                raise JobError("TLS needs --tls-ca-file and --tls-cert, and --tls-key unless the key is in that file.")
            files = {"tls_ca_file": scheduler.ca_file, "tls_client_cert": scheduler.cert}
            security = self._dask.Security(**files, tls_client_key=scheduler.key, require_encryption=True)
            address = address if "://" in address else f"tls://{address}"
        try:
            self._client = self._dask.Client(
                address, security=security, timeout=scheduler.timeout, set_as_default=False
            )
        except (OSError, TypeError, RuntimeError) as error:
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            raise _unavailable(f"Cannot connect to the scheduler at {address}: {error}{cause}") from None
        self._threads, self._counted, self._last_staffed = 0, -POLL_SECONDS, time.monotonic()

    def close(self) -> None:
        """Also cancels the tasks that have not started."""
        with suppress(OSError):
            self._client.close(timeout=5)

    def run(self, pending: deque[Task]) -> Iterator[tuple[Task, Any]]:
        """Yields tasks with their results as they end. The caller may add to `pending` in between."""
        running: dict[Any, Task] = {}
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        while pending or running:
            room = TASKS_PER_THREAD * max(self._count_threads(), 1)
            while pending and len(running) < room:
                task = pending.popleft()
                key = f"{type(task).__name__.lower()}-{uuid.uuid4().hex}"
                future = self._client.submit(pickle.loads, pickle.dumps(_Deferred(task)), key=key)
                running[future] = task
                future.add_done_callback(ended.put)
            try:
                future = ended.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            task = running.pop(future)
            result = self._result(future, task)
            future.release()
            yield task, result

    def _result(self, future: Any, task: Task) -> Any:
        """A worker that dies takes its results along, and then there is a wait while they are made again."""
        while True:
            try:
                return future.result(timeout=10 * POLL_SECONDS)
            except self._dask.KilledWorker:
                advice = "If they ran out of memory, lower --batch-size."
                raise _unavailable(f"Several workers in turn died while on {task}. {advice} {_RESUME}") from None
            except CancelledError:
                raise self._lost() from None
            except TimeoutError:
                if future.status == "error":
                    raise
                self._count_threads()
            except OSError:
                if future.status == "error":
                    raise
                raise self._lost() from None  # It went while the result was being fetched.

    def _lost(self) -> errors.OpError:
        return _unavailable(f"The scheduler at {self._scheduler.address} has gone, or cancelled the job. {_RESUME}")

    def _count_threads(self) -> int:
        """Follows a cluster that grows and shrinks, and gives up on one that stays empty or silent."""
        if self._client.status != "running":
            raise self._lost()
        if (now := time.monotonic()) - self._counted >= POLL_SECONDS:
            try:
                threads = self._client.sync(self._client.scheduler.ncores, callback_timeout=self._scheduler.timeout)
            except (OSError, AttributeError, CancelledError):  # A client that is closing has no `scheduler`.
                raise self._lost() from None
            self._threads, self._counted = sum(threads.values()), now
            if self._threads:
                self._last_staffed = now
            elif now - self._last_staffed > self._scheduler.timeout:
                waited = f"has had no worker for {self._scheduler.timeout:g} s (see --timeout)"
                raise _unavailable(f"The scheduler at {self._scheduler.address} {waited}. {_RESUME}")
        return self._threads
