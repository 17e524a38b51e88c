"""Restores what the first release's Saver wrote: no tables, and other scopes in the names of some variables."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import Any

from tensorlet import filesystem
from tensorlet.formats import messages
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.formats.reading import parse_binary
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.sessions.session import Session
from tensorlet.objects.tables import MutableHashTable
from tensorlet.saving.sessions.meta_graphs import read_meta_graph


def _variable_names(path: str) -> list[str] | None:
    """In order of creation. None unless the first release wrote the meta graph: no other leaves out its version."""
    if not filesystem.for_path(path).exists(path) or (meta_graph := read_meta_graph(path)).HasField("meta_info_def"):
        return None
    listed = meta_graph.collection_def[GraphKeys.GLOBAL_VARIABLES].bytes_list.value
    return [parse_binary(path, item, messages.VariableDef).variable_name.removesuffix(":0") for item in listed]


def _words(name: str) -> list[str]:
    return [re.sub(r"_\d+$", "", word) for word in name.split("/")]


def _former_names(names: Sequence[str], old_names: Sequence[str]) -> dict[str, str]:
    """Variables that end alike are still made in the same order. A name has only gained or lost scopes and numbers."""
    waiting: dict[str, list[str]] = {}
    for old in reversed(old_names):
        waiting.setdefault(_words(old)[-1], []).append(old)
    pairs = [(name, waiting[last].pop()) for name in names if waiting.get(last := _words(name)[-1])]
    return {name: old for name, old in pairs if {*_words(name)} <= {*_words(old)} or {*_words(old)} <= {*_words(name)}}


def restore_first_release(session: Session, prefix: str, entries: Sequence[tuple[str, str, Any]]) -> bool:
    """Takes a Saver's keys, slices and variables. Restores all of these variables, or none and gives False."""
    if not entries or (old_names := _variable_names(f"{prefix}.meta")) is None:
        return False
    checkpoint = open_checkpoint(prefix)
    variables = [entry for entry in entries if not isinstance(entry[2], MutableHashTable)]
    former = {key: key for key, _, _ in variables}
    if not former.keys() <= set(checkpoint.names()):
        made = [variable.op.name for variable in session.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)]
        former = {key: key for key in former if key not in made} | _former_names(made, old_names)
    values = {}
    for key, spec, variable in variables:
        if former.get(key) not in checkpoint.names() or variable.initializer is None:
            return False
        values[variable] = value = checkpoint.read(former[key], spec)
        if checkpoint.describe(former[key]).dtype is not variable.dtype or variable.shape != value.shape:
            return False
    for variable, value in values.items():
        variable.load(value.copy(), session)
    notes = [f"{key!r} is read from {former[key]!r}" for key, _, _ in variables if former[key] != key]
    notes += [f"it lacks the table {key!r}" for key, _, item in entries if isinstance(item, MutableHashTable)]
    warnings.warn(f"Tensorlet's first release wrote {prefix}: {'; '.join(notes)}.", stacklevel=3)
    return True
