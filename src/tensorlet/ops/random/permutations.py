"""Permutations of a range that are never held in memory: each index is enciphered with the Simon block cipher."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.rules import broadcast_partial

_SEQUENCE = 0x7369F885192C0EF5
"""The bits that Simon mixes into its round keys."""
_LEAST_WIDTH = 8


def _turned(word: np.ndarray, left: int, width: int) -> np.ndarray:
    return ((word << left) | (word >> (width - left))) & ((1 << width) - 1)


def _round_keys(seeds: np.ndarray, width: int, rounds: int) -> np.ndarray:
    mask = (1 << width) - 1
    keys = list(seeds.T & mask)
    for i in range(rounds - 3):
        mixed = _turned(keys[-1], width - 3, width) ^ _turned(keys[-1], width - 4, width)
        keys.append(keys[-3] ^ mixed ^ (mask - 3 + ((_SEQUENCE & mask) >> i & 1)))
    return np.array(keys)


def _enciphered(blocks: np.ndarray, keys: np.ndarray, width: int) -> np.ndarray:
    x, y = blocks & ((1 << width) - 1), (blocks >> width) & ((1 << width) - 1)
    for key in keys:
        x, y = y ^ (_turned(x, 1, width) & _turned(x, 8, width)) ^ _turned(x, 2, width) ^ key, x
    return y << width | x


def _walk(index: np.ndarray, keys: np.ndarray, last: int, width: int) -> np.ndarray:
    """Enciphers each index again and again until it is back in its range."""
    if last < 1 << 10:  # that takes thousands of steps, so a table of all blocks doubles them instead
        ahead = _enciphered(np.arange(1 << 2 * width, dtype=np.uint64), keys, width).astype(np.intp)
        while (ahead[index] > last).any():
            ahead = np.where(ahead > last, ahead[ahead], ahead)
        return ahead[index]
    result, waiting = index.copy(), np.arange(len(index))
    while waiting.size:
        result[waiting] = _enciphered(result[waiting], keys, width)
        waiting = waiting[result[waiting] > last]
    return result


def _shape(c: ShapeContext) -> TensorShape:
    return broadcast_partial(c.shapes[0], c.shapes[1][:-1], c.shapes[2])


@host_op("RandomIndexShuffle", shape=_shape)
def random_index_shuffle(
    context: Context, index: np.ndarray, seed: np.ndarray, max_index: np.ndarray, *, rounds: int
) -> np.ndarray:
    shapes = {index.shape, seed.shape[:-1], max_index.shape} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes) or seed.shape[-1:] != (3,):
        given = f"{list(index.shape)}, {list(seed.shape)} and {list(max_index.shape)}"
        raise invalid(f"expected an index, three words of seed and a max_index, or as many of each, got {given}")
    if rounds < 4 or rounds % 2:
        raise invalid(f"rounds must be even and at least 4, got {rounds}")
    if (index < 0).any() or (index > max_index).any():
        raise invalid(f"each index must be from 0 to its max_index, got {index} and {max_index}")
    shape = shapes.pop() if shapes else ()
    indices, last = (np.broadcast_to(x, shape).ravel().astype(np.uint64) for x in (index, max_index))
    seeds = np.broadcast_to(seed, (len(last), 3)).astype(np.uint32).astype(np.uint64)
    result = np.zeros_like(indices)
    for limit in np.unique(last[last > 0]).tolist():
        width = max((math.ceil(math.log2(limit)) + 1) // 2, _LEAST_WIDTH)
        for words in np.unique(seeds[last == limit], axis=0):
            chosen = (last == limit) & (seeds == words).all(1)
            result[chosen] = _walk(indices[chosen], _round_keys(words[None], width, rounds), limit, width)
    return result.astype(index.dtype).reshape(shape)


not_differentiable("RandomIndexShuffle")
