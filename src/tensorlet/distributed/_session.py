"""A task's state on its worker, and the thread that performs its client's instructions in order."""

from __future__ import annotations

import asyncio
import copy
import pickle
import queue
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.base import errors
from tensorlet.base.cancellation import CancelToken
from tensorlet.core.context import Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Resource
from tensorlet.distributed import _copies, _functions
from tensorlet.distributed._collectives import Member, Roster, Rounds
from tensorlet.distributed._peers import Peers, TaskPlace, unavailable
from tensorlet.filesystem.access import FileAccess
from tensorlet.graph.form import Function, Graph
from tensorlet.ops.control import collectives
from tensorlet.runtime.devices.base import as_status
from tensorlet.runtime.eager.executor import OpRunner

Instruction = tuple[str, int, int, Sequence[int], tuple[Any, ...]]
"""An action, its epoch, a ticket if somebody waits for it, the numbers for its results, and its arguments."""
_SKIPPED = ("run", "pull", "snapshot", "changes")
"""Not performed after a failure in their epoch. The others are, since the client counts on what it has sent."""


class Pickled(NamedTuple):
    """A value that is not an array, on its way. It is pickled early, so that a failure is its own op's."""

    data: bytes


def portable(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else Pickled(pickle.dumps(value, 5))


def arrived(value: Any) -> Any:
    return pickle.loads(value.data) if isinstance(value, Pickled) else value


class Actions:
    """What an instruction can ask for. Each action takes the numbers of what the task holds, and gives a list."""

    def __init__(self, session: TaskSession) -> None:
        self.values: dict[int, Any] = {}
        """Tensors, functions, environments and copies of resources. A result that failed is its error."""
        self._session = session
        self._executor = OpRunner(Environment(files=FileAccess(unrestricted=True)))
        self._adopted: WeakKeyDictionary[Resource, Any] = WeakKeyDictionary()

    def value(self, number: int) -> Any:
        if isinstance(value := self.values[number], errors.OpError):
            raise errors.reworded(value, value.message)
        return value

    def nothing(self) -> list[Any]:
        return []

    def put(self, value: Any) -> list[Any]:
        return [arrived(value)]

    def fetch(self, number: int) -> list[Any]:
        return [portable(self.value(number))]

    def shape(self, number: int) -> list[Any]:
        value = self.value(number)
        return [value.shape if isinstance(value, np.ndarray) else ()]

    def run(self, op: str, attrs: dict[str, Any], dtypes: Sequence[DType], inputs: Sequence[int]) -> Sequence[Any]:
        prepared = self._executor.prepare(op, _functions.received_attrs(attrs, self._function), dtypes)
        return prepared.run([*map(self.value, inputs)])

    def pull(self, source: TaskPlace, number: int) -> list[Any]:
        peers = self._session.peers
        return [arrived(peers.run(self._session.read_from(source, number)))]

    def define(self, number: int, description: bytes) -> list[Any]:
        _functions.fill(self._function(number), description, self._function, self.value)
        return []

    def _function(self, number: int) -> Function:
        """Empty until it is defined, since functions may call each other."""
        return self.values.get(number) or self.values.setdefault(number, Function("", Graph(), [], []))

    def environment(self, files: FileAccess, jit: bool | None) -> list[Any]:
        return [Environment(files=copy.copy(files), jit=jit)]

    def allow(self, environment: int, paths: Sequence[str]) -> list[Any]:
        self.value(environment).files.allowed = paths
        return []

    def name(self, environment: int, key: Hashable, resource: int) -> list[Any]:
        self.value(environment).resources.get(key, lambda: self.value(resource))
        return []

    def snapshot(self, number: int) -> list[Any]:
        return [_copies.state(self.value(number))]

    def adopt(self, number: int, state: int) -> list[Any]:
        """Gives a resource the state that `snapshot` or `changes` gave elsewhere, making it first if need be."""
        if (given := self.value(state)) is not None:
            known = self.value(number) if number in self.values else None
            resource = self.values[number] = _copies.adopt(known, given)
            self._adopted[resource] = _copies.version(resource)
        return []

    def changes(self, *numbers: int) -> list[Any]:
        """The state of each resource, or None if it is still the one adopted."""
        states: list[Any] = []
        for resource in map(self.values.get, numbers):
            if resource is None or self._adopted[resource] is _copies.version(resource):
                states.append(None)
            else:
                self._adopted[resource] = _copies.version(resource)
                states.append(_copies.state(resource))
        return states


class TaskSession:
    """Its coroutines are the requests that name it. They run on the worker's loop."""

    def __init__(self, task: str, place: TaskPlace, peers: Peers) -> None:
        self.task, self.place, self.peers = task, place, peers
        self.heard = peers.loop.time()
        self._actions, self._rounds = Actions(self), Rounds()
        self._member = Member(peers, place)
        self._losses: dict[str, asyncio.Future[str]] = defaultdict(peers.loop.create_future)
        self._batches: queue.SimpleQueue[tuple[Sequence[Instruction | int], Future[Any]] | None] = queue.SimpleQueue()
        self._latest: tuple[int, Future[Any]] = 0, Future()
        self._failure: tuple[int, errors.OpError | None] = -1, None
        """The last epoch in which an instruction failed with nobody waiting for it, and why."""
        self._cancelled_tickets: set[int] = set()
        self._cancelled_epoch = -1.0
        self._running: tuple[int, int, CancelToken] = -1, 0, CancelToken()
        self._wanted: dict[int, asyncio.Event] = {}
        self._closed = False
        threading.Thread(target=self._serve, name="tensorlet-task", daemon=True).start()

    async def perform(self, sequence: int, batch: Sequence[Instruction | int]) -> Any:
        """Gives the outcome of the last instruction, if it has a ticket, and the latest failure."""
        if sequence == self._latest[0] + 1:
            self._latest = sequence, Future()
            self._batches.put((batch, self._latest[1]))
        elif sequence != self._latest[0]:
            raise unavailable(f"batch {sequence} came after batch {self._latest[0]}")
        return await asyncio.shield(asyncio.wrap_future(self._latest[1]))

    async def touch(self) -> int:
        """Keeps the session, as any request does, and gives the number of things that it holds."""
        return len(self._actions.values)

    async def cancel(self, ticket: int, epoch: float) -> None:
        """Stops the instruction with this ticket, and those up to this epoch, whether they have started or not."""
        self._cancelled_tickets.add(ticket)
        self._cancelled_epoch = max(epoch, self._cancelled_epoch)
        self._apply_cancellations()

    async def read(self, number: int) -> Any:
        """For another task: a value, once this one has come to it."""
        made = self._wanted.setdefault(number, asyncio.Event())
        if number not in self._actions.values:
            await made.wait()
        self._wanted.pop(number, None)
        made.set()
        if self._closed:
            raise unavailable(f"{self.task} has left the cluster")
        value = self._actions.value(number)
        return value if isinstance(value, _copies.Snapshot) else portable(value)

    async def read_from(self, source: TaskPlace, number: int) -> Any:
        return await self.peers.request(source, "read", number, abort=self._losses[source.key])

    async def join(self, view: Roster) -> None:
        self._rounds.restart(view.number)
        self._member.join(view)
        for key, loss in self._losses.items():
            if loss.done():
                self._member.lose(key, loss.result())

    async def lose(self, key: str, message: str) -> None:
        """The client has given up another task, so nothing here may wait for it."""
        if not self._losses[key].done():
            self._losses[key].set_result(message)
        self._member.lose(key, message)

    async def meet(self, *arguments: Any) -> Any:
        return await self._rounds.meet(*arguments)

    async def withdraw(self, ticket: str) -> None:
        self._rounds.withdraw(ticket)

    async def close(self) -> None:
        self._closed = True
        await self.cancel(-1, float("inf"))
        self._rounds.restart(-1)
        self._batches.put(None)
        for made in [*self._wanted.values()]:
            made.set()
        await self.peers.close()

    def _apply_cancellations(self) -> None:
        epoch, ticket, token = self._running
        if epoch <= self._cancelled_epoch or ticket in self._cancelled_tickets:
            token.cancel()

    # On the session's thread

    def _serve(self) -> None:
        collectives.member.place = self._member, f"{self.task}/device:CPU:0"  # type: ignore[assignment]
        while self._serve_batch():
            pass
        self._actions.values.clear()
        self._actions = Actions(self)

    def _serve_batch(self) -> bool:
        if (work := self._batches.get()) is None:
            return False
        outcome = None
        for item in work[0]:
            if isinstance(item, int):
                self._actions.values.pop(item, None)
            else:
                outcome = self._perform(*item)
        work[1].set_result(unavailable("its context was dropped") if self._closed else (outcome, self._failure))
        return True

    def _perform(self, action: str, epoch: int, ticket: int, results: Sequence[int], arguments: tuple[Any, ...]) -> Any:
        failed_epoch, error = self._failure
        outputs: Sequence[Any] = ()
        if epoch > failed_epoch or action not in _SKIPPED:
            try:
                outputs, error = self._attempt(action, epoch, ticket, arguments), None
            except Exception as cause:
                status = as_status(cause, action)
                message = status.message if status.message.startswith("/job:") else f"{self.task}: {status.message}"
                error = errors.reworded(status, message)
                if not ticket and epoch > failed_epoch:
                    self._failure = epoch, error
        self._actions.values.update(zip(results, outputs if error is None else [error] * len(results)))
        for number in results if self._wanted else ():
            if (made := self._wanted.get(number)) is not None:
                self.peers.loop.call_soon_threadsafe(made.set)
        self._cancelled_tickets.discard(ticket)
        return error or (outputs if ticket and not results else ())

    def _attempt(self, action: str, epoch: int, ticket: int, arguments: tuple[Any, ...]) -> Sequence[Any]:
        if action not in _SKIPPED:
            return getattr(self._actions, action)(*arguments)
        token = CancelToken()
        self._running = epoch, ticket, token
        self._apply_cancellations()
        token.check()
        with token.entered():
            return getattr(self._actions, action)(*arguments)
