"""The subset of Python that routines are written in. `translation` compiles their source.

- A value is a 64-bit integer that wraps, a tuple, or a view of a `bytes` or of an array. Comparisons are signed;
  `>>`, `//` and `%` are unsigned.
- A value may also be a float, which has the precision of the `Reals` that it came from until it meets a float64. One
  that is written out is a float64 once a loop assigns to it. A variable's type is the same on every path. Floats have
  `/`, `abs`, and `sqrt`, `exp`, `log` and `copysign` from `math`, none of which fails. `float` and `int` convert.
- There are `if`, `while`, `for` over a rising `range`, `len`, `min`, `max`, and calls to functions, which are inlined.
- There are no pointers, and every index and slice is checked. One that is negative or past the end makes the routine
  decline, as do a failed `assert`, a zero divisor, and an argument or element of the wrong type. So no input, and no
  mistake in a routine, can touch memory outside its arguments. The exceptions below say so.
- A routine's parameters are annotated with `int`, `bytes` or one of the types below, all contiguous vectors.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Words: TypeAlias = np.ndarray
"""int64."""
Bytes: TypeAlias = np.ndarray
"""uint8."""
Flags: TypeAlias = np.ndarray
"""bool."""
Floats: TypeAlias = np.ndarray
"""float32, read and written as their bits. `a[i:j] += b[k:l]` adds them as numbers."""
Ints: TypeAlias = np.ndarray
"""int32."""
Reals: TypeAlias = np.ndarray
"""float32, or float64 in the routine's `on_doubles`.

`a[i:j] += x * b[k:l]` and `a[i:j] /= x` work on several elements at a time. `b` may be narrower than `a`.
"""
Doubles: TypeAlias = np.ndarray
"""float64."""
Strings: TypeAlias = np.ndarray
"""Objects. Only `bytes` can be read, and only None can be overwritten."""
Addresses: TypeAlias = np.ndarray
"""int64, read as the strings that a program has left there. Nothing can check these."""
Raw: TypeAlias = np.ndarray
"""In a program, an array of any type, as its bytes. Writing strings so is not checked."""
Begin: TypeAlias = int
End: TypeAlias = int
"""A range of tasks."""


def unlocked(routine: Callable[..., Any]) -> Callable[..., Any]:
    """Lets other threads run meanwhile. It is for a long routine, which must take no `Strings`."""
    vars(routine)["is_unlocked"] = True
    return routine


def little_endian(text: Any, at: int, size: int) -> int:
    """The unsigned number in `size` bytes, where `size` is the constant 4 or 8."""
    return int.from_bytes(text[at : at + size], "little")


def put_word(target: Bytes, at: int, word: int) -> None:
    """Writes eight bytes, the lowest first."""
    target[at : at + 8] = np.frombuffer((word % 2**64).to_bytes(8, "little"), np.uint8)


def reserve(size: int) -> int:
    """The address of new memory, which lasts until the call ends. Only for a routine's own body, in a program."""
    raise NotImplementedError


def memory_at(address: int, size: int) -> Bytes:
    """In a program, what `reserve` gave. Nothing can check this."""
    raise NotImplementedError
