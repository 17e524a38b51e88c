"""Reads the data that `tensorlet quantize` calibrates on, as batches for a signature."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tensorlet.cli import files, inputs, predict
from tensorlet.cli.batch.job import Model, Options
from tensorlet.cli.targets import Target, dimensions, usage
from tensorlet.cli.terminal import CommandError
from tensorlet.core import dtypes
from tensorlet.core.tensors import TensorSpec
from tensorlet.saving.targets import Model as Opened
from tensorlet.saving.targets import SignatureTarget

MOST_ROWS, BATCH_ROWS = 256, 8
Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _RowSampler(predict.ModelOptions):
    """Takes the model's place in `predict`, and keeps a random sample of the calls that it would get."""

    kept: list[tuple[float, Values]] = field(default_factory=list)

    def model(self, opened: Opened, target: Target) -> Model:
        rng = np.random.default_rng(0)

        def call(values: Values) -> Values:
            self.kept.append((rng.random(), {**self.constants, **{key: x.copy() for key, x in values.items()}}))
            self.kept.sort(key=lambda pair: pair[0])
            del self.kept[MOST_ROWS // max(rows := len(next(iter(values.values()))), BATCH_ROWS) + 1 :]
            return {"seen": np.ones(rows, bool)}

        return replace(super().model(opened, target), outputs={"seen": TensorSpec([None], dtypes.bool)}, call=call)


def _first_extent(target: SignatureTarget) -> int | None:
    """The batch size, if the signature fixes one."""
    return next((sizes[0] for spec in target.inputs.values() if (sizes := dimensions(spec)) and sizes[0]), None)


def _from_arrays(target: SignatureTarget, options: Sequence[str]) -> list[Values]:
    shapes = {key: [None, *sizes[1:]] for key, spec in target.inputs.items() if (sizes := dimensions(spec))}
    values = inputs.read(SignatureTarget(target.declaring(shapes)), options)
    if missing := list(target.needed_inputs(values)):
        raise CommandError(f"The calibration data lacks the input {missing[0]!r}. {usage(target.inputs)}")
    counts = {len(x) for x in values.values() if x.ndim}
    if all(target.inputs[key].shape.is_compatible_with(x.shape) for key, x in values.items()) and len(counts) != 1:
        return [values]
    size, count = _first_extent(target) or BATCH_ROWS, min(counts)
    if len(counts) > 1 or count < (_first_extent(target) or 1):
        found = ", ".join(f"{key} has {len(x)}" for key, x in values.items() if x.ndim)
        raise CommandError(f"The calibration data needs one number of rows, of a batch or more, but {found}.")
    starts = np.random.default_rng(0).permutation(range(0, max(count - size, 0) + 1, size))[: MOST_ROWS // size + 1]
    return [{key: x[start : start + size] if x.ndim else x for key, x in values.items()} for start in starts]


def _is_for_input(target: SignatureTarget, option: str) -> bool:
    is_named = "=" in option and target.find_input(option.partition("=")[0].strip()) is not None
    return is_named or option.lstrip().startswith(("[", "{")) or option.lower().endswith((*files.SUFFIXES, "]"))


def read(
    target: SignatureTarget, model: predict.ModelOptions, sources: Sequence[str], options: Options
) -> list[Values]:
    arrays = [source for source in sources if _is_for_input(target, source)]
    if tables := [source for source in sources if source not in arrays]:
        sampler, size = _RowSampler(**vars(model)), None if _first_extent(target) else BATCH_ROWS
        with tempfile.TemporaryDirectory() as scratch:
            predict.report(sampler, arrays, tables, f"{scratch}/seen", options, size, "stop", False, None)
        batches = [values for _, values in sampler.kept]
    else:
        batches = _from_arrays(target, arrays)
    if not batches:
        raise CommandError("The calibration data has no rows.")
    for key, x in (item for values in batches for item in values.items()):
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            raise CommandError(f"The calibration data for the input {key!r} has NaN or infinity.")
    return batches
