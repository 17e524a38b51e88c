"""A region: the numeric instructions that can be compiled together, traced for one pattern of input shapes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.compiler.ir.extents import Sym, Symbols
from tensorlet.compiler.ir.tracer import Tracer, compilable, is_text, parts_of
from tensorlet.core.arrays import Composite
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable
from tensorlet.monitoring import reports
from tensorlet.runtime.plan.instructions import Instruction, Turns, run

FAULT = "it fails on these inputs"
_MAX_PARTS = 10
ARRAYS = (np.ndarray, Resident)
Position = tuple[int, int]
"""An input array's number, and one of its axes or, counted from -1 down, one of its elements."""


def arrays_of(value: Any) -> list[np.ndarray] | None:
    """The arrays that a value would enter compiled code as, or None if it cannot."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return [value]
    parts = parts_of(value)
    fits = len(parts) <= _MAX_PARTS and all(
        isinstance(x, ARRAYS) and (compilable(x.dtype) or is_text(x)) for x in parts
    )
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


def may_vary(number: Any) -> bool:
    """0 changes what is empty, so it is never a symbol."""
    return isinstance(number, int) and 1 <= number < 1 << 31


class CompilerWarning(RuntimeWarning):
    """A fault in the compiler, or a system that will not load its code."""


@dataclass(eq=False)
class Region:
    forms: Any = None
    expected: dict[Position, Any] = field(default_factory=dict)
    """What the inputs must have at each position: a given number, or the value of a symbol."""
    symbols: Symbols = field(default_factory=Symbols)
    instructions: list[Instruction] = field(default_factory=list)
    declined: dict[Instruction, str] = field(default_factory=dict)
    results: list[tuple[int | Variable, Any, list[Any]]] = field(default_factory=list)
    """For each slot or variable to set: a model of its value, and for each part an array or where to find one."""
    program: Any = None
    """What the back end made of it. None if there is nothing to compute."""
    machine: Any = None
    watch: Any = None
    """What looks out for symbols that hardly vary."""

    # Its stage sets the rest.
    following: Any = None
    turns: Turns = field(default_factory=list)
    spent: Sequence[int] = ()
    """The input slots that nothing needs after it."""
    locks: Sequence[Any] = ()
    """Those of the variables that it assigns."""
    is_plain: bool = False
    """Whether each input is one array."""
    updates: Sequence[tuple[int, Variable]] = ()
    """The variables that may be updated in their own memory, with their positions among the inputs."""

    def match(self, forms: Any, arrays: Sequence[np.ndarray]) -> list[int] | None:
        """The symbols' values, if the region is right for these inputs."""
        if forms != self.forms:
            return None
        found: dict[str, int] = {}
        for position, wanted in self.expected.items():
            number = number_at(arrays, position)
            if isinstance(wanted, Sym):
                if not may_vary(number) or found.setdefault(wanted.text, number) != number:
                    return None
            elif number != wanted:
                return None
        values = list(found.values())
        return values if self.symbols.hold(values) else None

    def varies_only_at(self, positions: Collection[Position]) -> bool:
        return all(position in positions for position, n in self.expected.items() if isinstance(n, Sym))

    def compiled(self, tracer: Tracer, build: Callable[[], Any], reported: Any = MemoryError) -> Region:
        """Gives it a program. If that fails, an answer from NumPy is better than none, but for `reported` errors."""
        try:
            if tracer.top.results or tracer.top.effects:
                with reports.compiling("region"):
                    self.program = build()
            return self
        except reported:
            raise
        except Exception as error:
            cancellation.poll()
            if not isinstance(error, errors.ResourceExhaustedError):  # a limit that packed weights pass is no fault
                message = f"Tensorlet could not compile a region, and runs it on NumPy: {error!r}"
                warnings.warn(message, CompilerWarning, 1)
            declined = dict.fromkeys(self.instructions, f"{FAULT}: {error}")
            return Region(self.forms, self.expected, self.symbols, declined=declined)

    def deliver(self, slots: list[Any], inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        """Stores the results. With none, NumPy redoes the region, which has had no effect so far.

        That raises the error behind a failed check, or does what the compiled code could not.
        """
        if outputs is None:
            with np.errstate(all="ignore"):
                return run(self.turns, slots)
        for owner, model, sources in self.results:
            if model is None and type(owner) is type(sources[0]) is int:
                slots[owner] = outputs[sources[0]]
                continue
            parts = [outputs[s] if type(s) is int else inputs[s.start] if type(s) is slice else s for s in sources]
            value = parts[0] if model is None else model.with_parts(parts)
            if not isinstance(owner, Variable):
                slots[owner] = value
            elif type(sources[0]) is int or type(value) is Resident:
                owner.write(value)
            else:
                NUMPY.write(owner, value)
        for slot in self.spent:
            slots[slot] = None
