"""What a command works on: a signature of a SavedModel, or some tensors of a frozen graph, behind one interface."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.base import errors, settings
from tensorlet.cli.terminal import CommandError, listing, shape_text
from tensorlet.core.tensors import TensorSpec
from tensorlet.filesystem import access
from tensorlet.objects.graphs.graph import declared_shape
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving import requests
from tensorlet.saving.checkpoints.reader import CheckpointReader
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.loading import load
from tensorlet.saving.model import SavedModel
from tensorlet.saving.signature import Signature

DEFAULT_SIGNATURE = "serving_default"
Model = SavedModel | FrozenGraph | CheckpointReader
Values = Mapping[str, Any]


def _placed(device: str | None, no_compile: bool) -> AbstractContextManager[None]:
    """Unlike `tf.device`, it does not settle for the CPU if the device is absent."""
    if device is None:
        return nullcontext()
    from tensorlet.runtime.devices import scopes
    from tensorlet.runtime.devices.context import current_context

    found = current_context().find_device(device)
    if no_compile and hasattr(found, "card"):
        raise CommandError(f"--no-compile runs on the CPU, so it does not go with --device {device}.")
    return scopes.enter(current_context(), found.name)


def open_model(
    path: str, tags: str | None, allowed: Sequence[str] | None, no_compile: bool, threads: int = 0,
    device: str | None = None,
) -> Model:  # fmt: skip
    """Applies the options that hold for the whole process, and loads the model. One loaded on a GPU runs there."""
    settings.compile = settings.compile and not no_compile
    settings.threads = threads
    access.allowed_paths.extend(map(access.resolve, allowed or ()))
    with _placed(device, no_compile):
        return _load_tagged(path, tags)


def _load_tagged(path: str, tags: str | None) -> Model:
    if tags is not None:
        model = load(path, [tag.strip() for tag in tags.split(",") if tag.strip()])
        if not isinstance(model, SavedModel):
            raise CommandError(f"--tags is for SavedModels, and {path} is not one.")
        return model
    try:
        return load(path)
    except ValueError as error:
        if "`tags`" not in str(error):
            raise
        choose_one = CommandError(str(error).replace("`tags`", "--tags"))
    try:
        return load(path, ["serve"])
    except RuntimeError:
        raise choose_one from None


def dimensions(spec: Any) -> list[int | None] | None:
    return None if spec.shape.rank is None else spec.shape.as_list()


def usage(specs: Mapping[str, TensorSpec]) -> str:
    described = [f"{name} ({spec.dtype.name} {shape_text(dimensions(spec))})" for name, spec in specs.items()]
    return f"The inputs are: {listing(described)}." if specs else "It takes no inputs."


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

    def caller(self, values: Values) -> Callable[[], dict[str, Any]]:
        """A function that makes the call as a user of the Python API would."""
        signature = self.signature
        return lambda: signature(**values)

    def plan(self, values: Values) -> tuple[Plan, list[Any]]:
        """The plan behind the call, and its arguments."""
        feeds = self.signature._feeds((), values)
        return self.signature._plan, [feeds[tensor] for tensor in self.signature._plan_inputs]

    def computation(self, fed: Collection[str]) -> requests.Computation:
        return requests.of_signature(self.signature)


class GraphTarget:
    def __init__(self, graph: FrozenGraph, fetches: Sequence[str]) -> None:
        self.graph, self.fetches = graph, list(dict.fromkeys(fetches or graph.outputs))
        if not self.fetches:
            raise CommandError("The graph has no evident outputs. Name the tensors that you want with --fetch.")
        self._ends = [graph._full_name(name, "outputs") for name in self.fetches]
        self.inputs = self.needed_inputs(())

    def find_input(self, name: str) -> tuple[str, TensorSpec] | None:
        try:
            tensor = self.graph.graph.get_tensor_by_name(self.graph._full_name(name, "inputs"))
        except (errors.NotFoundError, ValueError):
            return None
        return tensor.name, TensorSpec(declared_shape(tensor._output), tensor.dtype)

    def needed_inputs(self, given: Collection[str]) -> dict[str, TensorSpec]:
        """The placeholders without a default that the fetches still depend on."""
        nodes = self.graph.graph._importer.node_defs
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
        return request._plan, request.convert(list(values.values()))

    def computation(self, fed: Collection[str]) -> requests.Computation:
        return requests.of_graph(self.graph, dict(filter(None, map(self.find_input, fed))), self._ends)


Target = SignatureTarget | GraphTarget


def runnable(model: Model, signature: str | None, fetches: Sequence[str] | None) -> SavedModel | FrozenGraph:
    """The model, if it has a graph and the options suit its kind."""
    if isinstance(model, CheckpointReader):
        raise CommandError(
            f"{model._checkpoint.path} is a checkpoint: it has weights but nothing to run. `tensorlet show` lists "
            "its tensors. Export a SavedModel with the program that trained it."
        )
    if isinstance(model, FrozenGraph) and signature is not None:
        raise CommandError("A frozen graph has no signatures. Name the tensors that you want with --fetch.")
    if isinstance(model, SavedModel) and (fetches or not model.signatures):
        offered = listing(list(model.signatures))
        raise CommandError(f"A SavedModel is run by --signature, not by tensor names. This one's are: {offered}.")
    return model


def choose(opened: Model, signature: str | None, fetches: Sequence[str] | None) -> Target:
    model = runnable(opened, signature, fetches)
    if isinstance(model, FrozenGraph):
        return GraphTarget(model, fetches or ())
    if signature is None:
        names = list(model.signatures)
        if len(names) > 1 and DEFAULT_SIGNATURE not in names:
            raise CommandError(f"The model has no {DEFAULT_SIGNATURE}. Choose with --signature: {listing(names)}.")
        signature = DEFAULT_SIGNATURE if len(names) > 1 else names[0]
    return SignatureTarget(model.signatures[signature])
