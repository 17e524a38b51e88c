"""Routines as kernels, which run as rows of a program and without the interpreter's lock.

There a string is the address of a `bytes`, or of a place in the arena that has its size and content where a `bytes` has
them. New ones fill the arena from its end downwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from tensorlet.base import binary
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.llvm.builder import Builder, Int
from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.registers import LOWEST_TEXT, MISSING, TOP
from tensorlet.compiler.routines.translation import inline, parameter_kinds
from tensorlet.compiler.routines.views import ARRAYS, REALS, Memory, Span

_STRING_HEAD = binary.BYTES_DATA - binary.BYTES_SIZE


@cache
def kernel_text(routine: NativeRoutine, modes: tuple[str, ...], allocates: bool) -> str:
    """Each parameter is a `number`, a `scalar` in memory, an array to `read`, or one to `clear` and fill or to `fill`.

    An array takes two arguments, its place and its size. Then come the place for the returned number and, if the
    routine makes strings or reserves memory, the registers.
    """
    memory = _RowMemory()
    arguments = memory.row_arguments(parameter_kinds(routine.source, routine.reals), modes, allocates)
    return memory.returning(inline(memory, routine.source, arguments))


class _RowMemory(Memory):
    def __init__(self) -> None:
        Builder.__init__(self)
        self._failure, self._position = "decline", 0
        self._returned = self._registers = ""

    def _word(self) -> str:
        self._position += 1
        return self.field("i64", "%arguments", 16 * self._position - 8)

    def _pointer(self) -> str:
        base = self.field("ptr", self._at("%bases", self.field("i64", "%arguments", 16 * self._position), 8), 0)
        return self._at(base, self._word())

    def row_arguments(self, kinds: Sequence[str], modes: Sequence[str], allocates: bool) -> list[Any]:
        values: list[Any] = []
        rest = iter(modes)
        for kind in kinds:
            if kind in ("Begin", "End"):
                values.append("%" + kind.lower())
            elif (mode := next(rest)) in ("number", "scalar"):
                values.append(self._word() if mode == "number" else self.field("i64", self._pointer(), 0))
            else:
                dtype = ARRAYS["Bytes" if kind == "bytes" else kind]
                view = Span(self._pointer(), self._word(), dtype, str(mode != "read").lower(), real=REALS.get(kind, ""))
                if mode == "clear":
                    size = self.do(f"mul i64 {view.count}, {dtype.itemsize}")
                    self.call("ptr", "memset", ("ptr", view.data), ("i32", 0), ("i64", size), pure=False)
                values.append(view)
        self._returned, self._registers = self._pointer(), self._pointer() if allocates else ""
        return values

    def returning(self, result: Int) -> str:
        self.void(f"store i64 {result}, ptr {self._returned}")
        self.void("ret void")
        self.label("decline")
        self.void(f"store i64 {driver.FAILED}, ptr {self._at('%bases', driver.RESUME - driver.FIRST_BASE, 8)}")
        self.void("ret void")
        return self.text("void @kernel(ptr %arguments, ptr %bases, i64 %begin, i64 %end, ptr %scratch)")

    def text_of(self, thing: str) -> Span:
        return self.content_of(thing)._replace(whole=thing)

    def move(self, target: str, source: str, size: Int) -> None:
        self.call("ptr", "memmove", ("ptr", target), ("ptr", source), ("i64", size), pure=False)

    def _write_string(self, pointer: str, text: Span) -> None:
        assert text.dtype.itemsize == 1
        self.void(f"store ptr {text.whole or self._new_string(text)}, ptr {pointer}, align 1")

    def _take(self, count: Int, alignment: int) -> str:
        """Bytes from the arena's end."""
        lowest, top, missing = (self._at(self._registers, number, 8) for number in (LOWEST_TEXT, TOP, MISSING))
        start = self.do(f"sub i64 {self.field('i64', lowest, 0)}, {count}")
        start = self.do(f"and i64 {start}, {-alignment}")
        fits, size = (
            self.do(f"icmp sge i64 {start}, {self.field('i64', top, 0)}"),
            self.do(f"add i64 {count}, {alignment}"),
        )
        self.void(f"store i64 {self.do(f'select i1 {fits}, i64 0, i64 {size}')}, ptr {missing}")
        self.require(fits)
        self.void(f"store i64 {start}, ptr {lowest}")
        return self._at(self.field("ptr", "%bases", 8), start)

    def reserve(self, size: Int) -> str:
        return self.do(f"ptrtoint ptr {self._take(size, 64)} to i64")

    def memory_at(self, address: Int, size: Int) -> Span:
        return Span(self.do(f"inttoptr i64 {address} to ptr"), size, ARRAYS["Bytes"], "true")

    def _new_string(self, text: Span) -> str:
        place = self._take(self.do(f"add i64 {text.count}, {_STRING_HEAD}"), 8)
        self.void(f"store i64 {text.count}, ptr {place}")
        self.move(self._at(place, _STRING_HEAD), text.data, text.count)
        return self._at(place, -binary.BYTES_SIZE)
