"""What the variant of a CSR matrix holds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from tensorlet.core.arrays import Summable, invalid


@dataclass(frozen=True, eq=False)
class SparseMatrix(Summable):
    """A matrix, or a batch of them, as coordinates in the order of their rows. Row pointers are made when asked for."""

    indices: np.ndarray
    values: np.ndarray
    extents: tuple[int, ...]

    @property
    def rows(self) -> np.ndarray:
        """Of each value, counted through the whole batch."""
        return self.indices[:, :-2].sum(1) * self.extents[-2] + self.indices[:, -2]

    def row_starts(self) -> np.ndarray:
        return self.rows.searchsorted(np.arange(math.prod(self.extents[:-1]) + 1))

    def zeroed(self) -> SparseMatrix:
        return replace(self, values=np.zeros_like(self.values))

    def conj(self) -> SparseMatrix:
        return replace(self, values=self.values.conj())

    def transposed(self, conjugate: bool) -> SparseMatrix:
        order = [*range(len(self.extents) - 2), -1, -2]
        indices, values = self.indices[:, order], self.values.conj() if conjugate else self.values
        places = np.lexsort(indices.T[::-1])
        return SparseMatrix(indices[places], values[places], tuple(self.extents[axis] for axis in order))

    def __add__(self, other: SparseMatrix) -> SparseMatrix:
        if not isinstance(other, SparseMatrix) or other.extents != self.extents:
            raise invalid(f"a sparse matrix of shape {list(self.extents)} can only be added to another")
        return summed(np.vstack([self.indices, other.indices]), np.hstack([self.values, other.values]), self.extents)


def summed(indices: np.ndarray, terms: np.ndarray, extents: tuple[int, ...]) -> SparseMatrix:
    """From coordinates in any order, which may repeat."""
    order = np.lexsort(indices.T[::-1])
    indices = indices[order]
    starts = np.flatnonzero(np.diff(indices, axis=0, prepend=-1).any(1))
    return SparseMatrix(indices[starts], np.add.reduceat(terms[order], starts), extents)
