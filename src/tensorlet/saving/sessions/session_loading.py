"""A SavedModel into a session."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core import resources
from tensorlet.core.context import FromDisk
from tensorlet.filesystem.access import FileAccess
from tensorlet.filesystem.paths import is_local
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message, unchanged
from tensorlet.objects.graphs.graph import operation_names
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.sessions.saver_runs import note_inputs
from tensorlet.objects.sessions.session import Session, runner_of
from tensorlet.saving.checkpoints.saver import import_with_saver
from tensorlet.saving.saved_model import choose_meta_graph, missing_model, model_file
from tensorlet.saving.sessions.meta_graphs import read_meta_graph
from tensorlet.saving.setup import asset_defs, asset_path, init_nodes, restore_path


def load_into_session(
    sess: Session, tags: Collection[str], export_dir: Any, import_scope: str | None = None, **saver_kwargs: Any
) -> Any:
    """`tf.compat.v1.saved_model.load`: imports a meta graph, restores and initialises it, and returns it."""
    folder = filesystem.as_path(export_dir)
    path = model_file(folder)
    if path is None:
        raise missing_model(folder, "SavedModel")
    with unchanged(path):
        return _load(sess, tags, path, import_scope, saver_kwargs)


def _load(sess: Session, tags: Collection[str], path: str, import_scope: str | None, saver_kwargs: Any) -> Any:
    folder = os.path.dirname(path)
    try:
        meta_graph = choose_meta_graph(path, read_message(path, messages.SavedModel).meta_graphs, tags)
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    folder = folder if "://" in folder else os.path.abspath(folder)
    environment, names_before = runner_of(sess).environment, set(operation_names(sess.graph))
    held_before = resources.initialized(environment.resources.values())
    with sess.graph.as_default():
        prefix, saver = import_with_saver(read_meta_graph(meta_graph), import_scope, **saver_kwargs)
    environment.files = FileAccess([*environment.files.roots, folder])
    variables = filesystem.join(folder, "variables", "variables")
    if saver is not None and filesystem.for_path(folder).glob(glob.escape(variables) + "*"):
        saver.restore(sess, restore_path(saver.saver_def, variables))
    elif sess.graph.get_collection(GraphKeys.GLOBAL_VARIABLES, prefix):
        raise errors.NotFoundError(None, None, f"{folder} has variables in its graph, but no checkpoint at {variables}")
    if names := init_nodes(meta_graph):
        assets = {prefix + a.tensor_info.name: asset_path(folder, a.filename) for a in asset_defs(path, meta_graph)}
        note_inputs(sess.graph, assets)
        sess.run([prefix + name.partition(":")[0] for name in names], assets)
    if is_local(folder) and not saver_kwargs:  # an input map could give the variables their values
        loaded = resources.initialized(environment.resources.values()) - held_before
        environment.from_disk = FromDisk(loaded, frozenset(operation_names(sess.graph)) - names_before)
    return meta_graph
