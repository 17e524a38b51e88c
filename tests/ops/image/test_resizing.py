import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record, rejects

SIZES = [
    ((5, 7), (8, 3)),
    ((3, 4), (6, 12)),
    ((23, 9), (2, 4)),
    ((4, 5), (4, 5)),
    ((6, 1), (1, 5)),
    ((2, 3), (82, 141)),  # whole factors at which float32 rounding moves a pixel
    ((14, 26), (46, 11)),
]
FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]


def problems(g):
    """Images, the new size and attrs."""
    for dtype in g.dtypes():
        yield g.array((2, 5, 7, 3), dtype), (8, 3), {}
    for grid in {}, {"align_corners": True}, *([] if g.op == "ResizeArea" else [{"half_pixel_centers": True}]):
        for old, new in SIZES:
            yield g.array((1, *old, 2)), new, grid


@record("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
def _(g):
    for images, size, grid in problems(g):
        yield case(images=images, size=size, **grid)
    images = g.array((1, 6, 5, 1))
    yield case(images=images[:0], size=[3, 4])
    images[0, 2, 2] = np.nan
    yield case(images=images, size=[9, 7])
    yield rejects(images=images, size=[0, 4])
    yield rejects(images=images, size=[4])
    yield rejects(images=images[0], size=[3, 4])
    yield rejects(images=images[:, :0], size=[3, 4])
    if g.op != "ResizeArea":
        yield rejects(images=images, size=[3, 4], align_corners=True, half_pixel_centers=True)


@record("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad")
def _(g):
    for images, size, grid in problems(g):
        shape = (len(images), *size, images.shape[3])
        if "Nearest" in g.op:
            given = {"grads": g.array(shape, int, 0, 5).astype(images.dtype), "size": images.shape[1:3]}
        else:
            given = {"grads": g.array(shape, low=-0.2, high=0.2), "original_image": images}
        if images.dtype == np.float64:
            yield case(**given, **grid).within(1e-6, 1e-6, "TensorFlow multiplies in float32")
        else:
            yield case(**given, **grid)
    yield rejects(**given | {"grads": given["grads"][0]})


@record("ScaleAndTranslate", "ScaleAndTranslateGrad")
def _(g):
    def problem(old, new, dtype=np.float32, **given):
        images, given = g.array((2, *old, 3), dtype), {"scale": np.float32(new) / np.float32(old)} | given
        given = {"translation": [0.0, 0.0]} | given
        if g.op.endswith("Grad"):
            return given | {"grads": g.array((2, *new, 3)), "original_image": images}
        return given | {"images": images, "size": new}

    for dtype in g.dtypes():
        yield case(**problem((5, 7), (8, 3), dtype))
    for name in FILTERS:
        yield case(**problem((23, 6), (5, 9), kernel_type=name))
        yield case(**problem((12, 9), (6, 4), kernel_type=name, antialias=False))
        yield case(**problem((7, 8), (9, 9), kernel_type=name, scale=[0.7, 1.6], translation=[2.3, -1.5]))
    yield rejects(**problem((3, 3), (4, 4), kernel_type="sinc"))
    yield rejects(**problem((3, 3), (4, 4), scale=[0.0, 1.0]))


gradient_departs(
    "ResizeBicubic",
    why="TensorFlow has no gradient for half and bfloat16",
    when=lambda call, index: call.inputs[0].itemsize == 2,
)

test_op = suite(__name__)
