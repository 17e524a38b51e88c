"""`tf.train.experimental.PythonState`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.objects.trackable import Trackable


class PythonState(Trackable, ABC):
    """An object whose state goes into checkpoints as one string."""

    @abstractmethod
    def serialize(self) -> str | bytes: ...

    @abstractmethod
    def deserialize(self, string_value: bytes) -> None: ...

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"py_state": as_tensor(self.serialize(), dtypes.string)}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        self.deserialize(restored_tensors["py_state"].numpy())


experimental = SimpleNamespace(PythonState=PythonState)
