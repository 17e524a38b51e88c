"""A task's worker that needs no scheduler: the RPC server that Dask's workers are built on, alone."""

from __future__ import annotations

import asyncio
import threading
from typing import Any

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.distributed._layout import is_server_def, listed_tasks, own_task, read_server_def
from tensorlet.distributed._peers import HANDLER, background_loop, dask
from tensorlet.distributed._service import Service
from tensorlet.formats import messages
from tensorlet.objects.cluster_spec import ClusterSpec


class Server:
    """Listens, on a thread of this process, at the address that a cluster gives one of its tasks, and at no other.

    It takes a ServerDef, or a ClusterSpec or dict with the `job_name` and `task_index`, which may be left out where
    there is only one. The address is bound at once; port 0 takes a free one.
    """

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        *,
        start: bool = True,
        security: Any = None,
    ) -> None:
        self._def = _server_def(server_or_cluster_def, job_name, task_index)
        security = security or dask().Security()
        tasks = listed_tasks(self._def, bool(security.require_encryption))
        scheme, _, place = tasks[own_task(self._def, tasks)].partition("://")
        self._host, _, port = place.rpartition(":")
        if scheme not in ("tcp", "tls") or not 0 <= self._def.port < 1 << 16:
            raise invalid(f"A server cannot listen at {scheme}://{self._host}:{self._def.port or port}")
        self._started, self._ended = False, threading.Event()
        self._loop, self._service = background_loop(), Service(security.get_connection_args("worker"))
        self._run(self._listen(f"{scheme}://{self._host}:{self._def.port or port}", security))
        if start:
            self.start()

    def _run(self, work: Any) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, address: str, security: Any) -> None:
        server = self._server = dask().core.Server(
            {HANDLER: self._service.handle, "identity": lambda: {"type": HANDLER}}
        )
        serve = server.handle_comm

        async def admit(comm: Any) -> None:
            if self._started:
                serve(comm)
            else:
                comm.abort()

        server.handle_comm = admit
        try:
            await server.listen(address, **security.get_listen_args("worker"))
        except (OSError, RuntimeError, TypeError) as error:
            await server.close()
            raise errors.UnknownError(None, None, f"Could not start a server at {address}: {error}") from None
        self._port = server.listener.get_host_port()[1]

    @property
    def server_def(self) -> Any:
        return self._def

    @property
    def target(self) -> str:
        """`grpc://host:port`, as TensorFlow gives it. It serves as a task's address, though the protocol is Dask's."""
        return f"grpc://{self._host}:{self._port}"

    def start(self) -> None:
        if self._ended.is_set():
            raise errors.FailedPreconditionError(None, None, "Server has stopped.")
        self._started = True

    def join(self) -> None:
        """Waits until another thread closes the server. One that was never started is closed at once."""
        if not self._started:
            self.close()
        self._ended.wait()

    def close(self) -> None:
        """Drops every task's state and frees the address."""
        if not self._ended.is_set():
            self._run(self._close())
            self._ended.set()

    async def _close(self) -> None:
        await self._service.teardown()
        await self._server.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _server_def(given: Any, job_name: str | None, task_index: int | None) -> Any:
    if is_server_def(given):
        server_def = read_server_def(given)
    else:
        spec = ClusterSpec(given)
        server_def = messages.ServerDef(cluster=spec.as_cluster_def(), protocol="grpc")
        if job_name is None:
            job_name = _only(spec.jobs, "job_name")
        if task_index is None:
            task_index = _only(spec.task_indices(job_name), "task_index")
    if job_name is not None:
        server_def.job_name = job_name
    if task_index is not None:
        server_def.task_index = task_index
    return server_def


def _only(choices: list[Any], name: str) -> Any:
    if len(choices) != 1:
        raise ValueError(f"Must specify an explicit `{name}`.")
    return choices[0]
