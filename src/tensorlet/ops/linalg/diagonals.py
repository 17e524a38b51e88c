"""Ops that make, read and replace the diagonals and bands of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorlet.core.arrays import INT64, Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_ints
from tensorlet.ops.checks import require_scalar, scalar_int
from tensorlet.ops.rules import UNKNOWN, like_input


class Band(NamedTuple):
    """The diagonals `low` to `high` of a matrix; those above the main one are positive.

    Packed, they are the rows of a matrix, from `high` down, each padded to the length of the longest.
    """

    low: int
    high: int

    @classmethod
    def of(cls, k: Sequence[int]) -> Band:
        if len(k) not in (1, 2) or k[0] > k[-1]:
            raise invalid(f"k must be one diagonal, or a lower and an upper one, got {list(k)}")
        return cls(int(k[0]), int(k[-1]))

    @property
    def packed_rows(self) -> tuple[int, ...]:
        """A single diagonal is packed as a vector."""
        return () if self.low == self.high else (self.high - self.low + 1,)

    def length(self, rows: Any, columns: Any) -> Any:
        if not all(k == 0 or -rows < k < columns for k in self):
            raise invalid(f"diagonals {self.low} to {self.high} are out of bounds for a {rows} by {columns} matrix")
        return min(rows + min(self.high, 0), columns - max(self.low, 0))

    def matrix(self, length: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
        """The size of a matrix whose longest diagonal in the band has `length`. An extent of -1 is worked out."""
        least = length - min(self.high, 0), length + max(self.low, 0)
        if rows == -1 and columns == -1:
            return max(least), max(least)
        rows, columns = least[0] if rows == -1 else rows, least[1] if columns == -1 else columns
        if rows < least[0] or columns < least[1] or (rows != least[0] and columns != least[1]):
            raise invalid(f"diagonals {self.low} to {self.high} of length {length} do not fit {rows} by {columns}")
        return rows, columns

    def margins(self, xp: Arrays, k: Array, rows: Any, columns: Any, align: str) -> tuple[Array, Array]:
        """For the diagonals `k`, how much padding comes before them when packed, and their lengths."""
        lengths = xp.minimum(xp.minimum(k, 0) + xp.scalar(rows, INT64), xp.scalar(columns, INT64) - xp.maximum(k, 0))
        above, below = (side == "RIGHT" for side in align.split("_"))
        right = ((k > 0) & above) | ((k < 0) & below)
        return xp.where(right, xp.scalar(self.length(rows, columns), INT64) - lengths, 0), lengths


def _band(xp: Arrays, k: Array) -> Band:
    if k is not None and k.ndim > 1:
        raise invalid(f"k must be a scalar or a vector, got shape {list(k.shape)}")
    return Band.of([0] if k is None else xp.ints(k))


def _constant_band(c: ShapeContext) -> Band | None:
    k = constant_ints(c, 1) if len(c.shapes) > 1 else [0]
    return None if k is None else Band.of(k)


def _matrix_size(x: Array) -> tuple[Any, Any]:
    if x.ndim < 2:
        raise invalid(f"input must be at least 2-dim, received shape {list(x.shape)}")
    return x.shape[-2:]


def _fill_value(xp: Arrays, value: Array, dtype: Any) -> Array:
    if value is None:
        return xp.zeros((), dtype)
    require_scalar(value, "padding_value")
    return value


def _set_band(xp: Arrays, x: Array, packed: Array, band: Band, align: str) -> Array:
    rows, columns = _matrix_size(x)
    batch, length = x.shape[:-2], band.length(rows, columns)
    if packed.shape != (*batch, *band.packed_rows, length):
        wanted = [*batch, *band.packed_rows, length]
        raise invalid(f"the diagonals of shape {list(x.shape)} must have shape {wanted}, got {list(packed.shape)}")
    if x.size == 0:
        return x
    row, column = xp.iota(rows)[:, None], xp.iota(columns)
    k = column - row
    if band.low == band.high:
        top = max(-band.low, 0)
        values = xp.pad(packed, [*[(0, 0)] * len(batch), (top, rows - top - length)])[..., None]
    else:
        before, _ = band.margins(xp, k, rows, columns, align)
        places = (band.high - k) * xp.scalar(length, INT64) + before + xp.minimum(row, column)
        values = xp.gather(xp.reshape(packed, (*batch, band.packed_rows[0] * length)), places, -1)
    return xp.where((k >= band.low) & (k <= band.high), values, x)


@op("MatrixSetDiag", "BatchMatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", shape=like_input)
def matrix_set_diag(xp: Arrays, x: Array, diagonal: Array, k: Array = None, *, align: str = "LEFT_LEFT") -> Array:
    return _set_band(xp, x, diagonal, _band(xp, k), align)


def _matrix_diag_shape(c: ShapeContext) -> TensorShape:
    shape, band = c.shapes[0], _constant_band(c)
    if not shape.rank or band is None:
        return UNKNOWN
    batch = shape[: -1 - len(band.packed_rows)]
    rows, columns = (constant_ints(c, index) if len(c.shapes) > 1 else [-1] for index in (2, 3))
    if shape[-1] is None or not rows or not columns:
        return batch + unknown_shape(2)
    return batch + band.matrix(shape[-1], rows[0], columns[0])


@op("MatrixDiag", "BatchMatrixDiag", "MatrixDiagV2", "MatrixDiagV3", shape=_matrix_diag_shape)
def matrix_diag(
    xp: Arrays, diagonal: Array, k: Array = None, num_rows: Array = None, num_cols: Array = None, value: Array = None,
    *, align: str = "LEFT_LEFT",
) -> Array:  # fmt: skip
    band = _band(xp, k)
    if diagonal.ndim <= len(band.packed_rows):
        raise invalid(f"shape {list(diagonal.shape)} cannot hold the diagonals {band.low} to {band.high}")
    size = band.matrix(diagonal.shape[-1], *(-1 if n is None else xp.one_int(n) for n in (num_rows, num_cols)))
    shape = (*diagonal.shape[: -1 - len(band.packed_rows)], *size)
    blank = xp.broadcast(_fill_value(xp, value, diagonal.dtype), shape)
    return blank if diagonal.shape[-1] == 0 else _set_band(xp, blank, diagonal, band, align)


def _matrix_diag_part_shape(c: ShapeContext) -> TensorShape:
    shape, band = c.shapes[0], _constant_band(c)
    if shape.rank is None or band is None:
        return UNKNOWN
    size = shape.with_rank_at_least(2)[-2:]
    return TensorShape([*shape[:-2], *band.packed_rows, band.length(*size) if size.is_fully_defined() else None])


@op("MatrixDiagPart", "BatchMatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", shape=_matrix_diag_part_shape)
def matrix_diag_part(xp: Arrays, x: Array, k: Array = None, value: Array = None, *, align: str = "LEFT_LEFT") -> Array:
    band, fill, (rows, columns) = _band(xp, k), _fill_value(xp, value, x.dtype), _matrix_size(x)
    flat, length = xp.reshape(x, (*x.shape[:-2], rows * columns)), band.length(rows, columns)
    if band.low == band.high:
        return xp.narrow(flat, -1, band.low if band.low >= 0 else -band.low * columns, length, columns + 1)
    diagonals = band.high - xp.iota(band.packed_rows[0])[:, None]
    before, lengths = band.margins(xp, diagonals, rows, columns, align)
    steps = xp.iota(length) - before
    places = (steps - xp.minimum(diagonals, 0)) * xp.scalar(columns, INT64) + steps + xp.maximum(diagonals, 0)
    return xp.where((steps >= 0) & (steps < lengths), xp.gather(flat, places, -1), fill)


@op("Diag", shape=lambda c: c.shapes[0] + c.shapes[0])
def diag(xp: Arrays, x: Array) -> Array:
    if x.ndim == 0:
        raise invalid("Input must be at least rank 1, got 0")
    return xp.reshape(matrix_diag(xp, xp.reshape(x, (x.size,))), (*x.shape, *x.shape))


def _diag_part_shape(c: ShapeContext) -> TensorShape:
    shape = c.shapes[0]
    return UNKNOWN if shape.rank is None else shape[: shape.rank // 2].merge_with(shape[shape.rank // 2 :])


@op("DiagPart", shape=_diag_part_shape)
def diag_part(xp: Arrays, x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    if x.shape != (*half, *half):
        raise invalid(f"the two halves of shape {list(x.shape)} must be equal")
    return xp.reshape(matrix_diag_part(xp, xp.reshape(x, [math.prod(half)] * 2)), half)


@op("MatrixBandPart", "BatchMatrixBandPart", shape=like_input)
def matrix_band_part(xp: Arrays, x: Array, num_lower: Array, num_upper: Array) -> Array:
    lower, upper = scalar_int(xp, num_lower, "num_lower"), scalar_int(xp, num_upper, "num_upper")
    rows, columns = _matrix_size(x)
    if lower > rows or upper > columns:
        raise invalid(f"num_lower {lower} and num_upper {upper} must not exceed the matrix's size, {rows} by {columns}")
    k = xp.iota(columns) - xp.iota(rows)[:, None]
    low, high = xp.scalar(-rows if lower < 0 else -lower, INT64), xp.scalar(columns if upper < 0 else upper, INT64)
    return xp.where((k >= low) & (k <= high), x, xp.zeros((), x.dtype))


gradient("Diag")(lambda op, g: ops.DiagPart(g))
gradient("DiagPart")(lambda op, g: ops.Diag(g))
gradient("MatrixBandPart")(lambda op, g: ops.MatrixBandPart(g, *op.inputs[1:]))


def _on_band(op: Applied, name: str, k: Sequence[Tensor], *operands: Any, fill: Sequence[int] = ()) -> Tensor:
    """Calls the third version of an op, for the band and the alignment of `op`, which may be of any version."""
    align = op.attrs.get("align", "LEFT_LEFT")
    return getattr(ops, name + "V3")(*operands, k[0] if k else 0, *fill, align=align)


@gradient("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def _matrix_diag_gradient(op: Applied, g: Tensor) -> Gradients:
    return _on_band(op, "MatrixDiagPart", op.inputs[1:], g, fill=[0])


@gradient("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _matrix_diag_part_gradient(op: Applied, g: Tensor) -> Gradients:
    return _on_band(op, "MatrixSetDiag", op.inputs[1:], ops.ZerosLike(op.inputs[0]), g)


@gradient("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _matrix_set_diag_gradient(op: Applied, g: Tensor) -> Gradients:
    _, diagonal, *k = op.inputs
    return _on_band(op, "MatrixSetDiag", k, g, ops.ZerosLike(diagonal)), _on_band(op, "MatrixDiagPart", k, g, fill=[0])
