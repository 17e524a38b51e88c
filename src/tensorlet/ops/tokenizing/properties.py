"""Which code points have a Unicode property. The `regex` library knows."""

from __future__ import annotations

from functools import cache

import numpy as np

from tensorlet.compiler.routines.tokenizing.characters import BAD

NEWER = "Characters that are newer than Unicode 16 follow the installed `regex` and `unicodedata2`"
SPACES = r"\p{White_Space}"


@cache
def ranges_of(members: str) -> list[tuple[int, int]]:
    """The runs of code points in a class, which is given without its brackets."""
    import regex

    everything = np.arange(BAD, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [match.span() for match in regex.finditer(f"[{members}]+", everything)]


@cache
def kinds_of(*classes: str) -> bytes:
    """For each code point, which of the classes has it, counted from 1, or 0."""
    kinds = np.zeros(BAD + 1, np.uint8)
    for kind, members in enumerate(classes, 1):
        for start, stop in ranges_of(members):
            kinds[start:stop] = kind
    return kinds.tobytes()


def are_in(members: str, codes: np.ndarray) -> np.ndarray:
    """Takes any int32 values."""
    return np.frombuffer(kinds_of(members), bool).take(codes.view(np.uint32), mode="clip")
