"""SGD and Adam, with Keras's arguments and arithmetic. Updates are ordinary ops, so a traced step compiles whole."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.base.interrupts import all_or_nothing
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.gradients.gradient_tape import GradientTape
from tensorlet.objects.tracking import AutoTrackable
from tensorlet.objects.variables import Variable


def _squares(tensor: Tensor) -> Tensor:
    return ops.Sum(ops.Reshape(ops.Square(tensor), [-1]), 0)


def _on_values(function: Callable[[Tensor], Tensor], gradient: Any) -> Any:
    """As in Keras, the slices of a sparse gradient are taken one by one, even those for the same row."""
    if isinstance(gradient, IndexedSlices):
        return IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return function(gradient)


def _cast(value: Any, dtype: dtypes.DType) -> Tensor:
    value = as_tensor(value, dtype_hint=dtype)
    return value if value.dtype is dtype else ops.Cast(value, DstT=dtype)


class Optimizer(AutoTrackable):
    """A subclass names the lists that hold its slots in `_slot_lists`, and gives `_update`."""

    _slot_lists: tuple[str, ...] = ()
    _self_keeps_containers = True

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
    ) -> None:
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Only one of `clipnorm`, `clipvalue` and `global_clipnorm` can be set.")
        if use_ema or gradient_accumulation_steps:
            raise NotImplementedError("Tensorlet does not implement `use_ema` or `gradient_accumulation_steps`.")
        self.name, self.weight_decay, self.loss_scale_factor = name, weight_decay, loss_scale_factor
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.built = False
        self._iterations = Variable(0, False, dtype=dtypes.int64, name="iteration")
        if not callable(learning_rate):
            if not isinstance(learning_rate, int | float | np.floating):
                raise ValueError(f"`learning_rate` should be a float or a callable. Received: {learning_rate!r}")
            learning_rate = Variable(float(learning_rate), False, name="learning_rate")
        self._learning_rate = learning_rate
        self._trainable_variables: list[Variable] = []
        self._variables = [value for value in (self._iterations, learning_rate) if isinstance(value, Variable)]

    @property
    def iterations(self) -> Variable:
        return self._iterations

    @property
    def variables(self) -> list[Variable]:
        return list(self._variables)

    @property
    def learning_rate(self) -> Any:
        """A variable, or the current value of a callable, which takes the step if it takes anything."""
        rate = self._learning_rate
        if not callable(rate):
            return rate
        required = [p for p in inspect.signature(rate).parameters.values() if p.default is p.empty]
        return rate(self._iterations) if required else rate()

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._learning_rate = value
        elif callable(self._learning_rate):
            raise TypeError("This optimizer was created with a schedule, so its learning rate is not settable.")
        else:
            self._learning_rate.assign(value)

    def build(self, variables: Iterable[Variable]) -> None:
        """Makes the slots for the variables that will be trained. The first update does so if this is not called."""
        if self.built:
            return
        self._trainable_variables = list(variables)
        for group in (self._slot_lists[:2], self._slot_lists[2:]):  # the order in which Keras lists them
            for variable, attribute in itertools.product(self._trainable_variables, group):
                name = f"{variable.name.removesuffix(':0').replace('/', '_')}_{attribute.strip('_')}"
                slot = Variable(np.zeros(variable.shape.as_list(), variable.dtype.storage), False, name=name)
                getattr(self, attribute).append(slot)
                self._variables.append(slot)
        self.built = True

    def scale_loss(self, loss: Any) -> Any:
        return loss if self.loss_scale_factor is None else loss * self.loss_scale_factor

    def minimize(self, loss: Any, var_list: Any, tape: GradientTape | None = None) -> Variable:
        """`loss` is a callable, or a tensor that was computed under `tape`."""
        if tape is None and not callable(loss):
            raise ValueError("`tape` is required when a tensor is passed as `loss`.")
        tape = tape or GradientTape()
        if callable(loss):
            with tape:
                tape.watch([] if callable(var_list) else list(var_list))
                loss = loss()
        variables = list(var_list() if callable(var_list) else var_list)
        seed = None if self.loss_scale_factor is None else ops.OnesLike(loss) * self.loss_scale_factor
        return self.apply_gradients(zip(tape.gradient(loss, variables, seed), variables))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None) -> None:
        all_or_nothing(self._apply, grads, trainable_variables)

    def _apply(self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None) -> None:
        if trainable_variables is None and not self.built:
            raise ValueError("To pass `grads` without variables, first call `optimizer.build(trainable_variables)`.")
        variables = list(self._trainable_variables if trainable_variables is None else trainable_variables)
        if len(grads) != len(variables):
            raise ValueError(f"There are {len(grads)} gradient(s) for {len(variables)} variable(s).")
        if not variables:
            return
        keys = [variable.ref() for variable in variables]  # before building: it may start a trace again
        self.build(variables)
        places = {variable.ref(): place for place, variable in enumerate(self._trainable_variables)}
        if strangers := [key.deref() for key in keys if key not in places]:
            raise ValueError(
                f"Unknown variable: {strangers[0].name}. This optimizer can only be called for the variables it was "
                "originally built with."
            )
        pairs = [(gradient, variable) for gradient, variable in zip(grads, variables) if gradient is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable.")
        gradients = self._conditioned([g if isinstance(g, IndexedSlices) else _cast(g, v.dtype) for g, v in pairs])
        rates = {dtype: _cast(self.learning_rate, dtype) for dtype in dict.fromkeys(v.dtype for _, v in pairs)}
        steps = {dtype: self._step_size(rate) for dtype, rate in rates.items()}
        for gradient, (_, variable) in zip(gradients, pairs):
            if self.weight_decay is not None:
                variable.assign(variable - variable * self.weight_decay * rates[variable.dtype])
            slots = [getattr(self, attribute)[places[variable.ref()]] for attribute in self._slot_lists]
            self._update(gradient, variable, steps[variable.dtype], *slots)
            if variable.constraint is not None:
                variable.assign(variable.constraint(variable.read_value()))
        self._iterations.assign_add(1)

    def _conditioned(self, gradients: list[Any]) -> list[Any]:
        """Unscaled and clipped."""
        if self.loss_scale_factor:
            gradients = [_on_values(lambda x: x / self.loss_scale_factor, g) for g in gradients]
        if limit := self.clipnorm:
            return [_on_values(lambda x: x * limit / ops.Maximum(ops.Sqrt(_squares(x)), limit), g) for g in gradients]
        if limit := self.global_clipnorm:
            norm = ops.Sqrt(ops.AddN([_cast(_squares(getattr(g, "values", g)), gradients[0].dtype) for g in gradients]))
            scale = limit * ops.Minimum(1 / norm, 1 / limit) + (norm - norm)  # NaN if the norm is not finite
            return [_on_values(lambda x: x * _cast(scale, x.dtype), g) for g in gradients]
        if limit := self.clipvalue:
            return [_on_values(lambda x: ops.Maximum(ops.Minimum(x, limit), -limit), g) for g in gradients]
        return gradients

    def _step_size(self, rate: Tensor) -> Tensor:
        return rate

    def _update(self, gradient: Any, variable: Variable, step: Tensor, *slots: Variable) -> None:
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent, with momentum if asked for."""

    def __init__(
        self, learning_rate: Any = 0.01, momentum: float = 0.0, nesterov: bool = False, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        if not 0 <= momentum <= 1:
            raise ValueError("`momentum` must be a float between [0, 1].")
        self.name, self.momentum, self.nesterov = self.name or "SGD", momentum, nesterov
        self.momentums: list[Variable] = []
        self._slot_lists = ("momentums",) if momentum else ()

    def _update(self, gradient: Any, variable: Variable, step: Tensor, *slots: Variable) -> None:
        if slots:
            change = gradient * step
            velocity = slots[0] * self.momentum - change
            slots[0].assign(velocity)
            variable.assign_add(velocity * self.momentum - change if self.nesterov else velocity)
        elif isinstance(gradient, IndexedSlices):
            variable.scatter_sub(IndexedSlices(gradient.values * step, gradient.indices))
        else:
            variable.assign_sub(gradient * step)


class Adam(Optimizer):
    """Adam, or with `amsgrad` its variant that never lets the step grow."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.name, self.beta_1, self.beta_2 = self.name or "adam", beta_1, beta_2
        self.epsilon, self.amsgrad = epsilon, amsgrad
        self._momentums: list[Variable] = []
        self._velocities: list[Variable] = []
        self._velocity_hats: list[Variable] = []
        self._slot_lists = ("_momentums", "_velocities", "_velocity_hats")[: 3 if amsgrad else 2]

    def _step_size(self, rate: Tensor) -> Tensor:
        count = _cast(self._iterations + 1, rate.dtype)
        return rate * ops.Sqrt(1 - ops.Pow(self.beta_2, count)) / (1 - ops.Pow(self.beta_1, count))

    def _update(self, gradient: Any, variable: Variable, step: Tensor, *slots: Variable) -> None:
        mean, square = (slot.read_value() for slot in slots[:2])
        mean = mean + (gradient - mean) * (1 - self.beta_1)
        square = square + (_on_values(ops.Square, gradient) - square) * (1 - self.beta_2)
        slots[0].assign(mean)
        slots[1].assign(square)
        if self.amsgrad:
            square = ops.Maximum(slots[2], square)
            slots[2].assign(square)
        variable.assign_sub(mean * step / (ops.Sqrt(square) + self.epsilon))
