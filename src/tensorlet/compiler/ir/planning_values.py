"""Works out the operands that must be known when planning: shapes, axes and the arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Sym, is_static
from tensorlet.compiler.ir.values import MOVES, Value
from tensorlet.core.arrays import NotKnown
from tensorlet.core.numpy_arrays import COMBINE, NUMPY, STRUCTURAL
from tensorlet.core.sizes import is_measured, larger, smaller

SMALL = 256
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg, "abs": abs,
    "floordiv": lambda a, b: a // b if b else 0, "mod": lambda a, b: a % b if b else 0, "max": max, "min": min,
    "eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge,
    "where": lambda condition, yes, no: yes if condition else no,
}  # fmt: skip
_ON_INPUTS = frozenset({*MOVES, "concat", "pad", "cast", "add", "sub", "mul", "neg"})
"""What may lie between an input and its use. Anything else is computed, and its result is known to the next region."""
_ON_MEASURED: dict[str, Callable[..., Any]] = {name: _ON_SYMBOLS[name] for name in ("add", "sub", "mul", "neg")}
_ON_MEASURED |= {"min": smaller, "max": larger}
"""Any other would have to assume something of a measured extent, so the program computes it."""
NEEDS_A_VALUE = "it needs the value of an operand when planning"


def work_out(root: Value, pin: Callable[[Value], np.ndarray] | None) -> np.ndarray:
    """The value of `root`, as an object array if it holds symbols. `pin` gives an input's value, and guards it."""

    def needs(value: Value) -> tuple[Value, ...]:
        small = is_static(*value.shape) and value.size <= SMALL
        if (
            value.primitive in ("carried", "result", "fft", "philox")
            or value.dtype.hasobject
            or not (small or value.primitive == "const")
        ):
            raise NotKnown(NEEDS_A_VALUE)
        return value.operands

    order = post_order([root], needs)
    from_inputs: set[Value] = set()
    for value in order:
        if value.primitive == "input" or any(operand in from_inputs for operand in value.operands):
            from_inputs.add(value)
            whole = value.dtype.kind in "iu" or value is root
            if pin is None or not whole or not (value.primitive == "input" or value.primitive in _ON_INPUTS):
                raise NotKnown(NEEDS_A_VALUE)
    known: dict[Value, np.ndarray] = {}
    for value in order:
        if value.primitive == "input":
            assert pin is not None
            array = pin(value)
        else:
            array = _apply(value, [known[operand] for operand in value.operands])
        symbolic = array.dtype == object and any(isinstance(item, Sym) for item in array.flat)
        known[value] = array if symbolic else array.astype(value.dtype, copy=False)
    return known[root]


def objects(items: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.empty(shape, object)
    for position, item in enumerate(items):
        array.flat[position] = item
    return array


def _apply(value: Value, operands: list[np.ndarray]) -> np.ndarray:
    name, params = value.primitive, value.params
    if name == "const":
        return params["array"]
    if name == "extents":
        return objects(params["values"], value.shape)
    if not any(operand.dtype == object for operand in operands):
        return NUMPY.apply(name, operands, value.shape, value.dtype, **params)
    if name == "cast" and value.dtype.kind == "i" and value.dtype.itemsize >= 4:
        return operands[0]
    if name == "gather" and operands[1].dtype != object:
        return np.asarray(STRUCTURAL[name](value.shape, object, *operands, **params), object)
    boxed = [operand.astype(object) for operand in operands]
    measured = any(is_measured(*operand.flat) for operand in boxed)
    if name in (functions := _ON_MEASURED if measured else _ON_SYMBOLS):
        return objects(map(functions[name], *(operand.flat for operand in boxed)), value.shape)
    if name in ("reshape", "transpose", "slice", "broadcast", "concat", "pad"):
        return STRUCTURAL[name](value.shape, np.dtype(object), *boxed, **params)
    if name == "reduce" and (not measured or params["kind"] in ("sum", "prod")):
        return objects(COMBINE[params["kind"]].reduce(boxed[0], params["axes"], keepdims=True).flat, value.shape)
    raise NotKnown(NEEDS_A_VALUE)
