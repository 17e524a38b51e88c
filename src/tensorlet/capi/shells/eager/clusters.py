"""Servers, the remote tasks of a context, and collectives."""

from __future__ import annotations

from typing import Any

from google.protobuf import text_format

from tensorlet.base import errors
from tensorlet.capi import handles, values
from tensorlet.capi.binding import forward, shell, unimplemented
from tensorlet.capi.bridge import Pointer
from tensorlet.distributed import Server, contexts
from tensorlet.formats import messages
from tensorlet.runtime.devices.context import Context

_NO_COORDINATOR = "It calls TensorFlow's coordination service, which joins several clients. A cluster here has one."
unimplemented("TFE_InsertConfigKeyValue", _NO_COORDINATOR)
unimplemented("TFE_GetConfigKeyValue", _NO_COORDINATOR)
unimplemented("TFE_DeleteConfigKeyValue", _NO_COORDINATOR)
unimplemented("TFE_ReportErrorToCluster", _NO_COORDINATOR)
unimplemented("TFE_WaitAtBarrier", _NO_COORDINATOR)
unimplemented("TFE_GetTaskStates", "Its buffers hold C++ objects of TensorFlow's. Use TFE_ContextCheckAlive.")


@shell
def TFE_GetServerDef(text: str) -> Any:
    try:
        return text_format.Parse(text, messages.ServerDef())
    except text_format.ParseError as error:
        raise errors.InternalError(None, None, f"Invalid text proto for ServerDef: {error}") from None


@shell
def TF_NewServer(proto: Pointer, length: int) -> Server:
    return contexts.new_server(values.data(proto, length))


forward("TF_ServerStart", Server.start)
forward("TF_ServerStop", contexts.stop_server)
forward("TF_ServerJoin", Server.join)
forward("TFE_GetContextId", contexts.context_id)
forward("TFE_ContextCheckAlive", contexts.check_alive)
forward("TFE_CollectiveOpsCheckPeerHealth", contexts.check_health)


@shell
def TF_ServerTarget(server: Server) -> str:
    return server.target


@shell
def TF_DeleteServer(server: Server) -> None:
    handles.release(server)
    server.close()


@shell
def TFE_ContextSetServerDef(context: Context, keep_alive: int, proto: Pointer, length: int) -> None:
    contexts.set_server_def(context, keep_alive, values.data(proto, length))


@shell
def TFE_ContextSetServerDefWithTimeout(
    context: Context, keep_alive: int, proto: Pointer, length: int, timeout: int, clear_existing: bool
) -> None:
    contexts.set_server_def(context, keep_alive, values.data(proto, length), timeout)


@shell
def TFE_ContextSetServerDefWithTimeoutAndRetries(
    context: Context, keep_alive: int, proto: Pointer, length: int, timeout: int, retries: int, clear_existing: bool
) -> None:
    contexts.set_server_def(context, keep_alive, values.data(proto, length), timeout, retries)


@shell
def TFE_ContextUpdateServerDef(context: Context, keep_alive: int, proto: Pointer, length: int) -> None:
    contexts.update_server_def(context, keep_alive, values.data(proto, length))


@shell
def TFE_ContextUpdateServerDefWithTimeout(
    context: Context, keep_alive: int, proto: Pointer, length: int, timeout: int
) -> None:
    contexts.update_server_def(context, keep_alive, values.data(proto, length), timeout)


@shell
def TFE_InitializeLocalOnlyContext(context: Context, keep_alive: int, proto: Pointer, length: int) -> None:
    contexts.set_own_task(context, keep_alive, values.data(proto, length))


@shell
def TFE_EnableCollectiveOps(context: Context, proto: Pointer, length: int) -> None:
    contexts.set_server_def(context, 0, values.data(proto, length))


@shell
def TFE_AbortCollectiveOps(context: Context, status: Pointer) -> None:
    """The status is an input: the error for every collective from now on."""
    reason = values.error_in(status) if status else None
    context.abort_collectives(reason or errors.AbortedError(None, None, "Collective ops were aborted"))
