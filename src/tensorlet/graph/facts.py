"""What is known about a tensor before a graph runs, and how one node carries that from its inputs to its outputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tensorlet.core import kernels
from tensorlet.core.dtypes import DType, int32, int64
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import OpEntry, ShapeContext
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Node

UNKNOWN = TensorShape(None)
_SMALL = 256
"""Values are only followed in tensors of at most this many elements."""

_CARRIERS = frozenset(
    {"Identity", "RefIdentity", "StopGradient", "Snapshot", "Switch", "RefSwitch", "Enter", "RefEnter", "Exit"}
    | {"RefExit", "NextIteration", "RefNextIteration"}
)
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_MOVERS = {
    "Pack": slice(None),
    "ConcatV2": slice(-1),
    "Concat": slice(1, None),
    **dict.fromkeys(("Cast", "StridedSlice", "Slice", "Gather", "GatherV2", "Unpack"), slice(1)),
    **dict.fromkeys(("Reshape", "ExpandDims", "Squeeze", "ReverseV2"), slice(1)),
}
"""Ops that only move elements, and which inputs they move. Moving a mask likewise tells which results are known."""
_LIST_MAKERS = {"EmptyTensorList": 0, "TensorListReserve": 0, "TensorListFromTensor": 1}
"""Which input is the element shape."""
_LIST_CHANGERS = ("TensorListSetItem", "TensorListPushBack", "TensorListPopBack", "TensorListResize")


@dataclass(frozen=True, eq=False)
class Fact:
    shape: TensorShape
    value: np.ndarray | None = None
    known: np.ndarray | None = None
    """Which elements of `value` hold; None if all do."""
    held: TensorShape = UNKNOWN
    """The shape of a resource variable's value, or of the items of a list."""
    held_dtype: DType | None = None

    @property
    def constant(self) -> np.ndarray | None:
        return self.value if self.known is None else None

    def without_value(self) -> Fact:
        return Fact(self.shape, held=self.held, held_dtype=self.held_dtype)

    def either(self, other: Fact) -> Fact:
        """What holds of a tensor that may be this one or the other."""
        common = TensorShape.most_specific_compatible_shape
        return Fact(common(self.shape, other.shape), held=common(self.held, other.held), held_dtype=self.held_dtype)

    def narrowed(self, shape: TensorShape) -> Fact:
        """This fact, and that the tensor has `shape`. Raises ValueError if both cannot hold."""
        return Fact(self.shape.merge_with(shape), self.value, self.known, self.held, self.held_dtype)

    def key(self) -> Hashable:
        arrays = [None if array is None else (array.dtype, array.tobytes()) for array in (self.value, self.known)]
        return self.shape, self.held, self.held_dtype, *arrays

    def as_shape(self) -> TensorShape:
        """Reads a tensor that holds a shape."""
        if self.shape.rank != 1:
            return UNKNOWN
        if self.value is None:
            return unknown_shape(self.shape[0]) if (self.shape[0] or 0) <= _SMALL else UNKNOWN
        known = np.ones(self.value.shape, bool) if self.known is None else self.known
        return TensorShape([int(n) if holds and n >= 0 else None for n, holds in zip(self.value, known)])


NOTHING = Fact(UNKNOWN)


def _partly(value: np.ndarray, known: np.ndarray) -> Fact:
    return Fact(TensorShape(value.shape), value, None if known.all() else known.astype(bool))


def _extents(extents: Sequence[int | None], dtype: np.dtype, shape: tuple[int, ...]) -> Fact:
    value = np.array([extent or 0 for extent in extents]).astype(dtype).reshape(shape)
    return _partly(value, np.array([extent is not None for extent in extents]).reshape(shape))


def _is_small(shape: TensorShape) -> bool:
    count = shape.num_elements()
    return count is not None and count <= _SMALL


def apply_rule(op: OpEntry, node: Node, inputs: list[Fact]) -> list[Fact]:
    if node.op in _CARRIERS:
        return inputs[:1] * len(node.dtypes)
    if node.op == "IdentityN":
        return inputs
    if node.op == "Const":
        value = node.attrs["value"]
        return [Fact(TensorShape(value.shape), value if value.size <= _SMALL else None)]
    context = ShapeContext(
        node.op,
        [fact.shape for fact in inputs],
        node.attrs,
        len(node.dtypes),
        lambda index: inputs[index].constant,
        lambda index: inputs[index].as_shape(),
        lambda index: inputs[index].held,
    )
    answer = op.shape(context)
    shapes = [answer] * len(node.dtypes) if isinstance(answer, TensorShape) else list(answer)
    if node.dtypes and not node.dtypes[0].is_numpy_compatible:
        first = Fact(shapes[0], held=_held(node, inputs), held_dtype=_held_dtype(node, inputs))
        return [first, *map(Fact, shapes[1:])]
    if (node.op in _MEASURES or any(fact.value is not None for fact in inputs)) and all(map(_is_small, shapes)):
        with suppress(*kernels.KERNEL_FAULTS), np.errstate(all="ignore"):  # bad data is an error only if the node runs
            if values := _values(op, node, inputs):
                return values
    if node.op == "TensorArrayV2":  # whose handle is a string
        return [Fact(shapes[0], held=_held(node, inputs)), *map(Fact, shapes[1:])]
    return [*map(Fact, shapes)]


def _held_dtype(node: Node, inputs: list[Fact]) -> DType | None:
    if node.op in ("Merge", "RefMerge", *_LIST_CHANGERS):
        return inputs[0].held_dtype
    return node.attrs.get("element_dtype") or (node.attrs["dtype"] if node.op == "VarHandleOp" else None)


def _held(node: Node, inputs: list[Fact]) -> TensorShape:
    if node.op == "VarHandleOp":
        return node.attrs["shape"]
    if node.op in ("TensorArrayV2", "TensorArrayV3"):
        return node.attrs["element_shape"]
    if node.op in _LIST_MAKERS:
        return inputs[_LIST_MAKERS[node.op]].as_shape()
    if node.op in ("Merge", "RefMerge"):
        return reduce(Fact.either, inputs).held
    return inputs[0].held if node.op in _LIST_CHANGERS else UNKNOWN


def _values(op: OpEntry, node: Node, inputs: list[Fact]) -> list[Fact] | None:
    """The outputs of a node with small results, if anything is known about their elements."""
    storage = node.dtypes[0].storage if node.dtypes else np.dtype(object)
    if node.op in ("Shape", "ShapeN"):
        return [_extents(fact.shape.as_list(), storage, (len(fact.shape),)) for fact in inputs]
    if node.op in ("Size", "Rank"):
        return [_extents([inputs[0].shape.num_elements() if node.op == "Size" else inputs[0].shape.rank], storage, ())]
    facts = signature(node.op)
    if op.host or facts is None or facts.stateful or node.op.startswith("Placeholder") or storage.kind == "O":
        return None
    if kernels.shortfalls(node.op, node.attrs):
        return None
    kernel, constants = kernels.bind(node.op, node.attrs), [fact.constant for fact in inputs]
    if all(constant is not None for constant in constants):
        return [Fact(TensorShape(value.shape), value) for value in kernel(NUMPY, constants)]
    if node.op not in _MOVERS or node.dtypes[0] not in (int32, int64) or node.inputs[-1].dtype not in (int32, int64):
        return None
    values, masks = constants.copy(), constants.copy()
    for index in range(len(inputs))[_MOVERS[node.op]]:
        fact = inputs[index]
        if not _is_small(fact.shape):
            return None
        blank = np.zeros(fact.shape.as_list(), storage)  # type: ignore[arg-type]
        values[index] = blank if fact.value is None else fact.value
        masks[index] = blank if fact.value is None else blank + (1 if fact.known is None else fact.known)
    if any(value is None for value in values):
        return None
    return [*map(_partly, kernel(NUMPY, values), kernel(NUMPY, masks))]
