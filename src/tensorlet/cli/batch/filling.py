"""`--fill`: values for the places that a file leaves empty."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.cli.batch.cells import NO_NUMBER
from tensorlet.cli.batch.readers.base import Chunk, Column, Fill


def filled(chunk: Chunk, fills: Mapping[str, Fill]) -> tuple[dict[str, Column], Counter[int]]:
    """The chunk's columns with their gaps filled, and how many gaps each row had."""
    columns, gaps = dict(chunk.columns), Counter[int]()
    for name, fill in fills.items():
        column = columns[name]
        if isinstance(column, np.ndarray):
            if column.dtype.kind != "f" or not np.isnan(column).any():
                continue
            column = column.tolist()
        columns[name] = [_filled(value, fill, fill.length, gaps, place) for place, value in enumerate(column)]
    return columns, gaps


def _filled(value: Any, fill: Fill, count: int | None, gaps: Counter[int], place: int) -> Any:
    """A gap stands for a list of `count` values, if that is given."""
    if isinstance(fill.value, str):
        is_gap = value is None or value == ""
    elif isinstance(value, str):
        is_gap = value.strip().lower() in NO_NUMBER
        if value.startswith("["):
            with suppress(ValueError, RecursionError):  # Converting the cell reports it.
                return _filled(json.loads(value), fill, count, gaps, place)
    else:
        is_gap = value is None or (isinstance(value, float) and math.isnan(value))
    if is_gap or (value == [] and fill.fixed):
        gaps[place] += 1
        return fill.value if count is None else [fill.value] * count
    if isinstance(value, list):
        with suppress(RecursionError):
            return [_filled(item, fill, None, gaps, place) for item in value]
    return value
