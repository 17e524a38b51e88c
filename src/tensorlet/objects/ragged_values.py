"""A ragged tensor's parts as NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np


@dataclass(eq=False)
class RaggedTensorValue:
    """What a session gives, and takes, for a ragged tensor."""

    values: Any
    row_splits: Any

    def __post_init__(self) -> None:
        splits = self.row_splits
        if not (isinstance(splits, np.ndarray) and splits.ndim == 1 and splits.dtype in (np.int32, np.int64)):
            raise TypeError(f"`row_splits` must be a NumPy vector of int32 or int64, not {splits!r}.")
        if not isinstance(self.values, np.ndarray | np.generic | RaggedTensorValue):
            raise TypeError(f"`values` must be a NumPy array or a RaggedTensorValue, not {self.values!r}.")

    @property
    def flat_values(self) -> np.ndarray:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[np.ndarray, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def dtype(self) -> np.dtype:
        return self.flat_values.dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self.row_splits) - 1, None, *self.values.shape[1:])

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if self.ragged_rank > 1 else self.values.tolist()
        return [values[start:stop] for start, stop in pairwise(self.row_splits)]

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"
