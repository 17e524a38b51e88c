"""Regions that run on XLA in place of generated code. Each is compiled for one set of input shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.rendering import Module, StableHloTracer, render
from tensorlet.core.resources import Variable
from tensorlet.monitoring import reports
from tensorlet.runtime.plan.regions import Region, RegionTracer, left_to_numpy

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage


class XlaExecutable:
    """Answers as `compiler.running.program.Executable` does."""

    def __init__(self, program: Module, device: pjrt.Device) -> None:
        self.program, self.device = program, device
        self._executable = device.compile(program.text, program.constants)

    def launch(self, inputs: Sequence[np.ndarray | pjrt.Buffer]) -> list[pjrt.Buffer] | None:
        """The outputs, left on the device; None if a check failed."""
        outputs = self._executable.launch(inputs)
        return None if self.program.checked and not self.device.fetch(outputs.pop()) else outputs

    def __call__(self, inputs: Sequence[np.ndarray | pjrt.Buffer]) -> list[np.ndarray] | None:
        outputs = self.launch(inputs)
        return outputs and [self.device.fetch(buffer) for buffer in outputs]

    def finish(self, inputs: Sequence[Any]) -> Any:
        """A call that ends when the device's work does, for timing."""
        return self(inputs)

    def attempt(self, inputs: Sequence[Any]) -> Any:
        """Like a call, but False unless the inputs are arrays of the right shapes and types."""
        forms = [(x.shape, x.dtype) if type(x) is np.ndarray else None for x in inputs]
        return forms == self.program.inputs and self(inputs)


class XlaBackend:
    """What a plan's stages need in order to send their regions to one device."""

    tracer = StableHloTracer
    resident = False
    """Whether results stay on the device, as they do on a `cards.Card`."""

    def __init__(self, device: pjrt.Device | None = None) -> None:
        self.device = device or pjrt.device()

    def content(self, variable: Variable) -> Any:
        return variable.value

    def has_work(self, tracing: RegionTracer) -> bool:
        return bool(tracing.tracer.top.results or tracing.tracer.top.effects)

    def executable(self, module: Module) -> XlaExecutable:
        return XlaExecutable(module, self.device)

    def build_region(self, stage: Stage, given: Mapping[Any, Any]) -> Region:
        tracing = stage.trace(given)
        region = tracing.region
        tracing.arrays.clear()  # or a card's memory would wait for the collector of cycles
        try:
            if self.has_work(tracing):
                with reports.compiling("region"):
                    region.on_xla = self.executable(render(tracing.tracer))
        except (MemoryError, errors.ResourceExhaustedError):
            raise
        except Exception as error:
            return left_to_numpy(region, error)
        return region
