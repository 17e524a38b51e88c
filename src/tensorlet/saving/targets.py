"""What a tool works on: a signature of a SavedModel, or some tensors of a frozen graph, behind one interface."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.base import errors
from tensorlet.base.walking import post_order
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.form import Function, Output
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.objects.graphs.graph import declared_shape, importer_of
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.checkpoints.reader import CheckpointReader
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.model import Loader, SavedModel
from tensorlet.saving.requests import Computation
from tensorlet.saving.signature import Signature

Model = SavedModel | FrozenGraph | CheckpointReader
Values = Mapping[str, Any]
Missing = dict[str, list[str]]
"""Each thing that Tensorlet lacks, with the nodes that need it."""


def loader_of(loaded: SavedModel | Signature) -> Loader:
    return loaded._origin[0] if isinstance(loaded, Signature) else loaded._self_loader


def path_of(model: Model) -> str:
    """Its main file, or a checkpoint's prefix."""
    if isinstance(model, SavedModel):
        return loader_of(model).path
    return model._path if isinstance(model, FrozenGraph) else model._checkpoint.path


class SignatureTarget:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.inputs = signature.structured_input_signature[1]

    def find_input(self, name: str) -> tuple[str, TensorSpec] | None:
        """The full name and the spec of the input that `name` stands for."""
        try:
            key = self.signature._keyword(name)
        except TypeError:
            return None
        return key, self.inputs[key]

    def needed_inputs(self, given: Collection[str]) -> dict[str, TensorSpec]:
        return {name: spec for name, spec in self.inputs.items() if name not in given}

    def computed_inputs(self) -> set[str]:
        """A version 1 signature may list inner tensors, such as parsed features, that its other inputs give."""
        tensors = self.signature._function.inputs
        fed = set(tensors)
        return {name for name, tensor in zip(self.inputs, tensors) if _follows_from(tensor, fed)}

    def _taking(self, names: Collection[str]) -> Signature:
        """The signature without the inputs that are left out."""
        whole, function = self.signature, self.signature._function
        kept = {name: spec for name, spec in self.inputs.items() if name in names}
        if len(kept) == len(self.inputs):
            return whole
        function = replace(function, inputs=[t for name, t in zip(self.inputs, function.inputs) if name in kept])
        return Signature(whole.name, function, kept, whole._results, whole._environment, whole._bound, whole._failure)

    def declaring(self, shapes: Mapping[str, Any]) -> Signature:
        """The same signature and compiled code, with other shapes declared for these inputs."""
        whole = self.signature
        specs = {key: TensorSpec(shapes.get(key, s.shape), s.dtype, s.name) for key, s in self.inputs.items()}
        other = Signature(whole.name, whole._function, specs, whole._results, whole._environment, {}, whole._failure)
        other._plan, other._bound, other._origin = whole._plan, whole._bound, whole._origin
        return other

    def caller(self, values: Values) -> Callable[[], dict[str, Any]]:
        """A function that makes the call as a user of the Python API would."""
        signature = self.signature
        return lambda: signature(**values)

    def plan(self, values: Values) -> tuple[Plan, list[Any]]:
        """The plan behind the call, and its arguments."""
        signature = self._taking(values)
        feeds = signature._feeds((), values)
        return signature._plan, [feeds[tensor] for tensor in signature._plan_inputs]

    def computation(self, fed: Collection[str]) -> Computation:
        signature = self._taking(fed)
        if (failure := signature._failure) is not None:
            raise errors.reworded(failure, f"The model could not be initialised. {failure.message}")
        pairs = zip(signature._parameters.items(), signature._function.inputs)
        inputs = {key: (signature._plan_inputs.index(tensor), spec) for (key, spec), tensor in pairs}
        outputs = [name for key, spec in sorted(signature._results.items()) for name in _part_names(key, spec)]
        return Computation(signature._plan.function, signature._plan.bound, signature._environment, inputs, outputs)

    def shortfalls(self) -> Missing:
        missing, failure = self.signature._plan.shortfalls(), self.signature._failure
        if failure is None:
            return missing
        if not isinstance(failure, errors.UnimplementedError):
            raise failure
        in_setup: Missing = {}
        for plan in loader_of(self.signature).setup_plans:
            for lack, nodes in plan.shortfalls().items():
                in_setup.setdefault(f"{lack}, to initialise the model", []).extend(nodes)
        return missing | (in_setup or {failure.message: []})


class GraphTarget:
    def __init__(self, graph: FrozenGraph, fetches: Sequence[str]) -> None:
        self.graph, self.fetches = graph, list(dict.fromkeys(fetches))
        self._ends = [graph._full_name(name, "outputs") for name in self.fetches]
        self.inputs = self.needed_inputs(())

    def find_input(self, name: str) -> tuple[str, TensorSpec] | None:
        try:
            tensor = self.graph.graph.get_tensor_by_name(self.graph._full_name(name, "inputs"))
        except (errors.NotFoundError, ValueError):
            return None
        return tensor.name, TensorSpec(declared_shape(importer_of(tensor.graph).output(tensor.name)), tensor.dtype)

    def needed_inputs(self, given: Collection[str]) -> dict[str, TensorSpec]:
        """The placeholders without a default that the fetches still depend on."""
        nodes = importer_of(self.graph.graph).node_defs
        reached: set[str] = set()
        pending = list(self._ends)
        while pending:
            name, _, port = pending.pop().lstrip("^").partition(":")
            if name not in reached and f"{name}:{port or 0}" not in given:
                reached.add(name)
                pending += nodes[name].input
        needed = {f"{name}:0" for name in reached if nodes[name].op != "PlaceholderWithDefault"}
        return {name: spec for name, spec in self.graph.inputs.items() if name in needed}

    def caller(self, values: Values) -> Callable[[], dict[str, Any]]:
        graph, fetches = self.graph, self.fetches
        return lambda: dict(zip(fetches, graph.run(fetches, values)))

    def plan(self, values: Values) -> tuple[Plan, list[Any]]:
        request = self.graph._request(self.fetches, list(values))
        return request.prepared.plan, request.convert(list(values.values()))

    def computation(self, fed: Collection[str]) -> Computation:
        importer, feeds = importer_of(self.graph.graph), dict(filter(None, map(self.find_input, fed)))
        sources, ends = ([*map(importer.output, names)] for names in (feeds, self._ends))
        inputs = {name: (position, spec) for position, (name, spec) in enumerate(feeds.items())}
        return Computation(
            Function("graph", importer.graph, sources, ends), [], self.graph._environment, inputs, list(self._ends)
        )

    def shortfalls(self, feeds: Sequence[str]) -> Missing:
        fed = dict.fromkeys(self.graph._full_name(name, "inputs") for name in feeds)
        return self.graph._request(self.fetches, [*fed, *self.needed_inputs(fed)]).prepared.plan.shortfalls()


Target = SignatureTarget | GraphTarget


def _follows_from(tensor: Output, fed: Collection[Output]) -> bool:
    """Whether it is computed from some of `fed`, and from no other placeholder."""
    above = post_order([tensor.node], lambda node: [*(x.node for x in node.inputs if x not in fed), *node.control])
    is_fed = any(source in fed for node in above for source in node.inputs)
    return is_fed and not any(node.op in ("Placeholder", "PlaceholderV2") for node in above)


def _part_names(key: str, spec: Any) -> list[str]:
    count = len(nest.tensor_specs(spec))
    if isinstance(spec, TensorSpec):
        return [key]
    if isinstance(spec, SparseTensorSpec):
        return [f"{key}.{part}" for part in ("indices", "values", "dense_shape")]
    if isinstance(spec, RaggedTensorSpec):
        return [f"{key}.flat_values", *(f"{key}.row_splits_{index}" for index in range(count - 1))]
    return [f"{key}.{index}" for index in range(count)]
