"""The geometry of sliding windows, shared by convolutions and pools. Arrays here are [batch, *space, channels]."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank

T = TypeVar("T")
Ints = Sequence[int]


def input_rank(op_name: str) -> int:
    return 5 if "3D" in op_name or "Volume" in op_name else 4


def channels_first(data_format: str) -> bool:
    return data_format.startswith("NC") or data_format == "CHANNELS_FIRST"


def split_axes(values: Sequence[T], data_format: str) -> tuple[T, tuple[T, ...], T]:
    """Parts one value per axis into the batch's, the spatial axes' and the channels'."""
    if channels_first(data_format):
        return values[0], tuple(values[2:]), values[1]
    return values[0], tuple(values[1:-1]), values[-1]


def join_axes(batch: Any, space: Sequence[Any], channels: Any, data_format: str) -> TensorShape:
    return TensorShape([batch, channels, *space] if channels_first(data_format) else [batch, *space, channels])


def to_last(xp: Arrays, x: Array, data_format: str, rank: int, name: str = "input") -> Array:
    """Checks an operand's rank and puts its channels last."""
    require_rank(x, rank, name)
    return xp.moveaxis(x, 1, -1) if channels_first(data_format) else x


def from_last(xp: Arrays, x: Array, data_format: str) -> Array:
    return xp.moveaxis(x, -1, 1) if channels_first(data_format) else x


def spatial(values: Sequence[int], name: str, rank: int, data_format: str = "NHWC") -> tuple[int, ...]:
    """The spatial entries of an attr that has one entry per axis."""
    if len(values) != rank:
        raise invalid(f"{name} must have {rank} entries, got {list(values)}")
    batch, space, channels = split_axes(values, data_format)
    if batch != 1 or channels != 1 or min(space) < 1:
        raise invalid(f"{name} must be positive, and 1 for the batch and the channels, got {list(values)}")
    return space


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector laid along one axis of `rank`, to broadcast over the others."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


@dataclass(frozen=True)
class Window:
    """A window's sizes and steps along each spatial axis. Shape rules may leave a size as None."""

    sizes: tuple[Any, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    explicit: tuple[tuple[int, int], ...] | None
    """The padding before and after each axis, or None for SAME."""

    @classmethod
    def of(
        cls,
        sizes: Sequence[Any],
        strides: Sequence[int],
        padding: str,
        data_format: str = "NHWC",
        dilations: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Window:
        """From spatial `sizes` and TensorFlow's attrs."""
        rank = len(sizes) + 2
        if any(size is not None and size < 1 for size in sizes):
            raise invalid(f"a window must not be empty, got size {list(sizes)}")
        if len(explicit_paddings) != (count := 2 * rank if padding == "EXPLICIT" else 0):
            raise invalid(f"{padding} padding needs {count} explicit_paddings, got {list(explicit_paddings)}")
        pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2])) or [(0, 0)] * rank
        batch, explicit, channels = split_axes(pairs, data_format)
        if any(batch + channels) or min(explicit_paddings, default=0) < 0:
            raise invalid(f"explicit_paddings must be non-negative and spatial only, got {list(explicit_paddings)}")
        return cls(
            tuple(sizes),
            spatial(strides, "strides", rank, data_format),
            spatial(dilations or (1,) * rank, "dilations", rank, data_format),
            None if padding == "SAME" else explicit,
        )

    @classmethod
    def from_attrs(cls, sizes: Sequence[Any], attrs: Mapping[str, Any]) -> Window:
        dilations = attrs.get("dilations", attrs.get("rates", ()))
        data_format, explicit = attrs.get("data_format", "NHWC"), attrs.get("explicit_paddings", ())
        return cls.of(sizes, attrs["strides"], attrs["padding"], data_format, dilations, explicit)

    def reach(self, axis: int) -> Any:
        return (self.sizes[axis] - 1) * self.dilations[axis] + 1

    def positions(self, space: Sequence[Any]) -> list[Any]:
        """How many windows fit along each axis, or None where that is unknown."""
        counts: list[Any] = []
        for axis, (extent, stride) in enumerate(zip(space, self.strides)):
            if extent is None or (self.explicit is not None and self.sizes[axis] is None):
                counts.append(None)
            elif self.explicit is None:
                counts.append((extent + stride - 1) // stride)
            else:
                room = extent + sum(self.explicit[axis]) - self.reach(axis) + stride
                if room <= -stride:
                    raise invalid(f"a window of size {list(self.sizes)} does not fit in an input of size {list(space)}")
                counts.append(max(room // stride, 0))
        return counts

    def margins(self, space: Sequence[Any]) -> Sequence[tuple[Any, Any]]:
        """The padding before and after each axis."""
        counts = self.positions(space)
        if self.explicit is not None:
            return self.explicit
        totals = [
            self.reach(axis) - 1
            if 1 in (stride, self.reach(axis))
            else max((count - 1) * stride + self.reach(axis) - extent, 0)
            for axis, (extent, count, stride) in enumerate(zip(space, counts, self.strides))
        ]
        return [(total // 2, total - total // 2) for total in totals]

    def pad(self, xp: Arrays, x: Array, fill: Any = None) -> Array:
        return xp.pad(x, [(0, 0), *self.margins(x.shape[1:-1]), (0, 0)], fill)

    def patches(self, xp: Arrays, x: Array, fill: Any = None) -> Array:
        """[batch, *positions, *sizes, channels]."""
        return xp.windows(self.pad(xp, x, fill), self.sizes, self.strides, self.dilations)

    @property
    def tap_axes(self) -> range:
        """The axes of `patches` that run over one window."""
        return range(1 + len(self.sizes), 1 + 2 * len(self.sizes))
