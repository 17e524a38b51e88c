"""Plans whose regions run on a GPU, and leave their results in its memory.

Slots and variables then hold `Resident`s. One comes to the host only as the operand of an op that runs there.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.base import settings
from tensorlet.compiler.ir.tracer import Tracer, compilable
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.rendering import RenderedModule, round_weights
from tensorlet.core.arrays import Composite
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.inlining import first_argument
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.listing import forwards_inputs
from tensorlet.runtime.plan.regions import Region
from tensorlet.runtime.xla.backend import Xla, XlaExecutable

SMALL = 256
"""An array of at most this many elements stays known on the host, and equal ones share a buffer."""
_MAX_SMALL_BUFFERS = 4096


def on_host(value: Any) -> Any:
    """The value as NumPy kernels take it."""
    if type(value) is Resident:
        return value.host()
    if isinstance(value, Composite) and Resident in map(type, parts := value.parts()):
        return value.with_parts([*map(on_host, parts)])
    return value


class GpuExecutable(XlaExecutable):
    """Takes host arrays or residents, and gives residents, which may not be ready yet."""

    def __init__(self, module: RenderedModule, gpu: GpuBackend) -> None:
        super().__init__(module, gpu.device)
        self._gpu = gpu

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        gpu = self._gpu
        buffers = self.launch([(x if type(x) is Resident and x.gpu is gpu else gpu.bring(x)).buffer for x in inputs])
        forms = self.program.outputs
        return [Resident(gpu, tuple(shape), dtype, buffer) for (shape, dtype), buffer in zip(forms, buffers)]

    def finish(self, inputs: Sequence[Any]) -> None:
        self.device.wait([output.buffer for output in self.run(inputs)])


class GpuBackend(Xla):
    """The back end of one GPU."""

    max_regions, shares_memory = 256, False

    def __init__(self, device: pjrt.XlaDevice) -> None:
        super().__init__(device)
        self._small = lru_cache(_MAX_SMALL_BUFFERS)(
            lambda data, shape, dtype: device.put(np.frombuffer(data, dtype).reshape(shape))
        )

    def put(self, array: np.ndarray) -> pjrt.Buffer:
        return self._small(array.tobytes(), array.shape, array.dtype) if array.size <= SMALL else self.device.put(array)

    def bring(self, value: Any) -> Any:
        """A numeric array as a resident of this gpu, which shares nothing with it. Anything else stays as it is."""
        if type(value) is Resident:
            if value.gpu is self:
                return value
            if value.known is None:
                return Resident(self, value.shape, value.dtype, self.device.take(value.buffer))
            value = value.known
        if not isinstance(value, np.ndarray) or not compilable(value.dtype):
            return value
        if value.size <= SMALL:
            return Resident(self, value.shape, value.dtype, known=value.copy())
        return Resident(self, value.shape, value.dtype, self.device.put(value))

    def content(self, variable: Variable) -> Any:
        """The variable's value, which stays here until the host assigns it."""
        held = variable.held()
        if type(held) is Resident and held.gpu is self:
            return held
        brought = self.bring(held)
        if type(brought) is Resident:
            variable.mirror(held, brought)
        return brought

    def executable(self, module: RenderedModule) -> XlaExecutable:
        return GpuExecutable(module, self)

    def may_fold(self, variable: Variable) -> bool:
        """Folding is done on the host."""
        return variable.resident is None and super().may_fold(variable)

    def on_host(self, values: list[Any]) -> list[Any]:
        return [*map(on_host, values)]

    def adapt(self, instruction: Instruction) -> None:
        """On NumPy it fetches its operands, but for those that it only hands to a function, such as a loop's state."""
        kernel, host = instruction.kernel, instruction.first
        used = first_argument(instruction.op) if forwards_inputs(instruction) else sys.maxsize
        instruction.kernel = lambda first, inputs: kernel(
            first, [*map(on_host, inputs[:used]), *inputs[used:]] if first is host else inputs
        )

    def finish_trace(self, region: Region, tracer: Tracer) -> None:
        """Large constant results, such as zeros, become outputs, or they would be uploaded at every call."""
        for _, _, parts in region.results:
            for position, part in enumerate(parts):
                if isinstance(part, np.ndarray) and part.size > SMALL and compilable(part.dtype):
                    parts[position] = len(tracer.top.results)
                    tracer.top.results.append(tracer.value(part))
        if settings.checked_precision(settings.precision) == "bfloat16":
            round_weights(tracer)
