"""`tensorlet show`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.cli.targets import dimensions, runnable
from tensorlet.cli.terminal import Report, line, listing, shape_text, size_text, table
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.saving.checkpoints.reader import CheckpointReader
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.model import SavedModel
from tensorlet.saving.targets import Model, loader_of, path_of

_KINDS = {SparseTensorSpec: "sparse", RaggedTensorSpec: "ragged"}


def _specs(specs: Mapping[str, Any]) -> Report:
    return {
        name: {"dtype": spec.dtype.name, "shape": dimensions(spec), "kind": _KINDS.get(type(spec), "dense")}
        for name, spec in specs.items()
    }


def _size(path: str, depth: int = 3) -> int:
    """The bytes in a file or under a folder. The depth ends a loop of symbolic links."""
    storage = filesystem.for_path(path)
    if not storage.isdir(path):
        return storage.stat(path).length if storage.exists(path) else 0
    return sum(_size(filesystem.join(path, name), depth - 1) for name in storage.listdir(path)) if depth else 0


def _signature(model: SavedModel, name: str) -> Report:
    try:
        signature = model.signatures[name]
    except errors.UnimplementedError as error:
        return {"inputs": {}, "outputs": {}, "error": error.message}
    return {"inputs": _specs(signature.structured_input_signature[1]), "outputs": _specs(signature.structured_outputs)}


def _saved_model(model: SavedModel, signature: str | None) -> Report:
    loader = loader_of(model)
    meta_graphs = read_message(loader.path, messages.SavedModel).meta_graphs
    parts = [loader.path, *(filesystem.join(loader.folder, name) for name in ("variables", "assets"))]
    origin = loader.keras_origin
    return {
        "kind": "saved_model",
        "path": loader.source,
        "bytes": sum(map(_size, parts)),
        "tensorflow_version": model.tensorflow_version,
        "tags": sorted(loader.meta_graph.meta_info_def.tags),
        "tag_sets": [sorted(meta_graph.meta_info_def.tags) for meta_graph in meta_graphs],
        "signatures": {name: _signature(model, name) for name in ([signature] if signature else model.signatures)},
    } | ({"kind": "keras", "bytes": origin.size, "keras_version": origin.version} if origin else {})


def _frozen_graph(graph: FrozenGraph) -> Report:
    return {
        "kind": "frozen_graph",
        "path": path_of(graph),
        "bytes": _size(path_of(graph)),
        "nodes": len(graph.graph.get_operations()),
        "inputs": _specs(graph.inputs),
        "outputs": _specs(graph.outputs),
    }


def _checkpoint(reader: CheckpointReader) -> Report:
    dtypes, shapes = reader.get_variable_to_dtype_map(), reader.get_variable_to_shape_map()
    return {
        "kind": "checkpoint",
        "path": path_of(reader),
        "bytes": sum(math.prod(shapes[name]) * dtype.size for name, dtype in dtypes.items()),
        "tensors": {
            name: {"dtype": dtypes[name].name, "shape": shapes[name], "kind": "dense"} for name in sorted(shapes)
        },
    }


def report(model: Model, signature: str | None) -> Report:
    if isinstance(model, SavedModel):
        return _saved_model(model, signature)
    if signature is not None:
        runnable(model, signature, None)
    return _frozen_graph(model) if isinstance(model, FrozenGraph) else _checkpoint(model)


def _render_tensors(holder: Report) -> None:
    rows = [
        (role, name, f"{spec['kind']} {spec['dtype']}".removeprefix("dense "), shape_text(spec["shape"]))
        for role in ("input", "output", "tensor")
        for name, spec in holder.get(f"{role}s", {}).items()
    ]
    if rows:
        table([""] * 4, rows)


def render(report: Report) -> None:
    path, size = report["path"], size_text(report["bytes"])
    if report["kind"] == "checkpoint":
        line(f"Checkpoint {path}: {len(report['tensors'])} tensors, {size}")
    elif report["kind"] == "frozen_graph":
        line(f"Frozen graph {path}: {report['nodes']} nodes, {size}")
    elif report["kind"] == "keras":
        line(f"Keras model {path}: {size}, written by Keras {report['keras_version'] or '(version unknown)'}")
    else:
        line(f"SavedModel {path}: {size}, written by TensorFlow {report['tensorflow_version'] or '(version unknown)'}")
        line(f"Tags: {','.join(report['tags'])}")
        if others := [",".join(tags) for tags in report["tag_sets"] if tags != report["tags"]]:
            line(f"Other tag sets, for --tags: {listing([repr(tags) for tags in others])}")
        if not report["signatures"]:
            line("It has no signatures.")
    _render_tensors(report)
    for name, signature in report.get("signatures", {}).items():
        line()
        line(f"Signature {name}" + (f": {signature['error']}" if "error" in signature else ""))
        _render_tensors(signature)
