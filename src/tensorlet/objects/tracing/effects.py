"""What an op or a function does besides computing its results, and the order that this imposes within a trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tensorlet.core import dtypes
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Node, Output, callees
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.ops.control.functional import FUNCTIONAL
from tensorlet.runtime.plan.folding import READERS
from tensorlet.runtime.plan.inlining import first_argument, functions_of

_READERS = READERS | {"VarIsInitializedOp", "LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2"}
DRAWS = ("Random", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial")
"""How the names start of ops whose only state is their own random stream."""
_UNORDERED = (*DRAWS, "VarHandleOp", "HashTable", "MutableHashTable", "MutableDenseHashTable", "Anonymous", "_Arg")
_PYTHON = ("PyFunc", "EagerPyFunc")
_READ_DATASETS = ("IteratorGetNext", "IteratorGetNextAsOptional", "ReduceDataset", "DatasetToSingleElement")
"""They run a pipeline's functions, which may do anything."""


@dataclass
class Effects:
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    """The positions of the resource inputs that it may read, and may change."""
    visible: bool = False
    """It prints, asserts, or does something else that is not tied to an input."""
    anything: bool = False
    """It runs Python code, which may touch any resource."""
    stateful: bool = False
    """Running it again need not give the same results."""

    def include(self, other: Effects, positions: Sequence[Iterable[int]]) -> None:
        """Adds those of a part whose inputs stand for the given positions."""
        self.reads.update(*(positions[n] for n in other.reads))
        self.writes.update(*(positions[n] for n in other.writes))
        self.visible |= other.visible or any(not positions[n] for n in other.writes)
        self.anything |= other.anything
        self.stateful |= other.stateful


def of_node(node: Node, library: Mapping[str, Function]) -> Effects:
    facts = signature(node.op)
    stateful = facts is None or facts.stateful
    handles = {n for n, source in enumerate(node.inputs) if source.dtype is dtypes.resource}
    if node.op in FUNCTIONAL:
        effects = Effects()
        positions = [(n,) for n in range(first_argument(node.op), len(node.inputs))]
        for function in callees(functions_of(node, library)):
            effects.include(of_function(function), positions)
        return effects
    if node.op in _READERS:
        return Effects(reads=handles, stateful=True)
    if node.op in PASS_THROUGH or node.op == "IdentityN" or node.op.startswith(_UNORDERED):
        return Effects(stateful=stateful and node.op != "_Arg")
    if node.op in _READ_DATASETS:
        return Effects(set(), handles, True, True, True)
    visible = (stateful or node.op == "WriteFile") and not handles
    return Effects(set(), handles, visible, node.op in _PYTHON, visible or bool(handles))


def of_function(function: Function) -> Effects:
    if (known := function.derived.get("effects")) is not None:
        return known
    handles = {source: n for n, source in enumerate(function.inputs) if source.dtype is dtypes.resource}
    function.derived["effects"] = Effects(set(), set(handles.values()), True, False, True)  # in case it is recursive

    def positions(source: Output) -> Iterable[int]:
        if source.dtype is not dtypes.resource:
            return ()
        while source not in handles and source.node.op in PASS_THROUGH:
            source = source.node.inputs[0]
        return (handles[source],) if source in handles else tuple(handles.values()) if source.node.inputs else ()

    effects = Effects()
    for node in function.graph.nodes.values():
        if (own := of_node(node, function.graph.library)).stateful:
            effects.include(own, [*map(positions, node.inputs)])
    function.derived["effects"] = effects
    return effects


class Order:
    """Program order for each resource, and among visible effects. The key None is a resource that may be any other."""

    def __init__(self) -> None:
        self._writers: dict[Hashable, Node] = {}
        self._readers: dict[Hashable, list[Node]] = defaultdict(list)
        """Those since the last write."""
        self._visible: list[Node] = []

    def add(self, node: Node, reads: Sequence[Hashable], writes: Sequence[Hashable], visible: bool) -> None:
        """Makes a new node wait for the earlier ones that it conflicts with."""
        waits = self._visible.copy() if visible else []
        for key in (*reads, *writes):
            waits += [self._writers[k] for k in (self._writers if key is None else (key, None)) if k in self._writers]
        for key in writes:
            waits += [n for k in (self._readers if key is None else (key, None)) for n in self._readers.get(k, ())]
        node.control = list(dict.fromkeys([*node.control, *waits]))
        if None in writes:
            self._writers.clear()
            self._readers.clear()
        for key in reads:
            self._readers[key].append(node)
        for key in writes:
            self._writers[key], self._readers[key] = node, []
        if visible:
            self._visible = [node]

    def ends(self) -> list[Node]:
        """The nodes whose running implies every effect."""
        return list(dict.fromkeys([*self._writers.values(), *self._visible]))
