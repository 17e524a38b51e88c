"""Seeded random programs over the array interface, with odd sizes, NaN and infinity."""

import math
import random

import numpy as np

from tensorlet.base import errors
from tensorlet.core.numpy_arrays import NUMPY

VARYING = 13
"""The extent that tests make symbolic. No other extent of an input equals it."""
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 16, 17, 33]


def noise(seed, shape, scale=1.0):
    return (np.random.default_rng(seed).normal(size=[int(n) for n in shape]) * scale).astype(np.float32)


def _seed(r):
    return r.randrange(1 << 30)


def unary(r, x):
    return r.choice([
        lambda xp, x: xp.tanh(x), lambda xp, x: xp.sigmoid(x), lambda xp, x: xp.maximum(x, 0), lambda xp, x: -x,
        lambda xp, x: xp.erf(x), lambda xp, x: xp.clip(x, -1, 2), lambda xp, x: xp.where(x > 0, x, x * 0.25),
        lambda xp, x: xp.exp(-abs(x)), lambda xp, x: x / 4, lambda xp, x: xp.tanh(x) ** 3, lambda xp, x: x * 1,
    ])  # fmt: skip


def with_constant(r, x):
    shape = [n if r.random() < 0.5 and n % VARYING else 1 for n in x.shape][r.randint(0, x.ndim) :]
    scale, shift = noise(_seed(r), shape), noise(_seed(r), shape)
    return r.choice(
        [lambda xp, x: x + shift, lambda xp, x: (x - shift) * scale + shift, lambda xp, x: shift - x * scale]
    )


def binary(r, x, y):
    name = r.choice(["add", "sub", "mul", "max", "min"])
    if x.size == y.size and r.random() < 0.8:
        return lambda xp, x, y: xp.map(name, x, xp.reshape(y, x.shape))
    return lambda xp, x, y: xp.map(name, x, y)


def transpose(r, x):
    order = r.sample(range(x.ndim), x.ndim)
    return lambda xp, x: xp.transpose(x, order)


def reshape(r, x):
    axis, factor = r.randrange(x.ndim), r.choice([1, 2, 3, 4])
    return r.choice([
        lambda xp, x: xp.reshape(x, (*x.shape[:axis], -1, *x.shape[axis + 2 :])),
        lambda xp, x: xp.reshape(x, (*x.shape[:axis], factor, -1, *x.shape[axis + 1 :])),
        lambda xp, x: xp.reshape(x, (-1, factor)),
        lambda xp, x: xp.reshape(x, x.shape[::-1]),
    ])  # fmt: skip


def index(r, x):
    choices = [slice(None)] * 3 + [slice(1, None), slice(None, -1), slice(None, None, 2), slice(None, None, -1), -1]
    key = tuple(r.choice(choices) for _ in x.shape)
    return lambda xp, x: x[(*key, ...)]


def broadcast(r, x):
    axis, count = r.randint(0, x.ndim), r.choice([2, 3])
    return lambda xp, x: xp.broadcast(x[(slice(None),) * axis + (None,)], (*x.shape[:axis], count, *x.shape[axis:]))


def pad(r, x):
    widths, value = [(r.choice([0, 1, 1, 2]), r.choice([0, 1])) for _ in x.shape], r.choice([0.0, 1.5])
    return lambda xp, x: xp.pad(x, widths, value)


def concat(r, x, y):
    axis = r.randrange(x.ndim)
    return r.choice([lambda xp, x, y: xp.concat([x, y, xp.tanh(x)], axis), lambda xp, x, y: xp.stack([x, -x], axis)])


def reduce(r, x):
    kind, axes = r.choice(["sum", "max", "min"]), r.sample(range(x.ndim), r.randint(1, min(x.ndim, 2)))
    return r.choice([lambda xp, x: xp.reduce(kind, x, axes), lambda xp, x: x - xp.reduce(kind, x, axes, True) / 8])


def softmax(r, x):
    def step(xp, x):
        powers = xp.exp(x - xp.reduce("max", x, [-1], True))
        return powers / xp.reduce("sum", powers, [-1], True)

    return step


def dense(r, x):
    weights = noise(_seed(r), (x.shape[-1], r.choice([*EXTENTS, 70])), x.shape[-1] ** -0.5)
    return lambda xp, x: xp.dot(x, weights)


def product(r, x, y):
    return r.choice([
        lambda xp, x, y: xp.dot(xp.tanh(x), xp.moveaxis(xp.tanh(y), -1, -2)),
        lambda xp, x, y: xp.dot(xp.moveaxis(x, -1, -2), xp.tanh(y)),
    ])  # fmt: skip


def conv(r, x):
    space, channels = x.ndim - 2, x.shape[-1]
    window, strides, dilations = ([r.choice(c) for _ in range(space)] for c in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2]))
    groups = r.choice([g for g in (1, 1, 2, channels) if channels % g == 0])
    shape = (*window, channels // groups, groups * r.choice([1, 1, 3, 8, 20] if groups < 3 else [1, 2]))
    filters = noise(_seed(r), shape, math.prod(shape[:-1]) ** -0.5)
    widths = [(0, 0), *[(r.randint(0, 1), 1)] * space, (0, 0)]
    return lambda xp, x: xp.conv(xp.pad(x, widths), filters, strides, dilations)


def pool(r, x):
    space = x.ndim - 2
    kind, window, strides = r.choice(["max", "sum"]), [r.choice([2, 3])] * space, [r.choice([1, 2])] * space
    return lambda xp, x: xp.reduce(kind, xp.windows(x, window, strides, [1] * space), range(space + 1, 2 * space + 1))


def indexed(r, x):
    axis, kind = r.randrange(x.ndim), r.choice(["sum", "max", "set"])
    indices = np.int32([r.randint(-1, 6) for _ in range(r.choice([1, 3, 20]))])
    return r.choice([
        lambda xp, x: xp.gather(x, indices, axis),
        lambda xp, x: xp.gather(x, xp.iota(x.shape[axis]) * 7 % x.shape[axis], axis),
        lambda xp, x: xp.scatter(kind, x, indices, -xp.gather(x, indices[::-1])),
        lambda xp, x: xp.scan("max" if kind == "set" else kind, x, axis),
    ])  # fmt: skip


def loop(r, x):
    weights, swap = noise(_seed(r), (x.shape[-1],) * 2, x.shape[-1] ** -0.5), r.random() < 0.5

    def step(xp, x):
        def body(state):
            i, a, b, rows = state
            new = xp.tanh(xp.dot(xp.gather(steps, i), weights) + xp.dot(a, weights) + xp.flip(b, -1))
            return [i + 1, *((b, new) if swap else (new, a + b)), xp.scatter("set", rows, i, new)]

        steps = xp.reshape(x, (x.shape[0], -1, x.shape[-1]))
        start = [np.int32(0), xp.zeros(steps.shape[1:], np.float32), steps[0], xp.zeros(steps.shape, np.float32)]
        count = xp.extents(x.shape[0], np.int32)
        _, a, b, rows = xp.loop(lambda state: state[0] < count, body, [np.asarray(start[0]), *start[1:]])
        return rows + a - b

    return step


def branch(r, x):
    def step(xp, x):
        chosen = xp.cast(xp.reshape(x, [-1])[0] > 0.123, np.int32)
        return xp.case(chosen, [lambda: [xp.tanh(x) + xp.reduce("max", x, [-1], True)], lambda: [x]])[0]

    return step


MAKERS = [unary] * 3 + [with_constant, binary, transpose, reshape, conv, dense] * 2
MAKERS += [index, broadcast, pad, concat, reduce, softmax, product, pool, indexed, loop, branch]


class RandomProgram:
    def __init__(self, seed, length=12, makers=MAKERS):
        r = random.Random(seed)
        self.seed, self.special = seed, r.random() < 0.3
        self.shape = [r.choice(EXTENTS) for _ in range(r.randint(2, 4))]
        self.shape[r.randrange(len(self.shape) - 1)] = VARYING
        values, self.steps = self.inputs(VARYING), []
        while len(self.steps) < length:
            maker = r.choice(makers)
            count = maker.__code__.co_argcount - 1
            picks = [len(values) - 1 if r.random() < 0.6 else r.randrange(len(values)) for _ in range(count)]
            operands = [values[pick] for pick in picks]
            if any(not 0 < x.ndim < 6 for x in operands) or (maker in (conv, pool) and operands[0].ndim < 3):
                continue
            if maker in (dense, loop, conv, product) and max(operands[0].shape) > 300:
                continue
            try:
                with np.errstate(all="ignore"):
                    step = maker(r, *operands)
                    result = np.asarray(step(NUMPY, *operands))
            except (errors.InvalidArgumentError, ValueError):
                continue
            if 0 < result.size < 60_000 and np.abs(result[np.isfinite(result)]).max(initial=0) < 50:
                values.append(result)
                self.steps.append((step, picks))
        self.results = [len(values) - 1, *r.sample(range(len(values)), 2)]

    def inputs(self, varying):
        arrays = [noise(self.seed + n, [varying if e == VARYING else e for e in self.shape]) for n in range(2)]
        if self.special:
            arrays[0].flat[[1, arrays[0].size // 2, -1]] = np.inf, np.nan, -np.inf
        return arrays

    def __call__(self, xp, *values):
        values = list(values)
        for step, picks in self.steps:
            values.append(step(xp, *(values[pick] for pick in picks)))
        return [values[number] for number in self.results]
