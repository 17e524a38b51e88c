"""A server in this process, and small models for it."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

import tensorlet as tf
from benchmarks.serving.processes import Endpoint, predict_request
from tensorlet.base import cancellation
from tensorlet.formats import messages
from tensorlet.formats.tensor_proto import to_array
from tensorlet.serving import engine, protocol
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.server import ModelServer


class Running(Endpoint):
    def call(self, method, request, response_type=None, service="PredictionService", timeout=120):
        with self.channel() as channel:
            data = request if isinstance(request, bytes) else request.SerializeToString()
            reply = channel.unary_unary(f"/tensorflow.serving.{service}/{method}")(data, timeout=timeout)
        return response_type.FromString(reply) if response_type else reply

    def predict(self, inputs, name="m", timeout=120, **spec):
        request = predict_request(name, {key: np.asarray(value) for key, value in inputs.items()}, **spec)
        response = self.call("Predict", request, protocol.PredictResponse, timeout=timeout)
        return {key: to_array(tensor) for key, tensor in response.outputs.items()}

    def queue_length(self):
        return sum(map(len, list(self.server.queue._groups.values())))

    def version_answering(self, path="m"):
        """For the models of `save_version`."""
        status, body = self.http(f"/v1/models/{path}:predict", {"instances": [0.0]})
        return body["predictions"][0] if status == 200 else status


@contextmanager
def running(opener=engine.open_model, **flags):
    endpoint, ready = Running(), Future()
    flags = {"model_name": "m", "file_system_poll_wait_seconds": 0.02} | flags
    flags = {name: str(value) if hasattr(value, "is_dir") else value for name, value in flags.items()}
    server = ModelServer(ServerOptions(port=endpoint.port, rest_api_port=endpoint.rest_port, **flags), opener)
    server.load()

    async def serve():
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            await server.serve(stop, lambda: ready.set_result(lambda: loop.call_soon_threadsafe(stop.set)))
        except Exception as error:
            ready.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    stop, endpoint.server = ready.result(), server
    try:
        yield endpoint
    finally:
        stop()
        thread.join()


@contextmanager
def refused(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()


def save(folder, module=None, **signatures):
    """Each signature is a function and the specs of its arguments."""
    traced = {name: tf.function(function, input_signature=specs) for name, (function, *specs) in signatures.items()}
    tf.saved_model.save(module or tf.Module(), str(folder), traced)
    return folder


def save_version(base, number, adds=None):
    """A model that adds its version's number. It appears whole."""
    module = tf.Module()
    module.number = tf.Variable(float(adds or number))
    save(base / "draft", module, serving_default=(lambda x: {"y": x + module.number}, tf.TensorSpec([None])))
    return (base / "draft").rename(base / str(number))


class Gated:
    """Stands in for a model that doubles `x`. Calls wait at a gate, and refuse negative values."""

    def __init__(self):
        self.shapes, self.stopped, self._is_open, self._changed = [], 0, False, threading.Condition()

    def __call__(self, path, tags, any_kind):
        info = {"dtype": "DT_DOUBLE"}
        definition = messages.SignatureDef(inputs={"x": info}, outputs={"y": info})
        return engine.OpenedModel(
            {"serving_default": definition}, {"serving_default": engine.SignatureRunner(self._run, {"x": tf.float64})}
        )

    def _run(self, inputs):
        self.shapes.append(inputs["x"].shape)
        with self._changed:
            try:
                cancellation.wait(self._changed, lambda: self._is_open)
            except tf.errors.OpError:
                self.stopped += 1
                raise
        if (inputs["x"] < 0).any():
            raise tf.errors.InvalidArgumentError(None, None, "negative")
        return {"y": inputs["x"] * 2}

    def open(self):
        with self._changed:
            self._is_open = True
            self._changed.notify_all()
