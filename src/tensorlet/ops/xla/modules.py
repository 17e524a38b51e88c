"""The call of a StableHLO module, as JAX exports one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op
from tensorlet.ops.rules import UNKNOWN

MAX_MODULES = 256
"""How many executables of XlaCallModule, one for each module and set of input shapes, a session or model keeps."""
_VERSIONS = range(4, 11)


@host_op(
    "XlaCallModule",
    shape=lambda c: c.attrs["Sout"] if len(c.attrs["Sout"]) == c.num_outputs else UNKNOWN,
    ignores=["has_token_input_output", "use_shardy_partitioner"],
    lacks="Needs the [xla] extra. A module that calls out to LAPACK, the host or another device is refused.",
)
def call_module(
    context: Context,
    arguments: list[np.ndarray],
    *,
    version: int,
    module: str,
    Tout: Sequence[DType],
    platforms: Sequence[str],
    disabled_checks: Sequence[str],
) -> list[np.ndarray]:
    if version not in _VERSIONS:
        raise invalid(f"version {version} is not supported: it must be from {_VERSIONS[0]} to {_VERSIONS[-1]}")
    if version >= 6 and not platforms:
        raise invalid(f"version {version} must have non-empty platforms")
    if not all(isinstance(x, np.ndarray) and x.dtype != object for x in arguments):
        raise errors.UnimplementedError(None, None, "a module takes only numbers, not strings or resources")
    from tensorlet.compiler.stablehlo import exported  # loads JAX

    checks = "platform" not in disabled_checks, version >= 7 and "shape_assertions" not in disabled_checks
    call = exported.ModuleCall(module, tuple(platforms), *checks, tuple((x.shape, x.dtype) for x in arguments))
    compiled = context.resources.get("XLA modules", lambda: lru_cache(MAX_MODULES)(exported.compile_call))
    results = compiled(call)(arguments)
    if [x.dtype for x in results] != [dtype.storage for dtype in Tout]:
        raise invalid(f"Tout is {[d.name for d in Tout]}, but the module gives {[x.dtype.name for x in results]}")
    return results
