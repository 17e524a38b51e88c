"""`tf.strings`. The elementwise functions take ragged tensors too."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows
from tensorlet.objects.ragged import (
    RaggedTensor,
    as_rows,
    checked_axis,
    columns,
    combine,
    expand_dims,
    is_ragged,
    levels,
    map_values,
    ragged_or_dense,
)
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, axes_of, extent, integers, is_composite, known_rank


def _each(op: str, x: TensorLike, name: str | None, /, *rest: Any, **attrs: Any) -> Tensor:
    if is_composite(x):
        return map_values(x, lambda flat: _each(op, flat, name, *rest, **attrs))
    return getattr(ops, op)(x, *rest, name=name, **attrs)


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Writes numbers or booleans as text."""
    return _each(
        "AsString", input, name, precision=precision, scientific=scientific, shortest=shortest, width=width, fill=fill
    )


def to_number(input: TensorLike, out_type: DTypeLike = dtypes.float32, name: str | None = None) -> Tensor:
    """Reads numbers."""
    return _each("StringToNumber", input, name, out_type=out_type)


def length(input: TensorLike, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length in bytes, or with `unit="UTF8_CHAR"` in characters."""
    return _each("StringLength", input, name, unit=unit)


def lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    """Lower case, of ASCII letters unless `encoding` is "utf-8"."""
    return _each("StringLower", input, name, encoding=encoding)


def upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    """Upper case, of ASCII letters unless `encoding` is "utf-8"."""
    return _each("StringUpper", input, name, encoding=encoding)


def strip(input: TensorLike, name: str | None = None) -> Tensor:
    """Removes white space from both ends."""
    return _each("StringStrip", input, name)


def substr(input: TensorLike, pos: TensorLike, len: TensorLike, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The `len` units from `pos` on."""
    return _each("Substr", input, name, pos, len, unit=unit)


def to_hash_bucket(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Hashes into buckets, with TensorFlow's oldest hash."""
    return _each("StringToHashBucket", input, name, num_buckets=num_buckets)


def to_hash_bucket_fast(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Hashes into buckets, with FarmHash."""
    return _each("StringToHashBucketFast", input, name, num_buckets=num_buckets)


def to_hash_bucket_strong(input: TensorLike, num_buckets: int, key: TensorLike, name: str | None = None) -> Tensor:
    """Hashes into buckets, with SipHash and a key of two integers."""
    return _each("StringToHashBucketStrong", input, name, num_buckets=num_buckets, key=key)


def unicode_script(input: TensorLike, name: str | None = None) -> Tensor:
    """The script of each code point, by its ICU number."""
    return _each("UnicodeScript", input, name)


def unicode_transcode(
    input: TensorLike,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Converts between encodings."""
    return _each(
        "UnicodeTranscode",
        input,
        name,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )


def regex_full_match(input: TensorLike, pattern: Any, name: str | None = None) -> Tensor:
    """Whether the whole string matches an RE2 pattern."""
    if isinstance(pattern, str | bytes):
        return _each("StaticRegexFullMatch", input, name, pattern=pattern)
    return _each("RegexFullMatch", input, name, pattern)


def regex_replace(
    input: TensorLike, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    """Replaces the matches of an RE2 pattern."""
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return _each("StaticRegexReplace", input, name, pattern=pattern, rewrite=rewrite, replace_global=replace_global)
    return _each("RegexReplace", input, name, pattern, rewrite, replace_global=replace_global)


def join(inputs: TensorLike, separator: str = "", name: str | None = None) -> Tensor:
    """Joins several tensors element by element."""
    if any(map(is_ragged, inputs)):
        return combine(lambda *parts: join(_same_shape(parts), separator, name), *inputs)
    return ops.StringJoin(list(inputs), separator=separator, name=name)


def _same_shape(parts: Any) -> list[Tensor]:
    shape = reduce(ops.BroadcastArgs, map(ops.Shape, parts))
    return [ops.BroadcastTo(part, shape) for part in parts]


def unsorted_segment_join(
    inputs: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, separator: str = "", name: str | None = None
) -> Tensor:
    """Joins the strings that share an id."""
    return ops.UnsortedSegmentJoin(inputs, segment_ids, num_segments, separator=separator, name=name)


def reduce_join(
    inputs: TensorLike, axis: Any = None, keepdims: bool = False, separator: str = "", name: str | None = None
) -> Any:
    """Joins the strings along `axis`, or all of them."""
    if not is_composite(inputs):
        x = as_tensor(inputs)
        return ops.ReduceJoin(
            x,
            ops.ReverseV2(axes_of(x, None), [0]) if axis is None else axis,
            keep_dims=keepdims,
            separator=separator,
            name=name,
        )
    x = ragged_or_dense(inputs)
    if axis is None:
        return ops.Reshape(reduce_join(x.flat_values, separator=separator), [1] * len(x.shape) * keepdims, name=name)
    for one in sorted({checked_axis(x, i) for i in integers(axis, "axis")}, reverse=True):
        x = _join_along(x, one, keepdims, separator)
    return x


def _join_along(x: Any, axis: int, keepdims: bool, separator: str) -> Any:
    if not is_ragged(x):
        return reduce_join(x, axis, keepdims, separator)
    if axis > 1:
        return x.with_values(_join_along(x.values, axis - 1, keepdims, separator))
    ids, count = (x.value_rowids(), x.nrows()) if axis else (columns(x), x.bounding_shape(1))
    joined = ragged_rows.segments("Join", x.values, ids, count, separator=separator)
    return expand_dims(joined, axis) if keepdims else joined


def summary(x: Any, summarize: int) -> Tensor:
    """The text of a ragged tensor, with at most `summarize` items at each end of each axis, or all for -1."""
    items = as_rows(x, len(x.shape) - 1)
    texts = items.flat_values
    texts = "'" + regex_replace(texts, r"(['\\])", r"\\\1") + "'" if x.dtype is dtypes.string else as_string(texts)
    for level in [*reversed(levels(items)), None]:
        rows = as_rows(texts[None]) if level is None else level.with_values(texts)
        texts = _join_along(rows, 1, False, ", ")
        if summarize >= 0:
            head, tail = (_join_along(part, 1, False, ", ") for part in (rows[:, :summarize], rows[:, -summarize:]))
            texts = ops.SelectV2(rows.row_lengths() > 2 * summarize, head + ", ..., " + tail, texts)
        texts = "[" + texts + "]"
    return texts[0]


def format(
    template: str, inputs: TensorLike, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """Puts a summary of each tensor in place of a placeholder."""
    inputs = [inputs] if isinstance(inputs, AnyTensor) or is_ragged(inputs) else list(inputs)
    if template.count(placeholder) != len(inputs):
        raise ValueError(
            f"The template has {template.count(placeholder)} placeholders, but there are {len(inputs)} inputs."
        )
    if any(map(is_ragged, inputs)):
        texts = [summary(x, summarize) if is_ragged(x) else format("{}", [x], "{}", summarize) for x in inputs]
        return join([part for pair in zip(template.split(placeholder), [*texts, ""]) for part in pair], name=name)
    return ops.StringFormat(inputs, template=template, placeholder=placeholder, summarize=summarize, name=name)


def _pieces(x: TensorLike, cut: Callable[[Tensor], RaggedTensor]) -> Any:
    """Adds a ragged axis to strings of any rank, given how to do that for a vector."""
    if is_ragged(x):
        x = ragged_or_dense(x)
        return x.with_values(_pieces(x.values, cut))
    x = as_tensor(x, dtypes.string)
    rank = known_rank(x, "strings.split")
    return _pieces(RaggedTensor.from_tensor(x), cut) if rank > 1 else cut(x) if rank else cut(x[None]).values


def _rows(indices: Tensor, values: Tensor, shape: Tensor) -> RaggedTensor:
    return RaggedTensor.from_value_rowids(values, indices[:, 0], shape[0], validate=False)


def split(input: TensorLike, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Cuts at `sep`, or at runs of white space."""
    return _pieces(
        input, lambda x: _rows(*ops.StringSplitV2(x, "" if sep is None else sep, maxsplit=maxsplit, name=name))
    )


def bytes_split(input: TensorLike, name: str | None = None) -> Any:
    """Cuts into single bytes."""
    return _pieces(input, lambda x: _rows(*ops.StringSplit(x, "", skip_empty=False, name=name)))


def unicode_decode(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """The code points of each string."""
    attrs = {"input_encoding": input_encoding, "errors": errors, "replacement_char": replacement_char}
    attrs["replace_control_characters"] = replace_control_characters
    return _pieces(input, lambda x: RaggedTensor(*ops.UnicodeDecode(x, name=name, **attrs)[::-1]))


def unicode_decode_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """`unicode_decode`, and the byte at which each character starts."""
    attrs = {"input_encoding": input_encoding, "errors": errors, "replacement_char": replacement_char}
    attrs["replace_control_characters"] = replace_control_characters
    starts: list[Tensor] = []

    def cut(x: Tensor) -> RaggedTensor:
        splits, points, offsets = ops.UnicodeDecodeWithOffsets(x, name=name, **attrs)
        starts.append(offsets)
        return RaggedTensor(points, splits)

    points = _pieces(input, cut)
    return points, points.with_flat_values(starts[0]) if is_ragged(points) else starts[0]


def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> Any:
    """Makes strings of the code points in the last axis."""
    x = ragged_or_dense(input, dtypes.int32)
    x.shape.with_rank_at_least(1)
    rank, options = known_rank(x, "strings.unicode_encode"), (output_encoding, errors, replacement_char, name)
    if not is_composite(x):
        rows = ops.Reshape(x, [ops.Prod(ops.Shape(x)[:-1], 0), extent(x, -1)])
        return ops.Reshape(unicode_encode(RaggedTensor.from_tensor(rows), *options), ops.Shape(x)[:-1])
    if rank > 2:
        return x.with_values(unicode_encode(x.values, *options))
    return ops.UnicodeEncode(
        x.values,
        x.row_splits,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        name=name,
    )


def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> Any:
    """Cuts into single characters."""
    points = expand_dims(unicode_decode(input, input_encoding, errors, replacement_char), -1)
    return unicode_encode(points, input_encoding, errors, replacement_char, name)


def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> tuple[Any, Any]:
    """`unicode_split`, and the byte at which each character starts."""
    points, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
    return unicode_encode(expand_dims(points, -1), input_encoding, errors, replacement_char, name), starts


def ngrams(
    data: TensorLike,
    ngram_width: TensorLike,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: Any = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Joins each run of `ngram_width` neighbours in the last axis."""
    if padding_width is not None and (pad_values is None or padding_width < 1):
        raise ValueError("`padding_width` must be positive, and needs `pad_values`.")
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    if not (isinstance(left, str | bytes) and isinstance(right, str | bytes)):
        raise TypeError(f"`pad_values` must be a string or a pair of them, not {pad_values!r}.")
    if min(integers(ngram_width, "ngram_width"), default=1) < 1:
        raise ValueError(f"Every `ngram_width` must be positive, not {ngram_width}.")
    x = ragged_or_dense(data, dtypes.string)
    x.shape.with_rank_at_least(1)
    rank, options = (
        known_rank(x, "strings.ngrams"),
        (ngram_width, separator, pad_values, padding_width, preserve_short_sequences, name),
    )
    if not is_composite(x):
        return ngrams(RaggedTensor.from_tensor(x), *options).to_tensor() if rank > 1 else ngrams(x[None], *options)[0]
    if rank > 2:
        return x.with_values(ngrams(x.values, *options))
    return RaggedTensor(
        *ops.StringNGrams(
            x.values,
            x.row_splits,
            separator=separator,
            ngram_widths=integers(ngram_width, "ngram_width"),
            left_pad=left,
            right_pad=right,
            pad_width=0 if pad_values is None else padding_width or -1,
            preserve_short_sequences=preserve_short_sequences,
            name=name,
        )
    )
