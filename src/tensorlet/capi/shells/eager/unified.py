"""The unified API. As in TensorFlow, an eager context or tensor has the same pointer here as in the TFE_ functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import handles, tensor_handles, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.shells.eager.attrs import read_shape
from tensorlet.capi.shells.eager.contexts import EagerContext, TFE_DeleteContext
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.v1.traces import Trace, check_engine
from tensorlet.runtime.devices.op_builder import OpBuilder, find_signature

_engine = "graphdef"


@dataclass
class AbstractOp:
    context: EagerContext | Trace
    type: str | None = None
    name: str | None = None
    attrs: dict[str, DType] = field(default_factory=dict)

    def require_type(self) -> str:
        if self.type is None:
            raise errors.FailedPreconditionError(None, None, "The op's type must be set first")
        return self.type


@dataclass
class OutputList:
    handles: list[Pointer] = field(default_factory=list)
    """They are the caller's, who may delete one that is still listed."""
    tensors: list[Any] = field(default_factory=list)
    expected: int | None = None


def _tracing(context: Any, doing: str) -> Trace:
    if not isinstance(context, Trace):
        raise invalid(f"{doing} needs a tracing context, not an eager one")
    return context


def _eager(tensor: Tensor) -> Tensor:
    if isinstance(tensor, SymbolicTensor):
        raise invalid(f"{tensor.name} is a traced tensor, not an eager one")
    return tensor


deleters("TF_DeleteAbstractOp", "TF_DeleteOutputList", "TF_DeleteAbstractFunction")
forward("TF_NewEagerExecutionContext", EagerContext)
forward("TF_NewAbstractOp", AbstractOp)
forward("TF_NewOutputList", OutputList)


@shell
def TF_CreateAbstractTensorFromEagerTensor(tensor: Pointer) -> Pointer:
    return tensor


@shell
def TF_SetTracingImplementation(name: str) -> None:
    global _engine
    _engine = check_engine(name)


@shell
def TF_CreateFunction(name: str) -> Trace:
    return Trace(name, _engine)


@shell
def TF_DeleteExecutionContext(context: EagerContext | Trace) -> None:
    (handles.release if isinstance(context, Trace) else TFE_DeleteContext)(context)


@shell
def TF_ExecutionContextGetTFEContext(context: EagerContext | Trace) -> Pointer:
    if isinstance(context, Trace):
        raise invalid("A tracing context has no TFE_Context")
    return handles.pointer(context)


@shell
def TF_AddFunctionParameter(context: EagerContext | Trace, dtype: DType, shape: Pointer) -> Tensor:
    return _tracing(context, "Adding a parameter").add_parameter(dtype, read_shape(shape.dim_sizes, shape.num_dims))


@shell
def TF_AbstractTensorGetEagerTensor(tensor: Pointer) -> Pointer:
    _eager(tensor_handles.get(tensor))
    return tensor


@shell
def TF_AbstractOpSetOpType(op: AbstractOp, name: str) -> None:
    if not isinstance(op.context, Trace):
        find_signature(op.context, name)
    elif (op.name if op.context.engine == "graphdef" else op.type) is not None:
        raise errors.FailedPreconditionError(None, None, f"The op is already being built as a {op.type}")
    op.type, op.attrs = name, {}


@shell
def TF_AbstractOpSetOpName(op: AbstractOp, name: str) -> None:
    if _tracing(op.context, "Naming an op").engine == "graphdef":
        op.require_type()
    if op.name is not None:
        raise errors.FailedPreconditionError(None, None, f"The op is already named {op.name!r}")
    op.name = name


@shell
def TF_AbstractOpSetAttrType(op: AbstractOp, name: str, value: DType) -> None:
    op.require_type()
    op.attrs.setdefault(name, value)


@shell
def TF_ExecuteOperation(op: AbstractOp, count: int, inputs: Pointer, outputs: OutputList) -> None:
    given, context = tensor_handles.objects(inputs, count), op.context
    if isinstance(context, Trace):
        results = context.add_op(op.require_type(), given, op.attrs, op.name)
        op.name = None  # so that it can be given another type
    elif outputs.expected is None:
        raise invalid("An eager op needs the number of its outputs: call TF_OutputListSetNumOutputs")
    else:
        built = OpBuilder(context, op.require_type())
        for name, value in op.attrs.items():
            built.set_attr(name, value)
        for tensor in given:
            built.add_input(_eager(tensor))
        results = list(built.execute(outputs.expected))
    outputs.handles, outputs.tensors = [*map(tensor_handles.new, results)], results


@shell
def TF_OutputListSetNumOutputs(outputs: OutputList, count: int) -> None:
    if count < 0:
        raise invalid(f"The number of outputs cannot be {count}")
    outputs.handles, outputs.tensors, outputs.expected = [], [], count


@shell
def TF_OutputListNumOutputs(outputs: OutputList) -> int:
    return len(outputs.tensors) or outputs.expected or 0


@shell
def TF_OutputListGet(outputs: OutputList, index: int) -> Pointer:
    return tensor_handles.checked(values.at(outputs.handles, index, "outputs"))


@shell
def TF_OutputListPushBack(outputs: OutputList, tensor: Pointer) -> None:
    outputs.handles.append(tensor)
    outputs.tensors.append(tensor_handles.get(tensor))


@shell
def TF_FinalizeFunction(context: EagerContext | Trace, outputs: OutputList) -> list[Any]:
    trace = _tracing(context, "Finalizing a function")
    handles.release(trace)
    return trace.finish(outputs.tensors)


@shell
def TF_ExecutionContextRegisterFunction(context: EagerContext | Trace, function_defs: list[Any]) -> None:
    if isinstance(context, Trace):
        context.add_functions(function_defs)
        return
    for function_def in function_defs:
        context.definitions.add(function_def)
