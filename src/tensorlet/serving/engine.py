"""Opens a model for serving. This is all that the server knows of how models run."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess
from tensorlet.graph.pruning import prune
from tensorlet.saving import saved_model
from tensorlet.saving.loading import load
from tensorlet.saving.model import Loader, SavedModel
from tensorlet.saving.readying import ready
from tensorlet.saving.requests import nodes_within
from tensorlet.saving.setup import asset_defs, asset_path
from tensorlet.saving.targets import SignatureTarget, loader_of
from tensorlet.serving.faults import invalid, log

Named = dict[str, np.ndarray]

DEFAULT_SIGNATURE = "serving_default"
_CHANGING = re.compile("Assign|(?<!Array)Scatter|Apply|CountUp|Insert|Remove|Import|InitializeTable|queue|GetNext")
"""In the names of the ops that change a variable, table, queue or iterator."""


class SignatureRunner(NamedTuple):
    """One signature."""

    run: Callable[[Named], Named]
    inputs: Mapping[str, DType]
    """By the SignatureDef's names. The types are the graph's, since old SignatureDefs state wrong ones."""
    changes_state: bool = False


class OpenedModel(NamedTuple):
    definitions: Mapping[str, Any]
    """The SignatureDefs."""
    runners: Mapping[str, SignatureRunner]


Opener = Callable[[str, list[str], bool], OpenedModel]


def open_model(path: str, tags: list[str], any_kind: bool) -> OpenedModel:
    """Loads and compiles. With `any_kind` the path may also be an archive or a Keras file."""
    try:
        model = load(path, tags) if any_kind else saved_model.load(path, tags)
    except (ValueError, RuntimeError, ImportError) as error:
        raise invalid(str(error)) from None
    if not isinstance(model, SavedModel) or not model.signatures:
        raise invalid(f"{path} cannot be served, as it is not a SavedModel with signatures")
    loader = loader_of(model)
    targets = {name: SignatureTarget(each) for name, each in model.signatures.items()}
    loader.environment.files = FileAccess(_assets(loader))  # a request's text must not lead to the folder's other files
    definitions, runners = loader.meta_graph.signature_def, {}
    lacks = {name: "; ".join(missing) for name, target in targets.items() if (missing := target.shortfalls())}
    for name, target in targets.items():
        if name in lacks:  # The other signatures may be all that clients use.
            message = f"Signature {name} of {path} cannot run. Tensorlet does not implement {lacks[name]}"
            if name == DEFAULT_SIGNATURE or len(lacks) == len(targets):
                raise errors.UnimplementedError(None, None, message)
            log(message)
        elif not ready(target.declaring(_stated_shapes(target, definitions[name]))):
            log(f"Signature {name} of {path} could not be compiled whole on made-up inputs. Warm-up records can do it")
        inputs = {key: found[1].dtype for key in sorted(definitions[name].inputs) if (found := target.find_input(key))}
        runners[name] = SignatureRunner(_caller(target), inputs, name not in lacks and _changes_state(target))
    return OpenedModel(definitions, runners)


def _stated_shapes(target: SignatureTarget, definition: Any) -> dict[str, Any]:
    """For inputs of unknown rank: the SignatureDef's shape, or that of a list of tf.Examples."""
    shapes: dict[str, Any] = {}
    for name, info in definition.inputs.items():
        if name in target.inputs and target.inputs[name].shape.rank is None:
            if info.HasField("tensor_shape") and not info.tensor_shape.unknown_rank:
                shapes[name] = TensorShape(info.tensor_shape)
            elif target.inputs[name].dtype is dtypes.string:
                shapes[name] = [None]
    return shapes


def _assets(loader: Loader) -> list[str]:
    found = [asset_path(loader.folder, asset.filename) for asset in asset_defs(loader.path, loader.meta_graph)]
    for path in map(loader.environment.files.check, found):
        if not filesystem.for_path(path).exists(path):
            raise errors.NotFoundError(None, None, f"The model's asset {path} is missing")
    return found


def _caller(target: SignatureTarget) -> Callable[[Named], Named]:
    """TensorFlow Serving does not check shapes against the signature, and clients have come to rely on that."""
    call, declared = target.declaring(dict.fromkeys(target.inputs)), target.inputs

    def run(inputs: Named) -> Named:
        try:
            outputs = call(**inputs)
        except TypeError as error:
            raise invalid(str(error)) from None
        except errors.InvalidArgumentError as error:
            for name, array in inputs.items():
                if name in declared and not (shape := declared[name].shape).is_compatible_with(array.shape):
                    hint = f"Input {name!r} has the shape {array.shape}, where the signature has {shape}"
                    raise invalid(f"{hint}. {error.message}") from None
            raise
        return {name: _array(value) for name, value in outputs.items() if isinstance(value, Tensor)}

    return run


def _changes_state(target: SignatureTarget) -> bool:
    graph = prune(target.computation(target.inputs).function).graph
    inner = (each for node in graph.nodes.values() for each in nodes_within(node, graph.library))
    found = [signature(op) for op in {node.op for node in (*graph.nodes.values(), *inner)} if _CHANGING.search(op)]
    return any(arg.is_ref or arg.type == dtypes.resource for facts in found if facts for arg in facts.inputs)


def _array(tensor: Tensor) -> np.ndarray:
    return np.asarray(tensor.numpy(), tensor.dtype.storage)
