"""Raises Switch and Merge conditionals to If or Case, and frames to While, from the innermost outwards.

Each step moves a scope's nodes into functions and leaves one node in the scope around it. A Merge or an Exit becomes
an Identity of that node, so their consumers need no change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.core.dtypes import int32
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.graph.v1.editing import add_node, become, predecessors, reachable
from tensorlet.graph.v1.references import takes_references
from tensorlet.graph.v1.scopes import (
    SWITCHES,
    Condition,
    LiveScope,
    Loop,
    Scopes,
    Unstructured,
    is_free_constant,
    refuse_cycle,
)

CONTROL_FLOW = frozenset({"Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"})


def raise_control_flow(function: Function) -> None:
    graph = function.graph
    if any(node.op in CONTROL_FLOW for node in graph.nodes.values()):
        _Raiser(function).run()
    for node in graph.nodes.values():
        if node.op == "ControlTrigger":
            node.op = "NoOp"
    ends = [*(source.node for source in (*function.inputs, *function.outputs)), *function.targets]
    graph.nodes = {node.name: node for node in post_order(ends, predecessors, refuse_cycle)}


def _has_effect(node: Node) -> bool:
    found = signature(node.op)
    return node.op != "ReadVariableOp" and (found is None or found.stateful or takes_references(node.op))


def _data_of(source: Output) -> Output:
    return source.node.inputs[0] if source.node.op == "Switch" else source


class _Piece:
    """A function being cut out of the graph. Its nodes are copies, as a loop's head may go into two functions."""

    def __init__(self, name: str, outer: Graph, outputs: Sequence[Output], targets: Sequence[Node]) -> None:
        self.name, self.graph = name, Graph({}, outer.library, outer.producer)
        self.outputs, self.targets = outputs, targets
        self.nodes: list[Node] = []
        self.needs: dict[Output, None] = {}
        """The values that come from outside."""
        self.waits: dict[Node, None] = {}
        """The control inputs that come from outside."""

    def collect(self, inside: Callable[[Node], bool], resolve: Callable[[Output], Output]) -> None:
        """Finds the nodes that the outputs and targets need. `resolve` looks through the Switches at the edge."""
        self.resolve = resolve

        def within(inputs: Iterable[Output], control: Iterable[Node]) -> list[Node]:
            found = []
            for source in map(resolve, inputs):
                if source.node.op == "NoOp":  # a Switch whose condition has been raised
                    raise Unstructured(f"{source.name!r} is used outside the branches that its predicate chooses")
                if inside(source.node) or is_free_constant(source.node):
                    found.append(source.node)
                else:
                    self.needs[source] = None
            for node in control:
                if inside(node):
                    found.append(node)
                else:
                    self.waits[node] = None
            return found

        ends = within(self.outputs, self.targets)
        self.nodes = post_order(ends, lambda node: within(node.inputs, node.control), refuse_cycle)

    def function(self, parameters: Sequence[Output], passed_on: Sequence[Output] = ()) -> Function:
        """`parameters` are the outer values that become the inputs. Those `passed_on` are also the last outputs."""
        copies: dict[Node, Node] = {}
        self.graph.nodes.update({node.name: node for node in self.nodes})
        inputs = [
            Output(add_node(self.graph, f"{self.name}/input_{index}", "_Arg", T=source.dtype, index=index), 0)
            for index, source in enumerate(parameters)
        ]
        given = dict(zip(parameters, inputs))

        def inner(source: Output) -> Output:
            source = self.resolve(source)
            return given.get(source) or Output(copies[source.node], source.port)

        for node in self.nodes:
            control = [copies[earlier] for earlier in dict.fromkeys(node.control) if earlier in copies]
            copy = replace(node, inputs=[*map(inner, node.inputs)], control=control)
            copies[node] = self.graph.nodes[node.name] = copy
        # Whatever has an effect ran in the original graph, whether or not anybody uses the result.
        wanted = set(self.targets)
        targets = [copies[node] for node in self.nodes if node in wanted or _has_effect(node)]
        outputs = [*map(inner, self.outputs), *(given[source] for source in passed_on)]
        return Function(self.name, self.graph, inputs, outputs, targets)


class _Raiser:
    def __init__(self, function: Function) -> None:
        self.function, self.graph = function, function.graph
        self.scopes = scopes = Scopes(function)
        for output in function.outputs:
            if scopes.of_output(output) is not scopes.root:
                raise Unstructured(f"{output.name!r} is fetched from inside a branch or loop")
        if any(scopes.of[node].loop for node in function.targets):
            raise Unstructured("a node inside a loop is a target")
        self.used = {source for node in scopes.of for source in node.inputs} | set(function.outputs)
        self.watch_lists = [function.targets, *(node.control for node in scopes.of if node.op == "ControlTrigger")]
        """Lists of nodes that must run if they are live, and that may be in a branch."""
        self.watched: defaultdict[LiveScope, list[Node]] = defaultdict(list)
        for node in dict.fromkeys(node for nodes in self.watch_lists for node in nodes):
            self.watched[scopes.of[node]].append(node)
        self.owners: dict[Node, Node] = {}

    def run(self) -> None:
        structures: list[Condition | Loop] = [*self.scopes.conditions.values(), *self.scopes.loops.values()]
        for structure in sorted(structures, key=lambda structure: -structure.parent.depth):
            if isinstance(structure, Loop):
                self.loop(structure)
            else:
                self.condition(structure)
        for nodes in self.watch_lists:
            for index in range(len(nodes)):
                while nodes[index] in self.owners:
                    nodes[index] = self.owners[nodes[index]]

    def add(
        self, scope: LiveScope, name: str, op: str, inputs: Sequence[Output], control: Iterable[Node], **attrs: Any
    ) -> Node:
        node = add_node(self.graph, name, op, inputs, control, **attrs)
        self.scopes.of[node] = scope
        return node

    def condition(self, condition: Condition) -> None:
        watched = [node for branch in condition.branches for node in self.watched[branch]]
        for group in self.independent_groups(condition, [*condition.merges, *watched]):
            self.make_if(condition, group)
        for switch in condition.switches:  # others may still wait for it
            switch.control = list(dict.fromkeys(predecessors(switch)))
            become(switch, "NoOp")

    def independent_groups(self, condition: Condition, ends: list[Node]) -> Iterable[list[Node]]:
        """Ends whose branches share a node must come from one If. Others may not, as one can feed the next."""
        links: defaultdict[Node, list[Node]] = defaultdict(list)
        of = self.scopes.of

        def inside(node: Node) -> list[Node]:
            found = [earlier for earlier in predecessors(node) if of[earlier].owner is condition]
            links[node] += found
            for earlier in found:
                links[earlier].append(node)
            return found

        reachable(ends, inside)
        leaders: dict[Node, Node] = {}
        groups = defaultdict(list)
        for end in ends:
            if end not in leaders:
                leaders.update(dict.fromkeys(reachable([end], links.__getitem__), end))
            groups[leaders[end]].append(end)
        return groups.values()

    def make_if(self, condition: Condition, ends: list[Node]) -> None:
        scopes, name = self.scopes, ends[0].name
        merges = [node for node in ends if scopes.of[node] is condition.parent]
        indexed = [merge for merge in merges if Output(merge, 1) in self.used]
        control: dict[Node, None] = {}
        awaited = [*ends, *(earlier for merge in merges for earlier in merge.control)]
        for merge in merges:  # TensorFlow lowers an If to Merges that wait for its branches' effects
            merge.control = [earlier for earlier in merge.control if scopes.of[earlier].owner is not condition]

        def resolve(source: Output) -> Output:
            switch = source.node
            if switch.op not in SWITCHES or scopes.of_output(source).owner is not condition:
                return source
            control.update(dict.fromkeys(switch.control))
            if switch.inputs[1] != condition.predicate:
                control[switch.inputs[1].node] = None
            return switch.inputs[0]

        pieces = []
        binary = condition.predicate.dtype is not int32
        for branch, label in zip(condition.branches, ("else", "then") if binary else range(condition.count)):
            slots = {merge: [*map(scopes.of_output, merge.inputs)].index(branch) for merge in merges}
            outputs = [merge.inputs[slots[merge]] for merge in merges]
            for merge in indexed:
                value = np.array(slots[merge], np.int32)
                outputs.append(Output(self.add(branch, f"{name}/index", "Const", (), (), value=value, dtype=int32), 0))
            piece = _Piece(f"{name}/{label}", self.graph, outputs, [n for n in awaited if scopes.of[n] is branch])
            piece.collect(lambda node: scopes.of[node].owner is condition, resolve)
            control.update(piece.waits)
            pieces.append(piece)
        needs = list(dict.fromkeys(source for piece in pieces for source in piece.needs))
        functions = tuple(piece.function(needs) for piece in pieces)
        op = "If" if binary else "Case"
        branches: dict = dict(zip(("else_branch", "then_branch"), functions)) if binary else {"branches": functions}
        types = tuple(output.dtype for output in pieces[0].outputs)
        inputs = [condition.predicate, *needs]
        node = self.add(condition.parent, f"{name}/{op}", op, inputs, control, Tout=types, **branches)

        index_ports = {merge: port for port, merge in enumerate(indexed, len(merges))}
        for port, merge in enumerate(merges):
            if merge in index_ports:
                become(merge, "IdentityN", [Output(node, port), Output(node, index_ports[merge])])
            else:
                become(merge, "Identity", [Output(node, port)])
        if len(merges) < len(ends):
            self.owners.update({end: node for end in ends if scopes.of[end] is not condition.parent})
            self.watched[condition.parent].append(node)

    def loop(self, loop: Loop) -> None:
        if loop.test is None:
            raise Unstructured(f"the frame {loop.name!r} has no LoopCond")
        of = self.scopes.of
        state = [Output(merge, 0) for merge in loop.merges]
        ports = {source: port for port, source in enumerate(state)}
        starts, steps = [], []
        for merge in loop.merges:
            enter, step = sorted((source.node for source in merge.inputs), key=lambda node: node.op)
            if of[step] is not loop.body or Output(merge, 1) in self.used:
                raise Unstructured(f"Merge node {merge.name!r} is not a plain loop variable")
            starts.append(enter.inputs[0])
            steps.append(step)
        for node in (*steps, loop.test):
            become(node, "Identity", node.inputs)

        def resolve(source: Output) -> Output:
            if source.node.op == "Switch" and of[source.node].loop is loop:
                source = source.node.inputs[0]
            if source.node.op == "Enter" and is_free_constant(source.node.inputs[0].node):
                return source.node.inputs[0]
            return source

        def inside(node: Node) -> bool:
            return of[node].loop is loop and node.op not in ("Enter", "Merge", "Switch")

        test = _Piece(f"{loop.name}/cond", self.graph, [Output(loop.test, 0)], [])
        test.collect(inside, resolve)
        self.drop_waits_for_test(loop, steps, set(test.nodes))
        body = _Piece(f"{loop.name}/body", self.graph, [Output(step, 0) for step in steps], [])
        body.collect(inside, resolve)
        for node in body.nodes:
            reads_state = node.op == "ReadVariableOp" and "_reference" not in node.attrs
            if of[node] is loop.head and (reads_state or _has_effect(node)):
                raise Unstructured(f"the body of {loop.name!r} uses {node.name!r}, which has state, from its test")

        invariants = [source for source in test.needs | body.needs if source not in ports]
        parameters = [*state, *invariants]
        functions = {"cond": test.function(parameters), "body": body.function(parameters, invariants)}
        inputs = [*starts, *(source.node.inputs[0] for source in invariants)]
        control = [earlier for enter in loop.enters for earlier in enter.control]
        taken = set(inputs)
        control += [enter.inputs[0].node for enter in loop.enters if enter.inputs[0] not in taken]
        control = [earlier for earlier in control if not is_free_constant(earlier)]
        node = self.add(loop.parent, f"{loop.name}/While", "While", inputs, control, **functions)
        for leave in loop.exits:
            source = _data_of(leave.inputs[0])
            if source not in ports:
                raise Unstructured(f"Exit node {leave.name!r} does not give a loop variable")
            become(leave, "Identity", [Output(node, ports[source])])

    def drop_waits_for_test(self, loop: Loop, steps: list[Node], tested: Collection[Node]) -> None:
        """The test has run before the body starts, so the body need not repeat what it only waits for."""
        of = self.scopes.of
        for node in reachable(steps, lambda node: [n for n in predecessors(node) if of[n] is loop.body]):
            node.control = [earlier for earlier in node.control if earlier not in tested]
