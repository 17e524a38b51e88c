"""Lets a library take over calls of `tf.*` functions on its own kind of value, as tf-keras does to make layers of them.

The stand-in gives out Tensorlet's functions as they are until a library registers a dispatcher, and wrappers after
that. So a program without tf-keras pays nothing, and Tensorlet's functions never call each other through a wrapper.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Any

from tensorlet.dropin import _op_names

NOT_SUPPORTED = object()
everywhere: list[Any] = []
"""The dispatchers for all functions. One for a single function is in its wrapper's `_tf_fallback_dispatchers`."""

_wrappers: dict[Any, Any] = {}
_OWN_PACKAGES = ("builtins", "numpy", "tensorflow", "tensorlet")
_ordinary: set[type] = set()
"""Classes that have been seen not to be another library's."""

_LEFT_TO_VERSION_1 = {
    "boolean_mask", "gather", "gather_nd", "nn.crelu", "nn.embedding_lookup", "norm", "pad", "shape", "size", "squeeze",
    "transpose",
}  # fmt: skip
"""In TensorFlow these call their namesakes in `compat.v1`, so that is what their layers are called."""
_LEFT_TO = {name: f"compat.v1.{name}" for name in _LEFT_TO_VERSION_1} | {
    "math.floordiv": "compat.v1.floor_div",
    "nn.softmax_cross_entropy_with_logits": "compat.v1.nn.softmax_cross_entropy_with_logits_v2",
}


def ask(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The answer of the first dispatcher that takes a call, or NOT_SUPPORTED."""
    for dispatcher in function._tf_fallback_dispatchers:
        if (result := dispatcher.handle(args, kwargs)) is not NOT_SUPPORTED:
            return result
    for dispatcher in everywhere:
        if (result := dispatcher.handle(function, args, kwargs)) is not NOT_SUPPORTED:
            return result
    return NOT_SUPPORTED


def _has_stranger(values: Iterable[Any]) -> bool:
    for value in values:
        if (kind := type(value)) in _ordinary:
            continue
        if isinstance(value, list | tuple):
            if not _ordinary.issuperset(map(type, value)) and _has_stranger(value):
                return True
        elif (kind.__module__ or "").partition(".")[0] in _OWN_PACKAGES and kind not in (dict, slice):
            _ordinary.add(kind)
        else:
            return True
    return False


def asking_first(function: Callable[..., Any], name: str | None = None) -> Any:
    """`function`, except that the dispatchers are first asked about a call with another library's value in it."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _has_stranger(args) or (kwargs and _has_stranger(kwargs.values())):
            question = _passed_on(function, _LEFT_TO[name], args, kwargs) if name in _LEFT_TO else (call, args, kwargs)
            if (result := ask(*question)) is not NOT_SUPPORTED:
                return result
        return function(*args, **kwargs)

    vars(call).update(_tf_fallback_dispatchers=[], _tf_name=name, __signature__=signature(function))
    return call


def _passed_on(function: Any, to: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The same call of a function whose parameters have the same names, but perhaps another order."""
    bound = signature(function).bind(*args, **kwargs)
    return named(to), bound.args[:1], dict([*bound.arguments.items()][1:])


def offered(value: Any, path: str) -> Any:
    """What to give out for the value at a public name: for a function on tensors, its one wrapper."""
    if not _op_names.works_on_tensors(value) or hasattr(value, "_tf_fallback_dispatchers"):
        return value
    if value not in _wrappers:
        wrapper = asking_first(value, _op_names.canonical(value, path))
        wrapper.__module__, _, wrapper.__qualname__ = f"tensorflow.{wrapper._tf_name}".rpartition(".")  # for pickles
        _wrappers.setdefault(value, wrapper)
    return _wrappers[value]


def named(path: str) -> Any:
    return offered(_op_names.find(path), path)
