"""TensorFlow Serving's own client package, on the stand-in."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2

from tensorlet.formats import messages
from tests.dropin.environments import Environment

CLIENT = """
import importlib, pkgutil, sys
import numpy as np, tensorflow as tf, tensorflow_serving.apis as apis
from tensorflow.core.framework import tensor_pb2, tensor_shape_pb2, types_pb2

for module in pkgutil.iter_modules(apis.__path__):
    importlib.import_module(f"{apis.__name__}.{module.name}")

request = apis.predict_pb2.PredictRequest()
request.inputs["x"].CopyFrom(tf.make_tensor_proto(np.arange(6).reshape(2, 3), tf.float32))
request.inputs["text"].CopyFrom(tf.make_tensor_proto(["a", "b"]))
shape = tensor_shape_pb2.TensorShapeProto(dim=[tensor_shape_pb2.TensorShapeProto.Dim(size=1)])
request.inputs["n"].CopyFrom(tensor_pb2.TensorProto(dtype=types_pb2.DT_INT32, tensor_shape=shape, int_val=[7]))
examples = apis.classification_pb2.ClassificationRequest()
examples.input.example_list.examples.append(tf.train.Example())
assert apis.status_pb2.StatusProto(error_code="NOT_FOUND").error_code == tf.errors.NOT_FOUND
apis.session_service_pb2.SessionRunRequest().feed.add(name="x").tensor.CopyFrom(request.inputs["x"])
tf.compat.v1.GraphDef().node.add().attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1))

response = apis.predict_pb2.PredictResponse.FromString(bytes.fromhex(sys.argv[1]))
assert tf.make_ndarray(response.outputs["y"]).tolist() == [0.5, 1.5]
print(request.SerializeToString().hex())
"""


def answer():
    return predict_pb2.PredictResponse(outputs={"y": tf.make_tensor_proto([0.5, 1.5])}).SerializeToString().hex()


def check(printed):
    inputs = {
        name: tf.make_ndarray(one)
        for name, one in predict_pb2.PredictRequest.FromString(bytes.fromhex(printed)).inputs.items()
    }
    np.testing.assert_array_equal(inputs["x"], np.arange(6, dtype=np.float32).reshape(2, 3), strict=True)
    assert inputs["text"].tolist() == [b"a", b"b"] and inputs["n"].tolist() == [7]


def test_under_the_launcher():
    command = [sys.executable, "-m", "tensorlet.dropin", "-c", CLIENT, answer()]
    check(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout)


def test_installed_and_after_tensorlet_has_used_messages(tmp_path):
    response, environment = answer(), Environment(tmp_path / "environment")
    (environment.packages / "tensorflow_serving").symlink_to(Path(find_spec("tensorflow_serving").origin).parent)
    environment.run("-m", "tensorlet", "dropin", "install")
    check(environment.run("-c", "import tensorlet; tensorlet.train.Example()" + CLIENT, response))


def test_messages_stay_private_beside_tensorflow():
    assert messages.Example.DESCRIPTOR.file.pool is not tf.train.Example.DESCRIPTOR.file.pool
