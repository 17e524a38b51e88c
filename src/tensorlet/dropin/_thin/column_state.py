"""Where tf-keras's feature layers keep the variables and tables of their columns."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from tensorlet.objects.containers import DictWrapper
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.v1.variable_scopes import scoped_name


class StateManager:
    """tf-keras has a subclass, which uses `_layer`, `_trainable` and `_cols_to_vars_map`."""

    def __init__(self, layer: Any, trainable: bool) -> None:
        self._layer, self._trainable = layer, trainable
        self._cols_to_vars_map: dict[Any, dict[str, Any]] = defaultdict(dict)
        self._tables: dict[tuple[Any, str], Any] = {}
        self._tracked = DictWrapper()
        if layer is not None:
            layer._track_trackable(self._tracked, "_resources", overwrite=True)

    def create_variable(
        self,
        feature_column: Any,
        name: str,
        shape: Any,
        dtype: Any = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
    ) -> Any:
        """It is named by the variable scope, and tracked under its column's name alone."""
        layer, trainable = self._layer, trainable and self._trainable
        layer._manual_tracking = False
        try:
            with name_scope(""):
                variable = layer.add_weight(scoped_name(name), shape, dtype, initializer, trainable=trainable)
        finally:
            layer._manual_tracking = True
        self._cols_to_vars_map[feature_column][name] = variable
        return layer._track_trackable(variable, f"{feature_column.name}/{name}")

    def get_variable(self, feature_column: Any, name: str) -> Any:
        return self._cols_to_vars_map[feature_column][name]

    def add_resource(self, feature_column: Any, resource_name: str, resource: Any) -> None:
        self._tables[feature_column, resource_name] = resource
        tracked = self._tracked.setdefault(feature_column.name, {})
        # Columns that differ can have one name, and a table that is not tracked cannot be saved.
        tracked[f"{resource_name}_{len(tracked)}" if resource_name in tracked else resource_name] = resource

    def has_resource(self, feature_column: Any, resource_name: str) -> bool:
        return (feature_column, resource_name) in self._tables

    def get_resource(self, feature_column: Any, resource_name: str) -> Any:
        return self._tables[feature_column, resource_name]
