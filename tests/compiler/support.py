"""Runs a function of the array interface both on NumPy and compiled."""

import dataclasses
from contextlib import suppress
from unittest import mock

import numpy as np

from tensorlet.base import settings
from tensorlet.compiler import machine
from tensorlet.compiler.ir.tracer import CheckFailed, Tracer
from tensorlet.compiler.pipeline import compile_trace
from tensorlet.compiler.running.program import Executable
from tensorlet.compiler.schedule import overwriting
from tensorlet.core.numpy_arrays import NUMPY

ISAS = list(machine.instruction_sets())


def on_numpy(function, arrays):
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in function(NUMPY, *arrays)]


def trace(function, arrays, varying=None):
    """Every input extent equal to `varying` becomes the one symbol."""
    tracer = Tracer()
    symbol = tracer.symbols.new(varying) if varying else None
    inputs = [tracer.input([symbol if n == varying else n for n in x.shape], x.dtype) for x in arrays]
    with np.errstate(all="ignore"):
        tracer.top.results = [tracer.value(result) for result in function(tracer, *inputs)]
    return tracer


class Compiled:
    def __init__(self, function, arrays, isa=ISAS[0], varying=None, threads=3, cache=None, **pretended):
        """`cache` pretends that the second-level cache has so many bytes, to give small tensors large ones' code."""
        with mock.patch.multiple(settings, isa=isa, threads=threads):
            self.machine = machine.current()
        self.machine = dataclasses.replace(self.machine, **pretended)
        if cache:
            self.machine = dataclasses.replace(self.machine, l1_bytes=cache // 16, l2_bytes=cache)
        tracer = trace(function, arrays, varying)
        with np.errstate(all="ignore"), mock.patch.object(overwriting, "_WORTH_SAVING", 0 if cache else 1 << 15):
            self.program, self.symbols = compile_trace(tracer, self.machine), tracer.symbols

    def __call__(self, arrays, symbols=None):
        with suppress(CheckFailed):
            return Executable(self.program, symbols or self.symbols.values, self.machine).run(arrays)

    @property
    def kernels(self):
        return [row.description for row in self.program.rows if row.code]


def assert_close(got, want, tolerance=2e-5):
    """NaN and infinity must match exactly; other floats relative to the largest of them."""
    assert got is not None, "a check failed"
    for g, w in zip(got, want, strict=True):
        assert (g.shape, g.dtype) == (w.shape, w.dtype)
        if w.dtype.kind in "fc":
            scale = np.abs(w[np.isfinite(w)]).max(initial=1.0)
            np.testing.assert_allclose(g, w, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(g, w)


def check(function, arrays, isa, tolerance=2e-5, **options):
    compiled = Compiled(function, arrays, isa, **options)
    assert_close(compiled(arrays), on_numpy(function, arrays), tolerance)
    return compiled
