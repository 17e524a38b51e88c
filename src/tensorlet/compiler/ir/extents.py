"""Symbolic extents: polynomials over run-time arguments that behave as ints.

A symbol also has the value of the call being traced. Any question that its algebra cannot settle is answered from that
value and recorded as a guard, so the compiled code is right for exactly those calls on which the guards hold.
"""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

Extent: TypeAlias = Any
"""An int or a `Sym`."""
_Terms: TypeAlias = dict[tuple[str, ...], int]
"""Sorted factors to their coefficient. A factor is a symbol, or a quotient that does not simplify."""

_NOMINAL = 96
"""The value of each symbol that code is tuned for."""


@lru_cache(maxsize=4096)
def _function(text: str) -> Callable[[Sequence[int]], Any]:
    return eval(f"lambda s: {text}", {"__builtins__": {}})  # the text is made here, from ints and operators alone


class Symbols:
    """The run-time arguments of one trace, and what the trace assumed about them."""

    def __init__(self) -> None:
        self.values: list[int] = []
        self.guards: dict[str, None] = {}

    def new(self, value: int) -> Sym:
        self.values.append(value)
        return Sym({(f"s[{len(self.values) - 1}]",): 1}, value, self)

    def found_equal(self) -> dict[int, int]:
        """The symbols that an equality has tied to an earlier one of the same value, each with the first such."""
        firsts = list(range(len(self.values)))
        for guard in (guard for guard in self.guards if guard.endswith("==0")):
            numbers = sorted({*map(int, re.findall(r"s\[(\d+)\]", guard))})
            for a, b in combinations(numbers, 2):
                if self.values[a] == self.values[b]:
                    low, high = sorted((firsts[a], firsts[b]))
                    firsts = [low if first == high else first for first in firsts]
        return {number: first for number, first in enumerate(firsts) if first != number}

    def hold(self, values: Sequence[int]) -> bool:
        try:
            return all(_function(guard)(values) for guard in self.guards)
        except ZeroDivisionError:
            return False


def _terms(x: Extent) -> _Terms:
    return x.terms if isinstance(x, Sym) else {(): x} if x else {}


def _sum(a: _Terms, b: _Terms, sign: int = 1) -> _Terms:
    total = dict(a)
    for factors, coefficient in b.items():
        total[factors] = total.get(factors, 0) + sign * coefficient
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def _product(a: _Terms, b: _Terms) -> _Terms:
    total: _Terms = {}
    for left, m in a.items():
        total = _sum(total, {tuple(sorted(left + right)): m * n for right, n in b.items()})
    return total


def _text(terms: _Terms) -> str:
    parts = ["*".join([str(c)] * (c != 1 or not factors) + list(factors)) for factors, c in sorted(terms.items())]
    return f"({'+'.join(parts) or 0})"


def _exact_quotient(a: _Terms, b: _Terms) -> _Terms | None:
    def leading(terms: _Terms) -> tuple[str, ...]:
        return max(terms, key=lambda factors: (len(factors), factors))

    quotient: _Terms = {}
    divisor = leading(b)
    while a:
        top = leading(a)
        if Counter(divisor) - Counter(top) or a[top] % b[divisor]:
            return None
        step = {tuple(sorted((Counter(top) - Counter(divisor)).elements())): a[top] // b[divisor]}
        quotient, a = _sum(quotient, step), _sum(a, _product(step, b), -1)
    return quotient


def _arithmetic(
    plain: Callable[[Any, Any], Any], symbolic: Callable[[Extent, Extent, Symbols], Any]
) -> tuple[Any, Any]:
    """An operator and its reflection. With a float or an array the symbol is specialised on its value."""

    def method(self: Sym, other: Any, flip: bool = False) -> Any:
        if isinstance(other, Sym | int | np.integer):
            other = other if isinstance(other, Sym) else int(other)
            return symbolic(other, self, self.symbols) if flip else symbolic(self, other, self.symbols)
        if isinstance(other, float | np.generic | np.ndarray | list | tuple):
            return plain(other, int(self)) if flip else plain(int(self), other)
        return NotImplemented

    return method, lambda self, other: method(self, other, True)


def _make(terms: _Terms, value: int, symbols: Symbols) -> Extent:
    return Sym(terms, value, symbols) if any(terms) else value


def _add(a: Extent, b: Extent, symbols: Symbols) -> Extent:
    return _make(_sum(_terms(a), _terms(b)), now(a) + now(b), symbols)


def _multiply(a: Extent, b: Extent, symbols: Symbols) -> Extent:
    return _make(_product(_terms(a), _terms(b)), now(a) * now(b), symbols)


def _floor_divide(a: Extent, b: Extent, symbols: Symbols) -> Extent:
    if b == 0:
        raise ZeroDivisionError("integer division by zero")
    value, top, bottom = now(a) // now(b), _terms(a), _terms(b)
    if (exact := _exact_quotient(top, bottom)) is not None:
        return _make(exact, value, symbols)
    whole: _Terms = {}
    if not isinstance(b, Sym):
        whole = {factors: c // b for factors, c in top.items() if c // b and (c % b == 0 or not factors)}
        top = _sum(top, _product(whole, bottom), -1)
    return _make(
        _sum(whole, {(f"({_text(top)}//{_text(bottom)})",): 1}) if any(top) or any(bottom) else whole, value, symbols
    )


def _comparison(plain: Callable[[Any, Any], bool], holds: str, fails: str) -> Any:
    def compare(a: Extent, b: Extent, symbols: Symbols) -> bool:
        result, difference = plain(now(a), now(b)), _sum(_terms(a), _terms(b), -1)
        if any(difference):
            symbols.guards[f"{_text(difference)}{holds if result else fails}0"] = None
        return result

    return _arithmetic(plain, compare)[0]


class Sym:
    __slots__ = ("symbols", "terms", "text", "value")
    __array_ufunc__ = None

    def __init__(self, terms: _Terms, value: int, symbols: Symbols) -> None:
        self.terms, self.value, self.symbols, self.text = terms, value, symbols, _text(terms)

    __add__, __radd__ = _arithmetic(operator.add, _add)
    __sub__, __rsub__ = _arithmetic(operator.sub, lambda a, b, symbols: _add(a, -b, symbols))
    __mul__, __rmul__ = _arithmetic(operator.mul, _multiply)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod, lambda a, b, symbols: a - a // b * b)
    __divmod__, __rdivmod__ = _arithmetic(divmod, lambda a, b, symbols: (a // b, a % b))
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, lambda a, b, symbols: int(a) / int(b))
    __pow__, __rpow__ = _arithmetic(operator.pow, lambda a, b, symbols: int(a) ** int(b))
    __eq__ = _comparison(operator.eq, "==", "!=")
    __ne__ = _comparison(operator.ne, "!=", "==")
    __lt__ = _comparison(operator.lt, "<", ">=")
    __le__ = _comparison(operator.le, "<=", ">")
    __gt__ = _comparison(operator.gt, ">", "<=")
    __ge__ = _comparison(operator.ge, ">=", "<")

    def __neg__(self) -> Extent:
        return self * -1

    def __abs__(self) -> Extent:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.symbols.guards[f"{self.text}=={self.value}"] = None
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return str(self.value)


def now(x: Extent) -> int:
    """The value in the call being traced. Records no guard."""
    return x.value if isinstance(x, Sym) else x


def evaluate(x: Extent, values: Sequence[int]) -> int:
    return _function(x.text)(values) if isinstance(x, Sym) else x


def nominal(x: Extent) -> int:
    """A typical value, for choices that affect only speed."""
    if not isinstance(x, Sym):
        return x
    try:
        return max(evaluate(x, [_NOMINAL] * len(x.symbols.values)), 1)
    except ZeroDivisionError:
        return _NOMINAL


def key(x: Any) -> Any:
    """`x`, or a tuple of such, in a form that can be hashed and compared without recording guards."""
    return x.text if isinstance(x, Sym) else tuple(map(key, x)) if isinstance(x, tuple | list) else x


def same(a: Any, b: Any) -> bool:
    """Whether extents, or tuples of them, are equal for all values of the symbols."""
    return key(a) == key(b)


def is_static(*extents: Extent) -> bool:
    return not any(isinstance(x, Sym) for x in extents)


def quotient(a: Extent, b: Extent) -> Extent | None:
    """`a / b`, if that is whole for all values of the symbols."""
    if is_static(a, b):
        return None if a % b else a // b
    if (exact := _exact_quotient(_terms(a), _terms(b))) is None:
        return None
    symbols = (a if isinstance(a, Sym) else b).symbols
    return _make(exact, now(a) // now(b) if now(b) else _function(_text(exact))(symbols.values), symbols)


def ceil_div(a: Extent, b: int) -> Extent:
    return (a + (b - 1)) // b


def nominal_size(shape: Sequence[Extent]) -> int:
    return math.prod(map(nominal, shape))
