"""Turns a trace's strings into their addresses, which the kernels move about as they do any integers."""

from __future__ import annotations

import numpy as np

from tensorlet.compiler.ir.values import Scope, compact, in_order
from tensorlet.core.arrays import INT64


def as_addresses(top: Scope) -> list[np.ndarray] | None:
    """Gives the constants, which must outlive the program. None if it has no strings."""
    order = in_order(top)
    carried = [value for each in order for scope in each.scopes for value in scope.carried]
    kept, texts = [], [value for value in dict.fromkeys([*order, *carried]) if value.dtype.hasobject]
    for value in texts:
        value.dtype = INT64
        if value.primitive == "const":
            kept.append(own := compact(value.params["array"]).copy())
            value.params["array"] = np.broadcast_to(np.frombuffer(own.tobytes(), INT64).reshape(own.shape), value.shape)
    return kept if texts else None
