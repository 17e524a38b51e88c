"""What Keras asks of TensorFlow's private modules for tracking and checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.objects.tracking import TrackableView
from tensorlet.saving.checkpoints.object_graph import ObjectGraph


def register_session_provider(session_provider: Callable[[], Any]) -> None:
    """Checkpoints are written and read eagerly, so no session is asked for."""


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
        """The objects, and the edges that lead to each."""
        graph, paths = ObjectGraph(self.root, slots=False), _Paths({id(self.root): ()})
        for parent, edges in zip(graph.objects, graph.edges):
            for name, number in edges.items():
                child = graph.objects[number]
                paths.setdefault(id(child), (*paths[parent], TrackableReference(name, child)))
        return graph.objects, paths
