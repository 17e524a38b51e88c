"""Python's operators, for tensors and for what stands in for one, such as a variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorlet.core.dtypes import DType
    from tensorlet.core.tensors import Tensor


class _Arithmetic:
    """The module `arithmetic`, which needs tensors, and so is imported when an operator is first used."""

    def __getattr__(self, name: str) -> Any:
        from tensorlet.core import arithmetic

        return vars(self).setdefault(name, getattr(arithmetic, name))


_arithmetic = _Arithmetic()


def _binary(name: str) -> tuple[Callable[[Operators, Any], Tensor], Callable[[Operators, Any], Tensor]]:
    def forward(self: Operators, other: Any) -> Tensor:
        if not isinstance(other, Operators) and getattr(other, "_composite", False):
            return NotImplemented
        return getattr(_arithmetic, name)(self, other)

    def reflected(self: Operators, other: Any) -> Tensor:
        return getattr(_arithmetic, name)(other, self)

    return forward, reflected


class Operators:
    """A subclass gives `dtype` and `_as_tensor`. An operand whose `_composite` is true gets to answer for itself."""

    __slots__ = ()
    __array_priority__ = 100
    """Makes `array + tensor` come here."""

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    def _as_tensor(self) -> Tensor:
        raise NotImplementedError

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("power")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("and_")
    __or__, __ror__ = _binary("or_")
    __xor__, __rxor__ = _binary("xor")
    __lt__, __gt__ = _binary("less")[0], _binary("greater")[0]
    __le__, __ge__ = _binary("less_equal")[0], _binary("greater_equal")[0]

    def __eq__(self, other: object) -> Any:
        return _arithmetic.equals(self, other)

    def __ne__(self, other: object) -> Any:
        return _arithmetic.differs(self, other)

    def __neg__(self) -> Tensor:
        return _arithmetic.negative(self)

    def __pos__(self) -> Tensor:
        return self._as_tensor()

    def __abs__(self) -> Tensor:
        return _arithmetic.absolute(self)

    def __invert__(self) -> Tensor:
        return _arithmetic.invert(self)

    def __getitem__(self, key: Any) -> Tensor:
        return _arithmetic.index(self._as_tensor(), key)

    def ref(self) -> Reference:
        """A hashable stand-in, for sets and the keys of dicts."""
        return Reference(self)


class Reference:
    """Equal to another if both refer to the same object."""

    __slots__ = ("_wrapped",)

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"
