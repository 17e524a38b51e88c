"""Typed vector values, and moving them to and from memory."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.compiler.llvm.builder import Builder, Index, Int
from tensorlet.core.arrays import BOOL, HALVES

INT32, INT64, UINT8 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint8)


def is_real(dtype: np.dtype) -> bool:
    """Whether LLVM holds the type as floating point. Half and bfloat16 are held as their bits."""
    return dtype.kind == "f" and dtype.itemsize > 2


def element(dtype: np.dtype) -> str:
    if is_real(dtype):
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def _number(value: Any, dtype: np.dtype) -> str:
    typed = np.asarray(value).astype(dtype)
    if is_real(dtype):
        return "0x" + struct.pack(">d", float(typed)).hex()
    if dtype == BOOL:
        return "true" if typed else "false"
    return str(typed.view(f"i{dtype.itemsize}"))


def _arithmetic(real: str, whole: str) -> tuple[Any, Any]:
    def method(self: Vector, other: Any) -> Vector:
        return self.binary(real if is_real(self.dtype) else whole, other)

    return method, lambda self, other: method(self.like(other), self)


def _comparison(real: str, whole: str) -> Any:
    def method(self: Vector, other: Any) -> Vector:
        sign = "" if whole in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
        test = f"fcmp {real}" if is_real(self.dtype) else f"icmp {sign}{whole}"
        return self.made(f"{test} {self.type} {self}, {self.like(other)}", BOOL)

    return method


class Vector:
    __slots__ = ("builder", "dtype", "lanes", "name", "type")

    def __init__(self, builder: Builder, name: str, dtype: np.dtype, lanes: int) -> None:
        self.builder, self.name, self.dtype, self.lanes = builder, name, dtype, lanes
        self.type = f"<{lanes} x {element(dtype)}>"

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        """How intrinsics' names spell the type."""
        return f"v{self.lanes}{f'f{8 * self.dtype.itemsize}' if is_real(self.dtype) else element(self.dtype)}"

    @property
    def is_literal(self) -> bool:
        return self.name[0] != "%"

    def renamed(self, name: str) -> Vector:
        return Vector(self.builder, name, self.dtype, self.lanes)

    def made(self, instruction: str, dtype: np.dtype | None = None) -> Vector:
        return Vector(self.builder, self.builder.op(instruction), self.dtype if dtype is None else dtype, self.lanes)

    def like(self, value: Any) -> Vector:
        return value if isinstance(value, Vector) else literal(self.builder, value, self.dtype, self.lanes)

    def binary(self, instruction: str, other: Any) -> Vector:
        return self.made(f"{instruction} {self.type} {self}, {self.like(other)}")

    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "")
    __and__, __or__, __xor__ = (_arithmetic("", name)[0] for name in ("and", "or", "xor"))
    __lshift__ = _arithmetic("", "shl")[0]
    __lt__, __le__, equals = _comparison("olt", "lt"), _comparison("ole", "le"), _comparison("oeq", "eq")
    __gt__, __ge__, differs = _comparison("ogt", "gt"), _comparison("oge", "ge"), _comparison("une", "ne")

    def __rshift__(self, count: Any) -> Vector:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", count)

    def __neg__(self) -> Vector:
        return self.made(f"fneg {self.type} {self}") if is_real(self.dtype) else 0 - self

    def __invert__(self) -> Vector:
        return self ^ -1

    def __abs__(self) -> Vector:
        return self.intrinsic("fabs") if is_real(self.dtype) else (self < 0).choose(-self, self)

    def intrinsic(self, name: str, *others: Any) -> Vector:
        arguments = [(self.type, self.like(operand)) for operand in (self, *others)]
        return self.renamed(self.builder.call(self.type, f"llvm.{name}.{self.suffix}", *arguments))

    def times_plus(self, factor: Any, addend: Any) -> Vector:
        """Fused where the processor can."""
        return self.intrinsic("fmuladd", factor, addend) if is_real(self.dtype) else self * factor + addend

    def choose(self, yes: Any, no: Any) -> Vector:
        model = yes if isinstance(yes, Vector) else no
        return model.made(f"select {self.type} {self}, {model.type} {model.like(yes)}, {model.type} {model.like(no)}")

    def at_least(self, bound: Any) -> Vector:
        """One instruction on x86. Keeps a NaN in `self`, but not one in `bound`."""
        return (self < bound).choose(bound, self)

    def at_most(self, bound: Any) -> Vector:
        return (self > bound).choose(bound, self)

    def converted(self, instruction: str, dtype: Any) -> Vector:
        dtype = np.dtype(dtype)
        if element(dtype) == element(self.dtype):
            return Vector(self.builder, self.name, dtype, self.lanes)
        return self.made(f"{instruction} {self.type} {self} to <{self.lanes} x {element(dtype)}>", dtype)

    def bits(self, dtype: Any) -> Vector:
        return self.converted("bitcast", dtype)

    def resized(self, dtype: Any) -> Vector:
        """An integer or boolean as another integer type."""
        if self.dtype != BOOL and np.dtype(dtype).itemsize < self.dtype.itemsize:
            return self.converted("trunc", dtype)
        return self.converted("sext" if self.dtype.kind == "i" else "zext", dtype)

    def shuffled(self, lanes: list[int], other: Vector | None = None) -> Vector:
        """Picks lanes; those of `other` are numbered after this vector's."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        name = self.builder.op(f"shufflevector {self.type} {self}, {self.type} {other or 'poison'}, {mask}")
        return Vector(self.builder, name, self.dtype, len(lanes))

    def folded(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """All lanes combined into one, half with half."""
        half = self.lanes // 2
        if not half:
            return self
        return combine(self.shuffled(list(range(half))), self.shuffled(list(range(half, 2 * half)))).folded(combine)

    def lane(self, number: int) -> str:
        return self.builder.op(f"extractelement {self.type} {self}, i32 {number}")


def literal(builder: Builder, value: Any, dtype: np.dtype, lanes: int) -> Vector:
    return Vector(builder, f"splat ({element(dtype)} {_number(value, dtype)})", dtype, lanes)


def splat(builder: Builder, scalar: Any, dtype: np.dtype, lanes: int) -> Vector:
    kind = element(dtype)
    one = Vector(builder, builder.op(f"insertelement <1 x {kind}> poison, {kind} {scalar}, i32 0"), dtype, 1)
    return one if lanes == 1 else one.shuffled([0] * lanes)


def ramp(builder: Builder, stride: Int, lanes: int, dtype: np.dtype = INT64) -> Vector:
    """0, stride, 2 stride and so on."""
    if isinstance(stride, Index):
        return ramp(builder, 1, lanes) * splat(builder, stride, INT64, lanes)
    items = ", ".join(f"{element(dtype)} {lane * stride}" for lane in range(lanes))
    return Vector(builder, f"<{items}>", dtype, lanes)


def transposed(rows: list[Vector]) -> list[Vector]:
    """The columns of a square of vectors: each round swaps the off-diagonal blocks of one size."""
    rows, lanes, size = list(rows), len(rows), 1
    while size < lanes:
        low = [lane - size + lanes if lane & size else lane for lane in range(lanes)]
        for top in (number for number in range(lanes) if not number & size):
            upper, lower = rows[top], rows[top + size]
            rows[top], rows[top + size] = upper.shuffled(low, lower), upper.shuffled([n + size for n in low], lower)
        size *= 2
    return rows


def first_lanes(builder: Builder, count: Int | None, lanes: int) -> Vector:
    """True in the first `count` lanes, or in all for None. `count` may be negative, or more than `lanes`."""
    if count is None:
        return literal(builder, True, BOOL, lanes)
    if isinstance(count, Index):
        narrow = builder.op(f"trunc i64 {builder.smaller(count, lanes)} to i32")
        return ramp(builder, 1, lanes, INT32) < splat(builder, narrow, INT32, lanes)
    return Vector(builder, f"<{', '.join(f'i1 {int(lane < count)}' for lane in range(lanes))}>", BOOL, lanes)


def _stored(dtype: np.dtype) -> np.dtype:
    return UINT8 if dtype == BOOL else np.dtype(np.uint16) if dtype in HALVES else dtype


def _pointers(builder: Builder, address: str, offsets: Vector, dtype: np.dtype) -> tuple[str, str]:
    name = builder.op(f"getelementptr {element(dtype)}, ptr {address}, {offsets.type} {offsets}")
    return f"<{offsets.lanes} x ptr>", name


def _spacing(builder: Builder, stride: Int, lanes: int) -> Vector:
    small = not isinstance(stride, Index) and abs(stride) * lanes < 1 << 31
    return ramp(builder, stride, lanes, INT32 if small else INT64)


def load(
    builder: Builder,
    address: str,
    dtype: np.dtype,
    lanes: int,
    stride: Int | Vector = 1,
    count: Int | None = None,
    fresh: bool = False,
) -> Vector:
    """Loads elements `stride` apart, or at a vector of offsets. Lanes past `count` touch no memory.

    Equal loads are merged, unless `fresh` says that the kernel itself writes this memory.
    """
    stored = _stored(dtype)
    blank = literal(builder, 0, stored, lanes)
    write = builder.do if fresh else builder.op
    step = stride if isinstance(stride, int) else None
    if step == 0:
        result = splat(builder, write(f"load {element(stored)}, ptr {address}, align 1"), stored, lanes)
    elif count is None and (step == 1 or (lanes == 1 and not isinstance(stride, Vector))):
        result = blank.renamed(write(f"load {blank.type}, ptr {address}, align 1"))
    else:
        mask = first_lanes(builder, count, lanes)
        if step == 1:
            function, source = f"llvm.masked.load.{blank.suffix}.p0", ("ptr", address)
        else:
            offsets = stride if isinstance(stride, Vector) else _spacing(builder, stride, lanes)
            function, source = (
                f"llvm.masked.gather.{blank.suffix}.v{lanes}p0",
                _pointers(builder, address, offsets, stored),
            )
        arguments = source, ("i32", stored.itemsize), (mask.type, mask), (blank.type, blank)
        result = blank.renamed(builder.call(blank.type, function, *arguments, pure=not fresh))
    return result.differs(0) if dtype == BOOL else Vector(builder, result.name, dtype, lanes)


def store(value: Vector, address: str, stride: Int = 1, count: Int | None = None) -> None:
    builder, lanes = value.builder, value.lanes
    value = value.resized(UINT8) if value.dtype == BOOL else value
    adjacent = lanes == 1 or (isinstance(stride, int) and stride == 1)
    if adjacent and count is None:
        builder.void(f"store {value.type} {value}, ptr {address}, align 1")
        return
    if adjacent and str(count) == "1":  # with such a mask, LLVM 22 stores a narrowed lane at its former width
        builder.void(f"store {element(value.dtype)} {value.lane(0)}, ptr {address}, align 1")
        return
    if adjacent:
        function, target = f"llvm.masked.store.{value.suffix}.p0", ("ptr", address)
    else:
        function = f"llvm.masked.scatter.{value.suffix}.v{lanes}p0"
        target = _pointers(builder, address, _spacing(builder, stride, lanes), value.dtype)
    mask = first_lanes(builder, count, lanes)
    builder.call("void", function, (value.type, value), target, ("i32", value.dtype.itemsize), (mask.type, mask))


def prefetch(builder: Builder, address: str, locality: int) -> None:
    """Locality 3 fetches into the first-level cache, 2 into the second."""
    builder.call("void", "llvm.prefetch.p0", ("ptr", address), ("i32", 0), ("i32", locality), ("i32", 1))
