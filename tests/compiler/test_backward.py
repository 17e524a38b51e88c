"""The kernels that training adds: weights that change, long transposed products, and transposed copies."""

from unittest import mock

import numpy as np
import pytest

from tensorlet.compiler.schedule import winograd
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, check, on_numpy

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_winograd_with_filters_that_are_inputs(size, isa):
    def function(xp, x, filters):
        backward = xp.transpose(xp.flip(xp.flip(filters, 0), 1), (0, 1, 3, 2))
        return [xp.conv(xp.conv(x, filters, (1, 1), (1, 1)), backward, (1, 1), (1, 1))]

    with mock.patch.object(winograd, "choose", return_value=winograd.Choice(size, (3, 2), 6, 2)):
        compiled = check(function, [noise(0, (2, 11, 12, 32)), noise(1, (3, 3, 32, 64), 0.1)], isa)
    assert sum(kernel.startswith("Winograd") for kernel in compiled.kernels) == 2


@pytest.mark.parametrize(("depth", "rows", "columns"), [(960, 50, 64), (1024, 7, 37), (997, 20, 16), (2048, 130, 144)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_weight_gradient(depth, rows, columns, dtype, isa):
    def function(xp, x, g, old):
        return [old - xp.dot(xp.transpose(x, (1, 0)), g) * 0.5]

    shapes = (depth, rows), (depth, columns), (rows, columns)
    check(function, [noise(n, shape).astype(dtype) for n, shape in enumerate(shapes)], isa, cache=1 << 19)


def test_a_filter_gradient_with_an_open_batch(isa):
    def function(xp, x, g):
        patches = xp.reshape(xp.windows(x, (3, 3), (1, 1), (1, 1)), (-1, 45))
        return [xp.dot(xp.transpose(patches, (1, 0)), xp.reshape(g, (-1, 24)))]

    def inputs(batch):
        return [noise(0, (batch, 14, 18, 5)), noise(1, (batch, 12, 16, 24))]

    compiled = Compiled(function, inputs(7), isa, varying=7)
    for batch in (7, 2, 9):
        assert_close(compiled(inputs(batch), [batch]), on_numpy(function, inputs(batch)))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.float16])
def test_transposes_in_registers(dtype, isa):
    def function(xp, x, y):
        return [xp.transpose(x, (0, 2, 1)), xp.maximum(xp.transpose(x, (2, 0, 1)), y)]

    arrays = [(noise(n, shape) * 99).astype(dtype) for n, shape in enumerate([(3, 32, 48), (48, 3, 32)])]
    check(function, arrays, isa, tolerance=0)


@pytest.mark.parametrize("size", [4096, 5001])
def test_an_optimizer_step_is_interleaved(size, isa):
    def function(xp, g, m, v, w, rate):
        m, v = m + (g - m) * 0.1, v + (g * g - v) * 0.001
        return [m, v, w - rate * m / (xp.sqrt(abs(v)) + 1), -g * 0.5, xp.flip(m, 0) + v]

    arrays = [*(noise(n, (size,)) for n in range(4)), np.array(0.25, np.float32)]
    assert any(" bands of " in kernel for kernel in check(function, arrays, isa, cache=1 << 14).kernels)


def test_a_loop_that_takes_a_row_and_clears_it_never_copies_the_rest(isa):
    def function(xp, rows, total):
        def body(state):
            count, rows, total = state
            return [count + 1, xp.scatter("set", rows, count, np.zeros(64, np.float32)), total + xp.gather(rows, count)]

        return xp.loop(lambda state: state[0] < 50, body, [np.array(0, np.int32), rows, total])[1:]

    compiled = check(function, [noise(0, (50, 64)), noise(1, (64,))], isa)
    assert compiled.kernels.count("map over [3200]: copy") == 2  # into the loop and out of it


@pytest.mark.parametrize("shape", [(2, 17, 45), (1, 100, 16), (3, 16, 21), (1, 203, 99)])
def test_transposes_that_end_in_part_of_a_square(shape, isa):
    def function(xp, x, y):
        spent = xp.scan("sum", y, 1)  # which the sum may overwrite
        return [xp.transpose(x > 0, (0, 2, 1)), xp.scan("max", spent + xp.transpose(x, (0, 2, 1)), 1)]

    for cache in (None, 1 << 16):
        check(function, [noise(0, shape), noise(1, shape).swapaxes(1, 2).copy()], isa, cache=cache)
