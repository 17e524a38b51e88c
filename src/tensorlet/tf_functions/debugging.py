"""Assertions and printing. In a graph, an assertion whose failure is already known raises at once."""

from __future__ import annotations

import pprint
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, as_tensors, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.ragged import broadcast, is_ragged, ragged_or_dense
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions import strings
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, also_ragged, axes_of, is_composite, known


def Assert(condition: TensorLike, data: TensorLike, summarize: Any = None, name: str | None = None) -> Any:
    """Raises InvalidArgumentError, showing `data`, unless the condition holds."""
    return ops.Assert(condition, list(data), summarize=summarize, name=name)


def _check(
    holds: Tensor, claim: str, shown: Sequence[Tensor], message: str | None, summarize: TensorLike, name: str | None
) -> Any:
    holds = ops.All(holds, axes_of(holds, None))
    data = [*([message] if message else []), f"Condition {claim} did not hold.", *shown]
    if state.graph is not None and (answer := static_value(holds)) is not None and not answer:
        raise errors.InvalidArgumentError(None, None, " ".join(map(str, data)))
    return Assert(holds, data, summarize, name)


def _operands(x: TensorLike, y: TensorLike) -> list[Tensor]:
    """Ragged ones are broadcast together, and stand for their flat values."""
    return as_tensors(*broadcast(x, y)[1])


def _compare(
    op: str, symbol: str, x: TensorLike, y: TensorLike, message: str | None, summarize: TensorLike, name: str | None
) -> Any:
    x, y = _operands(x, y)
    return _check(getattr(ops, op)(x, y), f"x {symbol} y", [x, y], message, summarize, name)


def assert_equal(
    x: TensorLike, y: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x == y` everywhere."""
    return _compare("Equal", "==", x, y, message, summarize, name)


def assert_none_equal(
    x: TensorLike, y: TensorLike, summarize: Any = None, message: str | None = None, name: str | None = None
) -> Any:
    """Asserts `x != y` everywhere."""
    return _compare("NotEqual", "!=", x, y, message, summarize, name)


def assert_less(
    x: TensorLike, y: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x < y` everywhere."""
    return _compare("Less", "<", x, y, message, summarize, name)


def assert_less_equal(
    x: TensorLike, y: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x <= y` everywhere."""
    return _compare("LessEqual", "<=", x, y, message, summarize, name)


def assert_greater(
    x: TensorLike, y: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x > y` everywhere."""
    return _compare("Greater", ">", x, y, message, summarize, name)


def assert_greater_equal(
    x: TensorLike, y: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x >= y` everywhere."""
    return _compare("GreaterEqual", ">=", x, y, message, summarize, name)


def assert_positive(x: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None) -> Any:
    """Asserts `x > 0` everywhere."""
    return assert_greater(x, 0, message, summarize, name)


def assert_negative(x: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None) -> Any:
    """Asserts `x < 0` everywhere."""
    return assert_less(x, 0, message, summarize, name)


def assert_non_negative(
    x: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x >= 0` everywhere."""
    return assert_greater_equal(x, 0, message, summarize, name)


def assert_non_positive(
    x: TensorLike, message: str | None = None, summarize: Any = None, name: str | None = None
) -> Any:
    """Asserts `x <= 0` everywhere."""
    return assert_less_equal(x, 0, message, summarize, name)


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: Any = None,
    atol: Any = None,
    message: str | None = None,
    summarize: Any = None,
    name: str | None = None,
) -> Any:
    """Asserts that `x` is within `atol + rtol * abs(y)` of `y`. Both default to ten times the dtype's epsilon."""
    x, y = _operands(x, y)
    default = 10 * float(dtypes.finfo(x.dtype.real_dtype.storage).eps)
    tolerance = abs(y) * (default if rtol is None else rtol) + (default if atol is None else atol)
    return _check(abs(x - y) <= tolerance, "x near y", [x, y], message, summarize, name)


def _sizes(x: Any) -> Tensor:
    return ops.Cast(x.dense_shape, DstT=dtypes.int32) if isinstance(x, SparseTensor) else ops.Shape(x)


def _as_rank(rank: TensorLike) -> Tensor:
    tensor = as_tensor(rank, dtype_hint=dtypes.int32)
    assert_type(tensor, dtypes.int32)
    tensor.shape.assert_has_rank(0)
    return tensor


def _rank(x: TensorLike, holds: Callable[[Any], Any], claim: str, message: str | None, name: str | None) -> Any:
    x = x if is_composite(x) else as_tensor(x)
    rank = x.shape.rank
    if rank is None:
        return _check(holds(ops.Size(_sizes(x))), f"rank {claim}", [_sizes(x)], message, None, name)
    answer = as_tensor(holds(as_indices(rank)))
    if known(answer) is False:
        raise ValueError(f"{message or ''} The tensor must have rank {claim}, but has the shape {x.shape}.".lstrip())
    return Assert(answer, [f"{message or ''} The tensor must have rank {claim}"], name=name)


def assert_rank(x: TensorLike, rank: TensorLike, message: str | None = None, name: str | None = None) -> Any:
    """Asserts the number of axes."""
    return _rank(x, lambda actual: ops.Equal(actual, _as_rank(rank)), f"{rank}", message, name)


def assert_rank_at_least(x: TensorLike, rank: TensorLike, message: str | None = None, name: str | None = None) -> Any:
    """Asserts a least number of axes."""
    return _rank(x, lambda actual: actual >= _as_rank(rank), f"at least {rank}", message, name)


def assert_rank_in(x: TensorLike, ranks: TensorLike, message: str | None = None, name: str | None = None) -> Any:
    """Asserts that the number of axes is one of `ranks`."""
    return _rank(x, lambda actual: ops.Any(ops.Equal(actual, [*map(_as_rank, ranks)]), 0), f"in {ranks}", message, name)


def assert_scalar(tensor: TensorLike, message: str | None = None, name: str | None = None) -> None:
    """Raises ValueError unless the tensor is a scalar."""
    assert_rank(tensor, 0, message, name)


def assert_type(tensor: TensorLike, tf_type: DTypeLike, message: str | None = None, name: str | None = None) -> None:
    """Raises TypeError unless the tensor has the given dtype."""
    dtype = (tensor if is_composite(tensor) else as_tensor(tensor)).dtype
    if dtype != tf_type:
        raise TypeError(f"{message or ''} The tensor must be {as_dtype(tf_type).name}, not {dtype.name}.".lstrip())


def assert_integer(x: TensorLike, message: str | None = None, name: str | None = None) -> None:
    """Raises TypeError unless the tensor holds integers."""
    if not (dtype := as_tensor(x).dtype).is_integer:
        raise TypeError(f"{message or ''} The tensor must hold integers, not {dtype.name}.".lstrip())


def assert_shapes(
    shapes: TensorLike, data: Any = None, summarize: Any = None, message: str | None = None, name: str | None = None
) -> Any:
    """Checks pairs of a tensor and its extents. A symbol means one extent throughout; None and "." mean any."""
    bound: dict[Any, Any] = {}
    checks = []
    for x, wanted in shapes.items() if isinstance(shapes, dict) else shapes:
        x, wanted = x if isinstance(x, SparseTensor) else as_tensor(x), list(wanted)
        if wanted and (wanted[0] is Ellipsis or wanted[0] == "*"):
            wanted = wanted[1:]
            checks.append(assert_rank_at_least(x, len(wanted), message))
        elif x.shape.num_elements() == 1 and len(wanted) <= 1 and len(x.shape) <= 1:  # a scalar counts as one element
            x = ops.Fill([1], 0)
        else:
            checks.append(assert_rank(x, len(wanted), message))
        for axis, symbol in enumerate(wanted, -len(wanted)):
            if symbol is None or symbol == ".":
                continue
            actual = _sizes(x)[axis] if x.shape[axis] is None else x.shape[axis]
            expected = int(symbol) if str(symbol).isdigit() else bound.setdefault(symbol, actual)
            complaint = f"{message or ''} A tensor of shape {x.shape} does not fit {wanted}".lstrip()
            if isinstance(actual, Tensor) or isinstance(expected, Tensor):
                checks.append(Assert(ops.Equal(actual, expected), data or [complaint, _sizes(x)], summarize, name))
            elif actual != expected:
                raise ValueError(f"{complaint}: {symbol} is {expected}.")
    return group(checks)


@also_ragged
def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The same value, or InvalidArgumentError if it has a NaN or an infinity."""
    return ops.CheckNumerics(tensor, message=message, name=name)


def assert_all_finite(x: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The same as `check_numerics`."""
    return check_numerics(x, message, name)


def is_numeric_tensor(tensor: TensorLike) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless this can be iterated over, and is neither a tensor, an array nor a string."""
    if isinstance(values, Tensor | np.ndarray | str | bytes) or is_composite(values) or not hasattr(values, "__iter__"):
        raise TypeError(f"Expected a list or the like, not {type(values).__name__}.")


def assert_same_float_dtype(tensors: Any = None, dtype: DTypeLike = None) -> dtypes.DType:
    """The one float type that the tensors and `dtype` have, by default float32. Raises ValueError if there is none."""
    found = {as_dtype(kind) for kind in [dtype, *(x.dtype for x in tensors or () if x is not None)] if kind is not None}
    if len(found) > 1 or not all(kind.is_floating for kind in found):
        raise ValueError(f"Expected one float type, not {sorted(kind.name for kind in found)}.")
    return found.pop() if found else dtypes.float32


class _Gap:
    """Where a tensor goes in the text of a structure."""

    MARK = "\x1a{}"

    def __repr__(self) -> str:
        return self.MARK


def print(*inputs: Any, **kwargs: Any) -> Any:
    """Prints values when it runs, also in a function. Takes `output_stream`, `summarize`, `sep` and `end`."""
    options: dict[str, Any] = {"output_stream": sys.stderr, "summarize": 3, "sep": " ", "end": "\n", "name": None}
    if unknown := kwargs.keys() - options.keys():
        raise ValueError(f"tf.print does not take the arguments {sorted(unknown)}.")
    stream, summarize, sep, end, name = (options | kwargs).values()
    stream = "stderr" if stream is sys.stderr else "stdout" if stream is sys.stdout else stream
    if not isinstance(stream, str):
        raise ValueError(f"`output_stream` must be sys.stderr, sys.stdout or 'file://PATH', not {stream!r}.")
    tensors: list[Any] = []

    def with_gaps(leaf: TensorLike) -> Any:
        if is_ragged(leaf):
            tensors.append(strings.summary(ragged_or_dense(leaf), summarize))
            return _Gap()
        if is_composite(leaf):
            return leaf if state.graph is None else {type(leaf).__name__: [*map(with_gaps, nest.components(leaf))]}
        if not isinstance(leaf, AnyTensor):
            return leaf
        tensors.append(leaf)
        return _Gap()

    texts = [x if isinstance(x, str) else pprint.pformat(nest.map_structure(with_gaps, x)) for x in inputs]
    text = ops.StringFormat(tensors, template=str(sep).join(texts), placeholder=_Gap.MARK, summarize=summarize)
    return ops.PrintV2(text, output_stream=stream, end=end, name=name)
