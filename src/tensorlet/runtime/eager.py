"""The default handler behind the dispatch point: runs each op at once, on NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorlet.compiler.text  # offers native routines to host ops
import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.core import errors, kernels, registry
from tensorlet.core.context import Context, Environment
from tensorlet.core.dispatch import set_default_handler
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess

ENVIRONMENT = Environment(files=FileAccess(unrestricted=True))
"""An eager op is the user's own code, not a model's, so it may touch any file."""


def execute(op: str, inputs: list[Tensor], attrs: dict[str, Any]) -> list[Tensor]:
    facts = signature(op)
    if facts is None:
        raise errors.NotFoundError(None, None, f"Op type not registered '{op}'")
    given = tuple(tensor.dtype for tensor in inputs)
    try:
        attrs = facts.complete_attrs(attrs, given)
        if given != (expected := facts.input_dtypes(attrs)):
            raise TypeError(f"expects inputs of types {[d.name for d in expected]}, got {[d.name for d in given]}")
        kernel = kernels.bind(op, attrs)
        first = (
            Context(ENVIRONMENT, "", (op, repr(attrs) if facts.stateful else "")) if registry.OPS[op].host else NUMPY
        )
        with np.errstate(all="ignore"):
            results = kernel(first, [tensor._value for tensor in inputs])
    except kernels.KERNEL_FAULTS as error:
        raise kernels.blame(error, op, "") from error
    return [Tensor(value, dtype) for value, dtype in zip(results, facts.output_dtypes(attrs))]


set_default_handler(execute)
