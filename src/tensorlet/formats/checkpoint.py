"""What the readers of both checkpoint formats have in common: lookup by name, and reading whole tensors or parts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.base.hints import suggestion
from tensorlet.core.dtypes import DType
from tensorlet.formats import slices, tensor_proto
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.slices import Slice


class Stored(NamedTuple):
    """A tensor's description. It has `parts` unless it is stored in one piece."""

    dtype: DType
    shape: tuple[int, ...]
    parts: list[Slice]


class OpenCheckpoint(ABC):
    """An open checkpoint. `path` is the file that lists its tensors."""

    path: str

    @abstractmethod
    def names(self) -> Collection[str]: ...

    @abstractmethod
    def _describe(self, name: str) -> Stored: ...

    @abstractmethod
    def _read_stored(self, name: str, stored: Stored, part: Slice | None) -> np.ndarray:
        """Reads one piece exactly as it was saved."""

    def describe(self, name: str) -> Stored:
        if name not in self.names():
            hint = suggestion(name, self.names(), likeness=0.3)  # keys are long paths, of which users give a part
            raise errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {self.path}.{hint}")
        return self._describe(name)

    def read(self, name: str, spec: str = "") -> np.ndarray:
        """A tensor, or the part that `spec` describes (see `slices.parse_spec`)."""
        stored = self.describe(name)
        if not spec and not stored.parts:
            return self._read_stored(name, stored, None)
        whole = (slices.WHOLE,) * len(stored.shape)
        shape, wanted = slices.parse_spec(spec) if spec else (stored.shape, whole)
        if shape != stored.shape:
            message = f"{name} has shape {list(stored.shape)} in checkpoint {self.path}, but {list(shape)} is expected"
            raise errors.InvalidArgumentError(None, None, message)

        def read_part(part: Slice) -> np.ndarray:
            return self._read_stored(name, stored, part if stored.parts else None)

        result = slices.assemble(shape, wanted, stored.parts or [whole], read_part, stored.dtype.storage)
        if result is None:
            message = f"The slices of {name} in checkpoint {self.path} do not make up {spec or 'the whole tensor'}"
            raise errors.InvalidArgumentError(None, None, message)
        return result

    def _stored(self, name: str, dtype: int, shape: Any, parts: Sequence[Any]) -> Stored:
        """Checks a description as the file gives it."""
        try:
            stored = Stored(
                tensor_proto.read_dtype(dtype), tensor_proto.read_extents(shape), [*map(slices.from_proto, parts)]
            )
        except errors.InvalidArgumentError as error:
            raise corrupt(self.path, f"in the entry of {name}, {error.message}") from None
        if not all(slices.fits(part, stored.shape) for part in stored.parts):
            raise corrupt(self.path, f"a slice of {name} lies outside its shape")
        return stored
