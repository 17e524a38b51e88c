"""`tf.function`: a Python function with its traces, one for each type of arguments."""

from __future__ import annotations

import functools
import inspect
import logging
import sys
import time
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from numpy import ndarray

from tensorlet.base import locks, pickles
from tensorlet.base.caches import Bounded
from tensorlet.base.internals import cached_property
from tensorlet.core.dispatch import state
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.autograph import conversion, status
from tensorlet.objects.concrete import ConcreteFunction, require_compilable
from tensorlet.objects.tracing.alternatives import DeferredTrace, is_alternative
from tensorlet.objects.tracing.arguments import (
    aliases,
    common_type,
    converted,
    is_spec,
    key_of,
    match,
    type_of,
    types_of,
    variable_handles,
    variables_of,
)
from tensorlet.objects.tracing.traces import trace
from tensorlet.objects.variables import variables_made
from tensorlet.runtime.eager.executor import execute

MAX_REMEMBERED = 1024
"""How many kinds of call are mapped straight to their traces."""
_SCALARS = frozenset({bool, int, str, bytes, type(None)})
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)
_FREQUENT = 5
_recent_traces: weakref.WeakKeyDictionary[Any, list[tuple[float, float]] | None] = weakref.WeakKeyDictionary()
_eagerly = False
_noted: dict[ConcreteFunction, None] | None = None
_diverted = False
"""Whether either of those keeps calls from going straight to their plans."""


def run_functions_eagerly(run_eagerly: bool) -> None:
    """With True, a `tf.function` just calls its Python function, which helps debugging."""
    global _eagerly, _diverted
    _eagerly = bool(run_eagerly)
    _diverted = _eagerly or _noted is not None


def note_calls(enabled: bool) -> None:
    global _noted, _diverted
    _noted, _diverted = {} if enabled else None, enabled or _eagerly


def noted_calls() -> list[ConcreteFunction] | None:
    """The traces that have been run since `note_calls(True)`, or None if that is off."""
    return None if _noted is None else list(_noted)


def functions_run_eagerly() -> bool:
    return _eagerly


@pickles.stable
class Function:
    """Traces its Python function on the first call with each type of arguments, and then runs the compiled trace."""

    __slots__ = ("__dict__", "__weakref__", "_instance")
    """A method's traces hold its object weakly. What `object.method` gives shares them, and holds it strongly."""
    _instance: Any

    def __init__(
        self,
        python_function: Callable[..., Any] | None,
        input_signature: Sequence[Any] | None = None,
        reduce_retracing: bool = False,
        jit_compile: bool | None = None,
        autograph: bool = True,
        features: Any = None,
    ) -> None:
        if input_signature is not None:
            if not isinstance(input_signature, list | tuple) or not all(map(is_spec, nest.flatten(input_signature))):
                raise TypeError(f"input_signature must be a list or tuple of specs, but got {input_signature!r}")
            input_signature = tuple(input_signature)
        self.__name__ = "function"
        if python_function is not None:
            functools.update_wrapper(self, python_function, updated=())
        self._python_function, self.input_signature = python_function, input_signature
        self._reduce_retracing, self._jit_compile = reduce_retracing, jit_compile
        self._conversion = status.enabled_with(features) if autograph else status.DISABLED
        self._traces: list[ConcreteFunction] = []
        self._tracing_count = 0
        self._by_type: Bounded[Hashable, ConcreteFunction] = Bounded(MAX_REMEMBERED)
        self._direct: Bounded[Hashable, Callable[[Sequence[Any]], Any]] = Bounded(MAX_REMEMBERED)
        self._methods: dict[int, Function] = {}
        self._owner: Callable[[], Any] | None = None
        self._lock = locks.new()

    @classmethod
    def from_traces(
        cls,
        traces: Sequence[ConcreteFunction],
        parameters: inspect.Signature | None = None,
        name: str = "restored_function",
        input_signature: Sequence[Any] | None = None,
    ) -> Function:
        """A function that has no Python code, only these traces. `parameters` leaves out a method's `self`."""
        self = cls(None, input_signature)
        self.__name__, self._traces, self._parameters = name, list(traces), parameters or _ANY_ARGUMENTS
        return self

    @property
    def python_function(self) -> Any:
        function = self._python_function
        return function if self._owner is None or function is None else types.MethodType(function, self._owner())

    @cached_property
    def _parameters(self) -> inspect.Signature:
        try:
            return inspect.signature(self.python_function, follow_wrapped=True)
        except ValueError:
            return _ANY_ARGUMENTS

    @property
    def function_spec(self) -> types.SimpleNamespace:
        spec = inspect.getfullargspec(self.python_function or self)
        return types.SimpleNamespace(fullargspec=spec, arg_names=spec.args, input_signature=self.input_signature)

    @property
    def _concrete_variable_creation_fn(self) -> ConcreteFunction | None:
        """The first trace, whose graph tf-keras gives to TensorBoard."""
        return self._traces[0] if self._traces else None

    def __get__(self, instance: Any, owner: Any = None) -> Function:
        if instance is None or self._python_function is None or self._owner is not None:
            return self
        shared = self._methods.get(id(instance)) or self._method_of(instance)
        bound = object.__new__(Function)
        bound.__dict__, bound._instance = shared.__dict__, instance
        return bound

    def _arguments(self) -> tuple[Any, ...]:
        """Those that would make it again."""
        autograph = self._conversion.enabled, ["BUILTIN_FUNCTIONS"] * self._conversion.prints
        return self._python_function, self.input_signature, self._reduce_retracing, self._jit_compile, *autograph

    def _method_of(self, instance: Any) -> Function:
        method = Function(*self._arguments())
        methods, key = self._methods, id(instance)
        try:
            method._owner = weakref.ref(instance, lambda _: methods.pop(key, None))
        except TypeError:
            method._owner = lambda: instance
        method.__signature__ = method._parameters  # type: ignore[attr-defined]
        return methods.setdefault(key, method)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and other.__dict__ is self.__dict__

    def __hash__(self) -> int:
        return id(self.__dict__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.tapes or state.handler is not execute or _diverted:
            return self._call(args, kwargs)
        key: list[Any] = [*kwargs]
        values = []
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if kind is Tensor and type(array := value._value) is ndarray:
                if not array.flags.c_contiguous:  # as from `ones`: laid out once, for compiled code to take as it is
                    array = value._value = array.copy()
                key += array.shape, id(value._dtype)
                values.append(array)
            elif kind is ndarray and value.dtype.kind in "biuf":
                key += value.shape, value.dtype
                values.append(value.copy())  # the call may assign it to a variable
            elif kind in _SCALARS:
                key += kind, value
            else:
                return self._call(args, kwargs)
        direct = self._direct.get(tuple(key))
        return direct(values) if direct else self._call(args, kwargs, tuple(key))

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any], key: Hashable = None) -> Any:
        if _eagerly and self._python_function is not None:
            return self.python_function(*args, **kwargs)
        given = [*args, *kwargs.values()]
        if key is not None and any(type(value) is ndarray for value in given):
            given = self._arrays_as_tensors(given)
            args, kwargs = given[: len(args)], dict(zip(kwargs, given[len(args) :]))
        began, count = time.monotonic(), self._tracing_count
        concrete, tensors = self._resolve(self._bind(args, kwargs))
        if _noted is not None and state.graph is None:
            _noted[concrete] = None
        result = concrete._call_flat(tensors)
        if self._tracing_count > count and state.graph is None:
            _note_trace(self, began)
        if key is not None and concrete in self._traces and self._repeats(given, tensors) and concrete._direct:
            self._direct.add(key, concrete._direct)
        return result

    def _arrays_as_tensors(self, values: Sequence[Any]) -> list[Any]:
        """Only where no signature might want another dtype for them."""
        wanted = self._traces[-1]._input_specs if self._traces else []
        arrays = [value for value in values if isinstance(value, ndarray | Tensor)]
        free = self.input_signature is None and self._python_function is not None
        if not free and [spec.dtype for spec in wanted] != [type_of(array).dtype for array in arrays]:
            return list(values)
        return [match(type_of(value), value)[0] if type(value) is ndarray else value for value in values]

    def _repeats(self, given: Sequence[Any], tensors: Sequence[Tensor]) -> bool:
        """Whether a like call may skip to the plan: it passes just its own tensors, and no default can change."""
        defaults = [p.default for p in self._parameters.parameters.values() if p.default is not p.empty]
        fixed = all(type(value) in _SCALARS or type(value) is float for value in defaults)
        return fixed and [id(x) for x in given if isinstance(x, Tensor | ndarray)] == [*map(id, tensors)]

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        try:
            bound = self._parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"Binding inputs to tf.function {self.__name__} failed: {error}") from None
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _resolve(self, arguments: Any, calling: bool = True) -> tuple[ConcreteFunction, list[Any]]:
        """The trace for some arguments, which may have specs unless `calling`, and the tensors to pass it."""
        tensors: list[Any] = []
        key = key_of(arguments, tensors)
        if len(set(map(id, tensors))) < len(tensors):
            key = key, *aliases(arguments)
        handles = variable_handles(tensors)
        concrete = self._by_type.get(key) if calling else None
        if concrete and len(tensors) == len(concrete._input_specs) and concrete._suits(handles):
            return concrete, tensors
        if calling and any(map(is_spec, nest.flatten(arguments))):
            raise TypeError(f"{self.__name__} was called with a spec. To trace it, use get_concrete_function.")
        with self._lock:
            if concrete := self._most_specific(arguments, handles):
                self._by_type.pop(key, None)  # one that did not suit
                self._by_type.add(key, concrete)
                return concrete, tensors
            if self._python_function is None:
                return self._converted(arguments)
            if self.input_signature is None:
                return self._trace(self._relaxed(types_of(arguments)), calling, variables_of(arguments)), tensors
            (args, kwargs), count = arguments, len(self.input_signature)
            try:
                tensors = match(self.input_signature, args[:count], convert=True, path="args")
                if nest.tensor_specs(rest := nest.map_structure(type_of, (args[count:], kwargs))):
                    raise TypeError("it does not cover all the tensors that were passed")
                for parameter in list(self._parameters.parameters.values())[count:]:
                    if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.default is parameter.empty:
                        raise TypeError(f"it has no spec for {parameter.name}")
            except TypeError as error:
                raise TypeError(f"The arguments of {self.__name__} do not fit its input_signature: {error}") from None
            signature = (*self.input_signature, *rest[0]), rest[1]
            return self._most_specific(signature) or self._trace(signature, calling), tensors

    def _most_specific(self, arguments: Any, handles: Sequence[Tensor] = ()) -> ConcreteFunction | None:
        best, pattern = None, aliases(arguments)
        for concrete in self._traces:
            if aliases(concrete.structured_input_signature) != pattern or not concrete._suits(handles):
                continue
            with suppress(TypeError):
                match(concrete.structured_input_signature, arguments)
                if best is not None:
                    match(best.structured_input_signature, concrete.structured_input_signature)
                best = concrete
        return best

    def _converted(self, arguments: Any) -> tuple[ConcreteFunction, list[Any]]:
        """Without Python code, the first trace that the arguments can be converted for."""
        if not self._traces:
            raise ValueError("Found zero restored functions for caller function: it was saved without any trace.")
        options = []
        for concrete in self._traces:
            try:
                return concrete, converted(concrete.structured_input_signature, arguments)
            except TypeError as error:
                options.append(f"\n  {concrete._text()}: {error}")
        if len(options) == 1 and self.input_signature is not None:
            raise TypeError(f"The arguments of {self.__name__} do not fit its input_signature:{options[0]}")
        raise ValueError(
            f"Could not find matching concrete function to call loaded from the SavedModel. {self.__name__} got "
            f"{nest.map_structure(type_of, arguments)}, and was saved with {len(options)} trace(s).{''.join(options)}"
        )

    def _relaxed(self, signature: Any) -> Any:
        for concrete in self._traces if self._reduce_retracing else ():
            with suppress(TypeError):
                signature = common_type(signature, concrete.structured_input_signature)
        return signature

    def _trace(self, signature: Any, calling: bool, passed: Any = None) -> ConcreteFunction:
        """A trace that makes variables is done again, to see that it does so only once. It serves one call at most.

        As in TensorFlow, those made under `init_scope` count too. Keras's seeds depend on how often it is traced.
        """
        before = variables_made()
        first = concrete = self._traced(signature, passed)
        if variables_made() > before and not self._traces:
            concrete = self._traced(signature, passed)
        if made := concrete.graph.created_variables:
            raise ValueError(
                f"tf.function only supports singleton tf.Variables created on the first call, but {self.__name__} "
                f"made {made[0].name!r} again. Create it once, or outside the function."
            )
        if first.graph.initialises and not calling:
            raise ValueError(f"A variable of {self.__name__} takes its first value from an argument: call it first.")
        self._traces.append(concrete)
        self._tracing_count += 1 + (first is not concrete)
        self._by_type.clear()
        self._direct.clear()
        return first if first.graph.initialises else concrete

    def _traced(self, signature: Any, passed: Any) -> ConcreteFunction:
        function = conversion.for_tracing(self.python_function, self._conversion)
        concrete = trace(function, self.__name__, signature, self._parameters, passed)
        if self._jit_compile:
            require_compilable(concrete._function)
            concrete._function.graph.jit = concrete.graph._form.jit = True
        return concrete

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for arguments, which may be specs. With an `input_signature`, none need be given."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        return self._resolve(self._bind(args, kwargs), calling=False)[0]

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """The traces so far, and that of the `input_signature`."""
        if self.input_signature is not None and self._python_function is not None:
            self.get_concrete_function()
        return self._traces.copy()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, ConcreteFunction]:
        traces = [] if save_type == "checkpoint" else self._list_all_concrete_functions()
        return {f"trace_{number}": concrete for number, concrete in enumerate(traces)}

    def experimental_get_tracing_count(self) -> int:
        return self._tracing_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n\n".join(concrete.pretty_printed_signature() for concrete in self._traces)

    def experimental_get_compiler_ir(self, /, *args: Any, **kwargs: Any) -> Callable[..., str]:
        """A function that gives the StableHLO text of the trace for these arguments, which may be specs."""
        from tensorlet.runtime.xla.compiler_ir import stablehlo_text

        arguments = self._bind(args, kwargs)
        concrete = self._resolve(arguments, calling=False)[0]
        given = nest.flatten(match(concrete.structured_input_signature, arguments, convert=True))

        def text(stage: str = "stablehlo", device_name: str | None = None, platform_name: str | None = None) -> str:
            if stage != "stablehlo":
                raise ValueError(f"Tensorlet's only compiler stage is 'stablehlo', not {stage!r}.")
            function = concrete._function
            bound = dict(zip(function.inputs[len(given) :], [x._value for x in concrete.captured_inputs]))
            fed = type(function)(function.name, function.graph, function.inputs[: len(given)], function.outputs)
            fed.targets = function.targets
            values = [x.shape if is_spec(x) else x._value for x in given]
            return stablehlo_text(fed, values, bound, concrete._environment)

        return text

    def __reduce__(self) -> Any:
        """A decorated function or method is pickled by name. Traces are kept only where there is no Python code."""
        if self._owner is not None:
            return getattr, (self._owner(), self.__name__)
        if self._python_function is None:
            return Function.from_traces, (self._traces, self._parameters, self.__name__, self.input_signature)
        path = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        if functools.reduce(lambda at, name: getattr(at, name, None), path.split("."), module) is self:
            return path
        return Function, self._arguments()

    def __repr__(self) -> str:
        return f"<tf.function {self.__name__} with {len(self._traces)} trace(s)>"


def _note_trace(function: Function, began: float) -> None:
    """Warns, once for each piece of code, if its last few traces took most of the time since the first of them."""
    code = getattr(function._python_function, "__code__", None)
    spans = _recent_traces.setdefault(code, []) if isinstance(code, types.CodeType) else None
    if spans is None:
        return
    spans[:] = [*spans[1 - _FREQUENT :], (began, time.monotonic())]
    if len(spans) == _FREQUENT and 2 * sum(end - start for start, end in spans) > spans[-1][1] - spans[0][0]:
        _recent_traces[code] = None
        logging.getLogger("tensorflow").warning(
            f"Tracing is expensive, and {function.__name__} spent most of its last {_FREQUENT} new calls on retracing. "
            "To trace less often, make the function once, pass tensors rather than Python numbers, or set "
            "reduce_retracing=True."
        )


class _Alternative(Function):
    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Any:
        return DeferredTrace(functools.partial(super().get_concrete_function, *args, **kwargs))


# For other packages. `Function` itself has only TensorFlow's names.
all_traces = Function._list_all_concrete_functions


def jit_compile_of(function: Function) -> bool | None:
    return None if function._jit_compile is None else bool(function._jit_compile)


def set_jit_compile(function: Function, value: bool | None) -> None:
    function._jit_compile = value


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: Any = None,
) -> Any:
    """Compiles a function, or decorates one. With `autograph`, Python's control flow works on its tensors."""

    def decorate(python_function: Callable[..., Any]) -> Function:
        if not callable(python_function):
            raise TypeError(f"{python_function!r} is not a callable object.")
        relax = reduce_retracing or bool(experimental_relax_shapes)
        kind = _Alternative if is_alternative(experimental_attributes) else Function
        compiles = experimental_compile if jit_compile is None else jit_compile
        return kind(python_function, input_signature, relax, compiles, autograph, experimental_autograph_options)

    return decorate if func is None else decorate(func)
