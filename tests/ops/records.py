"""How an op's test record is written: see docs/internals/adding-an-op.md."""

import zlib
from dataclasses import dataclass, field
from functools import cache

import ml_dtypes
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tensorlet.core import registry

bfloat16 = ml_dtypes.bfloat16
FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]
INTEGERS = [tf.int32, tf.int64, tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
REQUIRED = [*FLOATS, *INTEGERS, tf.bool, tf.string]
"""A record must try each of these that TensorFlow's CPU kernel takes."""
SPECIALS = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]

RECORDS = {}
DEPARTURES = {}


@dataclass
class Case:
    arguments: dict = field(default_factory=dict)
    fails: bool = False
    build: object = None
    compare: object = None
    tolerance: dict = field(default_factory=dict)
    successor: object = None
    check: object = None

    def within(self, rtol, atol, why):
        """Replaces the default tolerance, where TensorFlow's own arithmetic is the cause."""
        assert why
        self.tolerance = {"rtol": rtol, "atol": atol}
        return self

    def answered_by(self, successor):
        """For an old op that TensorFlow can no longer run: `successor(**arguments)` gives its outputs by newer ops."""
        self.successor = successor
        return self

    def compared_by(self, compare):
        """For answers that are not unique: `compare(got, want)` asserts on the two flat lists of outputs."""
        self.compare = compare
        return self


def case(**arguments):
    """Inputs and attrs by name, as `tf.raw_ops` takes them. TensorFlow must accept them."""
    return Case(arguments)


def rejects(**arguments):
    """Bad input: TensorFlow must raise an `OpError`, and Tensorlet one of the same class."""
    return Case(arguments, fails=True)


def scenario(build, fails=False):
    """For ops with state or functions. `build()` makes a TensorFlow graph and returns steps to run in one session.

    A step is a tensor, an operation, a list of those, or a `(fetches, feed_dict)` pair. With `fails`, the last step
    must raise.
    """
    return Case(build=build, fails=fails)


def recorded(check):
    """For an add-on that cannot be installed beside the tests' TensorFlow: `check()` compares with stored answers."""
    return Case(check=check)


@cache
def cpu_dtypes(op, attr):
    """The values of a type attr for which TensorFlow has a CPU kernel, among `REQUIRED` and the complex types."""
    declared = next(a for a in op_def_registry.get(op).attr if a.name == attr)
    candidates = [*REQUIRED, tf.complex64, tf.complex128]
    allowed = set(declared.allowed_values.list.type) or {dtype.as_datatype_enum for dtype in candidates}
    found = set()
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            constraints = {c.name: c.allowed_values.list.type for c in kernel.constraint}
            found.update(constraints.get(attr, allowed))
    return [dtype for dtype in candidates if dtype.as_datatype_enum in found & allowed]


class Generator:
    """What a record draws its inputs from. `op` is the name of the op under test."""

    def __init__(self, op):
        self.op = op
        self.rng = np.random.default_rng(zlib.crc32(op.encode()))

    def dtypes(self, attr="T"):
        """The NumPy types that TensorFlow's CPU kernel takes for a type attr, less those the op declares it lacks."""
        limit = registry.find(self.op).limits.get(attr)
        names = None if limit is None else {dtype.name for dtype in limit}
        return [np.dtype(d.as_numpy_dtype) for d in cpu_dtypes(self.op, attr) if names is None or d.name in names]

    def array(self, shape, dtype=np.float32, low=None, high=None):
        """Random values in [low, high): by default [-3, 3) for floats and [-9, 10) or [0, 10) for integers."""
        dtype = np.dtype(dtype)
        if dtype.kind == "O":
            words = np.array([b"", b"a", b"tensor", b"two words", "naïve".encode(), b"\x00\xff"], object)
            return np.asarray(words[self.rng.integers(len(words), size=shape)], object)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            low = -9 if low is None else low
            low = max(low, 0) if dtype.kind == "u" else low
            return np.asarray(self.rng.integers(low, 10 if high is None else high, shape)).astype(dtype)
        bounds = -3 if low is None else low, 3 if high is None else high
        values = self.rng.uniform(*bounds, shape)
        if dtype.kind == "c":
            values = values + 1j * self.rng.uniform(*bounds, shape)
        return np.asarray(values).astype(dtype)


@dataclass
class Record:
    op: str
    generate: object
    untestable: dict

    def cases(self):
        return list(self.generate(Generator(self.op)))


def record(*ops, untestable=None):
    """Registers a function that takes a `Generator` and yields the cases of each of `ops`.

    `untestable` maps a dtype's name to why TensorFlow cannot be asked about it, though it lists a kernel.
    """

    def register(generate):
        for op in ops:
            known = RECORDS.get(op)
            assert known is None or known.generate.__module__ == generate.__module__, f"{op} has two records"
            RECORDS[op] = Record(op, generate, untestable or {})
        return generate

    return register


def gradient_departs(*ops, why, when=lambda call, index: True):
    """Says where the gradient of each of `ops` is not TensorFlow's, because that is wrong.

    `when` takes a call and the position of an input. Where it holds and the two gradients differ, finite differences
    must not contradict Tensorlet's.
    """
    for op in ops:
        DEPARTURES.setdefault(op, {})[why] = when


def unconjugated(*ops):
    why = "TensorFlow's gradient misses or misplaces a conjugation of complex numbers"
    gradient_departs(*ops, why=why, when=lambda call, index: call.inputs[index].dtype.kind == "c")


def uninitialized(*ops):
    why = "TensorFlow's gradient is uninitialised memory if an operand or the result is empty"
    gradient_departs(*ops, why=why, when=lambda call, index: call.empty)
