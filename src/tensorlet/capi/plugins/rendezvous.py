"""What TF_GetRendezvous gives: queues of tensors by key, shared by the kernels of one session."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import values
from tensorlet.capi.bridge import Pointer, ffi, lib
from tensorlet.capi.plugins.stream_executor import Held


class Mailbox:
    def __init__(self) -> None:
        self._sent: dict[bytes, deque[tuple[Held | None, bool]]] = defaultdict(deque)
        self._waiting: dict[bytes, deque[tuple[Pointer, Pointer]]] = defaultdict(deque)
        self._error: errors.OpError | None = None
        self._lock = threading.Lock()
        self._handle = ffi.new_handle(self)

    def thunk(self) -> tuple[Pointer, ...]:
        return self._handle, _send, _receive, _abort

    def send(self, key: bytes, tensor: Held | None, is_dead: bool) -> None:
        with self._lock:
            if self._error is not None:
                raise self._error
            if (receiver := _first(self._waiting, key)) is None:
                return self._sent[key].append((tensor, is_dead))
        self._deliver(receiver, tensor, is_dead)

    def receive(self, key: bytes, receiver: tuple[Pointer, Pointer]) -> None:
        with self._lock:
            if (item := (None, False) if self._error else _first(self._sent, key)) is None:
                return self._waiting[key].append(receiver)
        self._deliver(receiver, *item)

    def abort(self, error: errors.OpError) -> None:
        with self._lock:
            self._error = self._error or error
            receivers = [receiver for queue in self._waiting.values() for receiver in queue]
            self._waiting.clear()
            self._sent.clear()
        for receiver in receivers:
            self._deliver(receiver, None, False)

    def _deliver(self, receiver: tuple[Pointer, Pointer], tensor: Held | None, is_dead: bool) -> None:
        """The tensor is only lent."""
        (callback, context), status = receiver, ffi.gc(lib.TF_NewStatus(), lib.TF_DeleteStatus)
        if self._error is not None and tensor is None:
            values.set_status(status, self._error)
        fields = context, status, tensor.tensor if tensor else ffi.NULL, is_dead
        callback(context, ffi.new("TF_RendezvousDoneCallback_Params*", fields))


def _first(queues: dict[bytes, deque[Any]], key: bytes) -> Any:
    if key not in queues:
        return None
    item = queues[key].popleft()
    if not queues[key]:
        del queues[key]
    return item


def _key(params: Pointer) -> bytes:
    return ffi.string(params.key.full_key, params.key.full_key_size) if params.key else b""


@ffi.callback("TF_RendezvousSend_Function")
def _send(handle: Pointer, params: Pointer) -> None:
    try:
        tensor = Held(lib.tl_share_tensor(params.tensor)) if params.tensor else None
        ffi.from_handle(handle).send(_key(params), tensor, params.is_dead)
        lib.TF_SetStatus(params.status, errors.OK, b"")
    except Exception as error:
        values.set_status(params.status, error, "TF_RendezvousSend")


@ffi.callback("TF_RendezvousAsyncRecv_Function")
def _receive(handle: Pointer, params: Pointer) -> None:
    ffi.from_handle(handle).receive(_key(params), (params.on_done.callback, params.on_done.context))


@ffi.callback("TF_RendezvousStartAbort_Function")
def _abort(handle: Pointer, status: Pointer) -> None:
    ffi.from_handle(handle).abort(values.error_in(status) or errors.AbortedError(None, None, "Aborted"))
