"""What the client can tell of a remote op's results without waiting for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorlet.base.caches import Bounded
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Graph, Node, Output, callees
from tensorlet.graph.inference import Inference
from tensorlet.ops.state.variables import ANONYMOUS
from tensorlet.runtime.devices.base import Op

_MAX_REMEMBERED = 1024
_SMALL = 64
"""Integers are followed in tensors of at most this many, which may be shapes or axes."""
_SCALAR = TensorShape([])
_remembered: Bounded[Any, list[Fact]] = Bounded(_MAX_REMEMBERED)


def fact_of(value: Any) -> Fact:
    """For a value on the client."""
    if isinstance(value, np.ndarray):
        return Fact(TensorShape(value.shape), value if value.dtype.kind == "i" and value.size <= _SMALL else None)
    return Fact(_SCALAR, held=value.shape, held_dtype=value.dtype) if isinstance(value, Variable) else Fact(_SCALAR)


def infer(op: Op, inputs: Sequence[Fact]) -> list[Fact]:
    """Answers about a function are kept with it, and so go when it does."""
    if op.type == "VarHandleOp" and op.attrs["shared_name"] != ANONYMOUS:
        return [Fact(_SCALAR)]  # It may name a variable that was declared otherwise.
    functions = callees(op.attrs)
    remembered = functions[0].derived.setdefault("remote facts", Bounded(_MAX_REMEMBERED)) if functions else _remembered
    key = op.type, *op.attrs.items(), *[fact.key() for fact in inputs]
    try:
        return remembered[key]
    except TypeError:  # a tensor among the attrs
        return _inferred(op, inputs)
    except KeyError:
        return remembered.add(key, _inferred(op, inputs))


def _inferred(op: Op, inputs: Sequence[Fact]) -> list[Fact]:
    node = Node(op.type, op.type, [_source(x.dtype) for x in op.inputs], dict(op.attrs), tuple(op.output_dtypes))
    facts = Inference().node(node, list(inputs), Graph())
    return [fact if dtype.is_integer else fact.without_value() for fact, dtype in zip(facts, op.output_dtypes)]


@cache
def _source(dtype: DType) -> Output:
    return Output(Node("input", "_Arg", [], {}, (dtype,)), 0)
