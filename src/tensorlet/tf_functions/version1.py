"""The functions that do something else in version 1 than in version 2, or that only version 1 has.

`tensorlet.compat.v1` adds the alternative names of their parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, as_tensors, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows
from tensorlet.objects.ragged import (
    RaggedTensor,
    combine,
    count_rows,
    ensure,
    equal_vectors,
    is_ragged,
    ragged_or_dense,
    take,
)
from tensorlet.objects.sparse import SparseTensor
from tensorlet.objects.tracing.py_functions import numpy_function
from tensorlet.objects.values import convert_to_tensor
from tensorlet.runtime.devices import device_scope
from tensorlet.tf_functions import sparse, strings
from tensorlet.tf_functions.array import selection
from tensorlet.tf_functions.image.boxes import draw_bounding_boxes as _draw_bounding_boxes
from tensorlet.tf_functions.image.images import each_resized, fitted, resizing
from tensorlet.tf_functions.math.numbers import cast, clip_by_norm
from tensorlet.tf_functions.nn import activations, candidates, convolutions, embeddings, sequences
from tensorlet.tf_functions.operands import TensorLike, binary, known_rank
from tensorlet.tf_functions.random import sampling


def _caster(dtype: dtypes.DType, default_name: str) -> Callable[..., Any]:
    return lambda x, name=default_name: cast(x, dtype, name)


to_float, to_double = _caster(dtypes.float32, "ToFloat"), _caster(dtypes.float64, "ToDouble")
to_int32, to_int64 = _caster(dtypes.int32, "ToInt32"), _caster(dtypes.int64, "ToInt64")
to_complex64, to_complex128 = _caster(dtypes.complex64, "ToComplex64"), _caster(dtypes.complex128, "ToComplex128")
to_bfloat16 = _caster(dtypes.bfloat16, "ToBFloat16")


def floor_div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return binary("FloorDiv", x, y, name)


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divides as Python 2 did: the quotient of integers is rounded down."""
    if is_ragged(x) or is_ragged(y):
        return combine(div, x, y)
    x, y = as_tensors(x, y)
    return (ops.FloorDiv if x.dtype.is_integer else ops.RealDiv)(x, y, name=name or "div")


def device(device_name_or_function: Any) -> Any:
    """As `tf.device`, but a graph also takes a function from an operation to its device."""
    if callable(device_name_or_function) and state.graph is not None:
        return state.graph.device(device_name_or_function)
    return device_scope.device(device_name_or_function)


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    return numpy_function(func, inp, Tout, stateful=stateful, name=name)


def batch_to_space(input: TensorLike, crops: TensorLike, block_size: int, name: str | None = None) -> Tensor:
    return ops.BatchToSpace(input, crops, block_size=block_size, name=name)


def space_to_batch(input: TensorLike, paddings: TensorLike, block_size: int, name: str | None = None) -> Tensor:
    return ops.SpaceToBatch(input, paddings, block_size=block_size, name=name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """Unlike `tf.where`, this does not broadcast, and a `condition` of lower rank picks whole rows."""
    if x is None or y is None:
        return selection.where(condition, x, y, name)
    if not any(map(is_ragged, (condition, x, y))):
        return ops.Select(condition, x, y, name=name)
    condition, x, y = map(ragged_or_dense, (condition, x, y))
    if is_ragged(condition) and is_ragged(x) and is_ragged(y):
        same = equal_vectors(x.row_splits, y.row_splits) & equal_vectors(x.row_splits, condition.row_splits)
        splits = ensure(x.row_splits, same, "The operands' rows differ in length")
        return RaggedTensor(where(condition.values, x.values, y.values), splits)
    if is_ragged(condition) or condition.shape.rank not in (1, None):
        raise ValueError("With ragged operands, `condition` must be a vector, or all three must be ragged.")
    rows = ops.Range(0, count_rows(x), 1)
    return take(ragged_rows.concat([x, y], 0), ops.Select(condition, rows, rows + count_rows(x)))


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """`tf.gather`, where all axes of `indices` but the last are batch axes."""
    indices = ragged_or_dense(indices)
    return selection.gather(params, indices, batch_dims=known_rank(indices, "batch_gather") - 1, name=name)


def setdiff1d(x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    """The elements of `x` that `y` lacks, and their positions."""
    return ops.ListDiff(x, y, out_idx=index_dtype, name=name)


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: str | None = None) -> Tensor:
    """Scales down until the L2 norm over the number of elements is at most `clip_norm`."""
    t = as_tensor(t)
    return clip_by_norm(t, cast(ops.Size(t), t.dtype) * clip_norm, name=name)


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    parts = sparse_indices, output_shape, sparse_values, default_value
    return ops.SparseToDense(*parts, validate_indices=validate_indices, name=name)


def reduce_sum_sparse(sp_input: Any, axis: Any = None, keepdims: Any = None) -> SparseTensor:
    return sparse.reduce_sum(sp_input, axis, keepdims, True)


def reduce_max_sparse(sp_input: Any, axis: Any = None, keepdims: Any = None) -> SparseTensor:
    return sparse.reduce_max(sp_input, axis, keepdims, True)


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not sparse.is_sparse(value):
        return convert_to_tensor(value, dtype, name=name)
    if (value := sparse.sparse_of(value)).dtype != (dtype or value.dtype):
        raise RuntimeError(f"Expected a SparseTensor of {dtype!r}, not of {value.dtype!r}.")
    return value


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not isinstance(value, IndexedSlices):
        return convert_to_tensor(value, dtype, name=name)
    as_tensor(value.values, dtype)  # refuses another dtype
    return value


def _sparse_wanted(result_type: str) -> bool:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError("result_type must be 'RaggedTensor' or 'SparseTensor'.")
    return result_type == "SparseTensor"


def split(
    input: TensorLike, sep: Any = None, maxsplit: int = -1, result_type: str = "SparseTensor", name: str | None = None
) -> Any:
    """As `tf.strings.split`, but the result is sparse, and a scalar counts as a vector of one."""
    x = ragged_or_dense(input, dtypes.string)
    pieces = strings.split(ops.ExpandDims(x, 0) if x.shape.rank == 0 else x, sep, maxsplit, name)
    return pieces.to_sparse() if _sparse_wanted(result_type) else pieces


def string_split(
    source: TensorLike, sep: Any = " ", skip_empty: bool = True, result_type: str = "SparseTensor", name: Any = None
) -> Any:
    """Cuts at each of the characters in `sep`."""
    pieces = SparseTensor(*ops.StringSplit(source, sep, skip_empty=skip_empty, name=name))
    return pieces if _sparse_wanted(result_type) else RaggedTensor.from_sparse(pieces)


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def _resizer(op: str) -> Callable[..., Tensor]:
    def resize(
        images: Any, size: Any, align_corners: bool = False, name: str | None = None, half_pixel_centers: bool = False
    ) -> Tensor:
        return getattr(ops, op)(
            images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
        )

    return resize


resize_bicubic, resize_bilinear = _resizer("ResizeBicubic"), _resizer("ResizeBilinear")
resize_nearest_neighbor = _resizer("ResizeNearestNeighbor")


def resize_area(images: TensorLike, size: TensorLike, align_corners: bool = False, name: str | None = None) -> Tensor:
    return ops.ResizeArea(images, size, align_corners=align_corners, name=name)


def resize(
    images: TensorLike,
    size: TensorLike,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Samples at the corners of pixels, not their centres. Images known to have the size already keep their dtype."""
    resizers = [resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area]
    methods = dict(enumerate(resizers)) | dict(zip(["bilinear", "nearest", "bicubic", "area"], resizers))
    if method not in methods:
        raise ValueError(f"There is no resize method {method!r} in version 1.")
    if is_ragged(images):
        nearest = methods[method] is resize_nearest_neighbor
        return each_resized(
            images, size, lambda x: resize(x, size, method, align_corners, preserve_aspect_ratio), nearest
        )
    x, size, _ = resizing(convert_to_tensor(images), size, preserve_aspect_ratio)
    if (target := static_value(size)) is not None and x.shape.as_list()[-3:-1] == target.tolist():
        return x
    if x.shape.rank == 3:
        return ops.Squeeze(methods[method](x[None], size, align_corners), squeeze_dims=[0], name=name)
    return methods[method](x, size, align_corners, name)


def resize_image_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    return fitted(image, target_height, target_width, lambda x, size: resize(x, size, method, align_corners))


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": uniform_noise}
    return ops.ExtractGlimpse(input, size, offsets, name=name, **attrs)


def draw_bounding_boxes(images: TensorLike, boxes: TensorLike, name: str | None = None, colors: Any = None) -> Tensor:
    return _draw_bounding_boxes(images, boxes, colors, name)


def dropout(
    x: Any, keep_prob: Any = None, noise_shape: Any = None, seed: Any = None, name: Any = None, rate: Any = None
) -> Any:
    """The second argument is the share that is kept, not the share that is dropped."""
    if (keep_prob is None) == (rate is None):
        raise ValueError("Give dropout either `keep_prob` or `rate`.")
    return sampling.dropout(convert_to_tensor(x), 1.0 - keep_prob if rate is None else rate, noise_shape, seed, name)


def xw_plus_b(x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None) -> Tensor:
    return ops.BiasAdd(ops.MatMul(x, weights), biases, name=name or "xw_plus_b")


def relu_layer(x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None) -> Tensor:
    return ops.Relu(xw_plus_b(x, weights, biases), name=name or "relu_layer")


def conv2d_backprop_input(
    input_sizes: Any, filter: Any, out_backprop: Any, padding: Any, data_format: str, name: Any = None, **sizes: Any
) -> Tensor:
    inputs = [input_sizes, filter, out_backprop]
    return convolutions.slope("Conv2DBackpropInput", inputs, padding, data_format, name, **sizes)


def conv2d_backprop_filter(
    input: Any, filter_sizes: Any, out_backprop: Any, padding: Any, data_format: str, name: Any = None, **sizes: Any
) -> Tensor:
    inputs = [input, filter_sizes, out_backprop]
    return convolutions.slope("Conv2DBackpropFilter", inputs, padding, data_format, name, **sizes)


embedding_lookup = embeddings.with_strategy(embeddings.embedding_lookup, "params")
embedding_lookup_sparse = embeddings.with_strategy(sequences.embedding_lookup_sparse, "params")
safe_embedding_lookup_sparse = embeddings.with_strategy(sequences.safe_embedding_lookup_sparse, "embedding_weights")
nce_loss = embeddings.with_strategy(candidates.nce_loss, "weights", "biases")
sampled_softmax_loss = embeddings.with_strategy(candidates.sampled_softmax_loss, "weights", "biases")


def dilation2d(input: Any, filter: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    return convolutions.dilation2d(input, filter, strides, padding, "NHWC", rates, name)


def erosion2d(value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    return convolutions.erosion2d(value, kernel, strides, padding, "NHWC", rates, name)


def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """No gradient reaches the labels."""
    return activations.softmax_cross_entropy_with_logits(ops.StopGradient(labels), logits, axis, name)


def ctc_loss(
    labels: Any, inputs: TensorLike, sequence_length: TensorLike, time_major: bool = True, **attrs: bool
) -> Tensor:
    """The labels are sparse, and the blank is the last class."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"`labels` must be a SparseTensor, not {type(labels).__name__}.")
    logits = inputs if time_major else ops.Transpose(inputs, [1, 0, 2])
    return ops.CTCLoss(logits, labels.indices, labels.values, sequence_length, **attrs)[0]


def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    *parts, scores = ops.CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=merge_repeated
    )
    return [*map(SparseTensor, *parts)], scores


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, ...]:
    """The normalized `x`, and the mean and variance moved towards those of the batch."""
    if (not is_training or exponential_avg_factor != 1.0) and (mean is None or variance is None):
        raise ValueError("`mean` and `variance` must be given unless `is_training` and `exponential_avg_factor` is 1.")
    moments: list[Any] = [[] if moment is None else moment for moment in (mean, variance)]
    attrs = {"epsilon": epsilon, "exponential_avg_factor": exponential_avg_factor, "data_format": data_format}
    return tuple(ops.FusedBatchNormV3(x, scale, offset, *moments, is_training=is_training, name=name, **attrs)[:3])
