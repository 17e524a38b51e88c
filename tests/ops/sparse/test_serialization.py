import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.texts import named, sparse, text

NAMES = "sparse_indices sparse_values sparse_shape"


def through_variants(g, serialize):
    parts = named(NAMES, sparse(g, (3, 4)))

    def build():
        encoded = getattr(tf.raw_ops, serialize)(**parts, out_type=tf.variant)
        return [list(tf.raw_ops.DeserializeSparse(serialized_sparse=encoded, dtype=tf.float32))]

    return scenario(build)


@record("SerializeSparse", "SerializeManySparse")
def _(g):
    for dtype in g.dtypes():
        yield case(**named(NAMES, sparse(g, (4, 2, 2), dtype, 0.3)))
    yield case(**named(NAMES, sparse(g, (2, 3), density=0)))
    yield through_variants(g, g.op)
    yield rejects(**named(NAMES, ([0], [1], [2])))
    if "Many" in g.op:
        yield rejects(**named(NAMES, sparse(g, (4,))))
        yield rejects(**named(NAMES, sparse(g, (4, 4), shuffled=True)))


@record("DeserializeSparse", "DeserializeManySparse")
def _(g):
    def serialized(dtype, *shapes):
        return text([tf.raw_ops.SerializeSparse(**named(NAMES, sparse(g, shape, dtype))).numpy() for shape in shapes])

    for dtype in g.dtypes("dtype"):
        yield case(serialized_sparse=serialized(dtype, (2, 3), (4, 1), (0, 2)), dtype=dtype)
    yield case(serialized_sparse=serialized(np.int32, (4,)), dtype=np.int32)
    if "Many" not in g.op:
        yield case(serialized_sparse=serialized(np.int32, (4, 2))[0], dtype=np.int32)
        yield case(serialized_sparse=serialized(np.int32, (3,), (4,), (1,), (5,)).reshape(2, 2, 3), dtype=np.int32)
        yield through_variants(g, "SerializeManySparse")
    yield rejects(serialized_sparse=serialized(np.int32, (2,), (2, 2)), dtype=np.int32)
    yield rejects(serialized_sparse=serialized(np.int32, (2,)), dtype=np.int64)
    yield rejects(serialized_sparse=text([["a", "b", "c"]]), dtype=np.int64)


test_op = suite(__name__)
