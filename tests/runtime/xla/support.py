"""Runs a function of the array interface on XLA."""

import numpy as np

from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.rendering import StableHloTracer, render
from tensorlet.runtime.xla.backend import XlaExecutable


def rendered(function, arrays):
    tracer = StableHloTracer()
    inputs = [tracer.input(x.shape, x.dtype) for x in arrays]
    with np.errstate(all="ignore"):
        tracer.top.results = [tracer.value(result) for result in function(tracer, *inputs)]
    return render(tracer)


def compiled(function, arrays):
    return XlaExecutable(rendered(function, arrays), pjrt.device())


def on_xla(function, arrays):
    return compiled(function, arrays).run(arrays)
