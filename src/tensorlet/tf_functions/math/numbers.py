"""Casts, complex numbers, clipping, and elementwise arithmetic that takes more than one op."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import arithmetic, dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import combine, is_ragged, map_values, ragged_or_dense
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, also_ragged, axes_of, binary, is_composite, unary


def cast(x: TensorLike, dtype: DTypeLike, name: str | None = None) -> Tensor:
    """Converts to another dtype. Floats are truncated to integers."""
    dtype = as_dtype(dtype)
    if is_composite(x):
        return map_values(x, lambda values: cast(values, dtype, name))
    if isinstance(x, IndexedSlices):
        return _with_values(x, cast(x.values, dtype, name))
    return arithmetic.cast(x if type(x) is Tensor else convert_to_tensor(x), dtype, name)


def _with_values(x: IndexedSlices, values: Tensor) -> Any:
    return IndexedSlices(values, x.indices, x.dense_shape)


@also_ragged
def saturate_cast(value: TensorLike, dtype: DTypeLike, name: str | None = None) -> Tensor:
    """Casts, after clipping to what `dtype` can hold."""
    value, dtype = as_tensor(value), as_dtype(dtype)
    source, target = value.dtype, dtype.real_dtype
    if source.is_complex:
        parts = [saturate_cast(part, target) for part in (real(value), imag(value))]
        return complex(parts[0], parts[1], name) if dtype.is_complex else parts[0]
    has, wants = ([(int if kind.is_integer else float)(x) for x in (kind.min, kind.max)] for kind in (source, target))
    if has[0] < wants[0] or has[1] > wants[1]:
        bounds = []
        for wanted in max(has[0], wants[0]), min(has[1], wants[1]):
            bound = np.array(wanted, source.storage)
            if source.is_floating and builtins.abs(float(bound)) > builtins.abs(wanted):  # it was rounded outwards
                bound = np.nextafter(bound, np.zeros_like(bound))
            bounds.append(bound)
        value = clip_by_value(value, bounds[0], bounds[1])
    return cast(value, dtype, name)


@also_ragged
def bitcast(input: TensorLike, type: DTypeLike, name: str | None = None) -> Tensor:
    """Reads the same bytes as another dtype."""
    return ops.Bitcast(input, type=type, name=name)


def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """Makes complex numbers from their parts."""
    if is_ragged(real) or is_ragged(imag):
        return combine(complex, real, imag)
    real, imag = as_tensor(real), as_tensor(imag)
    if real.dtype is not imag.dtype or real.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"The parts must both be float32 or float64, not {real.dtype.name} and {imag.dtype.name}.")
    return ops.Complex(real, imag, Tout=dtypes.complex_of(real.dtype), name=name)


def _numbers(value: TensorLike) -> Tensor:
    x = convert_to_tensor(value)
    if x.dtype is dtypes.string:
        raise TypeError("Expected numbers, not strings.")
    return x


@also_ragged
def real(input: TensorLike, name: str | None = None) -> Tensor:
    """The real part."""
    x = _numbers(input)
    return ops.Real(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


@also_ragged
def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """The imaginary part."""
    x = as_tensor(input)
    return ops.Imag(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else ops.ZerosLike(x, name=name)


@also_ragged
def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """The argument, in radians."""
    x = as_tensor(input)
    if x.dtype.is_complex:
        return ops.Angle(x, Tout=x.dtype.real_dtype, name=name)
    return ops.SelectV2(x < 0, math.pi, ops.ZerosLike(x), name=name)


@also_ragged
def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """The complex conjugate."""
    x = _numbers(x)
    return ops.Conj(x, name=name) if x.dtype.is_complex else x


def abs(x: TensorLike, name: str | None = None) -> Tensor:
    """The magnitude."""
    return map_values(x, abs) if is_composite(x) else arithmetic.absolute(x, name)


def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x + y`, which joins strings."""
    if type(x) is Tensor and type(y) is Tensor:
        return arithmetic.add(x, y, name or "Add")
    return combine(lambda a, b: arithmetic.add(a, b, name or "Add"), x, y)


def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`. Integers give floats."""
    return combine(lambda a, b: arithmetic.truediv(a, b, name or "truediv"), x, y)


divide = truediv


def divide_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `y` is 0. Integers give floats."""
    if is_ragged(x) or is_ragged(y):
        return combine(lambda a, b: divide_no_nan(a, b, name), x, y)
    x, y = arithmetic.pair_of(x, y)
    if x.dtype is not y.dtype:
        raise TypeError(f"`x` and `y` must have the same dtype, not {x.dtype.name} and {y.dtype.name}.")
    return ops.DivNoNan(*((x / 1, y / 1) if x.dtype.is_integer else (x, y)), name=name)


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    """Whether exactly one of `x` and `y` is true."""
    return binary("LogicalAnd", binary("LogicalOr", x, y, None), ~binary("LogicalAnd", x, y, None), name)


def round(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds to the nearest integer, with ties to even."""
    x = ragged_or_dense(x) if is_ragged(x) or not is_composite(x) else x
    return x if x.dtype.is_integer else unary("Round", x, name)


def add_n(inputs: TensorLike, name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("`inputs` must be a list of at least one tensor, all of the same dtype and shape.")
    if any(map(is_composite, inputs)):
        return reduce(add, inputs)
    return ops.AddN(inputs, name=name) if len(inputs) > 1 else ops.Identity(inputs[0], name=name)


def accumulate_n(
    inputs: TensorLike, shape: Any = None, tensor_dtype: DTypeLike = None, name: str | None = None
) -> Tensor:
    """`add_n`, of tensors that are to have the `shape` and `tensor_dtype`."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"`tensor_dtype` is {as_dtype(tensor_dtype).name}, but the inputs are {total.dtype.name}.")
    total.set_shape(TensorShape(shape))
    return total


def scalar_mul(scalar: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Multiplies a tensor or `IndexedSlices` by a scalar."""
    if as_tensor(scalar).shape.rank:
        raise ValueError(f"`scalar` must be a scalar, but has the shape {as_tensor(scalar).shape}.")
    if isinstance(x, IndexedSlices):
        return _with_values(x, binary("Mul", scalar, x.values, name))
    return binary("Mul", scalar, x if is_composite(x) else as_tensor(x), name)


@also_ragged
def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 where `x` is 0."""
    return ops.DivNoNan(1, as_tensor(x), name=name)


@also_ragged
def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return ops.Neg(ops.Softplus(ops.Neg(x)), name=name)


@also_ragged
def erfcinv(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    return ops.Mul(ops.Ndtri(0.5 * as_tensor(x)), -math.sqrt(0.5), name=name)


def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the beta function of the last axis."""
    return ops.Sub(ops.Sum(ops.Lgamma(x), -1), ops.Lgamma(ops.Sum(x, -1)), name=name)


def polyval(coeffs: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Evaluates a polynomial, whose highest coefficient comes first."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, not {type(coeffs).__name__}.")
    x = as_tensor(x)
    total = as_tensor(coeffs[0]) if coeffs else ops.ZerosLike(x)
    for coefficient in coeffs[1:]:
        total = as_tensor(coefficient) + total * x
    return ops.Identity(total, name=name) if name else total


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Tensor:
    """Limits the elements to a range."""
    if is_composite(t):
        return map_values(t, lambda values: clip_by_value(values, clip_value_min, clip_value_max, name))
    if isinstance(t, IndexedSlices):
        return _with_values(t, clip_by_value(t.values, clip_value_min, clip_value_max, name))
    t = as_tensor(t)
    clipped = ops.Maximum(ops.Minimum(t, clip_value_max), clip_value_min, name=name or "clip_by_value")
    t.shape.assert_is_compatible_with(clipped.shape)
    return clipped


def clip_by_norm(t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Scales down to an L2 norm of at most `clip_norm`."""
    if isinstance(t, IndexedSlices):
        return _with_values(t, clip_by_norm(t.values, clip_norm, axes, name))
    t = as_tensor(t)
    squares = ops.Sum(t * t, axes_of(t, axes), keep_dims=True)
    positive = squares > 0  # the root's gradient at 0 would be NaN
    norm = ops.SelectV2(positive, ops.Sqrt(ops.SelectV2(positive, squares, 1)), squares)
    scaled = t * clip_norm
    t.shape.assert_is_compatible_with(scaled.shape)
    return ops.RealDiv(scaled, ops.Maximum(norm, clip_norm), name=name)


def global_norm(t_list: TensorLike, name: str | None = None) -> Tensor:
    """The L2 norm of all the elements of several tensors. None is passed over."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` must be a sequence of tensors, not {type(t_list).__name__}.")
    halves = [ops.L2Loss(t.values if isinstance(t, IndexedSlices) else t) for t in t_list if t is not None]
    return ops.Sqrt(ops.Sum(as_tensor(halves), 0) * 2, name=name or "global_norm")


def clip_by_global_norm(
    t_list: TensorLike, clip_norm: TensorLike, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scales tensors by one factor, to a `global_norm` of at most `clip_norm`. Also gives the norm they had."""
    norm = global_norm(t_list) if use_norm is None else as_tensor(use_norm)
    limit = as_tensor(clip_norm, norm.dtype)
    scale = limit * ops.Minimum(1 / norm, 1 / limit) + (norm - norm)  # NaN if the norm is infinite
    return [None if t is None else scalar_mul(scale, t, name) for t in t_list], norm
