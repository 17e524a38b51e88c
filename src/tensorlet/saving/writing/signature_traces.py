"""Turns what `tf.saved_model.save` is given as `signatures` into functions from named tensors to a dict."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from typing import Any

from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.exporting import Names
from tensorlet.objects import nest, tracking
from tensorlet.objects.concrete import ConcreteFunction, call_flat, input_specs_of, keywords_of, results_of
from tensorlet.objects.functions import Function
from tensorlet.objects.tracing.traces import trace
from tensorlet.objects.variables import VariableSpec
from tensorlet.saving.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY
from tensorlet.saving.restored_functions import RestoredTrace
from tensorlet.saving.signature import Signature

BY_KEYWORD = inspect.signature(lambda **kwargs: None)


class SignatureTraces(tracking.Trackable):
    """The root's child `signatures`."""

    _object_identifier = "signature_map"

    def __init__(self, traces: dict[str, ConcreteFunction]) -> None:
        self.traces = traces

    def _trackable_children(self, save_type: str = "", **kwargs: Any) -> dict[str, Any]:
        return dict(self.traces)


def signature_traces(root: Any, children: Mapping[str, Any], given: Any) -> SignatureTraces:
    if given is None:
        given = _default(root, children)
    if not isinstance(given, Mapping):
        given = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    return SignatureTraces({key: _wrapped(key, function) for key, function in given.items()})


def _default(root: Any, children: Mapping[str, Any]) -> Any:
    """A loaded model's own signatures, or else the root's function if it has just one that could serve."""
    if signatures := getattr(root, "_self_signatures_to_save", None):
        return signatures
    functions = {name: child for name, child in children.items() if tracking.is_function(child)}
    if "_default_save_signature" in functions:
        return functions["_default_save_signature"]
    found = [concrete for concrete in map(_concrete, functions.values()) if concrete and _can_serve(concrete)]
    return found[0] if len(found) == 1 else {}


def _concrete(function: Any) -> ConcreteFunction | None:
    if isinstance(function, Signature):
        loader, name = function._origin
        return loader.signature_trace(name)
    if isinstance(function, Function) and function.input_signature is not None:
        return function.get_concrete_function(*function.input_signature)
    return function if isinstance(function, ConcreteFunction) else None


def _named_results(results: Any) -> dict[str, Any]:
    if isinstance(results, Mapping):
        return dict(results)
    if hasattr(results, "_asdict"):
        return results._asdict()
    return {f"output_{n}": item for n, item in enumerate(results if isinstance(results, list | tuple) else [results])}


def _can_serve(concrete: ConcreteFunction) -> bool:
    results = _named_results(results_of(concrete))
    flat = all(isinstance(key, str) and spec is not None and not nest.is_nested(spec) for key, spec in results.items())
    return flat and not any(isinstance(spec, VariableSpec) for spec in input_specs_of(concrete))


def _wrapped(key: str, function: Any) -> ConcreteFunction:
    concrete = _concrete(function)
    if concrete is None:
        raise ValueError(
            f"Expected a TensorFlow function for which to generate a signature, but got {function!r} for {key!r}. Only "
            "`tf.function`s with an input signature or concrete functions can be used as a signature."
        )
    if isinstance(function, Signature) and isinstance(concrete, RestoredTrace):
        return concrete
    if not _can_serve(concrete):
        raise ValueError(
            f"Signature {key!r} must take only tensors, and give a tensor, a sequence of tensors or a dict from "
            f"strings to tensors. It is {concrete!r}."
        )
    names, keys, specs = Names(), Names(), {}
    for spec, keyword in zip(input_specs_of(concrete), keywords_of(concrete)):
        name = names.unique(spec.name or keyword)
        plain = re.sub(r"\W", "_", name)
        specs[keys.unique(plain if plain[0].isalpha() else f"arg_{plain}")] = TensorSpec.from_spec(spec, name)

    def signature_wrapper(**kwargs: Any) -> dict[str, Any]:
        return _named_results(call_flat(concrete, [kwargs[name] for name in specs]))

    wrapper = trace(signature_wrapper, "signature_wrapper", ((), specs), BY_KEYWORD)
    keywords_of(wrapper)[:] = [specs[name].name or name for name in sorted(specs)]
    return wrapper
