"""The While node for a loop: which values go round it, and its two graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.autograph import values
from tensorlet.objects.autograph.frames import UNDEFINED, Activation, Construct, Jumps, Path, Staged
from tensorlet.objects.graphs.symbolic import located
from tensorlet.objects.tracing.control_flow import emit_loop, invariant_shapes, packed
from tensorlet.objects.tracing.func_graph import FuncGraph, fact_of


class LoopOptions(NamedTuple):
    parallel_iterations: Any = None
    swap_memory: Any = None
    maximum_iterations: Any = None
    shape_invariants: Any = ()


class ShapeChanged(Exception):
    """An iteration changed the shape of a variable that may be widened. It now is, for the next attempt."""


def require_an_iteration(starts: Any, names: Sequence[Path]) -> None:
    if not as_tensor(starts)._static_value():
        listed = ", ".join(map(str, names))
        ops.Assert(starts, [located(f"the loop must iterate at least once to initialize {listed}")])


class _Carried:
    """A structure that goes round a loop. Leaves that cannot be tensors have to stay the same."""

    def __init__(self, label: str, initial: Any, invariants: dict[int, Any] | None = None) -> None:
        self._label, self._structure = label, initial
        self._leaves = nest.flatten(initial)
        self._places = [n for n, leaf in enumerate(self._leaves) if values.can_be_traced(leaf)]
        self._initial = self._after = [values.traced(self._leaves[n]) for n in self._places]
        given = _shapes_by_leaf(initial, (invariants or {}).get(id(initial)))
        shapes = [
            given[n] if given[n] is not None else (invariants or {}).get(id(self._leaves[n])) for n in self._places
        ]
        self.tensors: list[Tensor] = nest.flatten(self._initial, True)
        try:
            self.shapes = [shape for pair in zip(self._initial, shapes) for shape in invariant_shapes(*pair)]
        except ValueError as error:
            raise ValueError(located(f"{label}: {error}")) from None

    def allow(self, value: Any) -> None:
        """Widens the shapes to cover those of another value."""
        others = nest.flatten([leaf for leaf in nest.flatten(value) if values.is_traced(leaf)], True)
        if len(others) == len(self.shapes):
            self.shapes = [shape.most_specific_compatible_shape(x.shape) for shape, x in zip(self.shapes, others)]

    def _with(self, traced: Sequence[Any]) -> Any:
        found = dict(zip(self._places, traced))
        return nest.pack_sequence_as(self._structure, [found.get(n, leaf) for n, leaf in enumerate(self._leaves)])

    def inside(self, graph: FuncGraph) -> Any:
        """Gives a graph inputs for it."""
        facts = [replace(fact_of(x), shape=shape) for x, shape in zip(self.tensors, self.shapes)]
        graph.inputs += (inputs := [graph.placeholder(x.dtype, fact) for x, fact in zip(self.tensors, facts)])
        return self._with(packed([self._initial], inputs))

    def give(self, body: FuncGraph, value: Any, may_widen: bool = False) -> None:
        """Makes a value the one for the next iteration."""
        label = self._label
        if value is None and self._structure is not None:
            raise ValueError(located(f"{label} is None at the end of the iteration."))
        complaint = f"{label} does not have the same nested structure after one iteration"
        values.require_same_structure(self._structure, value, complaint)
        before, self._after = dict(zip(self._places, self._initial)), []
        for n, leaf in enumerate(nest.flatten(value)):
            old = before.get(n, self._leaves[n])
            if n in before and values.can_be_traced(leaf):
                with body.tracing():
                    self._after.append(leaf := values.traced(leaf, old))
                if values.are_alike(old, leaf):
                    continue
            if leaf is not old:
                first, second = values.describe(old), values.describe(leaf)
                raise TypeError(located(f"{label} has {first} before the loop, but {second} after one iteration."))
        for shape, tensor in zip(self.shapes, nest.flatten(self._after, True)):
            if not tensor.shape.is_subtype_of(shape):
                if may_widen:
                    self.allow(self._after)
                    raise ShapeChanged
                raise ValueError(
                    located(
                        f"{label} has shape {shape} before the loop, but shape {tensor.shape} after one iteration. Use "
                        "tf.autograph.experimental.set_loop_options to set shape invariants."
                    )
                )
            body.outputs.append(body.own(tensor))

    def final(self, outputs: Iterator[Tensor]) -> Any:
        return self._with(packed([self._after, self._initial], [next(outputs) for _ in self.tensors]))


def _shapes_by_leaf(structure: Any, given: Any) -> list[Any]:
    if (items := nest.children(structure)) is None:
        return [given]
    shapes = [None] * len(items) if given is None else nest.children(given)
    if isinstance(given, TensorShape) or shapes is None or len(shapes) != len(items):
        raise ValueError(located(f"the shape invariant {given!r} does not have the structure of its variable."))
    return [shape for pair in zip(items, shapes) for shape in _shapes_by_leaf(*pair)]


class StagedLoop(Staged):
    """Traces the body, and then the condition. `own` is the state of the loop itself, such as a counter.

    What has no value before the loop joins its state after the body has been traced, so that is done only once.
    `attempt` is an earlier one that failed, and whose shapes have been widened since.
    """

    may_widen = False

    def __init__(
        self, frame: Activation, site: Construct, own: Any, options: LoopOptions, attempt: StagedLoop | None
    ) -> None:
        super().__init__(frame, site)
        self._limit: Any = None if options.maximum_iterations is None else as_tensor(options.maximum_iterations)
        invariants = {id(value): shape for value, shape in options.shape_invariants}
        live = site.onward | site.after_break | site.always | site.captured
        used = {path: value for path, value in self.before.items() if path.steps or path.root in live}
        self._carried: dict[Any, _Carried] = {
            "own": _Carried("the loop's own state", [own, self._limit if self._limit is None else self._limit * 0])
        }
        for path, value in used.items():
            if value is not UNDEFINED and value is not None:
                self._carried[path] = _Carried(f"'{path}'", value, invariants)
                if attempt:
                    self._carried[path].shapes = attempt._carried[path].shapes
        self._unset = {path: None if used.get(path, UNDEFINED) is None else UNDEFINED for path in self.before}
        with state.graph.name_scope("while") as self._scope:
            self._body, self._test = FuncGraph("while_body", inline=True), FuncGraph("while_cond", inline=True)
        self._inputs = self._start(self._body)
        self.own = self._inputs["own"][0]
        frame.jumps = Jumps()

    def _start(self, graph: FuncGraph) -> dict[Any, Any]:
        inputs = {key: carried.inside(graph) for key, carried in self._carried.items()}
        self.frame.write({path: inputs.get(path, unset) for path, unset in self._unset.items()})
        self.enter(graph)
        return inputs

    def undefined(self, error: BaseException) -> Path | None:
        """The variable that an error is about, if the body reads it before anything has assigned it."""
        missing = [path for path, value in self.before.items() if value is UNDEFINED and path.root in self.site.onward]
        return next((path for path in missing if isinstance(error, NameError) and f"'{path}'" in str(error)), None)

    def _add_late(self, key: Any, label: str, initial: Any, value: Any) -> None:
        if initial is UNDEFINED:
            with self._body.tracing():
                value = nest.map_structure(lambda x: values.traced(x) if values.can_be_traced(x) else x, value)
            initial = nest.map_structure(values.blank, value)
        self._carried[key] = carried = _Carried(label, initial)
        carried.allow(value)
        carried.inside(self._body)
        carried.give(self._body, value)

    def _end_body(self, own: Any) -> list[Path]:
        """Gives the body its outputs. The result is what only has a value if the loop has an iteration."""
        after, jumps, site, count = self.current(), self.frame.jumps, self.site, self._inputs["own"][1]
        after["own"] = [own, count if count is None else count + 1]  # type: ignore[index]
        self.leave()
        for key, carried in self._carried.items():
            carried.give(self._body, self._inputs[key] if after[key] is UNDEFINED else after[key], self.may_widen)
        late = [path for path in after if path not in self._carried and after[path] is not UNDEFINED]
        late = [path for path in late if path.steps or path.root in site.at_exit | site.after_break | site.always]
        late = [path for path in late if after[path] is not None or self._unset.get(path, UNDEFINED) is not None]
        for path in late:
            self._add_late(path, f"'{path}'", UNDEFINED, after[path])
        self._returns_to_stop = jumps.returning is jumps.breaking and self.jumps.returning is self.jumps.breaking
        for flag in ("breaking",) if self._returns_to_stop else ("breaking", "returning"):
            if getattr(jumps, flag) is not False or getattr(self.jumps, flag) is not False:
                self._add_late(flag, "a jump", getattr(self.jumps, flag), getattr(jumps, flag))
        if jumps.value is not UNDEFINED:
            self._add_late("value", "the return value", self.jumps.value, jumps.value)
        self._unset = dict.fromkeys(after.keys() - {"own"}, UNDEFINED) | self._unset
        return [path for path in late if path.steps or path.root in site.at_exit | site.always]

    def close(self, own: Any, proceeds: Callable[[Any], Any], starts: Callable[[], Any]) -> None:
        """`own` is for the next iteration, `proceeds(own)` the condition, and `starts()` its first value."""
        initialized, test = self._end_body(own), self._test
        inputs = self._start(test)
        (own, count), stopped = inputs["own"], inputs.get("breaking")
        result = values.condition(proceeds(own), "a while loop")
        result = result if count is None else ops.LogicalAnd(count < self._limit, result)
        test.outputs = [test.own(result if stopped is None else ops.LogicalAnd(result, ops.LogicalNot(stopped)))]
        self.leave()
        if initialized:
            require_an_iteration(starts() if count is None else ops.LogicalAnd(starts(), self._limit > 0), initialized)
        tensors = [x for carried in self._carried.values() for x in carried.tensors]
        outputs = iter(emit_loop(test, self._body, tensors, self._scope))
        final = {key: carried.final(outputs) for key, carried in self._carried.items()}
        self.frame.write({path: final.get(path, unset) for path, unset in self._unset.items()})
        breaking = final.get("breaking", False)
        returning = breaking if self._returns_to_stop else final.get("returning", False)
        self.frame.jumps = Jumps(breaking, breaking, returning, final.get("value", self.jumps.value))
        self.frame.staged.pop()
