"""TFE_Ops: their inputs, their execution and their shapes."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import handles, tensors, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.facts import UNKNOWN, Fact
from tensorlet.runtime.devices.op_builder import OpBuilder

deleters("TFE_DeleteOp")
forward("TFE_NewOp", OpBuilder)
forward("TFE_OpAddInput", OpBuilder.add_input)
forward("TFE_OpGetInputLength", OpBuilder.input_length)
forward("TFE_OpGetOutputLength", OpBuilder.output_length)


def read_shape(dims: Pointer, rank: int) -> TensorShape:
    """A negative rank, or an extent of -1, is unknown."""
    return UNKNOWN if rank < 0 else TensorShape([None if n == -1 else n for n in values.items(dims, rank)])


@shell
def TFE_OpReset(op: OpBuilder, name: str, device: str | None) -> None:
    op.reset(name)
    handles.end_loans(op)
    if device:
        op.set_device(device)


@shell
def TFE_OpGetName(op: OpBuilder) -> str:
    return op.facts.name


@shell
def TFE_OpGetContext(op: OpBuilder) -> Pointer:
    return handles.pointer(op.context)


@shell
def TFE_OpSetDevice(op: OpBuilder, name: str | None) -> None:
    op.set_device(name or "")


@shell
def TFE_OpGetDevice(op: OpBuilder) -> str:
    return op.device


@shell
def TFE_OpAddInputList(op: OpBuilder, inputs: Pointer, count: int) -> None:
    op.add_input_list(values.objects(inputs, count))


@shell
def TFE_OpGetFlatInputCount(op: OpBuilder) -> int:
    return len(op.inputs)


@shell
def TFE_OpGetFlatInput(op: OpBuilder, index: int) -> Pointer:
    return handles.lend(values.at(op.inputs, index, f"inputs given to {op.facts.name}"), op)


@shell
def TFE_Execute(op: OpBuilder, results: Pointer, count: Pointer) -> None:
    if not count:
        raise invalid("TFE_Execute: num_retvals is NULL")
    outputs = op.execute(count[0] if results else 0)
    for index, tensor in enumerate(outputs):
        results[index] = handles.new(tensor)
    count[0] = len(outputs)


def _shapes(given: Any) -> list[TensorShape]:
    items = values.items(given.items, given.num_items) if given else []
    return [read_shape(item.dims, item.num_dims) for item in items]


@shell
def TFE_InferShapes(
    op: OpBuilder, shapes: Pointer, constants: Pointer, as_shapes: Pointer | None, resources: Pointer,
    outputs: Pointer, output_resources: Pointer,
) -> None:  # fmt: skip
    if not outputs:
        raise invalid("TFE_InferShapes: output_shapes is NULL")
    inputs = []
    for index, shape in enumerate(_shapes(shapes)):
        value = tensors.value(constants[index]) if constants and constants[index] else None
        held = _shapes(resources[index]) if resources else []
        shape = TensorShape(value.shape) if shape.rank is None and value is not None else shape
        inputs.append(Fact(shape, value, held=held[0] if held else UNKNOWN))
    inferred = op.infer_shapes(inputs, dict(enumerate(_shapes(as_shapes))))
    if not (result := lib.TF_NewShapeAndTypeList(len(inferred))):
        raise MemoryError
    for index, shape in enumerate(inferred):
        if shape.rank is None:
            lib.TF_ShapeAndTypeListSetUnknownShape(result, index)
        else:
            lib.TF_ShapeAndTypeListSetShape(result, index, values.extents(shape), shape.rank)
    outputs[0] = result
    if output_resources:
        output_resources[0] = ffi.NULL
