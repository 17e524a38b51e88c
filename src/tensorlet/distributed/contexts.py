"""A context's cluster as the C API has it: set from a ServerDef's bytes, with a status for every failure."""

from __future__ import annotations

from tensorlet.base import errors
from tensorlet.distributed._cluster import TIMEOUT_SECS, Cluster
from tensorlet.distributed._layout import listed_tasks, own_task, read_server_def
from tensorlet.distributed._peers import dask
from tensorlet.distributed._server import Server
from tensorlet.runtime.devices.context import Context, table_of


def set_server_def(
    context: Context, keep_alive_secs: int, server_def: bytes, timeout_ms: int = 0, retries: int = 0
) -> None:
    """Gives the context a new cluster and a new id. A failure leaves it as it was.

    `timeout_ms`, unless it is 0, is how long each of the `retries + 1` attempts waits for servers that are not up yet.
    """
    patience = (timeout_ms / 1000 if timeout_ms > 0 else TIMEOUT_SECS) * (max(retries, 0) + 1)
    Cluster(context, None, dask().Security(), TIMEOUT_SECS)._start(server_def, max(keep_alive_secs, 0), patience)


def set_own_task(context: Context, keep_alive_secs: int, server_def: bytes) -> None:
    """The context becomes its own task of the cluster, and contacts no other until it is updated."""
    given = read_server_def(server_def)
    tasks = listed_tasks(given, tls=False)
    address = tasks[own_task(given, tasks)]
    given.ClearField("cluster")
    given.cluster.job.add(name=given.job_name, tasks={given.task_index: address})
    set_server_def(context, keep_alive_secs, given.SerializeToString())


def update_server_def(context: Context, keep_alive_secs: int, server_def: bytes, timeout_ms: int = 0) -> None:
    _cluster(context)._change(server_def, max(keep_alive_secs, 0), True, timeout_ms / 1000 if timeout_ms > 0 else None)


def check_alive(context: Context, task: str) -> bool:
    """False for a task that does not answer, which is no error. One outside the cluster is an InvalidArgumentError."""
    try:
        return _cluster(context).ping(task)
    except errors.UnavailableError:
        return False


def check_health(context: Context, task: str, timeout_ms: int) -> None:
    """Raises unless the task answers in time. With 0 that is the cluster's own timeout."""
    _cluster(context).ping(task, timeout_ms if timeout_ms > 0 else None)


def context_id(context: Context) -> int:
    return 0 if table_of(context).cluster is None else table_of(context).cluster.context_id


def new_server(server_def: bytes) -> Server:
    """One that has bound its address but is not started."""
    dask()  # That it is missing is said before any fault in the ServerDef.
    return Server(server_def, start=False)


def _cluster(context: Context) -> Cluster:
    if table_of(context).cluster is None:
        raise errors.InvalidArgumentError(None, None, "The context has no cluster: set a ServerDef first")
    return table_of(context).cluster


def stop_server(server: Server) -> None:
    if server._started and not server._ended.is_set():
        raise errors.UnimplementedError(None, None, "Clean shutdown not currently implemented")
    server.close()
