"""Turns a trace's strings into their addresses, which the kernels move about as they do any integers."""

from __future__ import annotations

import os

import numpy as np

from tensorlet.compiler.ir.values import Scope, compact, in_order
from tensorlet.core.arrays import INT64


class ConstantStrings:
    """While a program is compiled, numbers stand for these. They start at random, so no other constant has them."""

    def __init__(self) -> None:
        self._first = self._end = 1 << 62 | int.from_bytes(os.urandom(8)) >> 3
        self._arrays: list[np.ndarray] = [np.empty(0, object)]

    def numbered(self, texts: np.ndarray) -> np.ndarray:
        self._arrays.append(texts.ravel())
        self._end += texts.size
        return np.arange(self._end - texts.size, self._end, dtype=INT64).reshape(texts.shape)

    def stands_for_one(self, number: np.generic) -> bool:
        return number.dtype == INT64 and self._first <= number.item() < self._end

    def restored(self, constants: list[np.ndarray]) -> list[np.ndarray]:
        """With arrays of strings for those of such numbers. Their memory is the addresses that kernels read."""
        texts = np.concatenate(self._arrays)
        return [texts[x.ravel() - self._first] if x.size and self.stands_for_one(x.flat[0]) else x for x in constants]


def as_addresses(top: Scope) -> ConstantStrings | None:
    """None if the trace has no strings."""
    order = in_order(top)
    carried = [value for each in order for scope in each.scopes for value in scope.carried]
    constants = ConstantStrings()
    texts = [value for value in dict.fromkeys([*order, *carried]) if value.dtype.hasobject]
    for value in texts:
        value.dtype = INT64
        if value.primitive == "const":
            value.params["array"] = np.broadcast_to(constants.numbered(compact(value.params["array"])), value.shape)
    return constants if texts else None
