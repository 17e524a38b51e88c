"""A call that is at most one program, described so that C can make it without the plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.runtime.plan.native import Native

if TYPE_CHECKING:
    from tensorlet.compiler.running.program import Executable
    from tensorlet.runtime.plan.procedures import Procedure


class DirectCall(NamedTuple):
    """It holds for inputs of the same types and shapes, until `Changes.count` grows. Inputs go by their positions."""

    code: Executable | None
    operands: Sequence[int]
    results: Sequence[int | slice | np.ndarray]
    """Each is the number of one of the code's outputs, a slice that starts at an input, or a constant."""
    pinned: Sequence[int]
    """The inputs whose values must be the same too."""


def direct_call(top: Procedure, values: Sequence[Any], bound: Sequence[Any]) -> DirectCall | None:
    """None if any of the call is left to Python, or if it uses a variable that is not frozen."""
    if type(top.backend) is not Native or top.dead_tokens is not None:
        return None
    sources = {**{n: slice(n, None) for n in range(len(values))}, **top.constants}
    code: Any = None
    operands, pinned = [], []
    if (stage := top.first_stage) is not None:
        if stage.on_host or stage.variables:
            return None
        region, code, _ = stage.find(top.slots([*values, *bound]))
        if region.following is not None or not region.is_plain:
            return None
        operands, pinned = stage.inputs, [stage.inputs[number] for number in stage.pinned]
        for slot, model, parts in region.results:
            if model is not None or not isinstance(slot, int):
                return None
            sources[slot] = sources[operands[parts[0].start]] if isinstance(parts[0], slice) else parts[0]
    results = [sources[slot] for slot in top.listing.outputs]
    plain = all(type(x) in (int, slice, np.ndarray) for x in results)
    return DirectCall(code, operands, results, pinned) if plain else None
