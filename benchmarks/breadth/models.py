"""The jobs that call a model of `../shared`, by each way in."""

import contextlib
import io
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.breadth.jobs import Job, Untimed, excerpt, median_seconds
from tests.test_shared_models import ALL_CASES, check_answers, recorded

TURN_SECONDS = 0.06
PREDICTED_BYTES, PREDICTED_ROWS = 1 << 23, 20_000
Run = Callable[[dict[str, Any], dict[str, np.ndarray]], list[Any]]
"""From one of a case's calls and its inputs to the outputs that it names."""


def _signature(tf: Any, folder: Path, case: dict[str, Any]) -> Run:
    model = tf.saved_model.load(str(folder / "model"), case["tags"])

    def run(call: dict[str, Any], inputs: dict[str, np.ndarray]) -> list[Any]:
        outputs = model.signatures[call["signature"]](**{name: tf.constant(x) for name, x in inputs.items()})
        return [outputs[name].numpy() for name in call["outputs"]]

    return run


def _session(tf: Any, folder: Path, case: dict[str, Any]) -> Run:
    v1 = tf.compat.v1
    session = v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        if case["kind"] == "graph_def":
            from google.protobuf import text_format

            path, graph = next(folder.glob("model.pb*")), v1.GraphDef()
            text_format.Parse(path.read_text(), graph) if path.suffix == ".pbtxt" else graph.ParseFromString(
                path.read_bytes()
            )
            tf.import_graph_def(graph, name="")
            return lambda call, inputs: session.run(call["outputs"], inputs)
        signatures = v1.saved_model.load(session, case["tags"], str(folder / "model")).signature_def

    @cache
    def names(key: str) -> list[dict[str, str]]:
        return [
            {name: info.name for name, info in side.items()}
            for side in (signatures[key].inputs, signatures[key].outputs)
        ]

    def run(call: dict[str, Any], inputs: dict[str, np.ndarray]) -> list[Any]:
        feeds, fetches = names(call["signature"])
        return session.run([fetches[name] for name in call["outputs"]], {feeds[name]: x for name, x in inputs.items()})

    return run


@cache
def _c_program() -> tuple[Any, Path, dict[str, Path]]:
    from benchmarks.c_library import compile_program

    scratch = tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-")
    return scratch, *compile_program(Path(scratch.name))


@dataclass
class ModelJob(Job):
    """A case's last call is the one that is timed."""

    folder: Path

    def run(self, tf: Any) -> tuple[float, list[Any]]:
        case = json.loads((self.folder / "case.json").read_text())
        call, last = case["calls"][-1], len(case["calls"]) - 1
        with np.load(self.folder / "io.npz") as file:
            inputs = {name: recorded(file, f"{last}.in.{index}") for index, name in enumerate(call["inputs"])}
        if self.way in ("C", "predict"):
            with tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-") as scratch:
                return (self._from_c if self.way == "C" else self._predict)(tf, call, *inputs.values(), Path(scratch))
        run = (_signature if self.way == "signature" else _session)(tf, self.folder, case)
        check_answers(self.folder, case, run)
        return median_seconds(lambda: run(call, inputs), TURN_SECONDS), []

    def _from_c(self, tf: Any, call: dict[str, Any], x: np.ndarray, scratch: Path) -> tuple[float, list[Any]]:
        from benchmarks.c_library import started

        _, program, libraries = _c_program()
        x.tofile(scratch / "input")
        nodes = [info.name.removesuffix(":0") for info in _ends(self.folder, call)]
        library = libraries["c" if tf.__name__ == "tensorlet" else "tensorflow"]
        command = [program, self.folder / "model", *nodes, scratch / "input", *x.shape]
        with started(command, scratch, LD_LIBRARY_PATH=str(library)) as process:
            process.ask("time 0")
            answer = excerpt(np.fromfile(scratch / "output", np.float32))
            return float(process.ask(f"time {TURN_SECONDS}")), [answer]

    def _predict(self, tf: Any, call: dict[str, Any], x: np.ndarray, scratch: Path) -> tuple[float, list[Any]]:
        """From a file of rows to a file of JSON lines, loading included. TensorFlow has a plain loop over batches."""
        if [dim.size for dim in _ends(self.folder, call)[0].tensor_shape.dim[:1]] != [-1] or x.ndim < 2:
            raise Untimed("its input has no open batch of rows")
        rows = np.resize(x, (min(PREDICTED_ROWS, PREDICTED_BYTES // x[0].nbytes), *x.shape[1:]))
        np.save(source := scratch / "rows.npy", rows)
        model, (output,), times = str(self.folder / "model"), call["outputs"], []
        for attempt in range(2):
            start, folder = time.perf_counter(), scratch / str(attempt)
            if tf.__name__ == "tensorlet":
                from tensorlet.cli import main

                options = ["--signature", call["signature"], "--format", "jsonl", "--json"]
                with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
                    main(["predict", model, str(source), "--output", str(folder), *options])
            else:
                folder.mkdir()
                loaded, data = tf.saved_model.load(model), np.load(source)
                with (folder / "scores.jsonl").open("w") as file:
                    for batch in np.split(data, range(256, len(data), 256)):
                        scores = loaded.signatures[call["signature"]](tf.constant(batch))[output].numpy()
                        file.writelines(json.dumps({output: row}) + "\n" for row in scores.tolist())
            times.append(time.perf_counter() - start)
        lines = [line for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()]
        return statistics.median(times[1:]), [excerpt(np.float32([json.loads(line)[output] for line in lines]))]


def _ends(folder: Path, call: dict[str, Any]) -> list[Any]:
    """What the signature says of the call's one input and one output."""
    from tensorlet.formats import messages

    saved = messages.SavedModel.FromString((folder / "model/saved_model.pb").read_bytes())
    signature = saved.meta_graphs[0].signature_def[call["signature"]]
    return [signature.inputs[call["inputs"][0]], signature.outputs[call["outputs"][0]]]


def _ways(folder: Path) -> list[str]:
    """The C program and `predict` are given the SavedModels that take one float32 tensor and give one."""
    case = json.loads((folder / "case.json").read_text())
    if case["kind"] != "saved_model":
        return ["session"] * (case["kind"] == "graph_def")
    call = case["calls"][-1]
    plain = case["tags"] == ["serve"] and len(call["inputs"]) == len(call["outputs"]) == 1
    plain = plain and folder.parent.name == "models" and (folder / "model/saved_model.pb").exists()
    plain = plain and all(info.dtype == 1 and info.name.endswith(":0") for info in _ends(folder, call))
    return ["signature", "session", *["C", "predict"] * plain]


def jobs() -> list[Job]:
    return [ModelJob(folder.name, "model", way, folder) for folder in ALL_CASES for way in _ways(folder)]
