"""An op prepared for eager calls. It runs on NumPy until the same shapes have come often enough to repay compiling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from tensorlet.base import cancellation, settings
from tensorlet.core import kernels
from tensorlet.core.context import Context, Environment
from tensorlet.core.dtypes import DType, float32, float64, int32, int64, uint64
from tensorlet.core.numpy_arrays import ELEMENTWISE, NUMPY
from tensorlet.core.raw import settle_attrs
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.ops.math.elementwise import BINARY_PRIMITIVES, UNARY_PRIMITIVES
from tensorlet.runtime.plan import blas
from tensorlet.runtime.plugins import extensions

MAX_SHAPES = 64
COMPILING_COST = 40_000_000
CALL_COST = 15_000
"""In units of one element's work on NumPy, about a nanosecond. No clock is read, so runs repeat exactly."""
_HEAVY = ("Conv", "Pool", "MatMul", "Einsum", "Norm", "Softmax", "Resize")
_PRIMITIVES = UNARY_PRIMITIVES | BINARY_PRIMITIVES
_SMALL = 8
"""An integer operand of at most this many elements is taken for an axis or a shape, and compiled in."""


@cache
def weight_of(op: str) -> int:
    """The op's work for each element."""
    return 16 if any(word in op for word in _HEAVY) else 1


def _ufunc(op: str, given: Sequence[DType], results: Sequence[DType]) -> np.ufunc | None:
    """The NumPy function that is the whole of the op's kernel for these types, if there is one."""
    if not given or given[0] not in (float32, float64, int32, int64):
        return None
    function = ELEMENTWISE.get("div" if op == "RealDiv" else _PRIMITIVES.get(op, ""))
    if not isinstance(function, np.ufunc):
        return None
    loop = "".join(dtype.storage.char for dtype in given) + "->" + results[0].storage.char
    return function if loop in function.types else None


class EagerOp:
    """An op bound to its attrs and input types."""

    def __init__(self, op: str, attrs: Mapping[str, Any], given: Sequence[DType], environment: Environment) -> None:
        blas.fit()
        facts, self.attrs = settle_attrs(op, attrs, given)
        self.op, self.dtypes, self._given, self._environment = op, facts.output_dtypes(self.attrs), given, environment
        self._kernel, host = extensions.bind(op, self.attrs)
        self._first: Any = Context(environment, "", (op, repr(self.attrs) if facts.stateful else "")) if host else NUMPY
        self.ufunc = None if host else _ufunc(op, given, self.dtypes)
        numeric = all(dtype.is_floating or dtype.is_integer or dtype.is_bool for dtype in (*given, *self.dtypes))
        self._compilable = numeric and bool(given) and not (host or facts.stateful or op in PASS_THROUGH)
        self._integers = [position for position, dtype in enumerate(given) if dtype in (int32, int64)]
        self._weight = weight_of(op)
        self._uses: dict[Any, Any] = {}
        """For each set of shapes, the work done on NumPy so far, or what runs it from now on."""
        if op in ("RandomUniform", "RandomStandardNormal"):
            from tensorlet.runtime.plan.draws import STATELESS, eager_draw

            stateless = EagerOp(STATELESS[op], {"dtype": self.dtypes[0]}, [*given, uint64, uint64, int32], environment)
            draw = eager_draw(cast(Context, self._first), self.attrs, stateless.run)
            self._kernel = lambda _, values: draw(values)

    def run(self, values: Sequence[Any]) -> Sequence[Any]:
        """From the inputs' `_value`s to the outputs'."""
        if not self._compilable:
            if self.op == "ReadVariableOp" and getattr(values[0], "dtype", None) is self.dtypes[0]:
                array = values[0].value
                return self._on_numpy(values) if array is None else (array,)
            return self._on_numpy(values)
        key = [value.shape for value in values]
        for position in self._integers:
            if values[position].size <= _SMALL:
                key.append(values[position].tobytes())
        use = self._uses.get(shapes := tuple(key), 0)
        if type(use) is not int:
            return use(values)
        results = self._on_numpy(values)
        use += CALL_COST + self._weight * sum([x.size for x in (*values, *results)])
        if len(self._uses) >= MAX_SHAPES and shapes not in self._uses:
            self._uses.pop(min(self._uses.copy().items(), key=lambda item: _worth(item[1]))[0], None)
        self._uses[shapes] = use if use < COMPILING_COST or not settings.compile else self._faster(values, results)
        return results

    def _on_numpy(self, values: Sequence[Any]) -> Sequence[Any]:
        cancellation.poll()
        try:
            with np.errstate(all="ignore"):
                return self._kernel(self._first, values)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, self.op, "") from error

    def _faster(self, values: Sequence[Any], results: Sequence[Any]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """A plan of this one op, unless NumPy only makes a view, which compiled code would have to copy."""
        from tensorlet.runtime.plan.plans import plan_of_op

        if any(y.size > 1024 and (0 in y.strides or np.may_share_memory(x, y)) for x in values for y in results):
            return self._on_numpy
        fixed = {position: values[position].copy() for position in self._integers if values[position].size <= _SMALL}
        free = [position for position in range(len(values)) if position not in fixed]
        run = plan_of_op(self.op, self.attrs, (self._given, self.dtypes), fixed, self._environment).run
        return (lambda values: run([values[position] for position in free])) if fixed else run


def _worth(use: Any) -> int:
    return use if type(use) is int else COMPILING_COST
