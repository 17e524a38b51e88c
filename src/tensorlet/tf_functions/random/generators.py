"""`tf.random.Generator`: a stream of random numbers whose state is a variable."""

from __future__ import annotations

import enum
import os
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.base import locks, pickles
from tensorlet.core import dtypes, resources
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.tracking import AutoTrackable
from tensorlet.objects.variables import Variable
from tensorlet.ops.random.distributions import AUTO_SELECT, PHILOX, THREEFRY
from tensorlet.tf_functions.inspection import executing_eagerly
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, extent
from tensorlet.tf_functions.random import sampling


@pickles.stable
class Algorithm(enum.Enum):
    """The ways to make random bits. Only Philox is implemented."""

    PHILOX = PHILOX
    THREEFRY = THREEFRY
    AUTO_SELECT = AUTO_SELECT


def _state(seed: TensorLike) -> Tensor:
    """Three int64 words: those of an integer, lowest first, or a vector's with zeros before them."""
    if isinstance(seed, int):
        seed = [seed >> 64 * index for index in range(3)]
    if isinstance(seed, list | tuple) and all(isinstance(word, int) for word in seed):
        seed = np.array([word % 2**64 for word in seed], np.uint64)
    words = ops.Reshape(cast(seed, dtypes.int64), [-1])[:3]
    return ops.Pad(words, [[3 - extent(words, 0), 0]])


def create_rng_state(seed: TensorLike, alg: Any) -> Tensor:
    """The state that `Generator.from_seed` would start with."""
    if sampling.algorithm(alg) == THREEFRY:  # whose counter has one word
        words = _state(seed)
        return words[:2] if isinstance(seed, int) or np.size(seed) > 2 else words[1:]
    return _state(seed)


def _keyed_state(key: TensorLike, counter: TensorLike) -> Tensor:
    if np.shape(key) or np.shape(counter) != (2,):
        raise ValueError(f"Expected a scalar key and a counter of two words, not {key!r} and {counter!r}.")
    return ops.ConcatV2([_state(counter)[1:], _state([key])[2:]], 0)


class Generator(AutoTrackable):
    """Draws random tensors, eagerly or in a function. Make one with `from_seed`."""

    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        if copy_from is not None:
            state, alg = as_tensor(copy_from.state), copy_from.algorithm
        if state is None or alg is None:
            raise ValueError("A Generator needs `copy_from`, or both `state` and `alg`.")
        self._alg = sampling.algorithm(alg)
        if not isinstance(state, Variable):
            TensorShape([len(state)]).assert_is_compatible_with([3])
            scope = "" if executing_eagerly() else "random_generator/"
            state = Variable(_state(state), trainable=False, name=f"{scope}StateVar")
        self._state_var = state

    @classmethod
    def from_state(cls, state: TensorLike, alg: TensorLike) -> Generator:
        """A generator with the given state: a counter of two words, then a key."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: TensorLike, alg: Any = None) -> Generator:
        """A generator whose numbers are decided by an integer or a vector."""
        return cls(state=_state(seed), alg=alg or PHILOX)

    @classmethod
    def from_key_counter(cls, key: TensorLike, counter: TensorLike, alg: TensorLike) -> Generator:
        """A generator at a place in the stream of a key."""
        return cls(state=_keyed_state(key, counter), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """A generator whose numbers cannot be predicted. A forked child gets others, until it is given a state."""
        generator = cls(state=ops.NonDeterministicInts([3], dtype=dtypes.int64), alg=alg or PHILOX)
        generator._renew_at_forks()
        return generator

    def _renew_at_forks(self) -> None:
        handle = self._state_var.handle
        if type(handle) is Tensor and handle._value.initialized:
            _unpredictable[handle._value] = int(handle._value.read()[-1])

    @property
    def state(self) -> Variable:
        return self._state_var

    @property
    def algorithm(self) -> int:
        return self._alg

    @property
    def key(self) -> Tensor:
        return self._state_var[-1]

    def reset(self, state: TensorLike) -> None:
        """Goes to the given state."""
        self._state_var.assign(_state(state))
        if type(handle := self._state_var.handle) is Tensor:
            _unpredictable.pop(handle._value, None)

    def reset_from_seed(self, seed: TensorLike) -> None:
        """Starts again, as `from_seed` would."""
        self.reset(seed)

    def reset_from_key_counter(self, key: TensorLike, counter: TensorLike) -> None:
        """Starts again, as `from_key_counter` would."""
        self.reset(_keyed_state(key, counter))

    def skip(self, delta: TensorLike) -> Tensor:
        """Moves past `delta` numbers, and gives the state from before."""
        return ops.RngReadAndSkip(self._state_var.handle, self._alg, cast(delta, dtypes.uint64))

    def _draw(self, op: str, shape: TensorLike, *rest: Any, **attrs: Any) -> Tensor:
        shape = as_indices(shape)
        words = ops.Bitcast(self.skip(ops.Prod(shape, 0)), type=dtypes.uint64)
        size = 1 if self._alg == THREEFRY else 2
        return sampling.keyed(words[size : size + 1], words[:size], self._alg)(op, shape, *rest, **attrs)

    def normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: DTypeLike = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Normally distributed numbers."""
        return sampling.draw_normal(self._draw, shape, mean, stddev, dtype, name)

    def truncated_normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: DTypeLike = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Normally distributed numbers, within two standard deviations."""
        return sampling.draw_normal(self._draw, shape, mean, stddev, dtype, name, True)

    def uniform(
        self,
        shape: TensorLike,
        minval: TensorLike = 0,
        maxval: Any = None,
        dtype: DTypeLike = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Uniform numbers from `minval` up to but without `maxval`."""
        return sampling.draw_uniform(self._draw, shape, minval, maxval, dtype, name)

    def uniform_full_int(self, shape: TensorLike, dtype: DTypeLike = dtypes.uint64, name: str | None = None) -> Tensor:
        """Integers from the whole range of `dtype`."""
        return self.uniform(shape, None, None, dtype, name)

    def binomial(
        self,
        shape: TensorLike,
        counts: TensorLike,
        probs: TensorLike,
        dtype: DTypeLike = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """The successes among `counts` trials. The parameters broadcast to the end of `shape`."""
        return ops.StatefulRandomBinomial(
            self._state_var.handle, self._alg, shape, counts, probs, dtype=dtype, name=name
        )

    def make_seeds(self, count: int = 1) -> Tensor:
        """Seeds for the stateless functions, one in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return ops.Pack([keys, ops.ZerosLike(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of this one and of each other."""
        keys = ops.Unpack(self.uniform_full_int([count], dtypes.int64), num=count)
        generators = [Generator.from_seed(key, self._alg) for key in keys]
        if type(handle := self._state_var.handle) is Tensor and _is_unpredictable(handle._value):
            for generator in generators:
                generator._renew_at_forks()
        return generators


_unpredictable: WeakKeyDictionary[resources.Variable, int] = WeakKeyDictionary()
"""The states that no seed decides, each with its key. Draws keep the key; another one came from a checkpoint."""


def _is_unpredictable(storage: resources.Variable) -> bool:
    return storage in _unpredictable and _unpredictable[storage] == storage.read()[-1]


def _renew_states() -> None:
    for storage in [*filter(_is_unpredictable, _unpredictable)]:
        storage.write(words := np.frombuffer(os.urandom(24), np.int64).copy())
        _unpredictable[storage] = int(words[-1])


locks.after_fork(_renew_states)

_global: list[Generator] = []


def get_global_generator() -> Generator:
    """The process's shared generator, which starts unpredictably."""
    if not _global:
        _global.append(Generator.from_non_deterministic_state())
    return _global[0]


def set_global_generator(generator: Generator) -> None:
    """Replaces the shared generator."""
    _global[:] = [generator]
