import itertools

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record, rejects

TIES = np.float32(list(itertools.product([0, 0.5, 1], repeat=3))).reshape(3, 9, 3)


@record("RGBToHSV", "HSVToRGB")
def _(g):
    for dtype in g.dtypes():
        yield case(images=g.array((2, 4, 3), dtype, 0, 1))
    for images in TIES, TIES[0, 5], TIES[:0], g.array((20, 3)):
        yield case(images=images)
    yield rejects(images=g.array((2, 4)))


@record("AdjustHue", "AdjustSaturation")
def _(g):
    name = "delta" if g.op == "AdjustHue" else "scale"
    for amount in 0.0, 0.3, -0.8, 1.0, 2.6:
        for images in TIES, g.array((2, 4, 5, 3), low=0, high=1), g.array((4, 5, 3), low=-1, high=1):
            yield case(images=images, **{name: amount})
    yield case(images=TIES[:0], **{name: 0.5})
    yield rejects(images=TIES[0], **{name: 0.5})
    yield rejects(images=TIES, **{name: [0.5, 1]})


@record("AdjustContrast", "AdjustContrastv2")
def _(g):
    bounds = {"min_value": -2.0, "max_value": 5.0} if g.op == "AdjustContrast" else {}
    for dtype in g.dtypes():
        yield case(images=g.array((2, 4, 5, 3), dtype), contrast_factor=1.7, **bounds)
    yield case(images=g.array((4, 5, 1)), contrast_factor=-0.5, **bounds)
    yield case(images=g.array((0, 4, 5, 1)), contrast_factor=2.0, **bounds)
    if not bounds:
        yield rejects(images=g.array((4, 5)), contrast_factor=2.0)


@record("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def _(g):
    colors = {"colors": g.array((3, 4))} if g.op.endswith("V2") else {}
    corners = g.array((2, 23, 2), low=-0.4, high=1.1)
    boxes = np.concatenate([corners, corners + g.array((2, 23, 2), low=-0.1, high=0.7)], 2)
    for dtype in g.dtypes():
        for channels in 1, 3, 4:
            yield case(images=g.array((2, 20, 17, channels), dtype), boxes=boxes, **colors)
    yield case(images=g.array((2, 5, 5, 3)), boxes=boxes[:, :0], **colors)
    if colors:
        yield case(images=g.array((2, 20, 17, 3)), boxes=boxes, colors=g.array((0, 4)))
    yield rejects(images=g.array((2, 5, 5, 2)), boxes=boxes, **colors)


gradient_departs(
    "RGBToHSV",
    why="TensorFlow's gradient is wrong where a channel is not positive, and another choice where two are equal",
    when=lambda call, index: (call.inputs[0] <= 0).any() or not np.diff(np.sort(call.inputs[0])).all(),
)

test_op = suite(__name__)
