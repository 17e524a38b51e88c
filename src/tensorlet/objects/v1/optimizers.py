"""Version 1's optimizers that keep state. Their slots have TensorFlow's names, so checkpoints carry over."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.ordering import control_dependencies, group
from tensorlet.objects.v1.training import OptimizerV1, hyperparameter


class _OpOptimizer(OptimizerV1):
    """Each update is one of the apply ops."""

    _op: str
    """Its name after `Apply`."""

    def __init__(self, name: str, slots: dict[str, float], learning_rate: Any, *settings: Any) -> None:
        """`slots` has each slot's first value. They, and the rate and the `settings`, are in the order of the op."""
        super().__init__(False, name)
        self._learning_rate, self._first, self._settings = learning_rate, slots, (learning_rate, *settings)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            for key, first in self._first.items():
                self._filled_slot(variable, first, key, self._slot_suffix(key))

    def _slot_suffix(self, key: str) -> str:
        return self._name

    def _numbers(self, dtype: dtypes.DType) -> list[Tensor]:
        return [hyperparameter(setting, dtype) for setting in self._settings]

    def _held(self, variable: Any) -> list[Any]:
        return [variable, *(self.get_slot(variable, key) for key in self._first)]

    def _attrs(self) -> dict[str, Any]:
        return {}

    def _run(self, form: str, variable: Any, **given: Tensor) -> Any:
        held = self._held(variable)
        if any(one.handle.dtype is not dtypes.resource for one in held):  # imported, and of the old kind
            return self._run_on_values(form, held, given)
        return self._dispatch(f"Resource{form}", [one.handle for one in held], variable.dtype, given)

    def _run_on_values(self, form: str, held: Sequence[Any], given: dict[str, Tensor]) -> Any:
        copies = [ops.TemporaryVariable(shape=one.shape, dtype=one.dtype) for one in held]
        copies = [ops.Assign(copy, one) for copy, one in zip(copies, held)]
        with control_dependencies([self._dispatch(form, copies, held[0].dtype, given)]):
            return group([one.assign(ops.Identity(copy), read_value=False) for one, copy in zip(held, copies)])

    def _dispatch(self, form: str, handles: list[Tensor], dtype: dtypes.DType, given: dict[str, Tensor]) -> Any:
        facts, rest = signature(form + self._op), iter([*handles, *self._numbers(dtype)])
        assert facts is not None
        inputs = [given[arg.name] if arg.name in given else next(rest) for arg in facts.inputs]
        return getattr(ops, facts.name)(*inputs, **self._attrs())

    def _resource_apply_dense(self, grad: Tensor, handle: Any) -> Any:
        return self._run("Apply", handle, grad=grad, delta=grad)

    def _resource_apply_sparse(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        return self._run("SparseApply", handle, grad=grad, indices=indices)


def _require_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if number <= 0:
            raise ValueError(f"{name} must be positive: {number}")


class MomentumOptimizer(_OpOptimizer):
    _op = "Momentum"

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

    def _attrs(self) -> dict[str, Any]:
        return {"use_nesterov": self._nesterov}


class AdagradOptimizer(_OpOptimizer):
    _op = "Adagrad"

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        super().__init__(name, {"accumulator": initial_accumulator_value}, learning_rate)


class ProximalAdagradOptimizer(_OpOptimizer):
    _op = "ProximalAdagrad"

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        penalties = l1_regularization_strength, l2_regularization_strength
        super().__init__(name, {"accumulator": initial_accumulator_value}, learning_rate, *penalties)


class ProximalGradientDescentOptimizer(_OpOptimizer):
    _op = "ProximalGradientDescent"

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(name, {}, learning_rate, l1_regularization_strength, l2_regularization_strength)


class AdagradDAOptimizer(_OpOptimizer):
    _op = "AdagradDA"

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        _require_positive(initial_gradient_squared_accumulator_value=initial_gradient_squared_accumulator_value)
        slots = {"gradient_accumulator": 0, "gradient_squared_accumulator": initial_gradient_squared_accumulator_value}
        super().__init__(name, slots, learning_rate, l1_regularization_strength, l2_regularization_strength)
        self._global_step = global_step

    def _numbers(self, dtype: dtypes.DType) -> list[Tensor]:
        return [*super()._numbers(dtype), as_tensor(self._global_step) + 1]


class AdadeltaOptimizer(_OpOptimizer):
    _op = "Adadelta"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(name, {"accum": 0, "accum_update": 0}, learning_rate, rho, epsilon)


class FtrlOptimizer(_OpOptimizer):
    _op = "FtrlV2"

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float | None = None,
    ) -> None:
        penalties = l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength
        if min(initial_accumulator_value, -learning_rate_power, *penalties) < 0:
            raise ValueError(
                "initial_accumulator_value and the regularization strengths must not be negative, and "
                "learning_rate_power must not be positive."
            )
        slots = {"accum": initial_accumulator_value, "linear": 0}
        super().__init__(name, slots, learning_rate, *penalties, learning_rate_power, beta or 0.0)
        self._suffixes = {"accum": accum_name or name, "linear": linear_name or name}

    def _slot_suffix(self, key: str) -> str:
        return self._suffixes[key]

    def _numbers(self, dtype: dtypes.DType) -> list[Tensor]:
        rate, l1, l2, shrinkage, power, beta = super()._numbers(dtype)
        return [rate, l1, l2 + beta / (2 * ops.Maximum(rate, hyperparameter(1e-36, dtype))), shrinkage, power]


class RMSPropOptimizer(_OpOptimizer):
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

    @property
    def _op(self) -> str:  # type: ignore[override]
        return "CenteredRMSProp" if "mg" in self._first else "RMSProp"

    def _held(self, variable: Any) -> list[Any]:
        """The op takes the mean gradient first, although its slot is made second."""
        return [variable, *(self.get_slot(variable, key) for key in ("mg", "rms", "momentum") if key in self._first)]


class AdamOptimizer(_OpOptimizer):
    _op = "Adam"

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

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        self._get_beta_accumulators()
        super()._create_slots(var_list)

    def _get_beta_accumulators(self) -> list[Any]:
        """Each beta to the power of the step."""
        return [
            self._create_non_slot_variable(partial(hyperparameter, self._settings[n], dtypes.float32), f"beta{n}_power")
            for n in (1, 2)
        ]

    def _numbers(self, dtype: dtypes.DType) -> list[Tensor]:
        powers = [hyperparameter(power.read_value(), dtype) for power in self._get_beta_accumulators()]
        return [*powers, *super()._numbers(dtype)]

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        """The rows that a gradient leaves out move too, by their momentum."""
        return self._resource_apply_dense(ops.UnsortedSegmentSum(grad, indices, ops.Shape(handle)[0]), handle)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        with control_dependencies(update_ops):
            pairs = zip(self._get_beta_accumulators(), self._settings[1:])
            steps = [p.assign(p.read_value() * hyperparameter(beta, p.dtype), read_value=False) for p, beta in pairs]
        return group(update_ops, steps, name=name_scope)
