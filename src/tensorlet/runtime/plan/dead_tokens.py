"""Runs version 1 control flow as TensorFlow does, with frames and dead tokens, where it cannot be raised."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core.arrays import invalid
from tensorlet.graph.form import Function, Node
from tensorlet.graph.v1.raising import CONTROL_FLOW
from tensorlet.graph.v1.references import read_references

Kernel = Callable[[list[Any]], list[Any]]

DEAD = object()
"""What the untaken side of a Switch gives. A node with a dead input does not run, and its outputs are dead."""
_CONTROL = -1


@dataclass(eq=False, slots=True)
class _Station:
    """A node, with where its tokens go."""

    node: Node
    kernel: Kernel | None
    expected: int
    """How many tokens reach the node in one iteration."""
    edges: list[tuple[int, _Station, int]] = field(default_factory=list)
    """From which port, to which station, at which input; `_CONTROL` at both ends for a control edge."""
    fetches: list[tuple[int, int]] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class _Arrivals:
    """What has reached one node in one iteration."""

    values: list[Any]
    missing: int
    missing_control: int
    dead: bool = False
    chosen: int | None = None
    """The first live input of a Merge."""
    fired: bool = False


@dataclass(eq=False, slots=True)
class _Frame:
    """One run of a loop, or the outermost graph."""

    name: str
    parent: _Frame | None
    parent_iteration: int
    busy: int
    """Counts the Enters yet to come, the queued stations and the open frames within. At zero the loop has ended."""
    iterations: int = 1
    waiting: dict[tuple[_Station, int], _Arrivals] = field(default_factory=dict)
    children: dict[tuple[str, int], _Frame] = field(default_factory=dict)
    invariants: list[tuple[_Station, list[Any] | None]] = field(default_factory=list)
    exited: dict[_Station, bool] = field(default_factory=dict)
    """Whether each Exit has been live."""
    postponed: list[tuple[_Station, int, list[Any]]] = field(default_factory=list)


class DeadTokenRunner:
    """Takes a private, pruned function. `prepare` gives the kernel of an ordinary node."""

    def __init__(self, function: Function, prepare: Callable[[Node], Kernel]) -> None:
        self.names = [output.name for output in function.outputs]
        read_references(function)
        fed = {source.node for source in function.inputs}
        stations = {}
        for node in function.graph.nodes.values():
            special = node in fed or node.op in CONTROL_FLOW or node.op == "ControlTrigger"
            in_loop = node.op == "Merge" and any(source.node.op == "NextIteration" for source in node.inputs)
            expected = len(node.control) + (1 if in_loop else len(node.inputs))
            stations[node] = _Station(node, None if special else prepare(node), expected)
        for node, station in stations.items():
            for slot, source in enumerate(node.inputs):
                stations[source.node].edges.append((source.port, station, slot))
            for earlier in node.control:
                stations[earlier].edges.append((_CONTROL, station, _CONTROL))
        for index, output in enumerate(function.outputs):
            stations[output.node].fetches.append((output.port, index))
        self.inputs = [stations[source.node] for source in function.inputs]
        self.sources = [station for node, station in stations.items() if not station.expected and node not in fed]
        self.enters = Counter(node.attrs["frame_name"] for node in stations if node.op == "Enter")
        self.targets = [stations[node] for node in function.targets]

    def run(self, values: Sequence[Any]) -> list[Any]:
        state = _TokenRun(self)
        for station, value in zip(self.inputs, values, strict=True):
            state.send(station, state.root, 0, [value])
        for station in self.sources:
            state.enqueue(station, state.root, 0, _Arrivals([], 0, 0))
        state.finish()
        for name, result in zip(self.names, state.results):
            if result is DEAD:
                raise invalid(f"The tensor {name!r} has no value: it is in a branch that was not taken, or in a loop.")
        for station in self.targets:
            if station not in state.reached:
                raise invalid(f"The node {station.node.name!r} cannot be run on its own: it is in a loop.")
        return state.results


class _TokenRun:
    """The state of one call. A list of outputs is None if the node that gives it is dead."""

    def __init__(self, runner: DeadTokenRunner) -> None:
        self.enters = runner.enters
        self.root = _Frame("", None, 0, 1)
        self.results: list[Any] = [DEAD] * len(runner.names)
        self.reached: set[_Station] = set()
        self.ready: deque[tuple[_Station, _Frame, int, _Arrivals]] = deque()
        self.looping: list[_Frame] = []
        """Frames with a next iteration to start. It waits until nothing else can run, so no counter races ahead."""

    def finish(self) -> None:
        while self.ready or self.looping:
            if self.ready:
                station, frame, iteration, tokens = self.ready.popleft()
                self.route(station, frame, iteration, self.compute(station, tokens))
            else:
                cancellation.poll()
                frame = self.looping.pop()
                self.advance(frame)
            self.release(frame)

    def compute(self, station: _Station, tokens: _Arrivals) -> list[Any] | None:
        node, values = station.node, tokens.values
        if node.op == "Merge":
            return None if tokens.chosen is None else [values[tokens.chosen], np.array(tokens.chosen, np.int32)]
        if tokens.dead and node.op != "ControlTrigger":
            return None
        if station.kernel is not None:
            return station.kernel(values)
        if node.op in ("Switch", "_SwitchN"):
            if np.ndim(values[1]) != 0:
                shape = list(np.shape(values[1]))
                raise invalid(f"{node.op} node {node.name!r}: the second input must be a scalar, got shape {shape}")
            outputs, port = [DEAD] * len(node.dtypes), int(values[1])
            outputs[port if 0 <= port < len(outputs) else -1] = values[0]
            return outputs
        return values

    def route(self, station: _Station, frame: _Frame, iteration: int, outputs: list[Any] | None) -> None:
        op = station.node.op
        if op == "Enter":
            self.enter(station, frame, iteration, outputs)
        elif op not in ("Exit", "NextIteration"):
            self.send(station, frame, iteration, outputs)
        elif frame.parent is None:
            raise invalid(f"{op} node {station.node.name!r} is not in a loop")
        elif op == "Exit":
            if outputs is not None and not frame.exited.get(station):
                frame.exited[station] = True
                self.send(station, frame.parent, frame.parent_iteration, outputs)
            frame.exited.setdefault(station, False)
        elif outputs is not None:
            if not frame.postponed:
                frame.busy += 1
                self.looping.append(frame)
            frame.postponed.append((station, iteration + 1, outputs))

    def enter(self, station: _Station, frame: _Frame, iteration: int, outputs: list[Any] | None) -> None:
        name = station.node.attrs["frame_name"]
        child = frame.children.get((name, iteration))
        if child is None:
            child = frame.children[name, iteration] = _Frame(name, frame, iteration, self.enters[name])
            frame.busy += 1
        if station.node.attrs["is_constant"]:
            child.invariants.append((station, outputs))
            for number in range(child.iterations):
                self.send(station, child, number, outputs)
        else:
            self.send(station, child, 0, outputs)
        self.release(child)

    def advance(self, frame: _Frame) -> None:
        postponed, frame.postponed = frame.postponed, []
        for station, iteration, outputs in postponed:
            if iteration == frame.iterations:
                frame.iterations += 1
                for enter, value in frame.invariants:
                    self.send(enter, frame, iteration, value)
            self.send(station, frame, iteration, outputs)

    def release(self, frame: _Frame) -> None:
        """Counts one piece of a frame's work as done. When its loop ends, the Exits that were never live are dead."""
        frame.busy -= 1
        while not frame.busy and frame.parent is not None:
            for station, was_live in frame.exited.items():
                if not was_live:
                    self.send(station, frame.parent, frame.parent_iteration, None)
            del frame.parent.children[frame.name, frame.parent_iteration]
            frame = frame.parent
            frame.busy -= 1

    def send(self, station: _Station, frame: _Frame, iteration: int, outputs: list[Any] | None) -> None:
        if frame is self.root:
            self.reached.add(station)
            for port, index in station.fetches:
                self.results[index] = DEAD if outputs is None else outputs[port]
        for port, target, slot in station.edges:
            node, key = target.node, (target, iteration)
            tokens = frame.waiting.get(key)
            if tokens is None:
                tokens = frame.waiting[key] = _Arrivals([DEAD] * len(node.inputs), target.expected, len(node.control))
            tokens.missing -= 1
            if slot == _CONTROL:
                tokens.missing_control -= 1
                tokens.dead |= outputs is None
            elif outputs is None or outputs[port] is DEAD:
                tokens.dead = True
            else:
                tokens.values[slot] = outputs[port]
                tokens.chosen = slot if tokens.chosen is None else tokens.chosen
            if not tokens.missing:
                del frame.waiting[key]
            early = node.op == "Merge" and tokens.chosen is not None and not tokens.missing_control
            if (early or not tokens.missing) and not tokens.fired:
                self.enqueue(target, frame, iteration, tokens)

    def enqueue(self, station: _Station, frame: _Frame, iteration: int, tokens: _Arrivals) -> None:
        tokens.fired = True
        frame.busy += 1
        self.ready.append((station, frame, iteration, tokens))
