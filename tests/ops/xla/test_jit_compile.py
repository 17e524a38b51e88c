"""A function with `jit_compile=True` gives what XLA gives: traced here, loaded from TensorFlow, and the other way."""

from functools import cache

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.test_shared_models import compiler  # noqa: F401

X = np.arange(1, 13, dtype=np.float32).reshape(4, 3)
POINTS = [[-1, 1], [1, 7], [9, -2], [1, 1]]


def bad_indices(tf, state):
    def run(given):
        ids = tf.cast(given, tf.int32)  # XLA would take an int32 argument for a constant
        x, points, raw = tf.constant(X), tf.gather(POINTS, tf.range(4) + ids[2] - 1), tf.raw_ops
        column, found = x[:, 0], {}
        state.assign(x)
        found["gather"] = [tf.gather(x, ids), tf.gather(x, ids, axis=-1), tf.gather(x, ids[:4], batch_dims=1)]
        found["gather_nd"] = [tf.gather_nd(x, points), state.sparse_read(ids)]
        found["scatter_nd"] = [tf.scatter_nd(points, column, [4, 3]), tf.tensor_scatter_nd_update(x, points, -column)]
        for name in ("add", "mul", "div", "min"):
            getattr(state, f"scatter_{name}")(tf.IndexedSlices(tf.fill([5, 3], 0.5), ids))
            found[f"scatter_{name}"] = state + 0
        found["segments"] = [
            f(tf.ones(5), ids, 3) for f in (tf.math.unsorted_segment_sum, tf.math.unsorted_segment_max)
        ]
        found["dense"] = raw.SparseToDense(sparse_indices=ids, output_shape=[4], sparse_values=1.0, default_value=0.0)
        found["band"] = tf.linalg.band_part(x, 9, 0)
        found["labels"] = list(raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=ids[:4]))

        def step(turn, items, rows):
            at = tf.gather(ids, turn)
            with tf.GradientTape() as tape:
                tape.watch(x)
                row = x[at]
            row += tf.slice(x, [at, 0], [2, 3])[1] + items.read(at) + tape.gradient(row, x)[:3, 0]
            return turn + 1, items.write(at, row), rows + row

        items = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)
        _, items, rows = tf.while_loop(lambda turn, *_: turn < 5, step, (0, items, tf.zeros(3)))
        return found | {"loop": [items.stack(), items.gather(ids), rows]}

    return run, np.float32([-5, -1, 1, 4, 9])


def bad_numbers(tf, state):
    def run(x):
        zero = tf.cast(x[-1] * 0, tf.int32)  # so that XLA cannot work the answers out while it compiles
        a, b = zero + np.int32([7, -7, 0, -1, 5]), zero + np.int32([0, 0, 0, -3, 40])
        tf.debugging.assert_positive(x)
        found = {name: getattr(tf.raw_ops, name)(x=a, y=b) for name in ("Div", "FloorDiv", "FloorMod", "TruncateMod")}
        found["shifts"] = [tf.bitwise.left_shift(a, b), tf.bitwise.right_shift(a, b), a[:4] ** (b[:4] - 1)]
        found["casts"] = [tf.cast(x, dtype) for dtype in (tf.int8, tf.uint8, tf.int32, tf.uint32, tf.int64)]
        return found | {"numerics": tf.debugging.check_numerics(x, "x")}

    return run, np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 300.5, -1.5, -200])


def draws(tf, state):
    def run(seed):
        random, raw, found = tf.random, tf.raw_ops, {}
        for shape, dtype in [([3, 4], tf.float32), ([3, 5, 1], tf.float64), ([], tf.float16), ([6], tf.bfloat16)]:
            for alg in ("auto_select", "threefry"):
                kinds = random.stateless_uniform, random.stateless_normal, random.stateless_truncated_normal
                kinds = kinds[:1] if dtype == tf.float16 else kinds  # XLA does the rest in half precision
                found[f"{dtype.name} {alg}"] = [kind(shape, seed, dtype=dtype, alg=alg) for kind in kinds]
        found["integers"] = [random.stateless_uniform([5], seed, -3, 90, dtype) for dtype in (tf.int32, tf.int64)]
        found["philox"] = random.stateless_uniform([3], seed, alg="philox")
        found["split"] = [random.split(seed, 3), random.split(tf.cast(seed, tf.int64) + 2**33)]
        found["old"] = [op(shape=[3], seed=seed) for op in (raw.StatelessRandomUniform, raw.StatelessRandomNormal)]
        found["tokens"] = [random.stateless_categorical(X / 4, count, seed) for count in (1, 5)]
        found["between"] = raw.StatelessParameterizedTruncatedNormal(
            shape=[4, 3], seed=seed, means=X[0], stddevs=2.0, minvals=-1.0, maxvals=4.0
        )
        for algorithm, variable in zip((1, 2), state):
            variable.assign(tf.cast([seed[0], seed[1], 0][: 4 - algorithm], tf.int64))
            given = {"resource": variable.handle, "algorithm": np.int64(algorithm), "shape": [5]}
            drawn = [raw.StatefulUniform(**given), raw.StatefulStandardNormalV2(**given, dtype=tf.float64)]
            drawn.append(raw.RngReadAndSkip(resource=variable.handle, alg=algorithm, delta=np.uint64(3)))
            found[f"generator {algorithm}"] = [*drawn, variable + 0]
        return found

    return run, np.int32([3, -2])


def build(tf, program):
    module = tf.Module()
    module.state = [tf.Variable(np.zeros(n, np.int64)) for n in (3, 2)] if program is draws else tf.Variable(X)
    run, argument = program(tf, module.state)
    module.run = tf.function(run, jit_compile=True, autograph=False)
    return module, argument


def results(tf, module, argument):
    return tf.nest.map_structure(np.asarray, module.run(tf.constant(argument)))


@cache
def on_tensorflow(program):
    module, argument = build(tensorflow, program)
    return module, results(tensorflow, module, argument)


def assert_same(got, want):
    assert got.keys() == want.keys()
    for name in want:
        for ours, theirs in zip(*map(tensorflow.nest.flatten, (got[name], want[name])), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
            if theirs.dtype.kind in "iu":
                np.testing.assert_array_equal(ours, theirs, name)
            else:
                np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 1e-5, 1e-5, err_msg=name)


PROGRAMS = [bad_indices, bad_numbers, draws]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_traced_function(program, compiler):  # noqa: F811
    assert_same(results(tensorlet, *build(tensorlet, program)), on_tensorflow(program)[1])


def test_it_keeps_its_meaning_when_saved(tmp_path):
    (theirs, want), (ours, argument) = on_tensorflow(bad_indices), build(tensorlet, bad_indices)
    results(tensorlet, ours, argument)
    tensorflow.saved_model.save(theirs, tmp_path / "theirs")
    tensorlet.saved_model.save(ours, tmp_path / "ours")
    for tf, name in [(tensorlet, "theirs"), (tensorlet, "ours"), (tensorflow, "ours")]:
        assert_same(results(tf, tf.saved_model.load(str(tmp_path / name)), argument), want)


def test_its_gradient_has_that_meaning_too():
    def slope(tf):
        x = tf.constant(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.function(lambda x, ids: tf.gather(x, ids, axis=1) ** 2, jit_compile=True)(x, tf.constant([1, 1, 7]))
        return tape.gradient(y, x)

    np.testing.assert_allclose(slope(tensorlet), slope(tensorflow))


def test_a_function_that_it_calls_is_unchanged_elsewhere():
    pick = tensorlet.function(lambda ids: tensorlet.gather(X[0], ids))
    ids = tensorlet.constant([7])
    assert tensorlet.function(lambda ids: pick(ids), jit_compile=True)(ids).numpy().tolist() == [3]
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="is not in"):
        pick(ids)
