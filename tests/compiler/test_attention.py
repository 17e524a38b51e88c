"""A softmax between two products, as one kernel."""

import random

import numpy as np
import pytest

from tensorlet.ops.nn.activations import _softmax_terms
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, assert_close, check, on_numpy


def softmax(xp, scores):
    _, weights, total = _softmax_terms(xp, scores)
    return weights * (1 / total)


def attends(compiled):
    return any(kernel.startswith("attention") for kernel in compiled.kernels)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(10))
def test_any_sizes_layouts_and_masks(seed, isa):
    r = random.Random(seed)
    rows, depth, width = r.choice([9, 16, 48, 61]), r.choice([3, 32, 20]), r.choice([5, 32, 17])
    length = rows if seed % 2 else r.choice([2, 7, 128, 301])
    heads = 1 if seed % 5 == 0 else 4  # of keys and values

    def function(xp, queries, keys, values, bias, mask):
        queries, values = (xp.transpose(x, [0, 2, 1, 3]) for x in (queries, values))
        scores = xp.dot(queries, xp.transpose(keys, [0, 2, 3, 1])) * 0.7
        bias = xp.gather(bias[0, 0], xp.cast(bias > 0, np.int32)) if seed == 7 else bias
        scores = scores + bias if seed % 3 else xp.where(bias > -0.5, scores, -1e9)
        weights = softmax(xp, scores - (1 - mask) * 1e4)
        weights = weights * mask if seed % 4 == 0 else weights
        return [xp.transpose(xp.dot(weights, values) + 1, [0, 2, 1, 3])]

    def inputs(rows, length):
        shapes = (2, rows, 4, depth), (2, length, heads, depth), (2, length, heads, width), (4, rows, length)
        return [*map(noise, range(4), shapes), np.float32(noise(5, (2, 1, 1, length)) > -9 + 8 * (length > 9))]

    compiled = check(function, inputs(rows, length), isa, varying=rows if seed % 2 else None)
    assert attends(compiled)
    for other in (2, 33, 270) if seed % 2 else ():
        assert_close(compiled(given := inputs(other, other), [other]), on_numpy(function, given))


@pytest.mark.parametrize("isa", ISAS)
def test_extreme_scores_stay_in_their_own_rows(isa):
    bias = np.zeros((12, 400), np.float32)
    bias[0, :300], bias[1], bias[2, 350], bias[3, 7], bias[4] = -np.inf, -np.inf, np.inf, np.nan, np.finfo("f").min
    bias[5], bias[6] = np.arange(400), -np.arange(400)
    arrays = [noise(0, (12, 8)), noise(1, (8, 400)), noise(2, (400, 8)), bias]

    def function(xp, queries, keys, values, bias):
        return [xp.dot(softmax(xp, xp.dot(queries, keys) + bias), values)]

    assert attends(compiled := check(function, arrays, isa))
    assert np.isnan(compiled(arrays)[0]).any(1).nonzero()[0].tolist() == [1, 2, 3]


def test_scores_that_something_else_needs_or_makes():
    arrays = [noise(0, (12, 8)), noise(1, (8, 12)), noise(2, (12, 8))]

    def shown(xp, queries, keys, values):
        return [weights := softmax(xp, xp.dot(queries, keys)), xp.dot(weights, values)]

    def with_another_sum(xp, queries, keys, values):
        distances = xp.reduce("sum", abs(queries[:, None] - values[None]), [2])
        return [xp.dot(softmax(xp, xp.dot(queries, keys) - distances), values) for keys in (keys, keys * 2)]

    def two_products(xp, queries, keys, values):
        other = xp.reshape(xp.dot(xp.reshape(values, (24, 4)), keys[:4, :6]), (12, 12))
        return [xp.dot(softmax(xp, a + b), values) for a, b in ((xp.dot(queries, keys), other),)]

    assert not attends(check(shown, arrays, ISAS[0]))
    assert attends(check(with_another_sum, arrays, ISAS[0])) and attends(check(two_products, arrays, ISAS[0]))


@pytest.mark.parametrize("varying", [None, 50])
def test_queries_keys_and_values_are_one_job(varying):
    weights = [noise(seed, (72, 72), 0.1) for seed in range(5)]

    def function(xp, x):
        queries, keys = xp.dot(x, weights[0]) * 0.5, xp.dot(x, weights[1]) + x
        scores = xp.dot(queries, xp.transpose(keys, [1, 0]))
        mixed = xp.dot(softmax(xp, scores), xp.dot(x, weights[2]))
        return [xp.dot(xp.dot(xp.dot(mixed, weights[3]), weights[4]), weights[0])]  # these need each other

    compiled = check(function, [noise(9, (50, 72))], ISAS[0], varying=varying)
    assert [kernel.count("product") for kernel in compiled.kernels if kernel.startswith("merged")] == [3]
    for rows in (1, 7, 700) if varying else ():
        assert_close(compiled(given := [noise(8, (rows, 72))], [rows]), on_numpy(function, given))
