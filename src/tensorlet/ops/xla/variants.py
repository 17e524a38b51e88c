"""Declares the op that stands for one of TensorFlow's in a function that has `jit_compile=True`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import registry, signatures
from tensorlet.core.signatures import OpSignature

VARIANTS: dict[str, str] = {}
"""For each op that XLA computes differently, the name of the op that does as XLA does."""


def variant(*names: str, host: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a kernel for the inputs and attrs of each of the named ops. Its `op_name` ends in `UnderXla`."""

    def register(kernel: Callable[..., Any]) -> Callable[..., Any]:
        for name in names:
            facts, plain, own = signatures.signature(name), registry.find(name), f"{name}UnderXla"
            assert facts is not None
            assert plain is not None
            signatures.declare(
                OpSignature(own, facts.inputs, facts.outputs, [*facts.attrs.values()], facts.stateful), True
            )
            (registry.host_op if host else registry.op)(own, shape=plain.shape, ignores=plain.ignores)(kernel)
            VARIANTS[name] = own
        return kernel

    return register


def original(op_name: str) -> str:
    return op_name.removesuffix("UnderXla")
