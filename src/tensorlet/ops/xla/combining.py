"""Applies the functions of scalars that XLA's ops take, such as a reduction's, to whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core import registry
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.pruning import in_order, needed_nodes
from tensorlet.ops.control.functional import PLAIN_CALLS, Callee
from tensorlet.ops.rules import broadcasting, like_input

_KINDS = {
    "Add": "sum", "AddV2": "sum", "Mul": "prod", "Minimum": "min", "LogicalAnd": "min", "Maximum": "max",
    "LogicalOr": "max",
}  # fmt: skip
_MAX_DEPTH = 8


def _source(tensor: Output) -> Output:
    while tensor.node.op == "Identity":
        tensor = tensor.node.inputs[0]
    return tensor


def kind_of(combine: Callee) -> str | None:
    """Which of the array interface's sum, prod, min, max and set a function of two scalars is, if any."""
    function = combine.function
    if len(function.inputs) != 2 or len(function.outputs) != 1 or function.targets or not in_order(function):
        return None
    if (result := _source(function.outputs[0])) == function.inputs[1]:
        return "set"
    return _KINDS.get(result.node.op) if set(map(_source, result.node.inputs)) == set(function.inputs) else None


def _is_elementwise(function: Function, depth: int = 0) -> bool:
    """Whether it does to each element of arrays what it does to scalars."""
    varying = {source.node for source in function.inputs}

    def keeps_elements_apart(node: Node) -> bool:
        if node.op in PLAIN_CALLS:
            callee = node.attrs["f"]
            callee = callee if isinstance(callee, Function) else function.graph.library[callee.name]
            return depth < _MAX_DEPTH and _is_elementwise(callee, depth + 1)
        if node.op == "Bitcast":
            return node.attrs["T"].size == node.attrs["type"].size
        found = registry.find(node.op)
        is_map = found is not None and found.shape in (like_input, broadcasting) and node.op != "EnsureShape"
        return is_map or node.op in ("SelectV2", "IdentityN", "ClipByValue")

    for node in needed_nodes(function):
        if any(source.node in varying for source in node.inputs):
            if not keeps_elements_apart(node):
                return False
            varying.add(node)
    return True


def mapped(xp: Arrays, callee: Callee, arguments: Sequence[Array]) -> list[Array]:
    """The function's results for each position in the arguments, which have one shape."""
    function, shape = callee.function, arguments[0].shape
    if [x.dtype for x in arguments] != (takes := [source.dtype.storage for source in function.inputs]):
        given = [x.dtype.name for x in arguments]
        raise invalid(f"its function {function.name!r} takes {[dtype.name for dtype in takes]}, but is given {given}")
    if (is_elementwise := function.derived.get("elementwise")) is None:
        is_elementwise = function.derived["elementwise"] = _is_elementwise(function)
    if is_elementwise:
        return [xp.broadcast(y, shape) for y in callee(xp, arguments)]
    if xp is not NUMPY:
        raise NotKnown("its function takes only scalars")
    results = [np.empty(shape, output.dtype.storage) for output in function.outputs]
    for place in np.ndindex(shape):
        cancellation.poll()
        for result, y in zip(results, callee(xp, [np.array(x[place]) for x in arguments])):
            result[place] = y
    return results


def combined(xp: Arrays, combine: Callee, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
    """For a function that gives values of the types that it takes."""
    results = mapped(xp, combine, [*left, *right])
    if [y.dtype for y in results] != [x.dtype for x in left]:
        raise invalid(f"its function {combine.function.name!r} must give {[x.dtype.name for x in left]}")
    return results


def holds(xp: Arrays, predicate: Callee, arguments: Sequence[Array]) -> Array:
    results = mapped(xp, predicate, arguments)
    if [y.dtype for y in results] != [np.dtype(bool)]:
        raise invalid(f"its function {predicate.function.name!r} must give one bool")
    return results[0]
