import numpy as np
import pytest

from tests.ops.harness import suite
from tests.ops.layouts import check_channels_first, ours
from tests.ops.records import case, record, rejects, uninitialized

# Space, window, strides, padding.
PLANE = [
    ((7, 6), (3, 3), (2, 2), "SAME"),
    ((6, 8), (2, 2), (2, 2), "VALID"),
    ((5, 7), (2, 4), (1, 1), "SAME"),
    ((9, 8), (3, 2), (2, 3), "VALID"),
    ((2, 3), (5, 4), (1, 2), "SAME"),
    ((7, 5), (7, 5), (1, 1), "VALID"),
    ((7, 8), (1, 2), (3, 3), "SAME"),
]
VOLUME = [
    ((5, 4, 6), (3, 2, 3), (2, 1, 2), "SAME"),
    ((4, 6, 5), (2, 2, 2), (2, 2, 2), "VALID"),
    ((3, 5, 4), (1, 3, 2), (1, 1, 3), "SAME"),
]
HALVING = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
EXPLICIT = {
    "ksize": [1, 3, 3, 1],
    "strides": [1, 2, 1, 1],
    "padding": "EXPLICIT",
    "explicit_paddings": [0, 0, 2, 1, 0, 2, 0, 0],
}


def problems(g):
    def problem(geometry, dtype=np.float32, batch=2, channels=3):
        space, window, strides, padding = geometry
        attrs = {"ksize": [1, *window, 1], "strides": [1, *strides, 1], "padding": padding}
        return g.array((batch, *space, channels), dtype), attrs

    geometries = VOLUME if "3D" in g.op else PLANE
    for dtype in g.dtypes():
        x, attrs = problem(geometries[0], dtype)
        # TensorFlow's MaxPoolGradGrad finds a double maximum only if it is also a float.
        yield (x.astype(np.float32).astype(dtype) if "GradGrad" in g.op else x), attrs
    if "Argmax" not in g.op and g.op != "MaxPool3DGradGrad":  # which TensorFlow refuses
        yield problem(geometries[0], batch=0)
    for geometry in geometries:
        yield problem(geometry)
    x, attrs = problem(geometries[0], channels=19)
    yield np.rint(x / 2), attrs  # ties
    yield -np.abs(x), attrs  # padding must not win


def pooled(x, attrs):
    wide = x if x.dtype == np.float64 and x.ndim == 4 else x.astype(np.float32)
    return ours("MaxPool3D" if x.ndim == 5 else "MaxPool", input=wide, **attrs)[0].astype(x.dtype)


@record("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
def _(g):
    name = "value" if g.op == "AvgPool" else "input"
    for x, attrs in problems(g):
        yield case(**{name: x}, **attrs)
    special = x.copy()
    special[0, 1, 1], special[1, 2, 3] = np.inf, -np.inf
    if "3D" not in g.op:  # where TensorFlow treats NaN by its place
        special[0, 3, 2], special[1, :3, :3, 0], special[1, :3, :3, 1] = np.nan, np.nan, -np.inf
    yield case(**{name: special}, **attrs)
    yield rejects(**{name: x[0]}, **attrs)
    yield rejects(**{name: x}, **attrs | {"ksize": [1] * 6})
    yield rejects(**{name: x}, **attrs | {"ksize": [1, 0, *attrs["ksize"][2:]]})
    yield rejects(**{name: x}, **attrs | {"ksize": [2, *attrs["ksize"][1:]]})
    if g.op in ("MaxPool", "MaxPoolV2"):
        yield case(input=g.array((2, 3, 2, 6)), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
        yield rejects(input=g.array((2, 3, 2, 7)), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
        yield rejects(input=g.array((2, 3, 2, 6)), ksize=[1, 2, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
        yield case(input=g.array((1, 1, 4, 2)), **HALVING)
    if g.op == "MaxPool":
        yield case(input=x, **EXPLICIT)
        yield rejects(input=x, **EXPLICIT | {"ksize": [1, 1, 1, 1]})


@record("MaxPoolWithArgmax")
def _(g):
    for x, attrs in problems(g):
        yield case(input=x, **attrs)
    x[0, 0, 0], x[0, 3, 3], x[1, :4] = np.nan, np.nan, -np.inf
    yield case(input=x, include_batch_in_index=True, **attrs)
    yield case(input=x, Targmax=np.int32, **attrs)
    yield rejects(input=x[0], **attrs)


@record("MaxPoolGradWithArgmax")
def _(g):
    for index, (x, attrs) in enumerate(problems(g)):
        attrs["include_batch_in_index"] = index % 2 == 0
        y, argmax = ours("MaxPoolWithArgmax", input=x, **attrs)
        yield case(input=x, grad=g.array(y.shape, x.dtype), argmax=argmax, **attrs)
    yield rejects(input=x, grad=y[1:], argmax=argmax, **attrs)


@record("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", "MaxPoolGradGrad", "MaxPoolGradGradV2", "MaxPool3DGradGrad")
def _(g):
    for x, attrs in [*problems(g), *([(g.array((2, 5, 6, 2)), EXPLICIT)] if g.op == "MaxPoolGrad" else [])]:
        y = pooled(x, attrs)
        grad = g.array(x.shape if "GradGrad" in g.op else y.shape, x.dtype)
        yield case(orig_input=x, orig_output=y, grad=grad, **attrs)
    yield rejects(orig_input=x, orig_output=y, grad=grad[1:], **attrs)
    yield rejects(orig_input=x, orig_output=y[1:], grad=grad, **attrs)


@record("AvgPoolGrad", "AvgPool3DGrad")
def _(g):
    for x, attrs in problems(g):
        grad = g.array(pooled(x, attrs).shape, x.dtype)
        yield case(orig_input_shape=np.int32(x.shape), grad=grad, **attrs)
    yield rejects(orig_input_shape=np.int32(x.shape[1:]), grad=grad, **attrs)


uninitialized("MaxPool", "MaxPoolV2")

test_op = suite(__name__)


@pytest.mark.parametrize(
    ("op", "images"),
    [
        ("AvgPool", ["value"]),
        *((op, ["input"]) for op in ("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool3D")),
        *((op, ["grad"]) for op in ("AvgPoolGrad", "AvgPool3DGrad")),
        *((op, ["orig_input", "orig_output", "grad"]) for op in ("MaxPoolGrad", "MaxPool3DGrad", "MaxPoolGradGradV2")),
    ],
)
def test_channels_first(op, images):
    check_channels_first(op, images)
