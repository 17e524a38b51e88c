"""Registers the gradients of calls, branches and loops. They trace functions, which a kernel's module cannot."""

from __future__ import annotations

from typing import Any

from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.ops.control.functional import CASES, IFS, LOOPS, PLAIN_CALLS


@gradient(*PLAIN_CALLS, *IFS, *CASES, *LOOPS, zeros=False)
def _functional_gradient(op: Applied, *given: Any) -> Gradients:
    from tensorlet.objects.gradients import branch_gradients, loop_gradients
    from tensorlet.objects.tracing import calling

    if not hasattr(op.outputs[0], "graph"):
        return calling.raw_gradient(op, *given)
    if op.type in PLAIN_CALLS:
        return calling.call_gradient(op, *given)
    return (loop_gradients.loop_gradient if op.type in LOOPS else branch_gradients.branch_gradient)(op, *given)
