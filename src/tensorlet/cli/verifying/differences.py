"""How far one array is from another, against a tolerance that suits its dtype."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core.dtypes import DType

_DEFAULTS = {"float32": (1e-4, 1e-5), "float64": (1e-9, 1e-10), "float16": (1e-2, 2e-3), "bfloat16": (5e-2, 2e-2)}
"""`rtol`, and `atol` for a tensor whose values reach 1. A sum's rounding grows with its terms, and so does `atol`."""
_COARSEST = 0.25, 0.125


@dataclass(frozen=True)
class Tolerance:
    """None stands for the dtype's default. Integers, booleans and strings must be equal."""

    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True)
class Difference:
    excess: float
    """The worst element's difference, in tolerances. It is infinite for what rounding cannot explain."""
    facts: dict[str, Any]

    @property
    def departs(self) -> bool:
        return self.excess > 1


def _shown(value: Any) -> str:
    return repr(value[:60]) if isinstance(value, bytes) else str(value)


def compare(got: np.ndarray, want: np.ndarray, dtype: DType, tolerance: Tolerance) -> Difference:
    """NaN equals NaN, and an infinity equals only itself."""
    facts: dict[str, Any] = {"dtype": dtype.name, "shape": list(got.shape), "expected_shape": list(want.shape)}
    facts |= {"largest_difference": None, "departing": 0, "elements": got.size, "worst": None}
    if got.shape != want.shape:
        return Difference(math.inf, facts | {"departing": got.size})
    ours, theirs = got.ravel(), want.ravel()
    with np.errstate(all="ignore"):
        if dtype.is_floating or dtype.is_complex:
            a, b = (array.astype(complex if dtype.is_complex else float) for array in (ours, theirs))
            gaps = np.where(
                (a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf)
            )
            sizes = np.where(np.isfinite(b), abs(b), 0)
            rtol, atol = _DEFAULTS.get(dtype.real_dtype.name, _COARSEST)
            atol = atol * float(sizes.max(initial=1)) if tolerance.atol is None else tolerance.atol
            allowed = atol + (rtol if tolerance.rtol is None else tolerance.rtol) * sizes
            excess = np.where(gaps == 0, 0, gaps / allowed)
        else:
            differs = ours != theirs
            excess, gaps = np.where(differs, np.inf, 0), differs.astype(float)
            if ours.dtype.kind in "iu":
                gaps[differs] = abs(ours[differs].astype(object) - theirs[differs].astype(object))
    largest = float(gaps.max(initial=0))
    facts |= {"largest_difference": largest if largest < math.inf else "Infinity", "departing": int((excess > 1).sum())}
    if largest:
        at = int(np.where(excess > 1, gaps, 0).argmax() if facts["departing"] else gaps.argmax())
        index = [*map(int, np.unravel_index(at, got.shape))]
        facts["worst"] = {"index": index, "got": _shown(ours[at]), "expected": _shown(theirs[at])}
    return Difference(float(excess.max(initial=0)), facts)


def worst(got: Iterable[Any], want: Iterable[Any], dtypes: Iterable[DType], tolerance: Tolerance) -> Difference:
    """Of several tensors, the one that is furthest off."""
    found = [compare(*triple, tolerance) for triple in zip(got, want, dtypes)]
    return max(found, key=lambda difference: difference.excess, default=Difference(0, {}))
