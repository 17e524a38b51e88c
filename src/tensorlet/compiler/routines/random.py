"""The routines for TensorFlow's random stream, Philox 4x32-10. `ops/random/philox.py` explains it."""

from typing import Any

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Words, unlocked

_HALF = 0xFFFFFFFF
_SIGN = 0x8000000000000000


def block(key: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """A counter's block, as two pairs of words. It takes any kind of unsigned 64-bit integer, array or vector."""
    a, b, c, d = low, low >> 32, high, high >> 32  # only the low halves count
    for turn in range(10):
        first, second = (a & _HALF) * 0xD2511F53, (c & _HALF) * 0xCD9E8D57
        a, b = second >> 32 ^ b ^ key + turn * 0x9E3779B9, second
        c, d = first >> 32 ^ d ^ (key >> 32) + turn * 0xBB67AE85, first
    return a & _HALF | (b & _HALF) << 32, c & _HALF | (d & _HALF) << 32


@NativeRoutine
@unlocked
def philox_blocks(stream: Words, offsets: Words, blocks: Words) -> None:
    """`stream` is the key and the counter's halves. Each block is two words."""
    for at in range(len(offsets)):
        low = stream[1] + offsets[at]
        blocks[2 * at], blocks[2 * at + 1] = block(stream[0], low, stream[2] + (low ^ _SIGN < stream[1] ^ _SIGN))


@NativeRoutine
def swap_in_turn(partners: Words, order: Words) -> None:
    for place in range(len(partners)):
        order[place], order[partners[place]] = order[partners[place]], order[place]
