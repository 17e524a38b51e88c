"""What a recipe is, and the kinds of input that recipes take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tf_keras

LIBRARIES = {"keras3": keras, "tf_keras": tf_keras}
WORDS = ["the", "cat", "sat", "on", "a", "mat", "with", "naïve", "dogs", "東京", "and", "ran"]


@dataclass(frozen=True)
class Input:
    """One input, without its batch axis. An extent of None differs from call to call."""

    shape: tuple[int | None, ...]
    dtype: str
    draw: Callable[[np.random.Generator, tuple[int, ...]], Any]

    def sample(self, rng: np.random.Generator, batch: int) -> np.ndarray:
        shape = (batch, *(2 * batch + 5 if extent is None else extent for extent in self.shape))
        if self.dtype != "string":
            return np.asarray(self.draw(rng, shape), self.dtype)
        items = np.asarray(self.draw(rng, shape), object).flat
        return np.array([item.encode() if isinstance(item, str) else item for item in items], object).reshape(shape)


@dataclass(frozen=True)
class Recipe:
    inputs: Sequence[Input]
    apply: Callable[..., Any]
    """Takes the library and a symbolic tensor for each input, and returns the outputs."""
    fixed_batch: int | None = None
    tolerance: float = 1e-4
    """The largest error allowed, as a share of the largest value in an output."""


RECIPES: dict[str, Recipe] = {}
"""By `group/library/name`."""


def add(group: str, name: str, inputs: Input | Sequence[Input], apply: Any, only: str = "", **options: Any) -> None:
    for library in [only] if only else LIBRARIES:
        key = f"{group}/{library}/{name}"
        if key in RECIPES:
            raise ValueError(f"There are two recipes for {key}")
        RECIPES[key] = Recipe([inputs] if isinstance(inputs, Input) else inputs, apply, **options)


def floats(*shape: int | None) -> Input:
    return Input(shape, "float32", lambda rng, size: rng.standard_normal(size))


def pixels(*shape: int | None) -> Input:
    return Input(shape, "float32", lambda rng, size: rng.uniform(0, 255, size))


def integers(limit: int, *shape: int | None, dtype: str = "int64") -> Input:
    return Input(shape, dtype, lambda rng, size: rng.integers(0, limit, size))


def tokens(limit: int, length: int | None) -> Input:
    """Ids of sequences of different lengths, padded with zeros at the end."""

    def draw(rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.integers(1, limit, size) * (np.arange(size[1]) < rng.integers(2, size[1] + 1, (size[0], 1)))

    return Input((length,), "int32", draw)


def padded(length: int | None, width: int) -> Input:
    """Sequences of vectors whose last steps are all zero."""

    def draw(rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(size) * (tokens(2, length).draw(rng, size[:2]) > 0)[..., None]

    return Input((length, width), "float32", draw)


def words(*shape: int | None) -> Input:
    return Input(shape, "string", lambda rng, size: rng.choice([*WORDS, "unseen", "rare"], size))


def sentences() -> Input:
    def draw(rng: np.random.Generator, size: tuple[int, ...]) -> list[str]:
        choices = [*WORDS, "unseen", "The", "MAT,", "it's"]
        return [" ".join(rng.choice(choices, rng.integers(3, 9))) + "!" for _ in range(size[0])]

    return Input((1,), "string", draw)


def adapted(layer: Any, source: Input) -> Any:
    layer.adapt(source.sample(np.random.default_rng(0), 24))
    return layer
