"""Plans whose regions run on a card, and leave their results in its memory.

Slots and variables then hold `Resident`s. One comes to the host only as the operand of an op that runs there.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.compiler.ir.tracer import compilable
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.compiler.stablehlo.rendering import Module
from tensorlet.core.arrays import Composite
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.listing import first_argument, forwards_inputs
from tensorlet.runtime.plan.operations import Operation
from tensorlet.runtime.plan.regions import RegionTracer
from tensorlet.runtime.xla.backend import XlaBackend, XlaExecutable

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


class CardOperation(Operation):
    """On NumPy it fetches its operands, but for those that it only hands to a function, such as a loop's state."""

    __slots__ = ()

    def __call__(self, inputs: Sequence[Any], first: Any = None) -> list[Any]:
        if first is None or first is NUMPY:
            used = first_argument(self.op) if forwards_inputs(self.instruction) else len(inputs)
            inputs = [*map(on_host, inputs[:used]), *inputs[used:]]
        return super().__call__(inputs, first)


class CardExecutable(XlaExecutable):
    """Takes host arrays or residents, and gives residents, which may not be ready yet."""

    def __init__(self, module: Module, card: Card) -> None:
        super().__init__(module, card.device)
        self._card = card

    def __call__(self, inputs: Sequence[Any]) -> list[Any] | None:
        card = self._card
        buffers = self.launch([(x if type(x) is Resident and x.card is card else card.bring(x)).buffer for x in inputs])
        return buffers and [
            Resident(card, tuple(shape), dtype, buffer) for (shape, dtype), buffer in zip(self.program.outputs, buffers)
        ]

    def finish(self, inputs: Sequence[Any]) -> Any:
        self.device.wait([output.buffer for output in self(inputs) or ()])

    def attempt(self, inputs: Sequence[Any]) -> Any:
        forms = [(x.shape, x.dtype) if type(x) is Resident or type(x) is np.ndarray else None for x in inputs]
        return forms == self.program.inputs and self(inputs)


class Card(XlaBackend):
    """The back end of one GPU."""

    resident = True
    operation = CardOperation
    on_host = staticmethod(on_host)

    def __init__(self, device: pjrt.Device) -> None:
        super().__init__(device)
        self._small = lru_cache(_MAX_SMALL_BUFFERS)(
            lambda data, shape, dtype: device.put(np.frombuffer(data, dtype).reshape(shape))
        )

    def put(self, array: np.ndarray) -> pjrt.Buffer:
        return self._small(array.tobytes(), array.shape, array.dtype) if array.size <= SMALL else self.device.put(array)

    def bring(self, value: Any) -> Any:
        """A numeric array as a resident of this card, which shares nothing with it. Anything else stays as it is."""
        if type(value) is Resident:
            if value.card is self:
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
        if type(held) is Resident and held.card is self:
            return held
        brought = self.bring(held)
        if type(brought) is Resident:
            variable.mirror(held, brought)
        return brought

    def executable(self, module: Module) -> XlaExecutable:
        return CardExecutable(module, self)

    def has_work(self, tracing: RegionTracer) -> bool:
        """Large constant results, such as zeros, become outputs, or they would be uploaded at every call."""
        top = tracing.tracer.top
        for _, _, parts in tracing.region.results:
            for position, part in enumerate(parts):
                if isinstance(part, np.ndarray) and part.size > SMALL and compilable(part.dtype):
                    parts[position] = len(top.results)
                    top.results.append(tracing.tracer.value(part))
        return super().has_work(tracing)
