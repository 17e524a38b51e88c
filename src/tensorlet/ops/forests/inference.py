"""Loading a forest from a model's assets, and asking it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors, extras
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, ShapeRule, host_op
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import of_kind
from tensorlet.ops.forests.loaded import LoadedForest
from tensorlet.ops.forests.screening import screened
from tensorlet.ops.rules import fixed, scalar


def _op(*names: str, shape: ShapeRule, **options: Any) -> Callable:
    return host_op(*names, shape=shape, needs=lambda _: extras.absence("ydf", "forests"), **options)


class Forest(Resource):
    _loaded: LoadedForest | None = None

    def __init__(self, name: str) -> None:
        self.name = self._source = name

    def load(self, context: Context, path: np.ndarray, prefix: str) -> None:
        if path.size != 1:
            raise invalid(f"path must be one string, got shape {list(path.shape)}")
        folder = os.fsdecode(path.item())

        def read(name: str) -> tuple[str, bytes]:
            file = context.files.check(f"{folder.rstrip('/') or '.'}/{prefix}{name}")
            return file, filesystem.for_path(file).read(file)

        files, self._source = screened(read), f"{folder.rstrip('/')}/{prefix}*"
        with self._naming_damage():
            self._loaded = LoadedForest(files)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise errors.DataLossError(None, None, f"The forest in {self._source} is damaged: {error}") from None

    @contextmanager
    def used(self) -> Iterator[LoadedForest]:
        if self._loaded is None:
            raise errors.NotFoundError(None, None, f"The forest {self.name!r} has not been loaded")
        with self._naming_damage():
            yield self._loaded


def _forest(context: Context, handles: tuple[Any, ...], identifier: str) -> Forest:
    """Older ops name their forest, and newer ones take its handle."""
    if handles:
        return of_kind(handles[0], Forest, "the handle of a forest")
    return context.resources.get(("named forest", identifier), lambda: Forest(identifier))


@_op("SimpleMLCreateModelResource", shape=scalar, constant=True)
def create(context: Context, *, container: str, shared_name: str) -> Forest:
    if shared_name or not context.name:
        return context.shared("forest", container, shared_name, Forest)
    return context.state(lambda: Forest(context.name))


@_op(
    "SimpleMLLoadModelFromPath",
    "SimpleMLLoadModelFromPathWithHandle",
    shape=scalar,
    ignores=("output_types", "allow_slow_inference"),
    lacks="A missing value follows the engine that `ydf` picks, also if `output_types` asks for leaves",
)
def load(context: Context, *inputs: Any, model_identifier: str = "", file_prefix: str = "") -> None:
    _forest(context, inputs[:-1], model_identifier).load(context, inputs[-1], file_prefix)


def _predictions_shape(c: ShapeContext) -> list[TensorShape]:
    return [TensorShape([None, c.attrs["dense_output_dim"]]), TensorShape([c.attrs["dense_output_dim"]])]


@_op("SimpleMLInferenceOp", "SimpleMLInferenceOpWithHandle", shape=_predictions_shape)
def predict(
    context: Context, *inputs: Any, dense_output_dim: int, model_identifier: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    with _forest(context, inputs[6:], model_identifier).used() as forest:
        if dense_output_dim != len(forest.labels):
            raise invalid(f"dense_output_dim is {dense_output_dim}, but the forest gives {len(forest.labels)} values")
        return forest.predictions(*inputs[:6]), forest.labels


@_op("SimpleMLInferenceLeafIndexOpWithHandle", shape=fixed([None, None]))
def leaves(context: Context, *inputs: Any) -> np.ndarray:
    with _forest(context, inputs[6:], "").used() as forest:
        return forest.leaves(*inputs[:6])
