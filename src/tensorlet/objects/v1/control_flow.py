"""Version 1's `cond` and `while_loop`. They make the same nodes as version 2's, but pack their results differently."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.objects import nest
from tensorlet.objects.graphs import graph
from tensorlet.objects.graphs.graph_scopes import ControlFlow
from tensorlet.objects.tracing import control_flow


class Behavior:
    version2 = True
    """Whether libraries are to use their version 2 classes. tf-keras's layers have other defaults in version 1."""


def disable_control_flow_v2() -> None:
    ControlFlow.version2 = False


def enable_control_flow_v2() -> None:
    ControlFlow.version2 = True


def control_flow_v2_enabled() -> bool:
    return ControlFlow.version2


def disable_v2_behavior() -> None:
    Behavior.version2 = False
    graph.disable_eager_execution()
    disable_control_flow_v2()


def enable_v2_behavior() -> None:
    Behavior.version2 = True
    graph.enable_eager_execution()
    enable_control_flow_v2()


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, strict: bool = False, name: str | None = None) -> Any:
    """Eagerly, or with version 1 control flow, a list of one result is replaced by that result, unless `strict`."""
    result = control_flow.cond(pred, true_fn, false_fn, name)
    unpacks = state.graph is None or not (ControlFlow.version2 or state.graph.building_function)
    return result[0] if unpacks and not strict and isinstance(result, list | tuple) and len(result) == 1 else result


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """One variable is given bare: in a graph unless `return_same_structure`, and eagerly if `body` gives it so."""
    bare = False

    def watched(*values: Any) -> Any:
        nonlocal bare
        result = body(*values)
        bare = not isinstance(result, list | tuple)
        return result

    options = shape_invariants, parallel_iterations, back_prop, swap_memory, maximum_iterations, name
    result = control_flow.while_loop(cond, watched if callable(body) else body, loop_vars, *options)
    flat = nest.flatten(result)
    if any(hasattr(value, "graph") for value in flat) or state.graph is not None:
        return flat[0] if len(flat) == 1 and not return_same_structure else result
    return result[0] if bare and len(result) == 1 else result
