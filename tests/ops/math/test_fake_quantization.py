from itertools import product

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

RANGES = [(-6, 6), (-0.1, 63.65), (0.5, 2), (-3, -1), (0, 255 / 64)]
GRIDS = [{}, {"num_bits": 4, "narrow_range": True}, {"num_bits": 16}]


def samples(g, dtype=np.float32):
    """Three columns of random values, and of ties between levels."""
    return np.concatenate([g.array((40, 3), dtype, -7, 7), np.arange(-30, 30, dtype=dtype).reshape(20, 3) / 128])


@record(*(f"FakeQuantWithMinMax{k}{s}" for k in ("Args", "Vars", "VarsPerChannel") for s in ("", "Gradient")))
def _(g):
    def operands(x, low, high):
        if "PerChannel" in g.op:
            low, high = [low, 0, -1], [high, 0, 1]
        bounds = [float(b) if "Args" in g.op else np.float32(b) for b in (low, high)]
        gradients = {"gradients": g.array(x.shape, low=0)} if "Gradient" in g.op else {}
        return {"inputs": x, "min": bounds[0], "max": bounds[1]} | gradients

    for (low, high), grid in product(RANGES, GRIDS):
        yield case(**operands(samples(g), low, high), **grid)
    for x in (np.float32([np.inf, -np.inf, 0]), g.array((0, 3)), g.array((2, 2, 3))):
        yield case(**operands(x, -1, 2))
    yield (rejects if "Args" in g.op else case)(**operands(samples(g), 0, 0))
    yield rejects(**operands(samples(g), -1, 1), num_bits=1)
    if "PerChannel" in g.op:
        yield rejects(**operands(g.array((2, 4)), -1, 1))


@record("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def _(g):
    def operands(x, low, high, num_bits=8, **attrs):
        return {
            "input": x,
            "input_min": x.dtype.type(low),
            "input_max": x.dtype.type(high),
            "num_bits": num_bits,
        } | attrs

    for dtype, signed, given, narrow in product(g.dtypes(), *[[False, True]] * 3):
        attrs = {"signed_input": signed, "range_given": given, "narrow_range": narrow}
        yield case(**operands(samples(g, dtype), -2, 1.5, **attrs))
        if "V3" in g.op or not given:  # TensorFlow's other versions refuse given ranges that are not scalars
            yield case(**operands(samples(g, dtype), [-1, 0, -4], [3, 2, 1], 4, axis=1, **attrs))
    yield case(**operands(np.zeros(3, np.float32), 0, 0, range_given=False))
    if "V3" not in g.op:
        for mode in ("HALF_UP", "HALF_TO_EVEN"):
            yield case(**operands(samples(g), -2, 1, range_given=True, round_mode=mode))
    yield rejects(**operands(samples(g), 2, 1, range_given=True))
    yield rejects(**operands(samples(g), -1, 1, 0))
    yield rejects(**operands(samples(g), [-1], [1], axis=2))


@record("QuantizeAndDequantize")
def _(g):
    for dtype, given in product(g.dtypes(), [False, True]):
        yield case(
            input=samples(g, dtype), range_given=given, input_min=-2.0, input_max=3.0, signed_input=given, num_bits=5
        )


@record("QuantizeAndDequantizeV4Grad")
def _(g):
    for dtype, (low, high, axis) in product(g.dtypes(), [(-1, 2, -1), ([-1, 0, -4], [3, 2, 1], 1)]):
        x = samples(g, dtype)
        yield case(gradients=x + 1, input=x, input_min=dtype.type(low), input_max=dtype.type(high), axis=axis)


test_op = suite(__name__)
