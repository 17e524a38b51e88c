"""SymbolicGradient, with which old graphs differentiate a function while they run. It needs tracing, so it is here."""

from __future__ import annotations

from typing import Any

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped
from tensorlet.core.registry import host_op
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import NOTHING
from tensorlet.objects.gradients.backward import zeros_for
from tensorlet.objects.gradients.gradient_tape import GradientTape
from tensorlet.objects.tracing.calling import call
from tensorlet.objects.tracing.views import confined
from tensorlet.ops.control.functional import Callee
from tensorlet.runtime.eager import executor


@host_op("SymbolicGradient", shape=lambda c: c.shapes[: c.num_outputs], lacks="`f` must be a function, not an op.")
def symbolic_gradient(context: Context, given: list[Any], *, f: Callee, Tin: Any) -> list[Any]:
    """Takes the function's inputs and the gradient of each of its outputs, and gives the gradient of each input."""
    library: Any = f.function.graph.library
    own = getattr(library, "gradients", {}).get(f.function.name)
    function, count = confined(library[own] if own else f.function, context.environment), len(f.function.inputs)
    if list(Tin) != [end.dtype for end in (*f.function.inputs, *f.function.outputs)]:
        raise invalid(f"it must take the inputs of {f.function.name!r}, and then a gradient for each of its outputs")
    tensors = [*map(Tensor, given, Tin)]
    inputs = tensors[:count]
    with scoped(handler=executor.execute, graph=None, tapes=()):
        if own:
            return [y._value for y in call(function, tensors)]
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([x for x in inputs if x.dtype.is_floating or x.dtype.is_complex])
            outputs = call(function, inputs, lambda: [NOTHING] * count)
        found = tape.gradient(outputs, inputs, tensors[count:])
        return [(zeros_for(x) if g is None else as_tensor(g))._value for x, g in zip(inputs, found)]
