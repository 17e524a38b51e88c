"""`if`, guards and conditional expressions that a tensor decides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.autograph import values
from tensorlet.objects.autograph.frames import UNDEFINED, Activation, Construct, Jumps, Path, Staged
from tensorlet.objects.graphs.symbolic import Operation, located
from tensorlet.objects.tracing.control_flow import branch_results
from tensorlet.objects.tracing.func_graph import FuncGraph


class _IfNode:
    """An If node in the making. `graphs` are those for true and for false, and so are all pairs here."""

    def __init__(self, condition: Tensor) -> None:
        self.condition = condition
        with state.graph.name_scope("cond") as self._scope:
            self.graphs = [FuncGraph("cond_true", inline=True), FuncGraph("cond_false", inline=True)]
        self._pairs: dict[tuple[int, int], tuple[Any, ...]] = {}
        """By the identities of two leaves: what the graphs give for them, and the leaves themselves."""
        self._chosen: dict[tuple[int, int], Any] = {}

    def add(self, label: str, a: Any, b: Any) -> None:
        """Asks for one of two structures, which `chosen` will give."""
        if a is b:
            return
        for value, side in ((a, "main"), (b, "else")):
            if value is UNDEFINED:
                raise ValueError(located(f"{label} must also be initialized in the {side} branch."))
        complaint = f"{label} must have the same nested structure in the main and else branches"
        if a is not None and b is not None:
            values.require_same_structure(a, b, complaint)
        for x, y in zip(*([[a], [b]] if a is None or b is None else map(nest.flatten, (a, b)))):
            if x is not y and (id(x), id(y)) not in self._pairs and (id(x), id(y)) not in self._chosen:
                self._add_leaves(label, x, y)

    def _add_leaves(self, label: str, x: Any, y: Any) -> None:
        key, given = (id(x), id(y)), [x, y]
        if all(leaf is None or isinstance(leaf, Operation) for leaf in given):
            self._chosen[key] = None
        elif type(x) is type(y) is bool:
            self._chosen[key] = self.condition if x else ops.LogicalNot(self.condition)
        elif x is None or y is None:
            raise ValueError(located(f"{label} is None at the end of the {'main' if x is None else 'else'} branch."))
        else:
            if convertible := all(map(values.can_be_traced, given)):
                for side in (1, 0) if not values.is_traced(x) and (values.is_traced(y) or type(y) is float) else (0, 1):
                    with self.graphs[side].tracing():
                        given[side] = values.traced(given[side], given[1 - side])
            if not convertible or not values.are_alike(*given):
                first, second = map(values.describe, given)
                message = f"{label} has {first} in the main branch, but {second} in the else branch."
                raise TypeError(located(message + " A tensor can only choose between tensors of one type."))
            self._pairs[key] = (*given, x, y)

    def unused(self, side: int, own: Any, other: Any) -> Any:
        """What a side gives where only the other's value will be used. Its own is best, as that keeps the shape."""
        if other is UNDEFINED:
            return other
        if all(isinstance(x, Tensor) for x in (own, other)) and (own.dtype, own.shape) == (other.dtype, other.shape):
            return own
        with self.graphs[side].tracing():
            return nest.map_structure(values.blank, other) if any(map(values.is_traced, nest.flatten(other))) else other

    def emit(self) -> None:
        if self._pairs or any(graph.has_effects() for graph in self.graphs):
            results = [[pair[side] for pair in self._pairs.values()] for side in (0, 1)]
            self._chosen.update(zip(self._pairs, branch_results(self.condition, self.graphs, results, self._scope)))

    def chosen(self, a: Any, b: Any) -> Any:
        if a is b:
            return a
        return nest.map_structure(lambda x, y: x if x is y else self._chosen[id(x), id(y)], a, b)


def choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], construct: str) -> Any:
    choice, results = _IfNode(values.condition(condition, construct)), []
    for graph, function in zip(choice.graphs, (if_true, if_false)):
        with graph.tracing():
            results.append(function())
    choice.add(f"the value of {construct}", *results)
    choice.emit()
    return choice.chosen(*results)


class Branch(Staged):
    """Traces the first block, then the second, and then gives variables the values of the one that runs."""

    first = True

    def __init__(self, frame: Activation, site: Construct, condition: Any, sides: Sequence[int] = (0, 1)) -> None:
        self._choice, self._sides = _IfNode(values.condition(condition, "an if statement")), sides
        super().__init__(frame, site)
        self._ends: dict[int, tuple[dict[Path, Any], Jumps]] = {}
        self.enter(self._choice.graphs[sides[0]])

    def _end(self) -> None:
        self._ends[self._sides[len(self._ends)]] = self.current(), self.frame.jumps
        self.leave()
        self.restore()

    def second(self) -> bool:
        self._end()
        self.enter(self._choice.graphs[self._sides[1]])
        return True

    def _needs(self, path: Path, jumps: Jumps) -> bool:
        """Whether the code that a side leads to may read it."""
        if path.steps or path.root in self.site.always:
            return True
        return (
            (jumps.skipping is not True and path.root in self.site.onward)
            or (jumps.skipping is not jumps.breaking and path.root in self.site.after_continue)
            or (jumps.breaking is not jumps.returning and path.root in self.site.after_break)
        )

    def _add(self, label: str, pair: list[Any], needed: Sequence[bool]) -> list[Any]:
        for side in (0, 1):
            if not needed[side] and pair[0] is not pair[1]:
                pair[side] = self._choice.unused(side, pair[side], pair[1 - side])
        self._choice.add(label, *pair)
        return pair

    def _pair(self, path: Path) -> list[Any]:
        ends = [self._ends[0], self._ends[1]]
        pair = [found.get(path, UNDEFINED) for found, _ in ends]
        needed = [self._needs(path, jumps) for _, jumps in ends]
        captured = [path.root in self.site.captured and jumps.returning is not True for _, jumps in ends]
        wanted = [need or (kept and x is not UNDEFINED) for need, kept, x in zip(needed, captured, pair)]
        if any(needed):
            return self._add(f"'{path}'", pair, wanted)
        if any(captured):
            try:
                return self._add(f"'{path}'", pair, captured)
            except (TypeError, ValueError):
                pass
        return pair if pair[0] is pair[1] else [UNDEFINED, UNDEFINED]

    def close(self) -> None:
        self._end()
        (a, jumps_a), (b, jumps_b), choice = self._ends[0], self._ends[1], self._choice
        pairs = {path: self._pair(path) for path in a | b}
        jumps = [self._add("a jump", [*pair], (True, True)) for pair in zip(jumps_a[:3], jumps_b[:3])]
        returns = [jumps_a.returning is not False, jumps_b.returning is not False]
        jumps.append(self._add("the return value", [jumps_a.value, jumps_b.value], returns))
        choice.emit()
        self.frame.write({path: choice.chosen(*pair) for path, pair in pairs.items()})
        self.frame.jumps = Jumps(*(choice.chosen(*pair) for pair in jumps))
        self.frame.staged.pop()


class Unless(Branch):
    """A guard: its one block runs where `jumped` is false, and there no jump is pending."""

    def __init__(self, frame: Activation, site: Construct, jumped: Tensor) -> None:
        super().__init__(frame, site, jumped, (1, 0))
        frame.jumps = Jumps()

    def second(self) -> bool:
        super().second()
        known = {flag: True for flag, x in self.jumps._asdict().items() if x is self._choice.condition}
        self.frame.jumps = self.jumps._replace(**known)
        return False


class Decided:
    """Takes the place of a `Branch` where Python decides."""

    def __init__(self, first: bool) -> None:
        self.first = first

    def second(self) -> bool:
        return not self.first

    def close(self) -> None:
        pass


_TAKEN, _NOT_TAKEN = Decided(True), Decided(False)


def branch(frame: Activation, site: Construct, test: Any) -> Branch | Decided:
    return Branch(frame, site, test) if values.is_symbolic(test) else _TAKEN if test else _NOT_TAKEN


def guard(frame: Activation, site: Construct, jumped: Any) -> Branch | Decided:
    return _TAKEN if jumped is False else _NOT_TAKEN if jumped is True else Unless(frame, site, jumped)
