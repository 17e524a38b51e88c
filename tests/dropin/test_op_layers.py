"""tf-keras's `TensorFlowOpLayer`, which holds a NodeDef."""

import json
import subprocess
import sys

import numpy as np

PROGRAM = """
import json, numpy as np, tensorflow as tf, tf_keras

def op(name, kind, sources, constants={}, **attrs):
    node = {"name": name, "op": kind, "input": ["x", f"{name}/y"], "attr": {"T": {"type": "DT_FLOAT"}, **attrs}}
    config = {"name": name, "node_def": node, "constants": constants}
    nodes = [[[source, index, tensor, {}] for source, index, tensor in sources]]
    return {"class_name": "TensorFlowOpLayer", "name": name, "config": config, "inbound_nodes": nodes}

shape = {"name": "x", "batch_input_shape": [None, 4]}
layers = [
    {"class_name": "InputLayer", "name": "x", "config": shape, "inbound_nodes": []},
    op("scaled", "Mul", [("x", 0, 0)], {"1": [1.0, 2.0, 3.0, -4.0]}),
    op("bent", "LeakyRelu", [("scaled", 0, 0)], alpha={"f": 0.25}),
    op("halves", "Split", [("bent", 0, 0)], {"0": 1}, num_split={"i": "2"}),
    op("product", "Einsum", [("halves", 0, 0), ("halves", 0, 1)], N={"i": "2"}, equation={"s": "YWIsYWItPmE="}),
]
config = {"name": "model", "layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["product", 0, 0]]}
model, x = tf_keras.Model.from_config(config), tf.constant([[1.0, -2.0, 3.0, 4.0]])

def both(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    return tf.concat([y, tape.gradient(y, x)[0]], 0)

print(json.dumps([both(x).numpy().tolist(), tf.function(both)(x).numpy().tolist()]))
"""


def test_values_and_gradients():
    printed = subprocess.check_output([sys.executable, "-m", "tensorlet.dropin", "-c", PROGRAM], timeout=300)
    np.testing.assert_array_equal(json.loads(printed), [[1 * 9 + -1 * -4, 9, -2, 3, 1]] * 2)
