"""Products that skip the zeros of their left operand."""

import random
from unittest import mock

import numpy as np
import pytest

from tensorlet.base import settings
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, on_numpy

pytestmark = pytest.mark.skipif("avx2" not in ISAS, reason="only AVX2 code skips zeros")


def skips(compiled):
    return any("without zeros" in kernel for kernel in compiled.kernels)


def exactly(function, arrays):
    return [y.astype(np.float32) for y in on_numpy(function, [x.astype(float) for x in arrays])]


def layer(weights):
    def function(xp, x):
        return [xp.dot(xp.maximum(x, 0), weights.astype(x.dtype))]

    return function


def varied(seed, shape):
    """Values of which none, some, most and all are positive, and then some that are special."""
    x, r = noise(seed, shape), np.random.default_rng(seed)
    yield from (-abs(x), x - 1, x, x + 0.8, abs(x) + 1, np.where(x < 0, np.float32(-0.0), x))
    for base in (x, abs(x)):
        special = base.copy()
        special.flat[r.integers(x.size, size=3)] = np.nan, np.inf, -np.inf
        yield special


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 331, 250), (12, 64, 64), (49, 61, 160), (131, 127, 95), (300, 200, 600), (17, 257, 187), (25, 50, 256)],
)
def test_products_of_any_density(rows, depth, columns):
    function = layer(noise(0, (depth, columns)))
    compiled = Compiled(function, [noise(1, (rows, depth))], "avx2", cache=1 << 19)
    assert skips(compiled)
    for x in varied(rows, (rows, depth)):
        assert_close(compiled([x]), exactly(function, [x]), 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions_with_epilogues(seed):
    r = random.Random(seed)
    window, strides = r.choice([(1, 1), (1, 7), (5, 1), (2, 3)]), r.choice([(1, 1), (2, 2), (1, 2)])
    groups, channels, outputs = r.choice([1, 1, 2]), r.choice([64, 100, 120]), r.choice([64, 93, 128])
    filters, shift = noise(seed, (*window, channels, groups * outputs), 0.1), noise(seed + 1, (groups * outputs,))
    padding, dilations = [(0, 0), *((n // 2, n - 1) for n in window), (0, 0)], (r.randint(1, 2), 1)

    def function(xp, x):
        y = xp.conv(xp.pad(xp.clip(x, 0, 6), padding), filters.astype(x.dtype), strides, dilations)
        return [xp.concat([y * 2, xp.tanh(y + shift)], -1) if seed % 2 else xp.pad(y + shift, padding)]

    shape = 3, 13, 9, groups * channels
    compiled = Compiled(function, [noise(0, shape)], "avx2", 3 if seed > 4 else None, cache=r.choice([None, 1 << 16]))
    assert skips(compiled)
    for x in varied(seed, shape):
        assert_close(compiled([x]), exactly(function, [x]), 4e-6)


@pytest.mark.parametrize("is_hasty", [False, True])
def test_open_rows(is_hasty):
    function = layer(noise(0, (100, 190)))
    compiled = Compiled(function, [noise(1, (7, 100))], "avx2", 7, is_hasty=is_hasty)
    assert skips(compiled)
    for rows in (1, 2, 7, 128, 129, 400):
        for x in varied(rows, (rows, 100)):
            assert_close(compiled([x], [rows]), exactly(function, [x]), 1e-6)


def test_each_matrix_of_a_batch_has_its_own_weights():
    function, x = layer(noise(0, (3, 120, 128))), noise(1, (2, 3, 20, 120))
    compiled = Compiled(function, [x], "avx2")
    assert skips(compiled)
    assert_close(compiled([x]), exactly(function, [x]), 1e-6)


@pytest.mark.parametrize("skip", [(), ("bands",)])
def test_residual_layers_in_bands_and_in_place(skip):
    weights = noise(0, (4, 64, 64), 0.1)

    def function(xp, x):
        for first, second in weights.astype(x.dtype).reshape(2, 2, 64, 64):
            x = xp.maximum(x + xp.dot(xp.maximum(xp.dot(x, first), 0), second), 0)
        return [xp.reduce("sum", x, [1])]

    x = noise(1, (4004, 64))
    with mock.patch.object(settings, "skip", skip):
        compiled = Compiled(function, [x], "avx2", cache=1 << 18)
    assert skips(compiled)
    assert any("bands of" in kernel and "without zeros" in kernel for kernel in compiled.kernels) != bool(skip)
    assert_close(compiled([x]), exactly(function, [x]), 1e-6)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_zero_times_a_weight_that_is_not_finite_is_nan(special):
    weights, x = noise(0, (64, 64)), -abs(noise(1, (20, 64)))
    weights[5, 9] = special
    (y,) = Compiled(layer(weights), [x], "avx2")([x])
    assert np.isnan(y[:, 9]).all()
    assert not np.delete(y, 9, 1).any()


def test_a_row_has_the_same_bits_among_sparse_and_dense_rows():
    x = noise(1, (30, 300))
    compiled = Compiled(layer(noise(0, (300, 128))), [x], "avx2")
    assert skips(compiled)
    sparse, dense = (compiled([np.concatenate([x[:1], rest])])[0][0] for rest in (x[1:] - 1, abs(x[1:])))
    assert sparse.tobytes() == dense.tobytes()


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_long_sum_stays_exact(share):
    x = np.where(np.random.default_rng(0).random((12, 100_000)) < share, np.float32(0.1), np.float32(-1))
    function = layer(np.full((100_000, 64), 0.7, np.float32))
    compiled = Compiled(function, [x], "avx2")
    assert skips(compiled)
    assert_close(compiled([x]), exactly(function, [x]), 1e-6)


def test_it_is_chosen_only_where_zeros_are_likely():
    weights, x = noise(0, (128, 128)), noise(1, (144, 128))

    def chosen(left, skip=()):
        with mock.patch.object(settings, "skip", skip):
            return skips(Compiled(lambda xp, x: [xp.dot(left(xp, x), weights)], [x], "avx2"))

    def pooled(size):
        return lambda xp, x: xp.reduce("max", xp.reshape(xp.maximum(x, 0), (-1, size, 128)), [1])

    assert chosen(lambda xp, x: xp.concat([xp.maximum(x, 0), xp.maximum(-x, 0)], 0))
    assert chosen(pooled(4))
    assert not chosen(pooled(9))
    assert not chosen(lambda xp, x: x)
    assert not chosen(lambda xp, x: xp.maximum(x, 0.1))
    assert not chosen(lambda xp, x: xp.maximum(x, 0), ("zeros",))


@pytest.mark.parametrize(("rows", "varying", "chosen"), [(1, 0, True), (5, 0, False), (20, 0, True), (20, 20, False)])
def test_large_weights_are_left_to_tiles_if_the_rows_may_be_few(rows, varying, chosen):
    compiled = Compiled(layer(noise(0, (1024, 512))), [noise(1, (rows, 1024))], "avx2", varying, cache=1 << 16)
    assert skips(compiled) == chosen
