import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, scenario

raw, v1 = tf.raw_ops, tf.compat.v1
NO_TRUTH = dict.fromkeys(["float16", "bfloat16", "uint16", "uint32", "uint64"], "TensorFlow cannot test it for truth")


def traced(function, *examples):
    specs = [tf.TensorSpec(None, tf.convert_to_tensor(x).dtype) for x in examples]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def fed(outputs, source, values):
    return [(outputs, {source: value}) for value in values]


def counter(g):
    """A variable, the op that sets it, and `bump(n)`, which adds to it unless the op under test is stateless."""
    variable = tf.Variable(0)
    stateless = g.op.startswith("Stateless") or g.op == "PartitionedCall"
    return variable, variable.initializer, (lambda n: n) if stateless else variable.assign_add


def truths(dtype):
    zero, one = (b"", b"0") if dtype.kind == "O" else (0, 1)
    return [np.array(value, dtype) for value in (zero, one, [], [zero], [[one, zero]])]


@record("ToBool", untestable=NO_TRUTH)
def _(g):
    for dtype in (np.float32, np.float64, np.int32, np.int64, np.uint8, np.int8, np.int16, bool, object):
        yield from (case(input=value) for value in truths(np.dtype(dtype)))
    yield case(input=np.nan)


@record("PartitionedCall", "StatefulPartitionedCall")
def _(g):
    def build():
        x, (variable, start, bump) = v1.placeholder(tf.float32), counter(g)
        inner = tf.function(lambda x: (x * 2, tf.strings.as_string(bump(tf.size(x)))))
        outer = tf.function(lambda x: [x, *inner(inner(x)[0] + 1), tf.constant(7)])
        return [start, *fed(outer(x), x, [g.array(shape) for shape in ((2,), (3,), (), (0, 2))]), variable.value()]

    def failing():
        x = v1.placeholder(tf.int32)
        return fed(tf.function(lambda x: tf.gather([1, 2], x))(x), x, [1, 2])

    yield scenario(build)
    if g.op == "PartitionedCall":
        yield scenario(failing, fails=True)


@record("BatchFunction")
def _(g):
    def build():
        x, weights = v1.placeholder(tf.float32, [None, 3]), tf.Variable(g.array((3, 2)))
        batched = tf.nondifferentiable_batch_function(1, 8, 100, allowed_batch_sizes=[4, 8])(lambda x: x @ weights)
        return [weights.initializer, *fed(batched(x), x, [g.array((rows, 3)) for rows in (1, 5)])]

    yield scenario(build)


@record("If", "StatelessIf", untestable=NO_TRUTH)
def _(g):
    def predicates():
        x, steps = tf.constant([1.0, 2.0]), []
        branches = {"then_branch": traced(lambda x: x[1:], x), "else_branch": traced(tf.negative, x)}
        for dtype in g.dtypes("Tcond"):
            if dtype.kind != "c" and dtype.name not in NO_TRUTH:
                condition = v1.placeholder(dtype)
                result = getattr(raw, g.op)(cond=condition, input=[x], Tout=[x.dtype], **branches)
                steps += fed(result, condition, truths(dtype))
        return steps

    def nested():
        n, (variable, start, bump) = v1.placeholder(tf.int32, []), counter(g)

        def positive():
            return tf.cond(n > 2, lambda: tf.range(n) + bump(10), lambda: tf.gather([[4], [5], [6]], n) + bump(1))

        result = tf.cond(n > 0, positive, lambda: tf.zeros([0], tf.int32))
        return [start, *fed(result, n, [1, 5, -1, 6, 2]), variable.value()]

    yield scenario(predicates)
    yield scenario(nested)


@record("Case", "StatelessCase")
def _(g):
    def build():
        index, (variable, start, bump) = v1.placeholder(tf.int32, []), counter(g)
        branches = [traced(lambda x, n=n: tf.fill([n], x + bump(n)), index) for n in (1, 2, 3)]
        result = tf.switch_case(index, [lambda branch=branch: branch(index) for branch in branches])
        return [start, *fed(result, index, [0, 1, 2, 3, -1, 2**31 - 1, 0]), variable.value()]

    def not_scalar():
        index = v1.placeholder(tf.int32)
        branches = [traced(tf.negative, 1.0), traced(tf.square, 1.0)]
        return fed(
            getattr(raw, g.op)(branch_index=index, input=[3.0], Tout=[tf.float32], branches=branches), index, [1, [0]]
        )

    yield scenario(build)
    yield scenario(not_scalar, fails=True)


@record("While", "StatelessWhile")
def _(g):
    def nested():
        n, (variable, start, bump) = v1.placeholder(tf.int32, []), counter(g)

        def row(i, rows, total):
            _, total = tf.while_loop(
                lambda j, _: j < i, lambda j, t: (j + 1, t * 2 + bump(j)), (0, total), parallel_iterations=1
            )
            return i + 1, rows.write(i, tf.cond(i % 2 < 1, lambda: total, lambda: -total)), total

        state = 0, tf.TensorArray(tf.int32, n, element_shape=[]), 1
        _, rows, total = tf.while_loop(lambda i, *_: i < n, row, state, parallel_iterations=1)
        return [start, *fed([rows.stack(), total], n, [3, 5, 0, 1, 4]), variable.value()]

    def changing_shapes():
        x, (_, start, bump) = v1.placeholder(tf.float32, [None]), counter(g)

        def step(left, grown, kept):
            return (
                left[1:],
                tf.concat([grown, left * 2], 0),
                kept.write(kept.size(), left + tf.cast(bump(1), tf.float32)),
            )

        state = x, x[:0], tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None])
        _, grown, kept = tf.while_loop(lambda left, *_: tf.size(left) > 0, step, state, parallel_iterations=1)
        return [start, *fed([grown, kept.concat()], x, [g.array((size,)) for size in (3, 5, 1, 0)])]

    def predicates():
        text, numbers, count = v1.placeholder(tf.string), v1.placeholder(tf.float32), v1.placeholder(tf.int64)
        bodies = {text: lambda s: tf.strings.substr(s, 1, 99), numbers: lambda x: x[1:], count: lambda n: n // 2}
        results = [
            getattr(raw, g.op)(
                input=[x, tf.constant(0)],
                cond=traced(lambda x, _: tf.identity(x), x, 0),
                body=traced(lambda x, rounds, body=body: (body(x), rounds + 1), x, 0),
            )
            for x, body in bodies.items()
        ]
        return [(results, dict(zip(bodies, values))) for values in [("abc", [0.0, 0.0], 9), ("", [], 0)]]

    def failing():
        n, (_, start, bump) = v1.placeholder(tf.int32, []), counter(g)
        loop = tf.while_loop(lambda i, _: i < n, lambda i, t: (i + 1, t + bump(tf.gather([1, 2, 3], i))), (0, 0))
        return [start, *fed(loop, n, [1, 4])]

    yield from map(scenario, (nested, changing_shapes, predicates))
    yield scenario(failing, fails=True)


@record("FakeParam")
def _(g):
    def build():
        choice, dtypes = v1.placeholder(tf.bool, []), map(tf.as_dtype, g.dtypes("dtype"))
        made = [
            tf.cond(choice, lambda d=d: tf.zeros([2, 3], d), lambda d=d: raw.FakeParam(dtype=d, shape=[2, 3]))
            for d in dtypes
        ]
        return [(made, {choice: True}), ([tf.shape(x, tf.int64) for x in made], {choice: False})]

    yield scenario(build)


@record("DeviceIndex")
def _(g):
    for names in (["GPU", "CPU"], ["CPU"], ["GPU", "TPU"]):
        yield case(device_names=names)


test_op = suite(__name__)
