"""Rewrites a function that has `jit_compile=True`, so that its ops give what XLA's would. No XLA is needed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.graph.form import Function, Node, Output, new_node
from tensorlet.graph.v1.editing import become
from tensorlet.ops.xla import bad_data, draws  # noqa: F401  (registers the variants)
from tensorlet.ops.xla.variants import VARIANTS
from tensorlet.runtime.plan.inlining import functions_of

_INDEX_LISTS = ("TensorListGetItem", "TensorListSetItem", "TensorListGather")


def give_xla_meaning(function: Function) -> None:
    """Changes a pruned function's nodes in place. The functions that it calls follow when they are listed."""
    for node in list(function.graph.nodes.values()):
        node.attrs |= {key: _as_jit(value) for key, value in functions_of(node, function.graph.library).items()}
        if node.op == "Assert":
            become(node, "NoOp")
        elif node.op in ("CheckNumerics", "CheckNumericsV2"):
            become(node, "Identity", node.inputs)
        elif node.op in ("ResourceGather", "ResourceGatherNd"):
            _read_first(node)
        elif node.op in _INDEX_LISTS and not node.attrs.get("resize_if_index_out_of_bounds"):
            _clamp_in_list(node)
        elif "bad_indices_policy" in node.attrs and "Scatter" in node.op:
            node.attrs["bad_indices_policy"] = "IGNORE"
        if node.op in VARIANTS and _may_differ(node):
            node.op = VARIANTS[node.op]


def _as_jit(function: Any) -> Any:
    if isinstance(function, tuple):
        return tuple(map(_as_jit, function))
    if function.graph.jit:
        return function
    return function.derived.setdefault("jit", replace(function, graph=replace(function.graph, jit=True)))


def _may_differ(node: Node) -> bool:
    """The plain op is kept where it must agree, since it is quicker. XLA too checks a constant slice."""
    second = node.inputs[1].node if len(node.inputs) > 1 else node
    constant = second.attrs["value"] if second.op == "Const" else None
    if node.op == "Cast":
        return node.attrs["SrcT"].is_floating and node.attrs["DstT"].is_integer
    if node.op in bad_data.DIVISIONS:
        return node.dtypes[0].is_integer and (constant is None or not constant.all())
    if node.op == "MatrixBandPart":
        return any(
            source.node.op != "Const" or source.node.attrs["value"].max(initial=0) > 0 for source in node.inputs[1:]
        )
    if node.op == "Pow":
        return node.dtypes[0].storage.kind == "i"
    if node.op.startswith("StridedSlice"):
        return constant is None and node.attrs["shrink_axis_mask"] != 0
    return node.op != "Slice" or constant is None


def _made(user: Node, op: str, *inputs: Output, **attrs: Any) -> Output:
    return Output(new_node(f"{user.name}/{op}", op, inputs, user.control, **attrs), 0)


def _integer(user: Node, value: int) -> Output:
    return _made(user, "Const", value=np.array(value, np.int32), dtype=dtypes.int32)


def _read_first(node: Node) -> None:
    operands = [_made(node, "ReadVariableOp", node.inputs[0], dtype=node.dtypes[0]), node.inputs[1]]
    if node.op == "ResourceGatherNd":
        become(node, "GatherNd", operands)
    else:
        batch_dims = node.attrs["batch_dims"]
        become(node, "GatherV2", [*operands, _integer(node, max(batch_dims, 0))], batch_dims=batch_dims)


def _clamp_in_list(node: Node) -> None:
    last = _made(node, "Sub", _made(node, "TensorListLength", node.inputs[0]), _integer(node, 1))
    node.inputs[1] = _made(node, "Maximum", _made(node, "Minimum", node.inputs[1], last), _integer(node, 0))
