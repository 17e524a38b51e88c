"""Sessions."""

from __future__ import annotations

from tensorlet.capi import endpoints, running, tensors, values
from tensorlet.capi.binding import forward, shell
from tensorlet.capi.bridge import Pointer, ffi, lib
from tensorlet.capi.running import CSession
from tensorlet.capi.shells.session_options import SessionOptions
from tensorlet.capi.tensors import request_key
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.sessions.runner import DeviceAttributes, Runner


@shell
def TF_NewSession(graph: Graph, options: SessionOptions | None) -> CSession:
    options = options or SessionOptions()
    return CSession(Runner(graph, options.target, options.config))


forward("TF_CloseSession", CSession.close)
forward("TF_DeleteSession", CSession.delete)
forward("TF_CloseDeprecatedSession", CSession.close)
forward("TF_DeleteDeprecatedSession", CSession.delete)


@shell
def TF_ExtendSession(session: CSession) -> None:
    session.runner.extend()


@shell
@shell(name="TF_DeprecatedSessionListDevices")
def TF_SessionListDevices(session: CSession) -> list[DeviceAttributes]:
    return list(session.runner.devices)


def _parts(
    inputs: Pointer, ninputs: int, outputs: Pointer, noutputs: int, targets: Pointer, count: int
) -> running.Parts:
    return (
        endpoints.tensors(inputs, ninputs),
        endpoints.tensors(outputs, noutputs),
        endpoints.operations(targets, count),
    )


@shell
def TF_SessionRun(
    session: CSession,
    options: Pointer | None,
    inputs: Pointer,
    input_values: Pointer,
    ninputs: int,
    outputs: Pointer,
    output_values: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
    metadata: Pointer | None,
) -> None:
    try:
        key = request_key(inputs, ninputs, outputs, noutputs, targets, ntargets)
        request = session.requests.get(key)
        if request is None:
            values.clear(output_values, noutputs)
            request = session.request(key, _parts(inputs, ninputs, outputs, noutputs, targets, ntargets))
        session.run(request, input_values, output_values, options, metadata)
    except BaseException:
        values.clear(output_values, noutputs)
        raise


@shell
def TF_SessionPRunSetup(
    session: CSession,
    inputs: Pointer,
    ninputs: int,
    outputs: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
    handle: Pointer,
) -> None:
    values.clear(handle, 1)
    session.set_up_partial_run(_parts(inputs, ninputs, outputs, noutputs, targets, ntargets), handle)


@shell
def TF_SessionPRun(
    session: CSession,
    handle: str,
    inputs: Pointer,
    input_values: Pointer,
    ninputs: int,
    outputs: Pointer,
    output_values: Pointer,
    noutputs: int,
    targets: Pointer,
    ntargets: int,
) -> None:
    values.clear(output_values, noutputs)
    parts = _parts(inputs, ninputs, outputs, noutputs, targets, ntargets)
    session.run_partly(handle, parts, input_values, output_values)


@shell
def TF_DeletePRunHandle(handle: Pointer) -> None:
    """The run lasts until it is finished or its session is closed, since callers may have copied the text."""
    lib.free(ffi.cast("void*", handle))


@shell
def TF_EnqueueNamedTensor(session: CSession, tensor_id: int, tensor: Pointer) -> None:
    session.runner.enqueue_named_tensor(tensor_id, tensors.value(tensor), tensors.dtype_of(tensor))


@shell
def TF_DequeueNamedTensor(session: CSession, tensor_id: int) -> Pointer:
    return tensors.new(*session.runner.dequeue_named_tensor(tensor_id))
