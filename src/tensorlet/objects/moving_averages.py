"""`tf.train.ExponentialMovingAverage`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.v1.training import hyperparameter, make_slot, stem
from tensorlet.objects.variables import Variable


class ExponentialMovingAverage:
    """Keeps an average of each variable, which starts at its value, or of a graph's tensor, which starts at zero."""

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay, self._num_updates, self._zero_debias, self.name = decay, num_updates, zero_debias, name
        self._averages: dict[Any, Variable] = {}

    def _add(self, value: Any) -> None:
        if not value.dtype.is_floating:
            raise TypeError(f"The variables must be half, float, or double: {value!r}")
        if isinstance(value, Variable):
            first = value.read_value
            if state.graph is not None and not state.graph.building_function:
                state.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, value)
                first = value.initialized_value
        elif state.graph is None:
            raise TypeError(
                "ExponentialMovingAverage does not support non-Variable tensors when eager execution is on."
            )
        elif self._zero_debias:
            raise errors.UnimplementedError(None, None, "Tensorlet has no zero_debias for averages of tensors")
        else:
            first = partial(as_tensor, np.zeros(value.shape.as_list(), value.dtype.storage), value.dtype)
        self._averages[value.ref()] = make_slot(f"{stem(value)}/{self.name}", first)

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Moves the averages one step; by default those of the graph's trainable variables."""
        updates = []
        for value in (
            get_default_graph().get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else var_list
        ):
            if value.ref() not in self._averages:
                self._add(value)
            average, decay = self._averages[value.ref()], hyperparameter(self._decay, dtypes.float32)
            if self._num_updates is not None:
                count = hyperparameter(self._num_updates, dtypes.float32)
                decay = ops.Minimum(decay, (1 + count) / (10 + count))
            now = value.read_value() if isinstance(value, Variable) else value
            change = (average.read_value() - now) * hyperparameter(1 - decay, value.dtype)
            updates.append(average.assign_sub(change, read_value=False))
        return group([update for update in updates if update is not None], name=self.name)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var.ref())

    def average_name(self, var: Any) -> str:
        if (known := self.average(var)) is not None:
            return stem(known)
        return get_default_graph().unique_name(f"{stem(var)}/{self.name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Iterable[Any] | None = None) -> dict[str, Any]:
        """For a `Saver` that restores averages into their variables, and the other variables as they were."""
        listed = get_default_graph().get_collection
        if moving_avg_variables is None:
            moving_avg_variables = listed(GraphKeys.TRAINABLE_VARIABLES) + listed(GraphKeys.MOVING_AVERAGE_VARIABLES)
        averaged = {self.average_name(variable): variable for variable in moving_avg_variables}
        taken = set(map(id, averaged.values()))
        return {stem(v): v for v in listed(GraphKeys.GLOBAL_VARIABLES) if id(v) not in taken} | averaged
