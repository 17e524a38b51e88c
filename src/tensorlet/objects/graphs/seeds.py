"""TensorFlow's rules for combining the global seed with an op's own."""

from __future__ import annotations

import random
from typing import Any
from weakref import WeakKeyDictionary

from tensorlet.core.dispatch import state
from tensorlet.ops.random import philox

_LIMIT = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321


class _Eager:
    seed: int | None = None
    op_seeds = random.Random()


_ops_seeded: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def set_seed(seed: int | None) -> None:
    """Sets the global seed, and restarts the streams of ops that have a seed, outside sessions."""
    seed = None if seed is None else int(seed)
    if state.graph is not None:
        state.graph.seed = seed
        return
    _Eager.seed, _Eager.op_seeds = seed, random.Random(seed)
    philox.restart_streams()


def _global_seed(graph: Any) -> int | None:
    """A function's graph inherits the seed from where it is traced."""
    while graph is not None:
        if graph.seed is not None or not graph.building_function:
            return graph.seed
        graph = graph.around
    return _Eager.seed


def get_seed(op_seed: int | None) -> tuple[int | None, int | None]:
    """The two seeds that an op with this one would get, or None twice if there is no seed at all."""
    first, second = seed_attrs(op_seed).values()
    return (first, second) if first or second else (None, None)


def seed_attrs(op_seed: int | None) -> dict[str, int]:
    """The `seed` and `seed2` of a random op. Two zeros ask for an unpredictable stream."""
    graph = state.graph
    global_seed = _global_seed(graph)
    if op_seed is None:
        if global_seed is None:
            return {"seed": 0, "seed2": 0}
        if graph is None:
            op_seed = _Eager.op_seeds.randint(0, _LIMIT)
        else:
            op_seed = _ops_seeded[graph] = _ops_seeded.get(graph, -1) + 1
    first, second = (_DEFAULT_GLOBAL_SEED if global_seed is None else global_seed) % _LIMIT, int(op_seed) % _LIMIT
    return {"seed": first, "seed2": second if first or second else _LIMIT}
