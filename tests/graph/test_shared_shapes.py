"""On the graphs in ../shared, inferred shapes hold at run time, and outputs' are known as well as TensorFlow's."""

import json

import numpy as np
import pytest
import tensorflow
from tensorlet.compat import v1 as tf

from tensorlet.formats.reading import read_message
from tests.test_shared_models import CASES, recorded

MODELS = {folder: json.loads((folder / "case.json").read_text()) for folder in CASES if folder.parent.name == "models"}
GRAPHS = [folder for folder, case in MODELS.items() if case["kind"] != "checkpoint"]


def load(folder, case, session):
    """Gives the GraphDef, and a function from a call to the tensor names of its inputs and outputs."""
    if case["kind"] == "graph_def":
        graph_def = read_message(str(next(folder.glob("model.pb*"))), tf.GraphDef)
        tf.import_graph_def(graph_def, name="")
        return graph_def, lambda call: (call["inputs"], call["outputs"])
    meta_graph = tf.saved_model.load(session, case["tags"], folder / "model")
    # Keras 3 exports variables that no session restores, in TensorFlow either. Any values will do for shapes.
    handles = [op.outputs[0] for op in session.graph.get_operations() if op.type == "VarHandleOp"]
    ready = session.run([tf.raw_ops.VarIsInitializedOp(resource=handle) for handle in handles])
    unset = [handle for handle, known in zip(handles, ready) if not known and handle._held_shape.is_fully_defined()]
    session.run([tf.raw_ops.AssignVariableOp(resource=h, value=tf.ones(h._held_shape, h._held_dtype)) for h in unset])

    def names(call):
        signature = meta_graph.signature_def[call["signature"]]
        return [signature.inputs[k].name for k in call["inputs"]], [signature.outputs[k].name for k in call["outputs"]]

    return meta_graph.graph_def, names


@pytest.mark.parametrize("folder", GRAPHS, ids=lambda folder: folder.name)
def test_shapes(folder):
    case, call = MODELS[folder], MODELS[folder]["calls"][0]
    with tf.Graph().as_default() as graph, tf.Session() as session, np.load(folder / "io.npz") as arrays:
        graph_def, names = load(folder, case, session)
        inputs, outputs = ([name if ":" in name else f"{name}:0" for name in listed] for listed in names(call))
        feeds = {name: recorded(arrays, f"0.in.{index}") for index, name in enumerate(inputs)}
        metadata = tf.RunMetadata()
        results = session.run(outputs, feeds, tf.RunOptions(trace_level="FULL_TRACE"), metadata)
    seen = {name: np.shape(result) for name, result in zip(outputs, results)}
    ops = {op.name: op for op in graph.get_operations()}
    for entry in metadata.step_stats.dev_stats[0].node_stats:
        op = ops.get(entry.node_name)
        if op is not None and f" = {op.type}(" in entry.timeline_label:
            values = [y for y in op.outputs if y.dtype.is_numpy_compatible and not op._node.is_ref(y.value_index)]
            seen |= {y.name: entry.output[y.value_index].tensor_description.shape for y in values}
    for name, shape in seen.items():
        assert graph.get_tensor_by_name(name).shape.is_compatible_with(shape), name
    needed = tf.graph_util.extract_sub_graph(graph_def, [name.partition(":")[0] for name in outputs])
    with tensorflow.Graph().as_default():
        needed = tensorflow.compat.v1.GraphDef.FromString(needed.SerializeToString())
        for name, theirs in zip(outputs, tensorflow.import_graph_def(needed, return_elements=outputs)):
            assert graph.get_tensor_by_name(name).shape.is_subtype_of(tf.TensorShape(theirs.shape)), name
