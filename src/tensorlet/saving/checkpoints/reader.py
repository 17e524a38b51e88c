"""Reading checkpoints by variable name (`tf.train.load_checkpoint` and its relatives)."""

from __future__ import annotations

from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_text
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages
from tensorlet.formats.checkpoint import OpenCheckpoint
from tensorlet.formats.checkpoints import find_prefix, open_checkpoint
from tensorlet.monitoring import reports


class CheckpointReader:
    def __init__(self, checkpoint: OpenCheckpoint) -> None:
        self._checkpoint = checkpoint

    def has_tensor(self, name: str | bytes) -> bool:
        return as_text(name) in self._checkpoint.names()

    def get_tensor(self, name: str | bytes) -> Any:
        """A copy of a tensor: an array, or for rank 0 a NumPy scalar or `bytes`."""
        name = as_text(name)
        return Tensor(self._checkpoint.read(name), self._checkpoint.describe(name).dtype).numpy()

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(self._checkpoint.describe(name).shape) for name in self._checkpoint.names()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: self._checkpoint.describe(name).dtype for name in self._checkpoint.names()}

    def debug_string(self) -> bytes:
        entries = [(name, self._checkpoint.describe(name)) for name in sorted(self._checkpoint.names())]
        kind = messages.POOL.FindEnumTypeByName("tensorflow.DataType").values_by_number
        lines = [
            f"{key} ({kind[e.dtype.as_datatype_enum].name}) [{','.join(map(str, e.shape))}]\n" for key, e in entries
        ]
        return "".join(lines).encode()

    def __repr__(self) -> str:
        return f"<CheckpointReader {redacted(self._checkpoint.path)!r} with {len(self._checkpoint.names())} tensors>"


@reports.loading("checkpoint")
def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """Opens a checkpoint, given its prefix, one of its files, its folder (for the latest one) or a SavedModel."""
    path = filesystem.as_path(ckpt_dir_or_file)
    prefix = find_prefix(path)
    if prefix is None and filesystem.for_path(path).isdir(path):
        raise ValueError(f"Couldn't find 'checkpoint' file or checkpoints in given directory {redacted(path)}")
    return CheckpointReader(open_checkpoint(prefix or path))


def NewCheckpointReader(filepattern: Any) -> CheckpointReader:
    """Opens the checkpoint with exactly this prefix. Anything else that is at the path is a `DataLossError`."""
    prefix = filesystem.as_path(filepattern)
    try:
        return CheckpointReader(open_checkpoint(prefix))
    except (errors.NotFoundError, errors.InvalidArgumentError, errors.UnimplementedError) as error:
        if filesystem.for_path(prefix).exists(prefix):
            raise errors.DataLossError(None, None, error.message) from None
        raise


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor in a checkpoint, sorted by name."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The value of one tensor in a checkpoint."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
