"""The variables and resources of kernels.

A kernel's variables are locked for the whole of its call, so locking them again does nothing. The copies that keep
snapshots safe are made here, so a plugin's `copyFunc` is never needed. As in TensorFlow, `updateFunc` deletes the
tensors that it is given.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from tensorlet.base import errors
from tensorlet.capi import handles, values
from tensorlet.capi.binding import deleters, shell
from tensorlet.capi.bridge import Pointer, ffi, invalid
from tensorlet.capi.plugins.calls import KernelCall
from tensorlet.capi.plugins.stream_executor import Held
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.state import variables
from tensorlet.runtime.plugins.hardware import on_host

deleters("TF_ReleaseVariableInputLockHolder", "TF_DeleteVariableInfo")


class LockHolder:
    pass


@shell
def TF_MaybeLockVariableInputMutexesInOrder(
    call: KernelCall, lock: bool, sparse: bool, inputs: Pointer, count: int, copy: Pointer, holder: Pointer
) -> None:
    values.fill(holder, 1, [ffi.NULL])
    for index in values.items(inputs, count):
        call.variable(index)
    holder[0] = handles.new(LockHolder())


@shell
def TF_GetInputTensorFromVariable(
    call: KernelCall, index: int, locked: bool, is_variant: bool, sparse: bool, copy: Pointer, result: Pointer
) -> None:
    values.fill(result, 1, [call.open_variable(call.variable(index)).share()])


def _to_assign(call: KernelCall, index: int, value_index: int) -> tuple[Variable, DType]:
    variable = call.variable(index)
    call.close_variable(variable)
    return variable, call.input_port(value_index).dtype


@shell
def TF_AssignVariable(call: KernelCall, index: int, value_index: int, validate_shape: bool, copy: Pointer) -> None:
    variable, dtype = _to_assign(call, index, value_index)
    value = on_host(call.inputs[value_index])
    variables.assign_resource(NUMPY, variable, value, dtype=dtype, validate_shape=validate_shape)


@shell
def TF_AssignRefVariable(
    call: KernelCall, index: int, output: int, value_index: int, lock: bool, validate_shape: bool, copy: Pointer
) -> None:
    call.output_port(output)
    variable, dtype = _to_assign(call, index, value_index)
    value = on_host(call.inputs[value_index])
    call.outputs[output] = variables.assign(NUMPY, variable, value, T=dtype, validate_shape=validate_shape)


@shell
def TF_AssignUpdateVariable(
    call: KernelCall, index: int, value_index: int, op: int, is_variant: bool, copy: Pointer, update: Pointer
) -> None:
    variable = variables.of_type(call.variable(index), call.input_port(value_index).dtype)
    target, value = call.open_variable(variable), call.input(value_index)
    if target.shape != value.shape:
        raise invalid(f"Cannot update a variable of shape {list(target.shape)} with a tensor of {list(value.shape)}")
    _callback(update)(call.pointer, target.share(), value.share(), op)


@shell
def TF_OpKernelContext_ForwardRefInputToRefOutput(call: KernelCall, index: int, output: int) -> None:
    if call.input_port(index).dtype is not dtypes.resource:
        call.output_port(output)
        call.outputs[output] = call.variable(index)


@shell
def TF_TemporaryVariable(
    call: KernelCall, dtype: DType, dims: Pointer, rank: int, name: Pointer | None, allocate: Pointer
) -> None:
    call.output_port(0)
    held = call.allocate(dtype, [0], host=True)
    values.call(_callback(allocate), call.pointer, held.tensor, dtype.as_datatype_enum, dims, rank)
    label = values.data(name.data, name.len).decode(errors="replace") if name is not None else ""
    call.outputs[0] = variable = Variable(label or call.instance.name, dtype, TensorShape(held.shape))
    call.open_variable(variable, held)


@shell
def TF_DestroyTemporaryVariable(call: KernelCall, index: int, name: Pointer | None) -> None:
    call.set_output(0, call.open_variable(call.variable(index)))


def _callback(function: Pointer) -> Pointer:
    if not function:
        raise invalid("The callback is NULL")
    return function


@dataclass(eq=False)
class VariableInfo:
    call: KernelCall
    variable: Variable

    def open(self, initial: Held | None = None) -> Held:
        if id(self.call) not in handles.LIVE:
            raise errors.FailedPreconditionError(None, None, "A TF_VariableInfo lasts only until its kernel ends")
        return self.call.open_variable(self.variable, initial)


@shell
def TF_CreateVariableInfoFromContext(call: KernelCall, index: int) -> VariableInfo:
    return VariableInfo(call, call.variable(index))


@shell
def TF_LockVariableInfos(infos: Pointer, count: int) -> None:
    values.objects(infos, count)


@shell
def TF_AllocateTempForVariableInfo(call: KernelCall, info: VariableInfo) -> None:
    """Gives the variable new memory of its shape, for the kernel to fill."""
    variable = info.variable
    shape = TensorShape(info.open().shape) if call.is_initialised(variable) else variable.shape
    if not shape.is_fully_defined():
        raise invalid(f"Variable {variable.name} has no value, and its shape is not known")
    call.close_variable(variable)
    info.open(call.allocate(variable.dtype, [extent or 0 for extent in shape]))


@shell
def TF_GetTensorFromVariableInfo(info: VariableInfo) -> Pointer:
    return info.open().share()


class PluginResource:
    """A plugin's object, which is deleted with the session or model that holds this."""

    def __init__(self, pointer: Pointer, delete: Pointer) -> None:
        self.pointer = pointer
        if delete:
            weakref.finalize(self, delete, pointer).atexit = False


def _key(call: KernelCall, container: str, name: str) -> tuple[object, ...]:
    return "resource", call.device, container, name


@shell
def TF_CreatePluginResource(call: KernelCall, container: str, name: str, pointer: Pointer, delete: Pointer) -> None:
    offered = PluginResource(pointer, delete)
    if call.context.environment.plugins.get(_key(call, container, name), lambda: offered) is not offered:
        raise errors.AlreadyExistsError(None, None, f"The resource {container}/{name} already exists")


@shell
def TF_LookupOrCreatePluginResource(
    call: KernelCall, container: str, name: str, result: Pointer, create: Pointer, argument: Pointer, delete: Pointer
) -> None:
    def make() -> PluginResource:
        return PluginResource(_callback(create)(argument), delete)

    values.fill(result, 1, [ffi.NULL])
    result[0] = call.context.environment.plugins.get(_key(call, container, name), make).pointer
