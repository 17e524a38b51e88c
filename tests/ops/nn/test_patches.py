import numpy as np

from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.records import case, record, rejects

STEPS = [
    {"strides": [1, 2, 1, 1], "rates": [1, 1, 1, 1], "padding": "SAME"},
    {"strides": [1, 1, 3, 1], "rates": [1, 2, 3, 1], "padding": "SAME"},
    {"strides": [1, 2, 2, 1], "rates": [1, 2, 1, 1], "padding": "VALID"},
]


@record("ExtractImagePatches")
def _(g):
    for dtype in g.dtypes():
        yield case(images=g.array((2, 7, 6, 3), dtype), ksizes=[1, 3, 2, 1], **STEPS[0])
    for steps in STEPS:
        yield case(images=g.array((1, 8, 9, 2)), ksizes=[1, 2, 3, 1], **steps)
    yield case(images=g.array((0, 8, 9, 2)), ksizes=[1, 2, 3, 1], **STEPS[0])
    yield rejects(images=g.array((8, 9, 2)), ksizes=[1, 2, 3, 1], **STEPS[0])


@record("ExtractVolumePatches")
def _(g):
    attrs = {"ksizes": [1, 2, 3, 2, 1], "strides": [1, 2, 1, 3, 1]}
    for dtype in g.dtypes():
        yield case(input=g.array((2, 5, 4, 6, 2), dtype), padding="SAME", **attrs)
    yield case(input=g.array((1, 5, 4, 6, 3)), padding="VALID", **attrs)
    yield rejects(input=g.array((5, 4, 6, 3)), padding="VALID", **attrs)


@record("Dilation2D", "Dilation2DBackpropInput", "Dilation2DBackpropFilter")
def _(g):
    def problem(x, filters, steps):
        given = {"input": x, "filter": filters} | steps
        if g.op != "Dilation2D":
            given["out_backprop"] = g.array(ours("Dilation2D", **given)[0].shape, int, 0, 3).astype(x.dtype)
        return given

    for dtype in g.dtypes():
        yield case(**problem(g.array((2, 7, 6, 3), dtype), g.array((3, 2, 3), dtype, 1, 3), STEPS[0]))
    x, filters = g.array((2, 8, 9, 2)), g.array((3, 3, 2))
    x[0, 2, 2], x[1, 4, 4] = np.nan, np.inf
    for steps in STEPS:
        yield case(**problem(x, filters, steps))
    yield rejects(**problem(x, filters, STEPS[0]) | {"filter": g.array((3, 3, 5))})


test_op = suite(__name__)
