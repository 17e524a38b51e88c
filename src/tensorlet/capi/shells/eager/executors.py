"""Executors and cancellation managers."""

from __future__ import annotations

import itertools
from contextlib import suppress
from typing import NamedTuple

from tensorlet.base import errors
from tensorlet.capi import handles
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.runtime.devices.cancelling import CancellationManager, is_calling_back, wait_for_callbacks
from tensorlet.runtime.devices.context import Context
from tensorlet.runtime.devices.executor import Executor
from tensorlet.runtime.devices.op_builder import OpBuilder


class ExecutorHandle(NamedTuple):
    executor: Executor
    owns: bool


@shell
def TFE_NewExecutor(is_async: bool, streaming: bool, limit: int) -> ExecutorHandle:
    return ExecutorHandle(Executor(is_async, limit if limit > 0 else None), True)


@shell
def TFE_DeleteExecutor(reference: ExecutorHandle) -> None:
    if handles.release(reference) and reference.owns:
        with suppress(errors.OpError):
            reference.executor.wait()


@shell
def TFE_ExecutorIsAsync(reference: ExecutorHandle) -> bool:
    return reference.executor.is_async


@shell
def TFE_ExecutorWaitForAllPendingNodes(reference: ExecutorHandle) -> None:
    reference.executor.wait()


@shell
def TFE_ExecutorClearError(reference: ExecutorHandle) -> None:
    reference.executor.clear_error()


@shell
def TFE_ContextSetExecutorForThread(context: Context, reference: ExecutorHandle) -> None:
    context.executor = reference.executor


@shell
def TFE_ContextGetExecutorForThread(context: Context) -> ExecutorHandle:
    return ExecutorHandle(context.executor, False)


forward("TFE_ContextAsyncWait", Context.wait)


class Manager(CancellationManager):
    """C takes a token first, and registers under it later."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = itertools.count()
        self.registered: dict[int, int | None] = {}


deleters("TFE_DeleteCancellationManager")
forward("TFE_NewCancellationManager", Manager)
forward("TFE_CancellationManagerStartCancel", Manager.cancel)
forward("TFE_CancellationManagerIsCancelling", is_calling_back)


@shell
def TFE_CancellationManagerIsCancelled(manager: Manager) -> bool:
    return manager.is_cancelled and not is_calling_back(manager)


@shell
def TFE_CancellationManagerGetToken(manager: Manager) -> int:
    return next(manager.tokens)


@shell
def TFE_CancellationManagerRegisterCallback(manager: Manager, token: int, given: Pointer, name: Pointer) -> bool:
    function, argument = given.callback, given.context
    if not function:
        raise invalid("The callback is NULL")
    TFE_CancellationManagerTryDeregisterCallback(manager, token)
    key = manager.registered[token] = manager.register(lambda: function(argument))
    return key is not None


@shell
def TFE_CancellationManagerTryDeregisterCallback(manager: Manager, token: int) -> bool:
    return manager.deregister(manager.registered.pop(token, None))


@shell
def TFE_CancellationManagerDeregisterCallback(manager: Manager, token: int) -> bool:
    withdrawn = TFE_CancellationManagerTryDeregisterCallback(manager, token)
    if not withdrawn:
        wait_for_callbacks(manager)
    return withdrawn


@shell
def TFE_OpSetCancellationManager(op: OpBuilder, manager: Manager | None) -> None:
    op.cancellation = manager
