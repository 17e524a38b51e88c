"""Brings a request on a version 1 graph into the form that the rest of the runtime knows."""

from __future__ import annotations

from tensorlet.graph.form import Function
from tensorlet.graph.v1.raising import raise_control_flow
from tensorlet.graph.v1.references import read_references
from tensorlet.graph.v1.scopes import Unstructured
from tensorlet.graph.v1.tensor_arrays import use_lists

__all__ = ["Unstructured", "modernise"]


def modernise(function: Function) -> Function:
    """Rewrites a private, pruned function: explicit reads, lists for TensorArrays, If and While for dead tokens.

    Raises `Unstructured`, and leaves the function unusable, if the control flow has no structured equivalent.
    """
    read_references(function)
    use_lists(function)
    raise_control_flow(function)
    return function
