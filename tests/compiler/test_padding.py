"""Padding is skipped only where no answer can change, so every answer must be as it is without the pass."""

import random
from unittest import mock

import numpy as np
import pytest

from tensorlet.base import settings
from tensorlet.compiler import machine, pipeline
from tensorlet.compiler.ir.values import in_order
from tensorlet.compiler.passes import padding
from tensorlet.compiler.passes.ranges import Ranges
from tensorlet.compiler.passes.rewrites import rewrite
from tests.compiler.random_programs import noise
from tests.compiler.support import ISAS, Compiled, assert_close, on_numpy, trace
from tests.compiler.test_attention import softmax

WIDTH, HEADS = 64, 4


def mean(xp, x):
    return xp.reduce("sum", x, [-1], keepdims=True) / x.shape[-1]


def norm(xp, x, kind, seed=0):
    scale, shift = 1 + 0.3 * noise(seed, (WIDTH,)), 0.2 * noise(seed + 1, (WIDTH,))
    if kind == "rms":
        return x * (1 / xp.sqrt(mean(xp, x * x) + 1e-6)) * scale
    if kind == "batch norm":  # as tf-keras has it
        y = xp.transpose(xp.reshape(x, (1, -1, WIDTH, 1)), (0, 2, 3, 1))
        y = y - xp.reduce("sum", y, [0, 1, 2]) / WIDTH
        y = y * (1 / xp.sqrt(xp.reduce("sum", y * y, [0, 1, 2]) / WIDTH + 1e-3))
        return xp.reshape(xp.transpose(y, (0, 3, 1, 2)), x.shape) * scale + shift
    middle = mean(xp, x)
    spread = xp.sqrt(mean(xp, (x - middle) * (x - middle)) + 1e-6)
    if kind == "plain":
        return (x - middle) / spread * scale + shift
    factor = (1 / spread) * scale
    return x * factor + (shift - middle * factor if kind == "folded" else -middle * factor + shift)


def dense(xp, x, seed, columns=WIDTH, size=1.0, in_bytes=False):
    weights = noise(seed, (x.shape[-1], columns)) * np.float32(size / x.shape[-1] ** 0.5)
    if not in_bytes:
        return xp.dot(x, weights) + 0.1 * noise(seed + 1, (columns,))
    largest, step = xp.maximum(xp.reduce("max", abs(x), [-1], keepdims=True), 1e-30), np.abs(weights).max() / 30
    levels = xp.cast(xp.cast(xp.map("rint", x * (127 / largest)), np.int8), np.int32)
    return xp.cast(xp.dot(levels, np.rint(weights / step).astype(np.int32)), np.float32) * largest * (step / 127)


def encoder(kind="folded", masking="added", output="mean", first_norm=False, size=1.0, in_bytes=False, fused=False):
    def function(xp, x, mask):
        batch, length, _ = x.shape

        def heads(y, order=(0, 2, 1, 3)):
            return xp.transpose(xp.reshape(y, (batch, length, HEADS, WIDTH // HEADS)), order)

        keys, y = xp.reshape(mask, (batch, 1, 1, length)), x if first_norm else norm(xp, x, kind)
        for n in (0, 20):
            z = norm(xp, y, kind, n) if first_norm else y
            q, k, v = (dense(xp, z, n + 2 * i, size=size, in_bytes=in_bytes) for i in range(3))
            if fused:
                q, k, v = (xp.narrow(dense(xp, z, n, 3 * WIDTH), 2, i * WIDTH, WIDTH) for i in range(3))
            scores = xp.dot(heads(q), heads(k, (0, 2, 3, 1))) / 3
            both = keys * xp.reshape(mask, (batch, 1, length, 1)) > 0
            if masking == "both":
                allowed = both & xp.full(scores.shape, True, bool)
                weights = softmax(xp, xp.where(allowed, scores, -1e9)) * xp.cast(both, np.float32)
            elif masking == "causal":
                places = xp.iota(length)
                earlier = xp.cast(places[:, None] >= places, np.float32)
                weights = softmax(xp, scores * earlier - (1 - earlier) * 1e4)
            else:
                added = xp.where(keys > 0, np.float32(0), -np.inf) if masking == "infinite" else (1 - keys) * -1e4
                weights = softmax(xp, scores + added)
            y = y + dense(xp, xp.reshape(xp.transpose(xp.dot(weights, heads(v)), (0, 2, 1, 3)), x.shape), n + 6)
            z = norm(xp, y, kind, n + 8)
            hidden = xp.map("tanh", dense(xp, z, n + 10, 100)) * dense(xp, z, n + 12, 100)
            y = (y if first_norm else z) + dense(xp, hidden, n + 14, in_bytes=in_bytes)
            y = y if first_norm else norm(xp, y, kind, n + 16)
        weights = xp.reshape(mask, (batch, length, 1))
        if output == "mean":
            return [xp.reduce("sum", y * weights, [1])]
        return [{"all": y, "first": xp.narrow(y, 1, 0, 1), "chosen": xp.where(weights > 0, y, 7)}[output]]

    return function


def batch_of(lengths, length=40):
    return [noise(0, (len(lengths), length, WIDTH)), np.float32(np.arange(length) < np.array(lengths)[:, None])]


def pair(function, arrays, **options):
    with mock.patch.object(settings, "skip", ["padding"]):
        whole = Compiled(function, arrays, **options)
    return Compiled(function, arrays, **options), whole


def assert_same(compiled, whole, arrays, symbols=None):
    assert_close(compiled(arrays, symbols), whole(arrays, symbols), 2e-6)


def after_the_pass(function, arrays, pick):
    """What `pick` finds in each of the program's values."""

    def picked(xp, *inputs):
        xp.top.results = [xp.value(result) for result in function(xp, *inputs)]
        for rules in (pipeline.FIRST_RULES, pipeline.RULES, pipeline.LAST_RULES):
            rewrite(xp, machine.current(), rules)
        padding.skip_padding(xp)
        return [xp.cast(xp.wrap(x), np.float32) for x in filter(None, map(pick, in_order(xp.top)))]

    return Compiled(picked, arrays)(arrays)


def counted(value):
    return value.primitive == "attend" and value.operands[-1]


def idle_share(function, arrays):
    """Of the rows of all products, of which there are at least 14."""
    flags = after_the_pass(function, arrays, lambda value: value.params.get("ends_product") and value.operands[0])
    return sum(x.mean() for x in flags) / max(len(flags), 14)


@pytest.mark.parametrize("seed", range(8))
def test_any_encoder_and_mask(seed):
    r = random.Random(seed)
    kind = ["folded", "plain", "rms", "negated", "batch norm"][seed % 5]
    masking = ["added", "both", "infinite"][seed % 3]
    options = {"first_norm": r.random() < 0.5, "in_bytes": seed in (3, 6), "fused": seed == 4}
    function = encoder(kind, masking, r.choice(["mean", "first", "chosen"]), **options)
    arrays, varying = batch_of([40, 1, 9, 23, 5]), 40 if seed % 2 else None
    compiled, whole = pair(function, arrays, isa=ISAS[seed // 6 % len(ISAS)], varying=varying, cache=1 << 16 + seed)
    assert_close(compiled(arrays), on_numpy(function, arrays), 0.1 if options["in_bytes"] else 1e-4)
    assert idle_share(function, arrays) > 0.55
    holes = np.float32(noise(1, (5, 40)) > 0.5)
    for mask in (arrays[1], arrays[1][:, ::-1].copy(), holes, holes * 0, holes * 0 + 1, noise(2, (5, 40)) ** 2):
        assert_same(compiled, whole, [arrays[0], mask])
    for length in (3, 150) if varying else ():
        assert_same(compiled, whole, batch_of([length, 1, 2, length // 2, length - 1], length), [length])


@pytest.mark.parametrize("first_norm", [False, True])
def test_a_nan_in_the_padding_spreads_as_it_would(first_norm):
    compiled, whole = pair(encoder(output="first", first_norm=first_norm), batch_of([40, 9]))
    for bad in (np.nan, np.inf, 3e38):
        x, mask = batch_of([40, 9])
        x[1, 30] = bad
        assert_same(compiled, whole, [x, mask])
        assert np.isnan(compiled([x, mask])[0]).any((1, 2)).tolist() == [False, True]


def test_keys_that_can_outscore_their_mask_are_kept():
    function, (x, mask) = encoder(output="first", size=150), batch_of([40, 9])
    compiled, whole = pair(function, [x, mask])
    assert_same(compiled, whole, [x, mask])
    assert not np.allclose(compiled([x, mask])[0], compiled([x * mask[..., None], mask])[0], atol=0.01)


@pytest.mark.parametrize("varying", [None, 260])
def test_a_decoder_stops_at_each_query_unless_a_later_nan_would_spread(varying):
    function, (x, mask) = encoder(masking="causal", output="all"), batch_of([260], 260)
    (counts,) = {tuple(row) for each in after_the_pass(function, [x, mask], counted) for row in each[0]}
    assert counts == tuple(range(1, 261))
    compiled, whole = pair(function, [x, mask], varying=varying)
    assert_same(compiled, whole, [x, mask])
    x[0, -1] = np.nan
    assert np.isnan(compiled([x, mask])[0]).all()
    for length in (2, 31) if varying else ():
        assert_same(compiled, whole, batch_of([length], length), [length])


def test_rows_that_are_returned_are_computed():
    function, arrays = encoder(output="all"), batch_of([40, 9])
    assert_same(*pair(function, arrays), arrays)


@pytest.mark.parametrize("kind", ["folded", "plain", "rms", "negated"])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_ranges_hold_for_the_inputs_that_stretch_them_most(kind, in_bytes):
    def function(xp, x):
        z = norm(xp, x, kind)
        q, k = (xp.reshape(dense(xp, z, seed, in_bytes=in_bytes), (-1, 1, 16)) for seed in (2, 2))
        return [z, q, xp.dot(q, xp.transpose(k, (0, 2, 1)))]

    weights = noise(2, (WIDTH, WIDTH)) * (1 + 0.3 * noise(0, (WIDTH, 1)))
    strongest = [np.linalg.svd(weights[:, n : n + 16])[0][:, 0] for n in range(0, WIDTH, 16)]
    x = np.float32([*np.eye(WIDTH), *weights.T, *strongest])
    x = np.concatenate([x, -x]) * 100
    ranges = Ranges({}, 16)
    for value, got in zip(trace(function, [x]).top.results, on_numpy(function, [x]), strict=True):
        found = ranges[value]
        assert np.all((found.low <= got + 1e-4) & (got - 1e-4 <= found.high))
        assert found.size.max() < (40 if in_bytes else 2) * np.abs(got).max()
