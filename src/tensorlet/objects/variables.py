"""The variable that Python users hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import dtypes, resources
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import convert_to_tensor


class Variable:
    """A loaded model's variable. Reads are snapshots, and an assignment shows in the model's next call."""

    def __init__(self, storage: resources.Variable, name: str, trainable: bool) -> None:
        self._storage, self.name, self.trainable = storage, name, trainable

    @property
    def dtype(self) -> DType:
        return self._storage.dtype

    @property
    def shape(self) -> TensorShape:
        return self._storage.shape

    @property
    def handle(self) -> Tensor:
        return Tensor(self._storage, dtypes.resource)

    def read_value(self) -> Tensor:
        return Tensor(self._storage.read(), self.dtype)

    value = read_value

    def numpy(self) -> Any:
        return self.read_value().numpy()

    def assign(self, value: Any) -> Variable:
        tensor = convert_to_tensor(value, self.dtype)
        if not self.shape.is_compatible_with(tensor.shape):
            raise ValueError(f"Cannot assign a value of shape {tensor.shape} to {self.name}, of shape {self.shape}")
        with self._storage.lock:
            self._storage.write(tensor._value)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.read_value().__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}>"
