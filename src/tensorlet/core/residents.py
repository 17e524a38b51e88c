"""Arrays in a GPU's memory, as plans, variables and tensors hold them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


class Resident:
    """An array on `gpu`, a `runtime.xla.gpu_backend.GpuBackend`. It never changes.

    It starts as a buffer, a host array or both, and crosses at most once, when the other side is first asked for.
    """

    __slots__ = ("_buffer", "dtype", "gpu", "known", "outside", "shape")

    def __init__(
        self, gpu: Any, shape: tuple[int, ...], dtype: np.dtype, buffer: Any = None, known: np.ndarray | None = None
    ) -> None:
        self.gpu, self.shape, self.dtype, self._buffer = gpu, shape, dtype, buffer
        self.known = known
        """The same elements on the host, if they are there."""
        self.outside = False
        """Whether another library has the buffer, by DLPack, and so could write to it."""

    def copy(self) -> Resident:
        return Resident(self.gpu, self.shape, self.dtype, self.gpu.device.copy(self.buffer))

    @property
    def buffer(self) -> Any:
        if self._buffer is None:
            self._buffer = self.gpu.put(self.known)
        return self._buffer

    def host(self) -> np.ndarray:
        """Waits for the elements. The array must not be changed."""
        if self.known is None:
            self.known = self.gpu.device.view(self._buffer)
        return self.known

    # What planning asks of a region's input.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flat(self) -> Any:
        return self.host().flat

    def tobytes(self) -> bytes:
        return self.host().tobytes()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.host(), dtype, copy=copy)
