"""`Dataset.rejection_resample`.

The target distribution is a mixture: as large a share as can be of the data as it is, and the rest from a copy that
drops elements of each class at the right rate.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.data.dataset_base import Name
from tensorlet.objects.graphs.seeds import seed_attrs

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2

_BATCH, _PRIOR = 32, 10
"""An estimate is renewed after so many elements, and starts as if each class had been seen so often."""


def _floats(values: Any) -> Tensor:
    return ops.Cast(as_tensor(values), DstT=dtypes.float32)


def _estimates(classes: DatasetV2, target: Tensor) -> DatasetV2:
    """For each element, the distribution of the classes up to the end of its batch."""

    def count(seen: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        added = ops.UnsortedSegmentSum(ops.OnesLike(ops.Cast(batch, DstT=seen.dtype)), batch, ops.Size(seen))
        seen = seen + ops.Reshape(added, ops.Shape(seen))
        return seen, ops.Tile(_floats(seen / ops.Sum(seen, 0))[None], [_BATCH, 1])

    return classes.batch(_BATCH).scan(ops.Cast(ops.ZerosLike(target), DstT=dtypes.int64) + _PRIOR, count).unbatch()


def rejection_resample(
    self: DatasetV2,
    class_func: Callable[..., Any],
    target_dist: Any,
    initial_dist: Any = None,
    seed: Any = None,
    name: Name = None,
) -> DatasetV2:
    """Pairs of a class and an element, with the classes in the shares of `target_dist`."""
    target, class_of = _floats(target_dist), convert_unless_disabled(class_func)
    is_spread = type(self.element_spec) is tuple
    labelled = self._mapped(lambda *parts: (class_of(*parts), parts if is_spread else parts[0]))

    def rates(initial: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that the copy keeps each class, and the share of the data as it is."""
        ratios = target / (initial + np.finfo(np.float32).tiny)
        least = ops.Min(ratios, 0)
        return (ratios - least) / (ops.Max(ratios, 0) - least), least

    def is_kept(chances: tuple[Tensor, Tensor], pair: tuple[Tensor, Any]) -> Tensor:
        draw = ops.RandomUniform(np.zeros(0, np.int32), dtype=dtypes.float32, **seed_attrs(seed))
        return draw < ops.GatherV2(chances[0], pair[0], 0)

    if initial_dist is None:
        plan = _estimates(labelled._mapped(lambda label, _: label), target)._mapped(rates)
    else:
        chances, share = rates(_floats(initial_dist))
        if state.graph is None and share == 1:
            return labelled
        plan = self.from_tensors((chances, share)).repeat()
    thinned = self.zip(plan, labelled).filter(is_kept)._mapped(lambda _, pair: pair)
    weights = plan._mapped(lambda _, share: ops.Pack([share, ops.Maximum(1 - share, 0.0)]))
    return self.sample_from_datasets([labelled, thinned], weights, seed, stop_on_empty_dataset=True)
