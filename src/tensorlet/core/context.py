"""What a host kernel may reach besides its inputs."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tensorlet.base import pickles
from tensorlet.core.resources import Resources

T = TypeVar("T")


class FromDisk(NamedTuple):
    """What a model's local files gave. The compile cache holds no other tensors, since those may be on no disk."""

    resources: frozenset[Any]
    nodes: frozenset[str] | None = None
    """Their names, if the graph is one that users can add to."""


@pickles.stable
@dataclass(eq=False)
class Environment:
    """The state of one session or loaded model. `files` is a `filesystem.access.FileAccess`."""

    resources: Resources = field(default_factory=Resources)
    files: Any = None
    jit: bool | None = None
    """Whether this environment's regions run on XLA. None follows `settings.jit`. Set it before making plans."""
    gpu: Any = None
    """The `runtime.xla.gpu_backend.GpuBackend` on which its regions run, whatever the switches say."""
    keeps_results: bool = False
    """Whether its plans give results that are on the GPU as they are, and not as host arrays."""
    config: Any = None
    """A session's ConfigProto."""
    plugins: Resources = field(default_factory=Resources)
    """The kernels and resources that plugins have made. A session keeps them until it is deleted, not just closed."""
    from_disk: FromDisk | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A GPU is this process's, and a copy has no files."""
        return {**vars(self), "gpu": None, "from_disk": None}


@dataclass(eq=False, slots=True)
class Context:
    """The first argument of a host kernel."""

    environment: Environment
    name: str
    """The node's name in its own graph; empty for an eager op."""
    identity: Hashable
    """Equal for every run of one node, whichever plan it is in."""
    node: Any = None
    """The `graph.form.Node`, or None for an eager op."""

    @property
    def resources(self) -> Resources:
        return self.environment.resources

    @property
    def files(self) -> Any:
        """The file access policy."""
        return self.environment.files.for_node(self.node)

    def state(self, create: Callable[[], T]) -> T:
        """Returns what this node keeps between runs, such as its place in a random stream."""
        return self.resources.get(("node", self.identity), create)

    def shared(self, kind: str, container: str, shared_name: str, create: Callable[[str], T]) -> T:
        """Finds or makes the resource of a node with `container` and `shared_name` attrs; `create` takes its name."""
        name = shared_name or self.name
        if not name:
            return create("")
        return self.resources.get((kind, container, name), lambda: create(name))
