"""A composite tensor, such as an extension type's value, packed into one variant. That is an optional of its parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.checks import of_kind
from tensorlet.ops.control.list_values import Optional
from tensorlet.ops.rules import scalar, unknown


@op("CompositeTensorVariantFromComponents", shape=scalar)
def pack(xp: Arrays, components: list[Any]) -> Optional:
    return Optional(components)


@op("CompositeTensorVariantToComponents", shape=unknown, lacks="It checks the parts' dtypes, but not the type's name.")
def unpack(xp: Arrays, packed: Any, *, Tcomponents: Sequence[DType]) -> list[Any]:
    parts = list(of_kind(packed, Optional, "one packed composite tensor").values or ())
    if [getattr(part, "dtype", np.dtype(object)) for part in parts] != [dtype.storage for dtype in Tcomponents]:
        raise invalid(f"the packed value does not have components of the types {[d.name for d in Tcomponents]}")
    return parts


@gradient("CompositeTensorVariantFromComponents")
def _pack_gradient(op: Applied, g: Tensor) -> Gradients:
    types = [x.dtype for x in op.inputs]
    return ops.CompositeTensorVariantToComponents(g, metadata=op.attrs["metadata"], Tcomponents=types)


@gradient("CompositeTensorVariantToComponents", zeros=False)
def _unpack_gradient(op: Applied, *given: Tensor | None) -> Gradients:
    parts = [ops.ZerosLike(y) if g is None else g for y, g in zip(op.outputs, given)]
    return ops.CompositeTensorVariantFromComponents(parts, metadata=op.attrs["metadata"])
