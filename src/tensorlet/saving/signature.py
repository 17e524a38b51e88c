"""A SavedModel's signatures: named tensors in, a dict of named tensors out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from tensorlet.base import errors, pickles
from tensorlet.base.caches import Bounded
from tensorlet.base.internals import cached_property
from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.operators import AnyTensor
from tensorlet.core.tensors import Tensor, TensorSpec, to_array
from tensorlet.graph.form import Function, Output
from tensorlet.graph.pruning import prune
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensor, SparseTensor
from tensorlet.runtime.eager.executor import execute
from tensorlet.runtime.plan.listing import structured
from tensorlet.runtime.plan.plans import Plan

if TYPE_CHECKING:
    from tensorlet.objects.concrete import ConcreteFunction
    from tensorlet.objects.variables import Variable

MAX_REMEMBERED_SHAPES = 1024


@pickles.stable
class Signature:
    """Call it with keyword arguments: tensors, arrays or lists.

    `function.inputs` line up with `parameters`, and `function.outputs` with the flattened `results`.
    """

    _origin: tuple[Any, str]
    """The loader, and the signature's key."""

    def __init__(
        self,
        name: str,
        function: Function,
        parameters: Mapping[str, TensorSpec],
        results: Mapping[str, Any],
        environment: Environment,
        bound: Mapping[Output, object],
        failure: errors.OpError | None = None,
    ) -> None:
        self.name, self._function, self._parameters, self._results = name, function, dict(parameters), dict(results)
        self._environment, self._bound = environment, bound
        self._failure = failure
        """Why a resource that this signature uses could not be set up when the model was loaded."""
        self._result_types = [output.dtype for output in function.outputs]
        dense = all(isinstance(spec, TensorSpec) for spec in results.values())
        self._dense_results = list(zip(sorted(results), count(), self._result_types)) if dense else None
        self._shapes: dict[str, Bounded[Any, None]] = {key: Bounded(MAX_REMEMBERED_SHAPES) for key in parameters}
        """The shapes that have passed each input's checks."""
        self._checks = [
            (key, spec.dtype.storage if spec.dtype.size else None, self._shapes[key])
            for key, spec in parameters.items()
        ]
        distinct = self._plan_inputs = list(dict.fromkeys(function.inputs))
        """Old signatures may give one tensor several names."""
        shapes = {tensor: spec.shape for tensor, spec in zip(function.inputs, parameters.values())}
        request = Function(name, function.graph, distinct, function.outputs, function.targets)
        self._plan = Plan(request, environment, bound, shapes=[shapes.get(tensor) for tensor in distinct])
        self._quick_count = len(parameters) if failure is None and len(distinct) == len(parameters) else -1

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if args or len(kwargs) != self._quick_count or state.__dict__:
            return self._call_checked(args, kwargs)
        values = []
        for key, storage, shapes in self._checks:
            value = kwargs.get(key)
            if type(value) is Tensor:
                if type(array := value._value) is ndarray and not array.flags.c_contiguous:
                    array = value._value = array.copy()  # as from `ones`: laid out once, for compiled code to take
                value = array
            if type(value) is not ndarray or value.dtype is not storage or value.shape not in shapes:
                return self._call_checked(args, kwargs)
            values.append(value)
        return self._pack(self._plan.run(values))

    def _pack(self, arrays: Sequence[Any]) -> dict[str, Any]:
        if self._dense_results is None:
            return nest.fill_specs(self._results, map(Tensor, arrays, self._result_types))
        packed = {}
        for key, index, dtype in self._dense_results:  # quicker than a comprehension over zip
            packed[key] = Tensor(arrays[index], dtype)
        return packed

    def _call_checked(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if self._failure is not None:
            raise errors.reworded(self._failure, f"The model could not be initialised. {self._failure.message}")
        elsewhere = any(isinstance(x, Tensor) and type(x) is not Tensor for x in nest.flatten([args, kwargs], True))
        if (elsewhere or state.tapes or state.handler is not execute) and (found := self._dispatched(args, kwargs)):
            return found
        feeds = self._feeds(args, kwargs)
        if len(feeds) < len(self._plan_inputs):
            return self._call_partly(feeds)
        return self._pack(self._plan.run([feeds[tensor] for tensor in self._plan_inputs]))

    def _dispatched(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
        """The call as one op, for a tape, a graph or a device. None for one that had better run at once."""
        given = self._by_keyword(args, kwargs)
        symbolic = any(hasattr(value, "graph") for value in given.values())
        if given.keys() != self._parameters.keys() or not (symbolic or getattr(state.graph, "building_function", True)):
            return None
        tensors = {}
        for (key, spec), source in zip(self._parameters.items(), self._function.inputs):
            value = given[key]
            tensor = value._as_tensor() if isinstance(value, AnyTensor) else None
            if tensor is None or tensor.dtype is not spec.dtype or not spec.shape.is_compatible_with(tensor.shape):
                if tensor is not None and type(tensor) is not Tensor:
                    raise self._misfit(key, f"The value given is {tensor.dtype.name} of shape {tensor.shape}.")
                tensor = as_tensor(self._convert(key, value), spec.dtype)
            tensors[source] = tensor
        from tensorlet.objects.concrete import call_flat

        return call_flat(self._concrete, [tensors[source] for source in self._plan_inputs])

    @cached_property
    def _concrete(self) -> ConcreteFunction:
        """Takes the distinct inputs by position. Variables that the graph finds by name become captures too."""
        from tensorlet.objects.concrete import ConcreteFunction

        function, bound = self._function, dict(self._bound)
        function = Function(self.name, function.graph, [*self._plan_inputs, *bound], function.outputs, function.targets)
        function = structured(function) or prune(function)
        bound = dict(zip(function.inputs[len(self._plan_inputs) :], bound.values()))
        nodes = function.graph.nodes.values()
        not_just_read = {source.node for node in nodes if node.op != "ReadVariableOp" for source in node.inputs}
        references = {node for node in nodes if node.op in ("Variable", "VariableV2")} - not_just_read
        named = [Output(node, 0) for node in nodes if node.op == "VarHandleOp" or node in references]
        bound.update(zip(named, Plan(Function(self.name, function.graph, [], named), self._environment).run([])))
        for source in named:
            source.node.op, source.node.attrs, source.node.dtypes = "_Arg", {"T": dtypes.resource}, (dtypes.resource,)
        function.inputs += named
        loader = self._origin[0]
        loader.expose_variables()
        captures = [loader.as_captured(value, source.dtype) for source, value in bound.items()]
        specs = dict(zip(self._function.inputs, self._parameters.values()))
        return ConcreteFunction(function, captures, (list(specs.values()), {}), self._results, self._environment)

    def _misfit(self, key: str, detail: object) -> errors.OpError:
        spec = self._parameters[key]
        message = f"Input {key!r} of signature {self.name!r} must be {spec.dtype.name} of shape {spec.shape}"
        return errors.InvalidArgumentError(None, None, f"{message}. {detail}")

    def _call_partly(self, feeds: Mapping[Output, ndarray]) -> dict[str, Any]:
        raise self._missing(feeds)

    def _missing(self, feeds: Mapping[Output, ndarray]) -> TypeError:
        missing = [key for key, tensor in zip(self._parameters, self._function.inputs) if tensor not in feeds]
        return TypeError(
            f"Signature {self.name!r} is missing the input {', '.join(map(repr, missing))}. {self._usage()}"
        )

    def _feeds(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Output, ndarray]:
        """Checks and converts a call's arguments."""
        if args or not kwargs.keys() <= self._parameters.keys() or any(map(_is_composite, kwargs.values())):
            kwargs = self._by_keyword(args, kwargs)
        feeds: dict[Output, ndarray] = {}
        for key, tensor in zip(self._parameters, self._function.inputs):
            if key in kwargs:
                array = self._convert(key, kwargs[key])
                known = feeds.setdefault(tensor, array)
                if known is not array and not np.array_equal(known, array, equal_nan=array.dtype.kind in "fc"):
                    message = f"Input {key!r} of signature {self.name!r} is the same tensor as another, {tensor.name}"
                    raise errors.InvalidArgumentError(None, None, f"{message}, but was given a different value")
        return feeds

    def _by_keyword(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if args and (len(args) > 1 or len(self._parameters) != 1):
            raise TypeError(f"Signature {self.name!r} takes its inputs by keyword. {self._usage()}")
        pairs = list(zip(self._parameters, args))
        for key, value in kwargs.items():
            pairs += self._components(key, value) if _is_composite(value) else [(self._keyword(key), value)]
        given = dict(pairs)
        if len(given) != len(pairs):
            raise TypeError(f"Signature {self.name!r} got two values for one input. {self._usage()}")
        return given

    def _keyword(self, key: str) -> str:
        """As in TensorFlow, an underscore may stand for a character that a Python name cannot have."""
        exact = [key] if key in self._parameters else [k for k, spec in self._parameters.items() if spec.name == key]
        matches = exact or [known for known in self._parameters if _plain(known) == _plain(key)]
        if len(matches) != 1:
            raise TypeError(f"Signature {self.name!r} has no input {key!r}. {self._usage()}")
        return matches[0]

    def _components(self, key: str, value: SparseTensor | RaggedTensor) -> Iterable[tuple[str, Tensor]]:
        """A signature takes a sparse or ragged tensor as several dense ones, under names that its writer derived."""
        parts = nest.components(value)
        spellings = [
            [f"{key}_{suffix}" for suffix in ("indices", "values", "dense_shape")],
            [f"{key}_component_{index}" for index in range(len(parts))],
            [key, *(f"{key}_{index}" for index in range(1, len(parts)))],
        ]
        for keys in spellings[0 if isinstance(value, SparseTensor) else 1 :]:
            if self._parameters.keys() >= set(keys):
                return zip(keys, parts)
        raise TypeError(f"Signature {self.name!r} takes no {type(value).__name__} named {key!r}. {self._usage()}")

    def _convert(self, key: str, value: Any) -> ndarray:
        spec, shapes = self._parameters[key], self._shapes[key]
        if spec.dtype in (dtypes.resource, dtypes.variant) and isinstance(value, Tensor) and value.dtype is spec.dtype:
            return value._value
        try:
            array = to_array(value, spec.dtype)
            if array.shape not in shapes and not spec.shape.is_compatible_with(array.shape):
                raise ValueError(f"The value given has shape {array.shape}.")
        except (TypeError, ValueError) as error:
            raise self._misfit(key, error) from None
        shapes.add(array.shape, None)
        return array

    def _usage(self) -> str:
        return f"Its inputs are: {_listing(self._parameters)}." if self._parameters else "It has no inputs."

    @property
    def structured_input_signature(self) -> tuple[tuple[()], dict[str, TensorSpec]]:
        return (), dict(self._parameters)

    @property
    def graph(self) -> Any:
        return self._concrete.graph

    @property
    def function_def(self) -> Any:
        return self._concrete.function_def

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        from tensorlet.objects.tracing.signature_text import signature_text

        return signature_text(None, (), self._parameters, self._results, self._concrete.captured_inputs, verbose)

    @property
    def structured_outputs(self) -> dict[str, Any]:
        return dict(self._results)

    @property
    def inputs(self) -> list[TensorSpec]:
        """The inputs, under the names of their tensors in the graph."""
        return [TensorSpec.from_spec(spec, t.name) for spec, t in zip(self._parameters.values(), self._function.inputs)]

    @property
    def outputs(self) -> list[TensorSpec]:
        specs = nest.tensor_specs(self._results)
        return [TensorSpec.from_spec(spec, tensor.name) for spec, tensor in zip(specs, self._function.outputs)]

    @property
    def output_shapes(self) -> dict[str, Any]:
        return {key: spec.shape for key, spec in self._results.items()}

    @property
    def output_dtypes(self) -> dict[str, Any]:
        return {key: spec.dtype for key, spec in self._results.items()}

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The resource variables that it uses."""
        return self._concrete.variables

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return self._concrete.trainable_variables

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("open_signature", self._origin[1]), self._origin[:1]

    def __repr__(self) -> str:
        return f"<Signature {self.name!r} ({_listing(self._parameters)}) -> ({_listing(self._results)})>"


def _is_composite(value: Any) -> bool:
    return isinstance(value, SparseTensor | RaggedTensor)


def _plain(key: str) -> str:
    return re.sub(r"\W", "_", key)


def _listing(specs: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {spec.dtype.name} {spec.shape}" for key, spec in specs.items())


@pickles.stable
class SignatureMap(Mapping[str, Signature]):
    """A model's signatures by name. Each is decoded when it is first looked up."""

    def __init__(self, names: Iterable[str], build: Callable[[str], Signature]) -> None:
        self._signatures: dict[str, Signature | None] = dict.fromkeys(names)
        self._build = build

    def __getitem__(self, name: str) -> Signature:
        if name not in self._signatures:
            offered = f"It has: {', '.join(map(repr, self))}." if self else "It was saved without any."
            raise KeyError(f"The model has no signature {name!r}. {offered}")
        found = self._signatures[name]
        if found is None:
            found = self._signatures[name] = self._build(name)
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._signatures

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return f"<Signatures {list(self)}>"
