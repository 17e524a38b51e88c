"""Ops that check, print or time a graph while it runs."""

from __future__ import annotations

import itertools
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import listening
from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.registry import host_op, op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay
from tensorlet.ops.checks import require_scalar, scalar_item
from tensorlet.ops.printing import element
from tensorlet.ops.rules import like_input, scalar

_LEVELS = {"log(info)": logging.INFO, "log(warning)": logging.WARNING, "log(error)": logging.ERROR}


def summary(x: Any, limit: int) -> str:
    """The first `limit` elements of a tensor, or all if it is negative, in the form that TensorFlow's messages have."""
    if not isinstance(x, np.ndarray | np.generic):
        return f"<{type(x).__name__}>"
    limit = x.size if limit < 0 else min(limit, x.size)
    texts = [element(value, x.dtype).decode(errors="backslashreplace") for value in np.ravel(x)[:limit]]

    def nested(shape: tuple[int, ...], start: int, size: int) -> Iterator[str]:
        if len(shape) <= 1:
            yield " ".join(texts[start : start + size]) + ("..." if x.ndim > 1 and start + size > limit else "")
            return
        for first in range(start, min(start + size, limit), size // shape[0]):
            yield from ("[", *nested(shape[1:], first, size // shape[0]), "]")

    return ("".join(nested(x.shape, 0, x.size)) if limit else "") + ("..." if limit < x.size else "")


@op("Assert", shape=scalar)
def assert_(xp: Arrays, condition: Array, data: list[Array], *, summarize: int) -> None:
    require_scalar(condition, "the condition")
    xp.check(condition, lambda: invalid("assertion failed: " + " ".join(f"[{summary(x, summarize)}]" for x in data)))


@op("CheckNumerics", "CheckNumericsV2", shape=like_input)
def check_numerics(xp: Arrays, x: Array, *, op_name: str, message: str) -> Array:
    wide = xp.widen(x)

    def error() -> Exception:
        kinds = (
            {"Inf": np.isinf(wide)} if op_name == "CheckNumerics" else {"-Inf": wide == -np.inf, "+Inf": wide == np.inf}
        )
        found = [name for name, places in {**kinds, "NaN": np.isnan(wide)}.items() if places.any()]
        listed = " and ".join(found) if len(found) < 3 else "{}, {}, and {}".format(*found)
        return invalid(f"{message} : Tensor had {listed} values")

    xp.check(abs(wide) < np.inf, error)
    return x


@gradient("CheckNumerics", "CheckNumericsV2")
def _check_numerics_gradient(op: Applied, g: Tensor) -> Gradients:
    message = f"Not a number (NaN) or infinity (Inf) values detected in gradient. {op.attrs['message']}"
    return relay(op, op.type, g, message=message)


@host_op("Print", shape=like_input)
def print_and_pass(context: Context, x: Any, data: list[Any], *, message: str, first_n: int, summarize: int) -> Any:
    if first_n < 0 or next(context.state(itertools.count)) < first_n:
        print(message + "".join(f"[{summary(value, summarize)}]" for value in data), file=sys.stderr)
    return x


gradient("Print", sparse=True)(lambda op, g: g)


@host_op("PrintV2", shape=scalar)
def print_text(context: Context, text: np.ndarray, *, output_stream: str, end: str) -> None:
    line = scalar_item(text, "input").decode(errors="backslashreplace")
    if output_stream.startswith("file://"):
        path = context.files.check(output_stream.removeprefix("file://"), write=True)
        with filesystem.for_path(path).open(path, "ab") as file:
            file.write((line + end).encode())
    elif output_stream not in ("stdout", "stderr", *_LEVELS):
        raise invalid(f"output_stream must be stdout, stderr, log(info) or the like, or file://PATH: {output_stream!r}")
    elif listening.tell(line + end):
        pass
    elif output_stream in _LEVELS:
        logging.getLogger("tensorlet").log(_LEVELS[output_stream], "%s", line)
    else:
        print(line, end=end, file=getattr(sys, output_stream), flush=True)


@host_op("Timestamp", shape=scalar)
def timestamp(context: Context) -> float:
    return time.time()


not_differentiable("Assert", "Timestamp")
