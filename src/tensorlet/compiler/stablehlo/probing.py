"""Tries a serialized module in a process of its own, because MLIR's reader can crash on damaged bytes."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys

from tensorlet.base.caches import Bounded
from tensorlet.core.arrays import invalid

_REFUSED = 65
_SCRIPT = f"""
import sys
sys.path[:] = sys.argv[1:]
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, sdy, stablehlo

context, registry = ir.Context(), ir.DialectRegistry()
_jax_mlir_ext.register_dialects(registry)
context.append_dialect_registry(registry)
context.load_all_available_dialects()
for dialect in (chlo, sdy, stablehlo):
    dialect.register_dialect(context)
try:
    _jax.mlir.deserialize_portable_artifact(sys.stdin.buffer.read(), context).operation.verify()
except Exception as error:
    print(error, file=sys.stderr)
    sys.exit({_REFUSED})
"""
_readable: Bounded[bytes, bool] = Bounded(4096)


def refuse_if_damaged(module: bytes) -> None:
    """Does nothing where there is no interpreter to start, as in a frozen application."""
    digest = hashlib.sha256(module).digest()
    if digest in _readable or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return
    command = [sys.executable, "-c", _SCRIPT, *map(str, sys.path)]
    try:
        child = subprocess.run(command, input=module, capture_output=True)
    except OSError:
        return
    if child.returncode not in (0, 1):  # 1 is a failure to start
        said = child.stderr.decode(errors="replace").strip()[:2000]
        if "vhlo" in said:
            said += "\nIf a newer JAX exported it, upgrade jax, for which Python 3.11 is too old."
        raise invalid(f"Cannot deserialize the module: {said if child.returncode == _REFUSED else 'it is damaged'}")
    _readable.add(digest, True)
