import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario, unconjugated, uninitialized

KINDS = ("Sum", "Prod", "Min", "Max")
SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
IDS = np.int32([1, 1, 1, 2, 4, 4])
PICKS = np.int32([3, 0, 3, 1, 4, 2])


@record(*(f"Segment{kind}" for kind in (*KINDS, "Mean")))
def _(g):
    for dtype in g.dtypes():
        yield case(data=g.array((6, 2), dtype), segment_ids=IDS)
        yield case(data=g.array((6, 9), dtype), segment_ids=IDS)
    for shape in [(6,), (6, 3, 4), (6, 0)]:
        yield case(data=g.array(shape), segment_ids=np.int64(IDS))
    yield case(data=g.array((3, 2)), segment_ids=[0, 1, 2])
    yield case(data=g.array((0, 2)), segment_ids=IDS[:0])
    yield case(data=np.int8([100, 100, -100, -101]), segment_ids=[0, 0, 1, 1])
    for ids in ([1, 0, 2], [-1, 0, 0], [0, 0]):
        yield rejects(data=g.array((3, 2)), segment_ids=ids)


@record(*(f"UnsortedSegment{kind}" for kind in KINDS))
def _(g):
    for dtype in g.dtypes():
        yield case(data=g.array((6, 2), dtype), segment_ids=np.int32([3, 0, 3, -1, 0, 1]), num_segments=5)
    for dtype in g.dtypes("Tindices"):
        yield case(data=g.array((2, 3, 4)), segment_ids=g.array((2, 3), dtype, 0, 3), num_segments=np.int64(3))
    yield case(data=g.array((3,)), segment_ids=1, num_segments=2)
    yield case(data=g.array((0, 2)), segment_ids=IDS[:0], num_segments=2)
    yield case(data=np.float32([np.inf, -np.inf, 1]), segment_ids=[0, 1, 2], num_segments=3)
    for ids, count in [([0, 3], 3), ([0], 3), ([0, 0], -1)]:
        yield rejects(data=g.array((2, 2)), segment_ids=ids, num_segments=count)


@record(*(f"Segment{kind}V2" for kind in KINDS))
def _(g):
    def build():
        @tf.function(jit_compile=True)  # TensorFlow has these only under XLA
        def reduce(data):
            return [getattr(tf.raw_ops, g.op)(data=data, segment_ids=IDS, num_segments=n) for n in (3, 6)]

        return [reduce(tf.constant(g.array((6, 2), dtype))) for dtype in (np.float32, np.int32)]

    yield scenario(build)


@record(*SPARSE, *(name + "WithNumSegments" for name in SPARSE))
def _(g):
    count = {"num_segments": 7} if "With" in g.op else {}
    for dtype in g.dtypes():
        yield case(data=g.array((5, 2), dtype), indices=PICKS, segment_ids=IDS, **count)
    for shape in [(5,), (5, 3, 4)]:
        yield case(data=g.array(shape), indices=np.int64(PICKS), segment_ids=np.int64(IDS), **count)
    yield case(data=g.array((5, 2)), indices=PICKS[:0], segment_ids=IDS[:0], **count)
    for indices, ids in [([0, 5], [0, 0]), ([0, -1], [0, 1]), ([0, 1, 1], [1, 0, 2]), ([0], [-1]), ([0], [0, 1])]:
        yield rejects(data=g.array((5, 2)), indices=indices, segment_ids=ids, **count)
    if count:
        yield case(data=g.array((5, 2)), indices=PICKS, segment_ids=IDS, num_segments=np.int64(5))
        yield rejects(data=g.array((5, 2)), indices=PICKS, segment_ids=IDS, num_segments=4)


@record(*(name + suffix for name in SPARSE for suffix in ("Grad", "GradV2")))
def _(g):
    rows = {"dense_output_dim0" if "V2" in g.op else "output_dim0": 7}
    for dtype in g.dtypes():
        yield case(grad=g.array((5, 2), dtype), indices=PICKS, segment_ids=IDS, **rows)
    yield case(grad=g.array((5,)), indices=np.int64(PICKS), segment_ids=np.int64(IDS), **rows)
    if "V2" in g.op:  # the other leaves its result uninitialised
        yield case(grad=g.array((0, 2)), indices=PICKS[:0], segment_ids=IDS[:0], **rows)
    yield rejects(grad=g.array((5, 2)), indices=PICKS + 4, segment_ids=IDS, **rows)
    yield rejects(grad=g.array((4, 2)), indices=PICKS, segment_ids=IDS, **rows)


uninitialized(*(f"SparseSegment{kind}{form}" for kind in ("Sum", "Mean", "SqrtN") for form in ("", "WithNumSegments")))
unconjugated("SegmentProd", "UnsortedSegmentProd")

test_op = suite(__name__)
