"""The array interface that numeric kernels are written against.

Each primitive checks its operands and settles its result's shape and type here, once, then hands over to `apply`:
`numpy_arrays` computes the result, and the compiler's tracer records it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.core.resources import Variable
from tensorlet.core.sizes import is_empty, is_measured

Array: TypeAlias = Any
"""A NumPy array or a traced one. Both have `shape`, `ndim`, `size`, `dtype`, operators and basic indexing."""

Shape: TypeAlias = tuple[int, ...]
"""While tracing, an extent may be a symbol that behaves as an int."""

BOOL, INT64, FLOAT32 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)
PREDICATES = frozenset({"eq", "ne", "lt", "le", "gt", "ge", "signbit"})
LONG_SUM = 256
"""The most terms that a float sum should add one after another in their own type."""
_SCALARS = (bool, int, float, complex, bytes)


class _Halves:
    """Float16 and bfloat16, recognised without importing ml_dtypes, which is slow."""

    def __contains__(self, dtype: np.dtype) -> bool:
        return dtype.itemsize == 2 and dtype.type.__name__ in ("float16", "bfloat16")


HALVES = _Halves()


class NotKnown(Exception):
    """Raised while tracing, for what cannot be settled when planning. The node then runs later, or on NumPy."""


class Summable:
    """A variant that only host ops look into, and that can be a gradient. It has `+` for another of its kind."""

    shape: tuple[int, ...] = ()
    ndim = 0

    def __add__(self, other: Any) -> Self:
        raise NotImplementedError

    def zeroed(self) -> Self:
        raise NotImplementedError


class Composite:
    """A value made of arrays, such as a tensor list, that can cross the edge of a compiled loop, branch or region."""

    def parts(self) -> list[Array]:
        raise NotImplementedError

    def with_parts(self, parts: list[Array]) -> Self:
        raise NotImplementedError

    def form(self) -> Hashable:
        """Everything about the value but its parts."""
        raise NotImplementedError

    def densified(self, xp: Arrays, like: Self) -> Self:
        """This value in the form of `like`, which a loop body or another branch made from it. May raise `NotKnown`."""
        raise NotImplementedError


def invalid(message: str) -> errors.InvalidArgumentError:
    return errors.InvalidArgumentError(None, None, message)


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype in HALVES


def summing_type(dtype: np.dtype) -> np.dtype:
    """A type in which values can be added one after another, at any length, and not drift."""
    return np.result_type(dtype, np.float64) if dtype.char in "fF" else dtype


def is_always_zero(extent: Any) -> bool:
    """For a shortcut that a symbol can do without. Asking a symbol would tie the code to the answer."""
    return isinstance(extent, int | np.integer) and bool(extent == 0)


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    result: list[int] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if (known := result[axis]) is extent or (type(extent) is int and extent == 1):
                continue
            if type(known) is int and known == 1:  # a symbol is asked whether it is 1 only if that matters
                result[axis] = extent
            elif known == extent or extent == 1:
                continue
            elif known == 1:
                result[axis] = extent
            else:
                raise invalid("Incompatible shapes: " + " vs. ".join(str(list(shape)) for shape in shapes))
    return tuple(result)


def _fits(start: Any, size: Any, step: int, extent: Any) -> bool:
    """Whether a slice lies inside an axis."""
    last = start + (size - 1) * step
    if type(last) is type(extent) is int or not is_measured(start, size, extent):
        return size == 0 or (size > 0 and step != 0 and 0 <= start < extent and 0 <= last < extent)
    low, high = (start, last) if step > 0 else (last, start)
    return is_empty(size) or (size >= 0 and step != 0 and low >= 0 and extent - 1 - high >= 0)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise invalid(f"axis {axis} is out of range [{-rank}, {rank}) for a tensor of rank {rank}")
    return int(axis) % rank


def identity_of(kind: str, dtype: np.dtype) -> Any:
    """The value that a reduction starts from."""
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype == BOOL:
        return kind == "min"
    if is_float(dtype):
        return math.inf if kind == "min" else -math.inf
    return np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min


def _elementwise(name: str) -> Callable[..., Array]:
    def method(self: Arrays, *operands: Array) -> Array:
        return self.map(name, *operands)

    return method


class Arrays:
    """A few dozen primitives, and conveniences made of them. Python scalars take the other operands' type."""

    is_native = False
    """Whether the primitives are to become machine code."""

    def apply(self, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, **params: Any) -> Array:
        raise NotImplementedError

    # Values that must be known when planning.

    def known(self, x: Array) -> np.ndarray:
        """The value of `x`. Compiled code is specialised on it, so ask only for small operands that rarely change."""
        raise NotImplementedError

    def ints(self, x: Array, measure: bool = True) -> list[int]:
        """The elements of an integer operand, flat: axes, permutations, sizes. They may be symbols.

        A program that calls routines can `measure` those that depend on data, if they are not negative.
        """
        raise NotImplementedError

    def one_int(self, x: Array) -> Any:
        """The one element of an integer operand."""
        if x.size != 1:
            raise invalid(f"expected a scalar, got shape {list(x.shape)}")
        return self.ints(x)[0]

    def extents(self, values: Any, dtype: Any) -> Array:
        """An array made of one extent (a scalar) or of a sequence of them (a vector)."""
        raise NotImplementedError

    # Errors that depend on data, and state.

    def check(self, ok: Array, error: Callable[[], Exception]) -> None:
        """Raises `error()` unless all of `ok` is true. `error` only ever runs on NumPy arrays, so it may read them."""
        raise NotImplementedError

    def read(self, variable: Variable) -> Array:
        raise NotImplementedError

    def write(self, variable: Variable, value: Array) -> None:
        raise NotImplementedError

    def update(self, variable: Variable, change: Callable[[Array], Array]) -> None:
        """Replaces a variable's value by a function of it, with no other update in between.

        If `change` scatters into the old value, that must be its last use of it, after all checks.
        """
        old = self.read(variable)
        self.write(variable, self.cast(change(old), old.dtype))

    def exclusively(self, variables: Sequence[Variable], work: Callable[[], Any]) -> Any:
        """Calls `work`, which reads and writes the variables, with no other update in between."""
        return work()  # a compiled region has the locks of all that it writes

    def case(self, index: Array, branches: Sequence[Callable[[], list[Array]]]) -> list[Array]:
        """Runs the branch that the scalar `index` selects; out of range selects the last."""
        raise NotImplementedError

    def loop(
        self, proceed: Callable[[list[Array]], Array], body: Callable[[list[Array]], list[Array]], state: list[Array]
    ) -> list[Array]:
        """Replaces `state` by `body(state)` while the boolean scalar `proceed(state)` holds."""
        raise NotImplementedError

    def pack_variants(self) -> None:
        """Asks leave to hold variants as strings, which must then not outlive the compiled code."""
        raise NotKnown("it needs a list that changes its length, or holds variants")

    # Making arrays.

    def full(self, shape: Sequence[Any], value: Any, dtype: Any) -> Array:
        return self.broadcast(self.scalar(value, dtype), shape)

    def zeros(self, shape: Sequence[Any], dtype: Any) -> Array:
        return self.full(shape, b"" if np.dtype(dtype).kind == "O" else 0, dtype)

    def scalar(self, value: Any, dtype: Any) -> Array:
        """A Python number, an extent or a scalar array as a scalar of the given type."""
        if isinstance(value, _SCALARS):
            return np.asarray(value, dtype)
        return self.cast(value, dtype) if hasattr(value, "dtype") else self.extents(value, dtype)

    def iota(self, size: Any, dtype: Any = INT64) -> Array:
        """0, 1, ... size - 1."""
        if size < 0:
            raise invalid(f"a size must not be negative, got {size}")
        return self.apply("iota", (), (size,), np.dtype(dtype))

    # Elementwise. The operators + - * / // % & | ^ ~ < <= > >= == != and abs() are also primitives.

    def _alike(self, operands: Sequence[Array]) -> list[Array]:
        """Brings operands to one type."""
        kinds = [x.dtype for x in operands if hasattr(x, "dtype")]
        dtype = kinds[0] if kinds else np.result_type(*operands)
        if any(kind != dtype for kind in kinds):
            dtype = np.result_type(*(FLOAT32 if kind in HALVES else kind for kind in kinds))
        if dtype.kind in "biu" and any(type(x) is float for x in operands):
            dtype = np.dtype(np.float64)
        return [self.scalar(x, dtype) for x in operands]

    def map(self, name: str, *operands: Array) -> Array:
        """Applies an elementwise primitive, broadcasting its operands."""
        alike = self._alike(operands)
        dtype = alike[0].dtype
        if name in PREDICATES:
            dtype = BOOL
        elif dtype.kind == "c" and name in ("abs", "real", "imag"):
            dtype = np.finfo(dtype).dtype
        elif name == "complex":
            dtype = np.result_type(dtype, np.complex64)
        elif name == "div" and dtype.kind in "biu":
            return self.map(name, *(self.cast(x, np.float64) for x in alike))
        return self.apply(name, alike, broadcast_shapes(*(x.shape for x in alike)), dtype)

    exp = _elementwise("exp")
    expm1 = _elementwise("expm1")
    log = _elementwise("log")
    log1p = _elementwise("log1p")
    sqrt = _elementwise("sqrt")
    tanh = _elementwise("tanh")
    sigmoid = _elementwise("sigmoid")
    erf = _elementwise("erf")
    erfc = _elementwise("erfc")
    lgamma = _elementwise("lgamma")
    pow = _elementwise("pow")
    floor = _elementwise("floor")
    ceil = _elementwise("ceil")
    rint = _elementwise("rint")
    sin = _elementwise("sin")
    cos = _elementwise("cos")
    tan = _elementwise("tan")
    asin = _elementwise("asin")
    acos = _elementwise("acos")
    atan = _elementwise("atan")
    atan2 = _elementwise("atan2")
    sinh = _elementwise("sinh")
    cosh = _elementwise("cosh")
    asinh = _elementwise("asinh")
    acosh = _elementwise("acosh")
    atanh = _elementwise("atanh")
    real = _elementwise("real")
    imag = _elementwise("imag")
    conj = _elementwise("conj")
    make_complex = _elementwise("complex")
    signbit = _elementwise("signbit")
    maximum, minimum = _elementwise("max"), _elementwise("min")
    """NaN in either operand gives NaN."""
    rem = _elementwise("rem")
    """The remainder with the dividend's sign. Like `//` and `%`, it gives 0 for an integer divisor of 0."""
    shift_left, shift_right = _elementwise("shl"), _elementwise("shr")
    """The count must be less than the type's width."""

    def where(self, condition: Array, yes: Array, no: Array) -> Array:
        condition = self.scalar(condition, BOOL)
        yes, no = self._alike((yes, no))
        shape = broadcast_shapes(condition.shape, yes.shape, no.shape)
        return self.apply("where", (condition, yes, no), shape, yes.dtype)

    def clip(self, x: Array, low: Array, high: Array) -> Array:
        return self.minimum(self.maximum(x, low), high)

    def cast(self, x: Array, dtype: Any) -> Array:
        """Converts as C does. A float outside an integer type's range gives what it gives on x86-64."""
        return x if x.dtype == dtype else self.apply("cast", (x,), x.shape, np.dtype(dtype))

    def widen(self, x: Array) -> Array:
        """Half and bfloat16 as float32, for arithmetic in several steps; other types as they are."""
        return self.cast(x, FLOAT32) if x.dtype in HALVES else x

    def bitcast(self, x: Array, dtype: Any) -> Array:
        """The same bits as another type of the same width."""
        if np.dtype(dtype).itemsize != x.dtype.itemsize:
            raise invalid(f"cannot read {x.dtype} as {np.dtype(dtype)}")
        return self.apply("bitcast", (x,), x.shape, np.dtype(dtype))

    # Movement.

    def broadcast(self, x: Array, shape: Sequence[Any]) -> Array:
        shape = tuple(shape)
        if x.ndim > len(shape) or any(n < 0 for n in shape) or broadcast_shapes(x.shape, shape) != shape:
            raise invalid(f"cannot broadcast shape {list(x.shape)} to {list(shape)}")
        return self.apply("broadcast", (x,), shape, x.dtype)

    def reshape(self, x: Array, shape: Sequence[Any]) -> Array:
        """One extent may be -1, unless the others hold no elements."""
        limits.check_rank(result := list(shape))
        open_axes = [axis for axis, extent in enumerate(result) if extent < 0]
        if len(open_axes) == 1 and result[open_axes[0]] == -1:
            rest = math.prod(extent for axis, extent in enumerate(result) if axis != open_axes[0])
            if rest != 0:
                result[open_axes.pop()] = x.size // rest
        if open_axes or math.prod(result) != x.size:
            raise invalid(f"cannot reshape a tensor of shape {list(x.shape)} ({x.size} values) to {list(shape)}")
        return self.apply("reshape", (x,), tuple(result), x.dtype)

    def transpose(self, x: Array, order: Sequence[Any]) -> Array:
        order = tuple(axis.__index__() for axis in order)
        if sorted(order) != list(range(x.ndim)):
            raise invalid(f"{list(order)} is not a permutation of the axes of shape {list(x.shape)}")
        return self.apply("transpose", (x,), tuple(x.shape[axis] for axis in order), x.dtype, order=order)

    def moveaxis(self, x: Array, source: Any, destination: Any) -> Array:
        order = list(range(x.ndim))
        order.insert(normal_axis(destination, x.ndim), order.pop(normal_axis(source, x.ndim)))
        return self.transpose(x, order)

    def slice(self, x: Array, starts: Sequence[Any], sizes: Sequence[Any], steps: Sequence[Any] | None = None) -> Array:
        """Takes `sizes[axis]` elements from `starts[axis]` on, `steps[axis]` apart. A step may be negative."""
        steps = (1,) * x.ndim if steps is None else tuple(step.__index__() for step in steps)
        if not len(starts) == len(sizes) == len(steps) == x.ndim or not all(map(_fits, starts, sizes, steps, x.shape)):
            raise invalid(f"a slice of size {list(sizes)} at {list(starts)} does not fit in shape {list(x.shape)}")
        return self.apply("slice", (x,), tuple(sizes), x.dtype, starts=tuple(starts), steps=steps)

    def narrow(self, x: Array, axis: Any, start: Any, size: Any, step: Any = 1) -> Array:
        """`slice` along one axis."""
        axis = normal_axis(axis, x.ndim)
        starts, sizes, steps = [0] * x.ndim, list(x.shape), [1] * x.ndim
        starts[axis], sizes[axis], steps[axis] = start, size, step
        return self.slice(x, starts, sizes, steps)

    def flip(self, x: Array, axis: Any) -> Array:
        return self.narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    def pad(self, x: Array, widths: Sequence[Sequence[Any]], value: Array = None) -> Array:
        """Adds `widths[axis]` = (before, after) copies of the scalar `value`, zero by default."""
        if len(widths) != x.ndim or any(before < 0 or after < 0 for before, after in widths):
            raise invalid(f"cannot pad shape {list(x.shape)} by {[list(pair) for pair in widths]}")
        if all(is_always_zero(n) for pair in widths for n in pair):
            return x
        fill = self.zeros((), x.dtype) if value is None else self.reshape(self.scalar(value, x.dtype), ())
        shape = tuple(before + extent + after for extent, (before, after) in zip(x.shape, widths))
        return self.apply("pad", (x, fill), shape, x.dtype, before=tuple(before for before, _ in widths))

    def concat(self, parts: Sequence[Array], axis: Any) -> Array:
        parts = self._alike(parts)
        first = parts[0].shape
        axis = normal_axis(axis, len(first))
        for shape in (part.shape for part in parts):
            if len(shape) != len(first) or shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]:
                raise invalid(f"cannot join shapes {list(first)} and {list(shape)} along axis {axis}")
        shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
        return self.apply("concat", parts, shape, parts[0].dtype, axis=axis)

    def stack(self, parts: Sequence[Array], axis: Any = 0) -> Array:
        axis = normal_axis(axis, parts[0].ndim + 1)
        return self.concat([self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)

    def windows(self, x: Array, sizes: Sequence[Any], strides: Sequence[Any], dilations: Sequence[Any]) -> Array:
        """Every whole window of `x` [batch, *space, channels], as [batch, *positions, *sizes, channels]. No copy."""
        shape = (x.shape[0], *self._positions(x, sizes, strides, dilations), *sizes, x.shape[-1])
        return self.apply("windows", (x,), shape, x.dtype, strides=tuple(strides), dilations=tuple(dilations))

    def _positions(self, x: Array, sizes: Sequence[Any], strides: Sequence[Any], dilations: Sequence[Any]) -> list[Any]:
        if not len(sizes) == len(strides) == len(dilations) == x.ndim - 2:
            raise invalid(f"a window of size {list(sizes)} needs an input of rank {len(sizes) + 2}, got {x.shape}")
        if any(n < 1 for n in (*sizes, *strides, *dilations)):
            raise invalid(f"window size {sizes}, strides {strides} and dilations {dilations} must be positive")
        return [
            max((extent - (size - 1) * dilation - 1) // stride + 1, 0)
            for extent, size, stride, dilation in zip(x.shape[1:-1], sizes, strides, dilations)
        ]

    # Indexing by data.

    def gather(self, x: Array, indices: Array, axis: Any = 0) -> Array:
        """Replaces `axis` by the axes of `indices`. Indices are clamped into range: `check` them first."""
        axis = normal_axis(axis, x.ndim)
        if is_empty(x.shape[axis]) and indices.size != 0:
            raise invalid(f"cannot gather from the empty axis {axis} of shape {list(x.shape)}")
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return self.apply("gather", (x, indices), shape, x.dtype, axis=axis)

    def scatter(self, kind: str, x: Array, indices: Array, updates: Array) -> Array:
        """`x` with `updates[i]` combined into row `indices[i]`, in order. Indices out of range are dropped.

        `kind` is set, sum, prod, min or max. `updates` has shape `indices.shape + x.shape[1:]`.
        """
        if x.ndim == 0 or tuple(updates.shape) != (*indices.shape, *x.shape[1:]):
            shapes = f"updates {list(updates.shape)} at indices {list(indices.shape)} into {list(x.shape)}"
            raise invalid(f"cannot scatter {shapes}")
        return self.apply("scatter", (x, indices, self.cast(updates, x.dtype)), x.shape, x.dtype, kind=kind)

    # Reductions. Integers wrap in their own type; half and bfloat16 accumulate in float32.
    # A float sum's error must not grow with its length, except in `scatter`, and in a `scan` of float64.

    def reduce(self, kind: str, x: Array, axes: Sequence[Any] | None = None, keepdims: bool = False) -> Array:
        """`kind` is sum, prod, min or max; on booleans min is "all" and max is "any". NaN propagates."""
        axes = tuple(range(x.ndim) if axes is None else sorted({normal_axis(axis, x.ndim) for axis in axes}))
        shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
        wide = self.widen(x)
        result = self.cast(self.apply("reduce", (wide,), shape, wide.dtype, kind=kind, axes=axes), x.dtype)
        return self.reshape(result, [1 if a in axes else n for a, n in enumerate(x.shape)]) if keepdims else result

    def scan(self, kind: str, x: Array, axis: Any) -> Array:
        """The inclusive running sum, prod, min or max."""
        wide = self.widen(x)
        return self.cast(
            self.apply("scan", (wide,), x.shape, wide.dtype, kind=kind, axis=normal_axis(axis, x.ndim)), x.dtype
        )

    def argsort(self, x: Array) -> Array:
        """The int64 indices that sort the last axis upwards; equal values keep their order and NaN comes last."""
        return self.apply("argsort", (self.widen(x),), x.shape, INT64)

    def dot(self, a: Array, b: Array) -> Array:
        """The matrix product over the last two axes; the others broadcast."""
        a, b = self._alike((a, b))
        if a.ndim < 2 or b.ndim < 2 or a.shape[-1] != b.shape[-2]:
            raise invalid(f"Matrix size-incompatible: {list(a.shape)} times {list(b.shape)}")
        shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        wide = self.widen(a), self.widen(b)
        return self.cast(self.apply("dot", wide, shape, wide[0].dtype), a.dtype)

    def conv(self, x: Array, filters: Array, strides: Sequence[Any], dilations: Sequence[Any]) -> Array:
        """Correlates `x` [batch, *space, channels] with `filters` [*window, channels / groups, outputs], unpadded."""
        x, filters = self._alike((x, filters))
        positions = self._positions(x, filters.shape[:-2], strides, dilations)
        channels, depth, outputs = x.shape[-1], filters.shape[-2], filters.shape[-1]
        if depth == 0 or channels == 0 or channels % depth != 0 or outputs % (channels // depth) != 0:
            raise invalid(f"filters of shape {list(filters.shape)} do not fit an input of shape {list(x.shape)}")
        wide = self.widen(x), self.widen(filters)
        shape = (x.shape[0], *positions, outputs)
        result = self.apply("conv", wide, shape, wide[0].dtype, strides=tuple(strides), dilations=tuple(dilations))
        return self.cast(result, x.dtype)

    def fft(self, kind: str, x: Array, lengths: Sequence[Any]) -> Array:
        """`kind` is fft, ifft, rfft or irfft, over the last `len(lengths)` axes, cropped or padded to `lengths`."""
        lengths = tuple(length.__index__() for length in lengths)
        if x.ndim < len(lengths) or any(length < 1 for length in lengths):
            raise invalid(f"cannot transform shape {list(x.shape)} with lengths {list(lengths)}")
        shape = (*x.shape[: -len(lengths)], *lengths[:-1], lengths[-1] // 2 + 1 if kind == "rfft" else lengths[-1])
        dtype = np.finfo(x.dtype).dtype if kind == "irfft" else np.result_type(x.dtype, np.complex64)
        return self.apply("fft", (x,), shape, dtype, kind=kind, lengths=lengths)
