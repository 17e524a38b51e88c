"""The functions of a loaded SavedModel, and their Python parameters as TensorFlow records them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from tensorlet.base import errors
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph import form
from tensorlet.objects import nest
from tensorlet.objects.concrete import ConcreteFunction, parameters_of
from tensorlet.objects.functions import Function, all_traces, set_jit_compile
from tensorlet.objects.structures import decode_structure, encode_structure, named_tuple
from tensorlet.saving.model import reading

if TYPE_CHECKING:
    from tensorlet.saving.version2 import ObjectLoader

JIT_SETTINGS = (None, True, False)
"""By their numbers in a FunctionSpec."""
_ARGUMENT_FIELDS = ("args", "varargs", "varkw", "defaults", "kwonlyargs", "kwonlydefaults", "annotations")


class RestoredTrace(ConcreteFunction):
    """A function of a model's library. Its body is decoded when it first runs."""

    def __init__(
        self, loader: ObjectLoader, name: str, parameters: inspect.Signature | None = None, keywords: Sequence[str] = ()
    ) -> None:
        self._loader, self._name = loader, name
        saved = loader.saved_trace(name)
        captures = [loader.captured(number) for number in saved.bound_inputs]
        signature = decode_structure(saved.canonicalized_input_signature)
        count = len(loader.importer.library.defs[name].signature.input_arg) - len(captures)
        if not signature or len(nest.tensor_specs(signature)) != count:  # one that was cut out of a version 1 graph
            types = loader.importer.library.signature(name).input_dtypes({})
            signature, parameters = ([TensorSpec(None, dtype) for dtype in types[:count]], {}), None
        results = decode_structure(saved.output_signature)
        super().__init__(self._decode, captures, signature, results, loader.environment, parameters)
        self._keywords = list(keywords) if len(set(keywords)) == count else []
        """In the order of the saved function's inputs, which for a signature need not be that of its sorted keys."""
        if self._keywords:
            names: list[Any] = [spec.name for spec in self._input_specs]
            self._arg_keywords = names if set(names) == set(keywords) else self._keywords

    def _decode(self) -> Any:
        self._loader.require(self._loader.saved_trace(self._name).bound_inputs)
        with reading(self._loader.path):
            function = self._loader.importer.library[self._name]
        if not self._keywords or self._keywords == self._arg_keywords:
            return function
        by_keyword, captures = dict(zip(self._keywords, function.inputs)), function.inputs[len(self._keywords) :]
        inputs = [*map(by_keyword.__getitem__, self._arg_keywords), *captures]
        return form.Function(function.name, function.graph, inputs, function.outputs, function.targets)

    @property
    def name(self) -> str:
        return self._name

    def __reduce__(self) -> tuple[Any, ...]:
        return RestoredTrace, (self._loader, self._name, self._parameters, self._keywords)


class RestoredFunction(Function):
    """A `tf.function` that has only its saved traces."""

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        return all_traces(self)

    @property
    def __signature__(self) -> inspect.Signature:
        return parameters_of(self)


def restore_function(loader: ObjectLoader, saved: Any) -> Function | RestoredTrace:
    if saved.HasField("bare_concrete_function"):
        bare = saved.bare_concrete_function
        parameters = decode_parameters(bare.function_spec)
        return RestoredTrace(loader, bare.concrete_function_name, parameters, bare.argument_keywords)
    spec, names = saved.function.function_spec, saved.function.concrete_functions
    parameters, traces, refusal = decode_parameters(spec), [], None
    for name in names:
        try:
            traces.append(RestoredTrace(loader, name, parameters))
        except errors.UnimplementedError as error:  # an argument of a type that Tensorlet lacks
            refusal = error
    if refusal is not None and not traces:
        raise refusal
    title = re.sub(r"\A__inference_|_\d+\Z", "", names[0]) if names else "restored_function"
    function = RestoredFunction.from_traces(traces, parameters, title, decode_structure(spec.input_signature))
    set_jit_compile(function, JIT_SETTINGS[spec.jit_compile] if spec.jit_compile < len(JIT_SETTINGS) else None)
    return function


def decode_parameters(function_spec: Any) -> inspect.Signature | None:
    """Without a method's `self`. None if they were not saved, or have names that Python does not allow."""
    spec = decode_structure(function_spec.fullargspec)
    if spec is None:
        return None
    args = list(spec.args[1:] if function_spec.is_method else spec.args)
    defaults = dict(zip(args[::-1], (spec.defaults or ())[::-1])) | (spec.kwonlydefaults or {})
    kinds = [
        *((name, Parameter.POSITIONAL_OR_KEYWORD) for name in args),
        (spec.varargs, Parameter.VAR_POSITIONAL),
        *((name, Parameter.KEYWORD_ONLY) for name in spec.kwonlyargs or ()),
        (spec.varkw, Parameter.VAR_KEYWORD),
    ]
    with suppress(ValueError):
        listed = [Parameter(name, kind, default=defaults.get(name, Parameter.empty)) for name, kind in kinds if name]
        return inspect.Signature(listed)
    return None


def encode_parameters(parameters: inspect.Signature, input_signature: Any, function_spec: Any) -> None:
    def names(*kinds: Any) -> list[str]:
        return [name for name, parameter in parameters.parameters.items() if parameter.kind in kinds]

    def defaults(among: Sequence[str]) -> dict[str, Any]:
        found = {name: parameters.parameters[name].default for name in among}
        return {name: value for name, value in found.items() if value is not Parameter.empty}

    args, keywords = names(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD), names(Parameter.KEYWORD_ONLY)
    rest = [next(iter(names(kind)), None) for kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    fields = [args, *rest, list(defaults(args).values()) or None, keywords, defaults(keywords) or None, {}]
    encode_structure(named_tuple("FullArgSpec", _ARGUMENT_FIELDS, fields), function_spec.fullargspec)
    encode_structure(input_signature, function_spec.input_signature)
