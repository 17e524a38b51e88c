"""`tf.saved_model.load`: finds a SavedModel's file and meta graph, and hands them to the loader for its version."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.core.context import FromDisk
from tensorlet.core.dispatch import state
from tensorlet.filesystem import layouts
from tensorlet.filesystem.paths import is_local, is_web, scheme_of, split_name
from tensorlet.formats import messages
from tensorlet.formats.diagnosis import HEAD_SIZE, corrupt, refuse_foreign
from tensorlet.formats.reading import read_message, unchanged
from tensorlet.monitoring import reports
from tensorlet.saving.model import Loader, SavedModel, reading, root_of
from tensorlet.saving.packed import is_packed, load_packed

FILE_NAMES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
MakeLoader = Callable[[str, str, Any], Loader]
"""Takes the main file, the folder and the meta graph."""


class MissingModelError(errors.NotFoundError, OSError):
    """There is no model at a path. TensorFlow raises OSError for this in some functions and NotFoundError in others."""


def model_file(folder: str) -> str | None:
    """The main file: in the folder, or else where an unfinished save has the model waiting."""
    files, paths = filesystem.for_path(folder), [filesystem.join(folder, name) for name in FILE_NAMES]
    if found := next(filter(files.exists, paths), None):
        return found
    main = filesystem.join(layouts.waiting(folder, layouts.SAVED_MODEL) or folder, FILE_NAMES[0])
    return main if files.exists(main) else None  # The save may also have ended meanwhile.


def contains_saved_model(export_dir: Any) -> bool:
    """Whether the folder has a SavedModel's main file."""
    return model_file(filesystem.as_path(export_dir)) is not None


def is_served(url: str) -> bool:
    """Whether a SavedModel's files are under a URL. Many web servers answer "forbidden" for an absent file."""
    try:
        return "?" not in url and contains_saved_model(url)
    except (errors.PermissionDeniedError, errors.UnauthenticatedError):
        return False


def load(export_dir: Any, tags: str | Collection[str] | None = None, options: Any = None) -> SavedModel:
    """Loads a SavedModel from a folder or an archive. `tags` picks a meta graph, if there are several."""
    given, restore = filesystem.as_path(export_dir), not getattr(options, "experimental_skip_checkpoint", False)
    model = open_model(given, tags, partial(_loader, restore=restore))
    if getattr(options, "experimental_load_function_aliases", False) and model._self_loader.children(0):
        if "function_aliases" in model._self_loader.children(0):
            raise ValueError("The model has an attribute `function_aliases`, which its aliases would hide.")
        model.function_aliases = model._no_dependency(model._self_loader.function_aliases())
    if state.graph is not None and not state.graph.building_function:
        for variable in model._self_loader.variables(trainable_only=False):
            state.graph.add_to_collection("variables", variable)  # as in TensorFlow, none is listed as trainable
    return model


def open_model(given: str, tags: str | Collection[str] | None, make: MakeLoader) -> SavedModel:
    if not (is_web(given) and is_served(given)) and is_packed(given):
        return load_packed(given, lambda local: _load(local, tags, make))
    return _load(given, tags, make)


@reports.loading("saved_model")
def _load(given: str, tags: str | Collection[str] | None, make: MakeLoader) -> SavedModel:
    if os.path.basename(given) in FILE_NAMES and not filesystem.for_path(given).isdir(given):
        folder = os.path.dirname(given)
        path, given = (given if filesystem.for_path(given).exists(given) else model_file(folder)), folder
    else:
        path = model_file(given)
    if path is None:
        raise missing_model(given, "SavedModel")
    with unchanged(path):
        if layouts.is_staging(home := split_name(path)[0]):  # It is about to go, and assets may be read at any time.
            return load_packed(
                given, lambda local: _load_file(os.path.join(local, FILE_NAMES[0]), local, tags, make), home
            )
        return _load_file(path, given, tags, make)


def _load_file(path: str, given: str, tags: str | Collection[str] | None, make: MakeLoader) -> SavedModel:
    meta_graph = choose_meta_graph(path, read_message(path, messages.SavedModel).meta_graphs, tags)
    folder = given if scheme_of(given) else os.path.abspath(given)  # assets must be found after a change of directory
    loader = make(path, folder, meta_graph)
    with reading(path):
        return root_of(loader)


def _loader(path: str, folder: str, meta_graph: Any, restore: bool) -> Loader:
    loader: Callable[..., Loader]
    if meta_graph.object_graph_def.nodes:
        from tensorlet.saving.version2 import ObjectLoader as loader
    else:
        from tensorlet.saving.version1 import GraphLoader as loader
    with reading(path):
        loaded = loader(path, folder, meta_graph, restore=restore)
    if restore and is_local(folder):
        loaded.environment.from_disk = FromDisk(loaded.loaded_resources())
    return loaded


def choose_meta_graph(path: str, meta_graphs: Sequence[Any], tags: str | Collection[str] | None) -> Any:
    if not meta_graphs or not all(meta_graph.graph_def.node for meta_graph in meta_graphs):
        raise corrupt(path, "it holds no meta graph (if it is a frozen graph, give this file to tensorlet.load)")
    path = redacted(path)
    offered = [sorted(meta_graph.meta_info_def.tags) for meta_graph in meta_graphs]
    if tags is None:
        if len(meta_graphs) > 1:
            raise ValueError(f"{path} holds several meta graphs. Choose one with `tags`; the tag sets are {offered}.")
        return meta_graphs[0]
    wanted = {tags} if isinstance(tags, str) else set(tags)
    for meta_graph, found in zip(meta_graphs, offered):
        if set(found) == wanted:
            return meta_graph
    # As in TensorFlow, whose two loaders differ here.
    error = ValueError if len(meta_graphs) == 1 and meta_graphs[0].object_graph_def.nodes else RuntimeError
    raise error(f"{path} has no meta graph with the tags {sorted(wanted)}. Its tag sets are {offered}.")


def missing_model(path: str, kind: str) -> errors.OpError:
    """An error that says what is at `path` instead of a model."""
    files = filesystem.for_path(path)
    if not files.exists(path or "."):
        hint = "The path does not exist."
    elif not files.isdir(path or "."):
        refuse_foreign(path, files.read(path, HEAD_SIZE))
        hint = "It is a file, not a folder; tensorlet.load opens frozen graphs and checkpoints."
    else:
        names = files.listdir(path)
        nested = [folder for name in names[:200] if _readable_model(folder := filesystem.join(path, name))]
        listing = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "") if names else "nothing"
        hint = (
            f"Did you mean {' or '.join(nested)}?"
            if nested
            else f"The folder has no saved_model.pb; it holds {listing}."
        )
        for name in () if nested else names:
            if name.endswith((".h5", ".hdf5", ".keras", ".tflite")) and not files.isdir(
                found := filesystem.join(path, name)
            ):
                refuse_foreign(found, files.read(found, HEAD_SIZE))
    return MissingModelError(None, None, f"There is no {kind} at {path}. {hint}")


def _readable_model(folder: str) -> bool:
    try:
        return model_file(folder) is not None
    except errors.PermissionDeniedError:
        return False
