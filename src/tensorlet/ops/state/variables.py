"""Resource variables and version 1 reference variables: making, reading and assigning them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY, as_variable
from tensorlet.core.registry import ShapeContext, host_op, op
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.rules import SCALAR, UNKNOWN, like_input, scalar

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The `shared_name` by which TensorFlow asks for a resource that is shared with nothing."""


def of_type(handle: Any, dtype: DType) -> Variable:
    """The variable behind a handle, which must hold `dtype`."""
    variable = as_variable(handle)
    if variable.dtype is not dtype:
        raise invalid(f"variable {variable.name} holds {variable.dtype.name}, not {dtype.name}")
    return variable


def _declared_shape(op_name: str, shape: TensorShape) -> TensorShape:
    """The oldest op cannot tell a scalar from an unknown shape."""
    return UNKNOWN if op_name == "Variable" and shape.rank == 0 else shape


def _handle_shape(c: ShapeContext) -> TensorShape:
    return SCALAR if c.op == "VarHandleOp" else _declared_shape(c.op, c.attrs["shape"])


@host_op("VarHandleOp", "VariableV2", "Variable", shape=_handle_shape, constant=True, ignores=["allowed_devices"])
def variable_handle(
    context: Context, *, op_name: str, container: str, shared_name: str, dtype: DType, shape: TensorShape,
    debug_name: str = "",
) -> Variable:  # fmt: skip
    def create(name: str) -> Variable:
        return Variable(name or debug_name, dtype, _declared_shape(op_name, shape))

    if shared_name == ANONYMOUS:
        return create(debug_name or context.name)
    return context.shared("variable", container, shared_name, create)


@host_op("TemporaryVariable", shape=_handle_shape)
def temporary_variable(context: Context, *, shape: TensorShape, dtype: DType, var_name: str) -> Variable:
    if not shape.is_fully_defined():
        raise invalid(f"a temporary variable needs a fully defined shape, got {shape}")
    variable = Variable(var_name or context.name, dtype, shape, NUMPY.zeros(shape.as_list(), dtype.storage).copy())
    variable.frozen = False
    return variable


@op("DestroyTemporaryVariable", shape=like_input, ignores=["var_name"])
def destroy_temporary_variable(xp: Arrays, variable: Variable) -> Array:
    return xp.read(variable)


@host_op("DestroyResourceOp", shape=scalar)
def destroy_resource(context: Context, resource: Any, *, ignore_lookup_error: bool) -> None:
    if isinstance(resource, Variable):
        if not resource.initialized and not ignore_lookup_error:
            raise errors.NotFoundError(None, None, f"variable {resource.name} does not exist")
        resource.write(None)


@op("DisableCopyOnRead", shape=scalar)
def disable_copy_on_read(xp: Arrays, variable: Variable) -> None:
    """Reads never copy here: a variable's array is replaced, not written to."""


@host_op("VarIsInitializedOp", "IsVariableInitialized", shape=scalar)
def is_initialized(context: Context, variable: Variable) -> bool:
    return isinstance(variable, Variable) and variable.initialized


@op("ReadVariableOp", shape=lambda c: c.held(0))
def read_variable(xp: Arrays, variable: Variable, *, dtype: DType) -> Array:
    return xp.read(of_type(variable, dtype))


gradient("ReadVariableOp", sparse=True)(lambda op, g: g)


@op("_ReadVariablesOp", shape=lambda c: [c.held(index) for index in range(c.num_outputs)])
def read_variables(xp: Arrays, variables: list[Variable], *, dtypes: tuple[DType, ...]) -> list[Array]:
    return [read_variable(xp, variable, dtype=dtype) for variable, dtype in zip(variables, dtypes, strict=True)]


@op("VariableShape", shape=lambda c: TensorShape([c.held(0).rank]))
def variable_shape(xp: Arrays, variable: Variable, *, out_type: DType) -> Array:
    return xp.extents(xp.read(variable).shape, out_type.storage)


def _require_shape(variable: Variable, shape: Any, value: Array) -> None:
    if tuple(shape) != value.shape:
        raise invalid(f"variable {variable.name} has shape {list(shape)}, but the value has shape {list(value.shape)}")


@op("AssignVariableOp", shape=scalar)
def assign_resource(xp: Arrays, variable: Variable, value: Array, *, dtype: DType, validate_shape: bool) -> None:
    if of_type(variable, dtype).initialized and validate_shape:
        _require_shape(variable, xp.read(variable).shape, value)
    xp.write(variable, value)


def _assign_shape(c: ShapeContext) -> TensorShape:
    return c.shapes[1].merge_with(c.shapes[0]) if c.attrs["validate_shape"] else c.shapes[1]


@op("Assign", shape=_assign_shape, ignores=["use_locking"])
def assign(xp: Arrays, variable: Variable, value: Array, *, T: DType, validate_shape: bool) -> Variable:
    if validate_shape and not of_type(variable, T).initialized and variable.shape.is_fully_defined():
        _require_shape(variable, variable.shape, value)
    assign_resource(xp, variable, value, dtype=T, validate_shape=validate_shape)
    return variable


@op("AssignAdd", "AssignSub", shape=like_input, ignores=["use_locking"])
def assign_step(xp: Arrays, variable: Variable, value: Array, *, op_name: str, T: DType) -> Variable:
    def stepped(old: Array) -> Array:
        _require_shape(variable, old.shape, value)
        return xp.map("add" if op_name.startswith("AssignAdd") else "sub", old, value)

    xp.update(of_type(variable, T), stepped)
    return variable


@op("AssignAddVariableOp", "AssignSubVariableOp", shape=scalar)
def assign_step_resource(xp: Arrays, variable: Variable, value: Array, *, op_name: str, dtype: DType) -> None:
    assign_step(xp, variable, value, op_name=op_name, T=dtype)


@host_op("CountUpTo", "ResourceCountUpTo", shape=scalar)
def count_up_to(context: Context, variable: Variable, *, limit: int, T: DType) -> np.ndarray:
    with of_type(variable, T).lock:
        count = variable.read()
        if count.ndim != 0:
            raise invalid(f"the counter must be a scalar, got shape {list(count.shape)}")
        if count >= limit:
            raise errors.OutOfRangeError(None, None, f"Reached limit of {limit}")
        variable.write(np.asarray(count + 1))
    return count


not_differentiable("Assign", "AssignAdd", "AssignSub", "VarIsInitializedOp", "VariableShape")
