"""Makes the reads of version 1 reference variables explicit.

TensorFlow hands a reference's buffer to whoever takes it as a plain tensor, and assigns in place. So a consumer sees
the value that the variable has when the consumer itself runs, even through `v/read`, a Switch or an Enter, and a fetch
sees the value at the end of the run. After this pass a reference, whatever its dtype, carries the variable itself, and
its consumers take a ReadVariableOp that is ordered accordingly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.v1.editing import add_node, consumers, predecessors, reachable

VARIABLES = ("Variable", "VariableV2", "TemporaryVariable")
"""Other sources of references are handles, such as a table's, which are never read."""
PLAIN_FORMS = {f"Ref{op}": op for op in ("Identity", "Switch", "Merge", "Enter", "Exit", "NextIteration")}
_ONLY_LOOK = {*PLAIN_FORMS, "RefSelect", "IsVariableInitialized", "DebugGradientRefIdentity"}


@cache
def takes_references(op: str) -> bool:
    found = signature(op)
    return found is not None and any(arg.is_ref for arg in found.inputs)


def _is_ref_input(node: Node, slot: int) -> bool:
    found = signature(node.op)
    if found is None or not takes_references(node.op):
        return False
    for arg, count in zip(found.inputs, found.input_counts(node.attrs)):
        slot -= 1 if count is None else count
        if slot < 0:
            return arg.is_ref
    return False


def _ref_outputs(node: Node) -> list[Output]:
    return [output for output in node.outputs[:2] if node.is_ref(output.port)]


def _shares_buffer(node: Node, slot: int) -> bool:
    """Whether a node that takes a plain tensor hands that same tensor on."""
    return slot == 0 and (node.op in ("Identity", "Switch") or (node.op == "Enter" and node.attrs["is_constant"]))


def _is_unread_variable(node: Node) -> bool:
    return node.op in VARIABLES and "_explicit_reads" not in node.attrs


def read_references(function: Function) -> None:
    nodes = list(function.graph.nodes.values())
    if any(map(_is_unread_variable, nodes)):
        _Dereferencing(function).run()
    for node in nodes:
        node.op = PLAIN_FORMS.get(node.op, node.op)


class _Dereferencing:
    def __init__(self, function: Function) -> None:
        self.function, self.graph = function, function.graph
        self.nodes = list(self.graph.nodes.values())
        self.users = consumers(self.nodes)
        self.reads: dict[Output, Output] = {}

    def derived(self, output: Output) -> Iterator[Output]:
        """The references that ops make from a reference."""
        for node, slot in self.users[output]:
            if _is_ref_input(node, slot):
                yield from _ref_outputs(node)

    def shared(self, output: Output) -> Iterator[Output]:
        for node, slot in self.users[output]:
            if _shares_buffer(node, slot):
                yield from node.outputs

    def run(self) -> None:
        roots = [Output(node, 0) for node in self.nodes if _is_unread_variable(node)]
        variables = reachable(roots, self.derived)
        writers = [
            node
            for output in variables
            for node, slot in self.users[output]
            if node.op not in _ONLY_LOOK and _is_ref_input(node, slot)
        ]
        assigned = reachable((source for node in writers for source in _ref_sources(node)), _origins)
        written = reachable((output for output in assigned if output in variables), self.derived)
        later = self.downstream(writers)
        aliases = self.aliases(written, later)

        carriers = variables | aliases
        plain_uses = [
            (node, slot)
            for output in carriers
            for node, slot in self.users[output]
            if not _is_ref_input(node, slot) and not (slot == 0 and Output(node, 0) in aliases)
        ]
        waits = {node: predecessors(node) for node, _ in plain_uses if node in later and "Merge" not in node.op}
        for node, slot in plain_uses:
            source = node.inputs[slot]
            if node in later and (source in written or source in aliases):
                node.inputs[slot] = self.read(source, waits.get(node, ()))
            else:
                node.inputs[slot] = self.first_read(source, aliases)
        self.fetch(carriers, {*written, *aliases})
        gate = "RefIdentity" if any(node.op.endswith(("Switch", "Enter")) for node in self.nodes) else "Identity"
        for root in roots:
            root.node.attrs["_explicit_reads"] = True
            if root in written:
                self.add_gate(root, gate)

    def downstream(self, writers: list[Node]) -> Collection[Node]:
        """The nodes that run after an assignment."""
        successors = defaultdict(list)
        for node in self.nodes if writers else ():
            for earlier in predecessors(node):
                successors[earlier].append(node)
        return reachable((node for writer in writers for node in successors[writer]), successors.__getitem__)

    def aliases(self, written: Collection[Output], later: Collection[Node]) -> dict[Output, None]:
        """The plain tensors through which an assignment can be seen, and which must therefore carry the variable."""
        sharing = reachable((alias for output in written for alias in self.shared(output)), self.shared)
        fetched = set(self.function.outputs)
        seen = [alias for alias in sharing if alias in fetched or any(node in later for node, _ in self.users[alias])]
        return reachable(seen, lambda alias: [o for o in (*alias.node.outputs, alias.node.inputs[0]) if o in sharing])

    def read(self, source: Output, after: Iterable[Node] = ()) -> Output:
        after = [node for node in after if node is not source.node]
        name, dtype = f"{source.node.name}/value", source.dtype
        return Output(add_node(self.graph, name, "ReadVariableOp", [source], after, dtype=dtype, _reference=True), 0)

    def first_read(self, source: Output, aliases: Collection[Output]) -> Output:
        """The one read that serves all the consumers which wait for no assignment."""
        if source not in self.reads:
            if source in aliases and source.node.op == "Identity" and not source.node.control:
                origin = source.node.inputs[0]
                if origin not in self.reads:
                    self.reads[origin] = self.read(origin)
                return self.reads[origin]
            self.reads[source] = self.read(source)
        return self.reads[source]

    def fetch(self, carriers: Collection[Output], changing: Collection[Output]) -> None:
        function, end = self.function, []
        if any(output in changing for output in function.outputs):
            last = function.ends()
            end = [add_node(self.graph, "end_of_run", "ControlTrigger", control=last)]
        for index, output in enumerate(function.outputs):
            if output in changing:
                function.outputs[index] = self.read(output, end)
            elif output in carriers:
                function.outputs[index] = self.first_read(output, ())

    def add_gate(self, root: Output, op: str) -> None:
        """Puts a node between a variable that the request assigns and all that may assign it.

        The gate waits for the first read, so that where TensorFlow has a race, as between a loss and a training step,
        the reader gets the old value. If the variable may go on into a branch or loop, the gate is a RefIdentity, which
        shows the planner that the variable is not a constant.
        """
        control = [self.reads[root].node] if root in self.reads else []
        gate = add_node(self.graph, f"{root.node.name}/gate", op, [root], control)
        for node, slot in self.users[root]:
            if node.inputs[slot] == root:
                node.inputs[slot] = Output(gate, 0)


def _ref_sources(node: Node) -> list[Output]:
    return [source for slot, source in enumerate(node.inputs) if _is_ref_input(node, slot)]


def _origins(output: Output) -> list[Output]:
    return _ref_sources(output.node)
