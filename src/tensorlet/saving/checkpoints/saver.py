"""`tf.compat.v1.train.Saver`: name-based checkpoints, written and read by nodes of the graph."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import text_format

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.core import dtypes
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
from tensorlet.objects.v1.variables import GraphVariable
from tensorlet.saving.checkpoints.first_release import restore_first_release
from tensorlet.saving.sessions.meta_graphs import export_meta_graph, import_scoped, read_meta_graph
from tensorlet.saving.setup import slice_spec


def _entries(var_list: Any) -> list[tuple[str, str, Any]]:
    """Each variable's key in the checkpoint, and the slice of that tensor which it is. A table's has two suffixes."""
    named = var_list.items() if isinstance(var_list, Mapping) else [(None, list(var_list))]
    entries: dict[tuple[str, str], Any] = {}
    for key, item in [(key, item) for key, items in named for item in nest.flatten(items)]:
        spec = ""
        if isinstance(item, SaveableTable):
            key, item = item.name, item.table
        elif isinstance(item, MutableHashTable):
            key = key or ""
        elif not isinstance(item, GraphVariable):
            raise TypeError(f"A Saver takes the variables and mutable tables of a graph, not {item!r}.")
        else:
            part = item.to_proto().save_slice_info_def
            key, spec = key or part.full_name or item.op.name, slice_spec(part)
        if entries.setdefault((key, spec), item) is not item:
            raise ValueError(f"At least two variables or tables have the same name, {key!r}. Give each its own.")
    return [(*key, entries[key]) for key in sorted(entries)]


def _tensors(key: str, item: Any) -> dict[str, Any]:
    if isinstance(item, MutableHashTable):
        return dict(zip([f"{key}-keys", f"{key}-values"], item.export()))
    return {key: item}


class Saver:
    """`var_list` is a list, or a dict by keys in the checkpoint; by default the global variables and the tables."""

    def __init__(
        self,
        var_list: Any = None,
        *,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        name: str | None = None,
        saver_def: Any = None,
        allow_empty: bool = False,
        save_relative_paths: bool = False,
    ) -> None:
        self._relative = save_relative_paths
        self.last_checkpoints: list[str] = []
        self._entries: list[tuple[str, str, Any]] = []
        if saver_def is not None:
            self.saver_def = parse(messages.SaverDef, saver_def)
            return
        everything = global_variables() + get_collection(GraphKeys.SAVEABLE_OBJECTS)
        entries = self._entries = _entries(everything if var_list is None else var_list)
        if not entries and not allow_empty:
            raise ValueError("No variables to save")
        self.saver_def = messages.SaverDef(max_to_keep=max_to_keep or 0, version=messages.SaverDef.V2)
        if entries:
            self._build(entries, name or "save")

    def _build(self, entries: list[tuple[str, str, Any]], name: str) -> None:
        items = [item for _, _, item in entries]
        with building(map(_handle, items)) as graph, graph.name_scope(name), graph.control_dependencies(None):
            filename: Any = placeholder_with_default("model", [], name="Const")
            flat = [(full, spec, x) for key, spec, item in entries for full, x in _tensors(key, item).items()]
            keys, specs, tensors = map(list, zip(*flat))
            with graph.control_dependencies([ops.SaveV2(filename, keys, specs, tensors)]):
                saved = ops.Identity(filename, name="control_dependency")
            values = iter(ops.RestoreV2(filename, keys, specs, dtypes=[x.dtype for x in tensors]))
            restored: Any = group([_assign(item, values) for item in items], name="restore_all")
        self.saver_def.filename_tensor_name, self.saver_def.save_tensor_name = filename.name, saved.name
        self.saver_def.restore_op_name = restored.name

    def as_saver_def(self) -> Any:
        return self.saver_def

    def export_meta_graph(self, filename: Any = None, **options: Any) -> Any:
        return export_meta_graph(filename, saver_def=self.saver_def, **options)

    def save(
        self,
        sess: Session,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str | None:
        """Gives the checkpoint's prefix. Of the checkpoints that this Saver wrote, the last `max_to_keep` stay."""
        definition, prefix = self.saver_def, filesystem.as_path(save_path)
        if global_step is not None:
            prefix += f"-{int(sess.run(global_step) if hasattr(global_step, 'graph') else global_step)}"
        if not definition.save_tensor_name:
            return None
        from tensorlet.formats.bundle_writer import delete_checkpoint, publishing_checkpoint

        with publishing_checkpoint(prefix, index_last=False) as staged, saver_prefix(staged, write=True):
            sess.run(definition.save_tensor_name, {definition.filename_tensor_name: staged})
            if write_meta_graph:
                self.export_meta_graph(f"{staged}.{meta_graph_suffix}", graph=sess.graph)
        if write_state:
            written = [*(old for old in self.last_checkpoints if old != prefix), prefix]
            self.last_checkpoints = written[-max(definition.max_to_keep, 0) :]
            self._write_state(os.path.dirname(prefix), latest_filename or STATE_FILE)
            for old in written[: -len(self.last_checkpoints)]:
                delete_checkpoint(old, f".{meta_graph_suffix}")
        return prefix

    def _write_state(self, folder: str, filename: str) -> None:
        """Readers take a relative path to start at the state file."""
        paths = [
            os.path.relpath(path, folder or ".")
            if redacted(path) != path or ("://" not in path and (self._relative or not os.path.isabs(path)))
            else path
            for path in self.last_checkpoints
        ]
        state = messages.CheckpointState(model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths)
        filesystem.write_file(filesystem.join(folder, filename), text_format.MessageToString(state).encode())

    def restore(self, sess: Session, save_path: Any) -> None:
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        path = filesystem.as_path(save_path)
        prefix = None if filesystem.for_path(path).isdir(path) else find_prefix(path)
        if prefix is None and not filesystem.for_path(path).exists(path):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {redacted(path)}")
        try:
            if self.saver_def.restore_op_name:
                with saver_prefix(prefix or path, write=False):
                    sess.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix or path})
        except (errors.NotFoundError, errors.InvalidArgumentError) as error:
            if (
                isinstance(error, errors.NotFoundError)
                and prefix
                and restore_first_release(sess, prefix, self._entries)
            ):
                return
            raise errors.reworded(error, f"The checkpoint {path} does not fit the graph. {error.message}") from None


def _handle(item: Any) -> Any:
    return item.resource_handle if isinstance(item, MutableHashTable) else item.handle


def _assign(item: Any, values: Iterator[Any]) -> Any:
    """A value's shape is checked when it is restored, before the variable has one to compare with."""
    if isinstance(item, MutableHashTable):
        return ops.LookupTableImportV2(item.resource_handle, next(values), next(values))
    value = ops.EnsureShape(next(values), shape=item.shape) if item.handle.dtype is dtypes.resource else next(values)
    return item.assign(value, read_value=False)


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, *, input_map: Any = None
) -> Saver | None:
    """Adds a `.meta` file's graph to the default graph. Gives its Saver, or None if it has no variables."""
    return import_with_saver(read_meta_graph(meta_graph_or_file), import_scope, clear_devices, input_map)[1]


def import_with_saver(
    meta_graph: Any, scope: str | None, clear_devices: bool = False, input_map: Any = None
) -> tuple[str, Saver | None]:
    """Takes a private message. Gives the prefix of the nodes' names, and the graph's own Saver or else a new one."""
    known = len(global_variables())
    prefix = import_scoped(meta_graph, scope, clear_devices, input_map)
    if meta_graph.saver_def.restore_op_name:
        for key in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
            setattr(meta_graph.saver_def, key, prefix + getattr(meta_graph.saver_def, key))
        return prefix, Saver(saver_def=meta_graph.saver_def)
    variables = global_variables()[known:]
    if not variables:
        return prefix, None
    graph = variables[0].graph
    first = graph.version
    saver = Saver({v.op.name.removeprefix(prefix): v for v in variables} if prefix else variables)
    for index in range(first, graph.version):  # The file could name these nodes in a signature, so they are its own.
        node_of(operation_at(graph, index)).origin = None
    return prefix, saver
