"""The one reverse pass. The tape and graph gradients both hand it a list of steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

import tensorlet.ops  # noqa: F401  (registers the gradients)
from tensorlet.core import dtypes, gradients, resources
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.ops.control.list_gradients import ItemGradients

_OPAQUE = (dtypes.resource, dtypes.variant)
ZERO_LIMIT = 1024
"""A seed of more elements than this is made by an op, not held as a constant."""
integers: ContextVar[frozenset[DType]] = ContextVar("integers", default=frozenset())
"""The integer types that have gradients too, as they do in TensorFlow's C API."""


@dataclass(slots=True)
class TapeStep:
    """One use of an op. Tensors are told apart by identity. `gradient`, if given, replaces the registered one."""

    op: str
    inputs: Sequence[Tensor]
    attrs: Mapping[str, Any]
    outputs: Sequence[Tensor]
    gradient: Gradient | None = None


def differentiable(dtype: DType) -> bool:
    return dtype.is_floating or dtype.is_complex or dtype in _OPAQUE or dtype in integers.get()


def filled_like(tensor: Tensor, number: int) -> Tensor:
    """Zeros or ones in the form that the gradient of `tensor` has."""
    if tensor.dtype is dtypes.resource:
        tensor = ops.ReadVariableOp(tensor, dtype=_held_dtype(tensor))
    count = tensor.shape.num_elements()
    if count is not None and count <= ZERO_LIMIT and tensor.dtype.is_numeric and type(tensor) is Tensor:
        return Tensor(np.full(tensor._value.shape, number, tensor.dtype.storage), tensor.dtype)
    return ops.OnesLike(tensor) if number else ops.ZerosLike(tensor)


def _held_dtype(handle: Any) -> DType:
    if (owner := resources.owners.get(id(handle))) is not None:
        return owner.dtype
    return handle._value.dtype if type(handle) is Tensor else handle._held_dtype


def total(parts: Sequence[Any]) -> Any:
    """The sum of some gradients of one tensor: None for none, and `IndexedSlices` if all of them are."""
    if len(parts) < 2:
        return parts[0] if parts else None
    if items := [part for part in parts if isinstance(part, ItemGradients)]:
        merged = ItemGradients(items[0].source, [item for part in items for item in part.items])
        rest = total([part for part in parts if not isinstance(part, ItemGradients)])
        return merged if rest is None else merged.added_to(rest)
    if all(isinstance(part, IndexedSlices) for part in parts):
        indices = [part.indices for part in parts]
        if any(index.dtype is not indices[0].dtype for index in indices):
            indices = [ops.Cast(index, DstT=dtypes.int64) for index in indices]
        values = ops.ConcatV2([part.values for part in parts], 0)
        return IndexedSlices(values, ops.ConcatV2(indices, 0), parts[0].dense_shape)
    return ops.AddN([part._as_tensor() for part in parts])


def backpropagate(
    steps: Sequence[TapeStep],
    targets: Sequence[Tensor],
    seeds: Sequence[Any],
    sources: Sequence[Tensor],
    around: Callable[[TapeStep], Any] | None = None,
    lazy: bool = False,
) -> list[Any]:
    """The gradient of the sum of `targets`, weighted by `seeds` (None for ones), for each source; None if unconnected.

    `steps` are in an order in which they could run. `around` gives a context manager to enter for each step's rule.
    With `lazy`, the gradient of a list may be an `ItemGradients`.
    """
    reached = {id(source) for source in sources if differentiable(source.dtype)}
    relevant = []
    for step in steps:
        if not reached.isdisjoint(map(id, step.inputs)):
            relevant.append(step)
            reached.update(id(output) for output in step.outputs if differentiable(output.dtype))
    pending: dict[int, list[Any]] = defaultdict(list)
    for target, seed in zip(targets, seeds, strict=True):
        if id(target) in reached:
            pending[id(target)].append(filled_like(target, 1) if seed is None else seed)
    wanted = set(map(id, sources))
    for step in reversed(relevant):
        if pending.keys().isdisjoint(map(id, step.outputs)):
            continue
        given = [total(pending.pop(id(output), ())) for output in step.outputs]
        pending.update({id(y): [g] for y, g in zip(step.outputs, given) if id(y) in wanted and g is not None})
        needs = [id(tensor) in reached for tensor in step.inputs]
        if around is None:
            results = _apply(step, given, needs)
        else:
            with around(step):
                results = _apply(step, given, needs)
        for tensor, need, result in zip(step.inputs, needs, results):
            if need and result is not None:
                pending[id(tensor)].append(result)
    sums = {key: total(pending.get(key, ())) for key in dict.fromkeys(map(id, sources))}
    sums = {key: g._as_tensor() if isinstance(g, ItemGradients) and not lazy else g for key, g in sums.items()}
    return [sums[id(source)] for source in sources]


def _apply(step: TapeStep, given: list[Any], needs: list[bool]) -> Sequence[Any]:
    found = step.gradient or gradients.find(step.op)
    if found is None:
        raise LookupError(f"gradient registry has no entry for: {step.op}")
    if found.rule is None:
        return ()
    lazy = ItemGradients if found.sparse else ItemGradients | IndexedSlices
    given = [g._as_tensor() if isinstance(g, lazy) else g for g in given]
    if found.zeros:
        given = [
            filled_like(y, 0) if g is None and differentiable(y.dtype) and y.dtype not in _OPAQUE else g
            for y, g in zip(step.outputs, given)
        ]
    facts = signature(step.op)
    attrs = facts.complete_attrs(step.attrs, [tensor.dtype for tensor in step.inputs]) if facts else step.attrs
    results = found.rule(Applied(step.op, step.inputs, attrs, step.outputs, needs), *given)
    return results if isinstance(results, list | tuple) else (results,)
