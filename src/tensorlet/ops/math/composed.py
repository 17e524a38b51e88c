"""Chains of ops that TensorFlow's optimiser replaces by one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, kernels
from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op, op
from tensorlet.core.signatures import signature
from tensorlet.ops.rules import like_input

_UNARY = frozenset({
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Elu", "Exp", "Expm1", "Floor",
    "Inv", "Log", "Log1p", "Neg", "Reciprocal", "Relu", "Relu6", "Rint", "Round", "Rsqrt", "Selu", "Sigmoid", "Sin",
    "Sinh", "Sqrt", "Square", "Tan", "Tanh",
})  # fmt: skip


def _apply(name: str, first: Any, x: Array, dtype: DType, **attrs: Any) -> Array:
    facts = signature(name)
    assert facts is not None
    return kernels.bind(name, facts.complete_attrs(attrs, [dtype]))(first, [x])[0]


@op("_UnaryOpsComposition", shape=like_input)
def unary_chain(xp: Arrays, x: Array, *, T: DType, op_names: Sequence[str]) -> Array:
    for name in op_names:
        if name not in _UNARY:
            raise invalid(f"{name!r} is not an op that can be composed")
        x = _apply(name, xp, x, T)
    return x


@host_op("_TensorToHashBucketFast", shape=like_input)
def hash_of_digits(context: Context, x: np.ndarray, *, T: DType, num_buckets: int) -> np.ndarray:
    digits = _apply("AsString", context, x, T)
    return _apply("StringToHashBucketFast", context, digits, dtypes.string, num_buckets=num_buckets)
