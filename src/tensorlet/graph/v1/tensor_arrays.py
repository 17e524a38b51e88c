"""Rewrites version 1 TensorArrays to tensor lists, which compile.

A TensorArray is a resource, and a dummy "flow" value orders its ops. Where the flow alone does that, it can carry the
list itself. Arrays that grow, have gradients or are shared in another way stay resources.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from tensorlet.core.dtypes import int32, variant
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.graph.v1.editing import add_node, become, consumers, reachable

_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3")
_OPS = (*_WRITES, "TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3", "TensorArraySizeV3")
_HANDLE_CARRIERS = ("Identity", "Switch", "Enter")
_FLOW_CARRIERS = (*_HANDLE_CARRIERS, "Merge", "Exit", "NextIteration")

Users = Mapping[Output, list[tuple[Node, int]]]


def use_lists(function: Function) -> None:
    graph = function.graph
    arrays = [node for node in graph.nodes.values() if node.op == "TensorArrayV3" and not node.attrs["dynamic_size"]]
    if not arrays:
        return
    users = consumers(graph.nodes.values())
    awaited = {*function.targets, *(earlier for node in graph.nodes.values() for earlier in node.control)}
    exposed = {*function.outputs, *(output for node in awaited for output in node.outputs)}
    uses = [_Uses(array, users) for array in arrays]
    for use in [use for use in uses if use.are_ordinary(exposed)]:
        use.rewrite(graph)


class _Uses:
    """Everything that one array's handle and flow reach."""

    def __init__(self, array: Node, users: Users) -> None:
        self.array, self.users = array, users
        self.handles = reachable([Output(array, 0)], self._through(_HANDLE_CARRIERS))
        self.flows = reachable([Output(array, 1)], self._through((*_FLOW_CARRIERS, *_WRITES)))
        self.ops = [node for handle in self.handles for node, _ in users[handle] if node.op in _OPS]

    def _through(self, ops: Collection[str]) -> Callable[[Output], Iterator[Output]]:
        def onward(output: Output) -> Iterator[Output]:
            for node, _ in self.users[output]:
                if node.op in ops:
                    yield from node.outputs[:1] if node.op == "Merge" else node.outputs

        return onward

    def are_ordinary(self, exposed: Collection[Output]) -> bool:
        ops = set(self.ops)
        for handle in self.handles:
            if handle in exposed or any(
                slot != 0 or (node.op not in _HANDLE_CARRIERS and node not in ops) for node, slot in self.users[handle]
            ):
                return False
        for flow in self.flows:
            if flow.node.op == "Merge" and any(source not in self.flows for source in flow.node.inputs):
                return False
            # Waiting for a write, rather than taking its flow, is a way to see it that a list does not have.
            if flow in exposed or any(
                node.op not in _FLOW_CARRIERS and (node not in ops or slot != len(node.inputs) - 1)
                for node, slot in self.users[flow]
            ):
                return False
        invariant = [flow for flow in self.flows if flow.node.op == "Enter" and flow.node.attrs["is_constant"]]
        in_every_round = reachable(invariant, self._through((*_FLOW_CARRIERS, *_WRITES)))
        if any(flow.node.op in _WRITES for flow in in_every_round):
            return False
        return all(node.inputs[-1] in self.flows for node in ops)

    def rewrite(self, graph: Graph) -> None:
        array = self.array
        size, dtype, declared = array.inputs[0], array.attrs["dtype"], array.attrs["element_shape"]
        whole = {node for node in self.ops if self._takes_whole(node)}

        def shape(node: Node, known: TensorShape) -> Output:
            value = np.array(-1 if known.rank is None else [-1 if n is None else n for n in known], np.int32)
            return Output(add_node(graph, f"{node.name}/element_shape", "Const", value=value, dtype=int32), 0)

        for node, slot in self.users[Output(array, 1)]:
            node.inputs[slot] = Output(array, 0)
        become(array, "TensorListReserve", [shape(array, declared), size], element_dtype=dtype)
        for handle in self.handles:
            if handle.node is not array:
                graph.nodes.pop(handle.node.name, None)
        for flow in self.flows:
            if (node := flow.node).op in _FLOW_CARRIERS:
                node.attrs["T"] = variant
                node.dtypes = (variant, int32) if node.op == "Merge" else (variant,) * len(node.dtypes)
        for node in self.ops:
            *operands, items = node.inputs[1:]
            if node in whole:
                node.control = [*node.control, operands[0].node]  # which may be all that keeps it in its branch
            match node.op.removeprefix("TensorArray").removesuffix("V3"):
                case "Size":
                    become(node, "TensorListLength", [items])
                case "Read":
                    inputs = [items, operands[0], shape(node, TensorShape(None))]
                    become(node, "TensorListGetItem", inputs, element_dtype=node.attrs["dtype"])
                case "Write":
                    become(node, "TensorListSetItem", [items, *operands])
                case "Gather":
                    op, indices = ("TensorListStack", []) if node in whole else ("TensorListGather", operands)
                    inputs = [items, *indices, shape(node, node.attrs["element_shape"])]
                    become(node, op, inputs, element_dtype=node.attrs["dtype"])
                case "Concat":
                    rows = TensorShape([None]) + node.attrs["element_shape_except0"]
                    become(node, "TensorListConcat", [items], element_dtype=node.attrs["dtype"], element_shape=rows)
                case "Scatter" if node in whole:
                    inputs, control = [operands[1], shape(node, declared)], [*node.control, *array.control]
                    filled = add_node(graph, f"{node.name}/rows", "TensorListFromTensor", inputs, control)
                    become(node, "TensorListResize", [Output(filled, 0), size], _bounded=True)
                case "Scatter":
                    become(node, "TensorListScatterIntoExistingList", [items, *operands[::-1]], _bounded=True)

    def _takes_whole(self, node: Node) -> bool:
        """Whether a gather is `stack()`, or a scatter is `unstack()` into the new array."""
        if node.op not in ("TensorArrayGatherV3", "TensorArrayScatterV3"):
            return False
        indices = node.inputs[1].node
        if indices.op != "Range" or _constant(indices.inputs[0]) != 0 or _constant(indices.inputs[2]) != 1:
            return False
        end, size = indices.inputs[1], self.array.inputs[0]
        if node.op == "TensorArrayScatterV3":
            fresh = node.inputs[3] == Output(self.array, 1) and node.attrs["T"] is self.array.attrs["dtype"]
            return fresh and _is_row_count(end.node, node.inputs[2])
        if end.node.op == "TensorArraySizeV3":
            return end.node.inputs[0] in self.handles
        return end == size or (_constant(end) is not None and _constant(end) == _constant(size))


def _constant(source: Output) -> object:
    return source.node.attrs["value"].tolist() if source.node.op == "Const" else None


def _is_row_count(node: Node, value: Output) -> bool:
    """Whether a node is `tf.shape(value)[0]`."""
    return (
        node.op == "StridedSlice"
        and node.attrs["shrink_axis_mask"] == 1
        and not any(node.attrs[mask] for mask in ("ellipsis_mask", "new_axis_mask"))
        and _constant(node.inputs[1]) == [0]
        and node.inputs[0].node.op == "Shape"
        and node.inputs[0].node.inputs[0] == value
    )
