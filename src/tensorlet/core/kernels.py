"""Binds a kernel to a node's attrs once, so that a run only passes values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import starmap
from typing import Any

import numpy as np

from tensorlet.base import add_ons, errors
from tensorlet.base.timeouts import interruptible
from tensorlet.core import dtypes, registry
from tensorlet.core.signatures import Attr, shown, signature

Bound = Callable[[Any, Sequence[Any]], list[Any]]
"""Takes the kernel's first argument and the flat inputs; returns the flat outputs."""

KERNEL_FAULTS = (errors.OpError, ValueError, LookupError, TypeError, ArithmeticError, MemoryError)


@cache
def _keywords(kernel: Callable[..., Any]) -> tuple[str, ...]:
    while isinstance(kernel, partial):
        kernel = kernel.func
    code = kernel.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


@cache
def _restricted(op: str) -> list[tuple[str, Attr]]:
    """The attrs of which the kernel implements only some values, or only the default."""
    found, facts = registry.OPS[op], signature(op)
    assert facts is not None
    taken = {*_keywords(found.kernel), *found.ignores, *(arg.number_attr for arg in (*facts.inputs, *facts.outputs))}
    return [
        (name, attr)
        for name, attr in facts.attrs.items()
        if name in found.limits or (name not in taken and "type" not in attr.type and attr.has_default)
    ]


def shortfalls(op: str, attrs: Mapping[str, Any]) -> list[str]:
    """Lists what keeps a node from running: its op, or attr values that the kernel does not implement."""
    facts = signature(op)
    found = registry.find(op) if facts else None
    if found is None or facts is None:
        return [f"op {op}{add_ons.origin(op)}"]
    missing = [f"{op} with the unknown attr {name}" for name in attrs if name not in facts.attrs and name[:1] != "_"]
    for name, attr in _restricted(op):
        value = attrs.get(name, attr.default)
        if name in found.limits:
            values = value if attr.type == "list(type)" else [value]
            missing += [f"{op} with {name}={shown(v)}" for v in values if v not in found.limits[name]]
        elif not _is(value, attr.default):
            missing.append(f"{op} with {name}={shown(value)}")
    if found.needs and (lack := found.needs(attrs)):
        missing.append(f"{op} {lack}")
    return missing


def _is(value: Any, default: Any) -> bool:
    return np.array_equal(value, default) if isinstance(value, np.ndarray) else value == default


@cache
def _changes_nothing(op: str) -> bool:
    """Whether the op has no state, takes none, and runs no function."""
    facts = signature(op)
    assert facts is not None
    by_reference = any(arg.is_ref or arg.type == dtypes.resource for arg in facts.inputs)
    calls = "token" in facts.attrs or any("func" in attr.type for attr in facts.attrs.values())
    return not (facts.stateful or by_reference or calls)


@interruptible
def bind(op: str, attrs: Mapping[str, Any], traced: bool = False) -> Bound:
    """Prepares `op` for complete `attrs`. The result groups list inputs, and gives outputs their declared types."""
    if missing := shortfalls(op, attrs):
        raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {', '.join(missing)}")
    found, facts = registry.OPS[op], signature(op)
    assert facts is not None
    kernel = registry.TRACED[op] if traced else found.kernel
    if _changes_nothing(op):
        interruptible(kernel)
    keywords = {name: attrs[name] for name in _keywords(kernel) if name in attrs}
    if "op_name" in _keywords(kernel):
        keywords["op_name"] = op
    groups, total = [], 0
    for count in facts.input_counts(attrs):
        groups.append(total if count is None else slice(total, total + count))
        total += 1 if count is None else count
    grouped = any(isinstance(group, slice) for group in groups)
    counts = facts.output_counts(attrs)
    opaque = (dtypes.resource, dtypes.variant)
    storage = [None if dtype in opaque else dtype.storage for dtype in facts.output_dtypes(attrs)]
    single = counts == [None]

    def run(first: Any, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != total:
            raise errors.InvalidArgumentError(None, None, f"expected {total} input(s), got {len(inputs)}")
        if grouped:
            inputs = [list(inputs[group]) if isinstance(group, slice) else inputs[group] for group in groups]
        result = kernel(first, *inputs, **keywords)
        if single:
            return [_typed(result, storage[0])]
        flat: list[Any] = []
        for count, part in zip(counts, [result] if len(counts) == 1 else result or (), strict=True):
            flat += [part] if count is None else part
        return list(starmap(_typed, zip(flat, storage, strict=True)))

    def run_on_handles(first: Any, inputs: Sequence[Any]) -> list[Any]:
        """Most ops that take any type have kernels for arrays alone, and a handle may be of any kind."""
        try:
            return run(first, inputs)
        except AttributeError as error:
            kinds = dict.fromkeys(type(x).__name__ for x, dtype in zip(inputs, given) if dtype in opaque)
            raise errors.InvalidArgumentError(None, None, f"it cannot take a {' or a '.join(kinds)}") from error

    given = facts.input_dtypes(attrs)
    return run_on_handles if any(dtype in opaque for dtype in given) else run


_PLAIN = (np.ndarray, np.generic, int, float, complex, bytes, list, tuple)


def _typed(value: Any, dtype: np.dtype | None) -> Any:
    if dtype is None or (type(value) is np.ndarray and value.dtype is dtype):
        return value
    if isinstance(value, _PLAIN):
        return np.asarray(value, dtype)
    return value.astype(dtype) if hasattr(value, "astype") else value  # a traced array, or a reference


def blame(error: Exception, op: str, name: str, origin: tuple[str, int] | None = None) -> errors.OpError:
    """Turns a kernel's exception into the error that users see, which names the op and the node."""
    if isinstance(error, errors.OpError) and getattr(error, "_blamed", False):
        return error
    place = f"{op} node {name!r}" if name else op
    if origin is not None and origin[1]:
        place += " (defined at {}:{})".format(*origin)
    blamed: errors.OpError
    if isinstance(error, errors.OpError):
        blamed = errors.reworded(error, f"{place}: {error.message}")
    elif isinstance(error, MemoryError):
        blamed = errors.ResourceExhaustedError(None, None, f"{place}: out of memory. {error}")
    else:
        blamed = errors.InvalidArgumentError(None, None, f"{place}: {error}")
    vars(blamed)["_blamed"] = True
    return blamed
