"""Clients call a server without pause while its model's version changes. Some versions are broken or half copied.

Every answer is checked against NumPy with the weights of the version that gave it. No request may fail, compile or wait
for a compile, and the server's memory must stay flat. Linux only.
"""

import argparse
import http.client
import json
import mmap
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tensorlet as tf
from benchmarks.serving.processes import PREDICT, ServerProcess, eventually, predict_request
from benchmarks.serving.watched import COMPLAINT
from tensorlet.formats.tensor_proto import to_array
from tensorlet.serving import protocol

ALLOWED_GROWTH = 20e6
WIDTH, ROWS, LENGTHS = 16, (1, 5), (1, 40)


def weights_of(version: int, hidden: int) -> list[np.ndarray]:
    rng = np.random.default_rng(version)
    return [
        rng.standard_normal(shape, np.float32) / shape[0] ** 0.5
        for shape in ((WIDTH, hidden), (hidden, hidden), (hidden, 4))
    ]


def save(folder: Path, version: int, hidden: int) -> None:
    module = tf.Module()
    module.weights = [tf.Variable(array) for array in weights_of(version, hidden)]

    @tf.function(input_signature=[tf.TensorSpec([None, None, WIDTH])])
    def serve(x):
        first, second, third = module.weights
        y = tf.tanh(tf.reduce_mean(tf.nn.relu(x @ first), 1) @ second) @ third
        return {"y": y, "version": tf.fill(tf.shape(x)[:1], version)}

    tf.saved_model.save(module, str(folder), serve)


@dataclass
class Outcome:
    answers: int = 0
    faults: list[str] = field(default_factory=list)
    versions: set[int] = field(default_factory=set)
    """Those that answered."""
    good: set[int] = field(default_factory=set)
    seconds: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)
    """The server's resident bytes after each change."""
    compiles: list[str] = field(default_factory=list)


class Clients:
    """Half speak gRPC, and half REST. Each request has a random number of rows and a random length."""

    def __init__(self, server: ServerProcess, outcome: Outcome, pause: float) -> None:
        self.server, self.outcome, self.pause, self.stop = server, outcome, pause, threading.Event()
        self.weights: dict[int, list[np.ndarray]] = {}

    def run(self, number: int) -> None:
        rng, server = np.random.default_rng(number), self.server
        with server.channel() as channel, closing(http.client.HTTPConnection("127.0.0.1", server.rest_port)) as web:
            predict = channel.unary_unary(PREDICT, response_deserializer=protocol.PredictResponse.FromString)
            while not self.stop.wait(self.pause):
                x = rng.standard_normal((rng.integers(*ROWS), rng.integers(*LENGTHS), WIDTH), np.float32)
                start = time.perf_counter()
                try:
                    if number % 2:
                        web.request("POST", "/v1/models/soak:predict", json.dumps({"inputs": x.tolist()}))
                        outputs = json.load(web.getresponse())["outputs"]
                    else:
                        response = predict(predict_request("soak", {"x": x}).SerializeToString(), timeout=120)
                        outputs = {name: to_array(tensor) for name, tensor in response.outputs.items()}
                        assert response.model_spec.version.value == outputs["version"][0]
                    self.outcome.seconds.append(time.perf_counter() - start)
                    self.check(x, np.array(outputs["y"]), int(outputs["version"][0]))
                except Exception as error:
                    self.outcome.faults.append(repr(error))

    def check(self, x: np.ndarray, y: np.ndarray, version: int) -> None:
        first, second, third = self.weights[version]
        np.testing.assert_allclose(y, np.tanh(np.maximum(x @ first, 0).mean(1) @ second) @ third, atol=1e-4)
        self.outcome.versions.add(version)


def _spoil(folder: Path, how: int) -> bytes:
    """Gives the weights' file as it should be."""
    data = folder / "variables" / "variables.data-00000-of-00001"
    whole = data.read_bytes()
    if how == 0:
        data.write_bytes(whole[: len(whole) // 2])
    elif how == 1:
        (folder / "saved_model.pb").write_bytes(b"\x08\x01\x12\xff\xff")
    else:
        data.write_bytes(whole[:100] + bytes(100) + whole[200:])
    return whole


def soak(changes: int, clients: int, hidden: int, pause: float, flags=()) -> Outcome:
    """Every third version is spoilt. Of those, one in three was only half copied, and is then completed."""
    outcome = Outcome(good={1})
    with tempfile.TemporaryDirectory() as name:
        base, staging = Path(name, "soak"), Path(name, "staging")
        save(base / "1", 1, hidden)
        flags = ["--model_name=soak", f"--model_base_path={base}", "--file_system_poll_wait_seconds=0.1", *flags]
        with ServerProcess(*flags, program=("-m", "benchmarks.serving.watched")) as server:
            load = Clients(server, outcome, pause)
            load.weights[1] = weights_of(1, hidden)
            threads = [threading.Thread(target=load.run, args=(number,)) for number in range(clients)]
            for thread in threads:
                thread.start()
            try:
                eventually(lambda: outcome.versions or outcome.faults)
                for version in range(2, changes + 2):
                    save(staging, version, hidden)
                    load.weights[version] = weights_of(version, hidden)
                    _change(server, outcome, staging, base / str(version))
                    for old in sorted(outcome.good)[:-2]:
                        load.weights.pop(old, None)
                        shutil.rmtree(base / str(old), ignore_errors=True)
                    pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]
                    outcome.memory.append(int(pages) * mmap.PAGESIZE)
            finally:
                load.stop.set()
                for thread in threads:
                    thread.join()
            outcome.compiles = [line for line in server.log().splitlines() if COMPLAINT in line]
    outcome.answers = len(outcome.seconds)
    return outcome


def _change(server: ServerProcess, outcome: Outcome, staging: Path, folder: Path) -> None:
    version, previous = int(folder.name), max(outcome.good)
    is_spoilt, how = version % 3 == 0, (version // 3 - 1) % 3
    whole = _spoil(staging, how) if is_spoilt else b""
    staging.rename(folder)
    if is_spoilt:
        eventually(lambda: server.states("soak").get(version, ("", ""))[1])
        if how:
            return
        (folder / "variables" / "variables.data-00000-of-00001").write_bytes(whole)
    outcome.good.add(version)
    eventually(lambda: version in outcome.versions or outcome.faults)
    eventually(lambda: server.states("soak")[previous][0] == "END")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=50)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--hidden", type=int, default=1024, help="the weights are about 4 bytes times its square")
    parser.add_argument("--pause", type=float, default=0.05, help="seconds between a client's requests")
    options, flags = parser.parse_known_args()
    found = soak(options.changes, options.clients, options.hidden, options.pause, flags)
    fifth = max(1, len(found.memory) // 5)
    early, late = (np.median(part) for part in (found.memory[fifth : 2 * fifth], found.memory[-fifth:]))
    median, p99, longest = np.percentile(found.seconds, [50, 99, 100]) * 1e3
    print(f"{found.answers} answers from {len(found.versions)} versions, of {len(found.good)} that were whole")
    print(f"{len(found.faults)} failed or wrong; {len(found.compiles)} compiled or waited for a compile")
    print(f"Latency: median {median:.1f} ms, 99th percentile {p99:.1f} ms, longest {longest:.1f} ms")
    print(f"Memory: {early / 1e6:.0f} MB over the second fifth of the changes, {late / 1e6:.0f} MB over the last")
    print("MB after each change:", *(round(size / 1e6) for size in found.memory))
    for line in [*found.faults[:3], *sorted(set(found.compiles))]:
        print(line)
    return int(bool(found.faults or found.compiles or found.versions != found.good or late - early > ALLOWED_GROWTH))


if __name__ == "__main__":
    sys.exit(main())
