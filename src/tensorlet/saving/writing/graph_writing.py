"""Writes a session's graph and its present variables as a version 1 SavedModel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.core.signatures import as_bytes
from tensorlet.filesystem.access import FileAccess, saver_prefix
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import Importer
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.model import Loader
from tensorlet.saving.version1 import VARIABLE_OPS
from tensorlet.saving.writing.folders import write_model
from tensorlet.saving.writing.serving_graph import ServingGraph

_MUTABLE_TABLES = ("MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2")


def save_graph(
    export_dir: Any, meta_graph: Any, environment: Environment, assets: Mapping[str, str] | None = None
) -> None:
    """Saves a MetaGraphDef with the variables in `environment`, that of a session which runs the same graph.

    A graph without a saver gets one, for its variables and mutable tables. `assets` has each asset's present path.
    """
    meta_graph = messages.MetaGraphDef.FromString(meta_graph.SerializeToString())
    if not meta_graph.saver_def.save_tensor_name:
        _add_saver(meta_graph)
    saver, importer = meta_graph.saver_def, Importer(meta_graph.graph_def)

    def write_variables(prefix: str) -> None:
        if saver.save_tensor_name:
            last = importer.node(saver.save_tensor_name.partition(":")[0])
            function = Function("save", importer.graph, [importer.output(saver.filename_tensor_name)], [], [last])
            staging = Environment(environment.resources, FileAccess())
            with saver_prefix(prefix, write=True):
                Plan(function, staging, {}).run([np.array(as_bytes(prefix), object)])

    write_model(export_dir, meta_graph, assets or {}, write_variables)


def save_loaded(loader: Loader, export_dir: Any) -> None:
    save_graph(export_dir, loader.meta_graph, loader.environment, loader.asset_files())


def _add_saver(meta_graph: Any) -> None:
    importer, graph = Importer(meta_graph.graph_def), ServingGraph(meta_graph)
    variables = [importer.output(name) for name, node in list(importer.node_defs.items()) if node.op in VARIABLE_OPS]
    tables = [importer.output(name) for name, node in list(importer.node_defs.items()) if node.op in _MUTABLE_TABLES]
    entries = [(v.node.name, "", graph.read(v) if v.dtype is dtypes.resource else v) for v in variables]
    for table in tables:
        types = {"Tkeys": table.node.attrs["key_dtype"], "Tvalues": table.node.attrs["value_dtype"]}
        keys, values = graph.add("save/export", "LookupTableExportV2", [table], **types).outputs
        entries += [(f"{table.node.name}-keys", "", keys), (f"{table.node.name}-values", "", values)]
    if entries:
        restored = iter(graph.saver(entries))
        steps = [graph.assign(variable, next(restored)) for variable in variables]
        steps += [graph.add("save/import", "LookupTableImportV2", [t, next(restored), next(restored)]) for t in tables]
        graph.finish_saver(steps)
