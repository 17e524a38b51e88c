"""The default handler behind the dispatch point: runs each op at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy import ndarray

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base.caches import Bounded
from tensorlet.base.settings import Changes
from tensorlet.core.context import Environment
from tensorlet.core.dispatch import set_default_handler
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess
from tensorlet.runtime.eager.prepared import EagerOp, quiet

MAX_PREPARED = 4096
_SMALL = 1 << 14


_executors: WeakSet[OpRunner] = WeakSet()


def forget_kernels() -> None:
    """Makes each op choose its kernel again."""
    for executor in list(_executors):
        executor._prepared.clear()
        executor._ufuncs.clear()
    Changes.note()


class OpRunner:
    """Runs ops on the CPU, on the calling thread, with the resources of one environment."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self._prepared: Bounded[Any, EagerOp] = Bounded(MAX_PREPARED)
        self._ufuncs: dict[str, tuple[np.ufunc, DType, DType, int]] = {}
        """For an elementwise op, what computed it last: the function, the inputs' and result's types, and the arity."""
        _executors.add(self)

    def prepare(self, op: str, attrs: Mapping[str, Any], given: Sequence[DType]) -> EagerOp:
        key = op, *map(id, given), *attrs.items()
        try:
            return self._prepared[key]
        except KeyError:
            if op.endswith(("PartitionedCall", "If", "Case", "While")):
                from tensorlet.runtime.eager.calls import functional_op

                return functional_op(op, attrs, given, self.environment)  # type: ignore[return-value]
            if "Dataset" in op and any(key in ("f", "predicate") or key.endswith("_func") for key in attrs):
                from tensorlet.runtime.eager.pipelines import stage_op

                return stage_op(op, attrs, given, self.environment)
            return self._prepared.add(key, EagerOp(op, attrs, given, self.environment))
        except TypeError:  # a tensor among the attrs
            return EagerOp(op, attrs, given, self.environment)

    def execute(self, op: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None) -> Sequence[Tensor]:
        """A `dispatch.Handler`. An op follows an input that is elsewhere, such as in a graph."""
        if (known := self._ufuncs.get(op)) is not None and inputs and not attrs:
            ufunc, given, dtype, count = known
            x, y = inputs[0], inputs[-1]
            if type(x) is type(y) is Tensor and x._dtype is y._dtype is given and len(inputs) == count:
                a, b = x._value, y._value
                if a.size < _SMALL > b.size:
                    try:
                        result = quiet.run(ufunc, a, b) if count == 2 else quiet.run(ufunc, a)
                        return (Tensor(result if type(result) is ndarray else np.asarray(result), dtype),)
                    except (ValueError, MemoryError):
                        pass  # the kernel words the error
        key: list[Any] = [op]
        values = []
        for tensor in inputs:  # one loop is quicker than comprehensions
            if type(tensor) is not Tensor:
                return self._execute_any(op, inputs, attrs, name)
            key.append(id(tensor._dtype))
            values.append(tensor._value)
        try:
            prepared = self._prepared.get((*key, *attrs.items()))
        except TypeError:  # a tensor among the attrs
            prepared = None
        if prepared is None:
            return self._execute_any(op, inputs, attrs, name)
        if prepared.ufunc is not None:
            self._ufuncs[op] = prepared.ufunc, inputs[0]._dtype, prepared.dtypes[0], len(inputs)
        results = prepared.run(values)
        if len(results) == 1:
            return [Tensor(results[0], prepared.dtypes[0])]
        return [*map(Tensor, results, prepared.dtypes)]

    def _execute_any(self, op: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None) -> Any:
        for tensor in inputs:
            if type(tensor) is not Tensor and (handler := tensor._handler()) is not None:
                return handler(op, inputs, attrs, name)
        prepared = self.prepare(op, attrs, [tensor._dtype for tensor in inputs])
        return [*map(Tensor, prepared.run([tensor._value for tensor in inputs]), prepared.dtypes)]


ENVIRONMENT = Environment(files=FileAccess(unrestricted=True))
"""An eager op is the user's own code, not a model's, so it may touch any file."""
EXECUTOR = OpRunner(ENVIRONMENT)
execute = EXECUTOR.execute
set_default_handler(execute)
