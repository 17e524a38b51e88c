"""Looking up the rows of a table, which may be in shards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import is_ragged, map_values
from tensorlet.tf_functions.array.selection import gather
from tensorlet.tf_functions.math.numbers import cast, clip_by_norm
from tensorlet.tf_functions.operands import TensorLike, joined, rank_of, sizes_of


class Dealt(list[Any]):
    """Shards to which a table's rows were dealt out in turn: version 1's strategy "mod"."""


def embedding_lookup(params: TensorLike, ids: TensorLike, max_norm: Any = None, name: str | None = None) -> Tensor:
    """The rows of `params` at `ids`, each clipped to an L2 norm of `max_norm`. A list is a table cut into shards."""
    shards = params if isinstance(params, Sequence) else [params]
    if params is None or not shards:
        raise ValueError("`params` must be a tensor, or a list of one or more.")
    if is_ragged(ids):
        return map_values(ids, lambda flat: embedding_lookup(params, flat, max_norm, name))
    ids = as_tensor(ids)
    rows = gather(shards[0], ids, name=name) if len(shards) == 1 else _from_shards(shards, ids)
    return rows if max_norm is None else clip_by_norm(rows, max_norm, ops.Range(rank_of(ids), rank_of(rows), 1), name)


def with_strategy(function: Callable[..., Tensor], *tables: str) -> Callable[..., Tensor]:
    """Adds version 1's `partition_strategy` to a function, whose arguments `tables` may be shards."""

    @wraps(function)
    def call(partition_strategy: str, **arguments: Any) -> Tensor:
        if partition_strategy not in ("mod", "div"):
            raise ValueError(f"`partition_strategy` must be 'mod' or 'div', not {partition_strategy!r}.")
        for key in tables if partition_strategy == "mod" else ():
            arguments[key] = Dealt(arguments[key]) if isinstance(arguments[key], Sequence) else arguments[key]
        return function(**arguments)

    return call


def _from_shards(shards: Sequence[Any], ids: Tensor) -> Tensor:
    flat, count = ops.Reshape(ids, [-1]), len(shards)
    if isinstance(shards, Dealt):
        homes, places = flat % count, flat // count
    else:  # the first shards have the rows that are left over, one each
        total = cast(sum(shard.shape[0] or ops.Shape(shard)[0] for shard in shards), flat.dtype)
        size, longer = total // count, total % count
        homes = ops.Maximum(flat // (size + 1), (flat - longer) // ops.Maximum(size, 1))
        places = flat - homes * size - ops.Minimum(homes, longer)
    homes = cast(homes, "int32")
    places, order = (
        ops.DynamicPartition(x, homes, num_partitions=count) for x in (places, ops.Range(0, ops.Size(flat), 1))
    )
    rows = ops.DynamicStitch(order, [*map(gather, shards, places)])
    return ops.Reshape(rows, joined(sizes_of(ids), sizes_of(rows)[1:]))
