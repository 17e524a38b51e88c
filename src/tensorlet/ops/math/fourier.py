"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_ints, sizes_of
from tensorlet.ops.calculus import converted, element_count, extent_at, ints, joined, placed, relay, shape_vector


def _names(*kinds: str) -> list[str]:
    return [kind + suffix for kind in kinds for suffix in ("", "2D", "3D")]


def _rank(op_name: str) -> int:
    return int(op_name[-2]) if op_name.endswith("D") else 1


def _transformed_extents(x: Array, op_name: str) -> Sequence[Any]:
    if x.ndim < _rank(op_name):
        raise invalid(f"Input must have rank of at least {_rank(op_name)}, got shape {list(x.shape)}")
    return x.shape[-_rank(op_name) :]


def _spectrum(lengths: Sequence[Any]) -> list[Any]:
    """The extents of a real signal's transform, which leaves out the half that mirrors the other."""
    return [*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] != 0 else 0]


@op(*_names("FFT", "IFFT", "BatchFFT", "BatchIFFT"), shape=lambda c: c.shapes[0].with_rank_at_least(_rank(c.op)))
def complex_transform(xp: Arrays, x: Array, *, op_name: str) -> Array:
    lengths = _transformed_extents(x, op_name)
    return x if x.size == 0 else xp.fft("ifft" if "IFFT" in op_name else "fft", x, lengths)


def _opposite(op_name: str) -> str:
    return op_name[1:] if op_name.startswith("I") else "I" + op_name


def _points(op: Applied, signal: Tensor) -> Tensor:
    """How many elements one transform has, in the type of `signal`."""
    return converted(as_tensor(element_count(shape_vector(signal)[-_rank(op.type) :])), signal.dtype)


@gradient(*_names("FFT", "IFFT"))
def _complex_transform_gradient(op: Applied, g: Tensor) -> Gradients:
    back = relay(op, _opposite(op.type), g)
    return back / _points(op, g) if op.type.startswith("I") else back * _points(op, g)


def _real_shape(c: ShapeContext) -> TensorShape:
    rank, lengths = _rank(c.op), constant_ints(c, 1)
    batch = c.shapes[0].with_rank_at_least(rank)[:-rank]
    if lengths is None or len(lengths) != rank:
        return batch.concatenate([None] * rank)
    return batch.concatenate(lengths if c.op.startswith("I") else _spectrum(lengths))


@op(*_names("RFFT", "IRFFT"), shape=_real_shape)
def real_transform(xp: Arrays, x: Array, fft_length: Array, *, op_name: str, Treal: DType, Tcomplex: DType) -> Array:
    """The input is cropped to what `fft_length` needs, but never padded."""
    extents, lengths = _transformed_extents(x, op_name), sizes_of(xp, fft_length, "fft_length")
    if len(lengths) != len(extents):
        raise invalid(f"fft_length must have {len(extents)} element(s), got {lengths}")
    inverse = op_name.startswith("I")
    needed, produced = (_spectrum(lengths), lengths) if inverse else (lengths, _spectrum(lengths))
    if any(extent != 0 and extent < least for extent, least in zip(extents, needed)):
        raise invalid(f"fft_length {lengths} needs an input that ends in at least {needed}, got {list(x.shape)}")
    if x.size == 0 or any(length == 0 for length in lengths):
        return xp.zeros((*x.shape[: -len(lengths)], *produced), (Treal if inverse else Tcomplex).storage)
    return xp.fft("irfft" if inverse else "rfft", x, lengths)


@gradient("RFFT", "RFFT2D")
def _real_transform_gradient(op: Applied, g: Tensor) -> Gradients:
    x, lengths = op.inputs
    whole = placed(g, joined(shape_vector(g)[: -_rank(op.type)], ints(lengths)))
    signal = ops.Real(relay(op, "I" + op.type[1:], whole), Tout=x.dtype)
    return placed(signal * _points(op, signal), shape_vector(x))


@gradient("IRFFT", "IRFFT2D")
def _inverse_real_transform_gradient(op: Applied, g: Tensor) -> Gradients:
    """A frequency counts twice unless it is its own mirror image."""
    x, lengths = op.inputs
    spectrum = relay(op, _opposite(op.type), g / _points(op, g), lengths, Tcomplex=x.dtype)
    own_mirror = ops.Equal(ops.Range(0, extent_at(spectrum, -1), 1) * 2 % extent_at(g, -1), 0)
    return placed(ops.SelectV2(own_mirror, spectrum, spectrum * 2), shape_vector(x))
