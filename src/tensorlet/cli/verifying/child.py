"""The script that runs real TensorFlow. It may be in another Python, so it imports nothing of Tensorlet's.

Requests come on standard input and answers go to standard output, as pickles of built-in types. A tensor is the
bytes of a TensorProto.
"""

from __future__ import annotations

import importlib
import os
import pickle
import platform
import runpy
import sys
from typing import Any


class Oracle:
    def __init__(self) -> None:
        self.tf: Any = importlib.import_module("tensorflow")
        if self.tf.TensorShape.__module__.startswith("tensorlet"):
            raise ModuleNotFoundError("only Tensorlet's stand-in is there", name="tensorflow")
        self.v1 = self.tf.compat.v1
        self._functions: dict[Any, Any] = {}

    def versions(self) -> dict[str, str]:
        return {"tensorflow": self.tf.__version__, "python": platform.python_version()}

    def _tensor(self, data: bytes) -> Any:
        proto = self.v1.AttrValue().tensor
        proto.ParseFromString(data)
        return self.tf.io.parse_tensor(data, self.tf.as_dtype(proto.dtype))

    def _packed(self, values: Any) -> list[bytes]:
        return [self.tf.make_tensor_proto(value).SerializeToString() for value in values]

    def _fetch(self, session: Any, feeds: dict[str, Any], fetches: list[str]) -> list[bytes]:
        """An op that is fetched gives True, as it does in a signature."""
        return self._packed(True if value is None else value for value in session.run(fetches, feeds))

    def _session(self) -> Any:
        return self.v1.Session(graph=self.tf.Graph(), config=self.v1.ConfigProto(allow_soft_placement=True))

    def _feeds(self, feeds: dict[str, bytes]) -> dict[str, Any]:
        return {name: self._tensor(data).numpy() for name, data in feeds.items()}

    def graph(self, graph_def: bytes, feeds: dict[str, bytes], fetches: list[str]) -> list[bytes]:
        values = self._feeds(feeds)
        with self._session() as session:
            self.tf.import_graph_def(self.v1.GraphDef.FromString(graph_def), name="")
            return self._fetch(session, values, fetches)

    def meta_graph(self, folder: str, tags: list[str], feeds: dict[str, bytes], fetches: list[str]) -> list[bytes]:
        values = self._feeds(feeds)
        try:
            with self._session() as session:
                self.v1.saved_model.load(session, tags, folder)
                return self._fetch(session, values, fetches)
        except self.tf.errors.FailedPreconditionError:  # a session does not set up all that the newer loader does
            model = self.tf.saved_model.load(folder, tags)
            return self._packed(model.prune(list(feeds), fetches)(*map(self._tensor, feeds.values())))

    def signature(self, folder: str, tags: list[str], name: str, inputs: dict[str, bytes]) -> list[bytes]:
        model = self.tf.saved_model.load(folder, tags)
        results = model.signatures[name](**{key: self._tensor(data) for key, data in inputs.items()})
        return self._packed(self.tf.nest.flatten(results, expand_composites=True))

    def export_keras(self, script: str, library: str, *arguments: Any) -> None:
        """Up to TensorFlow 2.15, `keras` is what `tf_keras` is later."""
        if library == "tf_keras" and tuple(map(int, self.tf.__version__.split(".")[:2])) <= (2, 15):
            library = "keras"
        os.environ["TF_USE_LEGACY_KERAS"] = str(int(library == "tf_keras"))
        runpy.run_path(script)["export"](importlib.import_module(library), *arguments)

    def op(self, node_def: bytes, inputs: list[bytes], reads_variable: bool) -> list[bytes]:
        """Runs one node by itself. If it reads a variable, its first input is the variable's value."""
        node = self.v1.NodeDef.FromString(node_def)
        tensors: list[Any] = [*map(self._tensor, inputs)]
        if reads_variable:
            variable = self.tf.Variable(tensors[0])
            tensors[0] = variable.handle
        graph_def = self.v1.GraphDef(versions={"producer": self.tf.version.GRAPH_DEF_VERSION})
        graph_def.node.append(node)
        names = graph_def.node[0].input
        names.extend(f"input{index}" for index in range(len(tensors)))

        def build(*arguments: Any) -> Any:
            (made,) = self.tf.import_graph_def(graph_def, dict(zip(names, arguments)), [node.name])
            return made.outputs

        for name, tensor in zip(names, tensors):
            graph_def.node.add(name=name, op="Placeholder").attr["dtype"].type = tensor.dtype.as_datatype_enum
        key = node_def, tuple(tensor.dtype for tensor in tensors)
        if key not in self._functions:
            self._functions[key] = self.v1.wrap_function(build, [self.tf.TensorSpec(None, t.dtype) for t in tensors])
        return self._packed(self._functions[key](*tensors))


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what TensorFlow or the model prints must not mix with the answers
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    service, failure = None, None
    try:
        service = Oracle()
    except Exception as error:
        failure = ("absent" if getattr(error, "name", "") == "tensorflow" else "broken"), f"{error}"
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = failure or ("done", getattr(service, method)(*arguments))
        except Exception as error:
            answer = "failed", f"{type(error).__name__}: {getattr(error, 'message', error)}"
        pickle.dump(answer, answers, 4)
        answers.flush()


if __name__ == "__main__":
    main()
