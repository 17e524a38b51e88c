"""Strings as code points and back."""

from __future__ import annotations

import codecs
import re
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet.base.errors import UnimplementedError
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines import strings as native
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import like_input
from tensorlet.ops.sparse.partitions import extent, lengths_of, splits_of
from tensorlet.ops.text.bytestrings import byte_lengths, cut, items, sizes, strings

_ENCODINGS = "Reads only UTF-8, UTF-16, UTF-32, ASCII, ISO 8859 and Windows-1250 to 1252"
_LACKS = f"{_ENCODINGS}. Each string has its own byte order mark, where TensorFlow carries the first one over"
_READABLE = re.compile(r"utf-(8|(16|32)(-[bl]e)?)|ascii|iso8859-([1-9]|1[035])|cp125[012]")
_LAST_CODE_POINT, _SURROGATES = 0x10FFFF, 0xD800
_MARK = "tensorlet.mark"


def _mark(error: Any) -> tuple[str, int]:
    """Stands a surrogate, which no valid text holds, in for bad bytes; its offset is their number."""
    code = error.object[error.start]
    if error.encoding == "charmap" and 0x80 <= code < 0xA0:  # ICU reads Windows' unassigned bytes as controls
        return chr(code), error.end
    return chr(_SURROGATES + error.end - error.start), error.end


codecs.register_error(_MARK, _mark)


@cache
def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise invalid(f"Could not create converter for input encoding: {encoding}") from None
    if not _READABLE.fullmatch(name):
        raise UnimplementedError(None, None, f"Tensorlet does not implement input_encoding={encoding!r}. {_ENCODINGS}")
    return name


def _is_surrogate(codes: np.ndarray) -> np.ndarray:
    return codes & ~0x7FF == _SURROGATES


def _widths(codes: np.ndarray, codec: str) -> np.ndarray:
    """The bytes that each code point takes."""
    if codec == "utf-8":
        return 1 + (codes > 0x7F).astype(np.int64) + (codes > 0x7FF) + (codes > 0xFFFF)
    if codec.startswith("utf-16"):
        return np.where(codes > 0xFFFF, 4, 2)
    return np.full(len(codes), 4 if codec.startswith("utf-32") else 1)


def _decode_utf8(xp: Arrays, x: Array, total: Any, offsets: bool) -> tuple[Array, Array, Array]:
    """`total` is the number of bytes in `x`."""
    results = Result([x.size + 1], INT64, False), Result([total], np.int32, False)
    splits, codes, starts, count = native.decode_utf8(
        xp, x, _SURROGATES, *results, Result([total if offsets else 0], INT64, False)
    )
    count = xp.one_int(count)
    return splits, xp.narrow(codes, 0, 0, count), xp.narrow(starts, 0, 0, count) if offsets else starts


def _decode(x: np.ndarray, encoding: str, offsets: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row splits, the code points with bad bytes marked, and if asked for, where each starts in its string."""
    codec = _codec(encoding)
    if codec == "utf-8" and native.decode_utf8.ready(x.size):
        return _decode_utf8(NUMPY, x, byte_lengths(x).sum(), offsets)
    texts = items(x)
    skipped = np.zeros(len(texts), np.int64)
    if codec in ("utf-16", "utf-32"):  # big-endian unless a byte order mark says otherwise
        orders = {"\ufeff".encode(codec + order): codec + order for order in ("-le", "-be")}
        heads = [head if (head := text[: int(codec[4:]) // 8]) in orders else b"" for text in texts]
        skipped = sizes(heads)
        decoded = [text[len(head) :].decode(orders.get(head, codec + "-be"), _MARK) for text, head in zip(texts, heads)]
    else:
        decoded = list(map(bytes.decode, texts, repeat(codec), repeat(_MARK)))
    codes = np.frombuffer("".join(decoded).encode("utf-32-le", "surrogatepass"), "<i4")
    lengths = sizes(decoded)
    splits = splits_of(lengths)
    if not offsets:
        return splits, codes, codes
    before = splits_of(np.where(_is_surrogate(codes), codes - _SURROGATES, _widths(codes, codec)))
    starts = before[:-1] - before[splits[:-1]].repeat(lengths)
    return splits, codes, np.where(starts > 0, starts + skipped.repeat(lengths), 0)


def _mend(
    splits: np.ndarray, codes: np.ndarray, bad: np.ndarray, errors: str, replacement: int
) -> tuple[np.ndarray, np.ndarray]:
    """Drops or replaces the bad code points."""
    if not 0 <= replacement <= _LAST_CODE_POINT:
        raise invalid(f"replacement_char {replacement} is out of the range of Unicode code points")
    if not bad.any():
        return splits, codes
    if errors == "ignore":
        return splits - np.flatnonzero(bad).searchsorted(splits), codes[~bad]
    return splits, np.where(bad, replacement, codes)


def _refuse(splits: np.ndarray, bad: np.ndarray, errors: str) -> None:
    if errors == "strict" and bad.any():
        raise invalid(f"Invalid formatting on input string {splits.searchsorted(bad.argmax(), 'right') - 1}")


def _encode(splits: np.ndarray, codes: np.ndarray, encoding: str) -> list[bytes]:
    codec = encoding.lower()
    if codec == "utf-8":
        codes = np.where(_is_surrogate(codes), 0xFFFD, codes)  # only a replacement_char can be one
    data = codes.astype("<i4").tobytes().decode("utf-32-le", "surrogatepass").encode(codec, "surrogatepass")
    bounds = splits if len(data) == len(codes) else splits_of(_widths(codes, codec))[splits]
    return cut(data, bounds[:-1], np.diff(bounds))


def _decode_shape(c: ShapeContext) -> list[TensorShape]:
    count = c.shapes[0].num_elements()
    return [TensorShape([None if count is None else count + 1]), *[TensorShape([None])] * (c.num_outputs - 1)]


@host_op("UnicodeDecode", "UnicodeDecodeWithOffsets", shape=_decode_shape, lacks=_LACKS)
def unicode_decode(
    context: Context,
    x: np.ndarray,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
    op_name: str,
) -> tuple[np.ndarray, ...]:
    with_offsets = op_name == "UnicodeDecodeWithOffsets"
    splits, codes, starts = _decode(x, input_encoding, with_offsets)
    bad = _is_surrogate(codes)
    _refuse(splits, bad, errors)
    if replace_control_characters:
        bad |= codes < 0x20
    result = _mend(splits, codes, bad, errors, replacement_char)
    return (*result, starts[~bad] if errors == "ignore" else starts) if with_offsets else result


@traced("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _(
    xp: Arrays, x: Array, *, input_encoding: str, errors: str, replacement_char: int, replace_control_characters: bool,
    op_name: str,
) -> tuple[Array, ...]:  # fmt: skip
    if _codec(input_encoding) != "utf-8" or errors != "replace" or not 0 <= replacement_char <= _LAST_CODE_POINT:
        raise NotKnown("only UTF-8 with replacement has a routine")
    total = xp.one_int(native.sizes(xp, x, Result(x.shape, INT64, False))[1])
    splits, codes, starts = _decode_utf8(xp, x, total, with_offsets := op_name == "UnicodeDecodeWithOffsets")
    codes = xp.where(_is_surrogate(codes) | (codes < 0x20 * replace_control_characters), replacement_char, codes)
    return (splits, codes, starts) if with_offsets else (splits, codes)


@host_op("UnicodeTranscode", shape=like_input, lacks=_LACKS)
def unicode_transcode(
    context: Context,
    x: np.ndarray,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> np.ndarray:
    splits, codes, _ = _decode(x, input_encoding)
    bad = _is_surrogate(codes) | (codes < 0x20 * replace_control_characters)
    _refuse(splits, bad, errors)
    return strings(_encode(*_mend(splits, codes, bad, errors, replacement_char), output_encoding), x.shape)


@host_op("UnicodeEncode", shape=lambda c: TensorShape([n - 1 if (n := extent(c.shapes[1])) else None]))
def unicode_encode(
    context: Context, codes: np.ndarray, splits: np.ndarray, *, errors: str, output_encoding: str, replacement_char: int
) -> np.ndarray:
    require_rank(codes, 1, "input_values")
    lengths_of(splits, len(codes), "input_splits")
    bad = _is_surrogate(codes) | (codes < 0) | (codes > _LAST_CODE_POINT)
    _refuse(splits, bad, errors)
    return strings(_encode(*_mend(splits.astype(np.int64), codes, bad, errors, replacement_char), output_encoding))
