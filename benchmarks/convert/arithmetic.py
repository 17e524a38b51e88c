"""Counts the multiply-adds in a case's convolutions and matrix products, from a traced run in TensorFlow."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from benchmarks.cases import CALLS_PER_LENGTH, CASES, LONGEST, read_arrays

COUNTED = {"Conv2D", "Conv3D", "DepthwiseConv2dNative", "Einsum", "MatMul", "BatchMatMul", "BatchMatMulV2"}


def cost(node: Any, first: list[int], second: list[int], result: list[int]) -> int:
    if node.op == "Einsum":
        labels = node.attr["equation"].s.decode().split("->")[0].split(",")
        if any("..." in part for part in labels):
            raise NotImplementedError(f"{node.name}: an ellipsis in an Einsum is not counted")
        return prod((dict(zip(labels[0], first)) | dict(zip(labels[1], second))).values())
    if node.op in ("Conv2D", "Conv3D"):
        return prod(result) * prod(second[:-1])
    if node.op == "DepthwiseConv2dNative":
        return prod(result) * prod(second[:2])
    transposed = node.attr["transpose_a" if node.op == "MatMul" else "adj_x"].b
    return prod(result) * first[-2 if transposed else -1]


def traced_cost(session: Any, signature: Any, inputs: dict[str, np.ndarray]) -> int:
    """Adds up every execution of every counted node, so a loop's body counts once for each turn."""
    options = tf.compat.v1.RunOptions(trace_level=tf.compat.v1.RunOptions.SOFTWARE_TRACE, output_partition_graphs=True)
    trace = tf.compat.v1.RunMetadata()
    feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
    session.run([output.name for output in signature.outputs.values()], feeds, options, trace)
    nodes = {node.name: node for graph in trace.partition_graphs for node in graph.node}
    runs = [run for device in trace.step_stats.dev_stats for run in device.node_stats]
    shapes = {
        f"{run.node_name}:{output.slot}": [axis.size for axis in output.tensor_description.shape.dim]
        for run in runs
        for output in run.output
    }
    total = 0
    for run in runs:
        node = nodes.get(run.node_name)
        if node is None or node.op.endswith("PartitionedCall"):
            if run.node_name != "_SOURCE":
                raise NotImplementedError(f"{run.node_name} is in a function that was not inlined")
        elif node.op in COUNTED:
            tensors = [name if ":" in name else f"{name}:0" for name in (*node.input[:2], node.name)]
            total += cost(node, *(shapes[tensor] for tensor in tensors))
    return total


def multiply_adds(folder: Path) -> int:
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.optimizer_options.do_function_inlining = True
    loader = SavedModelLoader(str(folder / "saved_model"))
    for function in loader.saved_model.meta_graphs[0].graph_def.library.function:
        for owner in (function, *function.node_def):  # The trace cannot see inside functions kept whole for XLA.
            owner.attr.pop("_XlaMustCompile", None)
            owner.attr.pop("_noinline", None)
    inputs = read_arrays(folder / "inputs.npz")
    with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
        meta_graph = loader.load(session, ["serve"])
        signature = meta_graph.signature_def["serving_default"]
        if CASES[folder.name].group != "open":
            return traced_cost(session, signature, inputs)
        # The cost of attention is quadratic in the length, so three lengths give all the others.
        costs = [traced_cost(session, signature, {"x": inputs["x"][:, :length]}) for length in (1, 2, 3)]
        curve = np.polynomial.Polynomial.fit((1, 2, 3), costs, 2)
        return CALLS_PER_LENGTH * round(curve(np.arange(1, LONGEST + 1)).sum())
