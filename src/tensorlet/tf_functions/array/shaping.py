"""Rearranging the elements of tensors."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, as_tensors, first_tensor
from tensorlet.core.dispatch import dispatch
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged, ragged_rows
from tensorlet.objects.ragged import RaggedTensor, combine, is_ragged, ragged_or_dense
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import (
    TensorLike,
    axis_of,
    integers,
    is_composite,
    joined,
    known,
    positive_axis,
    rank_of,
    sizes_around,
)
from tensorlet.tf_functions.row_partition import DynamicRaggedShape, blank, in_rows


def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one extent may be -1."""
    if type(tensor) is not Tensor and is_ragged(tensor):
        tensor = tensor.flat_values
    if type(shape) is DynamicRaggedShape:
        return in_rows(shape, reshape(tensor, shape.inner_shape, name))
    return dispatch("Reshape", (as_tensor(tensor), as_indices(shape)), {}, name)[0]


def expand_dims(input: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Inserts an axis of length 1."""
    return ragged.expand_dims(input, axis) if is_ragged(input) else ops.ExpandDims(input, axis, name=name)


def _ragged_axes(x: RaggedTensor, axis: TensorLike) -> set[int]:
    return {ragged.checked_axis(x, one) for one in integers(axis, "axis")}


def squeeze(input: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Removes the given axes of length 1, or all of them."""
    if is_ragged(input):
        input = ragged_or_dense(input)
        if axis is None:
            raise ValueError("Squeezing a ragged tensor needs an `axis`.")
        squeezed: Any = reduce(ragged_rows.squeeze, sorted(_ragged_axes(input, axis), reverse=True), input)
        return squeezed
    return ops.Squeeze(input, squeeze_dims=None if axis is None else integers(axis, "axis"), name=name)


def transpose(a: TensorLike, perm: Any = None, conjugate: bool = False, name: str | None = "transpose") -> Tensor:
    """Permutes the axes, by default reversing them."""
    a = as_tensor(a)
    if perm is None:
        rank = a.shape.rank
        perm = ops.Range(ops.Rank(a) - 1, -1, -1) if rank is None else list(range(rank))[::-1]
    return dispatch(
        "ConjugateTranspose" if conjugate and a.dtype.is_complex else "Transpose", (a, as_indices(perm)), {}, name
    )[0]


def concat(values: TensorLike, axis: TensorLike, name: str | None = "concat") -> Tensor:
    """Joins tensors along an axis that they have."""
    values = values if isinstance(values, list | tuple) else [values]
    if any(map(is_ragged, values)):
        return ragged_rows.concat(values, axis)
    return ops.Identity(values[0], name=name) if len(values) == 1 else ops.ConcatV2(values, axis, name=name)


def stack(values: TensorLike, axis: TensorLike = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors along a new axis."""
    if not isinstance(values, list | tuple) or not values:
        return convert_to_tensor(values) if axis == 0 else stack(unstack(values), axis, name)
    if any(map(is_composite, values)):
        return concat([expand_dims(ragged_or_dense(value), axis) for value in values], axis)
    tensors = as_tensors(*values) if any(isinstance(x, AnyTensor) for x in values) else unstack(as_tensor(values))
    if (rank := tensors[0].shape.rank) is not None:
        positive_axis(axis, rank + 1)
    return ops.Pack(tensors, axis=axis, name=name)


def parallel_stack(values: TensorLike, name: str | None = "parallel_stack") -> Tensor:
    """`stack` along a new first axis."""
    return stack(values, 0, name)


def unstack(value: TensorLike, num: Any = None, axis: TensorLike = 0, name: str | None = "unstack") -> list[Tensor]:
    """The slices along an axis, without that axis."""
    value = as_tensor(value)
    if num is None and value.shape.rank is not None:
        num = value.shape[positive_axis(axis, value.shape.rank)]
    if num is None:
        raise ValueError(f"Cannot infer `num` from the shape {value.shape}.")
    return ops.Unpack(value, num=num, axis=axis, name=name)


def _split_ragged(x: RaggedTensor, parts: TensorLike, axis: int, num: int | None) -> list[Any]:
    if isinstance(parts, int | np.integer):
        if parts < 1:
            raise ValueError(f"The number of parts must be 1 or more, not {parts}.")
        return [x] if parts == 1 else ragged_rows.split(x, None, int(parts), axis)
    sizes = as_tensor(parts)
    if not sizes.dtype.is_integer or sizes.shape.rank not in (1, None):
        raise TypeError(f"`num_or_size_splits` must be an int or a vector of integers, not {parts!r}.")
    if (count := sizes.shape.merge_with([num])[0]) is None:
        raise ValueError("`num` must be given, as the length of `num_or_size_splits` is not known.")
    return ragged_rows.split(x, sizes, count, axis)


def split(
    value: TensorLike, num_or_size_splits: TensorLike, axis: TensorLike = 0, num: Any = None, name: str | None = "split"
) -> list[Tensor]:
    """Cuts into a number of equal parts, or into parts of the given sizes, of which one may be -1."""
    if is_ragged(value):
        return _split_ragged(ragged_or_dense(value), num_or_size_splits, axis, num)
    if isinstance(num_or_size_splits, int | np.integer):
        return ops.Split(axis, value, num_split=num_or_size_splits, name=name)
    sizes = as_tensor(num_or_size_splits)
    num = sizes.shape[0] if num is None and sizes.shape.rank else num
    if num is None:
        raise ValueError(f"`num_or_size_splits` must be an int or a vector of known length, not of shape {sizes.shape}")
    return ops.SplitV(value, sizes, axis, num_split=num, name=name)


def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """Repeats the whole tensor along each axis."""
    if is_ragged(input):
        return ragged_rows.tile(ragged_or_dense(input), unstack(multiples, len(input.shape)))
    return ops.Tile(input, multiples, name=name)


def repeat(input: TensorLike, repeats: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element, a number of times."""
    x, repeats = as_tensor(input), cast(repeats, dtypes.int32)
    if axis is None or x.shape.rank == 0:
        x, axis = ops.Reshape(x, [-1]), 0
    axis = axis_of(x, axis)
    before, size, after = sizes_around(x, axis)
    if repeats.shape.num_elements() == 1:
        count = known(ops.Reshape(repeats, []))
        tiled = ops.Tile(ops.ExpandDims(x, axis + 1), ops.OneHot(axis + 1, rank_of(x) + 1, count, 1))
        return ops.Reshape(tiled, joined(before, [size * count], after), name=name)
    repeats.shape.assert_is_compatible_with([size if isinstance(size, int) else None])
    repeats = ops.BroadcastTo(repeats, [size])
    positions = ops.Range(0, ops.Sum(repeats, 0), 1)
    return ops.GatherV2(x, ops.UpperBound(ops.Cumsum(repeats, 0)[None], positions[None])[0], axis, name=name)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Adds `[before, after]` elements along each axis: a constant, or a "REFLECT" or "SYMMETRIC" mirror image."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        padded = ops.MirrorPad(tensor, paddings, mode=mode, name=name)
    elif mode != "CONSTANT":
        raise ValueError(f"`mode` must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}.")
    elif isinstance(constant_values, int | float) and constant_values == 0:
        padded = ops.Pad(tensor, paddings, name=name)
    else:
        padded = ops.PadV2(tensor, paddings, constant_values, name=name)
    if type(padded) is not Tensor and isinstance(paddings, list | tuple) and first_tensor(paddings) is not None:
        # The op's rule needs all of the paddings, but each axis needs only its own.
        pairs = zip(TensorShape(getattr(tensor, "shape", None)).with_rank(len(paddings)), map(known, paddings))
        padded.set_shape([None if n is None or isinstance(pair, Tensor) else n + sum(pair) for n, pair in pairs])
    return padded


def reverse(tensor: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Reverses the listed axes."""
    if is_ragged(tensor):
        tensor = ragged_or_dense(tensor)
        axes = _ragged_axes(tensor, axis)
        return tensor[tuple(slice(None, None, -1 if i in axes else None) for i in range(len(tensor.shape)))]
    return ops.ReverseV2(tensor, axis, name=name)


def reverse_sequence(
    input: TensorLike, seq_lengths: TensorLike, seq_axis: Any = None, batch_axis: Any = None, name: str | None = None
) -> Tensor:
    """Reverses the start of each sequence in a batch."""
    return ops.ReverseSequence(input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name)


def roll(input: TensorLike, shift: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Shifts elements along axes, wrapping around."""
    return ops.Roll(input, shift, axis, name=name)


def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Broadcasts to a shape."""
    if is_ragged(input) or isinstance(shape, DynamicRaggedShape):
        target = blank(shape)
        result = combine(lambda x, like: ops.BroadcastTo(x, ops.Shape(like)), input, target)
        if not result.shape.is_compatible_with(target.shape):
            raise ValueError(f"A tensor of shape {np.shape(input)} cannot be broadcast to {shape}.")
        return result
    return ops.BroadcastTo(input, shape, name=name)


def space_to_batch(input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: str | None = None) -> Tensor:
    """Pads, then moves each position in a block to a batch of its own."""
    return ops.SpaceToBatchND(input, block_shape, paddings, name=name)


space_to_batch_nd = space_to_batch


def required_space_to_batch_paddings(
    input_shape: TensorLike, block_shape: TensorLike, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make each extent a multiple of its block, and the crops that remove what they add."""
    sizes, blocks = as_tensor(input_shape, dtypes.int32), as_tensor(block_shape, dtypes.int32)
    sizes.shape.assert_is_compatible_with(blocks.shape.with_rank(1))
    base = as_tensor([[0, 0]] if base_paddings is None else base_paddings, dtypes.int32)
    crops = ops.Pad((-(sizes + ops.Sum(base, 1)) % blocks)[:, None], [[0, 0], [1, 0]])
    return ops.AddV2(base, crops, name=name), crops


def batch_to_space(input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch`."""
    return ops.BatchToSpaceND(
        input, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, crops, name=name
    )


def space_to_depth(input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """Moves square blocks of pixels into the channels."""
    return ops.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """The inverse of `space_to_depth`."""
    return ops.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)
