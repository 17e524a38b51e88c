"""A number that changes whenever a pipeline's stages, functions or data do, but not with the names of its nodes."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource, Variable
from tensorlet.graph.form import Function
from tensorlet.graph.pruning import in_order
from tensorlet.ops.control.callbacks import Token
from tensorlet.ops.data.recipes import Recipe, recipe
from tensorlet.ops.data.shuffling import Seeds
from tensorlet.ops.io.tensor_messages import tensor_message
from tensorlet.ops.rules import scalar
from tensorlet.ops.state.table_storage import Table

_NAMES = ("metadata", "name", "shared_name")


def _outline(function: Function) -> list[Any]:
    nodes = list(dict.fromkeys([*(source.node for source in function.inputs), *in_order(function)]))
    number = {node: place for place, node in enumerate(nodes)}
    tensors = [function.outputs, *(node.inputs for node in nodes)]
    edges = [[(number[source.node], source.port) for source in sources] for sources in tensors]
    return [function.graph.jit, repr(edges), *((node.op, node.attrs) for node in nodes)]


def _content(value: Any) -> Any:
    """The bytes that stand for a value, or else a list of other values."""
    if isinstance(value, Recipe):
        if value.origin is None:
            raise errors.UnimplementedError(None, None, "a dataset that is an element of another has no fingerprint")
        return list(value.origin)
    if isinstance(function := getattr(value, "function", value), Function):
        return _outline(function)
    if isinstance(value, Mapping):
        return [pair for pair in sorted(value.items()) if pair[0] not in _NAMES]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Resource):
        held = value.value if isinstance(value, Variable) else value.export() if isinstance(value, Table) else None
        return [type(value).__name__, value.given if isinstance(value, Seeds) else held]
    if isinstance(value, np.ndarray) and value.dtype.hasobject and any(isinstance(x, Recipe) for x in value.flat):
        return [value.shape, *value.flat]
    if hasattr(value, "ndim"):
        return tensor_message(np.asarray(value) if isinstance(value, np.generic) else value).SerializeToString()
    return repr(value.number if isinstance(value, Token) else value).encode()


def fingerprint(*values: Any) -> int:
    """The values are hashed in the order of a walk, in which one that was met before is only named."""
    digest, pending = hashlib.blake2b(digest_size=8), [*values]
    seen: dict[Any, int] = {}
    while pending:
        if isinstance(value := pending.pop(), Recipe | Function | Resource):
            if value in seen:
                digest.update(b"again %d," % seen[value])
                continue
            seen[value] = len(seen)
        if isinstance(content := _content(value), bytes):
            digest.update(b"%d bytes," % len(content) + content)
        else:
            digest.update(b"%d values," % len(content))
            pending += content
    return int.from_bytes(digest.digest(), "little")


@host_op("DatasetFingerprint", shape=scalar, lacks="The number is not TensorFlow's.")
def dataset_fingerprint(context: Context, source: Any) -> np.ndarray:
    return np.array(fingerprint(recipe(source)), np.uint64)
