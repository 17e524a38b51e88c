"""Starts a server on loopback, and talks to it."""

import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import grpc

from tensorlet.formats import tensor_proto
from tensorlet.serving import protocol

ROOT = Path(__file__).parents[2]
PREDICT = "/tensorflow.serving.PredictionService/Predict"
DIRECT = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
"""No proxy, and a connection for each channel."""


def free_ports(count: int = 2) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def eventually(condition, seconds: float = 120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s")
        time.sleep(0.02)
    return found


def predict_request(name: str, inputs: dict, **spec):
    request = protocol.PredictRequest(model_spec={"name": name, **spec})
    for key, array in inputs.items():
        request.inputs[key].ParseFromString(tensor_proto.from_array(array).SerializeToString())
    return request


class Endpoint:
    """A server's two ports."""

    def __init__(self) -> None:
        self.port, self.rest_port = free_ports()

    def channel(self) -> grpc.Channel:
        return grpc.insecure_channel(f"127.0.0.1:{self.port}", DIRECT)

    def http(self, path: str, body=None, **headers):
        """The status, and the JSON or else the text."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=120)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers)
            response = connection.getresponse()
            text = response.read().decode()
            return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text

    def states(self, name: str) -> dict[int, tuple[str, str]]:
        """Each version's state and error."""
        listed = self.http(f"/v1/models/{name}")[1].get("model_version_status", [])
        return {int(each["version"]): (each["state"], each["status"]["error_message"]) for each in listed}


class ServerProcess(Endpoint):
    """`python PROGRAM... FLAGS...`, which is ready when the `with` block starts."""

    def __init__(self, *flags: str, program=("-m", "tensorlet", "serve"), env=None) -> None:
        super().__init__()
        self._command = [sys.executable, *program, f"--port={self.port}", f"--rest_api_port={self.rest_port}", *flags]
        self._env, self._folder = env, tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")

    def __enter__(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, cwd=ROOT, stderr=log, env=self._env)
        try:
            eventually(lambda: " Serving " in self.log() or self.process.poll() is not None, 300)
            if self.process.poll() is not None:
                raise RuntimeError(f"The server did not start:\n{self.log()}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception) -> None:
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self._folder.cleanup()

    def log(self) -> str:
        return self._log.read_text()

    def workers(self) -> dict[int, int]:
        """Each one's latest process."""
        return {int(n): int(pid) for n, pid in re.findall(r"Worker (\d+) is ready, as process (\d+)", self.log())}
