"""Floats that are whole multiples of a step are multiplied as integers, and nothing else is."""

import numpy as np
import pytest

from tensorlet.compiler import machine
from tensorlet.compiler.passes.levels import levels_of
from tensorlet.ops.math import fake_quantization, uniform
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, check

HOST = machine.current()
needs_integer_products = pytest.mark.skipif(not HOST.is_x86, reason="other processors need dot products")


def on_a_grid(seed, shape, low, high, steps):
    rng = np.random.default_rng(seed)
    return np.float32(rng.integers(low, high + 1, shape)) * rng.uniform(0.001, 0.1, steps).astype(np.float32)


def faked(xp, x, bits=8):
    return fake_quantization.fixed(xp, x, min=-1.3, max=2.0, num_bits=bits, narrow_range=False)


def symmetric(xp, x):
    ends = np.float32(-2), np.float32(2)
    return fake_quantization.quantize_and_dequantize(xp, x, *ends, signed_input=True, range_given=True, num_bits=8)


def dequantised(xp, x):
    whole = xp.cast(xp.clip(x * 50, -128, 127), np.int8)
    return uniform.dequantize(xp, whole, np.float32(0.03), np.int32(-7), quantization_axis=-1)


def convolved(xp, x, weights):
    return xp.conv(xp.pad(x, [(0, 0), (1, 0), (1, 1), (0, 0)]), weights, (2, 1), (1, 1))


def pooled(xp, x, weights):
    largest = xp.reduce("max", xp.reshape(x, (x.shape[0], 3, 2, 200)), [2])
    return xp.dot(xp.reshape(largest, (-1, 200)), weights.reshape(-1, weights.shape[-1])[:200])


def uses_integers(compiled):
    return any("product" in kernel and "int" in kernel for kernel in compiled.kernels)


@pytest.mark.parametrize("seed", range(40))
def test_levels_are_found_whatever_their_range(seed):
    rng = np.random.default_rng(seed)
    low, high, depth = -int(rng.integers(256)), int(rng.integers(1, 256)), int(rng.choice([1, 9, 100]))
    matrix = on_a_grid(seed, (depth, 7), low, high, 7 if seed % 2 else ())
    matrix[: depth // 2, 3], matrix[:, seed % 7] = 0, 0
    whole, steps = levels_of(matrix, 255)
    np.testing.assert_allclose(whole * steps, matrix, rtol=2**-21, atol=0)
    if depth == 100:
        matrix[-1, (seed + 1) % 7] = np.abs(matrix[:, (seed + 1) % 7]).max() * 0.3141593
        assert levels_of(matrix, 255) is None


@needs_integer_products
@pytest.mark.parametrize("layer", [convolved, pooled])
@pytest.mark.parametrize(("quantised", "ends"), [(faked, (-127, 127)), (symmetric, (-20, 235)), (dequantised, (-8, 7))])
def test_quantisation_aware_layers_multiply_integers(quantised, ends, layer):
    weights, x = on_a_grid(0, (2, 3, 40, 24), *ends, 24), noise(1, (11, 6, 5, 40)) * 2
    compiled = check(lambda xp, x: [layer(xp, quantised(xp, x), weights)], [x], ISAS[0], 2e-6, varying=11)
    assert uses_integers(compiled)


@needs_integer_products
def test_nan_is_left_to_numpy():
    weights, x = on_a_grid(0, (64, 16), -127, 127, ()), noise(1, (3, 64))
    x[0, :2] = np.inf, -np.inf
    compiled = check(lambda xp, x: [xp.dot(faked(xp, x), weights)], [x], ISAS[0])
    x[1, 5] = np.nan
    assert uses_integers(compiled) and compiled([x]) is None


def test_other_floats_stay_floats():
    weights, x = on_a_grid(0, (64, 16), -127, 127, ()), noise(1, (3, 64))
    for function in (
        lambda xp, x: [xp.dot(faked(xp, x), noise(2, (64, 16)))],
        lambda xp, x: [xp.dot(faked(xp, x, 12), weights)],
        lambda xp, x: [xp.dot(xp.floor(x * 9) * 0.3, weights)],
        lambda xp, x: [xp.dot(xp.pad(faked(xp, x[:, 1:]), [(0, 0), (1, 0)], 0.123), weights)],
    ):
        assert not uses_integers(Compiled(function, [x]))


@pytest.mark.parametrize("group", [32, 128, 384])
def test_groups_of_weights_stay_narrow_for_a_few_rows(group):
    weights = on_a_grid(0, (384 // group, group, 70), -15, 9, (384 // group, 1, 70)).reshape(384, 70)
    for x, is_narrow in (noise(1, (2, 1, 384)), True), (noise(1, (20, 384)), False):
        assert uses_integers(check(lambda xp, x: [xp.dot(x, weights)], [x], ISAS[0], cache=1 << 14)) == is_narrow
