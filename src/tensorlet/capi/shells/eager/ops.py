"""TFE_Ops: their inputs, their execution and their shapes."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import handles, tensor_handles, tensors, values
from tensorlet.capi.binding import forward, shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.capi.shells.eager import journals, offers
from tensorlet.capi.shells.eager.attrs import read_shape
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.facts import UNKNOWN, Fact
from tensorlet.runtime.devices.op_builder import OpBuilder

forward("TFE_NewOp", OpBuilder)
forward("TFE_OpGetInputLength", OpBuilder.input_length)
forward("TFE_OpGetOutputLength", OpBuilder.output_length)


@shell
def TFE_DeleteOp(op: Pointer) -> None:
    """Only an op that has been deleted gets here."""


@shell
def TFE_OpReset(op: Pointer, name: str, device: str | None) -> None:
    builder = journals.for_changing(op, "TFE_OpReset: op")
    builder.reset(name)
    lib.tl_finish_op(op)
    if device:
        builder.set_device(device)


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
def TFE_OpAddInput(op: Pointer, tensor: Pointer) -> None:
    journals.for_changing(op, "TFE_OpAddInput: op").add_input(tensor_handles.get(tensor))
    journals.hold_input(op, tensor)


@shell
def TFE_OpAddInputList(op: Pointer, inputs: Pointer, count: int) -> None:
    journals.for_changing(op, "TFE_OpAddInputList: op").add_input_list(tensor_handles.objects(inputs, count))
    for handle in values.items(inputs, count):
        journals.hold_input(op, handle)


@shell
def TFE_OpSetAttrFunctionList(op: OpBuilder, name: str, items: Pointer, count: int) -> None:
    op.set_attr(name, tuple([journals.get(item).reference() for item in values.items(items, count)]))


@shell
def TFE_OpGetFlatInputCount(op: Pointer) -> int:
    return op.input_count


@shell
def TFE_OpGetFlatInput(op: Pointer, index: int) -> Pointer:
    return values.at(values.items(op.inputs, op.input_count), index, f"inputs given to {journals.get(op).facts.name}")


@shell
def TFE_Execute(op: Pointer, results: Pointer, count: Pointer) -> None:
    if not count:
        raise invalid("TFE_Execute: num_retvals is NULL")
    spare = tensor_handles.spare(journals.checked(op, "TFE_Execute: op"))  # before arrays are made on the inputs
    builder = journals.get(op)
    inputs = builder.inputs
    try:
        outputs = builder.execute(count[0] if results else 0, spare)
        offers.consider(lib.tl_current_lookup(), builder, inputs, outputs)
    finally:
        if builder.inputs is not inputs:
            lib.tl_finish_op(op)
    for index, tensor in enumerate(outputs):
        results[index] = tensor_handles.for_result(tensor)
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
