"""The methods of `Dataset` that call a function on each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorlet.base import settings
from tensorlet.core import dtypes
from tensorlet.core.tensors import TensorSpec
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.data.dataset_base import (
    AUTOTUNE,
    INDEX,
    INDICES,
    DatasetSpec,
    Name,
    as_int64,
)
from tensorlet.objects.data.elements import ElementLayout
from tensorlet.objects.data.stage_functions import StageFunction, with_state
from tensorlet.objects.tracing import effects

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2

_FLAG = TensorSpec([], dtypes.bool)


def _inner_layout(f: StageFunction, what: str) -> ElementLayout:
    if not isinstance(f.result.spec, DatasetSpec):
        raise TypeError(f"`{what}` must return a dataset, not {f.result.spec}.")
    return ElementLayout(f.result.spec.element_spec)


def mapped(
    self: DatasetV2,
    map_func: Callable[..., Any],
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    synchronous: bool | None = None,
    use_unbounded_threadpool: bool = False,
    name: Name = None,
) -> DatasetV2:
    """`map_func` of each element. With `num_parallel_calls`, slow calls run on threads; the order is kept."""
    if synchronous and num_parallel_calls is not None:
        raise ValueError("A map with `num_parallel_calls` cannot be `synchronous`.")
    f = StageFunction(map_func, self._layout, "map")
    if settings.deterministic and effects.of_function(f.form).stateful:
        num_parallel_calls = None
    op, threads = ("MapDataset", ()) if num_parallel_calls is None else ("ParallelMapDatasetV2", [num_parallel_calls])
    return self._make(op, f.result, self, f.captured, *map(as_int64, threads), f=f.form, preserve_cardinality=True)


def filtered(self: DatasetV2, predicate: Callable[..., Any], name: Name = None) -> DatasetV2:
    f = StageFunction(predicate, self._layout, "filter").require(_FLAG, "predicate")
    return self._then("FilterDataset", f.captured, predicate=f.form)


def take_while(self: DatasetV2, predicate: Callable[..., Any], name: Name = None) -> DatasetV2:
    f = StageFunction(predicate, self._layout, "take_while").require(_FLAG, "predicate")
    return self._then("TakeWhileDataset", f.captured, predicate=f.form)


def flat_map(self: DatasetV2, map_func: Callable[..., Any], name: Name = None) -> DatasetV2:
    """The elements of the datasets that `map_func` gives, one dataset after another."""
    f = StageFunction(map_func, self._layout, "flat_map")
    return self._make("FlatMapDataset", _inner_layout(f, "map_func"), self, f.captured, f=f.form)


def interleave(
    self: DatasetV2,
    map_func: Callable[..., Any],
    cycle_length: Any = None,
    block_length: Any = None,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: Name = None,
) -> DatasetV2:
    """`block_length` elements in turn from each of `cycle_length` of the datasets that `map_func` gives."""
    f = StageFunction(map_func, self._layout, "interleave")
    op = "InterleaveDataset" if num_parallel_calls is None else "ParallelInterleaveDatasetV4"
    numbers = [AUTOTUNE if cycle_length is None else cycle_length, 1 if block_length is None else block_length]
    numbers += [] if num_parallel_calls is None else [AUTOTUNE, AUTOTUNE, num_parallel_calls]
    return self._make(op, _inner_layout(f, "map_func"), self, f.captured, *map(as_int64, numbers), f=f.form)


def scan(self: DatasetV2, initial_state: Any, scan_func: Callable[..., Any], name: Name = None) -> DatasetV2:
    """`scan_func(state, element)` gives the next state and an element."""
    f, _, initial = with_state(scan_func, initial_state, self._layout, "scan", has_output=True)
    layout = ElementLayout(f.result.spec[1])
    return self._make("ScanDataset", layout, self, initial, f.captured, f=f.form, preserve_cardinality=True)


def group_by_window(
    self: DatasetV2,
    key_func: Callable[..., Any],
    reduce_func: Callable[..., Any],
    window_size: Any = None,
    window_size_func: Callable[..., Any] | None = None,
    name: Name = None,
) -> DatasetV2:
    """The elements of `reduce_func(key, window)`, for windows of elements with the same int64 key."""
    if (window_size is None) == (window_size_func is None):
        raise ValueError("`group_by_window` takes either `window_size` or `window_size_func`.")
    key_of = convert_unless_disabled(key_func)
    size_of = convert_unless_disabled(window_size_func) if window_size_func else lambda _: window_size
    key = StageFunction(lambda *x: as_int64(key_of(*x)), self._layout, "key", False).require(INDEX, "key_func")
    size = StageFunction(lambda k: as_int64(size_of(k)), INDICES, "size", False).require(INDEX, "window_size_func")
    f = StageFunction(reduce_func, ElementLayout((INDEX, self._type_spec)), "group_by_window")
    layout, captured = _inner_layout(f, "reduce_func"), (key.captured, f.captured, size.captured)
    functions = {"key_func": key.form, "reduce_func": f.form, "window_size_func": size.form}
    return self._make("GroupByWindowDataset", layout, self, *captured, **functions)
