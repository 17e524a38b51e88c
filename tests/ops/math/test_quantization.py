from itertools import product

import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import bfloat16, case, record, rejects

TYPES = [tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32]
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
RANGES = [(-2.0, 2.5), (0.5, 3.0), (-3.1, -0.2), (0.0, 0.0)]
CHANNELS = {"min_range": [-1.0, 0.0, -4.0], "max_range": [3.0, 2.0, 1.0], "axis": 1}


def levels(g, shape, dtype, bits=None):
    storage = np.dtype(dtype.name[1:])
    low, high = (np.iinfo(storage).min, np.iinfo(storage).max + 1) if bits is None else (-(1 << bits), 1 << bits)
    return tf.bitcast(g.array(shape, storage, low, high), dtype)


@record("QuantizeV2")
def _(g):
    x = np.concatenate([g.array((60, 3), low=-4, high=4), np.arange(-30, 30, dtype=np.float32).reshape(20, 3) / 128])
    for dtype, mode, (low, high) in product(TYPES, MODES, RANGES):
        yield case(input=x, min_range=low, max_range=high, T=dtype, mode=mode)
    for rounding, narrow in product(["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"], [False, True]):
        attrs = {"T": tf.qint8, "mode": "SCALED", "round_mode": rounding, "narrow_range": narrow}
        yield case(input=x, min_range=-1.0, max_range=127 / 64, **attrs)
        yield case(input=x, **CHANNELS, **attrs)
    yield case(input=x, **CHANNELS, T=tf.quint8)
    yield case(input=x, min_range=0.0, max_range=0.1, T=tf.quint8, ensure_minimum_range=0.5)
    yield case(input=x[:0], min_range=0.0, max_range=1.0, T=tf.quint8)
    yield rejects(input=x, min_range=1.0, max_range=0.0, T=tf.quint8)
    yield rejects(input=x, min_range=0.0, max_range=1.0, T=tf.quint8, round_mode="HALF_TO_EVEN")
    yield rejects(input=x, **CHANNELS, T=tf.quint8, mode="MIN_FIRST")
    yield rejects(input=x[:, :2], **CHANNELS, T=tf.quint8)


@record("Dequantize")
def _(g):
    for dtype, mode, (low, high) in product(TYPES, MODES, RANGES):
        yield case(input=levels(g, (9, 3), dtype), min_range=low, max_range=high, mode=mode)
    yield case(input=levels(g, (9, 3), tf.qint8), **CHANNELS, mode="SCALED", narrow_range=True)
    yield case(input=levels(g, (9, 3), tf.quint8), **CHANNELS)
    yield case(input=levels(g, (), tf.quint8), min_range=-1.0, max_range=1.0, dtype=bfloat16)
    yield rejects(input=levels(g, (9, 2), tf.quint8), **CHANNELS)


@record("Requantize", "RequantizationRange", "QuantizeDownAndShrinkRange")
def _(g):
    attrs = {} if g.op == "RequantizationRange" else {"out_type": tf.quint8}
    if g.op == "Requantize":
        attrs |= {"requested_output_min": -1.7, "requested_output_max": 2.3}
    for low, high, bits in [(-2.0, 2.5, 31), (-4321.0, 4321.0, 20), (0.0, 3.0, 30), (1.0, 1.0, 8)]:
        yield case(input=levels(g, (500,), tf.qint32, bits), input_min=low, input_max=high, **attrs)
    operands = {"input": levels(g, (5,), tf.qint32), "input_min": -1.0, "input_max": 1.0} | attrs
    if g.op == "Requantize":
        yield rejects(**operands | {"input_min": [-1.0, 0.0]})
        yield case(**operands | {"requested_output_min": 0.0, "requested_output_max": 0.0})
        yield rejects(**operands | {"requested_output_min": 0.5})
        yield case(**operands | {"input": levels(g, (500,), tf.qint32), "input_max": 3.0, "out_type": tf.qint8})


test_op = suite(__name__)
