"""What Keras asks of TensorFlow's private modules for tracking, checkpoints and SavedModels."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tensorlet import filesystem
from tensorlet.formats import messages
from tensorlet.formats.reading import read_message
from tensorlet.objects.functions import Function, function
from tensorlet.objects.tracking import TrackableView
from tensorlet.saving.checkpoints.checkpoint_state import write_state
from tensorlet.saving.checkpoints.object_graph import ObjectGraph
from tensorlet.saving.saved_model import missing_model, model_file


def streaming_restore(status: Any, session: Any = None) -> None:
    status.run_restore_ops(session)


class TrackableReference(NamedTuple):
    name: str
    ref: Any


class _Paths(dict[int, tuple[TrackableReference, ...]]):
    def __getitem__(self, item: Any) -> tuple[TrackableReference, ...]:
        return super().__getitem__(id(item))


class ObjectGraphView(TrackableView):
    def breadth_first_traversal(self) -> tuple[list[Any], _Paths]:
        graph = ObjectGraph(self.root, slots=False)
        return graph.objects, paths_in(graph)


def paths_in(graph: ObjectGraph) -> _Paths:
    """The edges that lead to each object."""
    paths = _Paths({id(graph.objects[0]): ()})
    for parent, edges in zip(graph.objects, graph.edges):
        for name, number in edges.items():
            child = graph.objects[number]
            paths.setdefault(id(child), (*paths[parent], TrackableReference(name, child)))
    return paths


def save_and_return_nodes(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> Any:
    from tensorlet.saving.writing.object_writing import save_objects

    graph = save_objects(obj, export_dir, signatures, options)
    return graph.objects, paths_in(graph)


def parse_saved_model(export_dir: Any) -> Any:
    if (path := model_file(folder := filesystem.as_path(export_dir))) is None:
        raise missing_model(folder, "SavedModel")
    return read_message(path, messages.SavedModel)


def update_checkpoint_state(
    save_dir: str, model_checkpoint_path: str, all_model_checkpoint_paths: Any = None, save_relative_paths: bool = True
) -> None:
    earlier = [path for path in all_model_checkpoint_paths or () if path != model_checkpoint_path]
    write_state(save_dir, [*earlier, model_checkpoint_path])


_load_options: ContextVar[Any] = ContextVar("load_options", default=None)


def get_load_options() -> Any:
    """Those of the Keras model that is being loaded, for a layer that loads another."""
    return _load_options.get()


@contextmanager
def load_context(load_options: Any) -> Iterator[None]:
    token = _load_options.set(load_options)
    try:
        yield
    finally:
        _load_options.reset(token)


class _FunctionClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Function)

    def __call__(cls, python_function: Any, name: str, input_signature: Any = None, **options: Any) -> Any:
        made = function(python_function, input_signature, **options)
        made.__name__ = name
        return made


class NamedFunction(metaclass=_FunctionClass):
    """The class of a `tf.function`, with TensorFlow's constructor."""
