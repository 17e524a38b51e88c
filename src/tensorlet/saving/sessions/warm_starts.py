"""Giving the variables of a new model their first values from the checkpoint of another."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.raw import ops
from tensorlet.formats.checkpoints import find_prefix
from tensorlet.objects import nest
from tensorlet.objects.graphs.graph import building
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.v1.basics import get_collection, global_variables
from tensorlet.objects.v1.variable_scopes import get_variable_scope
from tensorlet.objects.v1.variables import part_of
from tensorlet.saving.checkpoints.reader import load_checkpoint


def _full_name(variable: Any) -> str:
    return part.full_name if (part := part_of(variable)) else variable.name.removesuffix(":0")


def _pairs(key: str, target: Any) -> list[tuple[str, Any]]:
    """The checkpoint's key for each variable that one entry of a map stands for."""
    if not isinstance(target, str):
        return [(key, variable) for variable in nest.flatten(target)]
    scope = get_variable_scope().name
    named = [(_full_name(variable), variable) for variable in global_variables()]
    if found := [(key, variable) for name, variable in named if name in (target, f"{scope}/{target}")]:
        return found
    if not key.endswith("/") or not target.endswith("/"):
        raise ValueError(f"There is no variable {target!r}. To map a scope to a scope, end both with a slash.")
    old, new = key.lstrip("/"), target.lstrip("/")
    return [(old + name.removeprefix(new), variable) for name, variable in named if name.startswith(new)]


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Has variables start with saved values. The map is from keys or scopes to variables, names or scopes."""
    reader = load_checkpoint(ckpt_dir_or_file)
    shapes, prefix = reader.get_variable_to_shape_map(), find_prefix(filesystem.as_path(ckpt_dir_or_file))
    entries = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    for key, variable in [pair for entry in entries for pair in _pairs(*entry)]:
        if key not in shapes:
            raise ValueError(f"The checkpoint {ckpt_dir_or_file} lacks {key}, for {variable.name}.")
        part = part_of(variable)
        if not (shapes[key] == part.full_shape if part else variable.shape.is_compatible_with(shapes[key])):
            raise ValueError(f"The shape of {variable!r} doesn't match that of {key} in the checkpoint, {shapes[key]}.")
        with building([variable]) if hasattr(variable, "graph") else nullcontext():
            (value,) = ops.RestoreV2(prefix, [key], [part.spec if part else ""], dtypes=[variable.dtype])
            step = variable.assign(value, read_value=False)
        if step is not None:
            variable.initializer, variable.initial_value = step, value


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """The variables are trainable ones that match a pattern, global ones that match any of a list, or are listed."""
    if var_name_to_vocab_info:
        raise errors.UnimplementedError(None, None, "Tensorlet does not implement warm starts with vocabularies")
    if isinstance(vars_to_warm_start, str | None):
        chosen = get_collection(GraphKeys.TRAINABLE_VARIABLES, vars_to_warm_start) if vars_to_warm_start else []
    else:
        chosen = nest.flatten([global_variables(x) if isinstance(x, str) else x for x in vars_to_warm_start])
    former = var_name_to_prev_var_name or {}
    if unused := former.keys() - set(map(_full_name, chosen)):
        raise ValueError(f"var_name_to_prev_var_name has variables that are not warm-started: {sorted(unused)}")
    init_from_checkpoint(ckpt_to_initialize_from, [(former.get(name := _full_name(v), name), v) for v in chosen])
