"""A SavedModel that runs in a `Runner`, as in the C library: loading it, its signatures, and saving it again."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.hints import suggestion
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Environment
from tensorlet.monitoring import reports
from tensorlet.objects.graphs.graph import Graph, find_operation
from tensorlet.objects.sessions.runner import Runner
from tensorlet.objects.sessions.session import Session, runner_of
from tensorlet.objects.v1.importing import port_of
from tensorlet.saving.sessions.meta_graphs import export_meta_graph
from tensorlet.saving.sessions.session_loading import load_into_session


class TensorNames(NamedTuple):
    """The graph's names for a signature's inputs and outputs, in the order of their keys."""

    inputs: dict[str, str]
    outputs: dict[str, str]


class SessionModel:
    def __init__(self, folder: str, meta_graph: Any) -> None:
        self.folder, self.meta_graph = folder, meta_graph
        self.signatures = {
            name: TensorNames(_flattened(found.inputs), _flattened(found.outputs))
            for name, found in sorted(meta_graph.signature_def.items())
            if not name.startswith("__saved_model_")
        }

    def signature(self, name: str | None) -> TensorNames:
        name = "serving_default" if name is None else name
        if name not in self.signatures:
            raise errors.NotFoundError(None, None, f"The model has no signature {name!r}; it has {[*self.signatures]}")
        return self.signatures[name]


@reports.loading("saved_model")
def load(folder: str, tags: Collection[str], graph: Graph, config: Any) -> tuple[Runner, SessionModel]:
    """Fills an empty graph, and restores and initialises a session of it."""
    if graph.version:
        raise invalid("Graph is non-empty.")
    session = Session("", graph, config)
    try:
        meta_graph = load_into_session(session, tags, folder)
    except RuntimeError as error:  # no meta graph has the tags
        raise errors.NotFoundError(None, None, str(error)) from None
    (runner := runner_of(session)).requests.clear()
    return runner, SessionModel(folder if "://" in folder else os.path.abspath(folder), meta_graph)


def _flattened(infos: Mapping[str, Any]) -> dict[str, str]:
    """The parts of sparse and composite tensors are named as the keywords of a Python signature are."""
    names = {}
    for key, info in infos.items():
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                names[f"{key}_{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            names |= {f"{key}_component_{n}": part.name for n, part in enumerate(info.composite_tensor.components)}
        else:
            names[key] = info.name
    return dict(sorted(names.items()))


def look_up(names: Mapping[str, str], keys: Sequence[str], role: str) -> list[str]:
    for key in keys:
        if key not in names:
            raise invalid(f"The signature has no {role} {key!r}; it has {[*names]}.{suggestion(key, names)}")
    return [names[key] for key in keys]


def is_action(graph: Graph, name: str) -> bool:
    """Whether a signature's output is an op to run, such as a training step, rather than a tensor."""
    return ":" not in name and not find_operation(graph, port_of(name)[0]).outputs


def save(runner: Runner, model: SessionModel | None, export_dir: str) -> None:
    """A loaded model is written as it was read, with its present variables. Any other graph gets the tag `serve`."""
    from tensorlet.saving.version1 import GraphLoader
    from tensorlet.saving.writing.graph_writing import save_graph, save_loaded

    runner.closing.check()
    if model is None:
        meta_graph = export_meta_graph(graph=runner.graph)
        meta_graph.meta_info_def.tags.append("serve")
        save_graph(export_dir, meta_graph, runner.environment)
        return
    carried = {"environment": Environment(runner.environment.resources), "failure": None}
    path = filesystem.join(model.folder, "saved_model.pb")
    save_loaded(GraphLoader(path, model.folder, model.meta_graph, carried), export_dir)
