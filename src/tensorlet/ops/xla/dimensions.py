"""How XLA's ops describe axes, windows and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages
from tensorlet.ops.checks import require_shape


def parsed(name: str, dimension_numbers: str) -> Any:
    """The attr `dimension_numbers` as the message `name`."""
    try:
        return getattr(messages, name).FromString(as_bytes(dimension_numbers))
    except messages.DecodeError:
        raise invalid(f"its attr dimension_numbers is not a serialized {name}") from None


def others(axes: Sequence[int], rank: int, name: str) -> list[int]:
    """The rest of the axes, in order."""
    rest = [axis for axis in range(rank) if axis not in axes]
    if len(rest) + len(axes) != rank:
        raise invalid(f"{name} {list(axes)} must be distinct axes of a tensor of rank {rank}")
    return rest


def placed(xp: Arrays, x: Array, destinations: Sequence[int]) -> Array:
    """Moves each axis to its destination."""
    if others(destinations, x.ndim, "the result's dimensions"):
        raise invalid(f"the dimensions {list(destinations)} do not describe a result of rank {x.ndim}")
    return xp.transpose(x, sorted(range(x.ndim), key=destinations.__getitem__))


def per_axis(xp: Arrays, values: Array, rank: int, name: str) -> list[Any]:
    require_shape(values, [rank], name)
    return xp.ints(values)


def edges_of(xp: Arrays, padding: Array, rank: int) -> list[tuple[Any, Any]]:
    require_shape(padding, [rank, 2], "padding")
    flat = xp.ints(padding)
    return list(zip(flat[::2], flat[1::2]))


def spaced(xp: Arrays, x: Array, steps: Sequence[Any], edges: Sequence[tuple[Any, Any]], fill: Any = None) -> Array:
    """Sets the elements `steps` apart, and then pads each axis. Negative padding cuts."""
    if any(step < 1 for step in steps):
        raise invalid(f"dilations must be positive, and interior padding must not be negative, got steps {steps}")
    for axis, step in enumerate(steps):
        if step > 1 and (extent := x.shape[axis]) > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            gaps = [(0, step - 1 if other == axis + 1 else 0) for other in range(x.ndim + 1)]
            x = xp.pad(xp.reshape(x, (*before, extent, 1, *after)), gaps, fill)
            x = xp.narrow(xp.reshape(x, (*before, extent * step, *after)), axis, 0, (extent - 1) * step + 1)
    sizes = [low + extent + high for extent, (low, high) in zip(x.shape, edges)]
    x = xp.pad(x, [(max(low, 0), max(high, 0)) for low, high in edges], fill)
    return x if sizes == list(x.shape) else xp.slice(x, [max(-low, 0) for low, _ in edges], sizes)
