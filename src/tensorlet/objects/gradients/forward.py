"""`tf.autodiff.ForwardAccumulator`."""

from __future__ import annotations

from typing import Any

from tensorlet.autodiff.reverse import filled_like
from tensorlet.autodiff.tape import Tape
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.gradients.gradient_tape import GradientTape, UnconnectedGradients


class ForwardAccumulator:
    """Finds how what is computed inside it changes when the `primals` move in the direction of the `tangents`.

    A reverse pass is linear in its seeds, so a second one through it gives that. Unlike a true forward mode, this keeps
    the intermediate values.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        nest.assert_same_structure(primals, tangents)
        self._primals = nest.flatten(primals)
        if len(set(map(id, self._primals))) < len(self._primals):
            raise ValueError("A tensor is listed as a primal more than once. Add up its tangents instead.")
        self._tangents = [as_tensor(t, x.dtype) for x, t in zip(self._primals, nest.flatten(tangents))]
        self._tape = GradientTape(persistent=True, watch_accessed_variables=False)
        self._tape.watch(self._primals)
        self._around: tuple[Tape, ...] = ()

    def __enter__(self) -> ForwardAccumulator:
        self._around = state.tapes
        self._tape.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._tape.__exit__()

    def jvp(self, primals: Any, unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE) -> Any:
        """The change of each of the tensors, in their structure."""
        zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        # The tapes that were around the computation see these ops as part of it, even if they have been left since.
        tapes = dict.fromkeys(tape for tape in (*self._around, *state.tapes) if tape is not self._tape._tape)
        with scoped(tapes=tuple(tapes)):
            return nest.map_structure(lambda y: self._change(y, zero), primals)

    def _change(self, y: Any, zero: bool) -> Tensor | None:
        seed = filled_like(as_tensor(y), 0)
        with GradientTape(watch_accessed_variables=False) as second:
            second.watch(seed)
            found = self._tape.gradient(y, self._primals, seed)
            pairs = [(as_tensor(g), tangent) for g, tangent in zip(found, self._tangents) if g is not None]
        change = second.gradient([g for g, _ in pairs], seed, [tangent for _, tangent in pairs])
        return (seed if zero else None) if change is None else as_tensor(change)
