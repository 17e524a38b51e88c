"""WAV coding, spectrograms and mel-frequency cepstral coefficients."""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.ir.complexes import spectrum_parts
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.sounds import FULL_SCALE, read_head, read_samples
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank, require_shape, scalar_item
from tensorlet.ops.rules import dims, scalar

_FORMAT = struct.Struct("<HHIIHH")
"""Encoding, channels, samples per second, bytes per second, bytes per frame, bits per sample."""


def _wav_chunks(data: bytes) -> dict[bytes, memoryview]:
    """The chunks up to and including the samples."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise invalid(f"not a WAV file: it starts with {data[:12]!r}")
    chunks: dict[bytes, memoryview] = {}
    offset = 12
    while b"data" not in chunks or b"fmt " not in chunks:
        if offset + 8 > len(data):
            raise invalid(f"the WAV file has no {'data' if b'fmt ' in chunks else 'format'} chunk")
        name, size = struct.unpack_from("<4sI", data, offset)
        chunks[name] = memoryview(data)[offset + 8 : offset + 8 + size]
        if len(chunks[name]) < size:
            raise invalid(f"the WAV file is cut short: chunk {name!r} has {len(chunks[name])} of its {size} bytes")
        offset += 8 + size + size % 2
    return chunks


def _wav_shape(c: ShapeContext) -> list[TensorShape]:
    wanted = c.attrs["desired_samples"], c.attrs["desired_channels"]
    return [TensorShape([None if count < 0 else count for count in wanted]), TensorShape([])]


@host_op("DecodeWav", shape=_wav_shape)
def decode_wav(
    context: Context, contents: np.ndarray, *, desired_channels: int, desired_samples: int
) -> tuple[np.ndarray, int]:
    if min(desired_channels, desired_samples) < -1:
        raise invalid(
            f"desired_channels and desired_samples must be at least -1: {desired_channels}, {desired_samples}"
        )
    chunks = _wav_chunks(scalar_item(contents, "contents"))
    if len(chunks[b"fmt "]) < _FORMAT.size:
        raise invalid("the WAV file's format chunk is too short")
    encoding, channels, rate, _, frame, bits = _FORMAT.unpack_from(chunks[b"fmt "])
    if encoding != 1 or bits != 16 or channels < 1 or frame != 2 * channels:
        found = f"encoding {encoding}, {bits} bits, {channels} channels and {frame} bytes a frame"
        raise invalid(f"only 16-bit PCM WAV files (encoding 1) can be read, but this has {found}")
    samples = np.frombuffer(chunks[b"data"], "<i2", len(chunks[b"data"]) // frame * channels).reshape(-1, channels)
    limits.check_shape([max(len(samples), desired_samples, 1), max(channels, desired_channels)], 4)
    if desired_channels != -1:
        samples = samples[:, np.minimum(np.arange(desired_channels), channels - 1)]
    audio = np.zeros((len(samples) if desired_samples == -1 else desired_samples, samples.shape[1]), np.float32)
    audio[: len(samples)] = samples[: len(audio)]
    return audio / FULL_SCALE, rate


@traced("DecodeWav")
def _(xp: Arrays, contents: Array, *, desired_channels: int, desired_samples: int) -> tuple[Array, Array]:
    require_shape(contents, (), "contents")
    if min(desired_channels, desired_samples) < -1:
        raise NotKnown("its attrs are not valid")
    facts, _ = read_head(xp, contents, Result([4], INT64))
    shape = [xp.one_int(facts[axis]) if n == -1 else n for axis, n in enumerate((desired_samples, desired_channels))]
    return read_samples(xp, contents, facts, shape[1], Result(shape, FLOAT32))[0], xp.cast(facts[2], np.int32)


@host_op("EncodeWav", shape=scalar)
def encode_wav(context: Context, audio: np.ndarray, sample_rate: np.ndarray) -> bytes:
    require_rank(audio, 2, "audio")
    rate, channels = scalar_item(sample_rate, "sample_rate"), audio.shape[1]
    if rate < 1 or not 0 < channels < 1 << 15 or 2 * max(rate * channels, audio.size + 22) >= 1 << 32:
        raise invalid(f"a WAV file cannot hold audio of shape {list(audio.shape)} at {rate} samples a second")
    scaled = audio.astype(np.float64) * FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2").tobytes()
    head = struct.pack("<4sI8sI", b"RIFF", 36 + len(samples), b"WAVEfmt ", _FORMAT.size)
    layout = _FORMAT.pack(1, channels, rate, 2 * rate * channels, 2 * channels, 16)
    return head + layout + struct.pack("<4sI", b"data", len(samples)) + samples


def _fft_length(window_size: int, stride: int) -> int:
    if window_size < 2 or stride < 1:
        raise invalid(f"window_size must be at least 2 and stride at least 1, got {window_size} and {stride}")
    return 1 << (window_size - 1).bit_length()


def _spectrogram_shape(c: ShapeContext) -> TensorShape:
    (samples, channels), size, stride = dims(c.shapes[0], 2), c.attrs["window_size"], c.attrs["stride"]
    bins = _fft_length(size, stride) // 2 + 1
    return TensorShape([channels, None if samples is None else max((samples - size) // stride + 1, 0), bins])


@op("AudioSpectrogram", shape=_spectrogram_shape)
def spectrogram(xp: Arrays, audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    """In double precision, like TensorFlow's: the logarithm that usually follows magnifies errors in quiet bins."""
    require_rank(audio, 2)
    length = _fft_length(window_size, stride)
    signals = xp.cast(xp.transpose(audio, (1, 0)), np.float64)[..., None]
    limits.check_shape([length])
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window_size) / window_size)
    real, imaginary = spectrum_parts(xp, xp.windows(signals, [window_size], [stride], [1])[..., 0] * hann, length)
    power = real * real + imaginary * imaginary
    return power if magnitude_squared else xp.sqrt(power)


@lru_cache(maxsize=8)
def _mel_bank(bins: int, rate: int, bands: int, lower: float, upper: float) -> tuple[int, np.ndarray]:
    """The first bin that is used, and the [used bins, bands] weights of triangular filters on the mel scale."""
    if bins < 2 or rate < 1 or bands < 1 or not 0 <= lower < upper:
        raise invalid(f"cannot make {bands} bands from {lower} to {upper} Hz out of {bins} bins at {rate} Hz")
    spacing = 0.5 * rate / (bins - 1)
    first, last = int(1.5 + lower / spacing), int(upper / spacing)
    if last >= bins:
        raise invalid(f"upper_frequency_limit, {upper}, is over half the sample rate, {rate}")
    return first, _triangles(NUMPY, np.arange(first, last + 1) * spacing, bands, lower, upper)


def _triangles(xp: Arrays, hertz: Array, bands: int, lower: float, upper: float) -> Array:
    edges = np.linspace(math.log1p(lower / 700), math.log1p(upper / 700), bands + 2)
    distances = xp.map("abs", xp.log(hertz / 700 + 1)[:, None] - edges[1:-1])
    return xp.maximum(1 - distances / (edges[1] - edges[0]), 0)


def _mel_energies(xp: Any, power: Array, rate: Array, bands: int, lower: float, upper: float) -> Array:
    """A program that cannot wait to learn the rate makes the bank itself, with a row for every bin."""
    bins = int(power.shape[2])
    try:
        first, bank = _mel_bank(bins, int(xp.known(rate)), bands, lower, upper)
        return xp.dot(xp.sqrt(xp.cast(xp.narrow(power, 2, first, len(bank)), np.float64)), bank)
    except NotKnown:
        if not xp.is_whole or bins < 2 or not 0 <= lower < upper:
            raise
    spacing, places = xp.cast(rate, np.float64) * 0.5 / (bins - 1), np.arange(bins, dtype=np.float64)
    first, last = xp.map("floor", 1.5 + lower / spacing), xp.map("floor", upper / spacing)
    xp.check((rate > 0) & (last < bins), lambda: invalid("upper_frequency_limit is over half the sample rate"))
    used = xp.where((first <= places) & (last >= places), xp.cast(power, np.float64), 0)
    return xp.dot(xp.sqrt(used), _triangles(xp, spacing * places, bands, lower, upper))


@op(
    "Mfcc",
    shape=lambda c: TensorShape([*dims(c.shapes[0], 3)[:2], c.attrs["dct_coefficient_count"]]),
    lacks="An upper_frequency_limit over half the sample rate is an error; TensorFlow logs one and gives zeros.",
)
def mfcc(
    xp: Arrays,
    power: Array,
    sample_rate: Array,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    require_rank(power, 3, "spectrogram")
    require_shape(sample_rate, (), "sample_rate")
    bands = filterbank_channel_count
    if not 0 < dct_coefficient_count <= bands:
        raise invalid(f"dct_coefficient_count must be from 1 to {bands}, got {dct_coefficient_count}")
    limits.check_shape([bands, max(int(power.shape[2]), dct_coefficient_count)])
    energies = _mel_energies(xp, power, sample_rate, bands, lower_frequency_limit, upper_frequency_limit)
    angles = np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * (np.pi / bands)
    return xp.dot(xp.log(xp.maximum(energies, 1e-12)), math.sqrt(2 / bands) * np.cos(angles))
