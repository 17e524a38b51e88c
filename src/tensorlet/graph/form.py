"""The one graph form: GraphDefs, FunctionDefs and traces all become these nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorlet.base import errors, pickles
from tensorlet.base.hints import suggestion
from tensorlet.base.timeouts import interruptible
from tensorlet.core import signatures
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import signature


@pickles.stable
class Output(NamedTuple):
    """One result of a node."""

    node: Node
    port: int

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.port}"

    @property
    def dtype(self) -> DType:
        return self.node.dtypes[self.port]


PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
JIT_ATTR = "_XlaMustCompile"
GRADIENT_ATTR = "_gradient_op_type"
UNSAVED_GRADIENT = "CustomGradient-unsaved"


@pickles.stable
@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One use of an op. `attrs` holds Python values (see `core.signatures`), with defaults filled in."""

    name: str
    op: str
    inputs: list[Output]
    attrs: dict[str, Any]
    dtypes: tuple[DType, ...]
    """The outputs' types. A reference output has its base type; `is_ref` tells them apart."""
    control: list[Node] = field(default_factory=list)
    device: str = ""
    gradient: Any = None
    """A `core.gradients.Gradient` that replaces the op's own, as `tf.custom_gradient` asks."""
    origin: tuple[str, int] | None = None
    """The file and line of the user's code that made the node. The file policy trusts a node that has one."""
    hints: dict[str, Any] | None = None
    """Attrs that no kernel sees, such as `_class`. They are kept to be exported, and one may name its gradient."""
    environment: Any = None
    """The `core.context.Environment` of the model that the node is from, where that is not the plan's own."""

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """The first release's pickles have one more field."""
        for name in Node.__slots__:
            setattr(self, name, state[1][name])

    @property
    @interruptible
    def outputs(self) -> list[Output]:
        return [Output(self, port) for port in range(len(self.dtypes))]

    def is_ref(self, port: int) -> bool:
        """Whether the output is a version 1 variable's storage rather than a value."""
        found = signature(self.op)
        return found is not None and port < len(found.outputs) and found.outputs[port].is_ref

    def __repr__(self) -> str:
        return f"<{self.op} {self.name!r}>"


def new_node(name: str, op: str, inputs: Sequence[Output] = (), control: Iterable[Node] = (), **attrs: Any) -> Node:
    """Makes a node of a known op, taking type and length attrs from its inputs and the rest from defaults."""
    found = signature(op)
    if found is None:
        raise no_such_op(op, name)
    attrs = found.complete_attrs(attrs, [source.dtype for source in inputs])
    return Node(name, op, list(inputs), attrs, found.output_dtypes(attrs), list(control))


def no_such_node(name: str, names: Iterable[str]) -> errors.NotFoundError:
    return errors.NotFoundError(None, None, f"The graph has no node named {name!r}.{suggestion(name, names)}")


def no_such_op(op: str, name: str) -> errors.NotFoundError:
    message = f"Op type not registered '{op}' (node '{name}').{suggestion(op, signatures.names())}"
    return errors.NotFoundError(None, None, message)


@pickles.stable
@dataclass(eq=False)
class Graph:
    """Nodes by name, in no particular order, and the functions they may call."""

    nodes: dict[str, Node] = field(default_factory=dict)
    library: Mapping[str, Function] = field(default_factory=dict)
    producer: int = 0
    jit: bool = False
    """Whether it is the body of a function with `jit_compile=True`. Its ops then mean what they do under XLA."""

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            raise no_such_node(name, self.nodes)
        return self.nodes[name]

    def output(self, name: str) -> Output:
        """Finds a tensor by a name such as `x:0`; a bare node name means its first output."""
        stem, _, port = name.rpartition(":")
        if not (stem and port.isdecimal()):
            stem, port = name, "0"
        node = self.node(stem)
        if int(port) >= len(node.dtypes):
            message = f"There is no tensor {name!r}: {node.op} node {stem!r} has {len(node.dtypes)} output(s)."
            raise errors.NotFoundError(None, None, message)
        return Output(node, int(port))


@pickles.stable
class Derived(dict[Any, Any]):
    """What higher layers have worked out about a function, such as its plans. It is not copied or pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Derived, ()


@pickles.stable
@dataclass(eq=False)
class Function:
    """A graph with ordered inputs and outputs. Running it computes `outputs` and runs `targets`."""

    name: str
    graph: Graph
    inputs: list[Output]
    outputs: list[Output]
    targets: list[Node] = field(default_factory=list)
    derived: Derived = field(default_factory=Derived, init=False, repr=False)

    def ends(self) -> list[Node]:
        """The nodes of the outputs, and the targets."""
        return [*(output.node for output in self.outputs), *self.targets]


def callees(attrs: Mapping[str, Any]) -> list[Function]:
    """The functions that attrs hold themselves, rather than name."""
    values = [item for value in attrs.values() for item in (value if isinstance(value, tuple) else (value,))]
    return [value for value in values if isinstance(value, Function)]
