"""Basic Pitch's activations for a WAV file, from its model with every float32 made a float64. It needs TensorFlow."""

import json
import sys

import numpy as np
import tensorflow as tf
from basic_pitch import ICASSP_2022_MODEL_PATH, inference
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

SINGLE, DOUBLE = tf.float32.as_datatype_enum, tf.float64.as_datatype_enum
Attr = tf.compat.v1.AttrValue
TYPED = {"T": Attr(type=DOUBLE)}


def spell_out(graph, norm):
    """TensorFlow has no batch norm in float64."""

    def add(op, *inputs):
        return graph.node.add(name=f"{norm.name}/{op}", op=op, input=inputs, attr=TYPED).name

    x, scale, offset, mean, variance = norm.input[:5]
    value = {"dtype": TYPED["T"], "value": Attr(tensor=tf.make_tensor_proto(norm.attr["epsilon"].f, tf.float64))}
    epsilon = graph.node.add(name=f"{norm.name}/epsilon", op="Const", attr=value).name
    scaled = add("RealDiv", add("Mul", add("Sub", x, mean), scale), add("Sqrt", add("AddV2", variance, epsilon)))
    norm.CopyFrom(type(norm)(name=norm.name, op="AddV2", input=[scaled, offset], attr=TYPED))


class Exact(inference.Model):
    def __init__(self, path):
        loaded = tf.saved_model.load(str(path))
        frozen = convert_variables_to_constants_v2(signature := loaded.signatures["serving_default"])
        graph = frozen.graph.as_graph_def()
        for node in list(graph.node):
            for attr in node.attr.values():
                if attr.type == SINGLE:
                    attr.type = DOUBLE
                elif attr.tensor.dtype == SINGLE:
                    attr.tensor.CopyFrom(tf.make_tensor_proto(tf.make_ndarray(attr.tensor).astype(np.float64)))
            if node.op == "FusedBatchNormV3":
                spell_out(graph, node)
        self.input = frozen.inputs[0].name
        self.outputs = {key: tensor.name for key, tensor in zip(sorted(signature.structured_outputs), frozen.outputs)}
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            tf.import_graph_def(graph, name="")

    def predict(self, x):
        return self.session.run(self.outputs, {self.input: x})


np.savez(sys.argv[2], **inference.run_inference(sys.argv[1], Exact(ICASSP_2022_MODEL_PATH)))
print(json.dumps({}))
