"""`tf.GradientTape` and `tf.custom_gradient`."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorlet.objects.gradients.functional_gradients  # noqa: F401  (registers them)
from tensorlet.autodiff.reverse import filled_like
from tensorlet.autodiff.tape import Tape, record
from tensorlet.base.moved import moved_names
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.gradients import Applied, Gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.graph.form import GRADIENT_ATTR, UNSAVED_GRADIENT
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensor, SparseTensor
from tensorlet.objects.variables import Variable

__getattr__ = moved_names("autodiff.registering", "RegisterGradient no_gradient")


class UnconnectedGradients(enum.Enum):
    """What the gradient is for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


def _is_variable(value: Any) -> bool:
    return isinstance(value, Variable) or hasattr(value, "_should_act_as_resource_variable")


def _source(value: Any) -> Tensor:
    if not isinstance(value, Tensor) and not _is_variable(value):
        raise ValueError(f"Passed in object {value!r} of type {type(value).__name__}, expected tf.Tensor or Variable.")
    return value if isinstance(value, Tensor) else value.handle


def _values_of(value: Any) -> Any:
    """The differentiable part of a sparse or ragged tensor."""
    if isinstance(value, RaggedTensor):
        return value.flat_values
    return value.values if isinstance(value, SparseTensor) else value


def _like_sources(sources: Any, results: Sequence[Any]) -> Any:
    def like(source: Any, g: Any) -> Any:
        if g is None or (values := _values_of(source)) is source:
            return g
        return nest.rebuilt(source, [as_tensor(g) if part is values else part for part in nest.components(source)])

    return nest.pack_sequence_as(sources, [*map(like, nest.flatten(sources), results)])


class GradientTape:
    """Records the ops that depend on watched tensors and on trainable variables, to differentiate them afterwards."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watch_variables = persistent, watch_accessed_variables
        self._tape: Tape | None = None
        self._recording = False
        self._watched_variables: tuple[Variable, ...] = ()

    def __enter__(self) -> GradientTape:
        if self._recording:
            raise ValueError("Tape is still recording. This can happen if you try to re-enter an already-active tape.")
        self._tape = self._tape or Tape(self._watch_variables, self._persistent)
        state.tapes, self._recording = (*state.tapes, self._tape), True
        return self

    def __exit__(self, *_: object) -> None:
        state.tapes, self._recording = tuple(tape for tape in state.tapes if tape is not self._tape), False
        if not state.tapes:
            del state.tapes  # calls take their quickest way while the thread has no state of its own

    def watch(self, tensor: Any) -> None:
        self._tape = self._tape or Tape(self._watch_variables, self._persistent)
        for value in nest.flatten(tensor, expand_composites=True):
            self._tape.watch(_source(value))

    def watched_variables(self) -> tuple[Variable, ...]:
        return self._watched_variables if self._tape is None else tuple(self._tape.variables.values())

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        if self._tape is None:
            raise RuntimeError("Trying to stop recording a tape which is not recording.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        self.__exit__()
        self._tape = None
        self.__enter__()

    def _require_unused(self) -> Tape:
        if self._tape is None:
            raise RuntimeError("A non-persistent GradientTape can only be used to compute one set of gradients.")
        return self._tape

    def _take(self) -> Tape:
        tape = self._require_unused()
        if not self._persistent:
            self.__exit__()
            self._watched_variables, self._tape = self.watched_variables(), None
        return tape

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in their structure."""
        if target is None:
            raise TypeError("Argument `target` should be a list or nested structure of Tensors, but received None.")
        zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        targets = [_source(y) if _is_variable(y) else as_tensor(_values_of(y)) for y in nest.flatten(target)]
        given = [None] * len(targets) if output_gradients is None else nest.flatten(output_gradients)
        if len(given) != len(targets):
            raise ValueError(f"There are {len(targets)} target(s) but {len(given)} output gradient(s).")
        seeds = [
            seed if seed is None or isinstance(seed, IndexedSlices) else as_tensor(_values_of(seed), dtype_hint=y.dtype)
            for y, seed in zip(targets, given)
        ]
        flat = [*map(_source, map(_values_of, nest.flatten(sources)))]
        results = self._take().gradients(targets, seeds, flat)
        results = [filled_like(x, 0) if g is None and zero else g for x, g in zip(flat, results)]
        if state.graph is not None and not state.graph.building_function:
            results = [ops.Identity(g) if type(g) is Tensor else g for g in results]
        return _like_sources(sources, results)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each source, the derivatives of each element of `target`: a tensor of shape `target.shape + shape`."""
        target, flat = as_tensor(target), nest.flatten(sources)
        found = self._rows(target, flat, 0, unconnected_gradients)
        shapes = [ops.ConcatV2([ops.Shape(target), ops.Shape(source)], 0) for source in flat]
        results = [None if rows is None else ops.Reshape(rows, shape) for rows, shape in zip(found, shapes)]
        return nest.pack_sequence_as(sources, results)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """The jacobian of each row of `target` for the same row of `source`; the rows must be independent."""
        target = as_tensor(target)
        self._require_unused()
        if not target.shape.with_rank_at_least(2)[:1].is_compatible_with(source.shape.with_rank_at_least(2)[:1]):
            raise ValueError(f"Need first dimension of target shape {target.shape} and source {source.shape} to match.")
        UnconnectedGradients(unconnected_gradients)
        (rows,) = self._rows(target, [source], 1, UnconnectedGradients.ZERO)
        extents = ops.Shape(source)
        rows = ops.Reshape(rows, [ops.Shape(rows)[0], extents[0], ops.Prod(extents[1:], 0)])
        return ops.Reshape(ops.Transpose(rows, [1, 0, 2]), ops.ConcatV2([ops.Shape(target), extents[1:]], 0))

    def _rows(self, target: Tensor, sources: Sequence[Any], kept: int, unconnected: Any) -> list[Any]:
        """For each source, the stacked gradients of each element of `target`, summed over its first `kept` axes."""
        zero = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
        tape, flat, shape = self._take(), [*map(_source, sources)], ops.Shape(target)
        count = ops.Prod(shape[kept:], 0)
        connected: list[bool] = []

        def row(position: Any) -> list[Tensor]:
            chosen = ops.Cast(ops.Equal(ops.Range(0, count, 1), position), DstT=target.dtype)
            results = tape.gradients([target], [ops.BroadcastTo(ops.Reshape(chosen, shape[kept:]), shape)], flat)
            connected[:] = [zero or g is not None for g in results]
            return [filled_like(x, 0) if g is None else g._as_tensor() for x, g in zip(flat, results)]

        if state.graph is None:
            rows = [row(position) for position in range(max(int(count), 1))]
            stacks = [ops.Pack(list(parts))[:count] for parts in zip(*rows)]
        else:
            from tensorlet.objects.tracing.mapping import map_fn

            stacks = map_fn(row, ops.Range(0, count, 1), fn_output_signature=[source.dtype for source in sources])
        return [stack if used else None for stack, used in zip(stacks, connected)]


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns its result and a function from that result's gradient to its arguments'.

    If `f` reads trainable variables, the gradient function takes `variables=` and returns their gradients second.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        tensor_args = nest.map_structure(_tensor_if_possible, args)
        flat, watcher = nest.flatten(tensor_args), Tape()
        passed = {id(value) for value in (*nest.flatten(kwargs), *flat)}
        if state.graph is None:  # as in TensorFlow, eager code gets the variables themselves, and may assign them
            passed |= {id(value) for value in nest.flatten(args)}
            tensor_args = nest.map_structure(lambda x, t: x if isinstance(x, Variable) else t, args, tensor_args)
        with scoped(tapes=(*state.tapes, watcher)):  # a second derivative goes through what `backward` uses of `f`
            result, backward = f(*tensor_args, **kwargs)
        variables = [v for handle, v in watcher.variables.items() if passed.isdisjoint((handle, id(v)))]
        parameters = inspect.signature(backward).parameters.values()
        if variables and not any(p.name == "variables" or p.kind is p.VAR_KEYWORD for p in parameters):
            names = [variable.name for variable in variables]
            raise TypeError(f"The gradient function must accept the keyword argument 'variables': {f} uses {names}.")
        tensors = [value for value in flat if isinstance(value, Tensor)]

        def rule(op: Applied, *given: Tensor) -> list[Any]:
            own, theirs = backward(*given, variables=variables) if variables else (backward(*given), [])
            own, theirs = nest.flatten(own), nest.flatten(theirs)
            if len(own) == len(flat):
                own = [g for g, value in zip(own, flat) if isinstance(value, Tensor)]
            if len(own) != len(tensors) or len(theirs) != len(variables):
                raise ValueError(
                    f"The gradient function of {f} returned {len(own)} gradient(s) for {len(tensors)} argument(s), and "
                    f"{len(theirs)} for {len(variables)} variable(s)."
                )
            return [g if g is None or isinstance(g, IndexedSlices) else as_tensor(g) for g in (*own, *theirs)]

        inputs, results = [*tensors, *(variable.handle for variable in variables)], nest.flatten(result)
        with scoped(tapes=()):
            outputs = ops.IdentityN(results if state.graph is None else [*results, *inputs])
        if state.graph is not None:  # for whoever differentiates the graph later
            count = len(results)
            on_node = Gradient(lambda op, *given: [*[None] * count, *rule(op, *given[:count])], zeros=True)
            node, outputs = outputs[0].op._node, outputs[:count]
            node.gradient, node.hints = on_node, (node.hints or {}) | {GRADIENT_ATTR: UNSAVED_GRADIENT}
        record("custom_gradient", inputs, outputs, Gradient(rule))
        remaining = iter(outputs)
        return nest.map_structure(lambda _: next(remaining), result)

    return decorated


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps nothing of `f` for its gradient, which calls it again. It must not draw random numbers or assign."""

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        @custom_gradient
        def forward(*args: Any) -> Any:
            def backward(*given: Tensor, variables: Sequence[Variable] | None = None) -> Any:
                fresh = nest.map_structure(lambda x: ops.Identity(x) if isinstance(x, Tensor | Variable) else x, args)
                tensors = [x for x in nest.flatten(fresh) if isinstance(x, Tensor)]
                with GradientTape() as tape:
                    tape.watch([tensors, variables or []])
                    result = f(*fresh, **kwargs)
                found = tape.gradient(result, [tensors, list(variables or ())], given, UnconnectedGradients.ZERO)
                return found if variables else found[0]

            with scoped(tapes=state.tapes[-1:]):  # only the one that finds the variables
                return f(*args, **kwargs), backward

        return forward(*args)

    return decorated


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `f` the gradient of the identity."""

    def backward(*given: Tensor, variables: Sequence[Variable] | None = None) -> Any:
        return (given, [None] * len(variables)) if variables else given

    return custom_gradient(functools.wraps(f)(lambda *args, **kwargs: (f(*args, **kwargs), backward)))


def _tensor_if_possible(value: Any) -> Any:
    try:
        return as_tensor(value)
    except (TypeError, ValueError):
        return value
