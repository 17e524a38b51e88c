"""A tape: the steps, as the dispatch point reports them, that depend on what is watched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.autodiff.reverse import TapeStep, backpropagate, differentiable
from tensorlet.core import dtypes, resources
from tensorlet.core.dispatch import state
from tensorlet.core.gradients import Gradient
from tensorlet.core.tensors import Tensor


class Tape:
    def __init__(self, watch_variables: bool = True, persistent: bool = False) -> None:
        self.persistent = persistent
        """Whether it may still be recording while a gradient is taken from it."""
        self.watch_variables = watch_variables
        """Whether a trainable variable is watched as soon as an op takes its handle."""
        self.steps: list[TapeStep] = []
        self.variables: dict[int, Any] = {}
        """The watched variables, by the identity of their handles."""
        self._known: dict[int, Tensor] = {}
        """What is watched or computed from it. Holding a tensor keeps its identity from being reused."""

    def watch(self, tensor: Tensor) -> None:
        self._known[id(tensor)] = tensor
        if tensor._dtype is dtypes.resource and (owner := resources.owners.get(id(tensor))) is not None:
            self.variables[id(tensor)] = owner

    def knows(self, tensor: Tensor) -> bool:
        return id(tensor) in self._known

    def wants(self, inputs: Sequence[Tensor]) -> list[bool]:
        """For each input of an op that is about to be recorded, whether a gradient may be asked for."""
        for tensor in inputs if self.watch_variables else ():
            if tensor._dtype is dtypes.resource and getattr(resources.owners.get(id(tensor)), "trainable", False):
                self.watch(tensor)
        return [id(tensor) in self._known for tensor in inputs]

    def record(
        self,
        op: str,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Any],
        gradient: Gradient | None = None,
    ) -> None:
        """The outputs must be new objects, even those of an op that only passes its inputs on."""
        if any(self.wants(inputs)):
            made = {id(y): y for y in outputs if isinstance(y, Tensor) and differentiable(y._dtype)}
            if made:
                self._known.update(made)
                self.steps.append(TapeStep(op, inputs, attrs, outputs, gradient))

    def gradients(self, targets: Sequence[Tensor], seeds: Sequence[Any], sources: Sequence[Tensor]) -> list[Any]:
        """As `backpropagate`. A source that is neither watched nor computed from what is has None."""
        known = [source for source in sources if self.knows(source)]
        found = dict(zip(map(id, known), backpropagate(self.steps.copy(), targets, seeds, known)))
        return [found.get(id(source)) for source in sources]


def record(op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], gradient: Gradient) -> None:
    """Tells the recording tapes of something that did not go through the dispatch point as one op."""
    for tape in state.tapes:
        tape.record(op, inputs, {}, outputs, gradient)
