import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record

POINTS = [0, 1e-3, 0.3, 1, 1.99, 2, 2.01, 3.7, 8, 10.5, 24.9, 25.1, 60, -0.4, -5, -30, np.nan]


@record(*(f"Bessel{kind}{n}" for kind in "IJKY" for n in "01"), *(f"Bessel{kind}{n}e" for kind in "IK" for n in "01"))
def _(g):
    for dtype in g.dtypes():
        # Below float64, TensorFlow's Y1 of 0 is NaN; Tensorlet gives the limit.
        yield case(x=np.array(POINTS[g.op == "BesselY1" and dtype != np.float64 :], dtype))
    yield case(x=np.geomspace(1e-9, 600, 200))
    yield case(x=np.float32(0.25))
    yield case(x=g.array((0, 2)))


gradient_departs(
    "BesselY0",
    why="The slope at zero is infinite here, and NaN in TensorFlow",
    when=lambda call, index: (call.inputs[0] <= 0).any(),
)

test_op = suite(__name__)
