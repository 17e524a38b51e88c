"""Shape rules that many ops share."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.core.arrays import invalid
from tensorlet.core.registry import ShapeContext, ShapeRule
from tensorlet.core.shapes import TensorShape

UNKNOWN = TensorShape(None)
SCALAR = TensorShape([])


def unknown(c: ShapeContext) -> TensorShape:
    return UNKNOWN


def scalar(c: ShapeContext) -> TensorShape:
    """Also the rule of an op without outputs."""
    return SCALAR


def handle_shape(c: ShapeContext) -> TensorShape:
    """For a pair of ops that make a resource. The first version's handle is two strings, and `V2`'s is a scalar."""
    return SCALAR if c.op.endswith("V2") else TensorShape([2])


def like(*inputs: int) -> ShapeRule:
    """Every output has the shape of one input, or each that of its own."""
    return lambda c: c.shapes[inputs[0]] if len(inputs) == 1 else [c.shapes[i] for i in inputs]


like_input = like(0)


def fixed(*shapes: Sequence[int | None] | None) -> ShapeRule:
    """The outputs' shapes do not depend on the inputs: `fixed([None, 2], [None])`."""
    return lambda c: TensorShape(shapes[0]) if len(shapes) == 1 else [TensorShape(shape) for shape in shapes]


def from_value(index: int) -> ShapeRule:
    """The output's shape is the value of an input."""
    return lambda c: c.as_shape(index)


def dims(shape: TensorShape, rank: int) -> list[int | None]:
    """The extents of a shape that must have `rank` of them."""
    if shape.rank is None:
        return [None] * rank
    if shape.rank != rank:
        raise invalid(f"expected a tensor of rank {rank}, got shape {shape}")
    return shape.as_list()


def broadcast_partial(*shapes: TensorShape) -> TensorShape:
    if any(shape.rank is None for shape in shapes):
        return UNKNOWN
    lists = [shape.as_list() for shape in shapes]
    result: list[int | None] = []
    for back in range(max(map(len, lists)), 0, -1):
        extents = {extents[-back] for extents in lists if len(extents) >= back} - {1}
        known = extents - {None}
        if len(known) > 1:
            raise invalid("Incompatible shapes: " + " vs. ".join(map(str, shapes)))
        result.append(known.pop() if known else None if extents else 1)
    return TensorShape(result)


def broadcasting(c: ShapeContext) -> TensorShape:
    return broadcast_partial(*c.shapes)


def with_ranks(rule: ShapeRule, *ranks: int | None) -> ShapeRule:
    """`rule`, for an op whose first inputs must have these ranks. None is any."""

    def checked(c: ShapeContext) -> TensorShape | Sequence[TensorShape]:
        for shape, rank in zip(c.shapes, ranks):
            if rank is not None:
                dims(shape, rank)
        return rule(c)

    return checked
