"""`tf.signal`: Fourier transforms, windows, frames and mel features."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.array import creation, shaping
from tensorlet.tf_functions.math.numbers import cast, complex, real
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axes_of,
    axis_of,
    extent,
    integers,
    joined,
    known,
    known_rank,
    padded_along,
    product,
    rank_of,
    sizes_around,
    sizes_of,
    swapped_with_last,
)


def fft(input: TensorLike, name: str | None = None) -> Tensor:
    """The Fourier transform of the last axis."""
    return ops.FFT(input, name=name)


def fft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """The Fourier transform of the last two axes."""
    return ops.FFT2D(input, name=name)


def fft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """The Fourier transform of the last three axes."""
    return ops.FFT3D(input, name=name)


def ifft(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return ops.IFFT(input, name=name)


def ifft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft2d`."""
    return ops.IFFT2D(input, name=name)


def ifft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft3d`."""
    return ops.IFFT3D(input, name=name)


def _real_transform(op: str, rank: int, x: TensorLike, lengths: TensorLike, name: str | None) -> Tensor:
    """Pads with zeros to the transform's lengths; the op cuts what is longer."""
    inverse = op.startswith("I")
    x = as_tensor(x, dtype_hint=None if hasattr(x, "dtype") else dtypes.complex64 if inverse else dtypes.float32)
    if x.dtype not in ((dtypes.complex64, dtypes.complex128) if inverse else (dtypes.float32, dtypes.float64)):
        raise ValueError(f"{op} does not take {x.dtype.name}.")
    x.shape.with_rank_at_least(rank)
    sizes = [extent(x, axis) for axis in range(-rank, 0)]
    if lengths is None:
        lengths = [*sizes[:-1], ops.Maximum(2 * (sizes[-1] - 1), 0) if inverse else sizes[-1]]
    else:
        lengths = as_tensor(lengths, dtypes.int32)
        needed = [lengths[i] // 2 + 1 if inverse and i == rank - 1 else lengths[i] for i in range(rank)]
        for axis, need in enumerate(needed, -rank):
            missing = known(ops.Maximum(need - sizes[axis], 0))
            if isinstance(missing, Tensor) or missing:
                x = padded_along(x, axis_of(x, axis), missing)
    if inverse:
        return getattr(ops, op)(x, lengths, Treal=x.dtype.real_dtype, name=name)
    return getattr(ops, op)(x, lengths, Tcomplex=dtypes.complex_of(x.dtype), name=name)


def rfft(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The distinct half of the `fft` of real numbers."""
    return _real_transform("RFFT", 1, input_tensor, fft_length, name)


def rfft2d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The distinct half of the `fft2d` of real numbers."""
    return _real_transform("RFFT2D", 2, input_tensor, fft_length, name)


def rfft3d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The distinct half of the `fft3d` of real numbers."""
    return _real_transform("RFFT3D", 3, input_tensor, fft_length, name)


def irfft(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft`."""
    return _real_transform("IRFFT", 1, input_tensor, fft_length, name)


def irfft2d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft2d`."""
    return _real_transform("IRFFT2D", 2, input_tensor, fft_length, name)


def irfft3d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft3d`."""
    return _real_transform("IRFFT3D", 3, input_tensor, fft_length, name)


def _over_axes(op: str, title: str) -> Callable[..., Tensor]:
    inverse, halved = op.startswith("I"), "R" in op

    def transform(
        input_tensor: TensorLike, fft_length: Any = None, axes: Any = None, norm: Any = None, name: str | None = None
    ) -> Tensor:
        """The transform along `axes`, by default all, cut or padded to `fft_length`. `norm` is as in NumPy."""
        if norm not in (None, "backward", "ortho", "forward"):
            raise ValueError(f"`norm` must be 'backward', 'ortho' or 'forward', not {norm!r}.")
        hint = None if hasattr(input_tensor, "dtype") else dtypes.float32 if op == "RFFT" else dtypes.complex64
        x = as_tensor(input_tensor, dtype_hint=hint)
        axes = integers(list(range(known_rank(x, f"signal.{title}"))) if axes is None else axes, "axes")
        sizes = [extent(x, axis) for axis in axes]
        lengths = [*sizes[:-1], 2 * (sizes[-1] - 1) if op == "IRFFT" else sizes[-1]]
        lengths = lengths if fft_length is None else shaping.unstack(as_indices(fft_length), len(axes))
        steps = [*enumerate(axes)]
        for i, axis in steps if inverse else steps[::-1]:
            order = swapped_with_last(x, axis_of(x, axis))
            x = ops.Transpose(x, order)
            if halved and i == len(axes) - 1:
                x = _real_transform(op, 1, x, [lengths[i]], None)
            else:
                x = (ifft if inverse else fft)(_resized(x, lengths[i]))
            x = ops.Transpose(x, order)
        power = {"ortho": 0.5, "forward": 1.0}.get(norm, 0.0) * (1 if inverse else -1)
        return ops.Mul(x, cast(cast(math.prod(lengths), x.dtype.real_dtype) ** power, x.dtype), name=name)

    transform.__name__ = transform.__qualname__ = title
    return transform


fftnd, ifftnd = _over_axes("FFT", "fftnd"), _over_axes("IFFT", "ifftnd")
rfftnd, irfftnd = _over_axes("RFFT", "rfftnd"), _over_axes("IRFFT", "irfftnd")


def _shift(x: TensorLike, axes: TensorLike, sign: int, name: str | None) -> Tensor:
    x = as_tensor(x)
    axes = ops.Reshape(as_indices(axes_of(x, axes)), [-1]) % rank_of(x)
    return ops.Roll(x, sign * (ops.GatherV2(ops.Shape(x), axes, 0) // 2), axes, name=name)


def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle."""
    return _shift(x, axes, 1, name)


def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1, name)


def _raised_cosine(
    length: TensorLike, periodic: TensorLike, dtype: DTypeLike, level: float, name: str | None
) -> Tensor:
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"`dtype` must be a float type, not {dtype}.")
    length = as_tensor(length, dtypes.int32)
    period = ops.Maximum(length + cast(periodic, dtypes.int32) * (1 - length % 2) - 1, 1)
    angles = 2 * math.pi * cast(ops.Range(0, length, 1), dtype) / cast(period, dtype)
    return ops.SelectV2(ops.Equal(length, 1), 1, level - (1 - level) * ops.Cos(angles), name=name)


def hann_window(
    window_length: TensorLike, periodic: bool = True, dtype: DTypeLike = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that reaches zero."""
    return _raised_cosine(window_length, periodic, dtype, 0.5, name)


def hamming_window(
    window_length: TensorLike, periodic: bool = True, dtype: DTypeLike = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that ends at 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54, name)


def kaiser_window(
    window_length: TensorLike, beta: TensorLike = 12.0, dtype: DTypeLike = dtypes.float32, name: str | None = None
) -> Tensor:
    """A window made of a Bessel function. It narrows as `beta` grows."""
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"`dtype` must be a float type, not {dtype}.")
    length, beta = as_tensor(window_length, dtypes.int32), ops.Abs(cast(beta, dtype))
    places = ops.DivNoNan(cast(2 * ops.Range(0, length, 1) - (length - 1), dtype), cast(length - 1, dtype))
    heights = beta * ops.Sqrt(ops.Relu(1 - places * places))
    return ops.Mul(ops.BesselI0e(heights) / ops.BesselI0e(beta), ops.Exp(heights - beta), name=name)


def kaiser_bessel_derived_window(
    window_length: TensorLike, beta: TensorLike = 12.0, dtype: DTypeLike = dtypes.float32, name: str | None = None
) -> Tensor:
    """A window for `mdct`, whose halves are the roots of the running sums of a `kaiser_window`."""
    sums = ops.Cumsum(kaiser_window(as_tensor(window_length, dtypes.int32) // 2 + 1, beta, dtype), 0)
    half = ops.Sqrt(sums[:-1] / sums[-1])
    return ops.ConcatV2([half, half[::-1]], 0, name=name)


def vorbis_window(window_length: TensorLike, dtype: DTypeLike = dtypes.float32, name: str | None = None) -> Tensor:
    """A window for `mdct`: the sine of a squared sine."""
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"`dtype` must be a float type, not {dtype}.")
    length = as_tensor(window_length, dtypes.int32)
    places = (cast(ops.Range(0, length, 1), dtype) + 0.5) / cast(length, dtype)
    return ops.Sin(math.pi / 2 * ops.Square(ops.Sin(math.pi * places)), name=name)


def frame(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: TensorLike = -1,
    name: str | None = None,
) -> Tensor:
    """Replaces an axis by two: frames that start `frame_step` apart, and their `frame_length` samples."""
    x = as_tensor(signal)
    x.shape.with_rank_at_least(1)
    for scalar in frame_length, frame_step, axis, *[pad_value] * pad_end:
        as_tensor(scalar).shape.assert_has_rank(0)
    axis = axis_of(x, axis)
    size = sizes_around(x, axis)[1]
    if pad_end:
        count = -(-size // frame_step)
        x = padded_along(x, axis, ops.Maximum(frame_length + frame_step * (count - 1) - size, 0), pad_value)
    else:
        count = ops.Maximum(1 + (size - frame_length) // frame_step, 0)
    return ops.GatherV2(
        x, ops.Range(0, count, 1)[:, None] * frame_step + ops.Range(0, frame_length, 1), axis, name=name
    )


def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> Tensor:
    """Adds up the frames in the last two axes, `frame_step` apart."""
    x, step = as_tensor(signal), as_tensor(frame_step)
    x.shape.with_rank_at_least(2)
    if not step.dtype.is_integer or step.shape.rank:
        raise ValueError(f"`frame_step` must be an integer, not {frame_step!r}.")
    sizes, step = sizes_of(x), known(cast(step, dtypes.int32))
    outer, count, length = sizes[:-2], sizes[-2], sizes[-1]
    places = ops.Range(0, count, 1)[:, None] * step + ops.Range(0, length, 1)
    columns = ops.Transpose(ops.Reshape(x, [product(outer), count, length]), [1, 2, 0])
    total = ops.UnsortedSegmentSum(columns, places, size := length + step * (count - 1))
    return ops.Reshape(ops.Transpose(total, [1, 0]), joined(outer, [size]), name=name)


def _fft_length(given: TensorLike, frame_length: TensorLike) -> Any:
    """By default, the least power of two that holds a frame."""
    if given is not None:
        return given
    if isinstance(length := known(frame_length), int):
        return 1 << (length - 1).bit_length()
    powers = np.array([1 << bits for bits in range(31)], np.int32)
    return ops.Min(ops.SelectV2(length <= powers, powers, powers[-1]), 0)


def stft(
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The `rfft` of each windowed frame."""
    frames = frame(signals, frame_length, frame_step, pad_end)
    if window_fn is not None:
        frames *= window_fn(frame_length, dtype=frames.dtype)
    return rfft(frames, [_fft_length(fft_length, frame_length)], name)


def inverse_stft(
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    """Adds up the windowed `irfft` of each frame. With `inverse_stft_window_fn` it undoes `stft`."""
    frames = _resized(irfft(stfts, [_fft_length(fft_length, frame_length)]), frame_length)
    if window_fn is not None:
        frames *= window_fn(frame_length, dtype=frames.dtype)
    return overlap_and_add(frames, frame_step, name)


def inverse_stft_window_fn(
    frame_step: TensorLike, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The `window_fn` with which `inverse_stft` undoes `stft`."""

    def window(frame_length: TensorLike, dtype: DTypeLike) -> Tensor:
        forward, phases = forward_window_fn(frame_length, dtype=dtype), ops.Range(0, frame_length, 1) % frame_step
        return ops.DivNoNan(
            forward, ops.GatherV2(ops.UnsortedSegmentSum(forward * forward, phases, frame_step), phases, 0)
        )

    return window


def _resized(x: Tensor, length: TensorLike) -> Tensor:
    """Cuts the last axis, or pads it with zeros."""
    x = x[..., :length]
    x = padded_along(x, axis_of(x, -1), length - extent(x, -1))
    if isinstance(size := known(length), int):
        x.set_shape(x.shape[:-1].concatenate([size]))
    return x


def dct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: TensorLike = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The discrete cosine transform of type 1 to 4 of the last axis. `norm` may be "ortho"."""
    if axis != -1:
        raise NotImplementedError(f"`axis` must be -1, not {axis}.")
    empty = n is not None and isinstance(known(n), int) and known(n) < 1
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or (type == 1 and norm) or empty:
        raise ValueError(f"There is no DCT of type {type} with norm={norm!r} and n={n}.")
    x = as_tensor(input) if n is None else _resized(as_tensor(input), n)
    size = extent(x, -1)
    if type == 1:
        if x.shape[-1] in (0, 1):
            raise ValueError(f"A DCT of type 1 needs two samples or more, not the shape {x.shape}.")
        return real(rfft(ops.ConcatV2([x, x[..., -2:0:-1]], -1)), name)
    if type == 4:
        doubled = dct(x, 2, 2 * size)[..., 1::2]
        return ops.Mul(doubled, ops.Rsqrt(2 * cast(size, x.dtype)) if norm else 1, name=name)
    count, index = cast(size, x.dtype), cast(ops.Range(0, size, 1), x.dtype)
    scale = ops.Rsqrt(ops.SelectV2(ops.Equal(index, 0), 4 * count, 2 * count)) if norm else 1
    turn = ops.Exp(complex(ops.ZerosLike(index), index * (math.pi / 2) / count))
    if type == 2:
        return ops.Mul(2 * real(rfft(x, [2 * size])[..., :size] / turn), scale, name=name)
    weighted = x * ops.Rsqrt(ops.SelectV2(ops.Equal(index, 0), count, 2 * count)) if norm else x
    return ops.Mul(irfft(cast(weighted, turn.dtype) * turn, [2 * size])[..., :size], 2 * count, name=name)


def idct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: TensorLike = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `dct`, up to a factor unless `norm` is "ortho"."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)


def _mdct_window(window_fn: Any, length: TensorLike, dtype: DTypeLike) -> Any:
    return math.sqrt(0.5) if window_fn is None else window_fn(length, dtype=dtype)


def mdct(
    signals: TensorLike,
    frame_length: TensorLike,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform: that of type 4 of windowed frames, which overlap by half and are folded."""
    length = known(frame_length)
    if isinstance(length, int) and length % 4:
        raise ValueError(f"`frame_length` must be a multiple of 4, not {length}.")
    frames = frame(signals, length, length // 2, pad_end)
    a, b, c, d = shaping.split(frames * _mdct_window(window_fn, length, frames.dtype), 4, -1)
    return dct(ops.ConcatV2([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm, name=name)


def inverse_mdct(
    mdcts: TensorLike, window_fn: Any = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undoes `mdct`, but for the first and last half of a frame."""
    x = as_tensor(mdcts)
    x.shape.with_rank_at_least(2)
    half = extent(x, -1)
    a, b = shaping.split(dct(x, 4, norm=norm) * (1 if norm else 0.5 / cast(half, x.dtype)), 2, -1)
    frames = ops.ConcatV2([b, -b[..., ::-1], -a[..., ::-1], -a], -1)
    return overlap_and_add(frames * _mdct_window(window_fn, 2 * half, x.dtype), half, name)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: TensorLike, name: str | None = None) -> Tensor:
    """The cepstral coefficients, scaled as HTK scales them."""
    x = as_tensor(log_mel_spectrograms)
    if x.shape[-1] == 0:
        raise ValueError(f"There must be one mel bin or more, but the shape is {x.shape}.")
    return ops.Mul(dct(x), ops.Rsqrt(2 * cast(extent(x, -1), x.dtype)), name=name)


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: TensorLike = 125.0,
    upper_edge_hertz: TensorLike = 3800.0,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The matrix of triangular filters that turns a spectrogram's bins into mel bins."""
    nyquist = math.inf if isinstance(sample_rate, AnyTensor) else sample_rate / 2
    if num_mel_bins <= 0 or not 0 <= lower_edge_hertz < upper_edge_hertz <= nyquist:
        raise ValueError("`num_mel_bins` must be positive, and the edges must rise between 0 and half the sample rate.")

    def mel(hertz: TensorLike) -> Tensor:
        return 1127.0 * ops.Log(1.0 + as_tensor(hertz, dtype) / 700.0)

    bins = mel(creation.linspace(0, cast(sample_rate, dtype) / 2, num_spectrogram_bins)[1:, None])
    edges = creation.linspace(mel(lower_edge_hertz), mel(upper_edge_hertz), num_mel_bins + 2)
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    weights = ops.Maximum(ops.Minimum((bins - low) / (middle - low), (high - bins) / (high - middle)), 0)
    return ops.Pad(weights, [[1, 0], [0, 0]], name=name)
