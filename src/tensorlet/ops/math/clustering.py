"""The op with which an exported k-means model assigns points to its clusters."""

from __future__ import annotations

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.registry import op
from tensorlet.ops.checks import scalar_count
from tensorlet.ops.rules import fixed


@op("NearestNeighbors", shape=fixed([None, None]))
def nearest_centers(xp: Arrays, points: Array, centers: Array, k: Array) -> tuple[Array, Array]:
    """The numbers of each point's nearest centers, and their squared distances."""
    if points.ndim != 2 or centers.ndim != 2 or points.shape[1] != centers.shape[1]:
        raise invalid(f"points {list(points.shape)} and centers {list(centers.shape)} must be matrices of one width")
    count, (rows, _), (choices, _) = scalar_count(xp, k, "k"), points.shape, centers.shape
    products = xp.dot(points, xp.transpose(centers, [1, 0]))
    squares = xp.reduce("sum", points * points, [1])[:, None] + xp.reduce("sum", centers * centers, [1]) - 2 * products
    nearest = xp.narrow(xp.argsort(squares), 1, 0, min(count, choices))
    places = xp.iota(rows)[:, None] * xp.scalar(choices, nearest.dtype) + nearest
    return nearest, xp.gather(xp.reshape(squares, (squares.size,)), places)
