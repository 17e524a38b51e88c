"""Real TensorFlow, in a child process whose logs are shown only if it dies."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.filesystem.archives import TemporaryFolder
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.reading import read_message
from tensorlet.graph.exporting import Exporter
from tensorlet.graph.form import Function, Node
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.signature import Signature
from tensorlet.saving.targets import loader_of, path_of
from tensorlet.saving.version1 import GraphSignature

_ADVICE = "Install it there, or give a Python that has it with --python PATH."


class RefusedError(RuntimeError):
    """TensorFlow raised an error, and can still be asked for more."""


def _interpreter(python: str | None) -> str:
    path = os.path.expanduser(python or sys.executable)
    inside = [os.path.join(path, name) for name in ("bin/python", "Scripts/python.exe", "python.exe")]
    return next(filter(os.path.isfile, inside), path)


def _packed(array: np.ndarray, dtype: DType) -> bytes:
    return tensor_proto.from_array(array, dtype).SerializeToString()


class TensorFlow:
    """Starts at once, and imports TensorFlow while the caller does other things."""

    def __init__(self, python: str | None = None) -> None:
        self.python, self._log = _interpreter(python), tempfile.TemporaryFile()  # noqa: SIM115
        command = [self.python, str(Path(__file__).with_name("child.py"))]
        self._work = TemporaryFolder()
        keras = {"KERAS_BACKEND": "tensorflow", "KERAS_HOME": self._work.path, "HDF5_PLUGIN_PRELOAD": "::"}
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"} | keras
        try:
            pipe = subprocess.PIPE
            self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)
        except OSError as error:
            self._log.close()
            self._work.delete()
            raise OSError(f"Cannot start {self.python} as a Python: {error.strerror}.") from None

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._log, self._process:
            pass
        self._work.delete()

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            pickle.dump((method, arguments), self._process.stdin, 4)
            self._process.stdin.flush()
            outcome, answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").splitlines()[-5:]
            ending = f"{self.python} gave no answer from TensorFlow (exit status {self._process.returncode})."
            raise RuntimeError("\n".join([ending, *last])) from None
        if outcome == "absent":
            raise ImportError(f"There is no TensorFlow to compare with in {self.python}. {_ADVICE}")
        if outcome == "broken":
            raise ImportError(f"TensorFlow cannot be imported in {self.python}: {answer}")
        if outcome == "failed":
            raise RefusedError(f"TensorFlow cannot run this, though Tensorlet can. {answer[:2000]}")
        return answer

    def _arrays(self, method: str, *arguments: Any) -> list[np.ndarray]:
        return [tensor_proto.to_array(messages.TensorProto.FromString(data)) for data in self._ask(method, *arguments)]

    def versions(self) -> dict[str, str]:
        return self._ask("versions")

    def export_keras(self, model: Signature | FrozenGraph, safe_mode: bool) -> str | None:
        """For a model from a Keras file, the folder of the SavedModel that Keras on TensorFlow makes of the file."""
        if isinstance(model, FrozenGraph) or (origin := (loader := loader_of(model)).keras_origin) is None:
            return None
        from tensorlet.saving.keras_files import exporting, opening

        contents = opening.read_again(loader.source, origin, self._work.path, safe_mode)
        library, folder = "tf_keras" if contents.is_for_tf_keras else "keras", os.path.join(self._work.path, "exported")
        path = str(contents.path_for(library))
        self._ask("export_keras", exporting.__file__, library, path, contents.config, folder, safe_mode)
        return folder

    def run(
        self,
        model: Signature | FrozenGraph,
        function: Function,
        values: Sequence[np.ndarray],
        folder: str | None = None,
    ) -> list[np.ndarray]:
        """The outputs of `function`, which TensorFlow computes from the model's own files, or those in `folder`."""
        packed = {source: _packed(value, source.dtype) for source, value in zip(function.inputs, values)}
        feeds, fetches = {source.name: data for source, data in packed.items()}, [o.name for o in function.outputs]
        if isinstance(model, FrozenGraph):
            graph_def = read_message(path_of(model), messages.GraphDef)
            return self._arrays("graph", graph_def.SerializeToString(), feeds, fetches)
        loader = loader_of(model)
        place = folder or loader.folder, list(loader.meta_graph.meta_info_def.tags)
        if isinstance(model, GraphSignature):
            for index, (node, _) in enumerate(function.outputs):
                if function.graph.nodes.get(node.name) is not node:  # it stands for an op to run
                    fetches[index] = node.control[0].name
            return self._arrays("meta_graph", *place, feeds, fetches)
        inputs: Mapping[str, bytes] = dict(zip(model.structured_input_signature[1], packed.values()))
        return self._arrays("signature", *place, model.name, inputs)

    def run_node(
        self, node: Node, inputs: Sequence[tuple[np.ndarray, DType]], reads_variable: bool
    ) -> list[np.ndarray]:
        node_def = messages.NodeDef()
        attrs = {key: value for key, value in node.attrs.items() if not key.startswith("_")}
        Exporter().write_node(Node("node", node.op, [], attrs, node.dtypes), node_def, {})
        packed = [_packed(*pair) for pair in inputs]
        return self._arrays("op", node_def.SerializeToString(deterministic=True), packed, reads_variable)
