"""What a command works on: a signature of a SavedModel, or some tensors of a frozen graph, behind one interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.base import settings
from tensorlet.cli.terminal import CommandError, listing, shape_text
from tensorlet.core.tensors import TensorSpec
from tensorlet.filesystem import access
from tensorlet.saving.checkpoints.reader import CheckpointReader
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.loading import load
from tensorlet.saving.model import SavedModel
from tensorlet.saving.targets import GraphTarget, Model, SignatureTarget, Target, path_of

DEFAULT_SIGNATURE = "serving_default"


def _placed(device: str | None, no_compile: bool) -> AbstractContextManager[None]:
    """Unlike `tf.device`, it does not settle for the CPU if the device is absent."""
    if device is None:
        return nullcontext()
    from tensorlet.runtime.devices import scopes
    from tensorlet.runtime.devices.context import current_context

    found = current_context().find_device(device)
    if no_compile and hasattr(found, "backend"):
        raise CommandError(f"--no-compile runs on the CPU, so it does not go with --device {device}.")
    return scopes.enter(current_context(), found.name)


def open_model(
    path: str, tags: str | None, allowed: Sequence[str] | None, unsafe: bool, no_compile: bool, threads: int = 0,
    device: str | None = None, precision: str | None = None,
) -> Model:  # fmt: skip
    """Applies the options that hold for the whole process, and loads the model. One loaded on a GPU runs there."""
    settings.compile = settings.compile and not no_compile
    settings.threads, settings.precision = threads, settings.checked_precision(precision or settings.precision)
    access.allowed_paths.extend(map(access.resolve, allowed or ()))
    with _placed(device, no_compile):
        return _load_tagged(path, tags, not unsafe)


def _load_tagged(path: str, tags: str | None, safe_mode: bool) -> Model:
    if tags is not None:
        model = load(path, [tag.strip() for tag in tags.split(",") if tag.strip()], safe_mode=safe_mode)
        if not isinstance(model, SavedModel):
            raise CommandError(f"--tags is for SavedModels, and {path} is not one.")
        return model
    try:
        return load(path, safe_mode=safe_mode)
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


def runnable(model: Model, signature: str | None, fetches: Sequence[str] | None) -> SavedModel | FrozenGraph:
    """The model, if it has a graph and the options suit its kind."""
    if isinstance(model, CheckpointReader):
        raise CommandError(
            f"{path_of(model)} is a checkpoint: it has weights but nothing to run. `tensorlet show` lists "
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
        if not (fetches or model.outputs):
            raise CommandError("The graph has no evident outputs. Name the tensors that you want with --fetch.")
        return GraphTarget(model, fetches or list(model.outputs))
    if signature is None:
        names = list(model.signatures)
        if len(names) > 1 and DEFAULT_SIGNATURE not in names:
            raise CommandError(f"The model has no {DEFAULT_SIGNATURE}. Choose with --signature: {listing(names)}.")
        signature = DEFAULT_SIGNATURE if len(names) > 1 else names[0]
    return SignatureTarget(model.signatures[signature])
