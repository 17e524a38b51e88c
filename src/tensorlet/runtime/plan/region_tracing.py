"""Makes a region, by running kernels on a tracer instead of on NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.compiler.ir.extents import Extent, same
from tensorlet.compiler.ir.planning_values import objects
from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.tracer import Declined, Local, Tracer, parts_of
from tensorlet.compiler.ir.values import Value
from tensorlet.core.arrays import Composite, NotKnown
from tensorlet.core.dtypes import DType, variant
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.regions import FAULT, Position, Region, arrays_of, form_of, number_at
from tensorlet.runtime.plan.shapes.opening import SymbolChoice


def declare(tracer: Tracer, region: Region, given: Mapping[Any, Any], choice: SymbolChoice) -> dict[int, Any]:
    """Makes inputs of what slots and variables hold now, and gives the slots'. The region learns what it expects."""
    arrays: list[np.ndarray] = []
    values: dict[int, Any] = {}

    def expect(position: Position) -> Extent:
        return region.expected.setdefault(position, choice(tracer.symbols, position, number_at(arrays, position)))

    def new_input(array: np.ndarray) -> Any:
        arrays.append(array)
        return tracer.input([expect((len(arrays) - 1, axis)) for axis in range(array.ndim)], array.dtype)

    def pin(value: Value) -> np.ndarray:
        number = value.params["index"]
        array = arrays[number] = np.array(arrays[number])  # the caller's may change meanwhile
        items = [expect((number, ~index)) for index in range(array.size)]
        return objects(items, array.shape) if array.dtype.kind in "iu" else array

    tracer.pin = None if tracer.is_whole else pin
    region.forms, region.symbols = tuple(map(form_of, given.values())), tracer.symbols
    for owner, value in given.items():
        if (own := arrays_of(value)) is not None:
            parts = [*map(new_input, own)]
            if all(tracer.accepts(array.dtype) for array in own):
                traced = value.with_parts(parts) if isinstance(value, Composite) else parts[0]
                (tracer.variables if isinstance(owner, Variable) else values)[owner] = traced
    return values


def record(tracer: Tracer, region: Region, values: dict[int, Any], candidates: Mapping[Instruction, set[Any]]) -> None:
    """Traces whichever candidates it can. Each comes with those that must run before it."""
    done: set[Instruction] = set()
    for instruction, needs in candidates.items():
        if tracer.is_full:
            break
        if not needs <= done:
            continue
        try:
            if not all(slot in values for slot in instruction.inputs):
                raise Declined("an input cannot enter compiled code")
            results = tracer.run(instruction, instruction.name, [values[slot] for slot in instruction.inputs])
        except NotKnown as reason:
            if tracer.is_full and done:  # it may fit in the next region
                break
            if isinstance(reason, Declined) or not needs or tracer.is_whole:  # or the next region will know more
                region.declined[instruction] = str(reason)
        except errors.OpError as error:
            cancellation.poll()  # a timeout says nothing about the op
            region.declined[instruction] = f"{FAULT}: {error.message}"
        else:
            values.update(zip(instruction.outputs, results))
            region.instructions.append(instruction)
            done.add(instruction)


def has_packed_results(tracer: Tracer, slots: Mapping[int, Any], types: Sequence[DType]) -> bool:
    """Whether a variant or a handle that would leave the region might be in the form that only compiled code knows."""
    variants = [value for slot, value in slots.items() if types[slot] is variant]
    variants += [tracer.variables[each] for each in tracer.written if each.dtype is variant]
    if any(isinstance(part, Local) for value in slots.values() for part in parts_of(value)):
        return True
    return any(getattr(part, "dtype", None) == np.dtype(object) for value in variants for part in parts_of(value))


def export(tracer: Tracer, region: Region, slots: Mapping[int, Any], before: Mapping[Any, Any]) -> None:
    """Makes these slots, and the variables that were written, the region's results. `before` has their old values."""
    outputs: dict[Value, int] = {}

    def source(part: Any) -> Any:
        if not isinstance(part, Traced):
            return part
        if part.value.primitive == "input":
            return slice(part.value.params["index"], None)
        return outputs.setdefault(part.value, len(outputs))

    wanted: list[tuple[Any, Any]] = [*slots.items(), *((v, tracer.variables[v]) for v in tracer.written)]
    for owner, value in wanted:
        model = value if isinstance(value, Composite) else None
        region.results.append((owner, model, [source(part) for part in parts_of(value)]))
    tracer.top.results = list(outputs)
    handed_on = {part.start for _, _, parts in region.results for part in parts if isinstance(part, slice)}
    for owner, model, parts in region.results:
        if isinstance(held := before.get(owner), Traced) and model is None and type(number := parts[0]) is int:
            old, new = held.value, tracer.top.results[number]
            if same(new.shape, old.shape) and new.dtype == old.dtype and old.params["index"] not in handed_on:
                tracer.updates[number] = old.params["index"]
