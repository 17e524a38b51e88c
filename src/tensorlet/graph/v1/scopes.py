"""Finds the branch or loop that each node of a version 1 graph belongs to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from tensorlet.base.walking import post_order
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.v1.editing import predecessors

SWITCHES = ("Switch", "_SwitchN")


class Unstructured(Exception):
    """The control flow of a request cannot be written with If and While."""


def refuse_cycle(item: object) -> None:
    raise Unstructured(f"{item!r} needs its own result")


class LiveScope:
    """Nodes that are all live or all dead together."""

    def __init__(self, parent: LiveScope | None = None, owner: Condition | Loop | None = None) -> None:
        self.parent, self.owner = parent, owner
        self.depth: int = parent.depth + 1 if parent else 0
        self.loop: Loop | None = owner if isinstance(owner, Loop) else parent and parent.loop  # type: ignore[assignment]

    def is_within(self, other: LiveScope) -> bool:
        scope = self
        while scope.depth > other.depth and scope.parent:
            scope = scope.parent
        return scope is other


@dataclass(eq=False)
class Condition:
    """All that one predicate decides within a scope, which may be several calls of `tf.cond`."""

    parent: LiveScope
    predicate: Output
    """A boolean, or the index of a `_SwitchN`."""
    count: int = 2
    switches: list[Node] = field(default_factory=list)
    merges: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.branches = tuple(LiveScope(self.parent, self) for _ in range(self.count))
        """As a Switch numbers them: false, then true."""


@dataclass(eq=False)
class Loop:
    """One frame. `head` runs once more than `body`, and `done` is what a Switch gives on that last round."""

    name: str
    parent: LiveScope
    enters: list[Node]
    merges: list[Node] = field(default_factory=list)
    exits: list[Node] = field(default_factory=list)
    test: Node | None = None

    def __post_init__(self) -> None:
        self.head = LiveScope(self.parent, self)
        self.body, self.done = LiveScope(self.head, self), LiveScope(self.head, self)


def is_free_constant(node: Node) -> bool:
    return node.op == "Const" and not node.control


def _is_pivot(node: Node) -> bool:
    return node.op == "Identity" and node.inputs[0].node.op in SWITCHES and not node.control


class Scopes:
    """The scope of every node. A Switch is in the scope of its inputs, and an Enter in the head of its loop."""

    def __init__(self, function: Function) -> None:
        self.root = LiveScope()
        self.of: dict[Node, LiveScope] = {}
        self.conditions: dict[tuple[LiveScope, Output, int], Condition] = {}
        self.loops: dict[str, Loop] = {}
        self._ports: dict[Node, tuple[LiveScope, ...]] = {}
        self._origins: dict[Node, Output] = {}
        self._enters: defaultdict[str, list[Node]] = defaultdict(list)
        for node in function.graph.nodes.values():
            if node.op == "Enter":
                self._enters[node.attrs["frame_name"]].append(node)
        waiting = (node for node in function.graph.nodes.values() if node.op != "NextIteration")
        self._awaited = {earlier for node in waiting for earlier in node.control}
        nodes: list[Node | str] = [*function.graph.nodes.values()]
        for item in post_order(nodes, self._before, refuse_cycle):
            if isinstance(item, str):
                self._open(item)
            else:
                self.of[item] = self._place(item)
        # A pivot only says which branch a node is in. Without it, conditionals that share one can be told apart.
        pivots = {node: node.inputs[0].node for node in self.of if _is_pivot(node)}
        for node in self.of:
            node.control = [pivots.get(earlier, earlier) for earlier in node.control]

    def _before(self, item: Node | str) -> Iterable[Node | str]:
        """A frame, by name, stands between the inputs of its Enters and the Enters themselves."""
        if isinstance(item, str):
            return [node for enter in self._enters[item] for node in predecessors(enter)]
        if item.op == "Enter":
            return [item.attrs["frame_name"]]
        return [node for node in predecessors(item) if node.op != "NextIteration" or item.op != "Merge"]

    def of_output(self, output: Output) -> LiveScope:
        ports = self._ports.get(output.node)
        return self.of[output.node] if ports is None else ports[output.port]

    def _deepest(self, inputs: Iterable[Output], control: Iterable[Node], name: str) -> LiveScope:
        inputs = [source for source in inputs if not is_free_constant(source.node)]
        for node in (*(source.node for source in inputs), *control):
            if node.op == "NextIteration" or (node.op == "Enter" and not node.attrs["is_constant"]):
                raise Unstructured(f"{node.op} node {node.name!r} feeds {name!r}, which is not a Merge")
        scopes = {*map(self.of_output, inputs), *(self.of[node] for node in control)}
        deepest = max(scopes, key=lambda scope: scope.depth, default=self.root)
        if not all(deepest.is_within(scope) and deepest.loop is scope.loop for scope in scopes):
            raise Unstructured(f"the inputs of {name!r} come from different branches or frames")
        return deepest

    def _open(self, name: str) -> None:
        enters = self._enters[name]
        control = [node for enter in enters for node in enter.control]
        self.loops[name] = Loop(name, self._deepest([enter.inputs[0] for enter in enters], control, name), enters)

    def _place(self, node: Node) -> LiveScope:
        if node.op == "Enter":
            return self.loops[node.attrs["frame_name"]].head
        if node.op == "Merge":
            return self._merge(node)
        if node.op == "ControlTrigger":
            return self._trigger(node)
        scope = self._deepest(node.inputs, node.control, node.name)
        loop = scope.loop
        if node.op == "Exit":
            if loop is None or scope is not loop.done or node.control:
                raise Unstructured(f"Exit node {node.name!r} does not follow its loop's Switch")
            loop.exits.append(node)
            return loop.parent
        if loop is not None and scope is loop.done:
            raise Unstructured(f"{node.name!r} runs between a loop's Switch and its Exit")
        if node.op == "Identity":
            self._origins[node] = self._origins.get(node.inputs[0].node, node.inputs[0])
        elif node.op in SWITCHES:
            self._switch(node, scope)
        elif node.op == "LoopCond":
            if loop is None or scope is not loop.head or loop.test is not None:
                raise Unstructured(f"LoopCond node {node.name!r} is not the one test of a loop")
            loop.test = node
        elif node.op == "NextIteration" and (loop is None or scope is not loop.body):
            raise Unstructured(f"NextIteration node {node.name!r} is not in the body of a loop")
        return scope

    def _trigger(self, node: Node) -> LiveScope:
        """In a loop it also fires after the last round, which a NextIteration, being dead then, cannot tell."""
        loop, *others = {self.of[earlier].loop for earlier in node.control} or {None}
        if loop is None and not others:
            return self.root
        in_body = loop and all(self.of[earlier].is_within(loop.body) for earlier in node.control)
        if others or not loop or not in_body or node in self._awaited:
            raise Unstructured(f"{node.name!r} waits for a node in a loop")
        return loop.body

    def _switch(self, node: Node, scope: LiveScope) -> None:
        predicate, loop = self._origins.get(node.inputs[1].node, node.inputs[1]), scope.loop
        if predicate.node.op == "LoopCond":
            if loop is None or scope is not loop.head or node.control or node.inputs[1] != predicate:
                raise Unstructured(f"Switch node {node.name!r} is not in the head of its loop")
            self._ports[node] = loop.done, loop.body
            return
        key = scope, predicate, len(node.dtypes)
        if key not in self.conditions:
            self.conditions[key] = Condition(*key)
        condition = self.conditions[key]
        condition.switches.append(node)
        self._ports[node] = condition.branches

    def _merge(self, node: Node) -> LiveScope:
        ops = sorted(source.node.op for source in node.inputs)
        if "NextIteration" in ops:
            enter = min((source.node for source in node.inputs), key=lambda source: source.op)
            if ops != ["Enter", "NextIteration"] or enter.attrs["is_constant"] or node.control:
                raise Unstructured(f"Merge node {node.name!r} is not a plain loop variable")
            loop = self.loops[enter.attrs["frame_name"]]
            loop.merges.append(node)
            return loop.head
        scopes = [self.of_output(source) for source in node.inputs]
        condition = scopes[0].owner
        if not isinstance(condition, Condition) or Counter(scopes) != Counter(condition.branches):
            raise Unstructured(f"Merge node {node.name!r} does not join the branches of a Switch")
        outside = [earlier for earlier in node.control if self.of[earlier].owner is not condition]
        if outside and not condition.parent.is_within(self._deepest((), outside, node.name)):
            raise Unstructured(f"Merge node {node.name!r} waits for a node in another conditional's branch")
        condition.merges.append(node)
        return condition.parent
