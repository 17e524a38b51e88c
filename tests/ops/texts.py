"""Inputs that the records of the string, sparse and ragged families share."""

import numpy as np


def text(values):
    """A string tensor from nested lists of `str` or `bytes`, keeping trailing NUL bytes."""
    array = np.array(values, object)
    flat = [item.encode() if isinstance(item, str) else item for item in array.flat]
    return np.array(flat, object).reshape(array.shape)


WORDS = text(
    ["", "a", " Two  Words ", "naïve ΑΣ 日本😀", b"a\0B\0", b"\xff\x80x\xe2\x82", "\t\x0b\x1c x\r\n", "a,b;;c,"]
)
SHAPED = [WORDS, WORDS.reshape(2, 1, 4), text("One é"), WORDS[:0], WORDS[:0].reshape(2, 0)]


def random_texts(rng, count, longest, alphabet=tuple(bytes([code]) for code in range(256))):
    lengths = rng.integers(longest + 1, size=count)
    return text([b"".join(alphabet[i] for i in rng.integers(len(alphabet), size=n)) for n in lengths])


def sparse(g, shape, dtype=np.float32, density=0.5, shuffled=False, low=None):
    """The indices, values and shape of a random sparse tensor."""
    indices = np.argwhere(g.rng.random(shape) < density)
    if shuffled:
        indices = g.rng.permutation(indices)
    return indices, g.array(len(indices), dtype, low), np.int64(shape)


def named(names, parts):
    return dict(zip(names.split(), parts, strict=True))


def splits(*lengths, dtype=np.int64):
    return np.cumsum([0, *lengths]).astype(dtype)
