"""Answers a model's first call op by op, if that is much quicker than compiling its routines, and compiles afterwards.

Only the first: a later call waits for the code, since running beside the compiler would slow both.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, settings
from tensorlet.compiler import disk_cache, routines
from tensorlet.compiler.ir.tracer import is_text
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.runtime.plan import stage_keys
from tensorlet.runtime.plan.procedures import Procedure, uncompiled
from tensorlet.runtime.plan.shapes import background
from tensorlet.runtime.plan.shapes.rehearsing import change_nothing

SECONDS, SECONDS_PER_OP = 0.15, 0.0005
"""How long it is tried for: about a third of what compiling takes."""
MOST_BYTES = 1 << 20
"""Of input. One op cannot be stopped, and on more it could take long."""


def answer(top: Procedure, values: Sequence[Any], bound: Sequence[Any]) -> list[Any] | None:
    """None, with nothing changed, if the call is better compiled first."""
    if settings.deterministic or sum(map(_size, values)) > MOST_BYTES or not change_nothing(top.instructions):
        return None
    if top.first_stage and (key := stage_keys.key_for(top.first_stage)) and disk_cache.has(key.name):
        return None
    token = cancellation.CancelToken(SECONDS + SECONDS_PER_OP * len(top.instructions), cancellation.current.get())
    try:
        with token.entered(), uncompiled.entered(), routines.left_unloaded.entered():
            results = top(NUMPY, [*values, *bound])
    except errors.OpError:  # the usual way will meet any error that is not this timeout
        return None
    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in values]
    background.start(partial(top, NUMPY, [*copies, *bound]))
    return results


def _size(x: Any) -> int:
    if not isinstance(x, np.ndarray):
        return 0
    return x.nbytes + (sum(map(len, x.flat)) if is_text(x) and x.nbytes <= MOST_BYTES else 0)
