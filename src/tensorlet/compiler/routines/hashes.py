"""MurmurHash, SipHash and FarmHash. Python can run these routines as they are, so the hashes have no second version.

Its integers do not wrap, so they are cut to a word before a right shift, as a result, and where a loop would grow them.
"""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Strings, Words, little_endian

_WORD = 0xFFFFFFFFFFFFFFFF
MURMUR = 0xC6A4A7935BD1E995
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _word(text: bytes, at: int) -> int:
    return little_endian(text, at, 8)


def tail(text: bytes) -> int:
    """The bytes after the last whole word."""
    size = len(text)
    if size >= 8:
        return _word(text, size - 8) >> 8 >> 56 - 8 * (size & 7)
    if size >= 4:
        return little_endian(text, 0, 4) | little_endian(text, size - 4, 4) << 8 * (size - 4)
    if size == 0:
        return 0
    return text[0] | text[size >> 1] << 8 * (size >> 1) | text[size - 1] << 8 * (size - 1)


def _shift_mix(x: int) -> int:
    x &= _WORD
    return x ^ x >> 47


def _rotate_right(x: int, count: int) -> int:
    return (x & _WORD) >> count | x << 64 - count


def murmur(text: bytes) -> int:
    state = len(text) * MURMUR ^ 0xDECAFCAFFE
    for at in range(0, len(text) - 7, 8):
        state = (state ^ _shift_mix(_word(text, at) * MURMUR) * MURMUR) * MURMUR & _WORD
    if len(text) & 7:
        state = (state ^ tail(text)) * MURMUR
    return _shift_mix(_shift_mix(state) * MURMUR)


@NativeRoutine
def murmur64(texts: Strings, hashes: Words) -> None:
    for row in range(len(texts)):
        hashes[row] = murmur(texts[row])


def _sip_rounds(a: int, b: int, c: int, d: int, count: int, word: int) -> tuple[int, int, int, int]:
    d ^= word
    for _ in range(count):
        a, c = a + b, c + d
        b, d = _rotate_right(b, 51) ^ a, _rotate_right(d, 48) ^ c
        a, c = _rotate_right(a, 32) + d, c + b
        b, d = _rotate_right(b, 47) ^ c, _rotate_right(d, 43) ^ a
        c = _rotate_right(c, 32)
    return a ^ word, b, c, d


@NativeRoutine
def sip_hash(texts: Strings, hashes: Words, a0: int, b0: int, c0: int, d0: int) -> None:
    for row in range(len(texts)):
        text, a, b, c, d = texts[row], a0, b0, c0, d0
        for at in range(0, len(text) - 7, 8):
            a, b, c, d = _sip_rounds(a, b, c, d, 2, _word(text, at))
        a, b, c, d = _sip_rounds(a, b, c, d, 2, tail(text) | len(text) << 56)
        a, b, c, d = _sip_rounds(a, b, c ^ 0xFF, d, 4, 0)
        hashes[row] = (a ^ b ^ c ^ d) & _WORD


def _farm_pair(u: int, v: int, factor: int) -> int:
    return _shift_mix((v ^ _shift_mix((u ^ v) * factor)) * factor) * factor


def _farm_short(text: bytes) -> int:
    size = len(text)
    factor = _K2 + size * 2
    if size >= 8:
        a, b = _word(text, 0) + _K2, _word(text, size - 8)
        return _farm_pair(_rotate_right(b, 37) * factor + a, (_rotate_right(a, 25) + b) * factor, factor)
    if size >= 4:
        return _farm_pair(size + (little_endian(text, 0, 4) << 3), little_endian(text, size - 4, 4), factor)
    if size == 0:
        return _K2
    return _shift_mix((text[0] + (text[size >> 1] << 8)) * _K2 ^ (size + (text[size - 1] << 2)) * _K0) * _K2


def _farm_medium(text: bytes) -> int:
    size = len(text)
    factor = _K2 + size * 2
    a, b = _word(text, 0) * (_K1 if size <= 32 else _K2), _word(text, 8)
    c, d = _word(text, size - 8) * factor, _word(text, size - 16) * _K2
    y = _rotate_right(a + b, 43) + _rotate_right(c, 30) + d
    z = _farm_pair(y, a + _rotate_right(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(text, 16) * factor, _word(text, 24)
    g, h = (y + _word(text, size - 32)) * factor, (z + _word(text, size - 24)) * factor
    return _farm_pair(_rotate_right(e + f, 43) + _rotate_right(g, 30) + h, e + _rotate_right(f + a, 18) + g, factor)


def _farm_half_block(half: bytes, a: int, b: int) -> tuple[int, int]:
    a, last = a + _word(half, 0) & _WORD, _word(half, 24)
    total = a + _word(half, 8) + _word(half, 16)
    return total + last, _rotate_right(b + a + last, 21) + _rotate_right(total, 44) + a


def _farm_long(text: bytes) -> int:
    """Whole blocks of 64 bytes, then the last 64 bytes with other factors."""
    size, factor, weight = len(text), _K1, 1
    x, y = 81 * _K2 + _word(text, 0), 81 * _K1 + 113
    z, v0, v1, w0, w1 = _shift_mix(y * _K2 + 113) * _K2, 0, 0, 0, 0
    for at in range(0, size, 64):
        if at + 64 >= size:
            at, factor, weight = size - 64, _K1 + ((z & 0xFF) << 1), 9
            w0 += (size - 1) & 63
            v0 += w0
            w0 += v0
        block = text[at : at + 64]
        x = _rotate_right(x + y + v0 + _word(block, 8), 37) * factor ^ w1 * weight
        y = _rotate_right(y + v1 + _word(block, 48), 42) * factor + v0 * weight + _word(block, 40)
        z = _rotate_right(z + w0, 33) * factor
        v0, v1 = _farm_half_block(block[:32], v1 * factor, x + w0)
        w0, w1 = _farm_half_block(block[32:], z + w1, y + _word(block, 16))
        x, z = z, x
    return _farm_pair(_farm_pair(v0, w0, factor) + _shift_mix(y) * _K0 + z, _farm_pair(v1, w1, factor) + x, factor)


@NativeRoutine
def fingerprint64(texts: Strings, hashes: Words) -> None:
    for row in range(len(texts)):
        text = texts[row]
        if len(text) <= 16:
            hashes[row] = _farm_short(text) & _WORD
        else:
            hashes[row] = (_farm_medium(text) if len(text) <= 64 else _farm_long(text)) & _WORD
