"""The limits that a model file cannot pass, and that a user can raise. The manual lists the fixed ones too."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Sized
from contextlib import suppress
from typing import Any

from tensorlet.base import errors

MAX_RANK = 64
"""NumPy's limit."""

_CONTROL_GROUP_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 1 << 40


def _memory() -> int:
    """The machine's memory, or its container's."""
    sizes = [_ASSUMED_MEMORY]
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTROL_GROUP_FILES:
        with suppress(OSError, ValueError), open(path) as file:
            sizes.append(int(file.read()))
    return min(size for size in sizes if size > 0)


def _variable(name: str) -> str:
    return f"TENSORLET_MAX_{name.upper()}"


def _chosen(name: str) -> int | None:
    text = os.environ.get(_variable(name), "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise errors.InvalidArgumentError(None, None, f"{_variable(name)} must be a positive integer, not {text!r}")
    return int(text) if text else None


tensor_bytes: int = _chosen("tensor_bytes") or _memory()
"""The size of any one tensor that an op makes."""

graph_nodes: int = _chosen("graph_nodes") or 2_000_000
"""The nodes of a graph or function, and of a request once its calls are inlined."""


def exceeded(name: str, what: str) -> errors.ResourceExhaustedError:
    advice = f"tensorlet.config.set_limits({name}=...) or the environment variable {_variable(name)} changes it"
    return errors.ResourceExhaustedError(None, None, f"{what}; the limit is {globals()[name]:,}. {advice}.")


def check_bytes(size: int, what: str) -> None:
    if size > tensor_bytes:
        raise exceeded("tensor_bytes", f"{what} would take {size:,} bytes")


def check_rank(shape: Sized) -> None:
    """Call it before multiplying extents that a model lists: the product of a million takes Python many seconds."""
    if len(shape) > MAX_RANK:
        raise errors.InvalidArgumentError(None, None, f"a tensor has rank {len(shape)}; the limit is {MAX_RANK}")


def check_shape(shape: Collection[Any], itemsize: int = 8) -> None:
    """Call it before making a tensor whose size a model chooses."""
    check_rank(shape)
    if (size := math.prod(map(int, shape)) * itemsize) > tensor_bytes:
        check_bytes(size, f"a tensor of shape {list(map(int, shape))}")


def check_nodes(count: int, what: str) -> None:
    if count > graph_nodes:
        raise exceeded("graph_nodes", f"{what} has {count:,} nodes")


def may_fold(made: int) -> bool:
    """Whether to compute more constants while planning, which are all held at once, after `made` bytes of them."""
    return made <= tensor_bytes // 4
