"""The array interface on NumPy: what each primitive means."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorlet.base import interrupts, limits, locks, special
from tensorlet.base.binary import is_unshared
from tensorlet.base.cancellation import poll
from tensorlet.core.arrays import HALVES, LONG_SUM, Array, Arrays, Shape, identity_of, invalid, is_float, summing_type
from tensorlet.core.resources import Variable, locks_of

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.true_divide, "floordiv": np.floor_divide,
    "mod": np.mod, "rem": np.fmod, "pow": special.power, "neg": np.negative, "abs": np.abs, "max": np.maximum,
    "min": np.minimum, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shl": np.left_shift, "shr": np.right_shift, "eq": np.equal, "ne": np.not_equal, "lt": np.less,
    "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "signbit": np.signbit, "exp": np.exp,
    "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "tanh": np.tanh,
    "sigmoid": special.sigmoid, "erf": special.erf, "erfc": special.erfc, "lgamma": special.lgamma,
    "floor": np.floor, "ceil": np.ceil, "rint": np.rint, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2, "sinh": np.sinh, "cosh": np.cosh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "real": np.real, "imag": np.imag,
    "conj": np.conj, "complex": special.make_complex,
}  # fmt: skip
COMBINE: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
_PATCH_ELEMENTS = 1 << 22
"""How many elements of a convolution's unfolded input exist at a time."""
_STEP = 1 << 26
"""The most elements that one call of NumPy reduces, so that timeouts and Ctrl-C are seen between calls."""
_LARGE = 1 << 16
"""The bytes of a result that is worth checking against the limit."""
_FEW = _LARGE // 8
_PLAIN = (np.ndarray, np.float32, np.float64)
_DIRECT = {n: ELEMENTWISE[n] for n in ("add", "sub", "mul", "neg", "abs", "max", "min", "eq", "lt", "le", "gt", "ge")}
_VIEWS = ("windows", "slice", "transpose")


class _Spent(threading.local):
    array: np.ndarray | None = None
    """The old value of the variable that this thread is updating, which a scatter may write to."""


_spent = _Spent()


def _cast(shape: Shape, dtype: np.dtype, x: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if is_float(x.dtype) and dtype.kind in "iu" and dtype != np.uint64:
        # Out-of-range conversions differ between processors, so spell out the one that x86-64 makes.
        through = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
        lowest = -(1 << 8 * through.itemsize - 1)
        x = x.astype(np.float32) if x.dtype in HALVES else x
        is_inside = x.size and lowest < x.min() and x.max() < -float(lowest)
        x = x.astype(through) if is_inside else np.where(np.abs(x) < -float(lowest), x.astype(through), lowest)
        return x.astype(dtype, copy=False)
    elif x.dtype.kind == "V" and dtype.kind == "V":
        x = x.astype(np.float32)
    return x.astype(dtype)


def slice_index(shape: Shape, starts: Shape, steps: Shape) -> tuple[Any, ...]:
    index = []
    for start, size, step in zip(starts, shape, steps):
        stop = start + size * step
        index.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0))
    return *index, ...


def _pad(shape: Shape, dtype: np.dtype, x: np.ndarray, fill: np.ndarray, before: Shape) -> np.ndarray:
    result = np.full(shape, fill, dtype)
    result[tuple(slice(start, start + extent) for start, extent in zip(before, x.shape))] = x
    return result


def _windows(shape: Shape, dtype: np.dtype, x: np.ndarray, strides: Shape, dilations: Shape) -> np.ndarray:
    if dtype.kind == "V":  # as_strided only knows NumPy's own types
        raw = np.dtype(f"u{dtype.itemsize}")
        return _windows(shape, raw, x.view(raw), strides, dilations).view(dtype)
    batch, *space, channel = x.strides
    steps = [step * factor for factors in (strides, dilations) for step, factor in zip(space, factors)]
    return as_strided(x, shape, (batch, *steps, channel), writeable=False)


def _product(a: np.ndarray, b: np.ndarray, result: np.ndarray | None = None) -> np.ndarray:
    """`a @ b`. A long one is done in halves, with polls between them."""
    poll()
    most = _STEP * (64 if a.dtype.kind in "fc" else 1)  # BLAS has no integers
    if result is None:
        if a.size * b.size <= most:
            return a @ b
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        result = np.empty((*batch, a.shape[-2], b.shape[-1]), a.dtype)
        a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    if result.size * a.shape[-1] <= most or result.size == 1:
        return np.matmul(a, b, result)
    axis, last = int(np.argmax(result.shape)), result.ndim - 1
    lefts = [a, a] if axis == last else np.array_split(a, 2, axis)
    rights = [b, b] if axis == last - 1 else np.array_split(b, 2, axis)
    for operands in zip(lefts, rights, np.array_split(result, 2, axis)):
        _product(*operands)
    return result


def _conv(shape: Shape, dtype: np.dtype, x: np.ndarray, filters: np.ndarray, **window: Shape) -> np.ndarray:
    *sizes, depth, outputs = filters.shape
    groups = x.shape[-1] // depth
    result = np.zeros(shape, dtype)
    if not result.size:
        return result
    patches = _windows((*shape[:-1], *sizes, x.shape[-1]), dtype, x, **window)
    if depth == 1 and groups > 1:
        result = result.astype(summing_type(dtype)) if math.prod(sizes) > LONG_SUM else result
        grouped = result.reshape(*shape[:-1], groups, -1)
        for tap in np.ndindex(*sizes):
            poll()
            grouped += patches[(..., *tap, slice(None), None)] * filters[tap].reshape(groups, -1)
        return result
    width, terms = outputs // groups, math.prod(sizes) * depth
    lines = max(1, _PATCH_ELEMENTS // (terms * math.prod(shape[2:-1])))
    images = max(1, lines // shape[1])
    stretches: list[tuple[slice, ...]] = [()]
    if len(shape) > 3:  # under a large window even one line is too much
        length = max(1, _PATCH_ELEMENTS // (terms * math.prod(shape[3:-1])))
        stretches = [(slice(start, start + length),) for start in range(0, shape[2], length)]
    for group in range(groups):
        columns = slice(group * width, (group + 1) * width)
        matrix = filters[..., columns].reshape(terms, width)
        for image in range(0, shape[0], images):
            for line, stretch in itertools.product(range(0, shape[1], lines), stretches):
                part = slice(image, image + images), slice(line, line + lines), *stretch, ...
                block = patches[part][..., group * depth : (group + 1) * depth].reshape(-1, terms)
                target = result[part][..., columns]
                target[...] = _dot((len(block), width), dtype, block, matrix).reshape(target.shape)
    return result


def _gather(shape: Shape, dtype: np.dtype, x: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
    return np.take(x, indices.astype(np.intp, copy=False), axis, mode="clip") if all(shape) else np.empty(shape, dtype)


def _scatter(shape: Shape, dtype: np.dtype, x: Array, indices: Array, updates: Array, kind: str) -> np.ndarray:
    spent = _spent.array is not None and x.flags.c_contiguous and np.may_share_memory(x, _spent.array)
    result, rows = x if spent else x.copy(), indices.reshape(-1).astype(np.intp, copy=False)
    updates = updates.reshape(rows.size, *shape[1:])
    inside = rows.view(np.uintp) < shape[0]
    if np.count_nonzero(inside) < rows.size:
        rows, updates = rows[inside], updates[inside]
    if kind == "set":
        result[rows] = updates
    else:  # `at` is only fast on vectors
        width = math.prod(shape[1:])
        places = rows if width == 1 else (rows[:, None] * width + np.arange(width)).reshape(-1)
        COMBINE[kind].at(result.reshape(-1), places, updates.reshape(-1))
    return result


def _reduce(shape: Shape, dtype: np.dtype, x: np.ndarray, kind: str, axes: Shape) -> np.ndarray:
    if x.size > _STEP and math.prod(shape) > 1:  # a view of windows can be far larger than memory
        longest, halves = int(np.argmax(shape)), []
        for half in np.array_split(x, 2, [axis for axis in range(x.ndim) if axis not in axes][longest]):
            poll()
            halves.append(_reduce(tuple(n for a, n in enumerate(half.shape) if a not in axes), dtype, half, kind, axes))
        return np.concatenate(halves, longest)
    if kind == "sum" and dtype.char in "dD" and not (x.flags.c_contiguous and axes == (*range(len(shape), x.ndim),)):
        x = _partly_summed(x, axes)  # NumPy adds pairwise only along the last axis
    return COMBINE[kind].reduce(x, axes, _accumulator(kind, dtype), initial=identity_of(kind, dtype))


def _accumulator(kind: str, dtype: np.dtype) -> np.dtype:
    return summing_type(dtype) if kind == "sum" else dtype


def _runs(x: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of the whole runs along an axis, which becomes two, and of what is left."""
    count = x.shape[axis] // LONG_SUM
    head, rest = np.split(x, [count * LONG_SUM], axis)
    return head.reshape(*x.shape[:axis], count, LONG_SUM, *x.shape[axis + 1 :]), rest


def _partly_summed(x: np.ndarray, axes: Shape) -> np.ndarray:
    """Has the same sum over the axes, and at most one run of terms for it."""
    while math.prod(x.shape[axis] for axis in axes) > LONG_SUM:
        axis = max(axes, key=x.shape.__getitem__)
        runs, rest = _runs(x, axis)
        x = np.concatenate([runs.sum(axis + 1), rest.sum(axis, keepdims=True)], axis)
    return x


def _dot(shape: Shape, dtype: np.dtype, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """BLAS adds in runs of its own, but not for a vector, and NumPy does not call it on a broadcast operand."""
    depth, narrowest = a.shape[-1], min(shape[-2:])
    if depth <= LONG_SUM or dtype.kind not in "fc" or not narrowest:
        return _product(a, b)
    a, b = (np.ascontiguousarray(x) if _is_broadcast(x) else x for x in (a, b))
    if narrowest > LONG_SUM or depth <= LONG_SUM * (4 if narrowest == 1 else 64):
        return _product(a, b)
    (lefts, left), (rights, right) = _runs(a, a.ndim - 1), _runs(b, b.ndim - 2)
    parts = _product(np.swapaxes(lefts, -2, -3), rights)
    return _reduce(shape, dtype, parts, "sum", (parts.ndim - 3,)) + _product(left, right)


def _is_broadcast(matrices: np.ndarray) -> bool:
    return any(extent > 1 and not stride for extent, stride in zip(matrices.shape[-2:], matrices.strides[-2:]))


def _fft(shape: Shape, dtype: np.dtype, x: np.ndarray, kind: str, lengths: Shape) -> np.ndarray:
    if not x.size:
        return np.zeros(shape, dtype)
    # An unscaled transform would take NumPy's float64 loop, which is three times as slow, whatever the input's type.
    transform = getattr(np.fft, kind + "n")
    if kind.startswith("i"):
        return transform(x, lengths, range(-len(lengths), 0))
    result = transform(x, lengths, range(-len(lengths), 0), norm="forward")
    parts = np.ascontiguousarray(result).view(result.real.dtype)
    return np.multiply(parts, math.prod(lengths), out=parts).view(result.dtype)


STRUCTURAL: dict[str, Callable[..., Any]] = {
    "iota": lambda shape, dtype: np.arange(shape[0], dtype=dtype if dtype == np.int32 else np.int64),
    "where": lambda shape, dtype, condition, yes, no: np.where(condition, yes, no),
    "cast": _cast,
    "bitcast": lambda shape, dtype, x: x.view(dtype),
    "broadcast": lambda shape, dtype, x: x if x.shape == shape else np.broadcast_to(x, shape),
    "reshape": lambda shape, dtype, x: x.reshape(shape),
    "transpose": lambda shape, dtype, x, order: x.transpose(order),
    "slice": lambda shape, dtype, x, starts, steps: x[slice_index(shape, starts, steps)],
    "pad": _pad,
    "concat": lambda shape, dtype, *parts, axis: np.concatenate(parts, axis),
    "windows": _windows,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "scan": lambda shape, dtype, x, kind, axis: COMBINE[kind].accumulate(x, axis, _accumulator(kind, dtype)),
    "argsort": lambda shape, dtype, x: np.argsort(x, kind="stable"),
    "dot": _dot,
    "conv": _conv,
    "fft": _fft,
}


def _text_bytes(strings: np.ndarray, shape: Shape) -> int:
    """Their total length, once broadcast."""
    return sum(map(len, strings.flat)) * (math.prod(shape) // max(strings.size, 1))


class NumpyArrays(Arrays):
    """Computes at once. Callers silence NumPy's floating-point warnings."""

    def apply(self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, **params: Any) -> Array:
        if math.prod(shape) * dtype.itemsize > _LARGE and primitive not in _VIEWS:
            limits.check_shape(shape, dtype.itemsize)
            poll()
        function = ELEMENTWISE.get(primitive)
        if function is None:
            return np.asarray(STRUCTURAL[primitive](shape, dtype, *map(np.asarray, operands), **params), dtype)
        if dtype.kind == "O":  # the sum of strings
            limits.check_bytes(sum(_text_bytes(x, shape) for x in operands), "the joined strings")
        return np.asarray(function(*map(self.widen, operands)), dtype)

    def map(self, name: str, *operands: Array) -> Array:
        """Goes straight to NumPy with small operands of one plain type."""
        x, y = operands[0], operands[-1]
        if (function := _DIRECT.get(name)) and type(x) in _PLAIN and x.dtype.char in "fdil" and x.size < _FEW:
            if type(y) in _PLAIN:
                is_plain = y.dtype is x.dtype and (not y.shape or y.shape == x.shape)
            else:
                is_plain = type(y) in (int, float) and x.dtype.kind == "f"
            if is_plain:
                return np.asarray(function(*operands))
        return super().map(name, *operands)

    def known(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def ints(self, x: Array, measure: bool = True) -> list[int]:
        return x.reshape(-1).tolist()

    def extents(self, values: Any, dtype: Any) -> Array:
        return np.asarray(values, np.int64).astype(dtype)

    def check(self, ok: Array, error: Callable[[], Exception]) -> None:
        if not (ok if type(ok) is bool else np.count_nonzero(ok) == np.size(ok)):
            raise error()

    def read(self, variable: Variable) -> Array:
        return as_variable(variable).read()

    def write(self, variable: Variable, value: Array) -> None:
        as_variable(variable).write(np.array(value, order="C"))  # a copy, as the value may be the caller's array

    def update(self, variable: Variable, change: Callable[[Array], Array]) -> None:
        """A scatter into a value that nothing else refers to copies nothing."""
        with as_variable(variable).lock:
            old = variable.take()
            if old is None:
                super().update(variable, change)
                return
            _spent.array = new = old
            try:
                result = [self.cast(change(old), old.dtype)]
                if result[0].shape != old.shape or not np.may_share_memory(result[0], old):
                    new = result[0] if is_unshared(result) else np.array(result[0], order="C")
                elif result[0].strides != old.strides:
                    old[...] = result[0]
            finally:
                _spent.array = None
                variable.value = new

    def exclusively(self, variables: Sequence[Variable], work: Callable[[], Any]) -> Any:
        return interrupts.all_or_nothing(locks.holding, locks_of(variables), work)

    def case(self, index: Array, branches: Sequence[Callable[[], list[Array]]]) -> list[Array]:
        chosen = int(index)
        return branches[chosen if 0 <= chosen < len(branches) else -1]()

    def loop(
        self, proceed: Callable[[list[Array]], Array], body: Callable[[list[Array]], list[Array]], state: list[Array]
    ) -> list[Array]:
        while proceed(state):
            poll()
            state = body(state)
        return state


def as_variable(handle: Any) -> Variable:
    if not isinstance(handle, Variable):
        raise invalid(f"expected a variable, got {type(handle).__name__}")
    return handle


NUMPY = NumpyArrays()
