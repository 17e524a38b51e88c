"""Einsum, as transposes and reshapes around at most one matrix product."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import conj, static_dims, unbroadcast
from tensorlet.ops.rules import UNKNOWN, broadcast_partial

Labels: TypeAlias = tuple[str | int, ...]
"""A label for each axis: its letter, or within an ellipsis its place from the right, counted from -1."""

_TERM = re.compile(r"([^.]*)(\.\.\.)?([^.]*)")


@lru_cache(maxsize=1024)
def _parse(equation: str, ranks: tuple[int | None, ...]) -> tuple[tuple[Labels, ...], Labels] | None:
    """The labels of the operands and of the result, or `None` if they depend on an unknown rank."""
    left, arrow, right = equation.partition("->")
    matches = [_TERM.fullmatch(term) for term in (*left.split(","), right)]
    terms = [match.groups() for match in matches if match]
    if not arrow or "->" in right or len(terms) != len(matches):
        raise invalid(f"Invalid einsum equation {equation!r}")
    if len(terms) != len(ranks) + 1 or len(ranks) > 2:
        raise invalid(f"Einsum takes 1 or 2 inputs, one for each term of {equation!r}, got {len(ranks)}")
    operands, widest = [], 0
    for (head, ellipsis, tail), rank in zip(terms, ranks):
        if rank is None and ellipsis:
            return None
        spare = 0 if rank is None else rank - len(head + tail)
        if spare < 0 or (spare and not ellipsis):
            raise invalid(f"an input of rank {rank} does not fit its term of the equation {equation!r}")
        operands.append((*head, *range(-spare, 0), *tail))
        widest = max(widest, spare)
    head, ellipsis, tail = terms[-1]
    if widest and not ellipsis:
        raise invalid(f"the output of {equation!r} has {widest} broadcasting dimension(s) but no ellipsis")
    if not set(head + tail) <= set(left):
        raise invalid(f"the output of {equation!r} has a label that no input has")
    return tuple(operands), (*head, *range(-widest, 0), *tail)


def _check_extents(operands: Sequence[Labels], shapes: Sequence[Sequence[Any]]) -> dict[str | int, Any]:
    """The extent of each letter, where it is known."""
    extents: dict[str | int, Any] = {}
    for labels, shape in zip(operands, shapes):
        for label, extent in zip(labels, shape):
            if isinstance(label, str) and extent is not None and extents.setdefault(label, extent) != extent:
                raise invalid(f"the label {label!r} stands for both {extents[label]} and {extent} elements")
    return extents


def einsum_shape(c: ShapeContext) -> TensorShape:
    parsed = _parse(c.attrs["equation"], tuple(shape.rank for shape in c.shapes))
    if parsed is None:
        return UNKNOWN
    operands, output = parsed
    shapes = [list(shape or ()) for shape in c.shapes]
    extents = _check_extents(operands, shapes)
    spread = broadcast_partial(
        *(TensorShape([n for label, n in zip(*pair) if isinstance(label, int)]) for pair in zip(operands, shapes))
    )
    return TensorShape([spread[label] if isinstance(label, int) else extents.get(label) for label in output])


def _arrange(xp: Arrays, x: Array, labels: Labels, wanted: Sequence[str | int]) -> Array:
    order = [labels.index(label) for label in wanted]
    return x if order == sorted(order) else xp.transpose(x, order)


def _simplify(xp: Arrays, x: Array, labels: Labels, needed: Labels) -> tuple[Array, Labels]:
    """Takes the diagonal of repeated labels, and sums over those that are not `needed`."""
    for label in dict.fromkeys(labels):
        if labels.count(label) > 1:
            axes = [axis for axis, other in enumerate(labels) if other == label]
            rest = [axis for axis in range(x.ndim) if axis not in axes]
            extent = x.shape[axes[0]]
            x = xp.transpose(x, rest + axes)
            x = xp.reshape(x, (*x.shape[: len(rest)], math.prod(x.shape[len(rest) :])))
            x = xp.narrow(x, -1, 0, extent, sum(int(extent) ** power for power in range(len(axes))))
            labels = (*(labels[axis] for axis in rest), label)
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = xp.reduce("sum", x, summed)
    return x, tuple(label for label in labels if label in needed)


def _contract(xp: Arrays, a: Array, left: Labels, b: Array, right: Labels, output: Labels) -> tuple[Array, Labels]:
    last = next((label for label in reversed(output) if (label in left) != (label in right)), None)
    batch = [label for label in dict.fromkeys(output) if label in left and label in right]
    if last in left and any(label not in left for label in right):  # the other order needs less moving afterwards
        a, left, b, right = b, right, a, left
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    inner = [label for label in left if label in right and label not in batch]
    a, b = _arrange(xp, a, left, batch + rows + inner), _arrange(xp, b, right, batch + inner + columns)
    split = len(batch)
    row_extents, column_extents = a.shape[split : split + len(rows)], b.shape[split + len(inner) :]
    depth = math.prod(a.shape[split + len(rows) :])
    a = xp.reshape(a, (*a.shape[:split], math.prod(row_extents), depth))
    b = xp.reshape(b, (*b.shape[:split], depth, math.prod(column_extents)))
    product = xp.dot(a, b) if inner else xp.map("mul", a, b)
    return xp.reshape(product, (*product.shape[:split], *row_extents, *column_extents)), (*batch, *rows, *columns)


def _inflate(xp: Arrays, x: Array, output: Labels) -> Array:
    """Spreads `x`, which has each label once, along the diagonals of the labels that the output repeats."""
    first = [output.index(label) for label in output]
    x = x[tuple(slice(None) if origin == axis else None for axis, origin in enumerate(first))]
    for axis, origin in enumerate(first):
        if origin != axis:
            places = xp.iota(x.shape[origin])
            here, there = (places[(..., *[None] * (len(output) - 1 - at))] for at in (axis, origin))
            x = xp.where(here == there, x, 0)
    return x


@op("Einsum", shape=einsum_shape)
def einsum(xp: Arrays, inputs: list[Array], *, equation: str) -> Array:
    parsed = _parse(equation, tuple(x.ndim for x in inputs))
    assert parsed is not None
    operands, output = parsed
    _check_extents(operands, [x.shape for x in inputs])
    if len(inputs) == 1:
        result, labels = _simplify(xp, inputs[0], operands[0], output)
    else:
        left = _simplify(xp, inputs[0], operands[0], operands[1] + output)
        right = _simplify(xp, inputs[1], operands[1], operands[0] + output)
        result, labels = _contract(xp, *left, *right, output)
    result = _arrange(xp, result, labels, list(dict.fromkeys(output)))
    return result if len(labels) == len(output) else _inflate(xp, result, output)


@gradient("Einsum")
def einsum_gradient(op: Applied, g: Tensor) -> Gradients:
    left, _, output = op.attrs["equation"].partition("->")
    terms = list(zip(left.split(","), op.inputs))
    return [
        _operand_gradient(
            term, x, [(output, g), *((t, conj(other)) for t, other in terms[1 - index :][: len(terms) - 1])]
        )
        if need
        else None
        for index, ((term, x), need) in enumerate(zip(terms, op.needs))
    ]


def _einsum(operands: Sequence[tuple[str, Tensor]], output: str) -> Tensor:
    return ops.Einsum([x for _, x in operands], equation=",".join(term for term, _ in operands) + "->" + output)


def _spread_dims(term: str, x: Tensor) -> tuple[int | None, ...] | None:
    """The extents that a term's ellipsis stands for."""
    dims, (head, ellipsis, tail) = static_dims(x), term.partition("...")
    return () if not ellipsis else None if dims is None else dims[len(head) : len(dims) - len(tail)]


def _operand_gradient(term: str, x: Tensor, rest: list[tuple[str, Tensor]]) -> Tensor:
    """`rest` is the output's gradient and the other operand, if any, with their terms. They contract to `term`."""
    used = "".join(labels for labels, _ in rest)
    own, theirs = _spread_dims(term, x), _spread_dims(*rest[1]) if rest[1:] else ()
    spare = [letter for letter in string.ascii_letters if letter not in used + term]
    if "..." not in term and theirs is not None and len(theirs) <= len(spare):  # letters let the product sum over it
        rest, theirs = [(labels.replace("...", "".join(spare[: len(theirs)])), y) for labels, y in rest], ()
    letters = dict.fromkeys(term.replace("...", ""))
    kept, summed = ("".join(letter for letter in letters if (letter in used) == wanted) for wanted in (True, False))
    if not summed and (theirs == () or (own == theirs and own is not None and None not in own)):
        return _einsum(rest, term)
    ones = _einsum([(term, ops.OnesLike(x))], f"...{kept}{summed}")
    g = unbroadcast(_einsum(rest, f"...{kept}"), _einsum([(term, x)], f"...{kept}"))
    return _einsum([(f"...{kept}", g), (f"...{kept}{summed}", ones)], term)
