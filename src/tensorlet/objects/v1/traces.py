"""A function traced op by op, as the unified part of TensorFlow's C API does it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.form import Function
from tensorlet.objects.concrete import require_compilable
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.v1.descriptions import create_op
from tensorlet.objects.v1.function_defs import copy_function, functions_in, graph_to_function
from tensorlet.runtime.devices.definitions import has_xla
from tensorlet.runtime.eager.calls import ON_XLA

ENGINES = ("graphdef", "mlir")
"""A function from the second is rendered as StableHLO for the shapes of each call, and XLA runs that."""


def check_engine(engine: str) -> str:
    if engine not in ENGINES:
        raise invalid(f"No tracing engine is named {engine!r}. The engines are {' and '.join(ENGINES)}.")
    if engine == "mlir" and not has_xla():
        raise errors.UnimplementedError(None, None, "The mlir engine needs Tensorlet's [xla] extra")
    return engine


class Trace:
    def __init__(self, name: str, engine: str) -> None:
        self.name, self.engine, self.graph = name, check_engine(engine), Graph()
        self._parameters: list[SymbolicTensor] = []

    def add_parameter(self, dtype: DType, shape: TensorShape) -> SymbolicTensor:
        [tensor] = self.add_op("Placeholder", [], {"dtype": dtype, "shape": shape}, f"_input_{len(self._parameters)}")
        self._parameters.append(tensor)
        return tensor

    def add_functions(self, function_defs: Sequence[Any]) -> None:
        """Lets later ops call these by name."""
        for function_def in function_defs:
            copy_function(self.graph, function_def)

    def add_op(self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None) -> list[Any]:
        self._check(inputs)
        return list(create_op(self.graph, op, inputs, name and name.lstrip("_"), attrs, place=False).outputs)

    def finish(self, outputs: Sequence[Any]) -> list[Any]:
        """The function's FunctionDef, and then those that it may call."""
        self._check(outputs)
        function_def = graph_to_function(self.graph, self.name, self._parameters, outputs)
        if self.engine == "mlir":
            ends = [[tensor._output for tensor in tensors] for tensors in (self._parameters, outputs)]
            require_compilable(Function(self.name, self.graph._form, ends[0], ends[1]))
            function_def.attr[ON_XLA].b = True
        return [function_def, *functions_in(self.graph)]

    def _check(self, tensors: Sequence[Any]) -> None:
        if not all(isinstance(tensor, SymbolicTensor) and tensor.graph is self.graph for tensor in tensors):
            raise invalid(f"Function {self.name!r} cannot capture an eager tensor, or one of another function")
