"""The layouts that convolutions and pooling share. One spatial axis is done as two, with a height of 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.operands import TensorLike, integers, known_rank


class Axes:
    """Where the channels and the spatial axes of an input are, and an op's attrs in that order."""

    def __init__(self, spatial: int, data_format: str | None) -> None:
        if not 1 <= spatial <= 3:
            raise ValueError(f"The input must have 1 to 3 spatial axes besides the batch and channels, not {spatial}.")
        axes = "DHW"[-spatial:]
        allowed = {f"N{axes}C", f"NC{axes}"} | ({"NHWC", "NCHW"} if spatial == 1 else set())
        if data_format is not None and data_format not in allowed:
            raise ValueError(f"`data_format` must be one of {sorted(allowed)}, not {data_format!r}.")
        self.spatial, self.channels_first = spatial, (data_format or "").startswith("NC")
        self.height = 2 if self.channels_first else 1
        axes = "DHW" if spatial == 3 else "HW"
        self.format = f"NC{axes}" if self.channels_first else f"N{axes}C"

    def sizes(self, value: TensorLike, what: str) -> list[int]:
        """A size for each axis of the op's input, from one for all spatial axes, or for each, or for every axis."""
        sizes = [1] if value is None else list(value) if isinstance(value, list | tuple) else integers(value, what)
        if len(sizes) in (1, self.spatial):
            sizes *= self.spatial // len(sizes)
            sizes = [1, 1, *sizes] if self.channels_first else [1, *sizes, 1]
        elif len(sizes) != self.spatial + 2:
            raise ValueError(f"`{what}` must have 1, {self.spatial} or {self.spatial + 2} elements, not {len(sizes)}.")
        return self._widened(sizes, 1)

    def _widened(self, items: list[Any], height: Any) -> list[Any]:
        return [*items[: self.height], height, *items[self.height :]] if self.spatial == 1 else items

    def attrs(self, padding: Any, **sizes: Any) -> dict[str, Any]:
        attrs = {key: self.sizes(value, key) for key, value in sizes.items()}
        if not isinstance(padding, list | tuple):
            return {**attrs, "data_format": self.format, "padding": padding}
        if len(padding) != self.spatial + 2 or any(np.shape(pair) != (2,) for pair in padding):
            raise ValueError(f"A list for `padding` must have {self.spatial + 2} pairs, not {padding}.")
        flat = [size for pair in self._widened(list(padding), (0, 0)) for size in pair]
        return {**attrs, "data_format": self.format, "padding": "EXPLICIT", "explicit_paddings": flat}

    def raised(self, x: TensorLike, axis: int | None = None) -> Tensor:
        return ops.ExpandDims(x, self.height if axis is None else axis) if self.spatial == 1 else x

    def apply(self, op: str, inputs: list[Any], attrs: dict[str, Any], name: str | None) -> Tensor:
        if self.spatial > 1:
            return getattr(ops, op)(*inputs, name=name, **attrs)
        return ops.Squeeze(getattr(ops, op)(*inputs, **attrs), squeeze_dims=[self.height], name=name)


def spatial_rank(x: TensorLike) -> int:
    return known_rank(as_tensor(x), "nn's convolution or pooling") - 2


def channels_last(data_format: str) -> Axes:
    if data_format != "NHWC":
        raise ValueError(f"`data_format` must be NHWC, not {data_format!r}.")
    return Axes(2, data_format)
