"""`tf.experimental.numpy`: functions that promote dtypes as NumPy does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, first_tensor
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import DTypeLike, TensorLike


def _promoted(*values: TensorLike) -> list[Tensor]:
    """Python's scalars have no width of their own, and its lists have NumPy's 64 bits."""
    typed = [
        x if type(x) in (bool, int, float, complex) else as_tensor(np.asarray(x) if first_tensor([x]) is None else x)
        for x in values
    ]
    dtype = as_dtype(np.result_type(*(x.dtype.storage if isinstance(x, Tensor) else x for x in typed)))
    return [cast(x if isinstance(x, Tensor) else np.asarray(x, dtype.storage), dtype) for x in typed]


def select(condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0) -> Tensor:
    """Takes each element from the first choice whose condition holds there, or else from `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"Expected one or more conditions and as many choices, not {len(condlist)} and {len(choicelist)}."
        )
    *choices, result = _promoted(*choicelist, default)
    for condition, choice in reversed([*zip(condlist, choices)]):
        result = ops.SelectV2(cast(condition, dtypes.bool), choice, result)
    return result


def finfo(dtype: DTypeLike) -> Any:
    """The limits and precision of a float type."""
    return dtypes.finfo(dtype.storage if isinstance(dtype, DType) else dtype)
