"""Times the models in `../shared` beside OpenVINO, where it converts them and gives the same answers."""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.breadth.jobs import Untimed, agree, excerpt, median_seconds
from benchmarks.cpu import cpu_name
from benchmarks.report import duration, ratio, table
from tests.test_shared_models import cases, check_answers, recorded, runner

TURN_SECONDS, SETTLING_SECONDS = 0.06, 0.02


def on_openvino(folder: Path, call: dict[str, Any], inputs: dict[str, np.ndarray]) -> Callable[[], list[np.ndarray]]:
    """The model is given the call's own shapes, and its request keeps its buffers."""
    import openvino as ov

    core = ov.Core()
    path = next(path for path in folder.iterdir() if path.stem == "model")
    shapes = {name: ov.PartialShape(list(x.shape)) for name, x in inputs.items()}
    model = ov.convert_model(path, input=shapes, output=call["outputs"])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    if any(x.dtype.hasobject for x in inputs.values()):
        texts = {name: np.array(x.tolist()) for name, x in inputs.items() if x.dtype.hasobject}
        return lambda: list(map(request.infer(inputs | texts, share_outputs=True).__getitem__, call["outputs"]))
    sources = [(request.get_tensor(name).data, x) for name, x in inputs.items()]
    results = [request.get_tensor(name) for name in call["outputs"]]

    def run() -> list[np.ndarray]:
        for source, x in sources:
            source[...] = x
        request.infer(share_outputs=True)
        return [result.data for result in results]

    return run


def measure(folder: Path, rounds: int) -> list[float]:
    """Tensorlet's and OpenVINO's seconds for the case's last call."""
    case = json.loads((folder / "case.json").read_text())
    call, last = case["calls"][-1], len(case["calls"]) - 1
    with np.load(folder / "io.npz") as file:
        inputs = {name: recorded(file, f"{last}.in.{index}") for index, name in enumerate(call["inputs"])}
        wanted = [recorded(file, f"{last}.out.{index}") for index in range(len(call["outputs"]))]
    try:
        theirs = on_openvino(folder, call, inputs)
        answers = theirs()
    except Exception:  # its front ends raise classes of their own
        raise Untimed("OpenVINO cannot convert or run it") from None
    if not agree(list(map(excerpt, answers)), list(map(excerpt, wanted))):
        raise Untimed("OpenVINO gives other answers")
    check_answers(folder, case, ours := runner(folder, case))
    turns = defaultdict(list)
    for _ in range(rounds):
        for engine, run in enumerate([lambda: ours(call, inputs), theirs]):
            time.sleep(SETTLING_SECONDS)  # for the other engine's threads to stop spinning
            turns[engine].append(median_seconds(run, TURN_SECONDS))
    return [statistics.median(times) for times in turns.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of models; the default is all")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    times, untimed = {}, defaultdict(list)
    for folder in cases("models", "slow"):
        if not any(folder.glob("model*")) or folder.name not in (options.names or [folder.name]):
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                times[folder.name] = process.submit(measure, folder, options.rounds).result()
                print(folder.name, *map(duration, times[folder.name]), file=sys.stderr)
            except Untimed as reason:
                untimed[str(reason)].append(folder.name)
            except BrokenProcessPool:
                untimed["the process died"].append(folder.name)
    ratios = {name: theirs / ours for name, (ours, theirs) in times.items()}
    rows = [[name, *map(duration, times[name]), ratio(ratios[name])] for name in sorted(ratios, key=ratios.get)]
    rows.append(["Geometric mean", "", "", ratio(statistics.geometric_mean(ratios.values()))])
    print(f"## {cpu_name()}\n\n{table(['Model', 'Tensorlet', 'OpenVINO', 'Speed-up'], rows)}\n")
    print(*(f"- Not timed, as {reason}: {', '.join(names)}" for reason, names in untimed.items()), sep="\n")


if __name__ == "__main__":
    main()
