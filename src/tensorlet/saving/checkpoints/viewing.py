"""`tf.train.CheckpointView`."""

from __future__ import annotations

from typing import Any

from tensorlet import filesystem
from tensorlet.formats import messages
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.formats.reading import parse_binary
from tensorlet.objects import tracking
from tensorlet.saving.version2 import OBJECT_GRAPH_KEY


class CheckpointView:
    """The objects of a checkpoint, by their numbers. The root is 0."""

    def __init__(self, save_path: Any) -> None:
        saved = open_checkpoint(filesystem.as_path(save_path))
        if OBJECT_GRAPH_KEY not in saved.names():
            raise ValueError(f"{saved.path} is a checkpoint of names, without objects.")
        self._nodes = parse_binary(saved.path, saved.read(OBJECT_GRAPH_KEY).item(), messages.TrackableObjectGraph).nodes

    def children(self, node_id: int) -> dict[str, int]:
        return {edge.local_name: edge.node_id for edge in self._nodes[node_id].children}

    def descendants(self) -> list[int]:
        """All of them, breadth first."""
        order, seen = [0], {0}
        for number in order:
            order += (new := [n for n in dict.fromkeys(self.children(number).values()) if n not in seen])
            seen.update(new)
        return order

    def match(self, obj: Any) -> dict[int, Any]:
        """For each number, the object to which the same names lead from `obj`."""
        if not isinstance(obj, tracking.Trackable):
            raise ValueError(f"Expected a Trackable, got {obj!r}.")
        found, order = {0: obj}, [0]
        for number in order:
            present = tracking.children(found[number])
            for name, child in self.children(number).items():
                if name in present and child not in found:
                    found[child] = present[name]
                    order.append(child)
        return found

    def diff(self, obj: Any) -> tuple[dict[int, Any], list[int], list[Any]]:
        """What matches, the numbers that only the checkpoint has, and the objects that only `obj` leads to."""
        found = self.match(obj)
        matched = set(map(id, found.values()))
        others = [item for item in tracking.TrackableView(obj).descendants() if id(item) not in matched]
        return found, [number for number in self.descendants() if number not in found], others
