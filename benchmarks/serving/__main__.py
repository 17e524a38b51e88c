"""Throughput and latency over gRPC: `tensorlet serve`, and the same server with TensorFlow as its runtime. Linux only.

The clients share the machine with the server. Each sends one row, waits for the answer and sends the next.
"""

import argparse
import asyncio
import itertools
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np

import tensorlet as tf
from benchmarks import prepare
from benchmarks.cases import CASES, LONGEST, TOLERANCE, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from benchmarks.report import table
from benchmarks.serving.processes import DIRECT, PREDICT, ServerProcess, predict_request
from tensorlet.formats.tensor_proto import to_array
from tensorlet.serving import protocol

PROGRAMS = {"Tensorlet": ("-m", "tensorlet", "serve"), "TensorFlow": ("-m", "benchmarks.serving.on_tensorflow")}
PLANS = {"mobilenet_v2": "TensorFlow", "encoder_open": "TensorFlow", "resnet50": "in process"}
"""What each model is compared with."""
LENGTHS = 32


def inputs_of(folder: Path) -> list[dict[str, np.ndarray]]:
    inputs = read_arrays(folder / "inputs.npz")
    if folder.name != "encoder_open":
        return [inputs]
    lengths = np.random.default_rng(0).permutation(np.linspace(1, LONGEST, LENGTHS).astype(int))
    return [{name: array[:, :length] for name, array in inputs.items()} for length in lengths]


async def drive(
    server: ServerProcess, requests: list[bytes], clients: int, seconds: float
) -> tuple[float, list[float]]:
    """Requests a second, and each one's latency. It ends after a whole number of passes, so every turn has one mix."""
    latencies, numbers, start = [], itertools.count(), time.perf_counter()
    last = sys.maxsize

    async def client() -> None:
        nonlocal last
        async with grpc.aio.insecure_channel(f"127.0.0.1:{server.port}", DIRECT) as channel:
            predict = channel.unary_unary(PREDICT)
            while (number := next(numbers)) < last:
                if (sent := time.perf_counter()) > start + seconds:
                    last = min(last, (number // len(requests) + 1) * len(requests))
                await predict(requests[number % len(requests)])
                latencies.append(time.perf_counter() - sent)

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(latencies) / (time.perf_counter() - start), latencies


def answers(server: ServerProcess, requests: list[bytes]) -> list[dict[str, np.ndarray]]:
    with server.channel() as channel:
        predict = channel.unary_unary(PREDICT, response_deserializer=protocol.PredictResponse.FromString)
        return [{name: to_array(tensor) for name, tensor in predict(each).outputs.items()} for each in requests]


def in_process(signature, inputs: dict[str, np.ndarray], seconds: float) -> tuple[float, list[float]]:
    times = [time.perf_counter()]
    while times[-1] < times[0] + seconds:
        signature(**inputs)
        times.append(time.perf_counter())
    return (len(times) - 1) / (times[-1] - times[0]), np.diff(times).tolist()


def measure(folder: Path, options: argparse.Namespace, flags: list[str]) -> list[list[str]]:
    path, inputs, peer = str(folder / "saved_model"), inputs_of(folder), PLANS[folder.name]
    requests = [predict_request("m", each).SerializeToString() for each in inputs]
    with ExitStack() as stack:
        turns, given = {}, []
        for name in PROGRAMS.keys() & {"Tensorlet", peer}:
            server = stack.enter_context(ServerProcess(path, "--model_name=m", *flags, program=PROGRAMS[name]))
            given.append(answers(server, requests))
            turns[name] = lambda seconds, to=server: asyncio.run(drive(to, requests, options.clients, seconds))
        if peer not in turns:
            signature = tf.saved_model.load(path).signatures["serving_default"]
            signature(**inputs[0])
            given.append([read_arrays(folder / "expected.npz")])
            turns[peer] = lambda seconds: in_process(signature, inputs[0], seconds)
        if not max(map(relative_error, *given)) < TOLERANCE:
            raise SystemExit(f"The answers for {folder.name} differ from TensorFlow's")
        results: dict[str, list] = {"Tensorlet": [], peer: []}
        for _ in range(options.rounds + 1):
            for name, found in results.items():
                found.append(turns[name](options.seconds))
    rates = {name: np.median([rate for rate, _ in found[1:]]) for name, found in results.items()}
    times = {
        name: np.percentile([t for _, each in found[1:] for t in each], [50, 99]) for name, found in results.items()
    }
    rows = [[name, f"{rates[name]:.1f}", *(f"{1e3 * each:.1f}" for each in times[name])] for name in results]
    ratios = [f"{each:.2f}" if peer in PROGRAMS else "" for each in times["Tensorlet"] / times[peer]]
    rows.append(["ratio", f"{rates['Tensorlet'] / rates[peer]:.2f}", *ratios])
    return [[CASES[folder.name].title, *row] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to both servers.")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where models are built and kept")
    parser.add_argument("--models", nargs="+", choices=PLANS, default=list(PLANS))
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="of each turn")
    options, flags = parser.parse_known_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        prepare.build(CASES[name], options.work.resolve())
    rows = [row for name in options.models for row in measure(options.work.resolve() / name, options, flags)]
    print(f"{cpu_name()}, {options.clients} clients\n")
    print(table(["Model", "Runtime", "Requests a second", "Median (ms)", "99th percentile (ms)"], rows))


if __name__ == "__main__":
    main()
