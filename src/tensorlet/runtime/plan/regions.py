"""A region: the numeric operations that can be compiled together, traced for one pattern of input shapes."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.compiler.ir.extents import Extent, Sym, Symbols, same
from tensorlet.compiler.ir.planning_values import objects
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.tracer import Declined, Tracer, compilable, parts_of
from tensorlet.compiler.ir.values import Value
from tensorlet.core.arrays import Composite, NotKnown
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.operations import Operation

if TYPE_CHECKING:
    from tensorlet.compiler.running.program import Program
    from tensorlet.runtime.xla.backend import XlaExecutable

FAULT = "it fails on these inputs"
_MAX_PARTS = 10
ARRAYS = (np.ndarray, Resident)
Position = tuple[int, int]
"""An input array's number, and one of its axes or, counted from -1 down, one of its elements."""


def arrays_of(value: Any) -> list[np.ndarray] | None:
    """The arrays that a value would enter compiled code as, or None if it cannot."""
    parts = parts_of(value)
    fits = len(parts) <= _MAX_PARTS and all(isinstance(x, ARRAYS) and compilable(x.dtype) for x in parts)
    return parts if fits else None


def flat(values: Sequence[Any]) -> list[np.ndarray]:
    return [array for value in values for array in arrays_of(value) or ()]


def form_of(value: Any) -> Any:
    """Everything about a value but its arrays' extents and elements."""
    arrays = arrays_of(value)
    if arrays is None:
        return None
    return (value.form() if isinstance(value, Composite) else None, *((x.ndim, x.dtype) for x in arrays))


def number_at(arrays: Sequence[np.ndarray], position: Position) -> Any:
    array, index = arrays[position[0]], position[1]
    if index >= 0:
        return array.shape[index]
    item = array.flat[~index]
    return int(item) if array.dtype.kind in "iu" else item.tobytes().hex()


@dataclass
class Region:
    forms: Any = None
    expected: dict[Position, Any] = field(default_factory=dict)
    """What the inputs must have at each position: a given number, or the value of a symbol."""
    symbols: Symbols = field(default_factory=Symbols)
    operations: list[Operation] = field(default_factory=list)
    declined: dict[Operation, str] = field(default_factory=dict)
    results: list[tuple[int | Variable, Any, list[Any]]] = field(default_factory=list)
    """For each slot or variable to set: a model of its value, and for each part an array or where to find one."""
    program: Program | None = None
    on_xla: XlaExecutable | None = None
    """In place of a program."""

    def match(self, forms: Any, arrays: Sequence[np.ndarray]) -> list[int] | None:
        """The symbols' values, if the region is right for these inputs."""
        if forms != self.forms:
            return None
        found: dict[str, int] = {}
        for position, wanted in self.expected.items():
            number = number_at(arrays, position)
            if isinstance(wanted, Sym):
                if not _may_vary(number) or found.setdefault(wanted.text, number) != number:
                    return None
            elif number != wanted:
                return None
        values = list(found.values())
        return values if self.symbols.hold(values) else None


class CompilerWarning(RuntimeWarning):
    """A fault in the compiler, or a system that will not load its code."""


def left_to_numpy(region: Region, error: Exception) -> Region:
    """What stands in for a region that failed to compile: an answer from NumPy is better than none."""
    cancellation.poll()
    if not isinstance(error, errors.ResourceExhaustedError):  # a limit that packed weights pass is no fault
        warnings.warn(f"Tensorlet could not compile a region, and runs it on NumPy: {error!r}", CompilerWarning, 1)
    declined = dict.fromkeys(region.operations, f"{FAULT}: {error}")
    return Region(region.forms, region.expected, region.symbols, declined=declined)


def _may_vary(number: Any) -> bool:
    """0 and 1 change what broadcasts and what is empty, so they are never symbols."""
    return isinstance(number, int) and 2 <= number < 1 << 31


class RegionTracer:
    """Traces whichever candidates it can. `given` maps slots and variables to the values that they hold now."""

    def __init__(
        self,
        given: Mapping[Any, Any],
        varying: Collection[Position],
        constants: Mapping[int, Any],
        tracer: Tracer,
    ) -> None:
        self.tracer, self.varying, self.values = tracer, varying, dict(constants)
        self.tracer.pin = self._pin
        self.region = Region(tuple(map(form_of, given.values())), symbols=self.tracer.symbols)
        self.arrays: list[np.ndarray] = []
        self._symbols: dict[int, Sym] = {}
        for owner, value in given.items():
            arrays = arrays_of(value)
            if arrays is not None:
                parts = [self._input(array) for array in arrays]
                if not all(tracer.accepts(array.dtype) for array in arrays):
                    continue
                traced = value.with_parts(parts) if isinstance(value, Composite) else parts[0]
                (self.tracer.variables if isinstance(owner, Variable) else self.values)[owner] = traced
        self._before: dict[Any, Value] = {v: x.value for v, x in self.tracer.variables.items() if isinstance(x, Traced)}

    def _expect(self, position: Position) -> Extent:
        """Numbers that are equal now share a symbol, since they usually have to be equal."""
        number = number_at(self.arrays, position)
        if position in self.varying and _may_vary(number):
            if number not in self._symbols:
                self._symbols[number] = self.tracer.symbols.new(number)
            number = self._symbols[number]
        return self.region.expected.setdefault(position, number)

    def _input(self, array: np.ndarray) -> Any:
        self.arrays.append(array)
        shape = [self._expect((len(self.arrays) - 1, axis)) for axis in range(array.ndim)]
        return self.tracer.input(shape, array.dtype)

    def _pin(self, value: Value) -> np.ndarray:
        number = value.params["index"]
        array = self.arrays[number] = np.array(self.arrays[number])  # the caller's may change meanwhile
        items = [self._expect((number, ~index)) for index in range(array.size)]
        return objects(items, array.shape) if array.dtype.kind in "iu" else array

    def trace(self, candidates: Sequence[Operation], needs: Mapping[Operation, Collection[Operation]]) -> None:
        """`needs` gives the candidates that must run before each."""
        done: set[Operation] = set()
        for operation in candidates:
            if self.tracer.is_full:
                break
            if not all(other in done for other in needs[operation]):
                continue
            try:
                if not all(slot in self.values for slot in operation.inputs):
                    raise Declined("an input cannot enter compiled code")
                results = self.tracer.run(operation, operation.name, [self.values[slot] for slot in operation.inputs])
            except NotKnown as reason:
                if self.tracer.is_full and done:  # it may fit in the next region
                    break
                if isinstance(reason, Declined) or not needs[operation]:  # otherwise the next region will know more
                    self.region.declined[operation] = str(reason)
            except errors.OpError as error:
                cancellation.poll()  # a timeout says nothing about the op
                self.region.declined[operation] = f"{FAULT}: {error.message}"
            else:
                self.values.update(zip(operation.outputs, results))
                self.region.operations.append(operation)
                done.add(operation)

    def export(self, slots: Collection[int]) -> None:
        """Makes these slots, and the variables that were written, the region's results."""
        tracer = self.tracer
        outputs: dict[Value, int] = {}

        def source(part: Any) -> Any:
            if not isinstance(part, Traced):
                return part
            if part.value.primitive == "input":
                return slice(part.value.params["index"], None)
            return outputs.setdefault(part.value, len(outputs))

        wanted: list[tuple[int | Variable, Any]] = [(slot, self.values[slot]) for slot in slots]
        for owner, value in wanted + [(variable, tracer.variables[variable]) for variable in tracer.written]:
            model = value if isinstance(value, Composite) else None
            self.region.results.append((owner, model, [source(part) for part in parts_of(value)]))
        tracer.top.results = list(outputs)
        handed_on = {part.start for _, _, parts in self.region.results for part in parts if isinstance(part, slice)}
        for owner, model, (number, *_) in (result for result in self.region.results if result[0] in self._before):
            old = self._before[owner]
            fits = model is None and type(number) is int and same(tracer.top.results[number].shape, old.shape)
            if fits and tracer.top.results[number].dtype == old.dtype and old.params["index"] not in handed_on:
                tracer.updates[number] = old.params["index"]
