"""Sums, products, scans and convolutions stay within the bounds that the manual states, on any data."""

import random
from functools import partial
from unittest import mock

import numpy as np
import pytest

from tensorlet.compiler.schedule import winograd
from tests.compiler.support import ISAS, Compiled, on_numpy

EPSILON = np.finfo(np.float32).eps
BOUND = 64
KINDS = ["equal", "offset", "masked", "outlier", "noise"]


def sample(kind, seed, shape):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape, np.float32)
    if kind == "equal":
        x[...] = rng.random()
    elif kind == "offset":
        x += 100
    elif kind == "masked":  # whole stretches are zero
        for axis in range(min(x.ndim, 3)):
            start = rng.integers(shape[axis])
            np.moveaxis(x, axis, 0)[start : start + shape[axis] // 3] = 0
    elif kind == "outlier":
        x.flat[rng.integers(x.size, size=6)] = rng.choice([30, 300, 3e3, -1e6, 1e9, 1e20], 6)
    return x


def exactly(function, arrays):
    return on_numpy(function, [x.astype(np.float64) for x in arrays])[0]


def long_sums(r):
    """A function that is linear in each operand, and their shapes for a length."""
    few, strided = r.choice([1, 3, 16, 21]), (1, 1)
    return [
        (lambda xp, x: [xp.reduce("sum", x)], lambda n: [(n,)]),
        (lambda xp, x: [xp.reduce("sum", x, [0])], lambda n: [(n, few)]),
        (lambda xp, x: [xp.reduce("sum", x, [0, 2])], lambda n: [(n, 2, few)]),
        (lambda xp, x: [xp.reduce("sum", x[:, :, 1:], [1, 2])], lambda n: [(2, 3, n)]),
        (lambda xp, x: [xp.scan("sum", x, 0)], lambda n: [(n, few)]),
        (lambda xp, a, b: [xp.dot(a, b)], lambda n: [(few, n), (n, 17)]),
        (lambda xp, a, b: [xp.dot(a, b)], lambda n: [(few, n), (n, 1)]),
        (lambda xp, a, b: [xp.dot(xp.transpose(a, (1, 0)), b)], lambda n: [(n, 7), (n, 16)]),
        (lambda xp, a, b: [xp.dot(xp.broadcast(a, (4, b.shape[0])), b)], lambda n: [(4, 1), (n, 16)]),
        (lambda xp, x, w: [xp.conv(x, w, strided, strided)], lambda n: [(1, 4, 4, n), (3, 3, n, 2)]),
    ]


def assert_bounded(run, function, shapes, seed):
    for kind in KINDS:
        arrays = [sample(kind if n == 0 or kind == "equal" else "offset", seed + n, s) for n, s in enumerate(shapes)]
        error, scale = abs(run(arrays)[0] - exactly(function, arrays)), exactly(function, map(abs, arrays))
        assert (error <= BOUND * EPSILON * scale).all(), (kind, np.nanmax(error / scale) / EPSILON)


@pytest.mark.parametrize("mode", ["numpy", *ISAS, "open length"])
@pytest.mark.parametrize("number", range(10))
def test_a_sum_is_as_exact_at_any_length(number, mode):
    r = random.Random(f"{number} {mode}")
    function, shapes = long_sums(r)[number]
    lengths = [r.randrange(130, 1200), r.choice([1 << 17, 100_003, 120_000])]
    is_open = mode == "open length"
    if is_open:
        compiled = Compiled(function, [np.empty(s, np.float32) for s in shapes(999)], varying=999)
    for length in lengths + [5, 256, 257] * is_open:
        if mode in ISAS:
            compiled = Compiled(function, [np.empty(s, np.float32) for s in shapes(length)], mode)
        assert not is_open or compiled.symbols.hold([length])
        run = partial(on_numpy, function) if mode == "numpy" else partial(compiled, symbols=[length])
        assert_bounded(run, function, shapes(length), r.randrange(1 << 30))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compensation_keeps_infinities(dtype):
    x = np.ones((70_001, 5), dtype)
    x[3, :4], x[40_000, :4] = [np.inf, np.inf, np.nan, np.finfo(dtype).max], [1, -np.inf, 1, np.finfo(dtype).max]

    def function(xp, x):
        return [xp.reduce("sum", x, [0]), xp.dot(xp.full((2, len(ones)), 1, dtype), x)[0]]

    ones = x[:, 4]
    for got in Compiled(function, [x])([x]):
        np.testing.assert_array_equal(got, [np.inf, np.nan, np.nan, np.inf, len(x)])


def test_threads_share_a_sum_and_give_equal_bits():
    x = sample("offset", 0, (1 << 20,))
    found = [Compiled(lambda xp, x: [xp.reduce("sum", x)], [x], threads=count) for count in (1, 2, 7)]
    assert len({compiled([x])[0].tobytes() for compiled in found}) == 1
    assert found[1].program.rows[0].tasks > 1


def convolve(xp, x, filters):
    return [xp.conv(xp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), filters, (1, 1), (1, 1))]


def by_winograd(size, isa, x, filters, fixed):
    """Gives a function of the input, and whether it uses the algorithm."""
    given = [] if fixed else [filters]
    with mock.patch.object(winograd, "choose", return_value=winograd.Choice(size, (3, 1), 6, 2)):
        compiled = Compiled(lambda xp, x, w=filters: convolve(xp, x, w), [x, *given], isa)
    return lambda x: compiled([x, *given])[0], any(kernel.startswith("Winograd") for kernel in compiled.kernels)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("size", "fixed"), [(2, True), (3, False), (4, True), (4, False)])
def test_the_error_of_a_convolution_is_bounded_by_its_window(size, fixed, isa):
    shape, filters = (2, 15, 14, 19), sample("noise", size, (3, 3, 19, 37 if fixed else 32)) / 13
    units = np.ones(19, np.float32)
    units[0] = 1e7  # a channel in other units must not hide an outlier in the rest
    filters /= units[:, None]
    run, is_used = by_winograd(size, isa, np.empty(shape, np.float32), filters, fixed)
    assert is_used
    largest = np.broadcast_to(abs(filters).max((0, 1, 3))[:, None], (3, 3, 19, 1))
    for seed in range(40):
        x = sample(KINDS[seed % 5], seed, shape) * units * np.float32([1, 1e-25, 1e9, 1e-12][seed % 4])
        if seed >= 30:  # strength that varies from place to place
            x *= np.exp(sample("noise", seed, (*shape[:3], 1)) * (seed - 29) / 2)
        error, scale = abs(run(x) - exactly(convolve, [x, filters])), exactly(convolve, [abs(x), largest])
        assert (error <= BOUND * EPSILON * scale).all(), (seed, np.nanmax(error / scale) / EPSILON)


@pytest.mark.parametrize("fixed", [True, False])
def test_filters_of_small_integers_are_exact(fixed):
    rng = np.random.default_rng(0)
    x, filters = rng.integers(1, 9, (1, 12, 12, 16)).astype(np.float32), sample("noise", 0, (3, 3, 16, 16))
    filters[..., 5] = rng.integers(-4, 5, (3, 3, 16)) / 4
    run, is_used = by_winograd(4, ISAS[0], x, filters, fixed)
    assert is_used != fixed
    np.testing.assert_array_equal(run(x)[..., 5], exactly(convolve, [x, filters])[..., 5])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("size", [2, 3, 4])
def test_sparse_and_spoilt_images_are_right_without_direct_sums(size, isa):
    rng, filters = np.random.default_rng(size), sample("noise", 0, (3, 3, 19, 24))
    x = sample("noise", 1, (3, 14, 15, 19)) * (rng.random((3, 14, 15, 1)) < 0.06)
    x[2, ..., 4] = np.nan
    want = exactly(convolve, [x, filters])
    with mock.patch.object(winograd, "choose", return_value=winograd.Choice(size, (3, 1), 6, 2)):
        compiled = Compiled(lambda xp, x: convolve(xp, x, filters), [x], isa)
    (for_direct_sums,) = (array for array in compiled.program.constants if array.shape == filters.shape)
    for_direct_sums[...] = 1e9
    (got,) = compiled([x])
    np.testing.assert_allclose(got, want, atol=1e-4)
    assert (want == 0).any() and ((got == 0) == (want == 0)).all()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("taps", "stride"), [(256, 2), (101, 1), (700, 3)])
def test_a_long_filter_is_as_exact_as_a_sum_in_lanes(taps, stride, isa):
    """That is how TensorFlow sums it, where it does not use oneDNN."""
    weights = (np.sinc((np.arange(taps) - taps / 2) / 2) * np.hanning(taps)).astype(np.float32)
    x = sample("noise", taps, (1, 1, 6000, 1))

    def function(xp, x):
        return [xp.conv(x, weights.reshape(1, taps, 1, 1).astype(x.dtype), (1, stride), (1, 1))]

    terms = np.lib.stride_tricks.sliding_window_view(x.ravel(), taps)[::stride] * weights
    in_lanes = sum(terms[:, lane::8].cumsum(1)[:, -1] for lane in range(8))
    exact = exactly(function, [x]).ravel()
    assert (Compiled(function, [x], isa)([x])[0].ravel() - exact).std() < 1.2 * (in_lanes - exact).std()
