"""The base of tensors and of what stands in for one, such as a variable: all that has Python's operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorlet.core.dtypes import DType
    from tensorlet.core.values import Tensor


SHARED = ("_as_tensor", "_composite", "_dtype", "_handler", "_held_dtype", "_static_value", "_value")
"""The private attributes of tensors that other packages use. Tensors must show users no names but TensorFlow's, and
a function in the place of these would cost a call for each operand of each op."""


class AnyTensor:
    """The base of all that converts to a tensor of its own `dtype`, which for another library's class may be a name.

    Such a class, like Keras's variables, gives `__tf_tensor__`.
    """

    __slots__ = ()
    dtype: Any
    __tf_tensor__: Any

    def _as_tensor(self) -> Tensor:
        return self.__tf_tensor__(None, None)


class Operators(AnyTensor):
    """A subclass gives `dtype` and `_as_tensor`. An operand whose `_composite` is true gets to answer for itself."""

    __slots__ = ()
    __array_priority__ = 100
    """Makes `array + tensor` come here."""

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    if TYPE_CHECKING:  # `tensors` adds these

        def __add__(self, other: Any) -> Tensor: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...
        def __neg__(self) -> Tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __floordiv__ = __add__
        __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __and__ = __add__
        __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = __add__
        __abs__ = __invert__ = __neg__

    def __pos__(self) -> Tensor:
        return self._as_tensor()

    def ref(self) -> Reference:
        """A hashable stand-in, for sets and the keys of dicts."""
        return Reference(self)

    experimental_ref = ref


class Reference:
    """Equal to another if both refer to the same object."""

    __slots__ = ("__weakref__", "_wrapped")

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __lt__(self, other: Reference) -> bool:
        return id(self._wrapped) < id(other._wrapped)

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"
