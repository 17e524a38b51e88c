"""Python's built-in functions, extended to traced tensors, datasets and iterators."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.raw import ops
from tensorlet.objects import nest
from tensorlet.objects.autograph.branches import choose
from tensorlet.objects.autograph.iterables import is_dataset, is_iterator
from tensorlet.objects.autograph.status import thread
from tensorlet.objects.autograph.values import is_symbolic
from tensorlet.objects.composite import RaggedTensor
from tensorlet.objects.graphs.symbolic import located
from tensorlet.objects.tensor_array import TensorArray

OVERLOADS: dict[int, Callable[..., Any]] = {}
"""By the identity of the built-in."""


def _overload(builtin: Callable[..., Any], applies: Callable[[Any], bool], function: Callable[..., Any]) -> None:
    """`function` is used if `applies` holds for any positional argument."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return (function if any(map(applies, args)) else builtin)(*args, **kwargs)

    OVERLOADS[id(builtin)] = call


def _number(dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(x: Any, base: int = 10) -> Any:
        if base != 10:
            raise NotImplementedError(located(f"int() of a tensor does not support base {base}."))
        return ops.StringToNumber(x, out_type=dtype) if x.dtype is dtypes.string else ops.Cast(x, DstT=dtype)

    return convert


def _has_length(x: Any) -> bool:
    return is_symbolic(x) or isinstance(x, TensorArray | RaggedTensor) or is_dataset(x)


def _len(x: Any) -> Any:
    if is_dataset(x):
        count = x.cardinality()
        ops.Assert(count >= 0, [located("len() needs a dataset of known, finite cardinality, but got"), count])
        return count
    if isinstance(x, TensorArray):
        return x.size()
    if x.shape.rank == 0:
        raise ValueError(located("len() needs a tensor that is not a scalar."))
    if x.shape[0] is not None:
        return x.shape[0]
    return ops.Size(x.row_splits) - 1 if isinstance(x, RaggedTensor) else ops.Shape(x)[0]


def _range(*args: Any) -> Any:
    """Unlike `tf.range`, it is empty if it starts past its end."""
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1) if len(args) == 2 else args
    widest = max((x.dtype for x in (start, stop, step) if is_symbolic(x)), key=lambda dtype: dtype.size)
    start, stop, step = (
        ops.Cast(x, DstT=widest) if is_symbolic(x) and x.dtype is not widest else as_tensor(x, widest)
        for x in (start, stop, step)
    )
    if (stride := step._static_value()) is None:
        return ops.Range(start, ops.SelectV2(step > 0, ops.Maximum(start, stop), ops.Minimum(start, stop)), step)
    return ops.Range(start, (ops.Maximum if stride > 0 else ops.Minimum)(start, stop), step)


def _extreme(name: str, of_two: Any, of_vector: Any) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        tensors = as_tensors(*args)
        if kwargs or any(x.shape.rank != int(len(args) == 1) for x in tensors):
            raise ValueError(located(f"{name}() of tensors takes one vector or several scalars, and no keywords."))
        return of_vector(tensors[0], 0) if len(args) == 1 else reduce(of_two, tensors)

    return extreme


def _sorted(x: Any, *, key: Any = None, reverse: bool = False) -> Any:
    if key is not None or x.shape.rank != 1:
        raise ValueError(located("sorted() of a tensor takes a vector, and no key. Use tf.argsort and tf.gather."))
    descending = ops.TopKV2(x, ops.Size(x))[0]
    return descending if reverse else ops.ReverseV2(descending, [0])


def _print(*args: Any, **kwargs: Any) -> None:
    if not thread.conversion.prints:
        return print(*args, **kwargs)
    from tensorlet.objects.tracing.py_functions import numpy_function  # slow to import, and seldom needed

    def show(*given: Any) -> None:
        arrays = iter(given)
        shown = [next(arrays) if is_traced else x for x, is_traced in zip(others, traced)]
        print(*(x.decode() if isinstance(x, bytes) else x for x in shown), **kwargs)

    traced = [*map(is_symbolic, args)]
    others = [None if is_traced else x for x, is_traced in zip(args, traced)]
    numpy_function(show, [*filter(is_symbolic, args)], [])
    return None


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not all(map(is_dataset, iterables)):
        return zip(*iterables, strict=strict)
    if strict:
        raise ValueError(located("zip() of datasets does not support `strict`."))
    return type(iterables[0]).zip(iterables)


def _next(iterator: Any, *default: Any) -> Any:
    if not default or not is_iterator(iterator):
        return next(iterator, *default)
    optional = iterator.get_next_as_optional()
    return choose(optional.has_value(), optional.get_value, lambda: default[0], "next()")


def _any(dataset: Any) -> Any:
    return dataset.filter(lambda x: x).take(1).reduce(False, lambda _, x: x)


_overload(
    abs, is_dataset, lambda dataset: dataset.map(lambda *xs: nest.map_structure(abs, xs[0] if len(xs) == 1 else xs))
)
_overload(all, is_dataset, lambda dataset: ops.LogicalNot(_any(dataset.map(lambda x: ops.LogicalNot(x)))))
_overload(any, is_dataset, _any)
_overload(enumerate, is_dataset, lambda dataset, start=0: dataset.enumerate(start))
_overload(filter, is_dataset, lambda function, dataset: dataset.filter(function))
_overload(float, is_symbolic, _number(dtypes.float32))
_overload(int, is_symbolic, _number(dtypes.int32))
_overload(len, _has_length, _len)
_overload(map, is_dataset, lambda function, *datasets: _zip(*datasets).map(function))
_overload(max, is_symbolic, _extreme("max", ops.Maximum, ops.Max))
_overload(min, is_symbolic, _extreme("min", ops.Minimum, ops.Min))
_overload(next, is_iterator, _next)
_overload(print, is_symbolic, _print)
_overload(range, is_symbolic, _range)
_overload(sorted, is_symbolic, _sorted)
_overload(zip, is_dataset, _zip)
