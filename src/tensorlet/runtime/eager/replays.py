"""Traces an op's kernel for one set of shapes, to learn what it costs on NumPy and to repeat just its NumPy calls.

On small arrays, most of a kernel's time goes on checking shapes and on tables that depend only on them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from tensorlet.compiler.ir.tracer import Tracer, compilable
from tensorlet.compiler.ir.values import MOVES, POINTWISE, Value, in_order
from tensorlet.core import kernels
from tensorlet.core.arrays import LONG_SUM, Shape, is_float, summing_type
from tensorlet.core.numpy_arrays import COMBINE, ELEMENTWISE, NUMPY, STRUCTURAL, slice_index

_STEP_COST = 2000
_EXTRA_STEPS = {"conv": 30, "erf": 25, "erfc": 25, "lgamma": 25, "fft": 8, "windows": 10, "scatter": 6, "pad": 2}
"""What these take on NumPy even for a few elements, in steps."""
_ELEMENT_COSTS = {
    **dict.fromkeys(("erf", "erfc", "lgamma", "argsort"), 40),
    **dict.fromkeys(("asin", "acos", "atan", "atan2", "tan", "sinh", "cosh", "asinh", "acosh", "atanh", "pow"), 8),
    **dict.fromkeys(("expm1", "log1p", "floordiv", "mod", "rem", "scatter"), 5),
    **dict.fromkeys(("exp", "log", "sin", "cos", "tanh", "sigmoid", "gather", "scan", "fft"), 2),
    **dict.fromkeys(("where", "cast", "reduce"), 1),
    **dict.fromkeys((*MOVES, "input", "const", "bitcast", "result", "carried"), 0),
}
"""Roughly the nanoseconds that NumPy takes for each element. Other primitives take a third of one."""
_COMPILING_SHARES = {"fft": 6, "conv": 3, "dot": 2, "loop": 2, "reduce": 0.5, "gather": 0.25, "concat": 0.5, "pad": 0.5}
"""The time to compile each, over that of the simplest program. Others take a thirtieth."""
_VIEWS = ("input", "reshape", "slice", "transpose", "bitcast")
_TURNS = 8
"""What a loop is assumed to take."""


class _AnyTracer(Tracer):
    accepts, is_native = staticmethod(compilable), False

    def generates(self, primitive: str, dtype: np.dtype, params: dict) -> bool:
        return True


def _work(value: Value) -> float:
    """A product counts only by its result, as the library that does it is about as quick as compiled code.

    But it has no integers. And NumPy first copies out each of a convolution's windows, and does a depthwise one in a
    pass for each tap.
    """
    if value.primitive in ("dot", "conv") and value.dtype.kind in "iu":
        left, right = (x.shape for x in value.operands)
        return value.size * (left[-1] if value.primitive == "dot" else math.prod(right[:-1])) / 2
    if value.primitive == "conv":
        (*_, channels), (*window, depth, outputs) = (x.shape for x in value.operands)
        return value.size * math.prod(window) * (1 if depth == 1 else channels / outputs / 2)
    size = value.operands[-1].size if value.primitive in ("reduce", "scatter") else value.size
    return _ELEMENT_COSTS.get(value.primitive, 1 / 3) * size * (_TURNS if value.scope.is_loop else 1)


def _elements(value: Value) -> int:
    """How many it makes, or for a product how many terms it adds. A loop's are not known."""
    if value.scopes or value.primitive in ("input", "const", *MOVES):
        return sys.maxsize if value.scopes else 0
    if value.primitive in ("dot", "conv"):
        return value.size * value.operands[1].size // max(value.shape[-1], 1) // 8
    return max([value.size, *(x.size for x in value.operands)])


def _require(ok: np.ndarray) -> None:
    if not ok:
        raise ValueError("a check failed")


def _padded(shape: Shape, dtype: np.dtype, inside: Any, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
    result = np.empty(shape, dtype)
    result[...] = fill
    result[inside] = x
    return result


def _function(value: Value) -> Callable[..., Any]:
    """What computes the value from its operands, with as little around it as the types allow."""
    name, shape, dtype, params = value.primitive, value.shape, value.dtype, value.params
    given = value.operands[0].dtype
    if name == "check":
        return _require
    if isinstance(function := ELEMENTWISE.get(name), np.ufunc):
        if function.resolve_dtypes((*(x.dtype for x in value.operands), None))[-1] == dtype:
            return function
    elif function is not None:
        return lambda *operands: np.asarray(function(*map(np.asarray, operands)), dtype)
    elif name == "slice":
        return itemgetter(slice_index(shape, **params))
    elif name in ("broadcast", "windows") and value.size:
        source = value.operands[0]
        places = STRUCTURAL[name](shape, np.dtype(np.intp), np.arange(source.size).reshape(source.shape), **params)
        return methodcaller("take", places.copy())
    elif name == "pad":
        inside = slice_index(value.operands[0].shape, params["before"], (1,) * len(shape))
        return partial(_padded, shape, dtype, inside)
    elif name == "concat" and all(x.shape for x in value.operands):
        return lambda *parts: np.concatenate(parts, params["axis"])
    elif name == "dot" and value.operands[0].shape[-1] <= LONG_SUM and dtype.char in "fd":
        return np.matmul
    elif name == "transpose":
        return methodcaller("transpose", params["order"])
    elif name == "gather":
        return lambda x, indices: x.take(indices.astype(np.intp), params["axis"], None, "clip")
    elif name == "where":
        return np.where
    elif name == "reshape":
        return methodcaller("reshape", shape)
    elif name == "cast" and given.kind in "biuf" and dtype.kind in ("f" if is_float(given) else "biuf"):
        return methodcaller("astype", dtype)
    elif name == "reduce" and (params["kind"] in ("min", "max") or dtype.kind in "iu"):
        return partial(COMBINE[params["kind"]].reduce, axis=params["axes"], dtype=dtype)
    elif name == "reduce" and params["kind"] == "sum" and (wide := summing_type(dtype)) != dtype:
        return lambda x: np.add.reduce(x, params["axes"], wide).astype(dtype)
    elif name in STRUCTURAL and all(x.shape for x in value.operands):
        structural = partial(STRUCTURAL[name], shape, dtype, **params)
        return lambda *operands: np.asarray(structural(*operands), dtype)
    return lambda *operands: NUMPY.apply(name, operands, shape, dtype, **params)


def _operands(value: Value) -> Sequence[Value]:
    """Without the broadcasts that NumPy makes for itself."""
    bare = [x.operands[0] if x.primitive == "broadcast" else x for x in value.operands]
    spreads = value.primitive in POINTWISE and np.broadcast_shapes(*(x.shape for x in bare)) == value.shape
    return bare if spreads else value.operands


class TracedOp:
    """The inputs at the positions `fixed` are taken to keep their values."""

    def __init__(self, kernel: kernels.Bound, values: Sequence[np.ndarray], fixed: Mapping[int, np.ndarray]) -> None:
        tracer = _AnyTracer()
        inputs = [tracer.input(x.shape, x.dtype) for x in values]
        with np.errstate(all="ignore"):
            results = kernel(tracer, [fixed.get(position, x) for position, x in enumerate(inputs)])
        tracer.top.results = [*map(tracer.value, results)]
        self._tracer, self._order = tracer, in_order(tracer.top)
        steps = [value.primitive for value in self._order if value.primitive not in ("input", "const", *MOVES)]
        self.size, self.effort = len(steps), 1 + sum(_COMPILING_SHARES.get(step, 1 / 30) for step in steps)
        """The primitives that compute, and the time to compile them over that of the simplest program."""
        self.largest = max((value.size for value in self._order), default=0)
        self.elements = sum(map(_elements, self._order))
        self.only_views = all(value.primitive in _VIEWS for value in self._order)
        extra = sum(_EXTRA_STEPS.get(value.primitive, 0) for value in self._order)
        self.cost = int(_STEP_COST * max(self.size + extra, 1) + sum(map(_work, self._order)))
        """The nanoseconds of a call that compiling could save."""

    def function(self) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]] | None:
        """Raises `ValueError` on data that the op refuses. None if the kernel has a loop or a branch."""
        if any(value.scopes for value in self._order):
            return None
        top, places = self._tracer.top, {value: number for number, value in enumerate(self._tracer.inputs)}
        constants = [value for value in self._order if value.primitive == "const"]
        places.update({value: number for number, value in enumerate(constants, len(places))})
        arrays, steps = [value.params["array"] for value in constants], []

        def place(value: Value) -> int:
            if value not in places:
                sources = [*map(place, _operands(value))]
                second, pick = sources[1] if sources[1:] else None, itemgetter(*sources) if sources[2:] else None
                steps.append((_function(value), sources[0], second, pick))
                places[value] = len(places)
            return places[value]

        for value in self._order:
            if value.primitive != "broadcast":
                place(value)
        outputs = [(place(value), np.array if value.primitive == "const" else np.asarray) for value in top.results]

        def run(values: Sequence[np.ndarray]) -> list[np.ndarray]:
            held, results = [*values, *arrays], []
            for function, first, second, pick in steps:
                if pick:
                    held.append(function(*pick(held)))
                else:
                    held.append(function(held[first]) if second is None else function(held[first], held[second]))
            for number, finish in outputs:  # quicker than a comprehension
                results.append(finish(held[number]))
            return results

        return run
