import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario


@record("UniformCandidateSampler", "LogUniformCandidateSampler")
def _(g):
    def arguments(range_max=50, **changes):
        given = {"true_classes": g.array((4, 2), np.int64, 0, range_max), "num_true": 2, "range_max": range_max}
        return given | {"num_sampled": 9, "unique": True, "seed": 3, "seed2": 4} | changes

    for range_max in (9, 64, 50_000):
        yield case(**arguments(range_max))
        yield case(**arguments(range_max, unique=False, num_sampled=300))
    yield scenario(lambda: [list(getattr(tf.raw_ops, g.op)(**arguments()))] * 3)
    yield rejects(**arguments(8))
    yield rejects(**arguments(num_true=1))
    yield rejects(**arguments(true_classes=np.int64([[0, 50]])))


@record("AllCandidateSampler")
def _(g):
    yield case(true_classes=g.array((4, 2), np.int64, 0, 5), num_true=2, num_sampled=5, unique=True)


@record("ComputeAccidentalHits")
def _(g):
    for sampled in ([3, 1, 3, 7, 0], [99], []):
        yield case(true_classes=g.array((6, 2), np.int64, 0, 5), sampled_candidates=np.int64(sampled), num_true=2)
    yield rejects(true_classes=np.int64([1]), sampled_candidates=np.int64([1]), num_true=1)


test_op = suite(__name__)
