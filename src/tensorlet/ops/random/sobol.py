"""The Sobol sequence. It needs Joe and Kuo's table of direction numbers, which SciPy has."""

from __future__ import annotations

import numpy as np

from tensorlet.base import cancellation, errors, extras, limits
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.array.shaping import counted
from tensorlet.ops.checks import scalar_item

_MAX_DIMENSIONS = 21200
_SKIPPED_AT_ONCE = 1 << 24


@host_op("SobolSample", shape=lambda c: counted(c, 1) + counted(c, 0), lacks="Needs the [sobol] extra.")
def sobol_sample(context: Context, *given: np.ndarray) -> np.ndarray:
    """The sequence starts after its first point, which is the origin."""
    dim, count, skip = map(scalar_item, given, ("dim", "num_results", "skip"))
    if not (1 <= dim <= _MAX_DIMENSIONS and count >= 1 and skip >= 0 and max(count + skip, count * dim) < 2**31 - 1):
        raise invalid(
            f"cannot give {count} points of {dim} dimension(s), at most {_MAX_DIMENSIONS}, after {skip} others"
        )
    limits.check_shape([count, dim], 8)
    try:
        sequence = extras.require("scipy.stats.qmc", "SobolSample", "sobol").Sobol(dim, scramble=False, bits=31)
    except ImportError as error:
        raise errors.UnimplementedError(None, None, str(error)) from None
    while (left := skip + 1 - sequence.num_generated) > 0:
        cancellation.poll()
        sequence.fast_forward(min(left, _SKIPPED_AT_ONCE // dim))
    return sequence.random(count)
