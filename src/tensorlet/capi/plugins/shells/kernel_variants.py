"""Sums and zeros of lists and optionals, with a plugin's callback for the tensors in them.

Unlike those for variables, these callbacks are only lent their tensors.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.plugins.calls import KernelCall
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.ops.control.list_values import Optional, TensorList


def _combine(call: KernelCall, function: Pointer, *operands: Any) -> Any:
    """Applies `function(context, *tensors, result)` throughout one value, or two of the same structure."""
    present = [operand for operand in operands if operand is not None]
    if len(present) < len(operands):  # an unset item of a list counts as zeros
        return present[0] if present else None
    first, inner = operands[0], partial(_combine, call, function)
    if len({(type(operand), operand.shape) for operand in operands}) > 1:
        raise invalid("The variants differ in their kind, or in the shapes that they hold")
    if isinstance(first, TensorList):
        if any(other.length != first.length or other.element_dtype is not first.element_dtype for other in operands):
            raise invalid("The lists differ in length or type")
        items = {n: inner(*(other.item(NUMPY, n) for other in operands)) for n in range(first.length)}
        return first.with_rows(None).with_items({n: item for n, item in items.items() if item is not None})
    if isinstance(first, Optional):
        if len({None if other.values is None else len(other.values) for other in operands}) > 1:
            raise invalid("The optionals differ in how many values they hold")
        return first if first.values is None else Optional([*map(inner, *(other.values for other in operands))])
    dtype = as_dtype(first.dtype)
    given, result = [call.hold(operand, dtype) for operand in operands], call.allocate(dtype, first.shape)
    function(call.pointer, *(held.tensor for held in given), result.tensor)
    return call.fetch(result)


def _variants(call: KernelCall, function: Pointer) -> list[Any]:
    call.output_port(0)
    if not function or not call.inputs or not all(isinstance(value, TensorList | Optional) for value in call.inputs):
        raise invalid("Expected a callback, and inputs that are lists or optionals")
    return list(call.inputs)


@shell
def TF_AddNVariant(call: KernelCall, add: Pointer) -> None:
    call.outputs[0] = reduce(partial(_combine, call, add), _variants(call, add))


@shell
def TF_ZerosLikeVariant(call: KernelCall, zeros_like: Pointer) -> None:
    call.outputs[0] = _combine(call, zeros_like, _variants(call, zeros_like)[0])
