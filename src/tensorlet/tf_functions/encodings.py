"""Files, and the encodings of tensors as bytes and text."""

from __future__ import annotations

import os
from typing import Any

from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, also_ragged, unary


def _path(value: TensorLike) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's bytes."""
    return ops.ReadFile(_path(filename), name=name)


def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> Any:
    """Writes a file, and makes its folders."""
    return ops.WriteFile(_path(filename), contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """The paths that match one or more patterns."""
    return ops.MatchingFiles(_path(pattern), name=name)


@also_ragged
def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """Web-safe base64."""
    return ops.EncodeBase64(input, pad=pad, name=name)


def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `encode_base64`."""
    return unary("DecodeBase64", input, name)


@also_ragged
def decode_compressed(bytes: TensorLike, compression_type: str = "", name: str | None = None) -> Tensor:
    """Undoes "ZLIB" or "GZIP" compression."""
    return ops.DecodeCompressed(bytes, compression_type=compression_type, name=name)


def decode_proto(
    bytes: TensorLike,
    message_type: str,
    field_names: Any,
    output_types: Any,
    descriptor_source: Any = "local://",
    message_format: str = "binary",
    sanitize: bool = False,
    name: str | None = None,
) -> Any:
    """The `sizes` and padded `values` of some fields of each message. `descriptor_source` must be given."""
    fields = {"message_type": message_type, "field_names": field_names, "output_types": output_types}
    form = {"descriptor_source": descriptor_source, "message_format": message_format, "sanitize": sanitize}
    return ops.DecodeProtoV2(bytes, **fields, **form, name=name)


def encode_proto(
    sizes: TensorLike,
    values: Any,
    field_names: Any,
    message_type: str,
    descriptor_source: Any = "local://",
    name: str | None = None,
) -> Tensor:
    """The inverse of `decode_proto`."""
    fields = {"field_names": field_names, "message_type": message_type}
    return ops.EncodeProto(sizes, values, **fields, descriptor_source=descriptor_source, name=name)


def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The bytes of a TensorProto."""
    return ops.SerializeTensor(tensor, name=name)


def parse_tensor(serialized: TensorLike, out_type: DTypeLike, name: str | None = None) -> Tensor:
    """The inverse of `serialize_tensor`."""
    return ops.ParseTensor(serialized, out_type=out_type, name=name)


def decode_raw(
    input_bytes: TensorLike,
    out_type: DTypeLike,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Tensor:
    """Reads each string's bytes as a vector, after padding or cutting it to `fixed_length`."""
    if fixed_length is None:
        return ops.DecodeRaw(input_bytes, out_type=out_type, little_endian=little_endian, name=name)
    return ops.DecodePaddedRaw(input_bytes, fixed_length, out_type=out_type, little_endian=little_endian, name=name)


def decode_csv(
    records: TensorLike,
    record_defaults: TensorLike,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column. A column's default gives its dtype; an empty one, or just a dtype, requires it."""
    if select_cols is not None and (
        len(select_cols) != len(record_defaults)
        or list(select_cols) != sorted(set(select_cols))
        or min(select_cols) < 0
    ):
        raise ValueError("`select_cols` must rise from 0 or more, and name a column for each of `record_defaults`.")
    defaults = [as_tensor([], default) if isinstance(default, DType) else default for default in record_defaults]
    return ops.DecodeCSV(
        records,
        defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


def decode_wav(
    contents: TensorLike, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """The `audio`, from -1 to 1, and `sample_rate` of a 16-bit WAV file."""
    return ops.DecodeWav(contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name)


def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Tensor:
    """The bytes of a 16-bit WAV file."""
    return ops.EncodeWav(audio, sample_rate, name=name)
