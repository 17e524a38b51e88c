"""Loops over the first axis of tensors: `map_fn`, `scan` and the folds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.graph.facts import Fact
from tensorlet.objects import nest
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.composite import RaggedTensor, RaggedTensorSpec, SparseTensor, SparseTensorSpec
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.ragged import count_rows
from tensorlet.objects.tensor_array import TensorArray
from tensorlet.objects.tracing.calling import call
from tensorlet.objects.tracing.control_flow import while_loop
from tensorlet.objects.tracing.func_graph import FuncGraph
from tensorlet.objects.tracing.views import TraceView


class _Rows:
    """A structure of tensors, dense, sparse or ragged, that have equally many rows."""

    def __init__(self, fn: Any, elems: Any) -> None:
        if not callable(fn):
            raise TypeError(f"The provided function {fn!r} is not callable.")
        self.elems = nest.map_structure(
            lambda x: x if isinstance(x, RaggedTensor | SparseTensor) else as_tensor(x), elems
        )
        flat = nest.flatten(self.elems)
        if not flat or any(x.shape.rank == 0 for x in flat):
            raise ValueError(f"`elems` must have tensors of at least one dimension, not {[x.shape for x in flat]}.")
        extents = {x.shape[0] for x in flat} - {None}
        if len(extents) > 1:
            raise ValueError(f"The tensors of `elems` must have equally many rows, but have {sorted(extents)}.")
        self.count: Any = extents.pop() if extents else _count(flat[0])
        self._readers = [*map(_reader, flat)]

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self.elems, [read(index) for read in self._readers])


def _count(x: Any) -> Tensor:
    return ops.Cast(x.dense_shape[0], DstT=dtypes.int32) if isinstance(x, SparseTensor) else count_rows(x, dtypes.int32)


def _sparse_row(x: SparseTensor, index: Any) -> SparseTensor:
    inside = ops.Equal(x.indices[:, 0], ops.Cast(index, DstT=dtypes.int64))
    row = SparseTensor(x.indices[:, 1:][inside], x.values[inside], x.dense_shape[1:])
    row.set_shape(x.shape[1:])
    return row


def _reader(x: Any) -> Callable[[Any], Any]:
    if isinstance(x, SparseTensor):
        return lambda index: _sparse_row(x, index)
    return x.__getitem__ if isinstance(x, RaggedTensor) else TensorArray(x.dtype, 0).unstack(x).read


def _finished(result: Any, back_prop: bool) -> Any:
    return result if back_prop else nest.map_structure(ops.StopGradient, result, expand_composites=True)


class _Collector:
    """Collects one leaf of the results. Rows of a ragged result are kept as their values and row lengths."""

    def __init__(self, spec: Any, count: Any, infer_shape: bool) -> None:
        self.spec, self.ragged = spec, isinstance(spec, RaggedTensorSpec)
        if isinstance(spec, SparseTensorSpec):
            self.arrays = [TensorArray(dtypes.string, count, element_shape=[3])]
        elif self.ragged:
            parts = [spec.dtype, *[spec.row_splits_dtype] * (spec.ragged_rank + 1)]
            self.arrays = [TensorArray(dtype, count, infer_shape=False) for dtype in parts]
        else:
            shape, dtype = (spec.shape, spec.dtype) if isinstance(spec, TensorSpec) else (None, as_dtype(spec))
            self.arrays = [TensorArray(dtype, count, infer_shape=infer_shape, element_shape=shape)]

    def parts(self, row: Any) -> list[Any]:
        if isinstance(self.spec, SparseTensorSpec):
            return [ops.SerializeSparse(row.indices, row.values, row.dense_shape)]
        if not self.ragged:
            return [row]
        lengths: list[Tensor] = []
        while isinstance(row, RaggedTensor):
            lengths, row = [*lengths, row.row_lengths()], row.values
        if len(lengths) != self.spec.ragged_rank:
            raise ValueError(f"`fn` must return values that fit {self.spec}, but their ragged rank is {len(lengths)}.")
        self._tail = (row := as_tensor(row)).shape[1:]
        return [row, ops.Shape([*lengths, row][0], out_type=self.spec.row_splits_dtype)[:1], *lengths]

    def result(self, arrays: list[TensorArray]) -> Any:
        if isinstance(self.spec, SparseTensorSpec):
            return SparseTensor(*ops.DeserializeManySparse(arrays[0].stack(), dtype=self.spec.dtype))
        if not self.ragged:
            return arrays[0].stack()
        tails = [getattr(self, "_tail", TensorShape([])), *[TensorShape([])] * (len(arrays) - 1)]
        values, *lengths = (
            TensorArray(array.dtype, flow=array.flow, element_shape=TensorShape([None]) + tail).concat()
            for array, tail in zip(arrays, tails)
        )
        return RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)


def _row_spec(x: Any) -> Any:
    if isinstance(x, SparseTensor):
        return SparseTensorSpec(x.shape[1:], x.dtype)
    if not isinstance(x, RaggedTensor):
        return x.dtype
    return RaggedTensorSpec(x.shape[1:], x.dtype, x.ragged_rank - 1, x.row_splits.dtype)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Stacks `fn` of each row. `fn_output_signature` has the results' dtypes or specs, if not those of `elems`."""
    rows, signature = _Rows(fn, elems), dtype if fn_output_signature is None else fn_output_signature
    signature = nest.map_structure(_row_spec, rows.elems) if signature is None else signature
    columns = [_Collector(spec, rows.count, infer_shape) for spec in nest.flatten(signature)]

    def step(index: Any, arrays: list[list[TensorArray]]) -> Any:
        result = convert_unless_disabled(fn)(rows[index])
        nest.assert_same_structure(signature, result, check_types=False)
        parts = map(_Collector.parts, columns, nest.flatten(result))
        return index + 1, [[array.write(index, x) for array, x in zip(*pair)] for pair in zip(arrays, parts)]

    initial = [0, [column.arrays for column in columns]]
    with name_scope(name or "map"):
        _, arrays = while_loop(lambda index, _: index < rows.count, step, initial)
    return _finished(nest.pack_sequence_as(signature, [*map(_Collector.result, columns, arrays)]), back_prop)


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """As `map_fn`, but `fn` is traced, which gives the results' types, and a tensor with one row serves every row."""
    fn, elems = convert_unless_disabled(fn), nest.map_structure(as_tensor, elems)
    count = ops.Shape(max(nest.flatten(elems), key=lambda x: x.shape[0] != 1))[0]

    with FuncGraph("row", inline=True).tracing() as graph:
        index = graph.placeholder(dtypes.int32, Fact(TensorShape([])))
        result = nest.map_structure(
            as_tensor, fn(nest.map_structure(lambda x: x[0 if x.shape[0] == 1 else index], elems))
        )
        graph.outputs = [*map(graph.own, nest.flatten(result))]
    graph.finish()
    function = TraceView(graph, [index, *graph.internal_captures], graph.outputs).function
    specs = nest.map_structure(nest.spec_of, result)

    def row(position: Any) -> Any:
        return nest.fill_specs(specs, call(function, [as_tensor(position), *graph.external_captures]))

    return map_fn(row, ops.Range(0, count, 1), fn_output_signature=specs)


def _accumulate(fn: Any, elems: Any, initializer: Any, reverse: bool, keep: bool, infer_shape: bool, name: str) -> Any:
    """The last value of the accumulator, or with `keep` all of them, stacked."""
    rows = _Rows(fn, elems)

    def place(step: Any) -> Any:
        return rows.count - 1 - step if reverse else step

    def written(arrays: list[TensorArray], step: Any, value: Any) -> list[TensorArray]:
        return [array.write(place(step), x) for array, x in zip(arrays, nest.flatten(value))]

    def advance(step: Any, value: Any, arrays: list[TensorArray]) -> Any:
        result = fn(value, rows[place(step)])
        nest.assert_same_structure(value, result, check_types=False)
        return step + 1, result, written(arrays, step, result)

    value: Any = rows[place(0)] if initializer is None else nest.map_structure(as_tensor, initializer)
    kept: list[Tensor] = nest.flatten(value) if keep else []
    arrays = [TensorArray(x.dtype, rows.count, element_shape=x.shape if infer_shape else None) for x in kept]
    initial = (
        [as_tensor(1, dtypes.int32), value, written(arrays, 0, value)] if initializer is None else [0, value, arrays]
    )
    with name_scope(name):
        _, value, arrays = while_loop(lambda step, *_: step < rows.count, advance, initial)
    return nest.pack_sequence_as(value, [array.stack() for array in arrays]) if keep else value


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stacks the values that `accumulator = fn(accumulator, row)` goes through."""
    return _finished(_accumulate(fn, elems, initializer, reverse, True, infer_shape, name or "scan"), back_prop)


def _fold(reverse: bool, default_name: str) -> Callable[..., Any]:
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last value of `accumulator = fn(accumulator, row)`; `foldr` starts from the last row."""
        return _finished(_accumulate(fn, elems, initializer, reverse, False, False, name or default_name), back_prop)

    fold.__name__ = fold.__qualname__ = default_name
    return fold


foldl, foldr = _fold(False, "foldl"), _fold(True, "foldr")
