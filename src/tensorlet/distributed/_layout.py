"""Which tasks a cluster has and where, from a ServerDef or from a description of its jobs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.device_names import LOCAL_TASK, parse_strictly
from tensorlet.formats import messages
from tensorlet.objects.cluster_spec import ClusterSpec

_PROTOCOLS = ("", "grpc", "tcp", "tls")
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^\s:/\[\]]+):(\d{1,5})")


@dataclass(frozen=True)
class TaskLayout:
    tasks: dict[str, str | None]
    """Each remote task's address, or None where any of the scheduler's workers will do."""
    own: str | None = None
    """The task that the client itself is, if a ServerDef names one."""


def task_name(job: str, index: int) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", job) or index < 0:
        raise invalid(f"Task {index} of job {job!r} cannot be named: a job's name is a word, and tasks count from 0")
    return f"/job:{job}/replica:0/task:{index}"


def task_of(name: str) -> str:
    """The task that a task's or a device's name gives."""
    spec = parse_strictly(name)
    if spec.job is None or spec.task is None:
        raise invalid(f"Expected the name of a task, such as /job:worker/task:0, not {name!r}")
    return f"/job:{spec.job}/replica:{spec.replica or 0}/task:{spec.task}"


def full_address(address: str, tls: bool) -> str:
    """Dask's form of an address. A bare `host:port` or a gRPC target gets the scheme that the security calls for."""
    scheme, _, place = address.removeprefix("grpc://").rpartition("://")
    if scheme in ("", "tcp", "tls") and not ((found := _HOST_AND_PORT.fullmatch(place)) and int(found[2]) < 1 << 16):
        raise invalid(f"Expected an address of the form host:port, not {address!r}")
    return f"{scheme or ('tls' if tls else 'tcp')}://{place}"


def is_server_def(value: Any) -> bool:
    return isinstance(value, bytes) or getattr(getattr(value, "DESCRIPTOR", None), "name", "") == "ServerDef"


def read_server_def(value: Any) -> Any:
    """Takes the bytes, or the message, which may be TensorFlow's own."""
    try:
        server_def = messages.ServerDef.FromString(value if isinstance(value, bytes) else value.SerializeToString())
    except messages.DecodeError:
        raise invalid("Invalid tensorflow.ServerDef protocol buffer") from None
    if server_def.protocol not in _PROTOCOLS:
        message = f"There is no server for the protocol {server_def.protocol!r}: expected grpc, tcp or tls"
        raise errors.NotFoundError(None, None, message)
    return server_def


def listed_tasks(server_def: Any, tls: bool) -> dict[str, str]:
    """All of a ServerDef's tasks, with their addresses."""
    tasks: dict[str, str] = {}
    for job in server_def.cluster.job:
        for index, address in sorted(job.tasks.items()):
            if (name := task_name(job.name, index)) in tasks:
                raise invalid(f"The ServerDef lists {name} twice")
            tasks[name] = full_address(address, tls or server_def.protocol == "tls")
    return tasks


def own_task(server_def: Any, tasks: Mapping[str, str]) -> str:
    name = f"/job:{server_def.job_name}/replica:0/task:{server_def.task_index}"
    if name not in tasks:
        raise invalid(f"The ServerDef is for {name}, which is not in its cluster: [{', '.join(tasks)}]")
    return name


def layout_of(jobs: Any, tls: bool) -> TaskLayout:
    """Takes a ServerDef, a ClusterSpec, or a dict from each job's name to its number of tasks or their addresses."""
    tasks: dict[str, str | None] = {}
    own = None
    if is_server_def(jobs):
        server_def = read_server_def(jobs)
        listed = listed_tasks(server_def, tls)
        own = own_task(server_def, listed) if server_def.job_name or not listed else None
        tasks.update({name: address for name, address in listed.items() if name != own})
    else:
        for job, given in (jobs if isinstance(jobs, Mapping) else ClusterSpec(jobs).as_dict()).items():
            if isinstance(given, int):
                if given < 0:
                    raise invalid(f"Job {job!r} cannot have {given} tasks")
                tasks.update({task_name(job, index): None for index in range(given)})
            else:
                spec = ClusterSpec({job: given})
                tasks |= {
                    task_name(job, n): full_address(spec.task_address(job, n), tls) for n in spec.task_indices(job)
                }
    if LOCAL_TASK in tasks:
        raise invalid(f"{LOCAL_TASK} is this process, so it cannot be a remote task")
    return TaskLayout(tasks, own)
