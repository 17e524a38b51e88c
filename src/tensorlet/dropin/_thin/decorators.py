"""TensorFlow's private decorators: the chain from a wrapper to what it wraps, and marks for its documentation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
_Parameter = inspect.Parameter
_of_methods: WeakKeyDictionary[Any, inspect.Signature] = WeakKeyDictionary()


@dataclass
class TFDecorator:
    """One link of the chain. A wrapper has it as `_tf_decorator`."""

    decorator_name: str | None
    decorated_target: Any
    decorator_doc: str = ""
    decorator_argspec: inspect.FullArgSpec | None = None


def make_decorator(
    target: Any,
    decorator_func: Any,
    decorator_name: str | None = None,
    decorator_doc: str = "",
    decorator_argspec: inspect.FullArgSpec | None = None,
) -> Any:
    """Makes `decorator_func` look like `target`, or like a function that takes `decorator_argspec`."""
    update_wrapper(decorator_func, target, updated=())
    for name, value in getattr(target, "__dict__", {}).items():
        vars(decorator_func).setdefault(name, value)
    decorator_func._tf_decorator = TFDecorator(decorator_name, target, decorator_doc, decorator_argspec)
    with suppress(TypeError, ValueError):  # some callables have no signature
        decorator_func.__signature__ = _signature(decorator_argspec) if decorator_argspec else _signature_of(target)
    return decorator_func


def _signature_of(target: Any) -> inspect.Signature:
    """A method's is remembered, as tf-keras decorates a layer's `call` each time that it calls it."""
    function = target.__func__ if inspect.ismethod(target) and inspect.isfunction(target.__func__) else None
    if function in _of_methods:
        return _of_methods[function]
    signature = inspect.signature(target)
    if "self" in signature.parameters and inspect.ismethod(unwrap(target)[1]):
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    return _of_methods.setdefault(function, signature) if function else signature


def _signature(spec: inspect.FullArgSpec) -> inspect.Signature:
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1])) | (spec.kwonlydefaults or {})
    kinds: dict[Any, list[Any]] = {
        _Parameter.POSITIONAL_OR_KEYWORD: spec.args,
        _Parameter.VAR_POSITIONAL: [spec.varargs],
        _Parameter.KEYWORD_ONLY: spec.kwonlyargs,
        _Parameter.VAR_KEYWORD: [spec.varkw],
    }
    return inspect.Signature(
        [
            _Parameter(name, kind, default=defaults.get(name, _Parameter.empty))
            for kind, names in kinds.items()
            for name in filter(None, names)
        ]
    )


def unwrap(maybe_tf_decorator: Any) -> tuple[list[TFDecorator], Any]:
    """The links, outermost first, and what the last one wraps."""
    links, target = [], maybe_tf_decorator
    while isinstance(link := getattr(target, "_tf_decorator", None), TFDecorator):
        links.append(link)
        target = link.decorated_target
    return links, target


def unchanged(decorated: T) -> T:
    return decorated


def leave_unchanged(*args: Any, **kwargs: Any) -> Callable[[T], T]:
    return unchanged
