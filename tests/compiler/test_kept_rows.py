"""A slice of layers that work row by row."""

import random

import numpy as np
import pytest

from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, assert_close, check, on_numpy

WEIGHTS = noise(0, (8, 8)) / 3
ROW_BY_ROW = [
    lambda xp, x: xp.reshape(xp.dot(xp.reshape(x, (x.size // 8, 8)), WEIGHTS), x.shape) + x,
    lambda xp, x: x - xp.reduce("max", x, [2], keepdims=True) * WEIGHTS[0],
    lambda xp, x: xp.tanh(xp.dot(x, WEIGHTS)) * x,
    lambda xp, x: xp.reshape(xp.transpose(xp.reshape(x, (*x.shape[:2], 2, 4)), [0, 1, 3, 2]), x.shape),
    lambda xp, x: x + noise(1, (3, 1, 8)),
]
ACROSS_ROWS = [
    lambda xp, x: x - xp.reduce("max", x, [1], keepdims=True),
    lambda xp, x: x + xp.reduce("sum", x, [0, 2], keepdims=True) / 24,
    lambda xp, x: xp.reshape(xp.transpose(x, [1, 0, 2]), x.shape),
    lambda xp, x: xp.reshape(xp.dot(xp.reshape(x, (3, x.shape[1], 2, 4)), WEIGHTS[:4, :4]), x.shape),
    lambda xp, x: x + xp.reduce("max", xp.dot(x, xp.transpose(x, [0, 2, 1])), [2], keepdims=True) / 9,
]


@pytest.mark.parametrize("seed", range(24))
def test_random_layers(seed):
    r = random.Random(seed)
    layers, axis = r.choices(ROW_BY_ROW * 2 + ACROSS_ROWS, k=5), r.choice([0, 1, 1, 1, 2])

    def function(xp, x):
        for layer in layers:
            x = layer(xp, x)
        return [xp.narrow(x, axis, x.shape[axis] - 1 if seed % 3 else 1, 1 if seed % 3 else 2)]

    compiled = check(function, [noise(2, (3, 12, 8))], ISAS[0], varying=12 if seed % 2 else None)
    if seed % 2:
        assert_close(compiled(given := [noise(3, (3, 5, 8))], [5]), on_numpy(function, given))


def test_products_take_only_the_rows_that_are_kept():
    def function(xp, x, is_shown=False):
        for layer in ROW_BY_ROW:
            x = layer(xp, x)
        return [x[:, 0], *[x] * is_shown]

    def rows(compiled):
        return [kernel.split()[1] for kernel in compiled.kernels if kernel.startswith("product")]

    x = np.float32(noise(2, (3, 12, 8)))
    assert rows(check(function, [x], ISAS[0])) == ["3x8x8"] * 2
    assert rows(check(lambda xp, x: function(xp, x, True), [x], ISAS[0])) == ["36x8x8"] * 2
