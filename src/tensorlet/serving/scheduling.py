"""The queue between the event loop and the threads that call models. Batches form in it while the threads are busy."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from tensorlet.base import errors
from tensorlet.base.cancellation import CancelToken
from tensorlet.base.timeouts import timeout
from tensorlet.compiler.machine import is_crowded, thread_count
from tensorlet.serving import batches, metrics
from tensorlet.serving.configs import BatchRules
from tensorlet.serving.engine import Named
from tensorlet.serving.faults import Status, error_of, invalid, status_of
from tensorlet.serving.servables import ServedSignature

Outcome = Named | Status
"""An exception would keep its frames, and so the inputs, alive."""


@dataclass(eq=False, slots=True)
class _Waiter:
    signature: ServedSignature
    inputs: Named
    rules: BatchRules | None
    rows: int
    since: float
    deadline: float | None
    future: asyncio.Future[Outcome]
    is_abandoned: bool = False
    running: tuple[CancelToken, Sequence[asyncio.Future[Outcome]]] | None = None
    """The token of the call that it is in, and the futures of all who wait for that call."""


class CallQueue:
    """Oldest first. Requests that may share a batch are in one group, and any other is a group by itself."""

    def __init__(self, threads: int) -> None:
        self._groups: dict[Hashable, list[_Waiter]] = {}
        self._changed = threading.Condition(threading.Lock())
        self._is_draining = self._is_closed = False
        self._threads, self._cores = threads, thread_count()
        for _ in range(threads):
            threading.Thread(target=self._work, name="tensorlet-call", daemon=True).start()

    async def run(self, signature: ServedSignature, inputs: Named, deadline: float | None) -> Named:
        """Cancelling this takes the request out of the queue, or stops its call unless others are waiting for that."""
        rows = batches.rows_of(inputs) if signature.rules else 0
        rules, future = signature.rules if rows else None, asyncio.get_running_loop().create_future()
        waiter = _Waiter(signature, inputs, rules, rows, monotonic(), deadline, future)
        key = (signature, *sorted((name, array.shape[1:]) for name, array in inputs.items())) if rules else waiter
        with self._changed:
            if rules:
                _check_room(rules, rows, self._groups.get(key, ()))
            self._groups.setdefault(key, []).append(waiter)
            self._changed.notify()
        try:
            outcome = await future
        except asyncio.CancelledError:
            self._abandon(key, waiter)
            raise
        if isinstance(outcome, tuple):
            raise error_of(outcome)
        return outcome

    def _abandon(self, key: Hashable, waiter: _Waiter) -> None:
        with self._changed:
            if waiter in (group := self._groups.get(key, [])):
                group.remove(waiter)
                if not group:
                    del self._groups[key]
            waiter.is_abandoned = True
            if waiter.running and all(future.cancelled() for future in waiter.running[1]):
                waiter.running[0].cancel()

    def drain(self) -> None:
        """From now on no batch waits to be filled."""
        with self._changed:
            self._is_draining = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while batch := self._take():
            self._call(batch)
            del batch  # or an idle thread would keep an old version alive

    def _take(self) -> list[_Waiter]:
        with self._changed:
            while not self._is_closed:
                batch, wait = self._ready()
                if batch:
                    if self._groups:
                        self._changed.notify()
                    # Under a backlog every core has a call of its own, and sharing one out would only make it wait.
                    is_crowded.set(min(self._threads, len(self._groups) + 1) >= self._cores)
                    return batch
                self._changed.wait(wait)
        return []

    def _ready(self) -> tuple[list[_Waiter], float | None]:
        """The next batch, or else how long until one is due."""
        waits, now = [], monotonic()
        for key, group in self._groups.items():
            count = 1
            if rules := group[0].rules:
                rows = group[0].rows
                while count < len(group) and rows + group[count].rows <= rules.most_rows:
                    rows, count = rows + group[count].rows, count + 1
                wait = group[0].since + rules.patience - now
                if wait > 0 and count == len(group) and rows < rules.most_rows and not self._is_draining:
                    waits.append(wait)
                    continue
            del self._groups[key]
            if group[count:]:
                self._groups[key] = group[count:]
            return group[:count], None
        return [], min(waits, default=None)

    def _call(self, batch: list[_Waiter]) -> None:
        """A batch that fails is halved until the requests at fault are alone."""
        token = CancelToken()
        with self._changed:
            batch = [waiter for waiter in batch if not waiter.is_abandoned]
            futures = [waiter.future for waiter in batch]
            for waiter in batch:
                waiter.running = token, futures
        if not batch:
            return
        deadlines = [waiter.deadline for waiter in batch if waiter.deadline is not None]
        seconds = max(0, max(deadlines) - monotonic()) if len(deadlines) == len(batch) else None
        outcomes: Sequence[Outcome] = ()
        try:
            with token.entered(), timeout(seconds):
                outcomes = batches.run_together(batch[0].signature, [waiter.inputs for waiter in batch])
        except Exception as error:
            outcomes = [status_of(error)] if len(batch) == 1 else ()
        if not outcomes:
            self._call(batch[: len(batch) // 2])
            self._call(batch[len(batch) // 2 :])
            return
        if batch[0].rules:
            metrics.BATCH_ROWS.get_cell().add(sum(waiter.rows for waiter in batch))
        with suppress(RuntimeError):  # The server has stopped.
            futures[0].get_loop().call_soon_threadsafe(_settle, futures, outcomes)


def _settle(futures: Sequence[asyncio.Future[Outcome]], outcomes: Sequence[Outcome]) -> None:
    for future, outcome in zip(futures, outcomes):
        if not future.done():
            future.set_result(outcome)


def _check_room(rules: BatchRules, rows: int, group: Sequence[_Waiter]) -> None:
    if rows > rules.largest_request:
        raise invalid(f"Task size {rows} is larger than maximum input batch size {rules.largest_request}")
    if group and rows + sum(waiter.rows for waiter in group) > rules.queued_batches * rules.most_rows:
        message = f"The batch queue is full: max_enqueued_batches is {rules.queued_batches}"
        raise errors.UnavailableError(None, None, message)
