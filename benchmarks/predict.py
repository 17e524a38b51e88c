"""What `tensorlet predict` costs on a cluster, and its memory as the rows grow: `python -m benchmarks.predict`.

The scheduler and the workers are real processes on loopback. The client is the command itself, so its CPU time
includes starting Python and loading the model. Each cluster first scores one file, which compiles the model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow
import pyarrow.parquet as pq
from PIL import Image

from benchmarks import prepare
from benchmarks.cases import CASES, TOLERANCE, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from benchmarks.report import duration, megabytes, ratio, table
from tests.clusters import Cluster

DISTINCT_IMAGES = 7
IMAGES_PER_FILE = 100 * DISTINCT_IMAGES
DOUBLING = """
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "AddV2" input: ["x", "x"] attr { key: "T" value { type: DT_FLOAT } } }
"""
ANSWERS = """
import sys, numpy, tensorflow
model = tensorflow.saved_model.load(sys.argv[1])
numpy.save(sys.argv[3], model.signatures["serving_default"](x=numpy.load(sys.argv[2]))["y"])
"""


@dataclass
class Run:
    """CPU times are in seconds."""

    seconds: float
    tasks: int
    client: float
    scheduler: float
    workers: float
    client_peak: int


def peak_bytes(process: subprocess.Popen) -> int:
    """The most that a process has held since it started its program, or 0 once it has ended."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM")), 0)


def predict(arguments: list[object], output: Path, cluster: Cluster | None) -> Run:
    servers = [cluster.scheduler, *cluster.workers.values()] if cluster else []

    def cpu() -> np.ndarray:
        return np.array([sum(psutil.Process(server.pid).cpu_times()[:2]) for server in servers])

    command = [sys.executable, "-m", "tensorlet", "predict", *arguments, "-o", output, "--format=parquet", "--json"]
    command += ["--threads=1", *(["--scheduler", cluster.address] if cluster else [])]
    before, children, start, peak = cpu(), sum(os.times()[2:4]), time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as client:
        while client.poll() is None:
            peak = max(peak, peak_bytes(client))
            time.sleep(0.02)
        report = json.load(client.stdout)
    seconds, used = time.perf_counter() - start, cpu() - before
    if client.returncode:
        sys.exit("The job failed")
    tasks = report["shards"] + report["files"]
    return Run(seconds, tasks, sum(os.times()[2:4]) - children, used[:1].sum(), used[1:].sum(), peak)


def mobilenet(work: Path, scratch: Path, files: int) -> str:
    prepare.build(CASES["mobilenet_v2"], work)
    model, sample, answers = work / "mobilenet_v2" / "saved_model", scratch / "sample.npy", scratch / "answers.npy"
    image = read_arrays(model.parent / "inputs.npz")["x"]
    images = np.concatenate([image * (index + 1) for index in range(DISTINCT_IMAGES)])
    np.save(sample, images)
    command = [sys.executable, "-c", ANSWERS, model, sample, answers]
    subprocess.run(command, env=os.environ | prepare.QUIET, check=True, capture_output=True)
    (inputs := scratch / "images").mkdir()
    np.save(inputs / "0.npy", np.tile(images, (IMAGES_PER_FILE // DISTINCT_IMAGES, 1, 1, 1)))
    for number in range(1, files):
        os.link(inputs / "0.npy", inputs / f"{number}.npy")
    count, rows, alone = files * IMAGES_PER_FILE, [], None
    expected = np.tile(np.load(answers), (count // DISTINCT_IMAGES, 1))
    for workers in (0, 1, 2):
        with Cluster(workers) if workers else nullcontext() as cluster:
            predict([model, inputs / "0.npy"], scratch / f"warm-{workers}", cluster)
            run = predict([model, inputs], output := scratch / f"scores-{workers}", cluster)
        got = np.stack(pq.read_table(output)["y"].to_numpy())
        assert relative_error({"y": got}, {"y": expected}) < TOLERANCE, "wrong answers"
        alone = alone or run.seconds
        share = (run.scheduler + run.client) / (run.scheduler + run.client + run.workers)
        costs = [
            duration(run.client),
            f"{share:.1%}",
            *(duration(cpu / run.tasks) for cpu in (run.scheduler, run.workers)),
        ]
        speed = [f"{count / run.seconds:.0f}", ratio(alone / run.seconds)]
        rows.append([str(workers or "no cluster"), *speed, *(costs if workers else [""] * 4)])
    header = ["Workers", "Images a second", "Against no cluster", "Client's CPU", "Scheduler's and client's share"]
    header += ["Scheduler's CPU a task", "Workers' CPU a task"]
    return f"MobileNetV2 on {count:,} images in {run.tasks} tasks, one thread a worker\n\n{table(header, rows)}"


def write_numbers(path: Path, count: int) -> None:
    with path.open("w") as file:
        file.write("id,x\n")
        file.writelines(f"{row},{row % 1000}\n" for row in range(count))


def check_doubled(output: Path, count: int) -> None:
    scores = pq.read_table(output)
    assert np.array_equal(scores["id"].cast("int64"), np.arange(count)), "rows are missing or repeated"
    assert np.array_equal(scores["y"], np.arange(count) % 1000 * 2), "wrong answers"


def memory(scratch: Path, fewer: int) -> str:
    (model := scratch / "doubling.pbtxt").write_text(DOUBLING)
    arguments, peaks = [model, scratch / "numbers.csv", "--key=id", "--fetch=y"], []
    for count in (fewer, 10 * fewer):
        write_numbers(scratch / "numbers.csv", count)
        predict([model, scratch / "few.npy", "--fetch=y"], scratch / f"warm-{count}", None)
        alone = predict(arguments, scratch / f"alone-{count}", None)
        with Cluster(2) as cluster:
            spread = predict(arguments, scratch / f"spread-{count}", cluster)
            servers = peak_bytes(cluster.scheduler), max(map(peak_bytes, cluster.workers.values()))
        for name in ("alone", "spread"):
            check_doubled(scratch / f"{name}-{count}", count)
        peaks.append([alone.client_peak, spread.client_peak, *servers])
    names = "Without a cluster", "Client", "Scheduler", "Larger of two workers"
    rows = [[name, megabytes(few), megabytes(many), ratio(many / few)] for name, few, many in zip(names, *peaks)]
    header = ["Process", f"{fewer:,} rows", f"{10 * fewer:,} rows", "Ratio"]
    return f"Peak memory, from one CSV file to Parquet\n\n{table(header, rows)}"


def write_table(kind: str, place: Path, count: int) -> list[object]:
    """Files whose `x` is the row's number modulo 200, and the arguments that score them."""
    place.mkdir()
    rows = np.arange(count)
    if kind == "Partitioned Parquet":
        for part in np.split(rows, range(50_000, count, 50_000)):
            (folder := place / f"first={part[0]:09}").mkdir()
            pq.write_table(pyarrow.table({"id": part, "x": part % 200}), folder / "a.parquet")
        return [place, "--keep=*"]
    if kind == "CSV without a header":
        (place / "a.csv").write_text("".join(f"row {row},{row % 200 or ''}\n" for row in rows))
        return [place, "--names=id,x", "--fill=0", "--keep=*"]
    if kind == "JSON Lines with quoted numbers":
        (place / "a.jsonl").write_text("".join(f'{{"id": {row}, "x": "{row % 200}"}}\n' for row in rows))
        return [place, "--keep=*"]
    for row in rows:
        Image.new("L", (32, 32), int(row % 200)).save(place / f"{row:07}.png")
    return [place, "--image-size=1,1", "--pixel-range=0,255"]


def one_file_memory(scratch: Path, fewer: int) -> str:
    (model := scratch / "doubling.pbtxt").write_text(DOUBLING)
    rows = []
    for kind in ("Partitioned Parquet", "CSV without a header", "JSON Lines with quoted numbers", "Images"):
        counts, peaks = [n // 50 if kind == "Images" else n for n in (fewer, 10 * fewer)], []
        for count in counts:
            arguments = [model, "--fetch=y", *write_table(kind, scratch / f"{kind} {count}", count), "--overwrite"]
            for _ in range(2):  # The first run compiles, and a longer job compiles more.
                run = predict(arguments, output := scratch / "scores.parquet", None)
            doubled = np.array(pq.read_table(output)["y"].to_pylist()).reshape(count, -1)[:, 0]
            assert np.array_equal(doubled, np.arange(count) % 200 * 2), "wrong answers"
            peaks.append(run.client_peak)
        rows.append([kind, f"{counts[0]:,}", *map(megabytes, peaks), ratio(peaks[1] / peaks[0])])
    header = ["Input", "Rows", "Peak", "With ten times the rows", "Ratio"]
    return f"Peak memory, into one Parquet file\n\n{table(header, rows)}"


def task_cost(scratch: Path, count: int) -> str:
    """Two jobs of one-row tasks, whose difference leaves out what a job costs once."""
    (model := scratch / "doubling.pbtxt").write_text(DOUBLING)
    runs = []
    with Cluster(2) as cluster:
        for rows in (10, 20, 20 + count):
            write_numbers(path := scratch / "tasks.csv", rows)
            output = scratch / f"tasks-{rows}"
            runs.append(predict([model, path, "--key=id", "--fetch=y", "--shard-rows=1"], output, cluster))
            check_doubled(output, rows)
    _, short, long = runs
    rows = [
        [name, duration(max(vars(long)[name] - vars(short)[name], 1e-9) / count)] for name in ("scheduler", "client")
    ]
    return f"One more task, over {count:,} tasks of one row\n\n{table(['Process', 'CPU time'], rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="a folder in which models are built and kept")
    parser.add_argument("--files", type=int, default=16, help=f"of {IMAGES_PER_FILE} images each")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the smaller job of the memory comparison")
    parser.add_argument("--tasks", type=int, default=2000, help="how many to time for the cost of one")
    arguments = parser.parse_args()
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-") as name:
        scratch = Path(name)
        np.save(scratch / "few.npy", np.zeros(300, np.float32))
        print(f"\n{mobilenet((arguments.work or scratch).resolve(), scratch, arguments.files)}", flush=True)
        print(f"\n{task_cost(scratch, arguments.tasks)}", flush=True)
        print(f"\n{memory(scratch, arguments.rows)}", flush=True)
        print(f"\n{one_file_memory(scratch, arguments.rows // 5)}")


if __name__ == "__main__":
    main()
