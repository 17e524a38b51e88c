"""Keeps NumPy's BLAS, which runs the matrix products that are not compiled, within Tensorlet's share of threads.

BLAS reads `OMP_NUM_THREADS` and the affinity itself, but knows neither `tf.config.threading` nor the cgroup quota.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorlet.base import settings
from tensorlet.compiler import machine

_lowered: list[tuple[Any, int]] = []
"""The libraries whose thread counts were lowered, with the counts that they had."""


def fit() -> None:
    """Call when `settings.threads` may have changed. No library gets more threads than the application gave it."""
    _fit(settings.threads)


@lru_cache(maxsize=1)
def _fit(_: int) -> None:
    while _lowered:
        library, count = _lowered.pop()
        library.set_num_threads(count)
    if (share := machine.thread_count()) < machine.core_count():
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if (count := library.num_threads or 0) > share:
                _lowered.append((library, count))
                library.set_num_threads(share)
