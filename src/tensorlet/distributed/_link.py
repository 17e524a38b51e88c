"""The client's end of one task's stream of instructions, which `_session.Session` performs in order.

Instructions gather while a batch is under way, and leave as the next. Batches are numbered, so one that is sent again
after a broken connection is answered and not performed twice.
"""

from __future__ import annotations

import asyncio
import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from tensorlet.base import cancellation, errors
from tensorlet.distributed._peers import Peers, TaskPlace, finish, unavailable
from tensorlet.distributed._session import Instruction
from tensorlet.graph.facts import NOTHING, Fact
from tensorlet.runtime.devices.base import as_status

_GATHER_SECONDS = 0.001
"""How long an idle link waits for more instructions, unless somebody waits for it."""
_MAX_QUEUED, _MAX_QUEUED_BYTES = 4096, 64 << 20
"""A client that is this far ahead of a task waits for it."""


class Handle:
    """Names something that a task holds, and has it freed there when it goes."""

    __slots__ = ("__weakref__", "fact", "link", "number")

    def __init__(self, link: Link, fact: Fact = NOTHING) -> None:
        self.link, self.fact, self.number = link, fact, next(link.numbers)

    def __del__(self) -> None:
        self.link.free(self.number)


class _Queued(NamedTuple):
    instruction: Instruction
    answer: Future[Sequence[Any]] | None
    keeps: object
    """Must outlive the instruction's run."""


class Link:
    """A link that has failed or is closed stays so. Whether its last instructions ran is unknown and cannot matter."""

    def __init__(self, task: str, place: TaskPlace, peers: Peers, on_loss: Callable[[Link], None]) -> None:
        self.task, self.place, self.peers, self._on_loss = task, place, peers, on_loss
        self.failure: errors.OpError | None = None
        self.numbers = itertools.count(1)
        self._queue: deque[_Queued | int] = deque()
        """A number is one to free. Those are added without the lock, as the collector may run anywhere."""
        self._lock = threading.Lock()
        self.updating = threading.RLock()
        """Held while giving an op the task's resources, and while one is lent to a call that changes it."""
        self._epoch = 0
        """Grows with each error that is raised here. The task skips the ops of an epoch after one has failed."""
        self._error: errors.OpError | None = None
        self._submitted = self._done = self._bytes = 0
        self._batches, self._awake = itertools.count(1), False
        self._sender: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    # On the program's threads

    def check(self) -> None:
        """Raises if the task is lost, or no longer in the cluster."""
        self.peers.check_process()
        if self.failure is not None:
            raise errors.reworded(self.failure, self.failure.message)

    def submit(
        self, action: str, *arguments: Any, results: Sequence[Handle] = (), keeps: object = None, size: int = 0
    ) -> None:
        """Queues a call of one of the session's actions. Its error is raised by a later use of the link."""
        if len(self._queue) > _MAX_QUEUED or self._bytes > _MAX_QUEUED_BYTES:
            self.wait()
        self._add(action, arguments, results, keeps, None)
        self._bytes += size
        self._wake()

    def ask(self, action: str, *arguments: Any, results: Sequence[Handle] = ()) -> Sequence[Any]:
        """As `submit`, but waits. Gives the action's values, unless they are kept as `results`."""
        answer: Future[Sequence[Any]] = Future()
        instruction = self._add(action, arguments, results, None, answer)
        try:
            self._await(instruction, answer)
        finally:
            if answer.done():
                self._report()
        return answer.result()

    def wait(self) -> None:
        """Returns when everything so far has run, or raises the first error."""
        if self._done != self._submitted:
            self.ask("nothing")
        self._report()

    def settle(self) -> None:
        """Waits, and forgets an error that only followed from another task's loss. Any other stays to be raised."""
        if self._done != self._submitted and self.failure is None:
            answer: Future[Sequence[Any]] = Future()
            with suppress(errors.OpError):
                self._await(self._add("nothing", (), (), None, answer, reports=False), answer)
        if isinstance(self._error, errors.UnavailableError):
            with suppress(errors.OpError):
                self._report()

    def free(self, number: int) -> None:
        if self.failure is None:
            self._queue.append(number)
            self._wake()

    def _add(
        self,
        action: str,
        arguments: tuple[Any, ...],
        results: Sequence[Handle],
        keeps: object,
        answer: Future[Sequence[Any]] | None,
        reports: bool = True,
    ) -> Instruction:
        self.peers.check_process()
        if reports:
            self._report()
        ticket, numbers = 0 if answer is None else next(self.numbers), [handle.number for handle in results]
        with self._lock:
            self.check()
            instruction = action, self._epoch, ticket, numbers, arguments
            self._queue.append(_Queued(instruction, answer, keeps))
            self._submitted += 1
        return instruction

    def _await(self, instruction: Instruction, answer: Future[Sequence[Any]]) -> None:
        action, epoch, ticket, *_ = instruction
        self.peers.loop.call_soon_threadsafe(self._send)
        try:
            finish(answer)
        except errors.OpError:
            if not answer.done() and action == "run":  # The caller was cancelled; the op ends before the call does.
                self.peers.start(self.tell("cancel", ticket, -1))
                with cancellation.CancelToken().entered(), suppress(errors.OpError):
                    finish(answer)
            raise
        except KeyboardInterrupt:
            with self._lock:
                self._epoch, self._error = max(self._epoch, epoch + 1), None
            self.peers.start(self.tell("cancel", ticket, epoch))
            raise

    def _report(self) -> None:
        if self._error is not None:
            with self._lock:
                error, self._error = self._error, None
                self._epoch += error is not None
            if error is not None:
                raise error

    def _wake(self) -> None:
        if not self._awake and not self.peers.inherited:
            self._awake = True
            self.peers.loop.call_soon_threadsafe(self._send_soon)

    # On the loop

    def _send_soon(self) -> None:
        self._timer = self._timer or self.peers.loop.call_later(_GATHER_SECONDS, self._send)

    def _send(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._sender is None and self.failure is None:
            self._sender = asyncio.ensure_future(self._send_all())

    async def _send_all(self) -> None:
        self._awake = True
        while self._queue and self.failure is None:
            await self._send_batch()
        self._sender, self._awake = None, False
        if self._queue:
            self._send_soon()

    async def _send_batch(self) -> None:
        """A batch ends with the first instruction that somebody waits for."""
        batch: list[_Queued | int] = []
        answer, self._bytes = None, 0
        while self._queue and answer is None and len(batch) < _MAX_QUEUED:
            batch.append(entry := self._queue.popleft())
            answer = None if isinstance(entry, int) else entry.answer
        instructions = [entry if isinstance(entry, int) else entry.instruction for entry in batch]
        try:
            outcome, (epoch, error) = await self.peers.request(self.place, "perform", next(self._batches), instructions)
        except asyncio.CancelledError:
            outcome = self.failure
        except Exception as cause:
            self.lose(as_status(cause, "Sending ops"))
            outcome = self.failure
        else:
            with self._lock:
                self._done += sum(not isinstance(entry, int) for entry in batch)
                if epoch == self._epoch:
                    self._error = error
        if answer is not None:
            _resolve(answer, outcome)

    async def tell(self, method: str, *arguments: Any, **options: Any) -> None:
        """A request whose failure the stream will notice for itself."""
        with suppress(errors.OpError):
            await self.peers.request(self.place, method, *arguments, **options)

    def lose(self, cause: errors.OpError) -> None:
        if self.failure is None:
            advice = "Its tensors and variables are lost; update the cluster to replace it."
            self.end(unavailable(f"{self.task} is unavailable: {cause.message}. {advice}"))
            self._on_loss(self)

    def end(self, failure: errors.OpError) -> None:
        """Fails all that is queued, and all that follows."""
        with self._lock:
            self.failure, self._error = self.failure or failure, None
        while self._queue:
            if not isinstance(entry := self._queue.popleft(), int) and entry.answer is not None:
                _resolve(entry.answer, self.failure)
        if self._sender is not None and self._sender is not asyncio.current_task():
            self._sender.cancel()


def _resolve(answer: Future[Sequence[Any]], outcome: Any) -> None:
    if isinstance(outcome, errors.OpError):
        answer.set_exception(errors.reworded(outcome, outcome.message))
    else:
        answer.set_result(outcome)
