"""The routine for TensorFlow's random stream, Philox 4x32-10. `ops/random/philox.py` explains it."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Words, unlocked

_HALF = 0xFFFFFFFF
_SIGN = 0x8000000000000000


def _round(a: int, b: int, c: int, d: int, key: int, turn: int) -> tuple[int, int, int, int]:
    """Only the low halves of the four numbers count."""
    first, second = (a & _HALF) * 0xD2511F53, (c & _HALF) * 0xCD9E8D57
    a, b = second >> 32 ^ b ^ key + turn * 0x9E3779B9, second
    c, d = first >> 32 ^ d ^ (key >> 32) + turn * 0xBB67AE85, first
    return a, b, c, d


@NativeRoutine
@unlocked
def philox_blocks(stream: Words, offsets: Words, blocks: Words) -> None:
    """`stream` is the key and the counter's halves. Each block is two words."""
    key = stream[0]
    for at in range(len(offsets)):
        low = stream[1] + offsets[at]
        high = stream[2] + (1 if low ^ _SIGN < stream[1] ^ _SIGN else 0)
        a, b, c, d = low, low >> 32, high, high >> 32
        for turn in range(10):
            a, b, c, d = _round(a, b, c, d, key, turn)
        blocks[2 * at], blocks[2 * at + 1] = a & _HALF | b << 32, c & _HALF | d << 32
