import numpy as np
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

BOXES = np.float32([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.7, 0.65], [0.3, 0.3, 0.3, 0.3]]])


@record("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", "StatelessSampleDistortedBoundingBox")
def _(g):
    def given(number=1, **changes):
        seeds = {"seed": np.array([number, 7], (np.int32, np.int64)[number % 2])}
        seeds = seeds if "Stateless" in g.op else {"seed": number, "seed2": 7}
        return (
            {"image_size": np.int32([97, 64, 3]), "bounding_boxes": BOXES, "min_object_covered": 0.1} | seeds | changes
        )

    for dtype in g.dtypes():
        yield case(**given(image_size=np.array([50, 120, 1], dtype)))
    for number in range(1, 9):
        yield case(**given(number, min_object_covered=0.9, aspect_ratio_range=[0.3, 3.0], area_range=[0.01, 0.6]))
    yield case(**given(min_object_covered=1.0, area_range=[0.001, 0.002], max_attempts=3))
    yield case(**given(bounding_boxes=BOXES[:, :0], use_image_if_no_bounding_boxes=True))
    for bad in ({"bounding_boxes": BOXES[:, :0]}, {"bounding_boxes": BOXES * 2}, {"area_range": [0.5, 2.0]}):
        yield rejects(**given(**bad))


def test_the_public_functions():
    def sample(tf):
        tf.random.set_seed(None)  # which also starts each op's stream again
        return [
            *tf.image.stateless_sample_distorted_bounding_box([40, 50, 3], BOXES, [1, 2], area_range=[0.1, 0.3]),
            *tf.image.sample_distorted_bounding_box([40, 50, 3], BOXES, seed=11),
            *tf.compat.v1.image.sample_distorted_bounding_box([40, 50, 3], BOXES, 5, 6),
            tf.math.sobol_sample(3, 5, 2),
        ]

    for got, want in zip(sample(tensorlet), sample(tf), strict=True):
        np.testing.assert_array_equal(got, want)


test_op = suite(__name__)
