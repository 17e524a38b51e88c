from functools import partial
from itertools import cycle

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.slots import Slot, raw, side_by_side


def spec(*items, dtype=np.int32):
    """The operands and masks of a strided slice for a Python index expression."""
    spans = [item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, 0) for item in items]
    tests = {
        "begin_mask": lambda item: isinstance(item, slice) and item.start is None,
        "end_mask": lambda item: isinstance(item, slice) and item.stop is None,
        "ellipsis_mask": lambda item: item is ...,
        "new_axis_mask": lambda item: item is None,
        "shrink_axis_mask": lambda item: isinstance(item, int),
    }
    return {
        "begin": np.array([span.start or 0 for span in spans], dtype),
        "end": np.array([span.stop or 0 for span in spans], dtype),
        "strides": np.array([1 if span.step is None else span.step for span in spans], dtype),
        **{name: sum(test(item) << i for i, item in enumerate(items)) for name, test in tests.items()},
    }


SHAPE = (4, 5, 3)
INDEX = np.s_[1:, None, ::-2, -1]


def expressions(g, count):
    def bound():
        return None if g.rng.random() < 0.4 else int(g.rng.integers(-7, 8))

    yield from ((), (...,), (1, 2, 0), np.s_[..., None], np.s_[3:1, :])
    for _ in range(count):
        items = [
            int(g.rng.integers(-3, 3))
            if g.rng.random() < 0.25
            else slice(bound(), bound(), int(g.rng.choice([1, 1, 2, 3, -1, -2])))
            for _ in range(g.rng.integers(1, 4))
        ]
        for extra in (..., None, None):
            if g.rng.random() < 0.3:
                items.insert(g.rng.integers(len(items) + 1), extra)
        yield tuple(items)


@record("Slice")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array(SHAPE, dtype), begin=[1, 0, 2], size=[2, -1, 1])
    yield case(input=g.array((2, 3)), begin=np.int64([2, 1]), size=np.int64([-1, 0]))
    yield case(input=g.array(()), begin=np.int32([]), size=np.int32([]))
    for begin, size in (([-1, 0], [1, 1]), ([1, 0], [2, 1]), ([3, 0], [0, 1]), ([0], [1]), ([0, 0], [-2, 1])):
        yield rejects(input=g.array((2, 3)), begin=begin, size=size)


@record("StridedSlice")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array(SHAPE, dtype), **spec(*INDEX))
    for dtype in g.dtypes("Index"):
        yield case(input=g.array(SHAPE), **spec(*INDEX, dtype=dtype))
    for items in expressions(g, 80):
        yield case(input=g.array(SHAPE), **spec(*items))
    yield case(input=g.array((0, 3)), **spec(*np.s_[::-1, 1]))
    yield case(input=g.array(()), **spec(None))
    yield case(input=g.array(SHAPE), **spec(1, 2) | {"begin_mask": 3, "end_mask": 3})
    yield case(input=g.array(SHAPE), **spec(1, 2) | {"new_axis_mask": 1 | 8})
    for items in ((4,), (-5,), (0, 0, 0, 0), (..., ...), (slice(0, 1, 0),)):
        yield rejects(input=g.array(SHAPE), **spec(*items))
    yield rejects(input=g.array(SHAPE), begin=[0], end=[1, 1], strides=[1])

    def in_a_loop(term):
        x, count = (tf.compat.v1.placeholder(*form) for form in ((tf.float32, (None, 5, 3)), (tf.int32, ())))

        def body(i, total):
            return i + 1, total * 0.5 + term(x, i)

        total = tf.while_loop(lambda i, _: i < count, body, (0, tf.zeros_like(x[:, 0])))[1]
        return [(total, {x: g.array(SHAPE), count: n}) for n in (4, 2, 6)]

    for term in (
        lambda x, i: x[:, i, :] + x[i - 1, -i] + tf.reduce_sum(tf.slice(x, [0, i, 0], [4, 2, 3]), 1),
        lambda x, i: x[:, i, :1] + tf.reduce_sum(tf.slice(x, [0, i, 0], [-1, 2, 3])),
    ):
        yield scenario(partial(in_a_loop, term), fails=True)


@record("StridedSliceGrad")
def _(g):
    for dtype in g.dtypes():
        yield case(shape=SHAPE, dy=g.array(SHAPE, dtype)[INDEX], **spec(*INDEX))
    for items in expressions(g, 30):
        yield case(shape=np.int64(SHAPE), dy=g.array(SHAPE)[items], **spec(*items, dtype=np.int64))
    yield rejects(shape=SHAPE, dy=g.array((2,)), **spec(*INDEX))


@record("TensorStridedSliceUpdate")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array(SHAPE, dtype), value=g.array(SHAPE, dtype)[INDEX], **spec(*INDEX))
    for items in expressions(g, 30):
        yield case(input=g.array(SHAPE), value=g.array(SHAPE)[items], **spec(*items, dtype=np.int64))
    for shape in ((), (3,), (3, 1, 1)):
        yield case(input=g.array(SHAPE), value=g.array(shape), **spec(*INDEX))
    yield rejects(input=g.array(SHAPE), value=g.array((2,)), **spec(*INDEX))


@record("StridedSliceAssign", "ResourceStridedSliceAssign")
def _(g):
    def build():
        steps = []
        for dtype, index_type in zip(g.dtypes(), cycle([np.int32, np.int64])):
            v = Slot(g.array(SHAPE, dtype), g.op)
            update = raw(g.op)(ref=v.handle, value=g.array(SHAPE, dtype)[INDEX], **spec(*INDEX, dtype=index_type))
            steps.append((v.initializer, update, v.read()))
        return side_by_side(steps)

    yield scenario(build)


@record("ReverseV2")
def _(g):
    for dtype in g.dtypes():
        yield case(tensor=g.array(SHAPE, dtype), axis=[0, -1])
    for shape, axis in (((0, 2), [0]), ((3,), []), ((), [])):
        yield case(tensor=g.array(shape), axis=np.int64(axis))
    for axis in ([3], [0, -3], 0):
        yield rejects(tensor=g.array(SHAPE), axis=axis)


@record("Reverse")
def _(g):
    for dtype in g.dtypes():
        yield case(tensor=g.array(SHAPE, dtype), dims=[True, False, True])
    yield case(tensor=g.array((2,)), dims=[False])
    yield rejects(tensor=g.array(SHAPE), dims=[True])


@record("ReverseSequence")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array(SHAPE, dtype), seq_lengths=[5, 0, 1, 3], seq_dim=1)
    yield case(input=g.array(SHAPE), seq_lengths=np.int64([4, 2, 3]), seq_dim=0, batch_dim=2)
    yield case(input=g.array((2, 0)), seq_lengths=[0, 0], seq_dim=1)
    for lengths, axis in (([6, 0, 0, 0], 1), ([-1, 0, 0, 0], 1), ([1], 1), ([1, 1, 1, 1], 0), ([1, 1, 1, 1], 3)):
        yield rejects(input=g.array(SHAPE), seq_lengths=lengths, seq_dim=axis)


@record("Roll")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array(SHAPE, dtype), shift=[1, -7, 2], axis=[0, -2, 0])
    yield case(input=g.array((3,)), shift=np.int64(3), axis=np.int64(0))
    yield case(input=g.array((0, 2)), shift=1, axis=0)
    yield rejects(input=g.array(SHAPE), shift=1, axis=3)
    yield rejects(input=g.array(SHAPE), shift=[1, 2], axis=[0])
    yield rejects(input=g.array(()), shift=1, axis=0)


test_op = suite(__name__)
