import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.texts import splits

OUTER, INNER = (2, 0, 3), (1, 3, 0, 2, 1)
"""Row lengths of a tensor with two ragged axes and 7 values."""


def nested(dtype=np.int64):
    return [splits(*OUTER, dtype=dtype), splits(*INNER, dtype=dtype)]


@record("RaggedTensorToTensor")
def _(g):
    def arguments(shape, values, partitions, kinds, default=()):
        return {
            "shape": shape,
            "values": values,
            "default_value": g.array(default, values.dtype),
            "row_partition_tensors": partitions,
            "row_partition_types": kinds,
        }

    def ids(lengths):
        return np.repeat(np.arange(len(lengths)), lengths)

    by_splits, by_ids = ["ROW_SPLITS"], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    for dtype in g.dtypes():
        yield case(**arguments(np.int32(-1), g.array(7, dtype), nested(np.int32)[1:], by_splits))
    for shape in (-1, [-1, -1], [5, 2], [2, 6], [8, -1], [0, 2], [-1, 0]):
        yield case(**arguments(np.int64(shape), g.array(7, object), nested()[1:], by_splits))
        yield case(**arguments(np.int64(shape), g.array(7), [np.int64(6), ids(INNER)], by_ids))
    for shape in (-1, [2, 2, 2, 2], [4, -1, 4, -1]):
        for default in ((), (1,), (2,)):
            yield case(**arguments(shape, g.array((7, 2)), nested(), by_splits * 2, default))
        yield case(**arguments(shape, g.array((7, 2)), [np.int64(3), ids(OUTER), ids(INNER)], by_ids + by_ids[1:]))
        yield case(**arguments(shape, g.array((7, 2)), [np.int64(3), ids(OUTER), nested()[1]], by_ids + by_splits))
    yield case(**arguments(-1, g.array(4), [splits(2, 2)], by_splits))
    yield case(**arguments([-1, 3], g.array(0), [splits(0, 0)], by_splits))
    yield case(**arguments(-1, g.array(0), [splits()], by_splits))
    yield rejects(**arguments([1, 1, 1], g.array(7), nested()[1:], by_splits))
    yield rejects(**arguments([5, 3, 3], g.array((7, 2)), nested()[1:], by_splits))
    yield rejects(**arguments(-1, g.array((7, 2)), nested()[1:], by_splits, (3,)))
    yield rejects(**arguments(-1, g.array(7), nested()[1:], ["ROW_LENGTHS"]))


@record("RaggedTensorToSparse")
def _(g):
    for dtype in g.dtypes():
        yield case(rt_nested_splits=nested(np.int32)[1:], rt_dense_values=g.array(7, dtype))
    for shape in ((7,), (7, 2, 3), (7, 0)):
        yield case(rt_nested_splits=nested(), rt_dense_values=g.array(shape))
    yield case(rt_nested_splits=[splits()], rt_dense_values=g.array(0))
    yield rejects(rt_nested_splits=nested(), rt_dense_values=g.array(6))
    yield rejects(rt_nested_splits=[np.int64([1, 2])], rt_dense_values=g.array(2))


@record("RaggedRange")
def _(g):
    def exactly(got, want):
        for got_part, want_part in zip(got, want):
            np.testing.assert_array_equal(got_part, want_part, strict=True)

    for dtype in g.dtypes():
        starts, limits, deltas = np.array([[0, 5, 8, 3, 1], [4, 2, -1, 3, 9], [1, 1, -2, 1, 3]], dtype)
        yield case(starts=starts, limits=limits, deltas=deltas)
        yield case(starts=starts[0], limits=limits, deltas=deltas[4], Tsplits=np.int32)
        yield case(starts=starts[0], limits=limits[0], deltas=deltas[0])
    yield case(starts=[0.0, 1.0], limits=[30.0, 2.0], deltas=0.1).compared_by(exactly)
    yield case(starts=np.int32([]), limits=1, deltas=1)
    yield case(starts=-(2**31), limits=2**31 - 1, deltas=2**30)
    yield rejects(starts=[0], limits=[1], deltas=[0])
    yield rejects(starts=[0], limits=[1, 2], deltas=1)
    yield rejects(starts=0.0, limits=1e30, deltas=1.0)


@record("RaggedGather")
def _(g):
    def arguments(partitions, values, indices):
        rank = len(partitions) + np.ndim(indices) - 1
        return {
            "params_nested_splits": partitions,
            "params_dense_values": values,
            "indices": indices,
            "OUTPUT_RAGGED_RANK": rank,
        }

    for dtype in g.dtypes("Tvalues"):
        yield case(**arguments(nested(np.int32)[1:], g.array(7, dtype), np.int64([3, 1, 1, 2])))
    for shape in ((), (4,), (2, 3), (2, 1, 2), (0,), (2, 0)):
        yield case(**arguments(nested(), g.array((7, 2)), g.array(shape, np.int32, 0, 3)))
    for index in (-1, 3):
        yield rejects(**arguments(nested(), g.array(7), [index]))
    yield rejects(**arguments(nested(), g.array(6), [0]))


def encode(partitions, values, batched):
    partitions = list(map(tf.constant, partitions))
    return tf.raw_ops.RaggedTensorToVariant(rt_nested_splits=partitions, rt_dense_values=values, batched_input=batched)


def decode(encoded, dtype, inner, outer, split_type=tf.int64):
    ranks = {"input_ragged_rank": inner, "output_ragged_rank": outer}
    return tf.nest.flatten(
        tf.raw_ops.RaggedTensorFromVariant(encoded_ragged=encoded, Tvalues=dtype, Tsplits=split_type, **ranks)
    )


@record("RaggedTensorToVariant", "RaggedTensorFromVariant")
def _(g):
    def every_type():
        return [
            decode(encode(nested(rows), g.array(7, dtype), True), dtype, 1, 2, rows)
            for dtype, rows in zip(g.dtypes("Tvalues"), [np.int32, np.int64] * 10)
        ]

    def every_form():
        values = g.array((7, 2))
        rows = encode(nested(), values, True)
        return [
            decode(encode(nested(), values, False), tf.float32, 2, 2),
            decode(encode([], values, False), tf.float32, 0, 0),
            decode(encode([], values, True), tf.float32, 0, 1),
            decode(encode(nested()[1:], values, True), tf.float32, -1, 1),
            decode(encode([splits()], values[:0], True), tf.float32, 0, 1),
            decode(tf.reshape(rows, [1, 3]), tf.float32, 1, 3),
            decode(tf.gather(rows, [2, 0, 2]), tf.float32, 1, 2),
            decode(rows[2], tf.float32, 1, 1),
        ]

    def mapped():
        x = tf.RaggedTensor.from_row_splits(g.array(7), nested()[1], validate=False)
        y = tf.map_fn(lambda row: tf.concat([row, row * 2], 0), x, fn_output_signature=tf.RaggedTensorSpec([None]))
        return [[y.values, y.row_splits]]

    yield from map(scenario, (every_type, every_form, mapped))
    yield scenario(lambda: [decode(encode(nested(), g.array(7), True), tf.int32, 1, 2)], fails=True)
    yield scenario(lambda: [decode(encode(nested(), g.array(7), True), tf.float32, 0, 1)], fails=True)


@record("RaggedTensorToVariantGradient")
def _(g):
    def build():
        steps = []
        for dtype in g.dtypes("Tvalues"):
            for rows, batched in ((np.int32, True), (np.int64, False)):
                partition = nested(rows)[1]
                encoded = encode([partition], g.array((7, 2), dtype), batched)
                inputs = {"row_splits": partition, "dense_values_shape": [7, 2]}
                steps.append(
                    tf.raw_ops.RaggedTensorToVariantGradient(encoded_ragged_grad=encoded, Tvalues=dtype, **inputs)
                )
        return [steps]

    yield scenario(build)


test_op = suite(__name__)
