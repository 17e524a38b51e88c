"""Version 1's loss scaling, which keeps small float16 gradients from becoming zero."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.graphs.ordering import control_dependencies, group, no_op
from tensorlet.objects.tracing.control_flow import cond
from tensorlet.objects.trackable import Trackable
from tensorlet.objects.v1.training import OptimizerV1
from tensorlet.objects.v1.variable_scopes import make_variable
from tensorlet.objects.values import convert_to_tensor


class LossScale(Trackable):
    """Calling it gives the scale. `update(grads)` gives an operation, and whether to apply those gradients."""

    def __call__(self) -> Tensor:
        raise NotImplementedError

    def update(self, grads: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class FixedLossScale(LossScale):
    def __init__(self, loss_scale_value: float) -> None:
        if not isinstance(loss_scale_value, int | float) or loss_scale_value < 1:
            raise ValueError(f"A loss scale is a Python number of at least 1, not {loss_scale_value!r}.")
        self._scale = float(loss_scale_value)

    def __call__(self) -> Tensor:
        return convert_to_tensor(self._scale)

    def update(self, grads: Any) -> tuple[Any, bool]:
        return no_op(), True

    def get_config(self) -> dict[str, Any]:
        return {"loss_scale_value": self._scale}

    def __repr__(self) -> str:
        return f"FixedLossScale({self._scale})"


class DynamicLossScale(LossScale):
    """Grows after `increment_period` steps with finite gradients, and shrinks, to no less than 1, after any other."""

    def __init__(
        self, initial_loss_scale: float = 2**15, increment_period: int = 2000, multiplier: float = 2.0
    ) -> None:
        self.initial_loss_scale, self.multiplier = float(initial_loss_scale), float(multiplier)
        self.increment_period = int(increment_period)
        self._current_loss_scale = make_variable(self.initial_loss_scale, False, None, name="current_loss_scale")
        self._num_good_steps = make_variable(0, False, None, name="good_steps", dtype=dtypes.int64)
        self._track_trackable(self._current_loss_scale, "current_loss_scale")
        self._track_trackable(self._num_good_steps, "good_steps")

    def __call__(self) -> Tensor:
        return as_tensor(self._current_loss_scale)

    def update(self, grads: Any) -> tuple[Any, Tensor]:
        values = [g.values if isinstance(g, IndexedSlices) else g for g in nest.flatten(grads) if g is not None]
        finite = ops.All([True, *(ops.All(ops.Reshape(ops.IsFinite(x), [-1]), 0) for x in values)], 0)
        scale, steps = self(), self._num_good_steps + 1
        due, larger = steps >= self.increment_period, scale * self.multiplier
        kept = ops.SelectV2(due & ops.IsFinite(larger), larger, scale)
        scale = ops.SelectV2(finite, kept, ops.Maximum(scale / self.multiplier, 1))
        steps = ops.SelectV2(finite & ~due, steps, 0)
        updates = [self._current_loss_scale.assign(scale, read_value=False)]
        with control_dependencies([*updates, self._num_good_steps.assign(steps, read_value=False)]):
            return ops.Identity(True), finite

    def get_config(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("initial_loss_scale", "increment_period", "multiplier")}

    def __repr__(self) -> str:
        shown = self.get_config()
        if state.graph is None:
            now = self._current_loss_scale.numpy(), self._num_good_steps.numpy()
            shown = dict(zip(("current_loss_scale", "num_good_steps"), now)) | shown
        return f"DynamicLossScale({', '.join(f'{key}={value}' for key, value in shown.items())})"


def _scaled(x: Any, factor: Tensor) -> Any:
    if isinstance(x, IndexedSlices):
        return IndexedSlices(_scaled(x.values, factor), x.indices, x.dense_shape)
    return None if x is None else x * cast(factor, x.dtype)


class MixedPrecisionLossScaleOptimizer(OptimizerV1):
    """Scales the loss up and the gradients down again, and skips a step that the loss scale rejects."""

    def __init__(self, opt: OptimizerV1, loss_scale: Any) -> None:
        if not isinstance(opt, OptimizerV1):
            raise ValueError(f"`opt` must be a tf.compat.v1.train.Optimizer, not {opt!r}.")
        super().__init__(False, opt.get_name())
        if not isinstance(loss_scale, LossScale):
            loss_scale = DynamicLossScale() if loss_scale == "dynamic" else FixedLossScale(loss_scale)
        self._optimizer, self._loss_scale = opt, loss_scale
        self._track_trackable(opt, "base_optimizer")
        self._track_trackable(loss_scale, "loss_scale")

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> list[Any]:
        scale = self._loss_scale()
        scaled = (lambda: _scaled(loss(), scale)) if callable(loss) else _scaled(loss, scale)
        return [(_scaled(g, 1 / scale), x) for g, x in self._optimizer.compute_gradients(scaled, *args, **kwargs)]

    def apply_gradients(  # type: ignore[override]
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Any:
        pairs = list(grads_and_vars)
        update, accepted = self._loss_scale.update([gradient for gradient, _ in pairs])

        def step() -> bool:
            with control_dependencies([self._optimizer.apply_gradients(pairs, global_step, name)]):
                return ops.Identity(True)

        return group(cond(accepted, step, lambda: False), update)

    def variables(self) -> list[Any]:
        return [*self._optimizer.variables(), *self._loss_scale._trackable_children().values()]


def enable_mixed_precision_graph_rewrite(opt: OptimizerV1, loss_scale: Any = "dynamic") -> OptimizerV1:
    """Adds loss scaling. TensorFlow's rewrite to float16 is for GPUs alone, so the graph stays as it is."""
    if isinstance(opt, MixedPrecisionLossScaleOptimizer):
        raise ValueError("`opt` scales its loss already.")
    return MixedPrecisionLossScaleOptimizer(opt, loss_scale)
