"""What gradient rules share: shape arithmetic, undoing a broadcast, and calling an op's backward twin.

Shape arithmetic here is done at once, in NumPy, on what is static, and by ops that the compiler folds otherwise. So
`Ints` are arrays, numbers or tensors, which all take operators and slices, and which ops take as inputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied
from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor

Ints: TypeAlias = Any


def static_dims(x: Tensor) -> tuple[Any, ...] | None:
    """The extents of a numeric tensor, with None for those that are unknown; None if its rank is."""
    if type(x) is Tensor:
        return x._value.shape
    return tuple(shape) if (shape := x.shape) else None


def shape_vector(x: Tensor, dtype: DType = dtypes.int32) -> Ints:
    dims = static_dims(x)
    return ops.Shape(x, out_type=dtype) if dims is None or None in dims else np.array(dims, dtype.storage)


def rank_value(x: Tensor) -> Ints:
    dims = static_dims(x)
    return ops.Rank(x) if dims is None else len(dims)


def extent_at(x: Tensor, axis: Ints) -> Ints:
    dims = static_dims(x)
    if dims is not None and not isinstance(axis, Tensor) and dims[axis] is not None:
        return dims[axis]
    return ops.Shape(x)[axis]


def ints(x: Tensor) -> Ints:
    """An integer operand as int32, and as an array if its value is static."""
    value = x._static_value()
    return converted(x, dtypes.int32) if value is None else value.astype(np.int32)


def one_int(x: Tensor) -> Ints:
    value = ints(x)
    return reshaped(value, []) if isinstance(value, Tensor) else value.item()


def between(vector: Ints, start: Ints, stop: Ints) -> Ints:
    """`vector[start:stop]`, whose bounds may be tensors."""
    late = isinstance(start, Tensor) or isinstance(stop, Tensor)
    return (as_tensor(vector) if late else vector)[start:stop]


def element_count(vector: Ints) -> Ints:
    """How many elements a shape has."""
    return ops.Prod(vector, 0) if isinstance(vector, Tensor) else math.prod(map(_number, vector))


def _number(extent: Ints) -> Ints:
    return extent if isinstance(extent, Tensor) else int(extent)


def joined(*parts: Any) -> Ints:
    """One int32 vector from several, each of which is `Ints` or a list of scalars."""
    scalars = (item for part in parts for item in (part if isinstance(part, list) else [part]))
    if not any(isinstance(item, Tensor) for item in scalars):
        return np.concatenate([np.asarray(part, np.int32) for part in parts])
    return concatenated([as_tensor(part, dtypes.int32) for part in parts], 0)


def concatenated(parts: Sequence[Tensor], axis: Ints) -> Tensor:
    return parts[0] if len(parts) == 1 else ops.ConcatV2(list(parts), axis)


def reshaped(x: Tensor, shape: Ints) -> Tensor:
    if not isinstance(shape, Tensor) and not any(isinstance(extent, Tensor) for extent in shape):
        return x if static_dims(x) == tuple(shape) else ops.Reshape(x, np.asarray(shape, np.int32))
    return ops.Reshape(x, shape)


def shaped_like(g: Tensor, x: Tensor) -> Tensor:
    return reshaped(g, shape_vector(x))


def padded_to_rank(x: Tensor, like: Tensor) -> Tensor:
    """`x` with axes of extent 1 added at the end, so that it broadcasts along the leading axes of `like`."""
    spare = rank_value(like) - rank_value(x)
    return reshaped(x, joined(shape_vector(x), ops.Fill([spare], 1) if isinstance(spare, Tensor) else [1] * spare))


def placed(x: Tensor, shape: Ints, before: Ints = 0) -> Tensor:
    """Zeros of `shape` with `x` in them, starting at the offsets `before`."""
    after = shape - shape_vector(x) - before
    widths = [after * 0 + before, after]
    return ops.Pad(x, ops.Pack(widths, axis=1) if isinstance(after, Tensor) else np.stack(widths, 1))


def numbered(shape: Ints) -> Tensor:
    """Each element's flat index. An op that only moves elements tells, given this, where each came from."""
    return reshaped(ops.Range(0, element_count(shape), 1), shape)


def axis_flags(rank: Ints, axes: Ints) -> Any:
    """For each of `rank` axes, whether it is among `axes`."""
    if isinstance(rank, Tensor) or isinstance(axes, Tensor):
        return ops.Any(ops.Equal(ops.Range(0, rank, 1)[:, None], ops.Reshape(axes, [-1]) % rank), 1)
    flags = np.zeros(rank, bool)
    flags[axes.reshape(-1)] = True
    return flags


def converted(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else ops.Cast(x, DstT=dtype)


def conj(x: Tensor) -> Tensor:
    return ops.Conj(x) if x.dtype.is_complex else x


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return ops.Einsum([conj(x)], equation="...ij->...ji")


def masked(condition: Tensor, x: Tensor) -> Tensor:
    """`x` where the condition holds, and zero elsewhere, whatever `x` is there."""
    return ops.SelectV2(condition, x, 0)


def unbroadcast(g: Tensor, x: Tensor, other: Tensor | None = None) -> Tensor:
    """Sums `g` over the axes along which `x` was broadcast. `other`, if given, is all that it was broadcast against."""
    have, want = static_dims(g), static_dims(x)
    if have == want and want is not None and None not in want:
        return g
    theirs = None if other is None else static_dims(other)
    if theirs == ():
        return g
    if have is None or want is None or not _broadcast_is_static(want, have if theirs is None else theirs):
        shape = shape_vector(x)
        return ops.Reshape(ops.Sum(g, ops.BroadcastGradientArgs(shape, shape_vector(g))[0]), shape)
    extra = len(have) - len(want)
    inner = [axis for axis, extent in enumerate(want, extra) if extent == 1 and have[axis] != 1]
    if not (extra or inner):
        return g
    total = ops.Sum(g, np.array([*range(extra), *inner], np.int32), keep_dims=not extra)
    return shaped_like(total, x) if extra and inner else total


def _broadcast_is_static(own: Sequence[int | None], theirs: Sequence[int | None]) -> bool:
    """An unknown extent may turn out to be 1, which matters unless what it meets is 1 too."""
    return all(extent is not None or met == 1 for extent, met in zip(reversed(own), reversed(theirs)))


def broadcast_partials(*partials: Callable[..., Tensor] | None) -> Callable[[Applied, Tensor], list[Tensor | None]]:
    """The rule of an op that broadcasts, from a function `(g, *inputs, output)` for each input that has a gradient."""

    def rule(op: Applied, g: Tensor) -> list[Tensor | None]:
        others = op.inputs[::-1] if len(op.inputs) == 2 else [None] * len(op.inputs)
        return [
            unbroadcast(partial(g, *op.inputs, op.outputs[0]), x, other) if need and partial else None
            for partial, x, other, need in zip(partials, op.inputs, others, op.needs)
        ]

    return rule


def chain(formula: Callable[[Tensor, Tensor, Tensor], Any]) -> Callable[[Applied, Tensor], Any]:
    """The rule of an op with one differentiable input, from a function `(g, input, output)`."""
    return lambda op, g: formula(g, op.inputs[0], op.outputs[0])


def relay(op: Applied, name: str, *inputs: Any, **attrs: Any) -> Any:
    """Calls the op `name` with the attrs that it shares with `op`, other than types, and with `attrs`."""
    return getattr(ops, name)(*inputs, **{key: op.attrs[key] for key in _shared_attrs(op.type, name)} | attrs)


@cache
def _shared_attrs(first: str, second: str) -> list[str]:
    own, theirs = signature(first), signature(second)
    assert own is not None and theirs is not None
    return [key for key, attr in theirs.attrs.items() if key in own.attrs and "type" not in attr.type]
