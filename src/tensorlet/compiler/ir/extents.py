"""Symbolic extents: polynomials over run-time arguments that behave as ints.

A symbol also has the value of the call being traced. Any question that its algebra cannot settle is answered from that
value and recorded as a guard, so the compiled code is right for exactly those calls on which the guards hold.

A measured symbol stands for a number from 0 up that the program itself finds, such as how many elements are true. It
has no value yet, so a question about it gets the likeliest answer, and the program checks that answer as it runs.
"""

from __future__ import annotations

import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core.arrays import NotKnown

Extent: TypeAlias = Any
"""An int or a `Sym`."""
_Terms: TypeAlias = dict[tuple[str, ...], int]
"""Sorted factors to their coefficient. A factor is a symbol, or a quotient or extreme that does not simplify."""

_NOMINAL = 96
"""The value of each symbol that code is tuned for."""
_NAMES = {"__builtins__": {}, "min": min, "max": max, "r": defaultdict(lambda: _NOMINAL)}


@lru_cache(maxsize=4096)
def _function(text: str) -> Callable[[Sequence[int]], Any]:
    return eval(f"lambda s: {text}", _NAMES)  # the text is made here, from ints and operators alone


class Symbols:
    """The run-time arguments of one trace, and what the trace assumed about them."""

    def __init__(self) -> None:
        self.values: list[int] = []
        self.guards: dict[str, None] = {}
        self.measured = 0
        self.checks: dict[str, None] = {}
        """The guards that speak of measured symbols."""
        self.equal: dict[str, Extent] = {}
        """For a measured symbol, the extent from before it that a check makes it equal to."""
        self.assumes_one = False
        """Whether a measured extent is taken to be 1, if a kernel asks."""
        self.unsigned: set[str] = set()
        """The minima, maxima and quotients that are never negative."""

    def new(self, value: int) -> Sym:
        self.values.append(value)
        return Sym({(f"s[{len(self.values) - 1}]",): 1}, value, self)

    def new_measured(self) -> Sym:
        self.measured += 1
        return Sym({(f"r[{self.measured - 1}]",): 1}, _NOMINAL, self)

    def simplified(self, x: Extent) -> Extent:
        """With each measured symbol replaced by what it is `equal` to."""
        if not isinstance(x, Sym) or self.equal.keys().isdisjoint(f for factors in x.terms for f in factors):
            return x
        parts = (
            math.prod((self.equal[f] if f in self.equal else self._of({(f,): 1}) for f in factors), start=coefficient)
            for factors, coefficient in x.terms.items()
        )
        return self.simplified(sum(parts))

    def _of(self, terms: _Terms) -> Extent:
        return _make(terms, evaluate_text(_text(terms), self.values), self)

    def least(self, terms: _Terms) -> float:
        """A lower bound."""
        factors = {f for factors in terms for f in factors} - self.unsigned
        is_rising = all(c > 0 or not f for f, c in terms.items()) and all(f[1] == "[" for f in factors)
        return terms.get((), 0) if is_rising else -math.inf

    def assume(self, plain: Callable[[Any, Any], bool], a: Extent, b: Extent, holds: str, fails: str) -> bool:
        """Compares a measured extent. It is taken to be more than 1, and to equal whatever else it is asked to."""
        difference = _sum(_terms(a), _terms(b), -1)
        low, high, text = self.least(difference), -self.least(_sum({}, difference, -1)), _text(difference)
        outcomes = {plain(n, 0) for n in (-1, 0, 1) if min(low, 1) <= n <= max(high, -1)}
        if len(outcomes) == 1:
            return outcomes.pop()
        is_equality, is_small = holds in ("==", "!="), not isinstance(b, Sym) and b <= 1
        if f"{text}==0" in self.checks or (is_equality and (not is_small or (b == 1 and self.assumes_one))):
            self.checks[f"{text}==0"] = None
            self._note_equal(difference)
            return plain(0, 0)
        result = plain(1, 0) if is_small else plain(now(a), now(b))
        self.checks[f"{text}{holds if result else fails}0"] = None
        return result

    def _note_equal(self, difference: _Terms) -> None:
        last = f"r[{max(measured_in(_text(difference)))}]"
        rest = {factors: c for factors, c in difference.items() if factors != (last,)}
        if difference.get((last,)) in (1, -1) and last not in _text(rest):
            self.equal[last] = self._of(_sum({}, rest, -difference[last,]))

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
    if type(a) is int and a == 0:  # as `sum` starts
        return b
    return _make(_sum(_terms(a), _terms(b)), now(a) + now(b), symbols)


def _multiply(a: Extent, b: Extent, symbols: Symbols) -> Extent:
    for one, other in ((a, b), (b, a)):
        if type(one) is int and one == 1:
            return other
    return _make(_product(_terms(a), _terms(b)), now(a) * now(b), symbols)


def _floor_divide(a: Extent, b: Extent, symbols: Symbols) -> Extent:
    if b == 0:
        raise ZeroDivisionError("integer division by zero")
    value, top, bottom = now(a) // (now(b) or 1), _terms(a), _terms(b)
    if (exact := _exact_quotient(top, bottom)) is not None:
        return _make(exact, value, symbols)
    whole: _Terms = {}
    if not isinstance(b, Sym):
        whole = {factors: c // b for factors, c in top.items() if c // b and (c % b == 0 or not factors)}
        top = _sum(top, _product(whole, bottom), -1)
    factor = f"({_text(top)}//{_text(bottom)})"
    if min(symbols.least(top), symbols.least(bottom)) >= 0:
        symbols.unsigned.add(factor)
    return _make(_sum(whole, {(factor,): 1}) if any(top) or any(bottom) else whole, value, symbols)


def _comparison(plain: Callable[[Any, Any], bool], holds: str, fails: str) -> Any:
    def compare(a: Extent, b: Extent, symbols: Symbols) -> bool:
        if symbols.measured:
            a, b = symbols.simplified(a), symbols.simplified(b)
        result, difference = plain(now(a), now(b)), _sum(_terms(a), _terms(b), -1)
        if symbols.measured and "r[" in _text(difference):
            return symbols.assume(plain, a, b, holds, fails)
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

    @property
    def is_measured(self) -> bool:
        return "r[" in self.text

    def extreme(self, name: str, other: Extent) -> Extent:
        """The `min` or `max`, without asking which is which."""
        symbols, a, b = self.symbols, self.terms, _terms(other)
        for low, high, difference in ((self, other, _sum(b, a, -1)), (other, self, _sum(a, b, -1))):
            if symbols.least(difference) >= 0:
                return low if name == "min" else high
        factor, pick = f"{name}({','.join(sorted(map(_text, (a, b))))})", min if name == "min" else max
        if pick(symbols.least(a), symbols.least(b)) >= 0:
            symbols.unsigned.add(factor)
        return Sym({(factor,): 1}, pick(self.value, now(other)), symbols)

    def __index__(self) -> int:
        if self.is_measured:
            raise NotKnown("it needs a size that depends on data when planning")
        self.symbols.guards[f"{self.text}=={self.value}"] = None
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return self.text if self.is_measured else str(self.value)


def now(x: Extent) -> int:
    """The value in the call being traced. Records no guard."""
    return x.value if isinstance(x, Sym) else x


def evaluate(x: Extent, values: Sequence[int]) -> int:
    return evaluate_text(x.text, values) if isinstance(x, Sym) else x


def evaluate_text(text: str, values: Sequence[int]) -> int:
    """A measured symbol counts as a typical number."""
    try:
        return _function(text)(values)
    except ZeroDivisionError:
        return 0


def measured_in(*extents: Extent | str) -> set[int]:
    """The numbers of their measured symbols."""
    texts = (x if isinstance(x, str) else x.text for x in extents if isinstance(x, str | Sym))
    return {int(number) for text in texts for number in re.findall(r"r\[(\d+)\]", text)}


def nominal(x: Extent) -> int:
    """A typical value, for choices that affect only speed."""
    return max(evaluate(x, [_NOMINAL] * len(x.symbols.values)), 1) if isinstance(x, Sym) else x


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
