"""Writes one computation of a model as a GraphDef that needs no checkpoint, initialiser or other file.

Wherever a variable's handle travelled, through calls, loops and branches, its value travels instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes
from tensorlet.core.context import Context, Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.kernels import bind
from tensorlet.core.resources import Variable
from tensorlet.graph.exporting import Names, export_graph
from tensorlet.graph.form import Function, Graph, Node, Output, new_node
from tensorlet.graph.pruning import in_order, prune
from tensorlet.graph.v1.editing import become, predecessors
from tensorlet.graph.v1.references import PLAIN_FORMS, takes_references
from tensorlet.ops.control.functional import LOOPS
from tensorlet.ops.state.table_storage import StaticTable, Table, table_op
from tensorlet.runtime.plan.inlining import MAX_CALL_DEPTH, first_argument, functions_of
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.requests import Computation, has_dead_tokens, inlined
from tensorlet.saving.version1 import VARIABLE_OPS

MAX_BYTES = 2**31 - 1
"""The most that a protocol buffer can hold."""
_CARRIERS = frozenset({*PLAIN_FORMS, *PLAIN_FORMS.values()})
_FUNCTIONAL = re.compile(r"(Stateful|Stateless)?(PartitionedCall|If|Case|While)|BatchFunction")
_TABLE_MAKERS = re.compile(r"(HashTable|Mutable(Dense)?HashTable(OfTensors)?)(V2)?")
_TABLE_READERS = ("LookupTableFind", "LookupTableSize", "LookupTableExport")
_WRITERS = re.compile("Assign|Apply|Scatter|CountUpTo|Destroy|Insert|Remove|Import|Skip|Rng")


@dataclass(eq=False)
class _AssetFile:
    name: str


Held = Variable | Table | _AssetFile
"""What a tensor stands for, if it is more than its value."""


@dataclass
class Frozen:
    function: Function
    inputs: dict[str, str]
    """The tensor for each input's key."""
    outputs: dict[str, str]
    held: list[Held]

    @cached_property
    def graph_def(self) -> Any:
        found = export_graph(self.function.graph)
        _check_size(sum(part.ByteSize() + 6 for part in (*found.node, *found.library.function)))
        return found


def _refusal(message: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, f"The signature cannot be frozen: {message}.")


def _title(held: Held) -> str:
    kind = "variable" if isinstance(held, Variable) else "table" if isinstance(held, Table) else "asset"
    return f"the {kind} {held.name!r}"


def _carried_type(held: Held) -> DType:
    return held.dtype if isinstance(held, Variable) else dtypes.resource if isinstance(held, Table) else dtypes.string


def _constant(name: str, value: Any, dtype: DType, control: Sequence[Node] = ()) -> Output:
    return Output(new_node(name, "Const", control=control, dtype=dtype, value=np.asarray(value, dtype.storage)), 0)


def _filled_table(name: str, table: Table) -> tuple[Output, Node]:
    """A table, and the node that fills it. That runs in every call, and changes nothing after the first."""
    op, reserved_keys, all_attrs = table_op(table, name)
    attrs = {key: all_attrs[key] for key in ("key_dtype", "value_dtype", *["value_shape"] * bool(table.value_shape))}
    reserved = [_constant(f"{name}/key", key, table.key_dtype) for key in reserved_keys]
    handle, (keys, values) = Output(new_node(f"{name}/table", op, reserved, **attrs), 0), Table.export(table)
    content = _constant(f"{name}/keys", keys, table.key_dtype), _constant(f"{name}/values", values, table.value_dtype)
    filling = "LookupTableImportV2" if isinstance(table, StaticTable) else "LookupTableInsertV2"
    return handle, new_node(f"{name}/fill", filling, [handle, *content])


class _Freezer:
    def __init__(self, computation: Computation) -> None:
        self.computation = computation
        self.sources: list[tuple[Node, Held]] = []
        """The nodes that are to become constants, once it is known that nothing changes what they hold."""
        self.changes: dict[Held, Node] = {}
        self._done: dict[tuple[Any, ...], tuple[Function, list[Held | None]]] = {}
        self._callers: list[Function] = []
        self.skips: Callable[[Node], bool] = lambda node: False
        """Whether a variable or table is to stay as it is."""

    def function(self, original: Function, given: Sequence[Held | None]) -> tuple[Function, list[Held | None]]:
        """A copy that takes values for the handles in `given`, and what each of its outputs holds."""
        key = original, *given
        if key not in self._done:
            if original in self._callers or len(self._callers) > MAX_CALL_DEPTH:
                raise _refusal(f"its function {original.name!r} is recursive, or its calls nest too deeply")
            self._callers.append(original)
            self._done[key] = self._rewrite(prune(original), given)
            self._callers.pop()
        return self._done[key]

    def _rewrite(self, function: Function, given: Sequence[Held | None]) -> tuple[Function, list[Held | None]]:
        held = {source: item for source, item in zip(function.inputs, given, strict=True) if item is not None}
        references: set[Output] = set()
        for source, item in held.items():
            source.node.dtypes = (_carried_type(item),)
        nodes = list(function.graph.nodes.values())
        for node in post_order(nodes, lambda n: [s.node for s in n.inputs if not s.node.op.endswith("NextIteration")]):
            node.device, node.hints = "", None
            node.attrs |= functions_of(node, function.graph.library)
            is_reference = node.is_ref(0)
            # A version 1 variable is only a value to an op that does not ask for the reference.
            taken = [None if s in references and not takes_references(node.op) else held.get(s) for s in node.inputs]
            if node.op in VARIABLE_OPS or _TABLE_MAKERS.fullmatch(node.op):
                results = [] if self.skips(node) else self._find(node, function)
            elif _FUNCTIONAL.fullmatch(node.op):
                results = self._call(node, taken)
            else:
                results = self._use(node, taken) if any(item is not None for item in taken) else []
            for output, result in zip(node.outputs, results):
                if result is not None:
                    held[output] = result
                    references.update([output] if is_reference and isinstance(result, Variable) else [])
        for node in nodes:
            if node.op == "Merge" and node.outputs[0] in held:
                self._require_same(node, [[held.get(source)] for source in node.inputs])
        return function, [None if output in references else held.get(output) for output in function.outputs]

    def _find(self, node: Node, function: Function) -> list[Held | None]:
        environment = self.computation.environment
        if node.op in VARIABLE_OPS:  # a plan would give a version 1 variable's value
            (found,) = bind(node.op, node.attrs)(Context(environment, node.name, node), [])
        else:
            (found,) = Plan(Function("table", function.graph, [], node.outputs), environment).run([])
        if isinstance(found, StaticTable) and not found.initialized:  # the signature fills it itself
            return []
        node.dtypes = (_carried_type(found),)
        self.sources.append((node, found))
        return [found]

    def _require_same(self, node: Node, choices: Sequence[Sequence[Held | None]]) -> None:
        for items in zip(*choices):
            if len(set(items)) > 1:
                named = " and ".join(_title(item) for item in dict.fromkeys(items) if item is not None)
                raise _refusal(f"{node.op} node {node.name!r} decides while it runs whether to give {named}")

    def _call(self, node: Node, taken: list[Held | None]) -> list[Held | None]:
        start, choices = first_argument(node.op), [taken] if node.op in LOOPS else []

        def frozen(callee: Function, attr: str) -> Function:
            function, results = self.function(callee, taken[start:])
            choices.extend([] if attr == "cond" else [results])
            return function

        for attr, value in functions_of(node, {}).items():
            node.attrs[attr] = (
                tuple(frozen(f, attr) for f in value) if isinstance(value, tuple) else frozen(value, attr)
            )
        self._require_same(node, choices)
        results, types = choices[0], tuple(source.dtype for source in node.inputs[start:])
        node.dtypes = tuple(old if item is None else _carried_type(item) for old, item in zip(node.dtypes, results))
        count = len(node.attrs.get("Tin", ()))
        changed = {"T": types, "Tin": types[:count], "Tcaptured": types[count:], "Tout": node.dtypes}
        node.attrs |= {attr: value for attr, value in changed.items() if attr in node.attrs}
        if shapes := node.attrs.get("output_shapes"):
            pairs = zip(shapes, results)
            node.attrs["output_shapes"] = tuple(
                item.shape if isinstance(item, Variable) else old for old, item in pairs
            )
        return results

    def _use(self, node: Node, taken: list[Held | None]) -> list[Held | None]:
        item, op, inputs = next(item for item in taken if item is not None), node.op, node.inputs
        if op in _CARRIERS:
            node.op, node.attrs["T"] = PLAIN_FORMS.get(op, op), _carried_type(item)
            count = 2 if node.op == "Switch" else 1
            node.dtypes = (node.attrs["T"],) * count + node.dtypes[count:]
            return [item] * count
        if op in ("IdentityN", "_ReadVariablesOp"):
            become(node, "IdentityN", inputs)
            return taken if op == "IdentityN" else []
        if op in ("ReadVariableOp", "ReadFile"):
            become(node, "Identity", inputs)
        elif op == "ResourceGather":
            batch = node.attrs["batch_dims"]
            axis = _constant(f"{node.name}/axis", max(batch, 0), dtypes.int32, [_after(node.name, inputs[0])])
            become(node, "GatherV2", [*inputs, axis], batch_dims=batch)
        elif op == "ResourceGatherNd":
            become(node, "GatherNd", inputs)
        elif op == "VariableShape":
            become(node, "Shape", inputs, out_type=node.attrs["out_type"])
        elif op in ("VarIsInitializedOp", "IsVariableInitialized") and isinstance(item, Variable):
            node.control.append(_after(node.name, inputs[0]))
            become(node, "Const", dtype=dtypes.bool, value=np.array(item.initialized))
        elif op == "DisableCopyOnRead":
            node.control.append(_after(node.name, inputs[0]))
            become(node, "NoOp")
        elif op.startswith(_TABLE_READERS) or (isinstance(item, StaticTable) and re.search("Import|Initialize", op)):
            if any(isinstance(other, _AssetFile) for other in taken):
                node.control.append(_after(node.name, inputs[0]))
                become(node, "NoOp")  # it would read the vocabulary into a table that is already full
            else:
                node.op = op.removesuffix("V2") + "V2"
        elif _WRITERS.search(op) and not isinstance(item, _AssetFile):
            self.changes.setdefault(item, node)
            return [item] if node.is_ref(0) else []
        else:
            raise _refusal(f"{op} node {node.name!r} needs {_title(item)} itself, and not just its content")
        return []

    def fill(self) -> None:
        """Puts the content in the nodes that named it."""
        if self.changes:
            found = [f"{_title(item)} ({node.op} node {node.name!r})" for item, node in self.changes.items()]
            more = f" and {len(found) - 3} more" if len(found) > 3 else ""
            raise _refusal(f"it changes {', '.join(found[:3])}{more}, and a frozen graph keeps no state")
        _check_size(sum(item.read().nbytes for _, item in self.sources if isinstance(item, Variable)))
        for node, item in self.sources:
            if isinstance(item, Table):
                handle, filling = _filled_table(node.name, item)
                node.control.append(filling)
                become(node, "Identity", [handle])
            elif isinstance(item, Variable):
                become(node, "Const", dtype=item.dtype, value=item.read())
            else:
                path = self.computation.environment.files.check(item.name)
                become(node, "Const", dtype=dtypes.string, value=np.array(filesystem.for_path(path).read(path), object))


def _after(name: str, source: Output) -> Node:
    """A node to wait for, which keeps one without inputs in the version 1 loop or branch of `source`."""
    return new_node(f"{name}/after", "Identity", [source])


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        message = f"The frozen graph would take {size:,} bytes, and a GraphDef can hold {MAX_BYTES:,}"
        raise errors.ResourceExhaustedError(None, None, f"{message}. Keep the SavedModel, which has no such limit.")


def _tidy(function: Function) -> None:
    """Bypasses the nodes that only pass a value on, and drops the waits for those that do nothing."""
    waits: dict[Node, list[Node]] = {}
    for node in in_order(function):
        node.control = list(dict.fromkeys(wait for other in node.control for wait in waits.get(other, [other])))
        node.inputs = [s.node.inputs[s.port] if s.node in waits and _is_bare(s.node) else s for s in node.inputs]
        if node.op in ("Const", "NoOp", "Identity", "IdentityN"):
            sources = [source.node for source in node.inputs if source.node.op != "_Arg"]
            needed = [*node.control, *(wait for other in sources for wait in waits.get(other, [other]))]
            waits[node] = needed if len(needed) < 3 else [node]
    function.targets = [wait for node in function.targets for wait in waits.get(node, [node])]


def _is_bare(node: Node) -> bool:
    return node.op.startswith("Identity") and not node.control


def _node_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.\-/]", "_", text.removesuffix(":0")).lstrip("_-/") or "node"


def freeze(computation: Computation, assets: Collection[int] = ()) -> Frozen:
    """`assets` has the ids of the bound values that are paths of the model's files."""
    freezer, count = _Freezer(computation), len(computation.function.inputs) - len(computation.bound)
    given: list[Held | None] = [None] * count
    for value in computation.bound:
        is_asset = id(value) in assets
        given.append(_AssetFile(value.item().decode()) if is_asset else value if isinstance(value, Held) else None)
    function, results = freezer.function(computation.function, given)
    for key, item in zip(computation.outputs, results):
        if item is not None:
            raise _refusal(f"its output {key!r} is {_title(item)} itself")
    used = {source for node in function.graph.nodes.values() for source in node.inputs} | {*function.outputs}
    for source, value, item in zip(function.inputs[count:], computation.bound, given[count:]):
        if item is not None and source in used:
            source.node.name = item.name.rpartition("/")[2] if isinstance(item, _AssetFile) else item.name or "table"
            freezer.sources.append((source.node, item))
        elif isinstance(value, np.ndarray):
            become(source.node, "Const", dtype=source.dtype, value=value)
        elif source in used:
            raise _refusal(f"it uses a {type(value).__name__}, which is neither a variable nor a table")
    freezer.fill()
    function = inlined(
        Function(function.name, function.graph, function.inputs[:count], function.outputs, function.targets)
    )
    function.graph, inputs, outputs = _named(function, computation)
    return Frozen(function, inputs, outputs, list(dict.fromkeys(item for _, item in freezer.sources)))


def freeze_nodes(function: Function, environment: Environment, chosen: Callable[[str], bool]) -> Any:
    """A GraphDef in which the nodes keep their names, and the chosen variables of a session are constants."""
    freezer = _Freezer(Computation(function, [], environment, {}, []))
    freezer.skips = lambda node: node.op not in VARIABLE_OPS or not chosen(node.name)
    frozen = freezer.function(function, [])[0]
    freezer.fill()
    return export_graph(prune(frozen).graph)


def _named(function: Function, computation: Computation) -> tuple[Graph, dict[str, str], dict[str, str]]:
    """The graph with a placeholder for each input and an Identity for each output, and their tensors' names."""
    ends = [new_node(key, "Identity", [s], function.targets) for key, s in zip(computation.outputs, function.outputs)]
    function.outputs, function.targets = [Output(node, 0) for node in ends], []
    if not has_dead_tokens(function):
        _tidy(function)
    for key, (position, spec) in reversed(computation.inputs.items()):
        function.inputs[position].node.name = key
        become(function.inputs[position].node, "Placeholder", dtype=spec.dtype, shape=spec.shape)
    starts, names = [source.node for source in function.inputs], Names()
    nodes = post_order([*starts, *ends], predecessors)
    for node in dict.fromkeys([*starts, *ends, *nodes]):
        node.name = names.unique(_node_name(node.name))
    inputs = {key: function.inputs[position].name for key, (position, _) in computation.inputs.items()}
    outputs = {key: output.name for key, output in zip(computation.outputs, function.outputs)}
    return Graph({node.name: node for node in nodes}, function.graph.library, function.graph.producer), inputs, outputs
