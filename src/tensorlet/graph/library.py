"""FunctionDefs to the graph form, each when it is first needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from tensorlet.base import locks
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import Arg, Attr, FuncRef, OpSignature, signature
from tensorlet.formats.tensor_proto import read_dtype
from tensorlet.graph import attr_values
from tensorlet.graph.conversion import Converter, parse_index
from tensorlet.graph.form import JIT_ATTR, Function, Graph, Node, Output
from tensorlet.graph.v1.editing import predecessors, reachable

_WITHOUT_EFFECTS = (
    "Random", "TruncatedNormal", "ReadVariableOp", "ResourceGather", "Var", "HashTable", "_Arg", "TensorArray", "Stack",
)  # fmt: skip
"""How the names start of stateful ops that need not run when nothing uses their results."""
_EXITS = ("Exit", "RefExit")


def _outside_loops(graph: Graph, names: Iterable[str]) -> list[Node]:
    """The named targets. One in a version 1 loop cannot be asked for, so the Exits that it leads to stand for it."""
    targets = [graph.nodes[name] for name in names]
    if not any(node.op in _EXITS for node in graph.nodes.values()):
        return targets
    users = defaultdict(list)
    for node in graph.nodes.values():
        for earlier in predecessors(node):
            users[earlier].append(node)
    depths = {node: 0 for node in graph.nodes.values() if not node.inputs and not node.control}

    def onward(node: Node) -> list[Node]:
        for user in users[node]:
            depths.setdefault(user, depths[node] + (user.op in ("Enter", "RefEnter")) - (user.op in _EXITS))
        return users[node]

    reachable(list(depths), onward)
    found: list[Node] = []
    for target in targets:
        later = reachable([target], lambda node: users[node] if depths.get(node) else ())
        found += sorted((node for node in later if not depths.get(node)), key=lambda node: node.name) or [target]
    return list(dict.fromkeys(found))


class _FunctionImporter(Converter):
    """In a function's body an input is `argument`, `argument:index`, `node:output` or `node:output:index`."""

    def __init__(self, name: str, function_def: Any, library: Library, attrs: Mapping[str, Any]) -> None:
        self._name, self._def = name, function_def
        self._facts = library.signature(function_def.signature.name)
        super().__init__(function_def.node_def, library, self._facts.complete_attrs(attrs), f" in function {name}")
        self.graph.jit = JIT_ATTR in function_def.attr and function_def.attr[JIT_ATTR].b
        self._lists: dict[str, list[str]] = {}
        self._unknown_ports: dict[Node, list[str]] = {}

    def function(self) -> Function:
        inputs = self._arguments()
        if missing := [arg.name for arg in self._facts.outputs if arg.name not in self._def.ret]:
            raise invalid(f"Function {self._name} does not define its result {missing[0]!r}")
        returned = [self._def.ret[arg.name] for arg in self._facts.outputs]
        targets = sorted(self._def.control_ret.values()) or self._effects()
        results = [source for text in returned for source in self._expand(text)]
        roots = [*(name for name, _ in results), *targets]
        if targets:  # a target may be inside a version 1 loop
            roots += [name for name, node_def in self.node_defs.items() if node_def.op in _EXITS]
        if unknown := [name for name in roots if name not in self.node_defs and name not in self.graph.nodes]:
            raise invalid(f"Function {self._name} returns the unknown node {unknown[0]!r}")
        self.convert(roots)
        if self.library.finish is not None:
            self.library.finish(self._name, self)
        nodes = self.graph.nodes
        sink = Node("results", "_Retval", [], {}, ())
        self._link(sink, [(nodes[name], port) for name, port in results], self._facts.output_dtypes(self._bindings))
        return Function(self._name, self.graph, inputs, sink.inputs, _outside_loops(self.graph, targets))

    def _arguments(self) -> list[Output]:
        types = self._facts.input_dtypes(self._bindings)
        inputs: list[Output] = []
        for arg, count in zip(self._facts.inputs, self._facts.input_counts(self._bindings)):
            names = [arg.name] if count is None else [f"{arg.name}/{index}" for index in range(count)]
            if count is not None:
                self._lists[arg.name] = names
            for name in names:
                if name in self.graph.nodes or name in self.node_defs:
                    raise invalid(f"Node {name!r}{self._place} is not unique")
                dtype = types[len(inputs)]
                node = self.graph.nodes[name] = Node(name, "_Arg", [], {"T": dtype, "index": len(inputs)}, (dtype,))
                inputs.append(Output(node, 0))
        return inputs

    def _effects(self) -> list[str]:
        """Old functions do not list what must run; TensorFlow runs all their stateful nodes."""
        stateful = {}
        for op in {node_def.op for node_def in self._listed}:
            facts = signature(op) or (self.library.signature(op) if op in self.library else None)
            stateful[op] = facts is not None and facts.stateful and not op.startswith(_WITHOUT_EFFECTS)
        return [name for name, node_def in self.node_defs.items() if stateful[node_def.op]]

    def _expand(self, text: str) -> list[tuple[str, str | None]]:
        if text in self._lists:
            return [(name, "") for name in self._lists[text]]
        [(name, port)] = super()._expand(text)
        if name in self._lists and port is not None and 0 <= parse_index(port) < len(self._lists[name]):
            return [(self._lists[name][parse_index(port)], "")]
        return [(name, port)]

    def _link(self, node: Node, sources: list[tuple[Node, str | None]], expected: tuple[DType, ...] | None) -> None:
        single: list[tuple[Node, str | None]] = []
        for source, port in sources:
            if port and ":" not in port and source.op != "_Arg" and signature(source.op) is not None:
                single += [(source, f"{port}:{index}") for index in range(self._span(source, port)[1])] or [
                    (source, port)
                ]
            else:
                single.append((source, port))
        super()._link(node, single, expected)

    def _span(self, node: Node, output: str) -> tuple[int, int]:
        """The first port of a named output, and how many it has."""
        facts, attrs = signature(self.node_defs[node.name].op), node.attrs
        if facts is None:  # a function called by its name keeps the names of its results
            facts, attrs = self.library.signature(attrs["f"].name), self.library.attrs_of(attrs["f"].name)
        assert facts is not None
        start = 0
        for arg, count in zip(facts.outputs, facts.output_counts(attrs)):
            if arg.name == output:
                return start, 1 if count is None else count
            start += 1 if count is None else count
        return 0, 0

    def _port(self, node: Node, text: str) -> int:
        if node.name not in self.node_defs:
            return parse_index(text or "0")
        if signature(node.op) is None:
            seen = self._unknown_ports.setdefault(node, [])
            seen += [] if text in seen else [text]
            return seen.index(text)
        output, _, index = text.partition(":")
        start, count = self._span(node, output)
        return start + parse_index(index) if 0 <= parse_index(index) < count else -1


class Library(Mapping[str, Function]):
    """A graph's functions, each converted when it is first looked up.

    A function that has attrs of its own is converted once for each set of values, under a name of its own, so nothing
    above this module meets an attr placeholder.
    """

    finish: Callable[[str, Converter], None] | None = None
    """Is given the name and the nodes of each function that has been converted, and may add to them."""

    def __init__(self, library_def: Any, producer: int) -> None:
        self.producer = producer
        self.defs = {function_def.signature.name: function_def for function_def in library_def.function}
        self.gradients = {pair.function_name: pair.gradient_func for pair in library_def.gradient}
        self._instances: dict[str, FuncRef] = {}
        self._signatures: dict[str, OpSignature] = {}
        self._functions: dict[str, Function] = {}
        self._lock = locks.new()

    @contextmanager
    def extended(self, library_def: Any) -> Iterator[None]:
        """Adds functions and their gradients. An error, here or in the block, takes them back."""
        added = {function_def.signature.name: function_def for function_def in library_def.function}
        gradients = {pair.function_name: pair.gradient_func for pair in library_def.gradient}
        for name, function_def in added.items():
            if self.defs.get(name, function_def) != function_def:
                raise invalid(f"Cannot add function {name!r}: the graph has a different one of that name.")
        for name, gradient in gradients.items():
            if self.gradients.get(name, gradient) != gradient:
                raise invalid(f"Cannot give {name!r} the gradient {gradient!r}: it has {self.gradients[name]!r}.")
        before = self.defs, self.gradients
        if added or gradients:
            self.defs, self.gradients = self.defs | added, self.gradients | gradients
        try:
            yield
        except BaseException:
            self.defs, self.gradients = before
            for name in added.keys() - self.defs.keys():
                self._signatures.pop(name, None)
                self._functions.pop(name, None)
            raise

    def without(self, name: str) -> Library:
        """A library of the other functions. It shares the converted ones that call nothing, and so their plans."""
        other = Library(SimpleNamespace(function=[f for key, f in self.defs.items() if key != name], gradient=()), 0)
        other.producer, other.finish = self.producer, self.finish
        other.gradients = {key: value for key, value in self.gradients.items() if key != name}
        with self._lock:
            for key in other.defs.keys() & self._functions.keys():
                if not any(map(_calls, self._functions[key].graph.nodes.values())):
                    other._functions[key] = self._functions[key]
                    other._functions[key].graph.library = other
        return other

    def remove(self, name: str) -> None:
        with self._lock:
            if name not in self.defs:
                raise invalid(f"Tried to remove non-existent function {name!r}.")
            self.defs = {key: value for key, value in self.defs.items() if key != name}
            self.gradients = {key: value for key, value in self.gradients.items() if key != name}
            self._signatures.pop(name, None)
            for key in [name, *(key for key, reference in self._instances.items() if reference.name == name)]:
                self._functions.pop(key, None)
                self._instances.pop(key, None)

    def __getitem__(self, name: str) -> Function:
        with self._lock:
            if name not in self._functions:
                reference = self._instances.get(name) or FuncRef(name)
                self._functions[name] = _FunctionImporter(
                    name, self.defs[reference.name], self, reference.attrs
                ).function()
            return self._functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self.defs or name in self._instances

    def __iter__(self) -> Iterator[str]:
        return iter([*(name for name, found in self.defs.items() if not found.signature.attr), *self._instances])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def signature(self, name: str) -> OpSignature:
        """The signature of a function, seen as an op."""
        name = self._instances[name].name if name in self._instances else name
        if name not in self._signatures:
            op_def = self.defs[name].signature
            inputs, outputs = [*map(_arg, op_def.input_arg)], [*map(_arg, op_def.output_arg)]
            self._signatures[name] = OpSignature(name, inputs, outputs, [*map(_attr, op_def.attr)], op_def.is_stateful)
        return self._signatures[name]

    def attrs_of(self, name: str) -> dict[str, Any]:
        return self._instances[name].attrs if name in self._instances else {}

    def instance(self, reference: FuncRef) -> FuncRef:
        """A reference, without attrs, to the function as instantiated with those of `reference`."""
        if reference.name not in self.defs:
            return reference
        if not self.defs[reference.name].signature.attr:
            return FuncRef(reference.name)
        facts = self.signature(reference.name)
        wanted = FuncRef(
            reference.name, {k: v for k, v in facts.complete_attrs(reference.attrs).items() if k in facts.attrs}
        )
        with self._lock:
            number = 0
            while (name := f"{reference.name}__{number}") in self.defs or not _same(
                self._instances.setdefault(name, wanted), wanted
            ):
                number += 1
        return FuncRef(name)


def _calls(node: Node) -> bool:
    return any(FuncRef in map(type, value if type(value) is tuple else [value]) for value in node.attrs.values())


def _same(a: FuncRef, b: FuncRef) -> bool:
    try:
        return a is b or a == b
    except ValueError:  # tensors among the attrs
        return False


def _arg(arg: Any) -> Arg:
    if not (arg.type or arg.type_attr or arg.type_list_attr):
        raise invalid(f"The function argument {arg.name!r} has no type")
    dtype = read_dtype(arg.type) if arg.type else None
    return Arg(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)


def _attr(attr: Any) -> Attr:
    if attr.HasField("default_value"):
        return Attr(attr.name, attr.type, True, attr_values.decode(attr.default_value, attr.type, {}))
    return Attr(attr.name, attr.type)
