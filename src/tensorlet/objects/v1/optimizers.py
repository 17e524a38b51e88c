"""Version 1's optimizers that keep state. Their slots have TensorFlow's names, so checkpoints carry over."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.v1.training import GradientDescentOptimizer, hyperparameter, make_slot, stem
from tensorlet.objects.v1.variable_scopes import make_variable


class _SlotOptimizer(GradientDescentOptimizer):
    _skips_rows = True
    """Whether a sparse gradient leaves the rows that it does not name as they are."""

    def __init__(self, name: str, slots: dict[str, float], learning_rate: Any, *settings: Any) -> None:
        """`slots` has each slot's first value. `_step` is given the rate and the `settings`, as tensors."""
        super().__init__(learning_rate, name=name)
        self._first, self._settings = slots, (learning_rate, *settings)
        self._slots: dict[Any, dict[str, Any]] = {}

    def get_slot_names(self) -> list[str]:
        return sorted(self._first) if self._slots else []

    def get_slot(self, var: Any, name: str) -> Any:
        return self._slots.get(var.ref(), {}).get(name)

    def _create_or_restore_slot_variable(self, slot_variable_position: Any, slot_name: str, variable: Any) -> Any:
        """The slot into which a checkpoint is to be read. Other state is restored when a subclass makes it."""
        _SlotOptimizer._prepare(self, [variable])
        return self.get_slot(variable, slot_name)

    def variables(self) -> list[Any]:
        return sorted((slot for slots in self._slots.values() for slot in slots.values()), key=stem)

    def _step(self, g: Tensor, *slots_and_settings: Any) -> list[Tensor]:
        """What to take from the variable, and then the slots' new values."""
        raise NotImplementedError

    def _slot(self, variable: Any, first: float) -> Any:
        shape, number = np.array(variable.shape.as_list(), np.int32), np.array(first, variable.dtype.storage)
        return make_slot(f"{stem(variable)}/{self._name}", lambda: ops.Fill(shape, number))

    def _prepare(self, variables: Sequence[Any]) -> None:
        for variable in variables:
            if variable.ref() not in self._slots:
                self._slots[variable.ref()] = {key: self._slot(variable, first) for key, first in self._first.items()}

    def _update(self, gradient: Any, variable: Any) -> Any:
        slots = list(self._slots[variable.ref()].values())
        old = [slot.read_value() for slot in slots]
        settings = [hyperparameter(x, variable.dtype) for x in self._settings]
        change, *new = self._step(gradient._as_tensor(), *old, *settings)
        if isinstance(gradient, IndexedSlices) and self._skips_rows:
            uses = ops.UnsortedSegmentSum(ops.OnesLike(gradient.indices), gradient.indices, variable.shape[0])
            named = ops.Reshape(uses > 0, [-1] + [1] * (variable.shape.rank - 1))
            change, *new = (ops.SelectV2(named, *pair) for pair in zip([change, *new], [ops.ZerosLike(change), *old]))
        with get_default_graph().control_dependencies(old):
            kept = [slot.assign(value, read_value=False) for slot, value in zip(slots, new)]
        return [variable.assign_sub(change, read_value=False), *kept]


class MomentumOptimizer(_SlotOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(name, {"momentum": 0}, learning_rate, momentum)
        self._nesterov = use_nesterov

    def _step(self, g: Tensor, *slots_and_settings: Any) -> list[Tensor]:
        speed, rate, momentum = slots_and_settings
        speed = speed * momentum + g
        return [rate * (g + speed * momentum if self._nesterov else speed), speed]


class AdagradOptimizer(_SlotOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"initial_accumulator_value must be positive: {initial_accumulator_value}")
        super().__init__(name, {"accumulator": initial_accumulator_value}, learning_rate)

    def _step(self, g: Tensor, *slots_and_settings: Any) -> list[Tensor]:
        squares, rate = slots_and_settings
        squares += g * g
        return [rate * g * ops.Rsqrt(squares), squares]


class RMSPropOptimizer(_SlotOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        slots = dict.fromkeys(["rms", *["mg"] * centered, "momentum"], 0.0) | {"rms": 1.0}
        super().__init__(name, slots, learning_rate, decay, momentum, epsilon)

    def _step(self, g: Tensor, *slots_and_settings: Any) -> list[Tensor]:
        square, *means, speed, rate, decay, momentum, epsilon = slots_and_settings
        square += (g * g - square) * (1 - decay)
        means = [mean + (g - mean) * (1 - decay) for mean in means]
        speed = speed * momentum + rate * g * ops.Rsqrt((square - means[0] ** 2 if means else square) + epsilon)
        return [speed, square, *means, speed]


class AdamOptimizer(_SlotOptimizer):
    _skips_rows = False

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(name, {"m": 0, "v": 0}, learning_rate, beta1, beta2, epsilon)
        self._betas = beta1, beta2
        self._powers_by_graph: dict[Any, list[Any]] = {}

    def variables(self) -> list[Any]:
        return sorted([*super().variables(), *self._powers_by_graph.get(get_default_graph()._home, ())], key=stem)

    def _prepare(self, variables: Sequence[Any]) -> None:
        self._powers()
        super()._prepare(variables)

    def _powers(self) -> list[Any]:
        """Each beta to the power of the step."""
        if (graph := get_default_graph()._home) not in self._powers_by_graph:
            with init_scope():
                self._powers_by_graph[graph] = [
                    make_variable(partial(hyperparameter, beta, dtypes.float32), False, None, name=f"beta{n}_power")
                    for n, beta in enumerate(self._betas, 1)
                ]
            for n, power in enumerate(self._powers_by_graph[graph], 1):
                self._track_trackable(power, f"beta{n}_power", overwrite=True)
        return self._powers_by_graph[graph]

    def _step(self, g: Tensor, *slots_and_settings: Any) -> list[Tensor]:
        mean, square, rate, beta1, beta2, epsilon = slots_and_settings
        first, second = (hyperparameter(power.read_value(), g.dtype) for power in self._powers())
        mean, square = mean + (g - mean) * (1 - beta1), square + (g * g - square) * (1 - beta2)
        return [rate * ops.Sqrt(1 - second) / (1 - first) * mean / (ops.Sqrt(square) + epsilon), mean, square]

    def _finish(self) -> list[Any]:
        return [
            power.assign(power.read_value() * hyperparameter(beta, power.dtype), read_value=False)
            for power, beta in zip(self._powers(), self._betas)
        ]
