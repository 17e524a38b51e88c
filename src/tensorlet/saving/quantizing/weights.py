"""Finds the weights of a frozen function, and stores them as bytes with a scale for each channel."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.core import dtypes
from tensorlet.graph.form import Function, Node, Output, new_node
from tensorlet.graph.pruning import in_order
from tensorlet.graph.v1.editing import become, predecessors
from tensorlet.ops.control.functional import CALLS, LOOPS
from tensorlet.runtime.plan.inlining import first_argument
from tensorlet.saving.quantizing.rounding import TOP
from tensorlet.saving.requests import called, has_dead_tokens

FEWEST_WEIGHTS = 1024
_MOVES: dict[str, Any] = {"Reshape": np.reshape, "Transpose": np.transpose, "ExpandDims": np.expand_dims}
_CALLERS = (*CALLS, *LOOPS, "If", "StatelessIf", "Case", "StatelessCase")
_MATRIX_PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")


class Consumer(NamedTuple):
    """A node that multiplies by the weights, or looks rows up in them."""

    node: Node
    axes: tuple[int, ...]
    """Those of the weights whose places go to separate results. Negative, as the node may see another rank."""
    is_plain: bool
    """Whether it is outside all loops and branches, and takes the weights in their own shape."""


@dataclass(eq=False)
class Weights:
    node: Node
    consumers: list[Consumer]

    def __post_init__(self) -> None:
        self.array: np.ndarray = self.node.attrs["value"]
        self.axes = self.consumers[0].axes
        self.key = self.array.ctypes.data, self.array.shape, self.array.strides, self.axes
        """The same in each copy of a signature."""
        others = tuple(axis for axis in range(-self.array.ndim, 0) if axis not in self.axes)
        largest = np.abs(self.array).max(others, keepdims=True)
        self.scales = np.where(largest > 1e-30, largest / np.float32(TOP), np.float32(1))

    def as_matrices(self, channels: int) -> np.ndarray:
        """As [taps, channels, columns], where only a convolution has several taps."""
        return self.array.T[None] if self.axes == (-2,) else self.array.reshape(-1, channels, self.scales.size)

    def from_matrices(self, matrices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(matrices[0].T if self.axes == (-2,) else matrices.reshape(self.array.shape))


class Rounded(NamedTuple):
    """Weights as `levels * scales / divisors`. The scales go with the results' channels, the divisors the inputs'."""

    levels: np.ndarray
    scales: np.ndarray
    divisors: np.ndarray | None = None


def einsum_parts(node: Node) -> tuple[str, str] | None:
    """The summed letters and the new ones, if they end the input and the result in the weights' order."""
    found = re.fullmatch(r"([.a-zA-Z]+),([a-zA-Z]+)->([.a-zA-Z]+)", node.attrs["equation"].replace(" ", ""))
    if found is None:
        return None
    given, own, result = found.groups()
    summed = "".join(letter for letter in own if letter in given)
    new, rows = own[len(summed) :], given.removesuffix(summed)
    return (summed, new) if new and (summed + new, rows + summed, rows + new) == (own, given, result) else None


def _axes(node: Node, port: int) -> tuple[int, ...] | None:
    if node.op in _MATRIX_PRODUCTS and port == 1:
        return (-2,) if node.attrs.get("transpose_b") or node.attrs.get("adj_y") else (-1,)
    if node.op in ("Conv2D", "Conv3D") and port == 1:
        return (-1,)
    if node.op == "Einsum" and port == 1 and (parts := einsum_parts(node)):
        return tuple(range(-len(parts[1]), 0))
    return (-2,) if (node.op, port) in (("GatherV2", 0), ("Gather", 0), ("Conv2DBackpropInput", 1)) else None


class _UseFinder:
    def __init__(self, top: Function) -> None:
        self._top = top
        self._uses: dict[Function, dict[Output, list[tuple[Node, int]]]] = {}

    def consumers(self, function: Function, source: Output, last: int, is_reshaped: bool = False) -> Iterator[Consumer]:
        """`last` is the extent of the last axis, which a reshape must keep."""
        if function not in self._uses:
            self._uses[function] = defaultdict(list)
            for node in post_order(function.ends(), predecessors):
                for port, taken in enumerate(node.inputs):
                    self._uses[function][taken].append((node, port))
        for node, port in self._uses[function][source]:
            if (axes := _axes(node, port)) is not None:
                if axes == (-1,) or not is_reshaped:
                    yield Consumer(node, axes, function is self._top and not is_reshaped)
            elif node.op in ("Identity", "IdentityN", "StopGradient"):
                yield from self.consumers(function, Output(node, port), last, is_reshaped)
            elif port == 0 and _keeps_last_axis(node, last):
                yield from self.consumers(function, Output(node, 0), last, True)
            elif node.op in _CALLERS and (place := port - first_argument(node.op)) >= 0:
                for callee in called(node, function.graph.library):
                    yield from self.consumers(callee, callee.inputs[place], last, is_reshaped)


def _keeps_last_axis(node: Node, last: int) -> bool:
    if node.op not in ("Reshape", "ExpandDims") or node.inputs[1].node.op != "Const":
        return False
    return node.inputs[1].node.attrs["value"].ravel()[-1:].tolist() == [last if node.op == "Reshape" else 0]


def _fold_moves(function: Function) -> None:
    """Weights that are reshaped or transposed on their way become constants of that shape."""
    for node in in_order(function):
        if node.op in _MOVES and all(x.node.op == "Const" and not x.node.control for x in node.inputs):
            array, how = (x.node.attrs["value"] for x in node.inputs)
            become(node, "Const", dtype=node.dtypes[0], value=_MOVES[node.op](array, how.ravel().tolist()))


def find(function: Function) -> list[Weights]:
    if not (has_frames := has_dead_tokens(function)):
        _fold_moves(function)
    finder, found = _UseFinder(function), []
    for node in [node for node in function.graph.nodes.values() if node.op == "Const"]:
        array = node.attrs["value"]
        if node.dtypes[0] is not dtypes.float32 or array.ndim < 2 or array.size < FEWEST_WEIGHTS:
            continue
        consumers = list(finder.consumers(function, Output(node, 0), array.shape[-1]))
        if consumers and not (has_frames and node.control) and np.isfinite(array).all():
            found.append(Weights(node, consumers))
    return found


def constant(name: str, value: Any) -> Output:
    array = np.asarray(value)
    return Output(new_node(name, "Const", dtype=dtypes.as_dtype(array.dtype), value=array), 0)


class ByteStore:
    """The constants that hold a model's weights, which its signatures share."""

    def __init__(self) -> None:
        self._made: dict[Any, tuple[Rounded, Output, np.ndarray]] = {}
        """Each keeps its floats, and so their address."""
        self._spared: dict[Any, np.ndarray] = {}

    def spare(self, weights: Weights) -> None:
        """They stay as they are."""
        self._spared[weights.key] = weights.array

    def is_spared(self, weights: Weights) -> bool:
        return weights.key in self._spared

    def put(self, weights: Weights, make: Callable[[], Rounded]) -> tuple[Rounded, Output]:
        """The first form that is put stays."""
        if weights.key not in self._made:
            stored = make()
            self._made[weights.key] = stored, constant(f"{weights.node.name}/levels", stored.levels), weights.array
        return self._made[weights.key][:2]

    def get(self, weights: Weights) -> tuple[Rounded, Output]:
        return self.put(
            weights, lambda: Rounded(np.rint(weights.array / weights.scales).astype(np.int8), weights.scales)
        )

    def replace(self, weights: Weights) -> None:
        """Its node goes on giving floats."""
        if self.is_spared(weights):
            return
        (stored, levels), name = self.get(weights), weights.node.name
        floats = Output(new_node(f"{name}/widened", "Cast", [levels], DstT=dtypes.float32), 0)
        if stored.divisors is not None:
            divisors = constant(f"{name}/divisors", stored.divisors)
            floats = Output(new_node(f"{name}/evened", "RealDiv", [floats, divisors]), 0)
        become(weights.node, "Mul", [floats, constant(f"{name}/scales", stored.scales)])
