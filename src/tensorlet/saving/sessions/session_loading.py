"""A SavedModel into a session."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Mapping
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core import resources
from tensorlet.core.context import FromDisk
from tensorlet.filesystem.access import FileAccess
from tensorlet.filesystem.paths import is_local
from tensorlet.formats import messages
from tensorlet.formats.reading import parse_binary, read_message, unchanged
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.sessions.saver_runs import note_inputs
from tensorlet.objects.sessions.session import Session
from tensorlet.saving.checkpoints.saver import import_with_saver
from tensorlet.saving.model import asset_path
from tensorlet.saving.saved_model import choose_meta_graph, missing_model, model_file
from tensorlet.saving.sessions.meta_graphs import read_meta_graph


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
    environment, names_before = sess._runner.environment, set(sess.graph._operations)
    variables_before = resources.initialized(environment.resources.values())
    with sess.graph.as_default():
        prefix, saver = import_with_saver(read_meta_graph(meta_graph), import_scope, **saver_kwargs)
    environment.files = FileAccess([*environment.files.roots, folder])
    variables = filesystem.join(folder, "variables", "variables")
    if saver is not None and filesystem.for_path(folder).glob(glob.escape(variables) + "*"):
        definition = saver.saver_def
        saver.restore(
            sess, variables + "-?????-of-?????" * (definition.version != definition.V2 and definition.sharded)
        )
    elif sess.graph.get_collection(GraphKeys.GLOBAL_VARIABLES, prefix):
        raise errors.NotFoundError(None, None, f"{folder} has variables in its graph, but no checkpoint at {variables}")
    if names := _init_nodes(meta_graph):
        note_inputs(sess.graph, assets := _asset_feeds(path, meta_graph, folder, prefix))
        sess.run([prefix + name.partition(":")[0] for name in names], assets)
    if is_local(folder) and not saver_kwargs:  # an input map could give the variables their values
        loaded = resources.initialized(environment.resources.values()) - variables_before
        environment.from_disk = FromDisk(loaded, frozenset(sess.graph._operations.keys() - names_before))
    return meta_graph


def _init_nodes(meta_graph: Any) -> list[str]:
    if "__saved_model_init_op" in meta_graph.signature_def:
        return [info.name for info in meta_graph.signature_def["__saved_model_init_op"].outputs.values()]
    keys = [key for key in ("saved_model_main_op", "legacy_init_op") if key in meta_graph.collection_def]
    return list(meta_graph.collection_def[keys[0]].node_list.value) if keys else []


def _asset_feeds(path: str, meta_graph: Any, folder: str, prefix: str) -> Mapping[str, str]:
    assets, key = meta_graph.asset_file_def, "saved_model_assets"
    if not assets and key in meta_graph.collection_def:
        packed = meta_graph.collection_def[key].any_list.value
        assets = [parse_binary(path, item.value, messages.AssetFileDef) for item in packed]
    return {prefix + a.tensor_info.name: asset_path(folder, a.filename) for a in assets}
