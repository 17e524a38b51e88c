"""Compiles a signature ahead of its calls, for all the extents that it leaves open."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import TensorSpec
from tensorlet.formats.images import encode_png
from tensorlet.saving.signature import Signature
from tensorlet.saving.targets import SignatureTarget, Target, Values

_SIZES = ((3, 64), (2, 97), (5, 6), (1, 64), (4, 1), (1, 1), (2, 260))
"""For the first axis, and for each other open one. Most need no code of their own, as that of the first fits them."""
_SMALLEST_IMAGE = 64
"""Tiny images would need other convolutions, and do not come."""
_PICTURE_SIDE = 300
"""Enough for the usual crops."""
_MAX_ELEMENTS = 1 << 24


def made_up(dtype: DType, shape: Sequence[int], text: bytes = b"") -> np.ndarray:
    """Values that most models accept: 1 is an index but not padding, and an empty string is a valid tf.Example."""
    if dtype.is_floating or dtype.is_complex:
        return np.random.default_rng(0).random(shape, np.float32).astype(dtype.storage)
    return np.full(shape, text if dtype is dtypes.string else not dtype.is_bool, dtype.storage)


def ready(target: Target | Signature, example: Values | None = None) -> bool:
    """Compiles, or reads from the compile cache, what calls of any shapes will need. The model's state is untouched.

    The shapes of an `example` of the inputs get code of their own too. False if no call could be followed to its end,
    as when the model refuses made-up values, or changes state midway: the rest is then compiled by the first real call.
    """
    target = SignatureTarget(target) if isinstance(target, Signature) else target
    specs = target.needed_inputs(target.computed_inputs() if isinstance(target, SignatureTarget) else ())
    has_text = any(spec.dtype is dtypes.string for spec in specs.values())

    def rehearse(calls: Sequence[Values]) -> bool:
        planned = [target.plan(values) for values in calls]
        return bool(planned) and planned[0][0].rehearse([arguments for _, arguments in planned]) > 0

    texts = [_words, _empty, _picture, _picture_in_base64] if has_text else [_empty]
    is_example_ready = example is not None and rehearse([example])
    is_ready = any(rehearse([*_calls(specs, text)]) for text in texts)
    return is_ready or is_example_ready


def _words(batch: int, length: int) -> bytes:
    return b" ".join([b"the"] * (batch + length % 7))


def _empty(batch: int, length: int) -> bytes:
    return b""


def _picture(batch: int, length: int) -> bytes:
    """The ops that decode JPEG take PNG too."""
    return encode_png(np.full((_PICTURE_SIDE + length, _PICTURE_SIDE + batch, 3), 128, np.uint8), 1)


def _picture_in_base64(batch: int, length: int) -> bytes:
    return base64.urlsafe_b64encode(_picture(batch, length))


def _calls(specs: Mapping[str, TensorSpec], text_for: Callable[[int, int], bytes]) -> Iterator[dict[str, Any]]:
    if any(spec.shape.rank is None or not spec.dtype.is_numpy_compatible for spec in specs.values()):
        return
    declared = [spec.shape.as_list() for spec in specs.values()]
    has_image = any(len(shape) > 3 and shape[1:3] == [None, None] and shape[-1] for shape in declared)
    seen = []
    for batch, length in (pair for pair in _SIZES if pair[1] >= _SMALLEST_IMAGE or not has_image):
        shapes = {
            name: [(length if axis else batch) if n is None else n for axis, n in enumerate(spec.shape.as_list())]
            for name, spec in specs.items()
        }
        text = text_for(batch, length)
        if (shapes, text) not in seen and sum(map(math.prod, shapes.values())) <= _MAX_ELEMENTS:
            seen.append((shapes, text))
            yield {name: made_up(spec.dtype, shapes[name], text) for name, spec in specs.items()}
