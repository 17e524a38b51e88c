"""`tf.__internal__.dispatch`. Importing it makes the operators of tensors ask the dispatchers about what they refuse.

tf-keras imports it before it copies those operators to its `KerasTensor`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import MethodType, SimpleNamespace
from typing import Any

from tensorlet.core.conversion import as_tensor
from tensorlet.core.operators import Operators
from tensorlet.core.tensors import Tensor
from tensorlet.dropin import _dispatching, _modules
from tensorlet.dropin._dispatching import NOT_SUPPORTED, ask, asking_first, named
from tensorlet.dropin._thin.decorators import make_decorator
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.tf_functions.array.creation import is_tensor

_REFLECTED = {
    "add": "__operators__.add", "sub": "math.subtract", "mul": "math.multiply", "truediv": "math.truediv",
    "floordiv": "compat.v1.floor_div", "mod": "math.floormod", "pow": "math.pow", "matmul": "linalg.matmul",
    "and": "math.logical_and", "or": "math.logical_or", "xor": "math.logical_xor",
}  # fmt: skip
_FUNCTIONS = _REFLECTED | {
    "lt": "math.less", "le": "math.less_equal", "gt": "math.greater", "ge": "math.greater_equal",
    "eq": "__operators__.eq", "ne": "__operators__.ne", "getitem": "__operators__.getitem",
    "neg": "math.negative", "abs": "math.abs", "invert": "math.logical_not",
}  # fmt: skip
_ON_INTEGERS = {
    "and": "bitwise.bitwise_and", "or": "bitwise.bitwise_or", "xor": "bitwise.bitwise_xor", "invert": "bitwise.invert",
}  # fmt: skip


class OpDispatcher:
    """Takes over some calls of one function."""

    NOT_SUPPORTED = NOT_SUPPORTED

    def handle(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return NOT_SUPPORTED

    def register(self, op: Any) -> None:
        if isinstance(op, MethodType) and not hasattr(op, "_tf_fallback_dispatchers"):
            owner, op = op.__self__, asking_first(op.__func__)
            setattr(owner, op.__name__, classmethod(op))
        if not hasattr(op, "_tf_fallback_dispatchers"):
            raise AssertionError(f"Dispatching is not enabled for {op!r}")
        op._tf_fallback_dispatchers.append(self)


class GlobalOpDispatcher:
    """Takes over some calls of any function."""

    NOT_SUPPORTED = NOT_SUPPORTED

    def handle(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return NOT_SUPPORTED

    def register(self) -> None:
        _dispatching.everywhere.append(self)


class _ByType(OpDispatcher):
    def __init__(self, function: Callable[..., Any], types: tuple[type, ...]) -> None:
        self._function, self._types = function, types

    def handle(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        values = [x for arg in (*args, *kwargs.values()) for x in (arg if isinstance(arg, list | tuple) else [arg])]
        return self._function(*args, **kwargs) if any(isinstance(x, self._types) for x in values) else NOT_SUPPORTED


def dispatch_for_types(op: Any, *types: type) -> Callable[[Any], Any]:
    """Decorates the function to call when `op` refuses an argument of one of these types."""

    def register(function: Any) -> Any:
        _ByType(function, types).register(op)
        return function

    return register


def add_dispatch_support(target: Callable[..., Any]) -> Any:
    """Decorates a library's function to ask the dispatchers about the calls that it refuses."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return target(*args, **kwargs)
        except (TypeError, ValueError):
            if (result := ask(call, args, kwargs)) is NOT_SUPPORTED:
                raise
            return result

    vars(call)["_tf_fallback_dispatchers"] = []
    return make_decorator(target, call)


def _overload(owner: type, special: str, path: str, reflected: bool = False) -> str:
    name = f"__{'r' * reflected}{special}__"
    own = getattr(owner, name)

    def dispatched(self: Any, others: Sequence[Any]) -> Any:
        if reflected and not is_tensor(others[0]):  # a layer would pick a dtype of its own for it
            others = (as_tensor(others[0], self.dtype),)
        function = named(_ON_INTEGERS[special] if special in _ON_INTEGERS and not self.dtype.is_bool else path)
        return ask(function, (*others, self) if reflected else (self, *others), {})

    @wraps(own)
    def operator(self: Any, *others: Any) -> Any:
        if not isinstance(self, owner) and (result := dispatched(self, others)) is not NOT_SUPPORTED:
            return result
        try:
            return own(self, *others)
        except (TypeError, ValueError):
            if (result := dispatched(self, others)) is NOT_SUPPORTED:
                raise
            return result

    setattr(owner, name, operator)
    return name


def _overload_all(owner: type, functions: Mapping[str, str]) -> set[str]:
    forward = {_overload(owner, special, path) for special, path in functions.items()}
    return forward | {_overload(owner, special, functions[special], True) for special in functions.keys() & _REFLECTED}


operators = SimpleNamespace(
    **{name: named(f"__operators__.{name}") for name in ("add", "eq", "getitem", "ne", "ragged_getitem")}
)
Tensor.OVERLOADABLE_OPERATORS = _overload_all(Operators, _FUNCTIONS)  # type: ignore[attr-defined]
_overload_all(RaggedTensor, {"getitem": "__operators__.ragged_getitem", "add": "math.add", "mul": "math.multiply"})
_modules.offer_wrappers()
