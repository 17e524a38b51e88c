"""Joins requests' inputs into one call, and divides its outputs among them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import numpy as np

from tensorlet.serving.configs import BatchRules
from tensorlet.serving.engine import Named
from tensorlet.serving.servables import ServedSignature


class _NotByRow(Exception):
    """An output does not have a row for each row of the inputs."""


def rows_of(inputs: Named) -> int:
    """0 unless all inputs have a first axis, of one length."""
    lengths = {array.shape[0] if array.ndim else 0 for array in inputs.values()}
    return lengths.pop() if len(lengths) == 1 else 0


def run_together(signature: ServedSignature, requests: Sequence[Named]) -> list[Named]:
    """The outputs for each. Several requests must differ only in their number of rows."""
    if (rules := signature.rules) is not None and all(counts := [*map(rows_of, requests)]):
        total = sum(counts)
        if len(requests) > 1 or total > rules.most_rows or (rules.sizes and total not in rules.sizes):
            joined, step = _joined(requests), rules.most_rows
            with suppress(_NotByRow):
                parts = [_run_filled(signature, rules, _rows(joined, at, at + step)) for at in range(0, total, step)]
                outputs = _joined(parts)
                return [_rows(outputs, start, end) for start, end in pairwise([0, *accumulate(counts)])]
    return [signature.run(inputs) for inputs in requests]


def _run_filled(signature: ServedSignature, rules: BatchRules, inputs: Named) -> Named:
    count = rows_of(inputs)
    size = next((size for size in rules.sizes if size >= count), count)
    outputs = signature.run(_joined([inputs, *[_rows(inputs, 0, 1)] * (size - count)]))
    if rows_of(outputs) != size:
        raise _NotByRow
    return _rows(outputs, 0, count)


def _joined(parts: Sequence[Named]) -> Named:
    if any(part[name].shape[1:] != array.shape[1:] for part in parts for name, array in parts[0].items()):
        raise _NotByRow
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rows(arrays: Named, start: int, end: int) -> Named:
    return {name: array[start:end] for name, array in arrays.items()}
