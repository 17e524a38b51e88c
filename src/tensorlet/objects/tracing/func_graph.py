"""The graph of a trace: it captures what it uses from outside, keeps effects in order, and lifts new variables out."""

from __future__ import annotations

import itertools
import re
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from tensorlet.autodiff.reverse import differentiable
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes, resources
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import dispatch, scoped, state
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Node
from tensorlet.objects import nest, variables
from tensorlet.objects.graphs.graph import Graph, get_default_graph
from tensorlet.objects.graphs.graph_scopes import ControlFlow, GraphKeys, variable_keys
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.tracing import effects

_numbers = itertools.count(1)
_SHARED_COLLECTIONS = (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES)


def fact_of(tensor: Tensor) -> Fact:
    """What is known about any tensor, apart from its value."""
    if isinstance(tensor, SymbolicTensor):
        return tensor._fact.without_value()
    held = resources.owners.get(id(tensor), tensor._value if type(tensor) is Tensor else None)
    if tensor.dtype is dtypes.resource and isinstance(held, resources.Variable | variables.Variable):
        return Fact(tensor.shape, held=held.shape, held_dtype=held.dtype)
    return Fact(tensor.shape)


class CallTimeValue(Tensor):
    """Stands for one tensor of what a Python function gives at the time that it is used."""

    def __init__(self, closure: Callable[[], Any], whole: Any, place: int) -> None:
        self._closure, self._whole, self._place, self._spec = closure, whole, place, nest.tensor_specs(whole)[place]
        self._dtype = self._spec.dtype

    @property
    def shape(self) -> Any:
        return self._spec.shape

    @property
    def _value(self) -> Any:
        nest.assert_same_structure(self._whole, value := self._closure(), False, expand_composites=True)
        tensor = as_tensor(nest.flatten(value, True)[self._place], dtype_hint=self._dtype)
        if not self._spec.is_compatible_with(tensor):
            raise TypeError(f"A closure gave {nest.spec_of(tensor)}, which does not fit {self._spec}.")
        return tensor._value


class IdentityMatters(BaseException):
    """Abandons the trace of `args[0]`, whose code turns out to depend on which variables it was passed."""


class FuncGraph(Graph):
    """The body of a function, or if it is `inline` of a branch or a loop, which has the collections around it."""

    building_function = True
    _listed_captures: Sequence[tuple[Tensor, SymbolicTensor]] = ()
    """What to show as the captures of a loaded function."""

    def __init__(self, name: str, inline: bool = False) -> None:
        super().__init__()
        self.name = re.sub(r"\W", "_", f"{name}_{next(_numbers)}", flags=re.ASCII)
        self.around, self._outer_tapes = state.graph, state.tapes
        outer = state.graph
        self._outside: dict[str, Any] = getattr(outer, "_outside", {"handler": state.handler, "graph": outer})
        """The state beyond all traces."""
        self.seed = outer and outer.seed
        if outer is not None and inline:
            self._collections = outer._collections
            if self._outside["graph"] is None or not (ControlFlow.version2 or self._in_function()):
                self._entered.prefix = outer._entered.prefix
            else:
                self._scope_outside = outer._scope_outside + outer._entered.prefix
        self._is_inline = inline
        self._orders_updates = not inline or outer is None or outer._orders_updates
        self.inputs: list[SymbolicTensor] = []
        self.outputs: list[SymbolicTensor] = []
        self.created_variables: list[variables.Variable] = []
        self.initialises = False
        """Whether running the trace gives a new variable its first value."""
        self._captures: dict[int, tuple[Tensor, SymbolicTensor]] = {}
        """By the identity of a tensor from outside: that tensor and its placeholder."""
        self._constants: dict[int, tuple[weakref.ref[Tensor], SymbolicTensor]] = {}
        self._owners: list[variables.Variable] = []
        self._deferred: dict[Hashable, Any] = {}
        self._stood_in_for: set[int] = set()
        """While tracing, the identities of the handles of variables that were passed, and replaced by stand-ins."""
        self.idle: list[SymbolicTensor] = []
        """Inputs that nothing may use, and whose gradients are still zeros rather than None."""
        self._effects = effects.Order()
        self._targets: list[Node] = []

    def _in_function(self) -> bool:
        return any(not graph._is_inline for graph in self.enclosing() if graph is not self)

    @property
    def is_control_flow_graph(self) -> bool:
        return self._is_inline

    @property
    def outer_graph(self) -> Graph:
        """The graph `around` this one, or else the default graph."""
        with scoped(graph=self.around):
            return get_default_graph()

    @property
    def _home(self) -> Graph:
        return self.outer_graph._home

    def see_collections(self) -> None:
        """A function gets copies of the default graph's, except that the lists of variables are shared."""
        around = get_default_graph()
        self._collections = {key: around.get_collection(key) for key in around.get_all_collection_keys()}
        self._collections |= {key: around.get_collection_ref(key) for key in _SHARED_COLLECTIONS}

    @contextmanager
    def tracing(self) -> Iterator[FuncGraph]:
        """Enclosing tapes see the finished function as one op, and nothing of its inside."""
        self._outer_tapes = state.tapes
        try:
            with self.as_default(), scoped(tapes=()):
                yield self
        finally:
            self._outer_tapes = ()

    @property
    def captures(self) -> list[tuple[Tensor, SymbolicTensor]]:
        return list(self._listed_captures or self._captures.values())

    def _links(self) -> dict[SymbolicTensor, Tensor]:
        constants = {inner: outer for known, inner in self._constants.values() if (outer := known()) is not None}
        return constants | self._externals

    @property
    def external_captures(self) -> list[Tensor]:
        return [external for external, _ in self.captures]

    @property
    def internal_captures(self) -> list[SymbolicTensor]:
        return [internal for _, internal in self.captures]

    @property
    def variables(self) -> tuple[Any, ...]:
        return tuple(owner for x in self.external_captures if (owner := resources.owners.get(id(x))) is not None)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def control_outputs(self) -> list[Operation]:
        """The operations that run although no result may need them."""
        return [self._operation(node.name) for node in self._targets]

    def capture_call_time_value(self, closure: Callable[[], Any], spec: Any, key: Hashable = None) -> Any:
        """What `closure` gives, which is asked anew whenever the function is called."""
        if key is None or key not in self._deferred:
            parts = [CallTimeValue(closure, spec, n) for n in range(len(nest.tensor_specs(spec)))]
            self._deferred[key] = nest.fill_specs(spec, map(self._capture, parts))
        return self._deferred[key]

    def _handle(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Sequence[Any]:
        if state.graph is not self:
            stray = next(x for x in inputs if getattr(x, "graph", None) is self)
            place = " at {}:{}".format(*stray.op._node.origin) if stray.op._node.origin else ""
            raise (ValueError if self._is_inline and state.graph is not None else TypeError)(
                f"{stray!r} is out of scope and cannot be used here. It was made{place}, inside {self.name}: return "
                "it from that function to use its value."
            )
        return super()._handle(op, inputs, attrs, name)

    def _create_op(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Operation:
        operation = super()._create_op(op, inputs, attrs, name)
        found = effects.of_node(operation._node, self._form.library)
        if found.stateful:
            given = operation.inputs
            held = [given[n]._held_dtype for n in found.reads | found.writes]
            if not (self._orders_updates or found.visible or None in held):
                return operation  # In a session's graph, only what depends on an update makes it run.
            reads, writes = ([resource_key(given[n]) for n in positions] for positions in (found.reads, found.writes))
            self._effects.add(operation._node, reads, [*writes, *[None] * found.anything], found.visible)
        return operation

    def _adopt(self, node: Node, inputs: list[Fact]) -> Operation:
        """A branch may be meant for other sizes than those worked out so far, so they count only if it runs."""
        try:
            return super()._adopt(node, inputs)
        except ValueError:
            if not self._is_inline:
                raise
        given = [fact if x.node.op == "Const" else fact.without_value() for x, fact in zip(node.inputs, inputs)]
        return super()._adopt(node, given)

    def placeholder(self, dtype: DType, fact: Fact, name: str = "placeholder") -> SymbolicTensor:
        name = re.sub(r"[^\w.]", "_", name, flags=re.ASCII).lstrip("_") or "placeholder"
        with self._entered.set(control=(), prefix="", devices=(), colocated=()):
            (tensor,) = self._create_op("Placeholder", (), {"dtype": dtype, "shape": fact.shape}, name).outputs
        tensor._fact = fact
        return tensor

    def own(self, tensor: Tensor) -> SymbolicTensor:
        return tensor if isinstance(tensor, SymbolicTensor) and tensor.graph is self else self._capture(tensor)

    def _capture(self, tensor: Tensor) -> SymbolicTensor:
        """An eager value becomes a constant, until `finish`; anything else, a placeholder."""
        if id(tensor) in self._captures:
            return self._captures[id(tensor)][1]
        if type(tensor) is not Tensor or not tensor.dtype.is_numpy_compatible:
            return self._take(tensor, tensor._fact if isinstance(tensor, SymbolicTensor) else fact_of(tensor))
        known = self._constants.get(id(tensor))
        if known is None or known[0]() is not tensor:
            with self.control_dependencies(None):
                known = self._constants[id(tensor)] = weakref.ref(tensor), super()._capture(tensor)
        return known[1]

    def _take(self, tensor: Tensor, fact: Fact) -> SymbolicTensor:
        """The placeholder to which `tensor` will be passed."""
        if id(tensor) not in self._captures:
            for graph in self.enclosing() if tensor.dtype is dtypes.resource else ():
                if id(tensor) in graph._stood_in_for:
                    raise IdentityMatters(graph)
            if tensor.dtype.is_floating or tensor.dtype.is_complex:
                fact = fact.without_value()
            self._bind(tensor, self.placeholder(tensor.dtype, fact, "captured"))
        return self._captures[id(tensor)][1]

    def _bind(self, external: Tensor, internal: SymbolicTensor) -> None:
        self._captures[id(external)], self._externals[internal] = (external, internal), external
        if (owner := resources.owners.get(id(external))) is not None:
            self._owners.append(owner)

    def has_effects(self) -> bool:
        return bool(self._targets or self._effects.ends())

    def finish(self) -> None:
        """An eager value that outlives the trace becomes an input if a tape may watch it, or it may be an asset."""
        for reference, tensor in self._constants.values():
            kept = differentiable(tensor.dtype) or tensor.dtype is dtypes.string
            if kept and (external := reference()) is not None:
                node = tensor.op._node
                node.op = tensor.op.type = "Placeholder"
                node.attrs, tensor._fact = {"dtype": tensor.dtype, "shape": tensor.shape}, Fact(tensor.shape)
                self._bind(external, tensor)
        self._constants.clear()
        self._targets = list(dict.fromkeys([*self._targets, *self._effects.ends()]))

    def _create_variable(self, variable: Any, initial_value: Any, name: str, dtype: Any, shape: Any) -> None:
        """The variable is made outside all traces. Only a value that depends on arguments is assigned inside."""
        if callable(initial_value):
            with init_scope():
                initial_value = initial_value()
        elif not self._orders_updates and getattr(initial_value, "graph", None) is self:
            raise ValueError(f"The first value of {name} is made in a branch or a loop. Pass a function that makes it.")
        value, home, prefix = as_tensor(initial_value, dtype), self._home, self._entered.prefix
        wrapped = home.building_function and self._outside["graph"] is None
        with home.name_scope(prefix) if wrapped else nullcontext():
            name = home.unique_name(name) if wrapped else prefix + name
        with init_scope():
            outside, lifted = state.graph, _lifted(value)
            if lifted is not None and outside is None:
                variables.create_eagerly(variable, lifted, name, dtype, shape)
            elif lifted is not None:
                outside._create_variable(variable, lifted, name.removeprefix(prefix), dtype, shape)
            else:
                variables.create_handle(variable, name, value.dtype, value.shape if shape is None else shape)
        if lifted is None:
            ops.AssignVariableOp(variable.handle, value)
        if wrapped:
            home.add_to_collections(variable_keys(variable.trainable), variable)
        for graph in self.enclosing():
            graph.created_variables.append(variable)
            graph.initialises |= lifted is None

    def enclosing(self) -> Iterator[FuncGraph]:
        """This graph and the traces that it is inside, innermost first."""
        graph: Any = self
        while isinstance(graph, FuncGraph):
            yield graph
            graph = graph.around


def resource_key(handle: Any) -> Hashable:
    """Equal for the handles of one resource; None if it is not known which resource that is."""
    while isinstance(handle, SymbolicTensor):
        if not handle.graph.building_function and handle.op.type == "VarHandleOp":
            return handle.op._node.attrs["shared_name"] or handle.name
        handle = getattr(handle.graph, "_externals", {}).get(handle)
    return None if handle is None else id(handle._value if type(handle) is Tensor else handle)


def _lifted(tensor: Tensor) -> Tensor | None:
    """Computes a traced tensor again in the current context; None if it depends on an argument."""

    def sources(value: Any) -> Sequence[Any]:
        inner = [value.graph._externals[value]] if value in value.graph._externals else value.op.inputs
        return [x for x in inner if traced(x)]

    def traced(value: Any) -> bool:
        return isinstance(value, SymbolicTensor) and value.graph.building_function

    if not traced(tensor):
        return tensor
    needed: list[Any] = post_order([tensor], sources)
    if any(x.op.type == "Placeholder" and x not in x.graph._externals for x in needed):
        return None
    values: dict[int, Any] = {}
    for x in needed:
        if x in x.graph._externals:
            values[id(x)] = values.get(id(external := x.graph._externals[x]), external)
        elif id(x) not in values:
            results = dispatch(x.op.type, [values[id(y)] for y in x.op.inputs], x.op._node.attrs)
            values.update(zip(map(id, x.op.outputs), results))
    return values[id(tensor)]


@contextmanager
def init_scope() -> Iterator[None]:
    """Leaves all traces, tapes and control dependencies: ops run at once, or join the enclosing session graph."""
    prefix = state.name_prefix if state.graph is None else state.graph._entered.prefix
    with (
        scoped(tapes=(), name_prefix=prefix, **getattr(state.graph, "_outside", {})),
        nullcontext() if state.graph is None else state.graph._entered.set(control=(), prefix=prefix),
    ):
        yield
