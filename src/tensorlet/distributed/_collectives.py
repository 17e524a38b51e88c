"""Collectives between tasks. Members find each other at the cluster's first task, the leader.

The leader also combines small values. A large reduction is cut into a part for each member, and each member combines
one, so that none moves much more than twice the value's bytes each way. Values are always combined in the order of
their devices' names, which gives the same bits as in one process.
"""

from __future__ import annotations

import asyncio
import functools
import uuid
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.core.arrays import invalid
from tensorlet.distributed._peers import Peers, TaskPlace, unavailable
from tensorlet.ops.control.collectives import rank

Arrivals = list[tuple[str, tuple[str, Any]]]
"""Each member's device, what it means to do, and its value."""
DIVIDED_FROM = 1 << 17
"""The bytes from which a reduction is divided among the members."""


class Roster(NamedTuple):
    """The cluster's tasks, as of one update."""

    number: int
    leader: TaskPlace
    keys: frozenset[str]


class _Offer(NamedTuple):
    """Stands in for a large value. A member that is not a task has no `place`, and combines no part."""

    place: TaskPlace | None
    ticket: str


@dataclass
class _HostedRound:
    size: int
    arrivals: dict[str, tuple[str, tuple[str, Any]]] = field(default_factory=dict)
    waiting: dict[str, asyncio.Future[Arrivals]] = field(default_factory=dict)


class Rounds:
    """The meetings that one task is the host of."""

    def __init__(self) -> None:
        self._view = 0
        self._rounds: dict[Hashable, _HostedRound] = {}
        self._withdrawn: set[str] = set()

    def restart(self, view: int) -> None:
        """A value that came under an earlier view may be a lost task's, and must never be counted."""
        for meeting in self._rounds.values():
            for waiting in meeting.waiting.values():
                if not waiting.done():
                    waiting.set_exception(_changed())
        self._view, self._rounds, self._withdrawn = view, {}, set()

    async def meet(
        self, view: int, key: Hashable, size: int, ticket: str, arrival: Any, merge: np.ufunc | None
    ) -> Arrivals:
        if view != self._view:
            raise _changed()
        if ticket in self._withdrawn:
            raise _gave_up()
        meeting = self._rounds.setdefault(key, _HostedRound(size))
        if meeting.size != size:
            raise invalid(f"the group has size {meeting.size} for another member, but {size} for this one")
        meeting.arrivals[ticket] = arrival
        answer = meeting.waiting[ticket] = asyncio.get_running_loop().create_future()
        if len(meeting.arrivals) == size:
            del self._rounds[key]
            arrivals = _combined(sorted(meeting.arrivals.values(), key=rank), merge)
            for waiting in meeting.waiting.values():
                if not waiting.done():
                    waiting.set_result(arrivals)
        return await answer

    def withdraw(self, ticket: str) -> None:
        """One who gives up takes its value back, even before it has come, lest a later round count it."""
        self._withdrawn.add(ticket)
        for key, meeting in [*self._rounds.items()]:
            if meeting.arrivals.pop(ticket, None) is not None and not (waiting := meeting.waiting.pop(ticket)).done():
                waiting.set_exception(_gave_up())
            if not meeting.arrivals:
                del self._rounds[key]


def _combined(arrivals: Arrivals, merge: np.ufunc | None) -> Arrivals:
    device, (kind, _) = arrivals[0]
    if merge is None or any(other != kind for _, (other, _) in arrivals):
        return arrivals
    with np.errstate(all="ignore"):
        return [(device, (kind, np.asarray(functools.reduce(merge, [value for _, (_, value) in arrivals]))))]


def _changed() -> errors.OpError:
    return unavailable("the cluster changed during a collective")


def _gave_up() -> errors.OpError:
    return errors.CancelledError(None, None, "the member gave up")


class Member:
    """Stands in for `ops.control.collectives.Rendezvous`. `place` is None for the client's own devices."""

    _view: Roster
    _broken: asyncio.Future[str]

    def __init__(self, peers: Peers, place: TaskPlace | None) -> None:
        self._peers, self._place = peers, place

    def join(self, view: Roster) -> None:
        self._view, self._broken = view, self._peers.loop.create_future()

    def lose(self, key: str, message: str) -> None:
        """A collective does not say who its members are, so any loss ends them all until the next view."""
        if hasattr(self, "_view") and key in self._view.keys and not self._broken.done():
            self._broken.set_result(message)

    def exchange(
        self, key: Hashable, size: int, device: str, value: Any, timeout: float, merge: np.ufunc | None = None
    ) -> Arrivals:
        if size == 1:
            return [(device, value)]
        ticket, hosts = uuid.uuid4().hex, [self._view.leader]
        try:
            with cancellation.CancelToken(timeout or None, cancellation.current.get()).entered():
                return self._peers.run(self._exchange(key, size, ticket, (device, value), merge, hosts))
        except BaseException as error:
            with cancellation.CancelToken().entered():
                self._peers.run(self._withdraw(ticket, hosts))
            if isinstance(error, errors.DeadlineExceededError):
                raise errors.reworded(error, f"not all of the {size} members came in time") from None
            raise

    async def _exchange(
        self, key: Hashable, size: int, ticket: str, arrival: Any, merge: np.ufunc | None, hosts: list[TaskPlace]
    ) -> Arrivals:
        device, (kind, value) = arrival
        view, broken = self._view, self._broken
        if broken.done():
            raise unavailable(broken.result())

        async def meet(host: TaskPlace, key: Hashable, given: Any, merge: np.ufunc | None) -> Arrivals:
            request = view.number, key, size, ticket, (device, (kind, given)), merge
            return await self._peers.request(host, "meet", *request, repeatable=False, abort=broken)

        if merge is None or value.nbytes < DIVIDED_FROM:
            return await meet(view.leader, key, value, merge)
        arrivals = await meet(view.leader, key, _Offer(self._place, ticket), None)
        if any(other != kind for _, (other, _) in arrivals):
            return arrivals
        offers: list[_Offer] = [offer for _, (_, offer) in arrivals]
        hosts[:] = [offer.place for offer in offers if offer.place is not None] or hosts
        parts = enumerate(zip(hosts, np.array_split(value.ravel(), len(hosts))))
        totals = await asyncio.gather(*(meet(host, (offers[0].ticket, n), part, merge) for n, (host, part) in parts))
        return [(device, (kind, np.concatenate([total[0][1][1] for total in totals]).reshape(value.shape)))]

    async def _withdraw(self, ticket: str, hosts: list[TaskPlace]) -> None:
        async def withdraw(host: TaskPlace) -> None:
            with suppress(errors.OpError):
                await self._peers.request(host, "withdraw", ticket, abort=self._broken)

        await asyncio.gather(*map(withdraw, hosts))
