"""Gradient descent, the global step and schedules, as version 1 has them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.gradients.gradient_tape import GradientTape
from tensorlet.objects.graphs.graph import Graph, building, get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.trackable import Trackable
from tensorlet.objects.v1.gradients import gradients
from tensorlet.objects.v1.variable_scopes import make_variable, scoped_name, variable_scope


def get_global_step(graph: Graph | None = None) -> Any:
    listed = (graph or get_default_graph()).get_collection
    return next(iter(listed(GraphKeys.GLOBAL_STEP) or listed(GraphKeys.GLOBAL_VARIABLES, "global_step:0")), None)


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if (found := get_global_step(graph)) is not None:
        return found
    with graph.as_default(), graph.name_scope(None):
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        return make_variable(0, False, keys, name=scoped_name("global_step"), dtype=dtypes.int64)


def stem(variable: Any) -> str:
    """The name that a checkpoint has for it."""
    return variable.name.removesuffix(":0")


def make_slot(name: str, initial_value: Callable[[], Any]) -> Any:
    """A variable that is not trained, outside all traces. In a graph, the variable scope prefixes its name."""
    with init_scope():
        if state.graph is None:
            return make_variable(initial_value, False, None, name=name)
        with variable_scope(None, name, auxiliary_name_scope=False) as scope, state.graph.name_scope(None):
            return make_variable(initial_value, False, None, name=scope.name)


def hyperparameter(value: Any, dtype: DType) -> Tensor:
    """A number, tensor or callable, as a tensor of this dtype."""
    tensor = as_tensor(value() if callable(value) else value, None, dtype)
    return tensor if tensor.dtype is dtype else ops.Cast(tensor, DstT=dtype)


def _schedule(rate: Callable[[], Tensor]) -> Any:
    """Eagerly it stays a function, so that it follows the step."""
    return rate if state.graph is None else rate()


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`learning_rate * decay_rate ** (global_step / decay_steps)`. With `staircase`, the exponent is rounded down."""

    def rate() -> Tensor:
        first = as_tensor(learning_rate)
        step, steps, factor = (hyperparameter(x, first.dtype) for x in (global_step, decay_steps, decay_rate))
        return ops.Mul(first, factor ** (ops.Floor(step / steps) if staircase else step / steps), name=name)

    return _schedule(rate)


def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Any:
    """`values[n]`, where `x` is above `n` of the rising `boundaries`."""
    if len(boundaries) != len(values) - 1:
        raise ValueError(f"There must be one more value than boundaries, not {len(values)} for {len(boundaries)}.")

    def rate() -> Tensor:
        step = as_tensor(x)
        passed = ops.Sum(ops.Cast(step > as_tensor(list(boundaries), step.dtype), DstT=dtypes.int32), 0)
        return ops.GatherV2(as_tensor(list(values)), passed, 0, name=name)

    return _schedule(rate)


class OptimizerV1(Trackable):
    """The base of version 1's optimizers. A subclass from elsewhere has to give its own `apply_gradients`."""

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name

    def get_name(self) -> str:
        return self._name

    def compute_gradients(
        self, loss: Any, var_list: Sequence[Any] | None = None, *, grad_loss: Any = None
    ) -> list[Any]:
        """Pairs of a gradient and its variable; by default for all the trainable ones. `loss` may be a function."""
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(list(var_list or ()))
                value = loss()
            variables = list(tape.watched_variables() if var_list is None else var_list)
            return list(zip(tape.gradient(value, variables, grad_loss), variables))
        with building([loss]) as graph:
            variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else list(var_list)
            if not variables:
                raise ValueError("No variables to optimize.")
            return list(zip(gradients(loss, variables, grad_loss), variables))

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None) -> Any:
        """No variable changes before all the gradients have been computed."""
        pairs = [(gradient, variable) for gradient, variable in grads_and_vars if gradient is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable.")
        if state.graph is None and not any(hasattr(x, "graph") for x in nest.flatten(pairs, True)):
            return self._apply_now(pairs, global_step)
        with building(variables := [variable for _, variable in pairs]):
            self._prepare(variables)
        with building(variables) as graph, graph.name_scope(name or self._name) as scope:
            with graph.control_dependencies([gradient for gradient, _ in pairs]):
                updates = nest.flatten([self._constrained(*pair) for pair in pairs])
            with graph.control_dependencies(updates):
                updates += self._finish()
            if global_step is not None:
                with graph.control_dependencies(updates):
                    updates = [global_step.assign_add(1, read_value=False)]
            graph.add_to_collection(GraphKeys.TRAIN_OP, step := group(updates, name=scope))
            return step

    def _apply_now(self, pairs: Sequence[tuple[Any, Any]], global_step: Any) -> None:
        self._prepare([variable for _, variable in pairs])
        for pair in pairs:
            self._constrained(*pair)
        self._finish()
        if global_step is not None:
            global_step.assign_add(1)

    def _prepare(self, variables: Sequence[Any]) -> None:
        """Makes the state that is kept for these variables."""

    def _constrained(self, gradient: Any, variable: Any) -> Any:
        if variable.constraint is not None and isinstance(gradient, IndexedSlices):
            raise RuntimeError("Cannot use a constraint function on a sparse variable.")
        updates = nest.flatten(self._update(gradient, variable))
        if variable.constraint is None:
            return updates
        with get_default_graph().control_dependencies(updates):
            return variable.assign(variable.constraint(variable.read_value()), read_value=False)

    def _update(self, gradient: Any, variable: Any) -> Any:
        message = f"{type(self).__name__} needs its own apply_gradients: Tensorlet does not call _resource_apply_dense"
        raise errors.UnimplementedError(None, None, message)

    def _finish(self) -> list[Any]:
        """What is done once, after the updates."""
        return []

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        *,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        return self.apply_gradients(self.compute_gradients(loss, var_list, grad_loss=grad_loss), global_step, name)


class GradientDescentOptimizer(OptimizerV1):
    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _update(self, gradient: Any, variable: Any) -> Any:
        rate = hyperparameter(self._learning_rate, variable.dtype)
        if isinstance(gradient, IndexedSlices):
            return variable.scatter_sub(IndexedSlices(gradient.values * rate, gradient.indices))
        return variable.assign_sub(gradient * rate, read_value=False)


Optimizer = OptimizerV1
