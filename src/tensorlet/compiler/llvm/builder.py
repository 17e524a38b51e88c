"""Writes one function as LLVM text. Equal pure instructions are written once, so no optimiser has to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

Int: TypeAlias = Any
"""A Python int, or an `Index` that is only known when the code runs."""


class Index:
    """A 64-bit integer, kept as a linear form so that constant parts end up in addressing modes."""

    __slots__ = ("builder", "constant", "terms")

    def __init__(self, builder: Builder, terms: dict[str, int], constant: int = 0) -> None:
        self.builder, self.terms, self.constant = builder, terms, constant

    def __add__(self, other: Int) -> Int:
        if not isinstance(other, Index):
            return Index(self.builder, self.terms, self.constant + other)
        terms = dict(self.terms)
        for name, factor in other.terms.items():
            terms[name] = terms.get(name, 0) + factor
        terms = {name: factor for name, factor in terms.items() if factor}
        return Index(self.builder, terms, self.constant + other.constant) if terms else self.constant + other.constant

    def __mul__(self, other: Int) -> Int:
        if not isinstance(other, Index):
            terms = {name: factor * other for name, factor in self.terms.items()}
            return Index(self.builder, terms, self.constant * other) if other else 0
        return self.builder.integer("mul", self - self.constant, other) + other * self.constant

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Int) -> Int:
        return self + other * -1

    def __rsub__(self, other: Int) -> Int:
        return self * -1 + other

    def __floordiv__(self, other: Int) -> Int:
        """Only for operands that are not negative."""
        if not isinstance(other, Index) and all(n % other == 0 for n in (*self.terms.values(), self.constant)):
            terms = {name: factor // other for name, factor in self.terms.items()}
            return Index(self.builder, terms, self.constant // other)
        return self.builder.integer("udiv", self, other)

    def __rfloordiv__(self, other: int) -> Int:
        return self.builder.integer("udiv", other, self) if other else 0

    def __mod__(self, other: Int) -> Int:
        return self - self // other * other

    def __rmod__(self, other: int) -> Int:
        return other - other // self * self

    def __str__(self) -> str:
        total = None
        for name in sorted(self.terms, key=lambda name: (len(name), name)):  # outer loops first
            factor = self.terms[name]
            part = name if factor == 1 else self.builder.op(f"mul i64 {name}, {factor}")
            total = part if total is None else self.builder.op(f"add i64 {total}, {part}")
        return self.builder.op(f"add i64 {total}, {self.constant}") if self.constant else str(total)


def constant_part(offset: Int) -> int:
    return offset.constant if isinstance(offset, Index) else offset


class Builder:
    fuses = False
    """Whether the processor multiplies and adds with one rounding."""

    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.block = "start"
        self._count = 0
        self._known: dict[str, str] = {}

    def text(self, header: str, attributes: str = "nounwind") -> str:
        body = "\n".join([*self.entry, "br label %start", "start:", *self.lines])
        return "\n".join([*self.declarations, f"define {header} {attributes} {{\n{body}\n}}\n"])

    def name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> str:
        """Writes an instruction that has a result."""
        name = self.name()
        self.lines.append(f"{name} = {instruction}")
        return name

    def op(self, instruction: str) -> str:
        """Writes a pure instruction, unless an equal one dominates this point."""
        if instruction not in self._known:
            self._known[instruction] = self.do(instruction)
        return self._known[instruction]

    def at_entry(self, instruction: str) -> str:
        name = self.name()
        self.entry.append(f"{name} = {instruction}")
        return name

    def void(self, instruction: str) -> None:
        self.lines.append(instruction)

    def call(self, result: str, function: str, *arguments: tuple[str, Any], pure: bool = True) -> str:
        self.declarations[f"declare {result} @{function}({', '.join(kind for kind, _ in arguments)})"] = None
        text = f"call {result} @{function}({', '.join(f'{kind} {value}' for kind, value in arguments)})"
        if result == "void":
            self.void(text)
            return ""
        return self.op(text) if pure else self.do(text)

    # Integers and addresses.

    def index(self, name: str) -> Index:
        return Index(self, {name: 1})

    def integer(self, instruction: str, a: Int, b: Int) -> Index:
        return self.index(self.op(f"{instruction} i64 {a}, {b}"))

    def settled(self, offset: Int) -> Int:
        """The same number. LLVM forgets its terms, which it would take long to regroup for a loop that uses it."""
        if not isinstance(offset, Index):
            return offset
        return self.index(self.op(f"freeze i64 {offset - offset.constant}")) + offset.constant

    def smaller(self, a: Int, b: Int) -> Int:
        if not isinstance(a - b, Index):
            return a if a - b < 0 else b
        return self.index(self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b)))

    def compare(self, predicate: str, a: Int, b: Int) -> str:
        return self.op(f"icmp {predicate} i64 {a}, {b}")

    def address(self, pointer: str, offset: Int, itemsize: int = 1) -> str:
        constant = constant_part(offset)
        if isinstance(offset, Index):
            pointer = self.op(f"getelementptr [{itemsize} x i8], ptr {pointer}, i64 {offset - constant}")
        return self.op(f"getelementptr i8, ptr {pointer}, i64 {constant * itemsize}") if constant else pointer

    # Control flow.

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name

    @contextmanager
    def nested(self) -> Iterator[None]:
        """What is written inside does not dominate what follows."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        inside, after = self.name("then"), self.name("after")
        self.void(f"br i1 {condition}, label %{inside}, label %{after}")
        self.label(inside)
        with self.nested():
            yield
        self.void(f"br label %{after}")
        self.label(after)

    def fold(
        self, start: Int, stop: Int, step: int, state: Sequence[Any], body: Callable[[Int, list[Any]], Sequence[Any]]
    ) -> list[Any]:
        """A counted loop that carries vectors: `state = body(i, state)` for i in range(start, stop, step)."""
        span = stop - start
        if not isinstance(span, Index) and span <= step:
            return list(body(start, list(state)) if span > 0 else state)
        first, last = str(start), str(stop)
        head, after, before = self.name("loop"), self.name("after"), self.block
        enter = self.op(f"icmp slt i64 {first}, {last}") if isinstance(span, Index) else None
        self.void(f"br i1 {enter}, label %{head}, label %{after}" if enter else f"br label %{head}")
        self.label(head)
        position, counter = len(self.lines), self.name()
        current = [value.renamed(self.name()) for value in state]
        with self.nested():
            following = list(body(self.index(counter), list(current)))
            advanced = self.do(f"add nsw i64 {counter}, {step}")
            self.void(f"br i1 {self.do(f'icmp slt i64 {advanced}, {last}')}, label %{head}, label %{after}")
        latch = self.block
        merges = [f"phi {old.type} [{old}, %{before}], [{new}, %{latch}]" for old, new in zip(state, following)]
        phis = [f"{value} = {merge}" for value, merge in zip(current, merges)]
        self.lines[position:position] = [f"{counter} = phi i64 [{first}, %{before}], [{advanced}, %{latch}]", *phis]
        self.label(after)
        return [value.renamed(self.do(merge)) for value, merge in zip(state, merges)] if enter else following

    def each(self, start: Int, stop: Int, body: Callable[[Int], Any], step: int = 1) -> None:
        self.fold(start, stop, step, [], lambda i, state: (body(i), state)[1])
