"""The life of a context's remote tasks: setting them up, changing them, watching them and letting them go."""

from __future__ import annotations

import asyncio
import atexit
import itertools
import secrets
import threading
from collections.abc import Coroutine, Hashable, Iterable
from contextlib import suppress
from typing import Any

from tensorlet.base import errors
from tensorlet.base.settings import Changes
from tensorlet.core.arrays import invalid
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.distributed import _workers
from tensorlet.distributed._collectives import Member, Roster
from tensorlet.distributed._device import RemoteDevice
from tensorlet.distributed._layout import TaskLayout, full_address, is_server_def, layout_of, task_of
from tensorlet.distributed._link import Link
from tensorlet.distributed._peers import Peers, TaskPlace, background_loop, dask, unavailable
from tensorlet.objects.cluster_spec import ClusterSpec
from tensorlet.ops.control.collectives import Rendezvous
from tensorlet.runtime.devices.context import Context, current_context, table_of
from tensorlet.runtime.devices.cpu import CpuDevice
from tensorlet.runtime.devices.parallel import ParallelDevice, group_of

KEEP_ALIVE_SECS, TIMEOUT_SECS = 600, 30
_PARTING_SECONDS = 2.0
"""How long a task that is let go may take to say that it has dropped its state. Silence drops it in any case."""


def connect(
    client_or_address: Any = None,
    jobs: Any = None,
    keep_alive_secs: float = KEEP_ALIVE_SECS,
    *,
    timeout_secs: float = TIMEOUT_SECS,
    security: Any = None,
    context: Context | None = None,
) -> Cluster:
    """Gives a context, by default the current one, remote tasks in place of any that it had.

    The first argument is a Dask client, a Dask cluster or a scheduler's address; or a ServerDef or ClusterSpec, which
    needs no scheduler. `jobs` maps each job's name to its number of tasks or to their workers' addresses. By default
    every worker is a task of the job "worker". A task that is silent for `timeout_secs` is unavailable, and a worker
    drops the state of a client that is silent for `keep_alive_secs` (never, with 0).
    """
    if is_server_def(client_or_address) or isinstance(client_or_address, ClusterSpec):
        if jobs is not None:
            raise ValueError("A ServerDef or ClusterSpec names the jobs itself, so `jobs` must be left out.")
        client_or_address, jobs = None, client_or_address
    scheduler = client_or_address
    if scheduler is not None and not isinstance(scheduler, str):
        security = security or getattr(scheduler, "security", None)
        scheduler = getattr(scheduler, "scheduler_address", None) or getattr(
            getattr(scheduler, "scheduler", None), "address", None
        )
        if not isinstance(scheduler, str):
            message = "Expected a Dask client that is connected, a Dask cluster, a scheduler's address or a ServerDef"
            raise TypeError(f"{message}, not {client_or_address!r}")
    if scheduler is None and jobs is None:
        raise ValueError("`connect` needs a scheduler, or jobs with their workers' addresses.")
    if not timeout_secs > 0:
        raise ValueError(f"timeout_secs must be positive, not {timeout_secs}.")
    cluster = Cluster(context or current_context(), scheduler, security or dask().Security(), timeout_secs)
    cluster._start(jobs, keep_alive_secs)
    return cluster


class Cluster:
    """The remote tasks of one context, which `connect` gives. As a context manager it closes them at the end."""

    def __init__(self, context: Context, scheduler: str | None, security: Any, timeout: float) -> None:
        self._context, self._tls = context, bool(security.require_encryption)
        self._scheduler = scheduler and full_address(scheduler, self._tls)
        self._peers = Peers(background_loop(), security.get_connection_args("client"), timeout)
        self._member = Member(self._peers, None)
        self._layout, self._keep_alive, self._id = TaskLayout({}), 0.0, 0
        self._links: dict[str, Link] = {}
        self._devices: list[str] = []
        self._heartbeats: dict[Link, asyncio.Task[None]] = {}
        self._notices: set[asyncio.Task[None]] = set()
        self._views, self._lock, self._closed = itertools.count(1), threading.RLock(), False

    @property
    def context_id(self) -> int:
        """Changes with a reset, but not with an update. It is 0 once the cluster is closed."""
        return self._id

    @property
    def tasks(self) -> dict[str, str]:
        """The address of each remote task's worker, by the task's name."""
        return {task: link.place.address for task, link in self._links.items()}

    @property
    def devices(self) -> list[str]:
        """The full name of each remote task's CPU."""
        return [f"{task}/device:CPU:0" for task in self._links]

    def ping(self, task: str, timeout_ms: float | None = None) -> bool:
        """True if the task's worker answers in time, whether or not it has kept the task's state; else it raises."""
        self._check_open()
        if timeout_ms is not None and not timeout_ms > 0:
            raise ValueError(f"timeout_ms must be positive, not {timeout_ms}.")
        if (name := task_of(task)) != self._layout.own:
            if (link := self._links.get(name)) is None:
                raise invalid(f"{name} is not in the cluster, whose tasks are [{', '.join(self._links)}]")
            try:
                self._peers.run(self._peers.ping(link.place.address, timeout_ms and timeout_ms / 1000))
            except errors.UnavailableError as error:
                raise unavailable(f"{name} is unavailable: {error.message}") from None
        return True

    def task_states(self) -> dict[str, errors.OpError | None]:
        """For each remote task, None if it answers and has its state, or else the error that its ops raise."""
        self._check_open()
        links = dict(self._links)
        self._peers.run(self._examine(links.values()))
        return {task: link.failure for task, link in links.items()}

    def update(self, jobs: Any = None, keep_alive_secs: float | None = None) -> None:
        """Adds, removes and replaces tasks. `jobs` is as for `connect`, or a ServerDef; by default it is as before.

        A task that is alive and stays at its address keeps its state. A lost one starts afresh, on a free worker
        unless `jobs` gives its address. If this raises, the cluster is as it was.
        """
        self._change(jobs, keep_alive_secs, keeping=True)

    def reset(self, jobs: Any = None, keep_alive_secs: float | None = None) -> None:
        """As `update`, but every task starts afresh, and all remote tensors and variables become invalid."""
        self._change(jobs, keep_alive_secs, keeping=False)

    def close(self) -> None:
        """Lets pending ops finish, frees what the tasks hold and removes their devices. The workers go on running.

        If one of those ops failed, its error is raised afterwards.
        """
        self._close(waiting=True)

    def _close(self, waiting: bool) -> None:
        with self._lock:
            if self._closed or self._peers.inherited:
                return
            try:
                if waiting:
                    alive = [link for link in self._links.values() if link.failure is None]
                    self._settle()
                    for link in alive:
                        link.wait()
            finally:
                self._closed, self._id = True, 0
                atexit.unregister(self.close)
                self._withdraw_devices(())
                if (table := table_of(self._context)).cluster is self:
                    table.cluster, table.rendezvous = None, self._local
                links, self._links = self._links, {}
                self._peers.start(self._part(links.values(), "the cluster was closed")).result()
                self._peers.start(self._peers.close()).result()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """After an exception, pending ops are cancelled."""
        self._close(waiting=kind is None)

    def __repr__(self) -> str:
        return "<Cluster, closed>" if self._closed else f"<Cluster {self.tasks}>"

    def _start(self, jobs: Any, keep_alive: float, patience: float | None = None) -> None:
        try:
            self._peers.run(self._peers.open())
            if jobs is None:
                assert self._scheduler is not None
                jobs = {"worker": len(self._peers.run(_workers.registered(self._peers, self._scheduler))) or 1}
            self._change(jobs, keep_alive, False, patience)
        except BaseException:
            self._close(waiting=False)
            raise

    def _check_open(self) -> None:
        if self._closed:
            raise errors.FailedPreconditionError(None, None, "The cluster is closed")

    def _change(self, jobs: Any, keep_alive: float | None, keeping: bool, patience: float | None = None) -> None:
        """`patience` is how long new workers may take to answer, if that is not the timeout."""
        with self._lock:
            self._check_open()
            layout = self._layout if jobs is None else layout_of(jobs, self._tls)
            keep_alive = self._keep_alive if keep_alive is None else keep_alive
            if not keep_alive >= 0:
                raise invalid(f"keep_alive_secs must be 0 or more, not {keep_alive}")
            if self._scheduler is None and None in layout.tasks.values():
                raise invalid("Without a scheduler, each job needs its workers' addresses, not a number of tasks")
            self._settle()
            links = self._peers.run(self._gather(layout, keep_alive, keeping, patience))
            if table_of(self._context).cluster is not self:
                self._take_context()
            before, self._layout, self._keep_alive = self._links, layout, keep_alive
            self._id = self._id if keeping else secrets.randbits(63) + 1
            self._withdraw_devices([task for task, link in links.items() if before.get(task) is link], keeping)
            self._links = links
            self._add_devices()
            gone = [link for task, link in before.items() if links.get(task) is not link]
            self._peers.start(self._commit(gone, "it was removed or replaced" if keeping else "it was reset")).result()

    def _settle(self) -> None:
        if self._links:
            with suppress(errors.OpError):
                self._context.executor.wait()
        for link in self._links.values():
            link.settle()

    def _take_context(self) -> None:
        table = table_of(self._context)
        if table.cluster is not None:
            with suppress(errors.OpError):
                table.cluster.close()
        self._local = table.rendezvous
        table.cluster, table.rendezvous = self, _Meetings(self)
        Changes.note()
        atexit.register(self.close)

    def _withdraw_devices(self, kept: Iterable[str], keeps_own: bool = False) -> None:
        staying = {f"{task}/device:CPU:0" for task in (*kept, *([self._layout.own] if keeps_own else []))}
        for name in self._devices:
            device = table_of(self._context).get(name)
            misplaced = isinstance(device, RemoteDevice) and device.link.task == self._layout.own
            if device is not None and (name not in staying or misplaced):
                self._context.remove_device(name)
        self._devices = []

    def _add_devices(self) -> None:
        for task in filter(None, (self._layout.own, *self._links)):
            if (name := f"{task}/device:CPU:0") != LOCAL_CPU:
                self._devices.append(name)
                if table_of(self._context).get(name) is None:
                    link = self._links.get(task)
                    self._context.add_device(name, CpuDevice() if link is None else RemoteDevice(link))

    # On the loop

    async def _gather(
        self, layout: TaskLayout, keep_alive: float, keeping: bool, patience: float | None
    ) -> dict[str, Link]:
        """The links for a layout: those that can stay, and new ones. Nothing else changes yet."""
        staying = {
            task: link
            for task, link in self._links.items()
            if task in layout.tasks and layout.tasks[task] in (None, link.place.address)
        }
        await self._examine(staying.values())
        alive = {task: link for task, link in staying.items() if link.failure is None}
        addresses = layout.tasks | {task: link.place.address for task, link in alive.items()}
        if homeless := [task for task, address in addresses.items() if address is None]:
            assert self._scheduler is not None
            suspect = [link.place.address for link in self._links.values() if link.failure is not None]
            spare = await _workers.spare(self._peers, self._scheduler, len(homeless), [*addresses.values()], suspect)
            addresses.update(zip(homeless, spare))
        new = {
            task: Link(task, TaskPlace(str(address), secrets.token_hex(16)), self._peers, self._announce_loss)
            for task, address in addresses.items()
            if not (keeping and task in alive)
        }
        try:
            await _together(self._open(link, keep_alive, patience) for link in new.values())
        except BaseException:
            await self._part(new.values(), "the cluster could not be set up")
            raise
        return {task: new.get(task) or alive[task] for task in addresses}

    async def _open(self, link: Link, keep_alive: float, patience: float | None) -> None:
        try:
            await _workers.prepare(self._peers, link.place.address, patience)
            await self._peers.request(
                link.place, "open", link.task, link.place.address, self._peers.timeout, keep_alive
            )
            self._beat(link, keep_alive)
        except errors.OpError as error:
            link.end(errors.reworded(error, f"{link.task} cannot be set up: {error.message}"))
            link.check()

    def _beat(self, link: Link, keep_alive: float) -> None:
        """Pings a task from now on, often enough for its worker to keep it."""

        async def beat() -> None:
            while link.failure is None:
                await asyncio.sleep(keep_alive / 2)
                await link.tell("touch")

        if (before := self._heartbeats.pop(link, None)) is not None:
            before.cancel()
        if keep_alive:
            self._heartbeats[link] = asyncio.ensure_future(beat())

    async def _commit(self, gone: Iterable[Link], why: str) -> None:
        if links := [*self._links.values()]:
            view = Roster(next(self._views), links[0].place, frozenset(link.place.key for link in links))
            self._member.join(view)
            for link in links:
                self._beat(link, self._keep_alive)
            await _together(self._demand(link, "join", view, self._keep_alive) for link in links)
        await self._part(gone, why)

    async def _examine(self, links: Iterable[Link]) -> None:
        await _together(self._demand(link, "touch") for link in links)

    async def _demand(self, link: Link, method: str, *arguments: Any) -> None:
        """A request whose failure is the task's loss."""
        if link.failure is None:
            try:
                await self._peers.request(link.place, method, *arguments)
            except errors.OpError as error:
                link.lose(error)

    def _announce_loss(self, lost: Link) -> None:
        assert lost.failure is not None
        self._member.lose(lost.place.key, lost.failure.message)
        for link in self._links.values():
            if link.failure is None:
                self._in_background(link.tell("lose", lost.place.key, lost.failure.message))

    async def _part(self, links: Iterable[Link], why: str) -> None:
        """Waits only for tasks that are thought to be alive."""
        awaited = []
        for link in links:
            notice = self._in_background(link.tell("drop", timeout=_PARTING_SECONDS))
            awaited += [notice] if link.failure is None else []
            link.end(invalid(f"The tensor or variable was on {link.task}, and is no longer valid: {why}"))
            self._beat(link, 0)
        await asyncio.gather(*awaited)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._notices.add(notice := asyncio.ensure_future(work))
        notice.add_done_callback(self._notices.discard)
        return notice


async def _together(works: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Lets all of them end, and then raises the first one's error."""
    for outcome in await asyncio.gather(*works, return_exceptions=True):
        if outcome is not None:
            raise outcome


class _Meetings(Rendezvous):
    """The client's own devices meet here, unless they share a parallel device with remote ones."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def exchange(self, key: Hashable, *arguments: Any, **options: Any) -> list[tuple[str, Any]]:
        cluster, table = self._cluster, table_of(self._cluster._context)
        group = key[0]  # type: ignore[index]
        parallel = [each for each in table.loaded() if isinstance(each, ParallelDevice) and group_of(each) == group]
        remote = any(isinstance(table.get(name), RemoteDevice) for each in parallel for name in each.components)
        return (cluster._member if remote else cluster._local).exchange(key, *arguments, **options)
