"""Inputs for the ops whose records cannot be grown: they take a resource, or copies would make their work unreal.

Each function takes `n`, which the number of elements is proportional to, and gives the arguments.
"""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.breadth.ops import Sample, Table, Variable
from tensorlet.core.signatures import signature
from tensorlet.formats import messages

SCALES = {"small": 1, "large": 1024, "tenfold": 10240}
Arguments = dict[str, Any]


def _floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, np.float32)


def _ints(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(1).integers(limit, size=shape)


def _words(count: int, kinds: int) -> np.ndarray:
    return np.array([b"Word%d" % number for number in _ints(kinds, count)], object)


def _text(text: bytes) -> np.ndarray:
    return np.array(text, object)


def _texts(count: int) -> np.ndarray:
    words = _words(20 * count, 5000).reshape(count, 20)
    return np.array([b" ".join(row[:9]) + b", " + b" ".join(row[9:]) + b"." for row in words], object)


def _boxes(*shape: int) -> np.ndarray:
    corners = _floats(*shape, 2, seed=2) * 0.8
    return np.concatenate([corners, corners + 0.05 + 0.15 * _floats(*shape, 2, seed=3)], -1)


def _suppression(*thresholds: str) -> Callable[[int], Arguments]:
    values = {"iou_threshold": 0.5, "score_threshold": 0.1, "soft_nms_sigma": 0.5}
    scalars = {"max_output_size": np.int32(200)} | {name: np.float32(values[name]) for name in thresholds}
    return lambda n: {"boxes": _boxes(20 * n), "scores": _floats(20 * n)} | scalars


def _combined_suppression(n: int) -> Arguments:
    limits = {"max_output_size_per_class": np.int32(100), "max_total_size": np.int32(100)}
    limits |= {"iou_threshold": np.float32(0.5), "score_threshold": np.float32(0.3)}
    return {"boxes": _boxes(1, 8 + 8 * n, 1), "scores": _floats(1, 8 + 8 * n, 20) ** 8} | limits


def _resize(n: int) -> Arguments:
    side = 8 if n == 1 else 200
    return {"images": _floats(-(-n // 256), side, side * 3 // 2, 3), "size": np.int32([side * 7 // 5, side * 7 // 5])}


def _rows(n: int) -> Arguments:
    return {"resource": Variable(_floats(32 * n, 32)), "indices": _ints(32 * n, 16 * n)}


def _update(n: int) -> Arguments:
    return {"resource": Variable(_floats(n, 1024 if n > 1 else 32)), "value": _floats(n, 1024 if n > 1 else 32)}


def _sparse_step(n: int) -> Arguments:
    table, sums = (Variable(_floats(256 * n, 32, seed=seed) + 1) for seed in (0, 1))
    return {
        "var": table,
        "accum": sums,
        "lr": np.float32(0.1),
        "grad": _floats(2 * n, 32),
        "indices": _ints(256 * n, 2 * n),
    }


def _adam(n: int) -> Arguments:
    rates = {"beta1_power": 0.9, "beta2_power": 0.99, "lr": 0.01, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-7}
    slots = {name: _update(n)["resource"] for name in ("var", "m", "v")}
    return slots | {name: np.float32(rate) for name, rate in rates.items()} | {"grad": _update(n)["value"]}


def _lookup(n: int) -> Arguments:
    keys = np.unique(_words(8 * n, 16 * n))
    return {
        "table_handle": Table(keys, np.arange(len(keys))),
        "keys": _words(16 * n, 16 * n),
        "default_value": np.int64(-1),
    }


def _signal(n: int, length: int) -> np.ndarray:
    return _floats(n, length if n > 1 else 32) - 0.5


def _spectrum(n: int, length: int) -> np.ndarray:
    return np.fft.rfft(_signal(n, length)).astype(np.complex64)


def _length(n: int) -> np.ndarray:
    return np.int32([512 if n > 1 else 32])


def _image(kind: str, n: int) -> Arguments:
    side, file = int(16 * n**0.5), io.BytesIO()
    Image.fromarray(np.uint8(_floats(9, 9, 3) * 255)).resize((side, side), Image.BICUBIC).save(file, kind)
    return {"contents": np.array(file.getvalue(), object)}


def _parameters(*names: str) -> Callable[[int], Arguments]:
    """As distributions have them: up to 20, and for a beta function a last one up to 1."""
    scales = [20, 20, 1]
    return lambda n: {name: _floats(n, 256 if n > 1 else 32, seed=i) * scales[i] for i, name in enumerate(names)}


def _search(n: int) -> Arguments:
    return {"sorted_inputs": np.sort(_floats(1, 16 + n)), "values": _floats(1, 16 * n * min(n, 16), seed=1)}


def _decimals(count: int) -> np.ndarray:
    return np.array([b"%.3f" % number for number in _floats(count) * 1000 - 300], object)


def _csv(n: int) -> Arguments:
    records = _words(4 * n, 1000) + b"," + _decimals(4 * n) + b",," + _ints(1000, 4 * n).astype(bytes).astype(object)
    return {"records": records, "record_defaults": [np.array([b""], object), *np.float32([[0], [1]]), np.int32([0])]}


def _sequence_example(n: int) -> Arguments:
    example = messages.SequenceExample()
    example.context.feature["query"].bytes_list.value.extend(_words(3, 100))
    lists = example.feature_lists.feature_list
    for row, word in zip(_floats(2 * n, 8), _words(2 * n, 1000)):
        lists["scores"].feature.add().float_list.value.extend(row)
        lists["title"].feature.add().bytes_list.value.append(word)
    inputs = {
        "serialized": _text(example.SerializeToString()),
        "feature_list_dense_missing_assumed_empty": _words(0, 1),
    }
    inputs |= {"context_sparse_keys": [_text(b"query")], "context_dense_keys": []}
    inputs |= {"feature_list_sparse_keys": [_text(b"title")], "feature_list_dense_keys": [_text(b"scores")]}
    inputs |= {"context_dense_defaults": [], "debug_name": _text(b""), "feature_list_dense_shapes": [[8]]}
    types = {"context_sparse_types": ["string"], "feature_list_sparse_types": ["string"]}
    return inputs | types | {"feature_list_dense_types": ["float32"]}


def _sparse_product(n: int) -> Arguments:
    indices = np.stack([np.arange(16 * n) // 16, _ints(8 * n, 16 * n)], 1)
    return {"a_indices": indices, "a_values": _floats(16 * n), "a_shape": np.int64([n, 8 * n]), "b": _floats(8 * n, 32)}


SAMPLES: dict[str, Callable[[int], Arguments]] = {
    "AsString": lambda n: {"input": _floats(16 * n) * 1000},
    "AssignAddVariableOp": _update,
    "AssignVariableOp": _update,
    "Betainc": _parameters("a", "b", "x"),
    "CombinedNonMaxSuppression": _combined_suppression,
    "DecodeCSV": _csv,
    "DecodeJpeg": partial(_image, "JPEG"),
    "DecodePng": partial(_image, "PNG"),
    "DenseToDenseSetOperation": lambda n: {"set1": _ints(99, n, 12), "set2": _ints(50, n, 4), "set_operation": "a-b"},
    "FFT": lambda n: {"input": _signal(n, 1024) * np.complex64(1 + 2j)},
    "GatherNd": lambda n: {"params": _floats(32, 32 * n), "indices": _ints(32, 16 * n, 2) * [1, n]},
    "GatherV2": lambda n: {"params": _floats(32 * n, 32), "indices": _ints(32 * n, 16 * n), "axis": np.int32(0)},
    "IFFT": lambda n: {"input": _signal(n, 1024) * np.complex64(1 + 2j)},
    "IRFFT": lambda n: {"input": _spectrum(n, 512), "fft_length": _length(n)},
    "Igamma": _parameters("a", "x"),
    "Igammac": _parameters("a", "x"),
    "LookupTableFindV2": _lookup,
    "LowerBound": _search,
    "NonMaxSuppression": _suppression(),
    "NonMaxSuppressionV2": _suppression("iou_threshold"),
    "NonMaxSuppressionV3": _suppression("iou_threshold", "score_threshold"),
    "NonMaxSuppressionV4": _suppression("iou_threshold", "score_threshold"),
    "NonMaxSuppressionV5": _suppression("iou_threshold", "score_threshold", "soft_nms_sigma"),
    "ParseSingleSequenceExample": _sequence_example,
    "Polygamma": lambda n: {"a": np.float32(1), "x": _parameters("x")(n)["x"]},
    "RFFT": lambda n: {"input": _signal(n, 512), "fft_length": _length(n)},
    "Range": lambda n: {"start": np.int32(0), "limit": np.int32(32 * n * min(n, 32)), "delta": np.int32(1)},
    "ResizeArea": _resize,
    "ResizeBicubic": _resize,
    "ResizeBilinear": _resize,
    "ResizeNearestNeighbor": _resize,
    "ResourceApplyAdam": _adam,
    "ResourceGather": lambda n: _rows(n) | {"dtype": "float32"},
    "ResourceScatterAdd": lambda n: _rows(n) | {"updates": _floats(16 * n, 32)},
    "ResourceSparseApplyAdagrad": _sparse_step,
    "SparseTensorDenseMatMul": _sparse_product,
    "StaticRegexReplace": lambda n: {"input": _texts(2 * n), "pattern": "[[:punct:]]", "rewrite": ""},
    "StringSplitV2": lambda n: {"input": _texts(2 * n), "sep": np.array(b" ", object)},
    "StringToHashBucketFast": lambda n: {"input": _words(16 * n, 16 * n), "num_buckets": 1000},
    "StringToNumber": lambda n: {"string_tensor": _decimals(16 * n)},
    "TopKV2": lambda n: {"input": _floats(-(-n // 32), 32 * min(n, 1024)), "k": np.int32(100 if n > 1 else 5)},
    "Unique": lambda n: {"x": _ints(16 * n, 64 * n)},
    "UpperBound": _search,
}

LONG: dict[str, Callable[[np.ndarray], Arguments]] = {
    "DecodeBase64": lambda x: {"input": np.array([*map(base64.urlsafe_b64encode, x)], object)},
    "DecodeRaw": lambda x: {"bytes": x, "out_type": "uint8"},
    "EncodeBase64": lambda x: {"input": x},
    "ReduceJoin": lambda x: {"inputs": x, "reduction_indices": np.int32([0])},
    "StaticRegexFullMatch": lambda x: {"input": x, "pattern": "[A-Za-z0-9 ,.]*"},
    "StaticRegexReplace": lambda x: {"input": x, "pattern": "[[:punct:]]", "rewrite": ""},
    "StringJoin": lambda x: {"inputs": [x, x[::-1]], "separator": " "},
    "StringLength": lambda x: {"input": x, "unit": "UTF8_CHAR"},
    "StringLower": lambda x: {"input": x},
    "StringSplitV2": lambda x: {"input": x, "sep": _text(b".")},
    "StringToHashBucketFast": lambda x: {"input": x, "num_buckets": 1000},
    "StringToHashBucketStrong": lambda x: {"input": x, "num_buckets": 1000, "key": [1, 2]},
    "Substr": lambda x: {"input": x, "pos": np.int32(5), "len": np.int32(1 << 20)},
    "UnicodeDecode": lambda x: {"input": x, "input_encoding": "UTF-8"},
}
"""The ops that are also given two strings of 1.2 MB."""

UNSETTLED = {
    **dict.fromkeys(["BlockLSTM", "BlockLSTMV2"], "TensorFlow leaves the steps past `seq_len_max` uninitialised"),
    "CropAndResizeGradImage": "TensorFlow's threads race where boxes overlap",
    **dict.fromkeys(["ExtractGlimpse", "ExtractGlimpseV2"], "what is outside the image is noise"),
    **dict.fromkeys(["InplaceAdd", "InplaceSub"], "TensorFlow's later calls write to the first one's result"),
    "IsotonicRegression": "rounding decides which near-equal neighbours are pooled",
    **dict.fromkeys(["LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler"], "each call teaches it"),
    **dict.fromkeys(["MaxPool3DGradGrad", "MaxPoolGradGrad", "MaxPoolGradGradV2"], "the grown maxima are not real"),
    **dict.fromkeys(["Multinomial", "StatelessMultinomial"], "TensorFlow's draws depend on its threads"),
    "NearestNeighbors": "rounding decides which of a centre's near copies is nearest",
    "SparseAddGrad": "the grown indices are out of order",
}
"""The ops of which only the results' types and shapes are compared, besides those whose records compare specially."""


def sample(op: str, size: str) -> Sample:
    if size == "long":
        arguments = LONG[op](np.array([b" ".join(half)[:1_200_000] for half in _texts(14_000).reshape(2, -1)], object))
    else:
        arguments = SAMPLES[op](SCALES[size])
    lists = tuple(arg.name for arg in signature(op).inputs if isinstance(arguments[arg.name], list))
    groups = {arg.name: arguments.pop(arg.name) for arg in signature(op).inputs}
    pairs = [(name, x) for name, group in groups.items() for x in (group if name in lists else [group])]
    values = [x if isinstance(x, tuple) else np.asarray(x) for _, x in pairs]
    attrs = arguments | {name: [] for name in lists if not groups[name]}
    return Sample(op, [name for name, _ in pairs], values, [None] * len(values), attrs, lists)
