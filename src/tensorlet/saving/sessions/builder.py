"""A session's graph and variables as a version 1 SavedModel."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorlet import filesystem
from tensorlet.core import dtypes
from tensorlet.core.conversion import static_value
from tensorlet.filesystem.paths import file_name
from tensorlet.formats import messages
from tensorlet.graph.exporting import Names
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import control_dependencies, group
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.v1 import basics
from tensorlet.saving import constants
from tensorlet.saving.checkpoints.saver import Saver
from tensorlet.saving.sessions.signature_defs import predict_signature_def
from tensorlet.saving.writing.folders import copy_files, files_under


class SavedModelBuilder:
    """Takes one meta graph with its variables, then any others that share those. The model exists after `save`."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = filesystem.as_path(export_dir)
        files = filesystem.for_path(self._folder)
        if files.exists(self._folder) and files.listdir(self._folder):
            raise AssertionError(f"A builder needs a new or empty folder, and {self._folder} has files.")
        files.makedirs(self._folder)
        self._model = messages.SavedModel(saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION)
        self._asset_names: dict[str, str] = {}

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        if self._model.meta_graphs:
            raise AssertionError("Only the first meta graph comes with variables. Use `add_meta_graph`.")
        init_op, folder = legacy_init_op if main_op is None else main_op, filesystem.join(self._folder, "variables")
        with sess.graph.as_default():
            saver = saver or Saver(sharded=True, allow_empty=True)
            found = self._described(
                tags, signature_def_map, assets_collection, init_op, saver, clear_devices, strip_default_attrs
            )
        filesystem.for_path(folder).makedirs(folder)
        saver.save(sess, filesystem.join(folder, "variables"), write_meta_graph=False, write_state=False)
        self._model.meta_graphs.append(found)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph."""
        if not self._model.meta_graphs:
            raise AssertionError("The first meta graph comes with the variables. Use `add_meta_graph_and_variables`.")
        init_op, saver = legacy_init_op if main_op is None else main_op, saver or Saver(sharded=True, allow_empty=True)
        found = self._described(
            tags, signature_def_map, assets_collection, init_op, saver, clear_devices, strip_default_attrs
        )
        self._model.meta_graphs.append(found)

    def _described(
        self, tags: Any, signatures: Any, assets: Any, init_op: Any, saver: Saver, clear_devices: bool, strip: bool
    ) -> Any:
        if init_op is not None:
            if not isinstance(init_op, Operation):
                raise TypeError(f"Expected {init_op!r} to be an Operation.")
            if basics.get_collection(constants.MAIN_OP_KEY) or basics.get_collection(constants.LEGACY_INIT_OP_KEY):
                raise ValueError("A graph has one main op, and this one's is set.")
            basics.add_to_collection(constants.MAIN_OP_KEY, init_op)
        meta_graph = saver.export_meta_graph(clear_devices=clear_devices, strip_default_attrs=strip)
        if not meta_graph.saver_def.restore_op_name:
            meta_graph.ClearField("saver_def")
        meta_graph.meta_info_def.tags.extend(tags)
        for key, signature in (signatures or {}).items():
            if key in ("__saved_model_init_op", "__saved_model_train_op"):
                raise KeyError(f"The signature key {key!r} is reserved.")
            for info in (*signature.inputs.values(), *signature.outputs.values()):
                if not info.WhichOneof("encoding") or not (info.dtype or info.HasField("composite_tensor")):
                    raise AssertionError(f"Each tensor of the signature {key!r} must have a name and a dtype.")
            meta_graph.signature_def[key].MergeFromString(signature.SerializeToString())
        for tensor in assets or ():
            described = messages.AssetFileDef(filename=self._copied(tensor), tensor_info={"name": tensor.name})
            meta_graph.collection_def[constants.ASSETS_KEY].any_list.value.add().Pack(described)
        return meta_graph

    def _copied(self, tensor: Any) -> str:
        """Puts an asset in the model, and gives its name there."""
        if not isinstance(tensor, SymbolicTensor) or tensor.op.type != "Const" or tensor.dtype is not dtypes.string:
            raise TypeError(f"An asset's path must be a constant string tensor, not {tensor!r}.")
        path = os.fsdecode(static_value(tensor).item())  # type: ignore[union-attr]
        if path not in self._asset_names:
            name = self._asset_names[path] = Names(self._asset_names.values()).unique(file_name(path))
            copy_files(list(files_under(path, name)), filesystem.join(self._folder, "assets"))
        return self._asset_names[path]

    def save(self, as_text: bool = False) -> bytes:
        """Gives the path of the model's main file."""
        path = filesystem.join(self._folder, "saved_model.pbtxt" if as_text else "saved_model.pb")
        data = str(self._model).encode() if as_text else self._model.SerializeToString(deterministic=True)
        filesystem.write_file(path, data)
        return os.fsencode(path)


def simple_save(session: Any, export_dir: Any, inputs: Any, outputs: Any, legacy_init_op: Any = None) -> None:
    """A model to be served, with one signature."""
    builder = SavedModelBuilder(export_dir)
    signatures = {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    assets = session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder.add_meta_graph_and_variables(session, [constants.SERVING], signatures, assets, legacy_init_op, True)
    builder.save()


def main_op() -> Any:
    """Initializes all the variables and tables."""
    return group(
        basics.global_variables_initializer(), basics.local_variables_initializer(), basics.tables_initializer()
    )


def main_op_with_restore(restore_op_name: Any) -> Any:
    with control_dependencies([main_op()]):
        return group(get_default_graph().as_graph_element(restore_op_name))
