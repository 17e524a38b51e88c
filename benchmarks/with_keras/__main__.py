"""The same Keras on Tensorlet and on TensorFlow: `python -m benchmarks.with_keras [TEXT...]`.

Each engine has a process of its own, and they take turns. Their first answers must agree.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import prepare, report
from benchmarks.cpu import cpu_name
from benchmarks.training.turns import medians, started
from benchmarks.with_keras.worker import names, save_model, serve

ENGINES = ("Tensorlet", "TensorFlow")
STARTED_MODELS = {"MLP": "mlp", "MobileNetV2": "mobilenet_v2", "ResNet50": "resnet50"}
TOLERANCE = 1e-3
IMAGES = 256
STARTS = 3


def require_alike(ours: np.ndarray, theirs: np.ndarray) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE * np.abs(theirs).max())


def write_images(folder: Path) -> None:
    """Smooth shapes with some grain, which compress about as photographs do."""
    rng = np.random.default_rng(0)
    for number in range(IMAGES):
        width, height = (500, 375) if number % 3 else rng.integers(300, 640, 2)
        shapes = Image.fromarray(rng.integers(0, 256, (20, 20, 3), np.uint8)).resize((width, height))
        pixels = np.asarray(shapes) + rng.normal(0, 8, (height, width, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:03}.jpg", quality=90)


def measure(workload: str) -> list[float]:
    connections, answers = started(serve, ENGINES, workload)
    require_alike(*answers.values())
    return list(medians(connections).values())


def first_prediction(model: Path, given: Path) -> list[float]:
    """The first process of each engine is not timed. It fills Tensorlet's cache, and the system's."""
    times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    for _ in range(1 + STARTS):
        for engine in ENGINES:
            command = [sys.executable, "-m", "benchmarks.with_keras.first", engine, model, given]
            began = time.perf_counter()
            subprocess.run([*command, model.with_name(f"{engine}.npy")], check=True, capture_output=True)
            times[engine].append(time.perf_counter() - began)
        require_alike(*(np.load(model.with_name(f"{engine}.npy")) for engine in ENGINES))
    return [statistics.median(found[1:]) for found in times.values()]


def main(only: list[str], work: Path) -> None:
    os.environ.update(prepare.QUIET, BENCHMARK_IMAGES=str(work), TENSORLET_CACHE_DIR=str(work / "cache"))
    write_images(work)
    found = {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as keras:
        workloads = keras.submit(names).result()
        files = {
            f"first prediction, {name}": keras.submit(save_model, key, work) for name, key in STARTED_MODELS.items()
        }
    for name in [*workloads, *files]:
        if not only or any(text in name for text in only):
            found[name] = first_prediction(*files[name].result()) if name in files else measure(name)
    rows = [[name, *map(report.duration, times), report.ratio(times[1] / times[0])] for name, times in found.items()]
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores\n")
    print(report.table(["", *ENGINES, "speed-up"], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
