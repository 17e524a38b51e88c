"""`tf.compat.v1.train.Saver`: name-based checkpoints, written and read by nodes of the graph, or else eagerly."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.core import dtypes
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.filesystem.access import saver_prefix
from tensorlet.formats import messages
from tensorlet.formats.checkpoints import STATE_FILE, find_prefix
from tensorlet.objects import nest
from tensorlet.objects.graphs.graph import building, operation_at
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.graphs.symbolic import node_of
from tensorlet.objects.sessions.runner import parse
from tensorlet.objects.sessions.session import Session
from tensorlet.objects.tables import MutableHashTable, SaveableTable
from tensorlet.objects.v1.basics import get_collection, global_variables, placeholder_with_default
from tensorlet.objects.v1.training import global_step as step_of
from tensorlet.objects.v1.variables import part_of
from tensorlet.objects.variables import Variable
from tensorlet.saving.checkpoints.checkpoint_state import get_checkpoint_mtimes, update_checkpoint_state
from tensorlet.saving.checkpoints.first_release import restore_first_release
from tensorlet.saving.sessions.meta_graphs import export_meta_graph, import_scoped, read_meta_graph

Entry = tuple[str, str, Any]
"""A key in the checkpoint, the slice of that tensor, and the variable. A table's key gets two suffixes."""
_NODE_NAMES = ("filename_tensor_name", "save_tensor_name", "restore_op_name")


def _entries(var_list: Any) -> list[Entry]:
    if not isinstance(var_list, Mapping | Sequence | set):
        raise TypeError(f"A Saver takes a list or a dict, not {var_list!r}.")
    named = var_list.items() if isinstance(var_list, Mapping) else [(None, list(var_list))]
    entries: dict[tuple[str, str], Any] = {}
    for key, item in [(key, item) for key, items in named for item in nest.flatten(items)]:
        spec = ""
        if not isinstance(key, str | None):
            raise TypeError(f"The keys of a Saver's variables must be strings, not {key!r}.")
        if isinstance(item, SaveableTable):
            key, item = item.name, item.table
        elif isinstance(item, MutableHashTable):
            key = key or ""
        elif not isinstance(item, Variable):
            raise TypeError(f"A Saver takes variables and mutable tables, not {item!r}.")
        elif part := part_of(item):
            key, spec = key or part.full_name, part.spec
        else:
            key = key or item.name.removesuffix(":0")
        if entries.setdefault((key, spec), item) is not item:
            raise ValueError(f"At least two variables or tables have the same name, {key!r}. Give each its own.")
    return [(*key, entries[key]) for key in sorted(entries)]


def _tensors(entries: Sequence[Entry]) -> Iterator[tuple[str, str, Any]]:
    for key, spec, item in entries:
        if isinstance(item, MutableHashTable):
            yield from zip([f"{key}-keys", f"{key}-values"], ["", ""], item.export())
        else:
            yield key, spec, item


class Saver:
    """`var_list` is a list, or a dict by keys in the checkpoint; by default the global variables and the tables.

    A checkpoint is always one bundle, whatever `sharded` and `write_version` say.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: None = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if builder is not None:
            raise errors.UnimplementedError(None, None, "Tensorlet does not implement a Saver's `builder`")
        if defer_build and var_list:
            raise ValueError("`defer_build` is for a Saver that has no `var_list`.")
        self._var_list, self._reshape, self._name, self._filename = var_list, reshape, name or "save", filename
        self._relative, self._pads, self._allow_empty = save_relative_paths, pad_step_number, allow_empty
        self._times: dict[str, float] = {}
        """When each of the checkpoints that it may yet delete was written, oldest first."""
        self._entries: list[Entry] = []
        self._is_built, self._is_eager = saver_def is not None, False
        if saver_def is None:
            kept = {"max_to_keep": max_to_keep, "keep_checkpoint_every_n_hours": keep_checkpoint_every_n_hours}
            self.saver_def = messages.SaverDef(sharded=sharded, version=messages.SaverDef.V2, **kept)
        else:
            self.saver_def = parse(messages.SaverDef, saver_def)
        self._next_kept = time.time() + (self.saver_def.keep_checkpoint_every_n_hours or 10000) * 3600
        if not defer_build:
            self.build()

    def build(self) -> None:
        if self._is_built:
            return
        everything = global_variables() + get_collection(GraphKeys.SAVEABLE_OBJECTS)
        if self._var_list is None and state.graph is None and not everything:
            raise RuntimeError("Eager variables are in no collection. List them in `var_list`.")
        entries = self._entries = _entries(everything if self._var_list is None else self._var_list)
        if not entries and not self._allow_empty:
            raise ValueError("No variables to save")
        handles, self._is_built = [_handle(item) for _, _, item in entries], True
        self._is_eager = state.graph is None and not any(hasattr(handle, "graph") for handle in handles)
        if self._is_eager or not entries:
            return
        with building(handles) as graph, graph.name_scope(self._name), graph.control_dependencies(None):
            filename: Any = placeholder_with_default(self._filename or "model", [], name="Const")
            with graph.control_dependencies([self._save(filename)]):
                saved = ops.Identity(filename, name="control_dependency")
            restored = self._restore(filename)
        self.saver_def.filename_tensor_name, self.saver_def.save_tensor_name = filename.name, saved.name
        self.saver_def.restore_op_name = restored.name

    def _save(self, prefix: Any) -> Any:
        return ops.SaveV2(prefix, *map(list, zip(*_tensors(self._entries))))

    def _restore(self, prefix: Any) -> Any:
        keys, specs, tensors = map(list, zip(*_tensors(self._entries)))
        values = iter(ops.RestoreV2(prefix, keys, specs, dtypes=[x.dtype for x in tensors]))
        return group([_assign(item, values, self._reshape) for _, _, item in self._entries], name="restore_all")

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        found, prefix = parse(messages.SaverDef, self.saver_def), f"{export_scope}/" if export_scope else ""
        if not found.restore_op_name.startswith(prefix):
            return None
        for key in _NODE_NAMES:
            setattr(found, key, getattr(found, key).removeprefix(prefix))
        return found

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        saver = Saver(saver_def=saver_def)
        for key in _NODE_NAMES if import_scope else ():
            setattr(saver.saver_def, key, f"{import_scope}/{getattr(saver_def, key)}")
        return saver

    def export_meta_graph(self, filename: Any = None, collection_list: Any = None, **options: Any) -> Any:
        return export_meta_graph(filename, saver_def=self.saver_def, collection_list=collection_list, **options)

    @property
    def last_checkpoints(self) -> list[str]:
        return list(self._times)

    def set_last_checkpoints(self, last_checkpoints: Sequence[str]) -> None:
        self._times = dict.fromkeys(last_checkpoints, float("inf"))

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Sequence[tuple[str, float]]) -> None:
        self._times = dict(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        """Takes over those of the checkpoints that exist."""
        self._times = {path: when for path in checkpoint_paths for when in get_checkpoint_mtimes([path])}

    def save(
        self,
        sess: Session,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Gives the checkpoint's prefix. Of the checkpoints that this Saver wrote, the last `max_to_keep` stay."""
        from tensorlet.formats.bundle_writer import publishing_checkpoint

        if not self._is_built:
            raise RuntimeError("The Saver was made with `defer_build`, so call `build` first.")
        if not self._is_eager and not hasattr(sess, "run"):
            raise TypeError(f"Saving a graph's variables needs a session, not {sess!r}")
        definition, prefix, state_name = self.saver_def, filesystem.as_path(save_path), latest_filename or STATE_FILE
        if global_step is not None:
            prefix += f"-{step_of(sess, global_step):0{8 if self._pads else 1}}"
        if os.path.dirname(state_name):
            raise ValueError(f"`latest_filename` is a bare name, not {state_name!r}.")
        if os.path.basename(prefix) == state_name and not definition.sharded:
            raise ValueError(f"The checkpoint {redacted(prefix)!r} would have the name of the state file.")
        if not (self._entries or definition.save_tensor_name):
            if write_meta_graph and not self._is_eager:
                self.export_meta_graph(f"{prefix}.{meta_graph_suffix}", graph=sess.graph)
            return None
        with publishing_checkpoint(prefix, index_last=False) as staged, saver_prefix(staged, write=True):
            if self._is_eager:
                self._save(staged)
            else:
                sess.run(definition.save_tensor_name, {definition.filename_tensor_name: staged})
                if write_meta_graph:
                    options = {"graph": sess.graph, "strip_default_attrs": strip_default_attrs}
                    self.export_meta_graph(f"{staged}.{meta_graph_suffix}", **options)
        if write_state:
            expired, folder = self._record(prefix), os.path.dirname(prefix)
            listed = self.last_checkpoints
            update_checkpoint_state(folder, prefix, listed, state_name, save_relative_paths=self._relative)
            for old in expired:
                remove_checkpoint(old, meta_graph_suffix=meta_graph_suffix)
        return prefix

    def _record(self, prefix: str) -> list[str]:
        """Gives the checkpoint that is now to be deleted, if there is one."""
        if self.saver_def.max_to_keep <= 0:
            return []
        self._times.pop(prefix, None)
        self._times[prefix] = time.time()
        if len(self._times) <= self.saver_def.max_to_keep:
            return []
        if self._times.pop(oldest := next(iter(self._times))) <= self._next_kept:
            return [oldest]
        self._next_kept += self.saver_def.keep_checkpoint_every_n_hours * 3600
        return []

    def restore(self, sess: Session, save_path: Any) -> None:
        if not (self._entries or self.saver_def.restore_op_name):
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        path = filesystem.as_path(save_path)
        prefix = None if filesystem.for_path(path).isdir(path) else find_prefix(path)
        if prefix is None and not filesystem.for_path(path).exists(path):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {redacted(path)}")
        try:
            with saver_prefix(prefix or path, write=False):
                if self._is_eager:
                    self._restore(prefix or path)
                else:
                    sess.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix or path})
        except (errors.NotFoundError, errors.InvalidArgumentError) as error:
            lacks = isinstance(error, errors.NotFoundError) and not self._is_eager
            if lacks and prefix and restore_first_release(sess, prefix, self._entries):
                return
            raise errors.reworded(error, f"The checkpoint {path} does not fit the graph. {error.message}") from None


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    from tensorlet.formats.bundle_writer import delete_checkpoint

    delete_checkpoint(filesystem.as_path(checkpoint_prefix), f".{meta_graph_suffix}")


def _handle(item: Any) -> Any:
    return item.resource_handle if isinstance(item, MutableHashTable) else item.handle


def _assign(item: Any, values: Iterator[Any], reshape: bool) -> Any:
    """A value's shape is checked when it is restored, before the variable has one to compare with."""
    if isinstance(item, MutableHashTable):
        return ops.LookupTableImportV2(item.resource_handle, next(values), next(values))
    value = ops.Reshape(next(values), item.shape) if reshape else next(values)
    value = ops.EnsureShape(value, shape=item.shape) if item.handle.dtype is dtypes.resource else value
    return item.assign(value, read_value=False)


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    input_map: Any = None,
    graph: Any = None,
) -> Saver | None:
    """Adds a `.meta` file's graph to the default graph. Gives its Saver, or None if it has no variables."""
    with nullcontext() if graph is None else graph.as_default():
        return import_with_saver(read_meta_graph(meta_graph_or_file), import_scope, clear_devices, input_map)[1]


def import_with_saver(
    meta_graph: Any, scope: str | None, clear_devices: bool = False, input_map: Any = None
) -> tuple[str, Saver | None]:
    """Takes a private message. Gives the prefix of the nodes' names, and the graph's own Saver or else a new one."""
    known = len(global_variables())
    prefix = import_scoped(meta_graph, scope, clear_devices, input_map)
    if meta_graph.saver_def.restore_op_name:
        return prefix, Saver.from_proto(meta_graph.saver_def, prefix[:-1])
    variables = global_variables()[known:]
    if not variables:
        return prefix, None
    graph = variables[0].graph
    first = graph.version
    saver = Saver({v.op.name.removeprefix(prefix): v for v in variables} if prefix else variables)
    for index in range(first, graph.version):  # The file could name these nodes in a signature, so they are its own.
        node_of(operation_at(graph, index)).origin = None
    return prefix, saver
