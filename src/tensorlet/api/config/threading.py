"""`tf.config.threading`. A count of 0 lets Tensorlet choose."""

from __future__ import annotations

import operator

from tensorlet.api import not_implemented
from tensorlet.base import settings
from tensorlet.runtime.plan import blas

__all__ = [
    "get_inter_op_parallelism_threads",
    "get_intra_op_parallelism_threads",
    "set_inter_op_parallelism_threads",
    "set_intra_op_parallelism_threads",
]
__getattr__ = not_implemented(__name__)

_inter_op_threads = 0


def _count(num_threads: int) -> int:
    if operator.index(num_threads) < 0:
        raise ValueError(f"The number of threads must be 0 (automatic) or more, not {num_threads}")
    return operator.index(num_threads)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Sets how many threads compiled code may use, and holds NumPy's BLAS to as many."""
    settings.threads = _count(num_threads)
    blas.fit()


def get_intra_op_parallelism_threads() -> int:
    return settings.threads


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Sets a limit on how many ops of a call run at once. They run one at a time, which meets any limit."""
    global _inter_op_threads
    _inter_op_threads = _count(num_threads)


def get_inter_op_parallelism_threads() -> int:
    return _inter_op_threads
