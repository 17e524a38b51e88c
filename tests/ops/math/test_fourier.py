import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, gradient_departs, record, rejects


def names(*kinds):
    return [kind + suffix for kind in kinds for suffix in ("", "2D", "3D")]


def rank(op):
    return int(op[-2]) if op.endswith("D") else 1


@record(*names("FFT", "IFFT"))
def _(g):
    for dtype in g.dtypes("Tcomplex"):
        for shape in [(2, 3, 4, 8), (3, 1, 7)[-rank(g.op) :], (0, 2, 2, 2), (2, 2, 0)]:
            yield case(input=g.array(shape, dtype, -1, 1))
    yield rejects(input=g.array((2,) * (rank(g.op) - 1), np.complex64))


@record(*names("RFFT", "IRFFT"))
def _(g):
    for real, pair in [(np.float32, np.complex64), (np.float64, np.complex128)]:
        dtype, attrs = (pair, {"Treal": real}) if g.op.startswith("I") else (real, {"Tcomplex": pair})
        for lengths in ([3, 4, 8], [2, 3, 5], [1, 1, 1]):
            yield case(input=g.array((2, 3, 4, 8), dtype, -1, 1), fft_length=lengths[-rank(g.op) :], **attrs)
        yield case(input=g.array((0, 3, 4, 8), dtype), fft_length=[3, 4, 8][-rank(g.op) :], **attrs)
        for lengths in ([3, 4, 16][-rank(g.op) :], [2] * 4, [-1] * rank(g.op)):
            yield rejects(input=g.array((3, 4, 8), dtype), fft_length=lengths, **attrs)


@record(*(f"Batch{kind}{rank}" for kind in ("FFT", "IFFT") for rank in ("", "2D", "3D")))
def _(g):
    yield case(input=g.array((2, 3, 2, 4), np.complex64)).answered_by(getattr(tf.raw_ops, g.op.removeprefix("Batch")))


gradient_departs(
    "RFFT",
    "RFFT2D",
    "IRFFT",
    "IRFFT2D",
    why="TensorFlow's gradient is wrong if `fft_length` crops the input, or is odd for an inverse",
    when=lambda call, index: (
        "IRFFT" in call.op or call.inputs[0].shape[-call.inputs[1].size :] != tuple(call.inputs[1])
    ),
)

test_op = suite(__name__)
