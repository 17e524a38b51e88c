"""The paths that only large or peculiar products and convolutions take."""

import random
from unittest import mock

import numpy as np
import pytest

from tensorlet.compiler.ir.extents import now
from tensorlet.compiler.llvm import windows
from tensorlet.compiler.schedule import winograd
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, check, on_numpy

pytestmark = pytest.mark.parametrize("isa", ISAS)


def block(filters, seed):
    """A padded convolution with batch norm, a residual and an activation, written into a concatenation."""
    scale, shift = noise(seed, filters.shape[-1:]), noise(seed + 1, filters.shape[-1:])

    def function(xp, x, residual):
        y = xp.conv(xp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), filters, (1, 1), (1, 1))
        return [xp.concat([x, xp.maximum((y + shift) * scale + residual, 0)], -1)]

    return function


@pytest.mark.parametrize("seed", range(6))
def test_winograd_in_every_form(seed, isa):
    r = random.Random(seed * 7 + ISAS.index(isa))
    channels, outputs, rows = r.choice([16, 19, 48]), r.choice([16, 37, 64]), r.randint(2, 5)
    choice = winograd.Choice(2 + seed % 3, (rows, r.randint(1, 2)), rows * r.randint(1, 3), r.randint(1, 3))
    function = block(noise(seed, (3, 3, channels, outputs), 0.1), seed)

    def inputs(height):
        return [noise(n, (2, height, 6 + seed, depth)) for n, depth in enumerate((channels, outputs))]

    with mock.patch.object(winograd, "choose", return_value=choice):
        compiled = Compiled(function, inputs(13), isa, 13 if seed > 2 else None)
    assert any(kernel.startswith("Winograd") for kernel in compiled.kernels)
    for height in (13, 4, 8) if seed > 2 else (13,):
        assert_close(compiled(inputs(height), [height]), on_numpy(function, inputs(height)))
    for special in (np.nan, np.inf):
        arrays = inputs(13)
        arrays[0][1, r.randrange(13), r.randrange(6), r.randrange(channels)] = special
        assert_close(compiled(arrays), on_numpy(function, arrays))


def test_winograd_is_nearly_as_exact_as_a_direct_sum(isa):
    filters, x = noise(0, (3, 3, 64, 64), 1 / 24), np.maximum(noise(1, (1, 30, 30, 64)), 0)
    compiled = Compiled(lambda xp, x: [xp.conv(x, filters, (1, 1), (1, 1))], [x], isa, cache=1 << 20)
    (exact,) = on_numpy(lambda xp, x: [xp.conv(x, filters.astype(float), (1, 1), (1, 1))], [x.astype(float)])
    assert compiled.kernels[0].startswith("Winograd")
    assert np.abs(compiled([x])[0] - exact).max() < 3e-6 * np.abs(exact).max()


@pytest.mark.parametrize(("outputs", "taps", "stride"), [(1, 41, 2), (2, 9, 1), (1, 3, 1), (3, 5, 1)])
def test_narrow_convolutions(outputs, taps, stride, isa):
    filters = noise(0, (2, taps, 3, outputs), 0.2)

    def function(xp, x):
        return [xp.conv(x, filters, (1, stride), (1, 1))]

    compiled = Compiled(function, [noise(1, (1, 4, 401, 3))], isa, 401)
    for width in (401, 402, 77):
        x = noise(width, (1, 4, width, 3))
        assert compiled.symbols.hold([width])
        assert_close(compiled([x], [width]), on_numpy(function, [x]))
    for x[0, 1, 50, 0] in (np.inf, np.nan):
        assert_close(compiled([x], [77]), on_numpy(function, [x]))


@pytest.mark.parametrize("shape", [(45, 600, 70), (1, 1024, 300), (300, 96, 33), (29, 1031, 50)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_blocked_for_a_small_cache(shape, dtype, isa):
    rows, depth, columns = shape
    weights, bias = noise(0, (depth, columns), 0.05).astype(dtype), noise(1, [columns]).astype(dtype)
    x = noise(2, (rows, depth)).astype(dtype)
    check(lambda xp, x: [xp.tanh(xp.dot(x, weights) + bias)], [x], isa, cache=1 << 16)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_operand_that_is_not_constant_is_packed(transposed, isa):
    def function(xp, a, b):
        return [xp.dot(a, xp.moveaxis(b, -1, -2) if transposed else b)]

    arrays = [noise(0, (2, 131, 45)), noise(1, (2, 960, 45) if transposed else (2, 45, 960))]
    assert len(check(function, arrays, isa, cache=1 << 16).kernels) == 2


@pytest.mark.parametrize("columns", [7, 64, 70])
@pytest.mark.parametrize("varying", [None, 53])
def test_a_residual_is_overwritten_and_added_once(columns, varying, isa):
    weights = noise(0, (5, columns))

    def function(xp, x):
        first = xp.dot(x, weights)
        return [xp.reduce("sum", xp.dot(first + xp.dot(-x, weights * 2), weights.T), [0])]

    compiled = Compiled(function, [noise(1, (53, 5))], isa, varying, cache=1 << 24)
    assert sum(now(size) == 4 * 53 * columns for size in compiled.program.sizes) == 1
    for rows in (53, 2, 14) if varying else (53,):
        assert_close(compiled([noise(1, (rows, 5))], [rows]), on_numpy(function, [noise(1, (rows, 5))]))


def test_batch_norm_and_activation_join_the_convolution(isa):
    filters, terms = noise(0, (1, 1, 8, 32)), [noise(n, [32]) for n in range(4)]

    def function(xp, x):
        return [xp.maximum((xp.conv(x, filters, (1, 1), (1, 1)) + terms[0] - terms[1]) * terms[2] + terms[3], 0)]

    (kernel,) = check(function, [noise(5, (1, 5, 5, 8))], isa).kernels
    assert kernel.endswith(": fma, max")


def test_numpy_unfolds_a_long_line_in_stretches(isa):
    def function(xp, x, filters):
        return [xp.conv(x, filters, (1, 2), (1, 1))]

    with mock.patch("tensorlet.core.numpy_arrays._PATCH_ELEMENTS", 100):
        check(function, [noise(0, (2, 5, 23, 3)), noise(1, (3, 3, 3, 4))], isa)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_right_operand_that_ends_in_part_of_a_panel_is_packed_when_run(batch, transposed, isa):
    def function(xp, a, b):
        return [xp.dot(a, xp.transpose(b, (*range(len(batch)), b.ndim - 1, b.ndim - 2)) if transposed else b)]

    arrays = [noise(0, (*batch, 520, 37)), noise(1, (*batch, *((149, 37) if transposed else (37, 149))))]
    compiled = Compiled(function, arrays, isa, cache=1 << 16)
    assert sum("copy" in kernel for kernel in compiled.kernels) == 2
    assert_close(compiled(arrays), on_numpy(function, arrays))


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(3, 1, 1), (2, 2, 1), (3, 1, 2)])
def test_a_volume_takes_winograd_plane_by_plane(taps, stride, dilation, isa):
    filters, x = noise(0, (taps, 3, 3, 16, 32)), noise(1, (2, 7, 14, 18, 16))
    x[1, 2, 5, 5, 3] = np.inf
    compiled = check(lambda xp, x: [xp.conv(x, filters, (stride, 1, 1), (dilation, 1, 1))], [x], isa)
    assert any("Winograd" in kernel for kernel in compiled.kernels)


def test_wide_windows_over_many_channels(isa, monkeypatch):
    copies, copy = [], windows._Windows._copy
    monkeypatch.setattr(windows._Windows, "_copy", lambda *given: copies.append(copy(*given)))
    for seed in range(12):
        r = random.Random(seed * len(ISAS) + ISAS.index(isa))
        taps = r.choice([(5, 5), (7, 7), (3, 6), (31,), (1, 15)])
        strides, dilations = ([r.choice([1, 1, 1, 2]) for _ in taps] for _ in range(2))
        channels, batch = r.choice([16, 24, 44, 64]), r.choice([1, 3])
        x = noise(seed, (batch, *(r.choice([5, 14, 29, 50]) * (1 if taps[1:] else 20) for _ in taps), channels))
        filters, mixing = noise(1, (*taps, 1, channels), 0.2), noise(2, (channels, 16))

        def function(xp, x, given=(seed, taps, strides, dilations, filters, mixing)):
            seed, taps, strides, dilations, filters, mixing = given
            x = xp.pad(x, [(0, 0), *((n * apart // 2, n * apart // 2) for n, apart in zip(taps, dilations)), (0, 0)])
            if seed % 4 == 3:
                return [xp.reduce("max", xp.windows(x, taps, strides, dilations), range(-1 - len(taps), -1))]
            return [xp.dot(xp.map("sigmoid", xp.conv(x, filters, strides, dilations)), mixing)]

        check(function, [x], isa, varying=3 if seed % 2 else None, cache=r.choice([None, 1 << 17]))
    assert len(copies) >= 8


@pytest.mark.parametrize(("groups", "width"), [(8, 4), (3, 8), (2, 24)])
def test_narrow_groups(groups, width, isa):
    filters = noise(0, (3, 3, width, groups * width))
    check(lambda xp, x: [xp.conv(x, filters, (1, 2), (1, 1))], [noise(1, (2, 11, 20, groups * width))], isa)
