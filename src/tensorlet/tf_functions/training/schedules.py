"""Version 1's learning rates that follow the global step. Eagerly each is a function, and in a graph a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.v1.training import hyperparameter
from tensorlet.tf_functions.random.sampling import normal


def _now_or_later(rate: Callable[[], Tensor], name: str) -> Any:
    def named() -> Tensor:
        with name_scope(name) as scope:
            return ops.Identity(rate(), name=scope)

    return named if state.graph is None else named()


def _schedule(name: str, formula: Callable[..., Tensor], learning_rate: Any, global_step: Any, *others: Any) -> Any:
    """`formula` takes all the values as tensors of the rate's type."""
    if global_step is None:
        raise ValueError(f"{name} needs a `global_step`.")

    def rate() -> Tensor:
        first = as_tensor(learning_rate)
        return formula(first, *(hyperparameter(x, first.dtype) for x in (global_step, *others)))

    return _now_or_later(rate, name)


def _by_periods(default_name: str, factor: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Any]:
    def decay(
        learning_rate: Any,
        global_step: Any,
        decay_steps: Any,
        decay_rate: Any,
        staircase: bool = False,
        name: str | None = None,
    ) -> Any:
        """A rate that falls with `global_step / decay_steps`, which `staircase` rounds down."""

        def formula(first: Tensor, step: Tensor, steps: Tensor, strength: Tensor) -> Tensor:
            return first * factor(strength, ops.Floor(step / steps) if staircase else step / steps)

        label = name or default_name.title().replace("_", "")
        return _schedule(label, formula, learning_rate, global_step, decay_steps, decay_rate)

    decay.__name__ = decay.__qualname__ = default_name
    return decay


exponential_decay = _by_periods("exponential_decay", lambda strength, periods: strength**periods)
natural_exp_decay = _by_periods("natural_exp_decay", lambda strength, periods: ops.Exp(-strength * periods))
inverse_time_decay = _by_periods("inverse_time_decay", lambda strength, periods: 1 / (1 + strength * periods))


def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Any:
    """`values[n]`, where `x` is above `n` of the rising `boundaries`."""
    if len(boundaries) != len(values) - 1:
        raise ValueError(f"There must be one more value than boundaries, not {len(values)} for {len(boundaries)}.")

    def rate() -> Tensor:
        step = as_tensor(x)
        passed = ops.Sum(ops.Cast(step > as_tensor(list(boundaries), step.dtype), DstT=dtypes.int32), 0)
        return ops.GatherV2(as_tensor(list(values)), passed, 0)

    return _now_or_later(rate, name or "PiecewiseConstant")


piecewise_constant_decay = piecewise_constant


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Reaches the end rate after `decay_steps`, or with `cycle` at each multiple of them."""

    def formula(first: Tensor, step: Tensor, steps: Tensor, last: Tensor, exponent: Tensor) -> Tensor:
        steps = steps * ops.Maximum(ops.Ceil(step / steps), 1) if cycle else steps
        return (first - last) * (1 - ops.Minimum(step, steps) / steps) ** exponent + last

    return _schedule(
        name or "PolynomialDecay", formula, learning_rate, global_step, decay_steps, end_learning_rate, power
    )


def _cosine(part: Tensor, floor: Any = 0) -> Tensor:
    """Falls from 1 to `floor` as `part` goes from 0 to 1."""
    return (1 - floor) * (1 + ops.Cos(part * math.pi)) / 2 + floor


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None
) -> Any:
    def formula(first: Tensor, step: Tensor, steps: Tensor, floor: Tensor) -> Tensor:
        return first * _cosine(ops.Minimum(step, steps) / steps, floor)

    return _schedule(name or "CosineDecay", formula, learning_rate, global_step, decay_steps, alpha)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Each period is `t_mul` times as long as the last, and starts `m_mul` times as high."""

    def formula(first: Tensor, step: Tensor, steps: Tensor, longer: Tensor, higher: Tensor, floor: Tensor) -> Tensor:
        done, even = step / steps, ops.Equal(longer, 1)
        restarts = ops.Floor(ops.SelectV2(even, done, ops.Log(1 - done * (1 - longer)) / ops.Log(longer)))
        before = ops.SelectV2(even, restarts, (1 - longer**restarts) / (1 - longer))
        return first * ((1 - floor) * higher**restarts * _cosine((done - before) / longer**restarts) + floor)

    return _schedule(name or "SGDRDecay", formula, learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha)


def _linear_cosine(first: Tensor, step: Tensor, steps: Tensor, periods: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    part = ops.Minimum(step, steps) / steps
    return first * ((alpha + 1 - part) * _cosine(2 * periods * part) + beta)


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    values = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    return _schedule(name or "LinearCosineDecay", _linear_cosine, *values)


def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    def formula(first: Tensor, step: Tensor, steps: Tensor, variance: Tensor, decay: Tensor, *rest: Tensor) -> Tensor:
        spread = ops.Sqrt(variance / (1 + ops.Minimum(step, steps)) ** decay)
        return _linear_cosine(first, step, steps, rest[0], rest[1] + normal([], 0, spread, first.dtype), rest[2])

    values = learning_rate, global_step, decay_steps, initial_variance, variance_decay, num_periods, alpha, beta
    return _schedule(name or "NoisyLinearCosineDecay", formula, *values)
