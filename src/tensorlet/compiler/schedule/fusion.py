"""Decides which values get memory. All others are computed inside the kernels that use them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorlet.compiler.ir.extents import nominal_size, same
from tensorlet.compiler.ir.values import MOVES, POINTWISE, Scope, Value, count_uses, literal
from tensorlet.core.sizes import is_measured

ANCHORS = frozenset({"dot", "conv", "reduce", "attend"})
"""A kernel has at most one of these; the elementwise work after it is its epilogue."""
_INLINABLE = POINTWISE | {"gather"}
_PLACEABLE = _INLINABLE | ANCHORS | {"concat", "pad"}
_WHOLE = ("scatter", "scan", "fft", "philox")
"""Their kernels write dense memory."""
_MAX_USES = 8
_MAX_KERNEL_VALUES = 160
_MIN_RUN = 16
"""A value is computed straight into a concatenation only if it lies there in runs of at least this many elements."""


class Use(NamedTuple):
    """A kernel reads a value through `moves`, outermost first. With no kernel, the reader needs it in memory."""

    kernel: Hashable
    moves: tuple[Value, ...]
    scope: Scope


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    places: dict[Value, tuple[Value | Scope, int]] = field(default_factory=dict)
    """Values whose memory is a part of a concatenation or padding, or one of the region's outputs."""


def _squeezed(value: Value) -> list:
    return [extent for extent in value.shape if not same(extent, 1)]


def _is_rescaled(value: Value, counts: dict[Value, int]) -> bool:
    """Whether it is one cheap step from a value that others need too. Loading that is as quick as loading this."""
    varying = [operand for operand in value.operands if literal(operand) is None]
    if value.primitive not in ("mul", "neg") or len(varying) != 1:
        return False
    (source,) = varying
    return counts[source] > 1 or (source.primitive == "neg" and counts[source.operands[0]] > 1)


def fuse(order: Sequence[Value], top: Scope, joins: bool = True) -> Fusion:
    """Walks from consumers to producers, to decide each value knowing all its uses. Without `joins`, all are stored."""
    result = Fusion()
    uses: dict[Value, dict[Use, None]] = {value: {} for value in order}
    counts = count_uses(order, top)
    anchored: set[Hashable] = set()
    sizes: dict[Hashable, int] = {}

    def copy(value: Value, owner: Value | Scope, index: int, scope: Scope, place: bool) -> None:
        """The owner wants `value` in memory of its own: by placing it there, or by a kernel that copies it."""
        base, dense = value, isinstance(owner, Scope)
        while base.primitive == "reshape" and (dense or same(_squeezed(base), _squeezed(base.operands[0]))):
            base = base.operands[0]
        place = place and (base.primitive in _PLACEABLE or (dense and base.primitive in _WHOLE))
        if is_measured(*getattr(owner, "extents", () if same(base.size, value.size) else (base.size, value.size))):
            place = False  # its place may not have been measured yet when it is computed
        if place and base.scope is scope and base not in result.places:
            result.places[base] = owner, index
            uses[value][Use(None, (), scope)] = None
        else:
            uses[value][Use((owner, index), (), scope)] = None

    for index, value in enumerate(top.results):
        copy(value, top, index, top, True)
    for value in reversed(order):
        mine, name = uses.pop(value), value.primitive
        if name in MOVES:
            if len(mine) > _MAX_USES:
                mine = {Use(None, (), value.scope): None}
            uses[value.operands[0]].update({use._replace(moves=(*use.moves, value)): None for use in mine})
            continue
        kernels = [use.kernel for use in mine]
        inline = joins and None not in kernels and all(use.scope is value.scope for use in mine)
        inline = inline and all(sizes.get(kernel, 0) < _MAX_KERNEL_VALUES for kernel in kernels)
        takes_anchor = len(mine) == 1 and kernels[0] not in anchored
        takes_anchor = takes_anchor and all(move.primitive == "reshape" for use in mine for move in use.moves)
        if name in ANCHORS:
            inline = inline and takes_anchor
            anchored.add(kernels[0] if inline else value)
        elif name in _INLINABLE:
            size = nominal_size(value.shape)
            work = sum(nominal_size(use.moves[0].shape) if use.moves else size for use in mine)
            worth_it = work <= size or (work <= 4 and name != "gather") or _is_rescaled(value, counts)
            inline = inline and len(mine) <= _MAX_USES and worth_it
            inline = inline and (takes_anchor or not value.params.get("ends_product"))
        else:
            inline = name == "iota"
        if inline:
            sizes.update({kernel: sizes.get(kernel, 0) + 1 for kernel in kernels})
        else:
            result.stored.add(value)
            mine = {Use(value, (), value.scope): None}

        if name in POINTWISE:
            for operand in value.operands:
                uses[operand].update(mine)
        elif name == "reduce":
            anchored.add((value, "inside"))
            uses[value.operands[0]][Use((value, "inside"), (), value.scope)] = None
        elif name == "attend":  # only its scores may have an anchor of their own
            anchored.add((value, 2))
            for index, operand in enumerate(value.operands):
                is_stored = index == 1 or operand.dtype.kind == "i"
                uses[operand][Use(None if is_stored else (value, index), (), value.scope)] = None
        elif name in ("concat", "pad"):
            parts = value.operands if name == "concat" else value.operands[:1]
            for index, part in enumerate(parts):
                last = max(
                    axis for axis in range(len(part.shape)) if not axis or not same(part.shape[axis], value.shape[axis])
                )
                copy(part, value, index, value.scope, nominal_size(part.shape[last:]) >= _MIN_RUN)
            for fill in value.operands[len(parts) :]:
                uses[fill][Use(None, (), value.scope)] = None
        else:
            copied = {"loop": len(value.operands), "scatter": 1}.get(name, 0)
            for index, operand in enumerate(value.operands):
                uses[operand][Use((value, index) if index < copied else None, (), value.scope)] = None
        for scope in value.scopes:
            for index, outcome in enumerate(scope.results):
                copy(outcome, scope, index, scope, scope.is_loop)
    return result
