import numpy as np
import pytest

from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.records import Generator, case, gradient_departs, record, rejects

BOXES = np.float32([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], [0.8, 0.9, 0.3, 0.1], [-0.3, 0.4, 1.2, 1.5], [0.5] * 4])
TRANSFORMS = np.float32(
    [[0.83, -0.41, 1.37, 0.39, 0.94, -2.21, 0.011, -0.023], [3.1, 0, -17.3, 0.27, -4.3, 19.1, 0, 0]]
)


@record("CropAndResize", "CropAndResizeGradImage", "CropAndResizeGradBoxes")
def _(g):
    def problem(size, dtype=np.float32, shape=(2, 7, 6, 3), **given):
        given = {"boxes": BOXES, "box_ind": np.int32([0, 1, 1, 0, 1])} | given
        if g.op == "CropAndResize":
            return given | {"image": g.array(shape, dtype), "crop_size": size, "extrapolation_value": -7.0}
        given["grads"] = g.array((len(given["boxes"]), *size, 3), low=-0.1, high=0.1)
        return given | ({"image": g.array(shape, dtype)} if "Boxes" in g.op else {"image_size": shape, "T": dtype})

    for dtype in g.dtypes():
        checked = case(**problem((4, 5), dtype))
        yield checked.within(1e-6, 1e-6, "float32 terms") if "Image" in g.op and dtype == np.float64 else checked
    for method in ["bilinear"] if "Boxes" in g.op else ["bilinear", "nearest"]:
        for size in (1, 1), (13, 1), (3, 11):
            yield case(**problem(size, method=method))
    if g.op == "CropAndResize":  # rounding decides whether the last row and column are inside
        edges = np.concatenate([g.array((60, 2), low=0, high=0.9), np.ones((60, 2), np.float32)], 1)
        yield case(**problem((8, 12), shape=(1, 30, 14, 1), boxes=edges, box_ind=np.zeros(60, np.int32)))
        yield case(**problem((2, 2), boxes=BOXES[:0], box_ind=np.int32([])))
        yield rejects(**problem((2, 2), boxes=BOXES * np.nan))
        yield rejects(**problem((0, 2)))
    yield rejects(**problem((2, 2), box_ind=np.int32([0, 1, 2, 0, 0])))
    yield rejects(**problem((2, 2), boxes=BOXES[:, :3]))


@record("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _(g):
    given = {"transforms": TRANSFORMS, "output_shape": [8, 9]} | ({"fill_value": 2.5} if g.op.endswith("3") else {})
    for dtype in g.dtypes("dtype"):
        images = g.array((2, 6, 5, 3), dtype)
        yield case(images=images, interpolation="NEAREST", **given)
        halves = given | {"transforms": np.float32([[0.5, 0, -0.5, 0, 0.75, 0, 0, 0]])}
        yield case(images=images, interpolation="BILINEAR", **halves)
    images = g.array((2, 6, 5, 2), low=0, high=1)
    for fill_mode in "CONSTANT", "REFLECT", "WRAP", "NEAREST":
        for interpolation in "NEAREST", "BILINEAR":
            yield case(images=images, interpolation=interpolation, fill_mode=fill_mode, **given)
        yield case(images=images[:, :1], interpolation="BILINEAR", fill_mode=fill_mode, **given)
    vanishing = np.float32([[1, 0, -0.5, 0, 1, 0.5, -0.5, 0]])
    yield case(images=images, interpolation="NEAREST", **given | {"transforms": vanishing})
    yield rejects(images=images, interpolation="NEAREST", **given | {"transforms": TRANSFORMS[:, :6]})
    yield rejects(images=images[0], interpolation="NEAREST", **given)


@record("ExtractGlimpse", "ExtractGlimpseV2")
def _(g):
    given = {"input": g.array((6, 9, 8, 2)), "size": [3, 4], "uniform_noise": False, "noise": "zero"}
    for centered in False, True:
        yield case(offsets=g.array((6, 2), low=-1, high=1), centered=centered, **given)
        yield case(offsets=g.array((6, 2), low=-4, high=9), centered=centered, normalized=False, **given)
    yield case(input=given["input"], size=[2, 3], offsets=np.zeros((6, 2), np.float32))
    yield rejects(offsets=g.array((5, 2)), **given)
    yield rejects(offsets=g.array((6, 2)), **given | {"uniform_noise": True})


gradient_departs(
    "CropAndResize",
    why="At the image's edge, TensorFlow's gradient for a box may round a sample outside that its value has inside",
    when=lambda call, index: index == 1 and (call.inputs[1][:, 2:] == 1).all(),
)

test_op = suite(__name__)


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_is_filled_with_noise_in_the_range_of_its_image(noise):
    images = Generator("noise").array((1, 4, 4, 2), low=5, high=6)
    attrs = {"centered": False, "normalized": False, "uniform_noise": False, "noise": noise}
    (glimpse,) = ours("ExtractGlimpseV2", input=images, size=[9, 9], offsets=[[0.0, 0.0]], **attrs)
    np.testing.assert_array_equal(glimpse[:, :4, :4], images)
    assert images.min() <= glimpse.min() and glimpse.max() <= images.max() and glimpse[:, 4:].std() > 0.1
