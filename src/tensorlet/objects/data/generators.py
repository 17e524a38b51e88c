"""The dataset of a Python generator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.graph.form import Function, Graph, new_node
from tensorlet.objects.data.elements import ElementLayout, as_value, leaves_like
from tensorlet.objects.tracing.py_functions import eagerly
from tensorlet.ops.control.callbacks import Token


@dataclass(eq=False)
class _Running:
    """A pass's state, which is a variant. So the generator is closed when the pass is dropped."""

    items: Iterator[Any]
    shape = ()
    ndim = 0


def _calling(function: Callable[..., Any], takes: Sequence[DType], gives: Sequence[DType]) -> Function:
    """A function of one node, which calls Python."""
    arguments = [new_node(f"argument_{n}", "_Arg", T=dtype, index=n) for n, dtype in enumerate(takes)]
    inputs = [node.outputs[0] for node in arguments]
    call = new_node("generator", "PyFunc", inputs, token=Token.of(function), Tout=tuple(gives))
    return Function("from_generator", Graph({node.name: node for node in (*arguments, call)}), inputs, call.outputs)


def _value(item: Any, spec: Any) -> Any:
    try:
        value = as_value(item, spec)
    except TypeError:  # as in TensorFlow, Python's numbers are cast as freely as NumPy's
        value = as_value(np.asarray(item), spec)
    if type(value) is Tensor and type(spec) is TensorSpec:
        fits = spec.shape.is_compatible_with(value._value.shape)
    else:
        fits = spec.value_type is type(None) if value is None else spec.is_compatible_with(value)
    if not fits:
        found = f"shape {value.shape}" if isinstance(value, Tensor) else getattr(value, "_type_spec", value)
        raise TypeError(f"it has a value of {found} in place of {spec}")
    return value


def generated(generator: Callable[..., Iterable[Any]], args: Any, layout: ElementLayout) -> Tensor:
    """The variant of a dataset that calls `generator(*args)` for each pass."""
    if not callable(generator):
        raise TypeError(f"`generator` must be a Python callable, but is a {type(generator).__name__}.")
    arguments = [as_tensor(x) for x in (() if args is None else args)]

    def begin(values: Sequence[Any]) -> list[Any]:
        with eagerly():
            return [_Running(iter(generator(*[x.copy() if x.ndim else x[()] for x in values])))]

    def advance(values: Sequence[Any]) -> list[Any]:
        with eagerly():
            item = next(values[0].items)
            try:
                pairs = zip(leaves_like(layout.spec, item), layout.leaves)
                return [x._value for x in layout.encode([_value(leaf, spec) for leaf, spec in pairs])]
            except (TypeError, ValueError) as error:
                raise TypeError(f"`generator` yielded an element that does not fit {layout.spec}: {error}") from error

    functions = {
        "init_func": _calling(begin, [x.dtype for x in arguments], [dtypes.variant]),
        "next_func": _calling(advance, [dtypes.variant], layout.types),
        "finalize_func": _calling(lambda _: [], [dtypes.variant], []),
    }
    return ops.GeneratorDataset(arguments, [], [], **functions, **layout.attrs)
