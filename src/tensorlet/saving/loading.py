"""`tensorlet.load`: opens whatever kind of model is at a path."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.filesystem.paths import is_local, is_web, split_member
from tensorlet.formats import checkpoints, table
from tensorlet.formats.diagnosis import HEAD_SIZE, KERAS_PARTS, KERAS_SUFFIXES, corrupt, is_keras, refuse_foreign
from tensorlet.monitoring import reports
from tensorlet.saving import saved_model
from tensorlet.saving.checkpoints.reader import CheckpointReader, load_checkpoint
from tensorlet.saving.packed import is_packed, load_packed

if TYPE_CHECKING:
    from tensorlet.saving.frozen import FrozenGraph
    from tensorlet.saving.model import SavedModel

_BESIDE_A_SAVED_MODEL = ("keras_metadata.pb", "fingerprint.pb", "tfhub_module.pb")
_GRAPH_SUFFIXES = (".pb", ".pbtxt")


class _LoadRequest(NamedTuple):
    tags: str | Collection[str] | None
    safe_mode: bool
    is_local: bool


def load(
    path: Any, tags: str | Collection[str] | None = None, *, safe_mode: bool = True
) -> SavedModel | FrozenGraph | CheckpointReader:
    """Opens a SavedModel, frozen graph, checkpoint or Keras file, given its folder, one of its files or an archive.

    `tags` picks one of a SavedModel's meta graphs. `safe_mode=False` lets a Keras file run the bytecode that it holds,
    import the modules that it names, and read other files.
    """
    path = filesystem.as_path(path)
    if is_web(path) and saved_model.is_served(path):
        return saved_model.load(path, tags)
    request = _LoadRequest(tags, safe_mode, is_local(split_member(path)[1] or path))
    if is_packed(path):
        return load_packed(path, lambda local: _load_unpacked(local, request))
    return _load_unpacked(path, request)


def _load_unpacked(path: str, request: _LoadRequest) -> SavedModel | FrozenGraph | CheckpointReader:
    files, tags = filesystem.for_path(path), request.tags
    folder, name = os.path.split(path)
    if files.isdir(path):
        return _load_folder(path, request)
    if files.exists(path) and is_keras(files.read(path, HEAD_SIZE)):
        return _load_keras(path, request)
    if name in saved_model.FILE_NAMES and files.exists(path) and _holds_graph_def(path, name.endswith(".pb")):
        return _load_graph(path)
    if name in saved_model.FILE_NAMES:
        return saved_model.load(path, tags)
    if name in _BESIDE_A_SAVED_MODEL and files.exists(path):
        return saved_model.load(folder, tags)
    if checkpoints.find_prefix(path) or _is_table(path):
        return load_checkpoint(path)
    if not files.exists(path):
        raise saved_model.missing_model(path, "model")
    if name.endswith(".meta") or ".data-" in name:
        message = f"{path} is part of a checkpoint whose .index file is missing"
        raise saved_model.MissingModelError(None, None, message)
    if name.lower().endswith(KERAS_SUFFIXES) and not _holds_graph_def(path, is_binary=True):
        refuse_foreign(path, files.read(path, HEAD_SIZE))
        raise corrupt(path, "it does not start as a Keras file does")
    return _load_graph(path)


def _load_folder(path: str, request: _LoadRequest) -> SavedModel | FrozenGraph | CheckpointReader:
    if saved_model.contains_saved_model(path):
        return saved_model.load(path, request.tags)
    names = [name for name in filesystem.for_path(path).listdir(path) if not name.startswith(".")]
    graphs = [name for name in names if name.endswith(_GRAPH_SUFFIXES) and name not in _BESIDE_A_SAVED_MODEL]
    # Beside a binary graph, text files are label maps and the like; a training folder's graph.pbtxt has no weights.
    graphs = [name for name in graphs if name.endswith(".pb")] or graphs
    has_checkpoint = checkpoints.STATE_FILE in names or checkpoints.bundles_in(path)
    if has_checkpoint and not any(name.endswith(".pb") for name in graphs):
        return load_checkpoint(path)
    if len(graphs) > 1:
        raise errors.InvalidArgumentError(None, None, f"{path} holds several graphs; name one: {', '.join(graphs)}")
    if graphs:
        return _load_graph(filesystem.join(path, graphs[0]))
    if set(KERAS_PARTS[:3]) <= set(names):
        return _load_keras(path, request)
    found = sorted(name for name in names if name.lower().endswith(KERAS_SUFFIXES))
    found = [name for name in found if not name.endswith(".weights.h5")] or found
    if len(found) > 1:
        message = f"{path} holds several Keras files; name one: {', '.join(found[:20])}"
        raise errors.InvalidArgumentError(None, None, message)
    if not found or filesystem.for_path(path).isdir(inner := filesystem.join(path, found[0])):
        raise saved_model.missing_model(path, "model")
    return _load_unpacked(inner, request)


def _load_keras(path: str, request: _LoadRequest) -> SavedModel:
    from tensorlet.saving.keras_files.opening import load_keras

    return load_keras(path, request.tags, request.safe_mode, may_keep=request.is_local)


@reports.loading("frozen_graph")
def _load_graph(path: str) -> FrozenGraph:
    from tensorlet.saving.frozen import FrozenGraph

    if filesystem.for_path(path).read(path, 3) == b"\x08\x01\x12":  # schema version 1, then a meta graph
        message = f"{path} is the main file of a SavedModel. Name it saved_model.pb, beside its variables folder."
        raise errors.InvalidArgumentError(None, None, message)
    return FrozenGraph(path)


def _holds_graph_def(path: str, is_binary: bool) -> bool:
    """Frozen graphs are sometimes named saved_model.pb. They start with a node, whose tag no SavedModel starts with."""
    head = filesystem.for_path(path).read(path, 16)
    return head.startswith(b"node") or (is_binary and head.startswith(b"\n"))


def _is_table(path: str) -> bool:
    files = filesystem.for_path(path)
    if not files.exists(path) or files.stat(path).length < len(table.MAGIC):
        return False
    with files.open(path) as file:
        file.seek(-len(table.MAGIC), os.SEEK_END)
        return file.read() == table.MAGIC
