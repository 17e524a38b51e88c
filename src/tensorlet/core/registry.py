"""The op registry: each op's kernel and shape rule, under its TensorFlow name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tensorlet.core import signatures
from tensorlet.core.shapes import TensorShape

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


@dataclass
class ShapeContext:
    """What a shape rule knows about one node. Inputs are numbered flat, as in a GraphDef."""

    op: str
    shapes: Sequence[TensorShape]
    attrs: Mapping[str, Any]
    num_outputs: int
    value: Callable[[int], np.ndarray | None]
    """Gives an input's value if it is a constant."""
    as_shape: Callable[[int], TensorShape]
    """Reads an input that holds a shape, as far as it is known; negative extents are unknown."""
    held: Callable[[int], TensorShape] = lambda _: TensorShape(None)
    """Gives the shape of what a resource input holds."""


ShapeRule = Callable[[ShapeContext], TensorShape | Sequence[TensorShape]]
"""Returns a shape for each output, or one for all of them."""


@dataclass(frozen=True)
class OpEntry:
    name: str
    kernel: Callable[..., Any]
    shape: ShapeRule
    host: bool
    """A host kernel takes a `Context` and NumPy arrays. Any other takes an `Arrays` and can be compiled."""
    ignores: Collection[str] = ()
    """Attrs that cannot change the result. Any other attr that the kernel does not take must keep its default."""
    limits: Mapping[str, Collection[Any]] = field(default_factory=dict)
    """For an attr that is implemented in part, the values that are."""
    lacks: str = ""
    """What else the kernel leaves out or does differently, for the list of ops."""
    constant: bool = False
    """Though stateful, the node gives the same result on every run: it only names a resource."""
    needs: Callable[[Mapping[str, Any]], str | None] | None = None
    """Given a node's attrs, says what else keeps it from running, such as "without the extra tensorlet[text]"."""


OPS: dict[str, OpEntry] = {}
TRACED: dict[str, Callable[..., Any]] = {}
_loaders: list[Callable[[str | None], None]] = []


def op(*names: str, shape: ShapeRule, **options: Any) -> Callable[[Kernel], Kernel]:
    """Registers `kernel(xp, *inputs, **attrs)`, written against the array interface."""
    return _register(names, shape, False, options)


def host_op(*names: str, shape: ShapeRule, **options: Any) -> Callable[[Kernel], Kernel]:
    """Registers `kernel(context, *inputs, **attrs)`, written in plain NumPy."""
    return _register(names, shape, True, options)


def traced(*names: str) -> Callable[[Kernel], Kernel]:
    """Registers `kernel(xp, *inputs, **attrs)` for host ops, as their form in compiled code. It may call routines.

    A numeric op whose own kernel calls routines says so in the same way.
    """

    def register(kernel: Kernel) -> Kernel:
        TRACED.update(dict.fromkeys(names, kernel))
        return kernel

    return register


def _register(names: Sequence[str], shape: ShapeRule, host: bool, options: dict) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        for name in names:
            if name in OPS and not is_same_definition(OPS[name].kernel, kernel):
                raise ValueError(f"{name} already has a kernel, in {OPS[name].kernel.__module__}")
            OPS[name] = OpEntry(name, kernel, shape, host, **options)
        return kernel

    return register


def is_same_definition(old: Any, new: Any) -> bool:
    """Whether a family of ops is registering a function again, as it does if Ctrl-C cut its first import short."""
    old, new = getattr(old, "func", old), getattr(new, "func", new)
    ours = getattr(new, "__module__", "").startswith(("tensorlet.ops.", "tensorlet.runtime.", "tensorlet.autodiff."))
    return old is new or (ours and getattr(old, "__code__", None) == new.__code__)


def add_loader(loader: Callable[[str | None], None]) -> None:
    """Adds a function that imports kernels: until the named op is registered, or all of them for `None`."""
    _loaders.append(loader)


def find(name: str) -> OpEntry | None:
    if name not in OPS:
        for loader in _loaders:
            loader(name)
    return OPS.get(name)


def all_ops() -> Mapping[str, OpEntry]:
    """Those of TensorFlow's ops, and of its add-ons', that have a kernel."""
    for loader in _loaders:
        loader(None)
    return {name: OPS[name] for name in (*signatures.names(), *signatures.add_on_names()) if name in OPS}
