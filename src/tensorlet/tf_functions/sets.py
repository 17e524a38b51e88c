"""`tf.sets`. The last axis of a dense or sparse tensor holds the members of a set."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions.operands import TensorLike
from tensorlet.tf_functions.sparse import is_sparse, parts_of, sparse_of

_SWAPPED = {"a-b": "b-a", "b-a": "a-b"}


def _apply(operation: str, a: TensorLike, b: TensorLike, validate: bool) -> SparseTensor:
    a, b = (sparse_of(x) if is_sparse(x) else as_tensor(x) for x in (a, b))
    if a.dtype is not b.dtype or not (a.dtype.is_integer or a.dtype is dtypes.string):
        raise TypeError(f"Sets must have one integer or string dtype, not {a.dtype.name} and {b.dtype.name}.")
    if isinstance(a, SparseTensor) and not isinstance(b, SparseTensor):
        a, b, operation = b, a, _SWAPPED.get(operation, operation)
    op = "To".join("Sparse" if isinstance(x, SparseTensor) else "Dense" for x in (a, b)) + "SetOperation"
    inputs = [part for x in (a, b) for part in (parts_of(x) if isinstance(x, SparseTensor) else [x])]
    return SparseTensor(*getattr(ops, op)(*inputs, set_operation=operation, validate_indices=validate))


def intersection(a: TensorLike, b: TensorLike, validate_indices: bool = True) -> SparseTensor:
    """The members of both sets, sorted."""
    return _apply("intersection", a, b, validate_indices)


def union(a: TensorLike, b: TensorLike, validate_indices: bool = True) -> SparseTensor:
    """The members of either set, sorted."""
    return _apply("union", a, b, validate_indices)


def difference(a: TensorLike, b: TensorLike, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The members of `a` that `b` lacks, or with `aminusb=False` the reverse, sorted."""
    return _apply("a-b" if aminusb else "b-a", a, b, validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """How many distinct members each set of a sparse tensor has."""
    return ops.SetSize(*parts_of(a), validate_indices=validate_indices)
