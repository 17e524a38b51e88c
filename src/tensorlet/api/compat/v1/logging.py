"""`tf.compat.v1.logging`, which writes to `tf.get_logger()`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.api._logs import get_logger as _get_logger

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "debug", "error", "fatal", "get_verbosity", "info", "log",
    "log_first_n", "set_verbosity", "vlog", "warn", "warning",
]  # fmt: skip
__getattr__ = _not_implemented(__name__)


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    kwargs.setdefault("stacklevel", 2)
    _get_logger().log(level, msg, *args, **kwargs)


def _at(level: int) -> Callable[..., None]:
    return lambda msg, *args, **kwargs: log(level, msg, *args, **{"stacklevel": 3} | kwargs)


debug, info, warn, warning, error, fatal = map(_at, [DEBUG, INFO, WARN, WARN, ERROR, FATAL])


vlog = log
_calls: Counter[tuple[str, int]] = Counter()


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Logs only the first `n` times that a line calls this."""
    caller = sys._getframe(1)
    _calls[line := (caller.f_code.co_filename, caller.f_lineno)] += 1
    if _calls[line] <= n:
        log(level, msg, *args, stacklevel=3)


def set_verbosity(v: int | str) -> None:
    _get_logger().setLevel(v)


def get_verbosity() -> int:
    return _get_logger().getEffectiveLevel()
