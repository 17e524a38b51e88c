"""`tf.train.Checkpoint` and `tf.train.CheckpointManager`."""

from __future__ import annotations

import inspect
import os
import time
import weakref
from collections.abc import Callable
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors, pickles
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.paths import split_name
from tensorlet.formats.bundle_writer import delete_checkpoint
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.objects import tracking
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.variables import Variable
from tensorlet.saving.checkpoints.checkpoint_state import get_checkpoint_state, write_state
from tensorlet.saving.checkpoints.object_graph import ObjectGraph, present_values
from tensorlet.saving.checkpoints.restoration import LoadStatus, Restoration
from tensorlet.saving.saved_model import contains_saved_model


def require_no_trace(action: str) -> None:
    if state.graph is not None and state.graph.building_function:
        raise AssertionError(f"{action} cannot be traced. Move the call outside.")


def _number(value: Any) -> int:
    return int(present_values([as_tensor(value)])[0])


def _run(step: Any) -> None:
    """An eager one has run already."""
    if hasattr(step, "graph"):
        step.run()


def _announced(prefix: str, options: Any) -> str:
    """Runs the callbacks for a checkpoint that has been written. Each takes its prefix, or nothing."""
    for callback in getattr(options, "experimental_write_callbacks", None) or ():
        callback(*[prefix][: len(inspect.signature(callback).parameters)])
    return prefix


class Checkpoint(tracking.AutoTrackable):
    """Saves and restores the variables and tables that its keyword arguments, and those of `root`, lead to."""

    save_counter: Variable
    _self_keeps_containers = True
    _self_untracked = frozenset({"_root"})

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        root = root() if isinstance(root, weakref.ref) else root
        self._root = self._no_dependency(root)
        kwargs |= {} if root is None else {"root": root}
        own = tracking.children(root)
        for name, value in sorted(kwargs.items()):
            if not tracking.is_tracked(value, True):
                raise ValueError(f"`Checkpoint` was expecting {name} to be a trackable object, got {value!r}.")
            if own.get(name, value) is not value:
                raise ValueError(
                    f"Cannot create a Checkpoint with keyword argument {name}: root.{name} already exists."
                )
            setattr(self, name, value)
        if "save_counter" in own:
            self.save_counter = own["save_counter"]

    def __getattr__(self, name: str) -> Any:
        """The counter is made when it is first used, so what `write` saves need not have one."""
        if name != "save_counter":
            raise AttributeError(f"The checkpoint has no attribute {name!r}")
        with init_scope():
            self.save_counter = Variable(0, False, dtype=dtypes.int64, name=name)
        return self.save_counter

    def _start(self) -> tuple[Any, dict[str, Any]]:
        """The checkpoint's root object, and its further children."""
        return (self, {}) if self._root is None else (self._root, tracking.children(self))

    def _objects(self) -> ObjectGraph:
        return ObjectGraph(*self._start())

    def write(self, file_prefix: Any, options: Any = None) -> Any:
        """Writes a checkpoint under exactly this prefix. One that is there stays whole until the new one is."""
        errors.refuse_options(options, "experimental_sharding_callback")
        if state.graph is not None and state.graph.building_function:
            errors.refuse_options(options, "experimental_write_callbacks")
            path = as_tensor(file_prefix if isinstance(file_prefix, Tensor) else filesystem.as_path(file_prefix))
            ops.SaveV2(path, *map(list, zip(*self._objects().tensors())))
            return ops.Identity(path)
        prefix = filesystem.as_path(
            present_values([file_prefix])[0].item() if isinstance(file_prefix, Tensor) else file_prefix
        )
        self._objects().write(prefix)
        return _announced(prefix, options)

    def _write_counted(self, prefix_for: Callable[[int], str], options: Any) -> str:
        require_no_trace("Saving a numbered checkpoint")
        errors.refuse_options(options, "experimental_sharding_callback")
        counter = self.save_counter
        if counter.initializer is not None and not _number(counter.is_initialized()):
            _run(counter.initializer)
        _run(counter.assign_add(1, read_value=False))
        try:
            prefix = self.write(prefix_for(_number(counter)))
        except BaseException:
            _run(counter.assign_sub(1, read_value=False))
            raise
        return _announced(prefix, options)

    def save(self, file_prefix: Any, options: Any = None) -> str:
        """Writes the next numbered checkpoint, and records it as its folder's latest."""
        prefix = self._write_counted(lambda count: f"{filesystem.as_path(file_prefix)}-{count}", options)
        write_state(split_name(prefix)[0], [prefix])
        return prefix

    def read(self, save_path: Any, options: Any = None) -> LoadStatus:
        """The counterpart of `write`. Objects that are attached later get their values then."""
        if save_path is None:
            return LoadStatus(None, self._objects)
        path = filesystem.as_path(save_path)
        if filesystem.for_path(path).isdir(path) and contains_saved_model(path):
            path = filesystem.join(path, "variables", "variables")
        slots = not getattr(options, "experimental_skip_slot_variables", False)
        restoration = Restoration(open_checkpoint(path), *self._start(), slots)
        if self._root is not None:
            restoration.follow(self)
        return LoadStatus(restoration, lambda: ObjectGraph(*self._start(), slots=slots))

    def restore(self, save_path: Any, options: Any = None) -> LoadStatus:
        """The counterpart of `save`. It takes a prefix, a SavedModel's folder, or None for nothing to restore."""
        status = self.read(save_path, options)
        if status._restoration is not None and status._restoration.has_child("save_counter"):
            self.save_counter  # noqa: B018  Making it restores it.
        return status

    def sync(self) -> None:
        """Has no effect, as nothing is written in the background."""


@pickles.stable
class CheckpointManager:
    """Saves numbered checkpoints in a folder, and deletes all but the latest `max_to_keep`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`step_counter` should be passed if `checkpoint_interval` is not None.")
        self.checkpoint, self.directory = checkpoint, filesystem.as_path(directory)
        self.checkpoint_interval, self._step_counter = checkpoint_interval, step_counter
        self._limit, self._hours, self._init_fn = max_to_keep, keep_checkpoint_every_n_hours, init_fn
        self._prefix, self._last_step = filesystem.join(self.directory, checkpoint_name), last_checkpoint_step
        found, now = get_checkpoint_state(self.directory), time.time()
        self.latest_checkpoint: str | None = found and found.model_checkpoint_path
        self._preserved = now - 1 if found is None else min(found.last_preserved_timestamp, now)
        """When the last checkpoint that is kept for good was saved."""
        listed = () if found is None else zip(found.all_model_checkpoint_paths, found.all_model_checkpoint_timestamps)
        self._times = {prefix: min(saved, now) for prefix, saved in listed if min(saved, now) > self._preserved}

    @property
    def checkpoints(self) -> list[str]:
        """Those that it manages, oldest first."""
        return list(self._times)

    def save(self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None) -> str | None:
        """Gives the new checkpoint's prefix, or None if `checkpoint_interval` says that it is not yet time."""
        step = None if self.checkpoint_interval is None else _number(self._step_counter)
        since = None if step is None or self._last_step is None else step - self._last_step
        if since is not None and (since == 0 or (check_interval and since < (self.checkpoint_interval or 0))):
            return None
        number = None if checkpoint_number is None else _number(checkpoint_number)
        prefix = self.checkpoint._write_counted(
            lambda count: f"{self._prefix}-{count if number is None else number}", options
        )
        self._times.pop(prefix, None)
        self._times[prefix], self.latest_checkpoint, self._last_step = time.time(), prefix, step
        expired = self._expire()
        write_state(self.directory, list(self._times), list(self._times.values()), self._preserved)
        for old in expired:
            self._delete(old)
        return prefix

    def _expire(self) -> list[str]:
        expired = []
        for prefix in list(self._times)[: -self._limit] if self._limit else ():
            saved = self._times.pop(prefix)
            if self._hours and saved - self._hours * 3600 >= self._preserved:
                self._preserved = saved
            else:
                expired.append(prefix)
        return expired

    def _delete(self, prefix: str) -> None:
        """Only in its own folder: the state file of a copied folder may name the original's checkpoints."""
        stem = os.path.basename(prefix)
        if not any(stem == os.path.basename(kept) for kept in self._times):
            delete_checkpoint(filesystem.join(self.directory, stem))

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and gives its prefix, or else calls `init_fn`."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint).run_restore_ops()
            if self.checkpoint_interval is not None:
                self._last_step = _number(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        self.checkpoint.sync()
