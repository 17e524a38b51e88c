"""The parts of `tf.Graph` that hold no nodes: names, scopes and collections."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any

from tensorlet.base import locks
from tensorlet.core.signatures import as_text
from tensorlet.graph.form import Node

VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_VALID_IN_SCOPE = re.compile(r"[A-Za-z0-9_.\\/>-]*")


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MODEL_VARIABLES = "model_variables"
    METRIC_VARIABLES = "metric_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    GLOBAL_STEP = "global_step"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    SAVERS = "savers"
    SUMMARIES = "summaries"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    UPDATE_OPS = "update_ops"
    INIT_OP = "init_op"
    TRAIN_OP = "train_op"
    SAVEABLE_OBJECTS = "saveable_objects"
    QUEUE_RUNNERS = "queue_runners"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    EVAL_STEP = "eval_step"
    WEIGHTS, BIASES, ACTIVATIONS = "weights", "biases", "activations"
    RESOURCES, LOCAL_RESOURCES = "resources", "local_resources"
    CONCATENATED_VARIABLES = "concatenated_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    COND_CONTEXT, WHILE_CONTEXT = "cond_context", "while_context"


class ControlFlow:
    version2 = True
    """Only names and the packing of results depend on it."""


def variable_keys(trainable: bool) -> list[str]:
    """The collections that a new variable joins."""
    return [GraphKeys.GLOBAL_VARIABLES, *[GraphKeys.TRAINABLE_VARIABLES] * trainable]


class Entered(threading.local):
    """What a thread's `with` blocks add to the nodes that it makes."""

    prefix = ""
    """The name scope with a slash after it, or nothing."""
    control: tuple[Node, ...] = ()
    devices: tuple[str | Callable[[Any], Any], ...] = ()
    """Outermost first."""
    colocated: tuple[Any, ...] = ()
    gradient_names: Mapping[str, str] = {}
    container = ""

    @contextmanager
    def set(self, **fields: Any) -> Iterator[None]:
        before = {key: getattr(self, key) for key in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)


class GraphScopes:
    def __init__(self) -> None:
        self._lock = locks.new()
        self._entered = Entered()
        self._names_in_use: dict[str, int] = {}
        """For each name in lower case, the next number to try after it."""
        self._collections: dict[Any, list[Any]] = {}
        self.finalized = False

    def finalize(self) -> None:
        """Makes any further change an error."""
        self.finalized = True

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` under the current name scope, with a number after it if it is taken."""
        name, used = self._entered.prefix + name, self._names_in_use
        key = name.lower()
        with self._lock:
            number = used.get(key, 0)
            if number:
                while f"{key}_{number}" in used:
                    number += 1
                name = f"{name}_{number}"
            if mark_as_used:
                used[key] = number + 1
                used.setdefault(name.lower(), 1)
        return name

    def _claim(self, name: str) -> str:
        """The full name for a new node or scope. One that ends in a slash is taken as it is."""
        name = name if type(name) is str else as_text(name)
        if not (_VALID_IN_SCOPE if self._entered.prefix else VALID_NAME).fullmatch(name):
            raise ValueError(f"{name!r} is not a valid name for a node or scope. It must match {VALID_NAME.pattern}")
        return name[:-1] if name[-1] == "/" else self.unique_name(name)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """None or "" leaves all scopes, and a name that ends in a slash enters that very scope again."""
        prefix = self._claim(name) + "/" if name else ""
        with self._entered.set(prefix=prefix):
            yield prefix

    def get_name_scope(self) -> str:
        return self._entered.prefix[:-1]

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """Nodes made in the block run after `control_inputs`. None lifts the enclosing blocks' dependencies."""
        if control_inputs is None:
            return self._entered.set(control=())
        nodes = [node for item in control_inputs if (node := self._control_node(item)) is not None]
        return self._entered.set(control=tuple(dict.fromkeys([*self._entered.control, *nodes])))

    def _control_node(self, item: Any) -> Node | None:
        raise NotImplementedError

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        """Takes a partial device name, which overrides parts of the enclosing ones, a function of the op, or None."""
        device = device_name_or_function
        if device is None:
            return self._entered.set(devices=())
        return self._entered.set(devices=(*self._entered.devices, device if callable(device) else _text(device)))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        if op is None and not ignore_existing:
            raise ValueError("Trying to reset colocation (op is None) but ignore_existing is not True")
        added = () if op is None else (getattr(op, "op", op),)
        return self._entered.set(colocated=added if ignore_existing else self._entered.colocated + added, devices=())

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """Ops of the given types that are made in the block use the gradients registered under other names."""
        if not isinstance(op_type_map, Mapping) or not all(isinstance(x, str) for x in chain(*op_type_map.items())):
            raise TypeError(f"Expected a dict from op types to the names of gradients, not {op_type_map!r}.")
        return self._entered.set(gradient_names={**self._entered.gradient_names, **op_type_map})

    def container(self, container_name: str) -> AbstractContextManager[None]:
        """Resources that are made in the block share their names only with those of the same container."""
        return self._entered.set(container=container_name)

    def switch_to_thread_local(self) -> None:
        """Each thread has its own scopes already."""

    @property
    def collections(self) -> list[Any]:
        return [name for name in list(self._collections) if not isinstance(name, tuple)]  # those are private

    def get_all_collection_keys(self) -> list[str]:
        return [name for name in self.collections if isinstance(name, str)]

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy. `scope` is a regular expression that the start of an item's name must match."""
        items = self._collections.get(name, [])
        return [item for item in items if scope is None or (hasattr(item, "name") and re.match(scope, item.name))]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)


def _text(device: Any) -> str:
    return device.to_string() if hasattr(device, "to_string") else device
