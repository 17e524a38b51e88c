"""All the memory accesses of routines, each behind its check."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import binary
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Builder, Int
from tensorlet.compiler.routines import reals

_CODES = {"Words": "i8", "Bytes": "u1", "Flags": "?", "Floats": "f4", "Strings": "O"}
_CODES |= {"Ints": "i4", "Reals": "f4", "Doubles": "f8", "Addresses": "i8", "Raw": "u1"}
ARRAYS = {name: np.dtype(code) for name, code in _CODES.items()}
_OBJECTS = {"bytes": bytes, "ndarray": np.ndarray, "none": None}
_FUNCTIONS = [
    "PyBytes_FromStringAndSize",
    "PyErr_Occurred",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyLong_AsLongLong",
    "PyLong_FromLongLong",
    "Py_DecRef",
    "Py_IncRef",
]


def addresses() -> bytes:
    """A table of what differs between processes. Code is given it as `self`, and so needs no linker."""
    found = [*map(id, _OBJECTS.values()), *map(binary.address_of, [*_FUNCTIONS, ctypes.memmove])]
    return np.array(found, np.uint64).tobytes()


class Span(NamedTuple):
    data: str
    count: Int
    dtype: np.dtype
    writeable: str = "false"
    whole: str = ""
    """The `bytes` object, if this is all of one."""
    real: str = ""
    """The LLVM type of the elements, if they are read as floats."""
    are_addresses: bool = False


class Scaled(NamedTuple):
    """A float times a view, which can only be added to another view."""

    factor: Any
    view: Span


REALS = {"Reals": "float", "Doubles": "double"}


class Memory(Builder):
    """Writes a built-in function. It gives None from the block `decline`, or raises what CPython has."""

    def __init__(self) -> None:
        super().__init__()
        self._failure, self._thread = "refuse", ""
        for place, name in enumerate([*_OBJECTS, *_FUNCTIONS, "memmove"]):
            self.void(f"%{name} = load ptr, ptr {self._at('%self', binary.BYTES_DATA + 8 * place)}, align 1")

    def arguments(self, kinds: list[str]) -> list[Int | Span]:
        """Integers are read first, since reading one may run Python code."""
        self.expect(f"eq i64 %count, {len(kinds)}")
        things = [self.field("ptr", "%arguments", 8 * place) for place in range(len(kinds))]
        values: dict[str, Int | Span] = {}
        for thing, kind in sorted(zip(things, kinds), key=lambda pair: pair[1] != "int"):
            if kind == "int":
                values[thing] = self.do(f"call i64 %PyLong_AsLongLong(ptr {thing})")
                self.expect(f"eq ptr {self.do('call ptr %PyErr_Occurred()')}, null")
            elif kind == "bytes":
                values[thing] = self.text_of(thing)
            else:
                values[thing] = self.array_of(thing, ARRAYS[kind])._replace(
                    real=REALS.get(kind, ""), are_addresses=kind == "Addresses"
                )
        self._failure = "decline"
        return [values[thing] for thing in things]

    def unlock(self) -> None:
        """Releases the interpreter's lock until the function ends."""
        self._thread = self.do("call ptr %PyEval_SaveThread()")

    def _lock(self) -> None:
        if self._thread:
            self.void(f"call void %PyEval_RestoreThread(ptr {self._thread})")

    def returning(self, result: Int) -> str:
        """The finished text."""
        self._lock()
        self.void(f"ret ptr {self.do(f'call ptr %PyLong_FromLongLong(i64 {result})')}")
        self.label("decline")
        self._lock()
        self.void("br label %refuse")
        self.label("refuse")
        quiet = self.do(f"icmp eq ptr {self.do('call ptr %PyErr_Occurred()')}, null")
        outcome = self.do(f"select i1 {quiet}, ptr %none, ptr null")
        self.void(f"call void %Py_IncRef(ptr {outcome})")
        self.void(f"ret ptr {outcome}")
        return self.text("ptr @kernel(ptr %self, ptr %arguments, i64 %count)")

    def require(self, condition: str) -> None:
        passed = self.name("passed")
        self.void(f"br i1 {condition}, label %{passed}, label %{self._failure}")
        self.label(passed)

    def expect(self, comparison: str) -> None:
        self.require(self.do(f"icmp {comparison}"))

    def field(self, kind: str, pointer: str, offset: Int) -> str:
        return self.do(f"load {kind}, ptr {self._at(pointer, offset)}, align 1")

    def _at(self, pointer: str, index: Int, itemsize: int = 1) -> str:
        return self.do(f"getelementptr [{itemsize} x i8], ptr {pointer}, i64 {index}")

    def _element(self, view: Span, index: Int) -> str:
        self.expect(f"ult i64 {index}, {view.count}")
        return self._at(view.data, index, view.dtype.itemsize)

    def _number(self, pointer: str, size: int) -> str:
        value = self.do(f"load i{8 * size}, ptr {pointer}, align 1")
        return value if size == 8 else self.do(f"zext i{8 * size} {value} to i64")

    def text_of(self, thing: str) -> Span:
        self.expect(f"ne ptr {thing}, null")
        self.expect(f"eq ptr {self.field('ptr', thing, binary.TYPE)}, %bytes")
        return self.content_of(thing)._replace(whole=thing)

    def content_of(self, thing: str) -> Span:
        self.expect(f"ne ptr {thing}, null")
        return Span(self._at(thing, binary.BYTES_DATA), self.field("i64", thing, binary.BYTES_SIZE), ARRAYS["Bytes"])

    def array_of(self, thing: str, dtype: np.dtype) -> Span:
        self.expect(f"eq ptr {self.field('ptr', thing, binary.TYPE)}, %ndarray")
        self.expect(f"eq i32 {self.field('i32', thing, binary.RANK)}, 1")
        described, flags = self.field("ptr", thing, binary.DTYPE), self.field("i32", thing, binary.FLAGS)
        self.expect(f"eq i8 {self.field('i8', described, binary.KIND)}, {ord(dtype.kind)}")
        self.expect(f"ne i8 {self.field('i8', described, binary.BYTE_ORDER)}, {ord('>')}")
        self.expect(f"eq i64 {self.field('i64', described, binary.ITEMSIZE)}, {dtype.itemsize}")
        self.expect(f"ne i32 {self.do(f'and i32 {flags}, {binary.CONTIGUOUS}')}, 0")
        writeable = self.do(f"icmp ne i32 {self.do(f'and i32 {flags}, {binary.WRITEABLE}')}, 0")
        count = self.field("i64", self.field("ptr", thing, binary.SHAPE), 0)
        return Span(self.field("ptr", thing, binary.DATA), count, dtype, writeable)

    def part(self, view: Span, start: Int, stop: Int) -> Span:
        self.expect(f"ule i64 {start}, {stop}")
        self.expect(f"ule i64 {stop}, {view.count}")
        data = self._at(view.data, start, view.dtype.itemsize)
        return view._replace(data=data, count=self.do(f"sub i64 {stop}, {start}"), whole="")

    def read(self, view: Span, index: Int) -> Int | Span:
        pointer = self._element(view, index)
        if view.dtype.hasobject:
            return self.text_of(self.field("ptr", pointer, 0))
        if view.are_addresses:
            return self.content_of(self.field("ptr", pointer, 0))
        if view.real:
            return reals.Real(self.field(view.real, pointer, 0), view.real)
        if view.dtype == ARRAYS["Ints"]:
            return self.do(f"sext i32 {self.field('i32', pointer, 0)} to i64")
        return self._number(pointer, view.dtype.itemsize)

    def read_bytes(self, view: Span, at: Int, size: int) -> str:
        assert view.dtype.itemsize == 1
        return self._number(self.part(view, at, self.do(f"add i64 {at}, {size}")).data, size)

    def write_word(self, view: Span, at: Int, word: Int) -> None:
        assert view.dtype.itemsize == 1
        self.require(view.writeable)
        self.void(f"store i64 {word}, ptr {self.part(view, at, self.do(f'add i64 {at}, 8')).data}, align 1")

    def write(self, view: Span, index: Int, value: Int | Span) -> None:
        self.require(view.writeable)
        pointer, bits = self._element(view, index), 8 * view.dtype.itemsize
        if view.dtype.hasobject:
            self._write_string(pointer, value)
        elif view.real:
            self.void(f"store {view.real} {reals.converted(self, value, view.real)}, ptr {pointer}, align 1")
        else:
            value = value if bits == 64 else self.do(f"trunc i64 {value} to i{bits}")
            self.void(f"store i{bits} {value}, ptr {pointer}, align 1")

    def _write_string(self, pointer: str, text: Span) -> None:
        """Releasing anything but None could free a string that is being read, or run Python code."""
        assert text.dtype.itemsize == 1
        self.expect(f"eq ptr {self.field('ptr', pointer, 0)}, %none")
        if made := text.whole:
            self.void(f"call void %Py_IncRef(ptr {made})")
        else:
            made = self.do(f"call ptr %PyBytes_FromStringAndSize(ptr {text.data}, i64 {text.count})")
            self.expect(f"ne ptr {made}, null")
        self.void(f"store ptr {made}, ptr {pointer}, align 1")
        self.void("call void %Py_DecRef(ptr %none)")

    def copy(self, target: Span, source: Span) -> None:
        assert target.dtype == source.dtype and not target.dtype.hasobject
        self.require(target.writeable)
        self.expect(f"eq i64 {target.count}, {source.count}")
        self.move(target.data, source.data, self.do(f"mul i64 {source.count}, {source.dtype.itemsize}"))

    def move(self, target: str, source: str, size: Int) -> None:
        self.do(f"call ptr %memmove(ptr {target}, ptr {source}, i64 {size})")

    def accumulate(self, target: Span, addend: Span | Scaled) -> None:
        factor, source = addend if isinstance(addend, Scaled) else (1.0, addend)
        assert source.dtype.kind == "f" and source.dtype.itemsize <= target.dtype.itemsize
        self.expect(f"eq i64 {target.count}, {source.count}")

        def added(old: vectors.Vector, number: vectors.Vector, index: Int) -> vectors.Vector:
            place = self._at(source.data, index, source.dtype.itemsize)
            more = vectors.load(self, place, source.dtype, old.lanes, fresh=True)
            return more.converted("fpext", old.dtype).times_plus(number, old)

        self._update(target, factor, added)

    def divide(self, target: Span, divisor: Any) -> None:
        self._update(target, divisor, lambda old, number, index: old / number)

    def _update(self, target: Span, number: Any, change: Callable[..., vectors.Vector]) -> None:
        """`change` takes some adjacent floats, the number in as many lanes, and the index of the first."""
        assert target.dtype.kind == "f"
        self.require(target.writeable)
        dtype, number = target.dtype, reals.converted(self, number, target.real or "float")

        def step(lanes: int, index: Int) -> None:
            place = self._at(target.data, index, dtype.itemsize)
            old = vectors.load(self, place, dtype, lanes, fresh=True)
            vectors.store(change(old, vectors.splat(self, number, dtype, lanes), index), place)

        with self.nested():
            done: Any = 0
            for width in (32 // dtype.itemsize, 1):
                stop = self.index(self.do(f"and i64 {target.count}, {-width}"))
                self.each(done, stop, partial(step, width), width)
                done = stop
