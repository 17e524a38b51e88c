"""The global step, the base of optimizers, and gradient descent, as version 1 has them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

from tensorlet.base.moved import moved_names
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
from tensorlet.objects.graphs.ordering import control_dependencies, group, name_scope
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.trackable import Trackable
from tensorlet.objects.v1.gradients import gradients
from tensorlet.objects.v1.variable_scopes import make_variable, scoped_name, variable_scope
from tensorlet.objects.variables import Variable

__getattr__ = moved_names("compat.v1.train", "exponential_decay piecewise_constant")


def assert_global_step(global_step_tensor: Any) -> None:
    step = global_step_tensor
    if not isinstance(step, Variable | Tensor) or not step.dtype.is_integer or step.shape.rank:
        raise TypeError(f"The global step must be a scalar integer variable or tensor, not {step!r}.")


def get_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if not found and "global_step" in graph._operations:
        found = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")
        found = found or [graph.get_tensor_by_name("global_step:0")]
    if len(found) != 1:
        return None
    assert_global_step(found[0])
    return found[0]


def create_global_step(graph: Graph | None = None) -> Any:
    is_eager, graph = graph is None and state.graph is None, graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("The graph has a global step already.")
    if is_eager:
        graph.add_to_collection(GraphKeys.GLOBAL_STEP, step := Variable(0, False, name="global_step", dtype="int64"))
        return step
    with graph.as_default(), graph.name_scope(None):
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        return make_variable(0, False, keys, name=scoped_name("global_step"), dtype=dtypes.int64)


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    return create_global_step(graph) if (found := get_global_step(graph)) is None else found


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The present value."""
    return int(sess.run(global_step_tensor) if hasattr(global_step_tensor, "graph") else global_step_tensor)


def stem(variable: Any) -> str:
    """The name that a checkpoint has for it."""
    return variable.name.removesuffix(":0")


def make_slot(name: str, initial_value: Any) -> Any:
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


class OptimizerV1(Trackable):
    """The base of version 1's optimizers. The protocol for subclasses is TensorFlow's.

    A subclass makes its state in `_create_slots`, and updates one variable in `_resource_apply_dense` and
    `_resource_apply_sparse`. One that has only `_apply_dense` and `_apply_sparse` is asked through those.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name.")
        self._use_locking, self._name = use_locking, name

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        pairs = self.compute_gradients(loss, var_list=var_list, gate_gradients=gate_gradients, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[Any]:
        """Pairs of a gradient and its variable; by default for all the trainable ones. `loss` may be a function."""
        variables = None if var_list is None else nest.flatten(var_list)
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables))
        if state.graph is None and not hasattr(loss, "graph"):
            raise RuntimeError("Eagerly, pass a function that computes the loss.")
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients!r}.")
        if not (loss.dtype.is_floating or loss.dtype.is_complex):
            raise ValueError(f"The loss must be a float, not {loss.dtype.name}.")
        with building([loss]) as graph:
            variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if variables is None else variables
            if not variables:
                raise ValueError("No variables to optimize.")
            return list(zip(gradients(loss, variables, grad_loss), variables))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[Any],
        global_step: Any = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Any:
        """No variable changes before all the gradients have been computed."""
        given = list(grads_and_vars)
        if all(gradient is None for gradient, _ in given):
            raise ValueError("No gradients provided for any variable." if given else "There is no gradient to apply.")
        variables = [variable for gradient, variable in given if gradient is not None]
        is_eager = state.graph is None and not any(hasattr(x, "graph") for x in nest.flatten(given, True))
        with nullcontext() if is_eager else building(variables):
            slopes = [g if isinstance(g, IndexedSlices) else as_tensor(g) for g, _ in given if g is not None]
            with init_scope():
                self._create_slots(variables)
            with name_scope(name or self._name) as scope:
                self._prepare()
                with control_dependencies(slopes):
                    updates = [*map(self._constrained, slopes, variables)]
                step = self._finish(updates, scope if global_step is None else "update")
                if global_step is not None:
                    with control_dependencies([step]):
                        step = group(global_step.assign_add(1, read_value=False), name=scope)
            if not is_eager and step not in (steps := state.graph.get_collection_ref(GraphKeys.TRAIN_OP)):
                steps.append(step)
            return step

    def _constrained(self, gradient: Any, variable: Any) -> Any:
        if not isinstance(variable, Variable):
            raise NotImplementedError(f"An optimizer updates only variables, not {variable!r}.")
        if isinstance(gradient, IndexedSlices):
            if variable.constraint is not None:
                raise RuntimeError("A variable with a constraint cannot take a sparse gradient.")
            return self._resource_apply_sparse_duplicate_indices(gradient.values, variable, gradient.indices)
        update = self._resource_apply_dense(gradient, variable)
        if variable.constraint is None:
            return update
        with control_dependencies([update]):
            return variable.assign(variable.constraint(variable.read_value()), read_value=False)

    # What subclasses implement

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        """Makes the state that is kept for these variables."""

    def _prepare(self) -> None:
        """Makes the tensors that all the updates share."""

    def _resource_apply_dense(self, grad: Tensor, handle: Any) -> Any:
        return self._apply_dense(grad, handle)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        rows, places = ops.Unique(indices)
        return self._resource_apply_sparse(ops.UnsortedSegmentSum(grad, places, ops.Size(rows)), handle, rows)

    def _resource_apply_sparse(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices, ops.Shape(handle)), handle)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no update for a gradient of this kind.")

    _apply_sparse = _apply_dense

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        return group(update_ops, name=name_scope)

    # State

    @cached_property
    def _slots(self) -> dict[Any, dict[str, Any]]:
        """By variable, and then by name."""
        return {}

    @cached_property
    def _shared_state(self) -> dict[tuple[str, Any], Any]:
        """The variables that belong to no trained one, by their names and graphs."""
        return {}

    def get_slot_names(self) -> list[str]:
        return sorted({name for slots in self._slots.values() for name in slots})

    def get_slot(self, var: Any, name: str) -> Any:
        return self._slots.get(var.ref(), {}).get(name)

    def variables(self) -> list[Any]:
        """Those of the default graph."""
        slots = [slot for slots in self._slots.values() for slot in slots.values()]
        here = [v for v in (*slots, *self._shared_state.values()) if getattr(v, "graph", None) in (None, _home())]
        return sorted(here, key=stem)

    def _get_or_make_slot(self, var: Any, val: Any, slot_name: str, op_name: str) -> Any:
        slots = self._slots.setdefault(var.ref(), {})
        if slot_name not in slots:
            slots[slot_name] = make_slot(f"{stem(var)}/{op_name}", val)
        return slots[slot_name]

    def _get_or_make_slot_with_initializer(
        self, var: Any, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Any:
        first = (lambda: initializer(shape, dtype=dtype)) if callable(initializer) else initializer
        return self._get_or_make_slot(var, first, slot_name, op_name)

    def _filled_slot(self, var: Any, number: float, slot_name: str, op_name: str) -> Any:
        def first() -> Tensor:
            known = var.shape.is_fully_defined()
            shape = as_tensor(var.shape) if known else ops.Shape(var.initialized_value())
            return ops.Fill(shape, as_tensor(number, var.dtype))

        return self._get_or_make_slot(var, first, slot_name, op_name)

    def _zeros_slot(self, var: Any, slot_name: str, op_name: str) -> Any:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _create_or_restore_slot_variable(self, slot_variable_position: Any, slot_name: str, variable: Any) -> Any:
        """The slot into which a checkpoint is to be read. Other state is restored when it is made."""
        return self._get_or_make_slot(variable, slot_variable_position.value, slot_name, self._name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Any = None) -> Any:
        if (key := (name, _home())) not in self._shared_state:
            with init_scope():
                self._shared_state[key] = make_variable(initial_value, False, None, name=name)
            self._track_trackable(self._shared_state[key], name, overwrite=True)
        return self._shared_state[key]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Any:
        return self._shared_state.get((name, _home()))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param


def _home() -> Graph | None:
    """The session's graph in which new variables are made, or None if they are eager."""
    return getattr(state.graph, "_outside", {"graph": state.graph})["graph"]


class GradientDescentOptimizer(OptimizerV1):
    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _resource_apply_dense(self, grad: Tensor, handle: Any) -> Any:
        return handle.assign_sub(grad * hyperparameter(self._learning_rate, handle.dtype), read_value=False)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        return handle.scatter_sub(IndexedSlices(grad * hyperparameter(self._learning_rate, handle.dtype), indices))


Optimizer = OptimizerV1
