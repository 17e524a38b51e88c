"""`ConcreteFunction`: one trace, or one function of a loaded model, with the structure of its arguments and results."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from tensorlet.base import errors, pickles
from tensorlet.base.internals import cached_property
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes, resources
from tensorlet.core.context import Environment
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Function, Node, callees
from tensorlet.objects import nest
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.arguments import is_spec, match, require_aliases, variable_handles
from tensorlet.objects.tracing.calling import call
from tensorlet.objects.tracing.func_graph import CallTimeValue, FuncGraph, fact_of
from tensorlet.objects.tracing.signature_text import signature_text
from tensorlet.objects.tracing.views import TraceView, confined, view_of
from tensorlet.objects.variables import Variable, VariableSpec
from tensorlet.runtime.devices.scoped_gpu import returning_to
from tensorlet.runtime.eager import executor
from tensorlet.runtime.eager.calls import FunctionalOp


def fact_for(spec: TensorSpec) -> Fact:
    if isinstance(spec, VariableSpec):
        return Fact(TensorShape([]), held=spec.shape, held_dtype=spec.dtype)
    return Fact(spec.shape)


@pickles.stable
class ConcreteFunction:
    """Its function takes the tensors of `structured_input_signature` in flattening order, then `captured_inputs`.

    It gives those of `results`, a structure of specs. A loaded one is given its model's `environment`, and may be given
    a callable that decodes the function when it is first needed.
    """

    def __init__(
        self,
        function: Function | Callable[[], Function],
        captured_inputs: Sequence[Tensor],
        structured_input_signature: tuple[Sequence[Any], Mapping[str, Any]],
        results: Any,
        environment: Environment | None = None,
        parameters: inspect.Signature | None = None,
    ) -> None:
        args, kwargs = structured_input_signature
        self.structured_input_signature = tuple(args), dict(kwargs)
        self.captured_inputs = list(captured_inputs)
        self._source, self._results, self._environment, self._parameters = function, results, environment, parameters
        self._owners = self.variables
        """Keeps the variables alive, for tapes to watch."""
        self._pinned: list[Tensor] | None = None
        """The handles of the variables that it must be passed, if it was traced for particular ones."""

    def _suits(self, handles: Sequence[Tensor]) -> bool:
        """Whether the trace is right for these distinct variables. One for any must not also have captured them."""
        if self._pinned is not None:
            return [*map(id, self._pinned)] == [*map(id, handles)]
        return not handles or set(map(id, handles)).isdisjoint(map(id, self.captured_inputs))

    @cached_property
    def _function(self) -> Function:
        return self._source if isinstance(self._source, Function) else self._source()

    @cached_property
    def _shared(self) -> Function:
        """The function as part of others, or as another device's op."""
        return self._function if self._environment is None else confined(self._function, self._environment)

    @cached_property
    def _input_specs(self) -> list[TensorSpec]:
        return nest.tensor_specs(self.structured_input_signature)

    @cached_property
    def _facts(self) -> list[Fact]:
        return [*map(fact_for, self._input_specs), *map(fact_of, self.captured_inputs)]

    @property
    def _view(self) -> TraceView:
        return view_of(self._shared, lambda: self._facts)

    @cached_property
    def _direct(self) -> Callable[[Sequence[Any]], Any] | None:
        """From the arguments' arrays to the packed results, if those and the captures are all that a plan needs."""
        function, count = self._function, len(self._input_specs)
        given = [source.dtype for source in function.inputs]
        if dtypes.resource in given[:count] or any(
            x._handler() or type(x) is CallTimeValue for x in self.captured_inputs
        ):
            return None
        if given[count:] != [x.dtype for x in self.captured_inputs]:
            raise errors.InvalidArgumentError(None, None, f"The inputs of {function.name!r} do not fit its signature")
        op = FunctionalOp("StatefulPartitionedCall", {"f": function}, given, self._environment or executor.ENVIRONMENT)
        run = op.plan({n: x._value for n, x in enumerate(self.captured_inputs, count)}).run
        results, types = self._results, op.dtypes
        if type(results) is TensorSpec:
            return lambda values: Tensor(run(values)[0], types[0])
        if type(results) in (list, tuple) and all(type(spec) is TensorSpec for spec in results):
            return lambda values: type(results)(map(Tensor, run(values), types))
        return lambda values: nest.fill_specs(results, map(Tensor, run(values), types))

    def _call_flat(self, tensors: Sequence[Tensor]) -> Any:
        """Takes the arguments' tensors, already checked, and gives the packed results."""
        plain = state.handler is executor.execute and not state.tapes and all(type(x) is Tensor for x in tensors)
        if plain and (direct := self._direct) is not None:
            return direct([x._value for x in tensors])
        with returning_to(self._environment and self._environment.gpu):
            outputs = call(self._shared, [*tensors, *self.captured_inputs], lambda: self._facts)
        if state.graph is not None:
            for output, spec in zip(outputs, nest.tensor_specs(self._results)):
                if output.shape.is_compatible_with(spec.shape):
                    output.set_shape(spec.shape)
        return nest.fill_specs(self._results, outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the traced function's arguments, of which Python values may be left out, or else its flat tensors."""
        try:
            tensors = match(self.structured_input_signature, self._completed(args, kwargs), convert=True)
        except TypeError as error:
            if (flat := self._flat(args, kwargs)) is None:
                raise TypeError(f"Calling {self.name}{self._text()} failed: {error}") from None
            tensors = flat
        require_aliases(self.structured_input_signature, tensors)
        if self._pinned is not None and not self._suits(variable_handles(tensors)):
            raise TypeError(f"{self.name} was traced for particular variables, but got others.")
        return self._call_flat(tensors)

    def _completed(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._parameters is None:
            return tuple(args), kwargs
        wanted_args, wanted_kwargs = self.structured_input_signature
        bound = self._parameters.bind_partial(*args, **kwargs)
        for key, value in self._parameters.bind_partial(*wanted_args, **wanted_kwargs).arguments.items():
            if not any(map(is_spec, nest.flatten(value))):
                bound.arguments.setdefault(key, value)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _flat(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor] | None:
        specs, names = self._input_specs, self._arg_keywords[len(args) :]
        if kwargs.keys() != set(names) or len(args) > len(specs):
            return None
        values = [*args, *(kwargs[name] for name in names)]
        if not all(isinstance(value, Tensor | Variable) for value in values):
            return None
        tensors = [getattr(x, "handle", x) if type(s) is VariableSpec else as_tensor(x) for x, s in zip(values, specs)]
        for tensor, source, name in zip(tensors, self._function.inputs, self._arg_keywords):
            if tensor.dtype is not source.dtype:
                message = (
                    f"cannot compute {self.name} as input {name!r} was expected to be a {source.dtype.name} tensor"
                )
                raise errors.InvalidArgumentError(None, None, f"{message} but is a {tensor.dtype.name} tensor")
        return tensors if all(f.shape.is_compatible_with(x.shape) for f, x in zip(self._facts, tensors)) else None

    @cached_property
    def _arg_keywords(self) -> list[str]:
        """A name for each flat argument."""
        return [source.node.name for source in self._function.inputs[: len(self._input_specs)]]

    @property
    def name(self) -> str:
        return self._function.name

    @property
    def graph(self) -> FuncGraph:
        view = self._view
        if not view.graph._captures:  # a loaded function's, which takes them as plain inputs
            pairs = zip(self.captured_inputs, view.inputs[len(self._input_specs) :])
            view.graph._listed_captures = list(pairs)
        return view.graph

    @property
    def inputs(self) -> list[SymbolicTensor]:
        return self._view.inputs.copy()

    @property
    def outputs(self) -> list[SymbolicTensor]:
        return self._view.outputs.copy()

    @property
    def structured_outputs(self) -> Any:
        return nest.fill_specs(self._results, self._view.outputs)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda spec: getattr(spec, "shape", TensorShape(None)), self._results)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda spec: getattr(spec, "dtype", None), self._results)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(owner for x in self.captured_inputs if (owner := resources.owners.get(id(x))) is not None)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def function_def(self) -> Any:
        from tensorlet.graph.exporting import export_function

        return export_function(self._function)

    def _text(self) -> str:
        args, kwargs = self.structured_input_signature
        return f"({', '.join([*map(repr, args), *(f'{key}={value!r}' for key, value in kwargs.items())])})"

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        args, kwargs = self.structured_input_signature
        parts = self._parameters, args, kwargs, self._results, self.captured_inputs
        return signature_text(*parts, verbose, is_loaded=self._environment is not None)

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)} at 0x{id(self):X}>"

    def __reduce__(self) -> tuple[Any, ...]:
        owners = [resources.owners.get(id(x), x) for x in self.captured_inputs]
        signature = self.structured_input_signature
        return _unpickled, (self._function, owners, signature, self._results, self._environment, self._parameters)


# For other packages. `ConcreteFunction` itself has only TensorFlow's names.
form_of: Callable[[ConcreteFunction], Function] = attrgetter("_function")
results_of: Callable[[ConcreteFunction], Any] = attrgetter("_results")
input_specs_of: Callable[[ConcreteFunction], list[TensorSpec]] = attrgetter("_input_specs")
parameters_of: Callable[[Any], Any] = attrgetter("_parameters")
"""The Python signature of a concrete function or a `tf.function`, if it is known."""
keywords_of: Callable[[ConcreteFunction], list[str]] = attrgetter("_arg_keywords")


def call_flat(trace: ConcreteFunction, tensors: Sequence[Tensor]) -> Any:
    return trace._call_flat(tensors)


def _unpickled(function: Function, captures: Sequence[Any], *rest: Any) -> ConcreteFunction:
    return ConcreteFunction(function, [x.handle if isinstance(x, Variable) else x for x in captures], *rest)


def require_compilable(function: Function) -> None:
    """Refuses what TensorFlow's XLA could not compile either: strings, but for an assertion's, and Python code."""

    def needs(node: Node) -> list[Node]:
        return node.control + ([] if node.op == "Assert" else [source.node for source in node.inputs])

    for node in post_order(function.ends(), needs):
        for callee in callees(node.attrs):
            require_compilable(callee)
        types = [*node.dtypes, *(source.dtype for source in node.inputs)]
        has_strings = dtypes.string in types and node.op not in ("Assert", "Placeholder", "_Arg", "Const")
        if has_strings or "PyFunc" in node.op:
            reason = "it runs Python code" if "PyFunc" in node.op else "string tensors are not compiled"
            place = ", made at {}:{}".format(*node.origin) if node.origin else ""
            message = f"With jit_compile=True, {function.name} cannot use {node.op} (node {node.name!r}{place})"
            raise errors.InvalidArgumentError(None, None, f"{message}: {reason}")
