"""TensorProto and TensorShapeProto to and from arrays and shapes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import messages
from tensorlet.formats.varints import varint

MAX_FILLED_BYTES = 2**31
"""A proto may list a few values and have the last repeated. This bounds how much memory that can claim."""

_WRITTEN_OUT = 1 << 16

_FIELDS: dict[DType, tuple[str, Any]] = {
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool: ("bool_val", np.bool_),
}
"""The field that lists a type's values, and the type of its items. Other integers are in `int_val`."""


def _malformed(reason: str) -> errors.OpError:
    return errors.InvalidArgumentError(None, None, f"Cannot parse tensor from proto: {reason}")


def read_dtype(number: int) -> DType:
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        raise errors.InvalidArgumentError(None, None, f"{number} is not the number of a known dtype") from None


def read_extents(proto: Any, itemsize: int = 16) -> tuple[int, ...]:
    """The extents of a TensorShapeProto, which must be those of an array that NumPy could describe."""
    extents = tuple([dim.size for dim in proto.dim])
    limits.check_rank(extents)
    if extents and (min(extents) < 0 or math.prod(filter(None, extents)) * itemsize >= 2**63):
        raise errors.InvalidArgumentError(None, None, f"{list(extents)} is not the shape of a tensor")
    return extents


def write_shape(shape: TensorShape | tuple[int, ...], proto: Any) -> None:
    """Fills in the empty TensorShapeProto `proto`."""
    proto.SetInParent()
    if isinstance(shape, TensorShape) and shape.rank is None:
        proto.unknown_rank = True
        return
    for extent in shape:
        proto.dim.add(size=-1 if extent is None else extent)


def to_array(proto: Any) -> np.ndarray:
    """The read-only array that a TensorProto holds."""
    dtype, shape = read_dtype(proto.dtype), read_extents(proto.tensor_shape)
    if not dtype.is_numpy_compatible:
        raise errors.UnimplementedError(None, None, f"Constants of dtype {dtype.name} are not implemented")
    count, content = math.prod(shape), proto.tensor_content
    if not content:
        values = _fill(listed_values(proto, dtype), count)
    elif dtype is dtypes.string:
        values = _packed_strings(content, count)
    elif len(content) == count * dtype.size:
        values = from_bytes(content, dtype)
    else:
        raise _malformed(f"{len(content)} bytes cannot be {dtype.name} values of shape {list(shape)}")
    values = values.reshape(shape)
    values.flags.writeable = False
    return values


def from_bytes(data: bytes | memoryview, dtype: DType) -> np.ndarray:
    """A flat, aligned array of the values in `data`, which it shares if it can."""
    if dtype is dtypes.bool:
        return np.frombuffer(data, np.uint8) != 0
    values = np.frombuffer(data, dtype.storage)
    return values if values.flags.aligned else values.copy()


def object_array(items: list[bytes]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def listed_values(proto: Any, dtype: DType) -> np.ndarray:
    if dtype is dtypes.string:
        return object_array(list(proto.string_val))
    if dtype in (dtypes.float16, dtypes.bfloat16):
        return np.array(proto.half_val[:], np.int32).astype(np.uint16).view(dtype.storage)
    if dtype.is_floating and dtype.size == 1:
        return np.frombuffer(proto.float8_val, dtype.storage)
    field, item = _FIELDS.get(dtype, ("int_val", np.int32))
    values = np.array(getattr(proto, field), item)
    if dtype.is_complex:
        return values[: len(values) // 2 * 2].view(dtype.storage)
    return values.astype(dtype.storage, copy=False)


def list_values(array: np.ndarray, dtype: DType, proto: Any) -> None:
    """The inverse of `listed_values`."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if dtype is dtypes.string:
        proto.string_val.extend(flat.tolist())
    elif dtype in (dtypes.float16, dtypes.bfloat16):
        proto.half_val.extend(flat.view(np.uint16).tolist())
    elif dtype.is_floating and dtype.size == 1:
        proto.float8_val = flat.tobytes()
    elif dtype is dtypes.float32:  # the wire's form of `float_val` is the array's own
        proto.MergeFromString(b"\x2a" + varint(flat.size * 4) + flat.astype("<f4", copy=False).tobytes())
    else:
        field, item = _FIELDS.get(dtype, ("int_val", np.int32))
        getattr(proto, field).extend((flat.view(item) if dtype.is_complex else flat.astype(item)).tolist())


def _fill(values: np.ndarray, count: int) -> np.ndarray:
    if len(values) >= count:
        return values[:count]
    if count * values.itemsize > MAX_FILLED_BYTES:
        message = f"A constant asks for {count} copies of one value; the limit is {MAX_FILLED_BYTES} bytes"
        raise errors.ResourceExhaustedError(None, None, message)
    limits.check_shape([count], values.itemsize)
    if len(values) <= 1 and count > _WRITTEN_OUT:  # so that a small file of many such constants takes little memory
        return np.broadcast_to(_fill(values, 1), count)
    filled = np.full(count, b"", object) if values.dtype.kind == "O" else np.zeros(count, values.dtype)
    if len(values):
        filled[: len(values)] = values
        filled[len(values) :] = values[-1:]
    return filled


def _packed_strings(content: bytes, count: int) -> np.ndarray:
    try:
        lengths, start = read_lengths(content, count)
        return split_strings(content[start:], lengths)
    except ValueError as error:
        raise _malformed(str(error)) from None


def read_lengths(data: bytes | memoryview, count: int) -> tuple[np.ndarray, int]:
    """Decodes `count` string lengths, written as varints, and says where they end."""
    if not count:
        return np.zeros(0, np.int64), 0
    raw = np.frombuffer(data[: 5 * count], np.uint8)
    ends = np.flatnonzero(raw < 0x80)[:count]
    widths = np.diff(ends, prepend=-1)
    if len(ends) < count or widths.max() > 5:
        raise ValueError(f"the lengths of {count} strings are not all there")
    starts, size = ends - widths + 1, int(ends[-1]) + 1
    shifts = 7 * (np.arange(size) - np.repeat(starts, widths))
    return np.add.reduceat((raw[:size] & 0x7F).astype(np.int64) << shifts, starts), size


def split_strings(data: bytes, lengths: np.ndarray) -> np.ndarray:
    bounds = [0, *np.cumsum(lengths).tolist()]
    if bounds[-1] != len(data):
        raise ValueError(f"strings of {bounds[-1]} bytes in all are stored in {len(data)}")
    return object_array([data[start:end] for start, end in zip(bounds, bounds[1:])])  # noqa: RUF007


def from_array(array: np.ndarray, dtype: DType | None = None) -> Any:
    """A TensorProto for `array`. Only quantized types need `dtype`."""
    dtype = dtype or dtypes.as_dtype(array.dtype)
    proto = messages.TensorProto(dtype=dtype.as_datatype_enum)
    write_shape(array.shape, proto.tensor_shape)
    if dtype is dtypes.string:
        proto.string_val.extend(array.ravel().tolist())
    else:
        proto.tensor_content = np.asarray(array, dtype.storage).tobytes()
    return proto
