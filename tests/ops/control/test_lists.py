import numpy as np
import pytest
import tensorflow as tf

from tensorlet.core import dtypes
from tensorlet.core.arrays import NotKnown
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.ops.control.list_values import Optional, TensorList
from tests.ops.harness import suite
from tests.ops.records import record, scenario

raw = tf.raw_ops
F32 = tf.float32


def reserve(size, shape=-1, dtype=F32):
    return raw.TensorListReserve(element_shape=shape, num_elements=size, element_dtype=dtype)


def empty(shape=-1, dtype=F32, limit=-1):
    return raw.EmptyTensorList(element_shape=shape, max_num_elements=limit, element_dtype=dtype)


def of(rows, shape=-1):
    return raw.TensorListFromTensor(tensor=rows, element_shape=shape)


def put(items, index, item, grow=False):
    return raw.TensorListSetItem(input_handle=items, index=index, item=item, resize_if_index_out_of_bounds=grow)


def get(items, index, dtype=F32, shape=-1):
    return raw.TensorListGetItem(input_handle=items, index=index, element_shape=shape, element_dtype=dtype)


def push(items, item):
    return raw.TensorListPushBack(input_handle=items, tensor=item)


def pop(items, dtype=F32, shape=-1):
    return raw.TensorListPopBack(input_handle=items, element_shape=shape, element_dtype=dtype)


def stack(items, dtype=F32, shape=-1, count=-1):
    return raw.TensorListStack(input_handle=items, element_shape=shape, element_dtype=dtype, num_elements=count)


def gather(items, indices, dtype=F32, shape=-1):
    return raw.TensorListGather(input_handle=items, indices=indices, element_shape=shape, element_dtype=dtype)


def concat(items, dtype=F32, shape=-1, leading=()):
    leading = np.array(leading, np.int64)
    return list(
        raw.TensorListConcatV2(input_handle=items, element_shape=shape, leading_dims=leading, element_dtype=dtype)
    )


def resize(items, size):
    return raw.TensorListResize(input_handle=items, size=size)


def length(items):
    return raw.TensorListLength(input_handle=items)


def ragged():
    return push(push(empty(), np.float32([[1, 2]])), np.float32([[3, 4], [5, 6]]))


def batch_of(*lists):
    outer = empty(tf.constant([], tf.int32), tf.variant)
    for items in lists:
        outer = push(outer, items)
    return stack(outer, tf.variant)


def each_of(batch, count, dtype):
    return [stack(get(of(batch), index, tf.variant), dtype) for index in range(count)]


def ones(*shape):
    return np.ones(shape, np.float32)


# For each op: what to fetch, given a [3, 2] tensor `x`, its dtype `t`, the element shape `s` and the index `i` = 1.
USES = {
    "EmptyTensorList": lambda x, t, s, i: [stack(empty(s, t), t), stack(push(empty(s, t, 1), x[0]), t)],
    "TensorListReserve": lambda x, t, s, i: [stack(reserve(3, s, t), t), stack(reserve(i - 1, s, t), t)],
    "TensorListFromTensor": lambda x, t, s, i: [stack(of(x, s), t), stack(of(x[:0], s), t), stack(of(x[0]), t)],
    "TensorListLength": lambda x, t, s, i: [length(of(x)), length(empty()), length(reserve(i))],
    "TensorListElementShape": lambda x, t, s, i: [
        raw.TensorListElementShape(input_handle=items, shape_type=s.dtype)
        for items in (of(x, s), of(x), empty([-1, 3]), empty(s[:0]))
    ],
    "TensorListResize": lambda x, t, s, i: [
        stack(resize(of(x), 5), t),
        stack(resize(resize(put(of(x), 2, x[0]), i), 4), t),
        stack(resize(put(reserve(300, s, t), 200, x[0]), 201), t),
    ],
    "TensorListGetItem": lambda x, t, s, i: [
        get(of(x), i, t),
        get(put(of(x), 1, x[0]), 1, t),
        get(put(reserve(3, -1, t), 0, x[2]), i, t),
        get(reserve(2, -1, t), i, t, tf.cast(s, tf.int32)),
    ],
    "TensorListSetItem": lambda x, t, s, i: [
        stack(put(of(x), i, x[2]), t),
        stack(put(put(reserve(4, -1, t), 3, x[0]), i, x[2]), t),
        stack(put(of(x), i + 4, x[0], grow=True), t),
        get(put(of(x), i, x), i, t),
        stack(put(of(x[:1]), 0, x), t),
    ],
    "TensorListPushBack": lambda x, t, s, i: [stack(push(push(resize(of(x), 4), x[1]), x[0]), t)],
    "TensorListPopBack": lambda x, t, s, i: [
        [stack(rest, t), item] for rest, item in (pop(of(x), t), pop(push(of(x), x), t), pop(reserve(2, s, t), t))
    ],
    "TensorListStack": lambda x, t, s, i: [stack(of(x), t, count=3), stack(reserve(2, [-1, 2], t), t, [3, -1])],
    "TensorListGather": lambda x, t, s, i: [
        gather(of(x), [2, i, 2], t),
        gather(push(of(x), x), [0, i], t),
        gather(put(reserve(3, -1, t), 1, x[0]), [0, 1], t),
        gather(of(x, s), np.int32([]), t),
    ],
    "TensorListScatter": lambda x, t, s, i: [
        stack(raw.TensorListScatter(tensor=x, indices=indices, element_shape=s), t)
        for indices in ([4, i, 0], [0, 1, 2])
    ],
    "TensorListScatterV2": lambda x, t, s, i: [
        stack(raw.TensorListScatterV2(tensor=x, indices=[3, i, 0], element_shape=s, num_elements=n), t) for n in (-1, 6)
    ],
    "TensorListScatterIntoExistingList": lambda x, t, s, i: [
        stack(raw.TensorListScatterIntoExistingList(input_handle=of(x), tensor=x[:2], indices=indices), t)
        for indices in ([i, 0], [3, i], [2, 2])
    ],
    "TensorListSplit": lambda x, t, s, i: [
        [get(items, 0, t), get(items, 1, t), concat(items, t)]
        for items in [raw.TensorListSplit(tensor=x, element_shape=tf.concat([[-1], s], 0), lengths=[2, 0, 1])]
    ],
    "TensorListConcat": lambda x, t, s, i: [
        list(raw.TensorListConcat(input_handle=items, element_dtype=t, element_shape=shape))
        for items, shape in ((of(x), None), (push(of(x), x[:, 0]), [None]), (empty(-1, t), [None, 2]))
    ],
    "TensorListConcatV2": lambda x, t, s, i: [
        concat(of(x), t, s),
        concat(push(of(x), x[:, 0]), t),
        concat(put(reserve(3, -1, t), 1, x), t),
        concat(put(reserve(3, -1, t), 1, x), t, [-1, 2], [1, 3, 4]),
    ],
    "TensorListConcatLists": lambda x, t, s, i: [
        stack(raw.TensorListConcatLists(input_a=of(x), input_b=resize(of(x), 4), element_dtype=t), t),
        each_of(raw.TensorListConcatLists(input_a=batch_of(of(x)), input_b=batch_of(of(x[:1])), element_dtype=t), 1, t),
    ],
    "TensorListPushBackBatch": lambda x, t, s, i: each_of(
        raw.TensorListPushBackBatch(input_handles=batch_of(of(x), empty(-1, t)), tensor=x[:2]), 2, t
    ),
}

MISUSES = {
    "EmptyTensorList": [lambda i: length(empty(i))],
    "TensorListReserve": [lambda i: length(reserve(-i))],
    "TensorListFromTensor": [lambda i: length(of(ones(2, 3), [i]))],
    "TensorListResize": [lambda i: length(resize(empty(), -i))],
    "TensorListGetItem": [
        lambda i: get(of(ones(1, 2)), i),
        lambda i: get(of(ones(1, 2)), -i),
        lambda i: get(reserve(2), i),
    ],
    "TensorListSetItem": [
        lambda i: length(put(reserve(1), i, 1.0)),
        lambda i: length(put(reserve(2, [i + 1]), i, ones(3))),
    ],
    "TensorListPushBack": [lambda i: length(push(push(empty(limit=i), 1.0), 2.0))],
    "TensorListPopBack": [lambda i: pop(reserve(i - 1))[1], lambda i: pop(reserve(i))[1]],
    "TensorListStack": [lambda i: stack(ragged()), lambda i: stack(empty()), lambda i: stack(reserve(i, [2]), count=2)],
    "TensorListGather": [lambda i: gather(of(ones(1, 2)), [i]), lambda i: gather(ragged(), [0, i])],
    "TensorListScatterV2": [
        lambda i: length(raw.TensorListScatterV2(tensor=ones(1), indices=[i], element_shape=-1, num_elements=1)),
        lambda i: length(raw.TensorListScatterV2(tensor=ones(1), indices=[-i], element_shape=-1, num_elements=-1)),
    ],
    "TensorListSplit": [
        lambda i: length(raw.TensorListSplit(tensor=ones(3), element_shape=-1, lengths=tf.cast([i, i], tf.int64)))
    ],
    "TensorListConcatV2": [lambda i: concat(push(ragged(), ones(1, 3))), lambda i: concat(resize(ragged(), 3))],
}


def fed(value):
    """A placeholder of unknown shape for a value, so that neither side can fold it, and the feed."""
    tensor = tf.compat.v1.placeholder(tf.as_dtype(np.asarray(value).dtype))
    return tensor, {tensor: value}


def in_loops(g):
    """As recurrent layers use lists, at several lengths."""

    def build():
        x = tf.compat.v1.placeholder(F32, [None, None, 2])

        @tf.function
        def run(x):
            rows, steps = of(x), tf.shape(x)[0]

            def body(i, state, every, last, grown, pushed):
                state = tf.ensure_shape(tf.tanh(state + get(rows, i)), state.shape)
                every = tf.cond(tf.equal(i % 2, 0), lambda: put(every, i, state), lambda: every)
                return i + 1, state, every, put(last, 0, state), put(grown, i, state, True), push(pushed, state)

            def loop(kept):
                start = [0, tf.zeros(tf.shape(x)[1:]), reserve(steps, tf.shape(x)[1:]), reserve(1), reserve(1), empty()]

                def step(i, state, items):
                    results = body(i, state, *start[2:kept], items, *start[kept + 1 :])
                    return *results[:2], results[kept]

                return tf.while_loop(lambda i, *_: i < steps, step, [*start[:2], start[kept]])[2]

            return [stack(loop(kept), shape=tf.shape(x)[1:]) for kept in range(2, 6)]

        results = run(x)
        return [(results, {x: g.array((steps, batch, 2))}) for steps, batch in ((3, 2), (5, 1), (0, 2), (140, 3))]

    return scenario(build)


@record(*USES)
def _(g):
    def build():
        index, feeds = fed(np.int32(1))
        fetches = []
        kinds = g.dtypes("element_dtype") if g.op not in NO_DTYPE else [np.dtype(np.float32)]
        for number, dtype in enumerate(kinds):
            x, feed = fed(g.array((3, 2), dtype))
            feeds |= feed
            fetches += USES[g.op](x, x.dtype, tf.constant([2], [tf.int32, tf.int64][number % 2]), index)
        x = tf.constant(g.array((3, 2)))
        for shape_type in (tf.int32, tf.int64):
            fetches += USES[g.op](x, F32, tf.constant([2], shape_type), tf.constant(1))
        if g.op == "TensorListGetItem":
            fetches.append(get(reserve(1), 0, shape=np.int64([2])))
        return [(fetches, feeds)]

    yield scenario(build)
    for misuse in MISUSES.get(g.op, ()):

        def fail(misuse=misuse):
            index, feeds = fed(np.int32(1))
            return [(misuse(index), feeds)]

        yield scenario(fail, fails=True)
    if g.op == "TensorListSetItem":
        yield in_loops(g)


NO_DTYPE = ("TensorListLength", "TensorListElementShape", "TensorListResize")


@record("OptionalNone", "OptionalFromValue", "OptionalHasValue", "OptionalGetValue")
def _(g):
    def unwrap(optional):
        return raw.OptionalGetValue(optional=optional, output_types=[F32, tf.string], output_shapes=[[None], []])

    def build():
        x, feeds = fed(g.array((3,)))
        some = raw.OptionalFromValue(components=[x, "text"])
        flags = [raw.OptionalHasValue(optional=optional) for optional in (some, raw.OptionalNone())]
        return [([flags, unwrap(some)], feeds)]

    yield scenario(build)
    if g.op == "OptionalGetValue":
        yield scenario(lambda: [unwrap(raw.OptionalNone())], fails=True)
        yield scenario(lambda: [unwrap(raw.OptionalFromValue(components=[ones(2)]))], fails=True)
        yield scenario(lambda: [unwrap(raw.OptionalFromValue(components=[ones(2, 2), "text"]))], fails=True)


test_op = suite(__name__)


def test_a_list_is_rebuilt_from_its_parts_with_their_extents():
    def make(size, width):
        return TensorList.make(NUMPY, dtypes.float32, (width, None), size).with_items({1: ones(width, 2)})

    small, large = make(2, 3), make(7, 5)
    assert small.form() == large.form()
    rebuilt = Optional([small]).with_parts(Optional([large]).parts()).values[0]
    assert (rebuilt.length, rebuilt.declared) == (7, (5, None))
    np.testing.assert_array_equal(rebuilt.stacked(NUMPY), large.stacked(NUMPY))


def test_a_long_list_has_few_parts():
    items = TensorList.make(NUMPY, dtypes.float32, None, 500).with_items({i: ones(2) * i for i in range(500)})
    assert len(items.parts()) == 2
    np.testing.assert_array_equal(items.with_parts(items.parts()).item(NUMPY, 321), [321, 321])


def test_densifying_fills_with_zeros_and_refuses_growth():
    unset = TensorList.make(NUMPY, dtypes.float32, None, 3)
    for like in (unset.with_rows(ones(3, 2)), unset.with_items({0: ones(2)})):
        dense = unset.densified(NUMPY, like)
        assert dense.form() == like.form()
        np.testing.assert_array_equal(dense.stacked(NUMPY), np.zeros((3, 2)))
    with pytest.raises(NotKnown):
        unset.densified(NUMPY, unset.resized(NUMPY, 4))
