"""Stages that only saved graphs hold. Most are older forms, and do what two others do together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_bytes
from tensorlet.formats.tensor_proto import object_array
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.data.batching import batched, windowed
from tensorlet.ops.data.mapping import interleaved, mapped
from tensorlet.ops.data.ordering import repeated
from tensorlet.ops.data.recipes import UNKNOWN, Element, Recipe, bound, kept, listed, only, pull_of, recipe, stage
from tensorlet.ops.data.shuffling import shuffled
from tensorlet.ops.io.examples import Shapes, Types, parse_example
from tensorlet.ops.io.files import matching_files
from tensorlet.ops.sparse.ragged import ragged_to_variant


def _each(source: Recipe, convert: Any) -> Recipe:
    def start() -> Any:
        inner = source.start()
        return lambda: None if (element := inner()) is None else convert(element)

    return Recipe(start, source.count, source)


@stage("ListDataset")
def from_list(context: Context, tensors: Element, *, output_types: Sequence[DType]) -> Recipe:
    tensors, width = kept(context, tensors), len(output_types)
    if len(tensors) % width:
        raise invalid(f"{len(tensors)} tensors do not make elements of {width} components")
    return listed([tensors[start : start + width] for start in range(0, len(tensors), width)], *tensors)


@stage("SparseTensorSliceDataset")
def from_sparse_rows(context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> Recipe:
    indices, values, shape = kept(context, [indices, values, shape])
    if values.ndim != 1 or shape.ndim != 1 or not shape.size or indices.shape != (len(values), len(shape)):
        raise invalid(f"indices of shape {list(indices.shape)} do not fit the values and the dense shape {shape}")
    if (np.diff(rows := indices[:, 0]) < 0).any():
        raise errors.UnimplementedError(None, None, "the sparse tensor must be ordered in its first dimension")

    def elements() -> Iterator[Element]:
        for row in range(shape[0]):
            part = slice(*rows.searchsorted([row, row + 1]))
            yield indices[part, 1:], values[part], shape[1:]

    return Recipe(lambda: pull_of(elements()), max(int(shape[0]), 0))


@stage("MatchingFilesDataset", "ExperimentalMatchingFilesDataset")
def from_patterns(context: Context, patterns: np.ndarray) -> Recipe:
    def elements() -> Iterator[Element]:
        for pattern in patterns.flat:
            yield from ([np.array(path, object)] for path in matching_files(context, np.array(pattern, object)))

    patterns = patterns.copy()
    return Recipe(lambda: pull_of(elements()), UNKNOWN)


@stage("MapAndBatchDataset", "ExperimentalMapAndBatchDataset")
def mapped_batches(
    context: Context, source: Any, captured: Element, size: np.ndarray, threads: np.ndarray, drops: np.ndarray, *,
    f: Callee, preserve_cardinality: bool,
) -> Recipe:  # fmt: skip
    inner = mapped(context, source, captured, threads, f=f, preserve_cardinality=preserve_cardinality)
    return batched(context, inner, size, drops)


@stage("ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2")
def shuffled_passes(context: Context, source: Any, *given: Any, reshuffle_each_iteration: bool) -> Recipe:
    size, seed, seed2, count = given[:4]
    inner = shuffled(context, source, size, seed, seed2, reshuffle_each_iteration=reshuffle_each_iteration)
    return repeated(context, inner, count)


@stage("ParallelInterleaveDataset", "ExperimentalParallelInterleaveDataset", "LegacyParallelInterleaveDatasetV2")
def interleaved_ahead(
    context: Context, source: Any, captured: Element, cycle_length: Any, block_length: Any, *tuning: Any, f: Callee
) -> Recipe:
    return interleaved(context, source, captured, cycle_length, block_length, cycle_length, f=f)


@stage("SlidingWindowDataset", "ExperimentalSlidingWindowDataset")
def sliding_batches(context: Context, source: Any, *sizes: np.ndarray, drop_remainder: bool = True) -> Recipe:
    def joined(windows: Element) -> Element:
        return [next(iter(batched(context, window, sizes[0])))[0] for window in windows]

    return _each(windowed(context, source, *sizes, np.array(drop_remainder)), joined)


@stage("GroupByReducerDataset", "ExperimentalGroupByReducerDataset")
def reduced_by_key(
    context: Context, source: Any, *captured: Element, key_func: Callee, init_func: Callee, reduce_func: Callee,
    finalize_func: Callee,
) -> Recipe:  # fmt: skip
    source, functions = recipe(source), (key_func, init_func, reduce_func, finalize_func)
    key_of, begin, add, finish = (bound(f, kept(context, values)) for f, values in zip(functions, captured))

    def elements() -> Iterator[Element]:
        states: dict[int, Element] = {}
        for element in source:
            key = only(keys := key_of(element), np.int64, "The result of `key_func`")
            states[key] = add([*(states[key] if key in states else begin(keys)), *element])
        yield from (finish(states[key]) for key in sorted(states))

    return Recipe(lambda: pull_of(elements()), UNKNOWN, source, *functions)


@stage("ParseExampleDataset", "ParseExampleDatasetV2", "ExperimentalParseExampleDataset")
def parsed(
    context: Context, source: Any, threads: np.ndarray, defaults: Element, *, Tdense: Types,
    sparse_keys: Sequence[str], dense_keys: Sequence[str], sparse_types: Types,
    dense_shapes: Shapes, ragged_keys: Sequence[str] = (), ragged_value_types: Types = (),
    ragged_split_types: Types = (),
) -> Recipe:  # fmt: skip
    """The features come in the order of their keys, with a sparse or ragged one packed into variants."""
    groups, defaults = (sparse_keys, dense_keys, ragged_keys), kept(context, defaults)
    keys = [object_array([*map(as_bytes, group)]) for group in groups]
    if len(set(names := np.concatenate(keys).tolist())) != len(names):
        raise invalid(f"Duplicate keys are not allowed, got {names}")

    def features(element: Element) -> Element:
        indices, values, shapes, dense, ragged, splits = parse_example(
            context, element[0].ravel(), object_array([]), *keys, defaults, op_name="ParseExampleV2", Tdense=Tdense,
            sparse_types=sparse_types, dense_shapes=dense_shapes, ragged_value_types=ragged_value_types,
        )  # fmt: skip
        found = [np.fromiter(map(np.asarray, parts), object, 3) for parts in zip(indices, values, shapes)] + list(dense)
        for flat, bounds, dtype in zip(ragged, splits, ragged_split_types, strict=True):
            found.append(ragged_to_variant(context, [bounds.astype(dtype.storage)], flat, batched_input=False))
        return [feature for _, feature in sorted(zip(names, found), key=lambda pair: pair[0])]

    return _each(recipe(source), features)
