"""Regions that run on XLA in place of generated code. Each is compiled for one set of input shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.ir.tracer import CheckFailed, Tracer
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.rendering import RenderedModule, StableHloTracer, render
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.regions import ARRAYS, Region

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage


class XlaExecutable:
    """A `Runnable` that takes and gives host arrays."""

    def __init__(self, program: RenderedModule, device: pjrt.XlaDevice) -> None:
        self.program, self.device = program, device
        self._executable = device.compile(program.text, program.constants)

    def launch(self, inputs: Sequence[np.ndarray | pjrt.Buffer]) -> list[pjrt.Buffer]:
        """The outputs, left on the device."""
        outputs = self._executable.launch(inputs)
        if self.program.checked and not self.device.fetch(outputs.pop()):
            raise CheckFailed
        return outputs

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return [*map(self.device.fetch, self.launch(inputs))]

    def finish(self, inputs: Sequence[Any]) -> None:
        """A run that ends when the device's work does, for timing."""
        self.run(inputs)

    def attempt(self, inputs: Sequence[Any]) -> list[Any] | None:
        forms = [(x.shape, x.dtype) if type(x) in ARRAYS else None for x in inputs]
        return self.run(inputs) if forms == self.program.inputs else None


class Xla(Backend):
    compiles, tracer = True, StableHloTracer

    def __init__(self, device: pjrt.XlaDevice | None = None) -> None:
        self.device = device or pjrt.device()

    def build(self, stage: Stage, given: Mapping[Any, Any], varying: object) -> Region:
        region, tracer = stage.trace(given)
        self.finish_trace(region, tracer)
        reported = MemoryError, errors.ResourceExhaustedError
        return region.compiled(tracer, lambda: self.executable(render(tracer)), reported)

    def finish_trace(self, region: Region, tracer: Tracer) -> None:
        pass

    def executable(self, module: RenderedModule) -> XlaExecutable:
        return XlaExecutable(module, self.device)
