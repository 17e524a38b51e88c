"""What a kernel holds in place of a NumPy array while it is traced."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import Extent
from tensorlet.compiler.ir.values import Value
from tensorlet.core.arrays import Arrays, NotKnown
from tensorlet.core.sizes import larger, smaller


def _operator(name: str) -> tuple[Any, Any]:
    return (lambda self, other: self.xp.map(name, self, other)), (lambda self, other: self.xp.map(name, other, self))


def _bound(index: Extent, extent: Extent, lowest: int, highest: Extent) -> Extent:
    return larger(index + extent, lowest) if index < 0 else smaller(index, highest)


class Traced:
    __slots__ = ("dtype", "ndim", "shape", "value", "xp")
    __array_ufunc__ = None

    def __init__(self, xp: Arrays, value: Value) -> None:
        self.xp, self.value, self.shape, self.dtype, self.ndim = xp, value, value.shape, value.dtype, len(value.shape)

    @property
    def size(self) -> Extent:
        return self.value.size

    def astype(self, dtype: Any) -> Any:
        return self.xp.cast(self, np.dtype(dtype))

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub")
    __mul__, __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator("div")
    __floordiv__, __rfloordiv__ = _operator("floordiv")
    __mod__, __rmod__ = _operator("mod")
    __pow__, __rpow__ = _operator("pow")
    __and__, __rand__ = _operator("and")
    __or__, __ror__ = _operator("or")
    __xor__, __rxor__ = _operator("xor")
    __lshift__, __rlshift__ = _operator("shl")
    __rshift__, __rrshift__ = _operator("shr")
    __lt__, __gt__ = _operator("lt")
    __le__, __ge__ = _operator("le")
    __eq__ = _operator("eq")[0]
    __ne__ = _operator("ne")[0]

    def __neg__(self) -> Any:
        return self.xp.map("neg", self)

    def __abs__(self) -> Any:
        return self.xp.map("abs", self)

    def __invert__(self) -> Any:
        return self.xp.map("not", self)

    def __bool__(self) -> bool:
        raise NotKnown("its kernel branches on a value")

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise NotKnown("its kernel needs NumPy for these inputs")

    def __getitem__(self, index: Any) -> Any:
        """NumPy's basic indexing."""
        parts = list(index) if isinstance(index, tuple) else [index]
        if not any(part is Ellipsis for part in parts):
            parts.append(Ellipsis)
        at = next(position for position, part in enumerate(parts) if part is Ellipsis)
        spare = self.ndim - sum(part is not None for part in parts) + 1
        if spare < 0:
            raise IndexError(f"too many indices for shape {list(self.shape)}")
        parts[at : at + 1] = [slice(None)] * spare
        ranges, shape, extents = [], [], iter(self.shape)
        for part in parts:
            if part is None:
                shape.append(1)
            elif isinstance(part, slice):
                ranges.append(self._range(part, next(extents)))
                shape.append(ranges[-1][1])
            else:
                extent = next(extents)
                ranges.append((part + extent if part < 0 else part, 1, 1))
        return self.xp.reshape(self.xp.slice(self, *zip(*ranges)) if ranges else self, shape)

    @staticmethod
    def _range(part: slice, extent: Extent) -> tuple[Extent, Extent, int]:
        step = 1 if part.step is None else int(part.step)
        limits = (0, extent) if step > 0 else (-1, extent - 1)
        first, last = limits if step > 0 else limits[::-1]
        start = first if part.start is None else _bound(part.start, extent, *limits)
        stop = last if part.stop is None else _bound(part.stop, extent, *limits)
        span = stop - start if step > 0 else start - stop
        return start, larger((span + abs(step) - 1) // abs(step), 0), step
