"""ops.h: defining ops, and what their shape functions call."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import handles, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, Reporting, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext
from tensorlet.core.shapes import TensorShape
from tensorlet.runtime.plugins import definitions, specs, transactions

_UNKNOWN = TensorShape(None)

deleters("TF_DeleteOpDefinitionBuilder", "TF_DeleteShapeHandle", "TF_DeleteDimensionHandle")


@dataclass(eq=False)
class OpDraft(Reporting):
    name: str
    specs: dict[str, list[str]] = field(default_factory=lambda: {"inputs": [], "outputs": [], "attrs": []})
    fields: dict[str, Any] = field(default_factory=dict)
    shape_function: Pointer = None


forward("TF_NewOpDefinitionBuilder", OpDraft)


def _adder(name: str, kind: str) -> None:
    @shell(name=name)
    def add(builder: OpDraft, spec: str) -> None:
        builder.specs[kind].append(spec)


def _setter(name: str, flag: str) -> None:
    @shell(name=name)
    def set_flag(builder: OpDraft, value: bool) -> None:
        builder.fields[flag] = value


_adder("TF_OpDefinitionBuilderAddAttr", "attrs")
_adder("TF_OpDefinitionBuilderAddInput", "inputs")
_adder("TF_OpDefinitionBuilderAddOutput", "outputs")
_setter("TF_OpDefinitionBuilderSetIsCommutative", "is_commutative")
_setter("TF_OpDefinitionBuilderSetIsAggregate", "is_aggregate")
_setter("TF_OpDefinitionBuilderSetIsStateful", "is_stateful")
_setter("TF_OpDefinitionBuilderSetAllowsUninitializedInput", "allows_uninitialized_input")


@shell
def TF_OpDefinitionBuilderDeprecated(builder: OpDraft, version: int, explanation: str) -> None:
    builder.fields["deprecation"] = {"version": version, "explanation": explanation}


@shell
def TF_OpDefinitionBuilderSetShapeInferenceFunction(builder: OpDraft, function: Pointer) -> None:
    builder.shape_function = function


@shell
def TF_RegisterOpDefinition(builder: OpDraft) -> None:
    handles.release(builder)
    with transactions.spoiling():
        builder.check()
        facts = specs.parse_op(builder.name, stateful=builder.fields.pop("is_stateful", False), **builder.specs)
        rule = partial(_infer, builder.shape_function) if builder.shape_function else None
        definitions.define(facts, rule, **builder.fields)


@dataclass(eq=False)
class ShapeQuery(Reporting):
    node: ShapeContext
    outputs: list[TensorShape]


@dataclass(eq=False)
class Shape:
    value: TensorShape = field(default_factory=lambda: _UNKNOWN)


@dataclass(eq=False)
class DimensionHandle:
    value: int | None = None


def _infer(function: Pointer, node: ShapeContext) -> list[TensorShape]:
    inference = ShapeQuery(node, [_UNKNOWN] * node.num_outputs)
    try:
        values.call(function, handles.new(inference))
        inference.check()
    except errors.OpError as error:
        raise invalid(error.message) from None
    finally:
        handles.release(inference)
    return inference.outputs


forward("TF_NewShapeHandle", Shape)
forward("TF_NewDimensionHandle", DimensionHandle)


@shell
def TF_ShapeInferenceContextNumInputs(context: ShapeQuery) -> int:
    return len(context.node.shapes)


@shell
def TF_ShapeInferenceContextGetInput(context: ShapeQuery, index: int, result: Shape) -> None:
    result.value = values.at(context.node.shapes, index, "inputs of the op")


@shell
def TF_ShapeInferenceContextSetOutput(context: ShapeQuery, index: int, shape: Shape) -> None:
    values.at(context.outputs, index, "outputs of the op")
    context.outputs[index] = shape.value


@shell
def TF_ShapeInferenceContextSetUnknownShape(context: ShapeQuery) -> None:
    context.outputs = [_UNKNOWN] * len(context.outputs)


@shell
def TF_ShapeInferenceContextScalar(context: ShapeQuery) -> Shape:
    return Shape(TensorShape([]))


@shell
def TF_ShapeInferenceContextVectorFromSize(context: ShapeQuery, size: int) -> Shape:
    """The size -1, which arrives without its sign, is unknown."""
    return Shape(TensorShape([size if size < 1 << 63 else None]))


@shell
def TF_ShapeInferenceContext_GetAttrType(context: ShapeQuery, name: str, result: Pointer) -> None:
    if name not in context.node.attrs:
        raise errors.NotFoundError(None, None, f"No attr named {name!r} in op {context.node.op}")
    if not isinstance(dtype := context.node.attrs[name], DType):
        raise invalid(f"Attr {name!r} of op {context.node.op} is not a type")
    values.fill(result, 1, [dtype.as_datatype_enum])


@shell
def TF_ShapeInferenceContextRank(context: ShapeQuery, shape: Shape) -> int:
    return -1 if shape.value.rank is None else shape.value.rank


@shell(fails=0)
def TF_ShapeInferenceContextRankKnown(context: ShapeQuery, shape: Shape) -> bool:
    return shape.value.rank is not None


@shell
def TF_ShapeInferenceContextWithRank(context: ShapeQuery, shape: Shape, rank: int, result: Shape) -> None:
    if not 0 <= rank < 255:
        raise invalid(f"A shape cannot have the rank {rank}")
    result.value = shape.value.with_rank(rank)


@shell
def TF_ShapeInferenceContextWithRankAtLeast(context: ShapeQuery, shape: Shape, rank: int, result: Shape) -> None:
    result.value = shape.value.with_rank_at_least(rank)


@shell
def TF_ShapeInferenceContextWithRankAtMost(context: ShapeQuery, shape: Shape, rank: int, result: Shape) -> None:
    result.value = shape.value.with_rank_at_most(rank)


@shell
def TF_ShapeInferenceContextDim(context: ShapeQuery, shape: Shape, index: int, result: DimensionHandle) -> None:
    """An axis that the shape lacks is unknown."""
    rank = shape.value.rank or 0
    result.value = shape.value[index] if -rank <= index < rank else None


@shell
def TF_ShapeInferenceContextSubshape(context: ShapeQuery, shape: Shape, start: int, end: int, result: Shape) -> None:
    if (rank := shape.value.rank) is None:
        result.value = _UNKNOWN
        return
    first, last = (bound + rank if bound < 0 else min(bound, rank) for bound in (start, end))
    if not 0 <= first <= last:
        raise invalid(f"A shape of rank {rank} has no subshape from {start} to {end}")
    result.value = shape.value[first:last]


@shell
def TF_ShapeInferenceContextConcatenateShapes(context: ShapeQuery, first: Shape, second: Shape, result: Shape) -> None:
    result.value = first.value.concatenate(second.value)


@shell(fails=0)
def TF_DimensionHandleValueKnown(dimension: DimensionHandle) -> bool:
    return dimension.value is not None


@shell
def TF_DimensionHandleValue(dimension: DimensionHandle) -> int:
    return -1 if dimension.value is None else dimension.value
