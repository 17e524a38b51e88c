"""Seeded random layer stacks that bands and subsampling apply to, and checks that they do apply."""

import os
import random

import numpy as np
import pytest

from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, check, on_numpy


def layer(r, channels):
    """A random layer on [batch, height, width, channels], and its number of output channels."""
    kind, seed = r.choice(["pointwise", "pointwise", "depthwise", "full", "pool", "norm", "skip"]), r.randrange(1 << 30)
    outputs = r.choice([9, 12, 17, 32]) if kind in ("pointwise", "full") else channels
    size, stride, before = 1 if kind == "pointwise" else r.choice([2, 3, 3, 5]), r.choice([1, 1, 1, 2]), r.randint(0, 2)
    widths = [(0, 0), *[(min(before, size - 1), size - 1 - min(before, size - 1))] * 2, (0, 0)]
    depth = 1 if kind == "depthwise" else channels
    filters, shift = noise(seed, (size, size, depth, outputs), 1 / size / depth**0.5), noise(seed, [outputs])

    def apply(xp, x):
        if kind == "pool":
            return xp.reduce("max", xp.windows(xp.pad(x, widths), [size] * 2, [stride] * 2, [1, 1]), [3, 4])
        if kind == "norm":
            centred = x - xp.reduce("sum", x, [-1], True) / channels
            return centred / xp.sqrt(xp.reduce("sum", centred * centred, [-1], True) + 1)
        y = xp.conv(xp.pad(x, widths), filters, [1 if kind == "skip" else stride] * 2, [1, 1]) + shift
        return x + y if kind == "skip" else xp.clip(y, 0, 6)

    return apply, outputs


@pytest.mark.parametrize("isa", ISAS)
def test_random_stacks_of_layers(isa):
    kernels = []
    for seed in range(max(15, int(os.environ.get("RANDOM_PROGRAMS", "0")) // 4)):
        r = random.Random(seed * len(ISAS) + ISAS.index(isa))
        x = noise(seed, (r.choice([1, 1, 2, 3]), r.choice([16, 24, 30, 37]), r.choice([11, 20, 33]), 5))
        layers, channels = [], 5
        for _ in range(r.randint(2, 5)):
            apply, channels = layer(r, channels)
            layers.append(apply)
        if r.random() < 0.3:
            x.flat[[r.randrange(x.size), r.randrange(x.size)]] = np.nan, np.inf

        def network(xp, x, layers=layers):
            for apply in layers:
                x = apply(xp, x)
            return [x]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tensorlet.compiler.schedule.winograd.choose", lambda *arguments: None)
            patch.setattr("tensorlet.compiler.schedule.bands._MIN_GAIN", r.choice([-10, -10, 10]))
            compiled = Compiled(network, [x], isa, cache=r.choice([1 << 16, 1 << 17]), threads=r.randint(1, 4))
        got, kernels = compiled([x]), kernels + compiled.kernels
        if got is not None or np.isfinite(x).all():  # a widened convolution hands NaN and infinity over to NumPy
            assert_close(got, on_numpy(network, [x]), 1e-4)
    assert sum("bands of" in kernel for kernel in kernels) >= 3


@pytest.mark.parametrize("isa", ISAS)
def test_attention_runs_head_by_head(isa):
    def attention(xp, q, k, v):
        scores = xp.dot(q, xp.moveaxis(k, -1, -2))
        powers = xp.exp(scores - xp.reduce("max", scores, [-1], True))
        return [xp.dot(powers / xp.reduce("sum", powers, [-1], True), v)]

    arrays = [noise(seed, (2, 6, 47, 9)) for seed in range(3)]
    first, *rest = check(attention, arrays, isa, cache=1 << 16).kernels
    assert "bands of" in first
    assert not any(rest)


@pytest.mark.parametrize("isa", ISAS)
def test_transposes_between_channels_first_layers_cancel(isa):
    filters, bias = noise(0, (3, 3, 12, 12), 0.1), noise(1, (12, 1, 1))

    def convolve(xp, x):
        x = xp.transpose(xp.pad(x, [(0, 0), (0, 0), (1, 1), (2, 0)]), (0, 2, 3, 1))
        return xp.transpose(xp.conv(x, filters, (1, 1), (1, 1)), (0, 3, 1, 2))

    def network(xp, x, gate):
        first = xp.maximum(convolve(xp, xp.transpose(x, (0, 3, 1, 2))) + bias, 0)
        return [xp.transpose(xp.concat([convolve(xp, first) * gate + first, -first], 1), (0, 2, 3, 1))]

    kernels = check(network, [noise(2, (2, 7, 9, 12)), noise(3, (2, 12, 1, 1))], isa).kernels
    assert [kernel.split(": ")[1] for kernel in kernels if "product" in kernel] == ["add, max", "mul, add"]


@pytest.mark.parametrize("isa", ISAS)
def test_a_strided_layer_spares_the_layers_before_it(isa):
    first, second, third = noise(0, (3, 3, 4, 12)), noise(1, (1, 1, 12, 20), 0.1), noise(2, (1, 1, 20, 12))

    def network(xp, x, residual):
        y = xp.conv(xp.tanh(xp.conv(x, first, (1, 1), (1, 1))), second, (1, 1), (1, 1))
        return [xp.conv(xp.maximum(y + residual, 0), third, (2, 3), (1, 1))]

    kernels = check(network, [noise(3, (1, 11, 13, 4)), noise(4, (1, 9, 11, 20))], isa).kernels
    assert [kernel.split("x")[0] for kernel in kernels] == ["product 20"] * 3
