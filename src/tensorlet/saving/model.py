"""What loading a SavedModel of either version gives, and what the two loaders share."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors, pickles
from tensorlet.base.redaction import redacted
from tensorlet.core import dtypes, resources
from tensorlet.core.context import Environment
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_bytes
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess
from tensorlet.formats import messages
from tensorlet.formats.checkpoint import OpenCheckpoint
from tensorlet.formats.diagnosis import corrupt
from tensorlet.graph.form import Function, Output
from tensorlet.graph.importing import Importer
from tensorlet.objects.trackable import CHECKPOINT
from tensorlet.objects.tracking import AssetPath
from tensorlet.objects.variables import Variable, handle_of
from tensorlet.runtime.devices.scoped_gpu import scoped_backend
from tensorlet.runtime.plan.plans import Plan
from tensorlet.runtime.plan.procedures import uncompiled
from tensorlet.saving.restored import RestoredObject, SavedCall
from tensorlet.saving.setup import asset_defs, asset_path
from tensorlet.saving.signature import Signature, SignatureMap


class KerasOrigin(NamedTuple):
    """The Keras file that a model was converted from."""

    digest: str
    size: int
    version: str


@pickles.stable
class Loader:
    """The state of one loaded meta graph. `path` is the file that holds it.

    A copy is given what the original `carried`, in place of a checkpoint.
    """

    keras_origin: KerasOrigin | None = None

    def __init__(self, path: str, folder: str, meta_graph: Any, carried: Mapping[str, Any] | None = None) -> None:
        self.path, self.folder, self.meta_graph = path, folder, meta_graph
        self.source = folder
        """What to load to get this model again: `folder`, or the archive that it was unpacked from."""
        self.importer = Importer(meta_graph.graph_def)
        self.environment: Environment = carried["environment"] if carried else Environment()
        self.environment.files, self.environment.gpu = FileAccess([folder]), scoped_backend()
        self.checkpoint_prefix = filesystem.join(folder, "variables", "variables")
        scope = "" if state.graph is None else state.graph.get_name_scope()
        self.name_scope = f"{scope}/" if scope else state.name_prefix
        """That in which the model was loaded, which its variables' names start with."""
        self.setup_plans: list[Plan] = []
        """The setup steps that Tensorlet could not run, for `tensorlet check` to report on."""
        self.root: Callable[[], SavedModel | None] = lambda: None
        self.listed_variables: dict[bool, list[Variable]] = {}
        self.asset_paths: dict[int, AssetPath] = {}

    def signature_names(self) -> list[str]:
        raise NotImplementedError

    def signature(self, name: str) -> Signature:
        raise NotImplementedError

    def open_signature(self, name: str) -> Signature:
        with reading(self.path):
            signature = self.signature(name)
        signature._origin = self, name
        return signature

    def signature_trace(self, name: str) -> Any:
        """A signature as a `ConcreteFunction`."""
        return self.open_signature(name)._concrete

    def variables(self, trainable_only: bool) -> list[Variable]:
        raise NotImplementedError

    def loaded_resources(self) -> frozenset[resources.Resource]:
        """The variables and tables that have their content."""
        return resources.initialized(self.environment.resources.values())

    def expose_variables(self) -> None:
        """Makes the `tf.Variable` of every variable, for tapes to watch."""
        self.variables(trainable_only=False)

    def children(self, number: int) -> dict[str, int]:
        """The numbers of an object's children. The root's is 0."""
        return {}

    def saved_object(self, number: int) -> Any:
        return messages.SavedObject()

    def carried(self) -> dict[str, Any]:
        """The present variables and tables."""
        return {"environment": self.environment}

    def exposed(self) -> dict[str, Any]:
        """The attributes that hold what users have been given."""
        return {"listed_variables": self.listed_variables}

    def __reduce__(self) -> tuple[Any, ...]:
        from tensorlet.saving.pickling import reduce_loader

        return reduce_loader(self)

    def run_once(
        self,
        function: Function,
        bound: Mapping[Output, object],
        values: Sequence[Any] = (),
        own_resources: bool = False,
    ) -> list[Any]:
        """Runs a setup step, such as restoring variables or filling a table."""
        plan = Plan(function, Environment(files=self.environment.files) if own_resources else self.environment, bound)
        try:
            with uncompiled.entered():
                return plan.run(values)
        except errors.UnimplementedError:
            self.setup_plans.append(plan)
            raise

    def asset(self, filename: str) -> np.ndarray:
        path = np.array(as_bytes(asset_path(self.folder, filename)), object)
        tensor = self.asset_paths[id(path)] = AssetPath(path, dtypes.string)
        tensor.access = self.environment.files
        return path

    def as_captured(self, value: Any, dtype: DType) -> Tensor:
        """The tensor by which a function captures one of the model's resources, assets or constants."""
        if dtype is dtypes.resource:
            return handle_of(value)
        return self.asset_paths[id(value)] if id(value) in self.asset_paths else Tensor(value, dtype)

    def asset_files(self) -> dict[str, str]:
        """The path of each asset that exists, by the name under which the meta graph would find a copy."""
        top, found = filesystem.join(self.folder, "assets"), {}
        for asset in asset_defs(self.path, self.meta_graph):
            path = self.environment.files.check(asset_path(self.folder, asset.filename))
            if filesystem.for_path(path).exists(path):
                name = path.removeprefix(top).lstrip("/\\")
                found[re.split(r"[/\\]", name)[-1] if ".." in name else name] = path
        return found


@contextmanager
def reading(path: str) -> Iterator[None]:
    """A file can parse and still contradict itself, as by naming an object that it does not hold."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise corrupt(path, f"its parts do not fit together ({type(error).__name__}: {error})") from error


def restore_variable(variable: resources.Variable, checkpoint: OpenCheckpoint, key: str, spec: str = "") -> None:
    dtype, value = checkpoint.describe(key).dtype, checkpoint.read(key, spec)
    if dtype is not variable.dtype or not variable.shape.is_compatible_with(value.shape):
        message = (
            f"{checkpoint.path} does not belong to this model: it holds {key} as {dtype.name} {value.shape}, "
            f"but variable {variable.name} is {variable.dtype.name} {variable.shape}"
        )
        raise errors.InvalidArgumentError(None, None, message)
    variable.write(value)


class SavedModel(RestoredObject):
    """A loaded SavedModel: its `signatures`, and the attributes and functions of the object that was saved."""

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader, 0)
        info, loader.root = loader.meta_graph.meta_info_def, weakref.ref(self)
        self.tensorflow_version: str = info.tensorflow_version
        self.tensorflow_git_version: str = info.tensorflow_git_version
        self.signatures = SignatureMap(loader.signature_names(), loader.open_signature)

    @property
    def _self_signatures_to_save(self) -> Mapping[str, Signature]:
        return self.signatures

    def _self_edges(self) -> dict[str, int]:
        return {name: number for name, number in super()._self_edges().items() if name != "signatures"}

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        found = super()._trackable_children(save_type, **kwargs)
        return found if self._self_loader.meta_graph.object_graph_def.nodes else {"variables": self.variables} | found

    def __getattr__(self, name: str) -> Any:
        """`variables` and `trainable_variables` are listed if not saved. Version 1 adds `graph` and `prune`."""
        if name in ("variables", "trainable_variables") and name not in self._self_edges():
            lists, trainable_only = self._self_loader.listed_variables, name != "variables"
            if trainable_only not in lists:
                with reading(self._self_loader.path):
                    lists[trainable_only] = self._self_loader.variables(trainable_only)
            return lists[trainable_only]
        if name in ("graph", "prune") and hasattr(type(self._self_loader), name):
            return getattr(self._self_loader, name)
        return super().__getattr__(name)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), "variables", "trainable_variables"}

    def __reduce__(self) -> tuple[Any, ...]:
        own = {name: value for name, value in self.__getstate__().items() if name != "signatures"}
        return root_of, (self._self_loader,), own

    def __repr__(self) -> str:
        return f"<SavedModel {redacted(self._self_loader.source)!r} with signatures {list(self.signatures)}>"


class CallableModel(SavedModel):
    """One that was saved with a `__call__`. Programs ask `callable(model)` to choose between that and a signature."""

    __call__ = SavedCall()


def root_of(loader: Loader) -> SavedModel:
    return loader.root() or (CallableModel if "__call__" in loader.children(0) else SavedModel)(loader)


signature_of = Loader.open_signature  # as the first release's pickles name it
