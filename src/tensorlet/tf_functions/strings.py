"""`tf.strings`. The elementwise functions take ragged tensors too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, aligned, checked_axis, columns, expand_dims, map_values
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
    if (first := next(filter(is_composite, inputs), None)) is not None:
        return first.with_flat_values(join([aligned(first, x) for x in inputs], separator, name))
    return ops.StringJoin(list(inputs), separator=separator, name=name)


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
    if axis is None:
        return ops.Reshape(
            reduce_join(inputs.flat_values, separator=separator), [1] * len(inputs.shape) * keepdims, name=name
        )
    axis = checked_axis(inputs, *integers(axis, "axis"))
    if axis > 1:
        return inputs.with_values(reduce_join(inputs.values, axis - 1, keepdims, separator, name))
    ids, count = (inputs.value_rowids(), inputs.nrows()) if axis else (columns(inputs), inputs.bounding_shape(1))
    joined = unsorted_segment_join(inputs.values, ids, count, separator, name)
    return ops.ExpandDims(joined, axis) if keepdims else joined


def format(
    template: str, inputs: TensorLike, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """Puts a summary of each tensor in place of a placeholder."""
    inputs = [inputs] if isinstance(inputs, AnyTensor) else list(inputs)
    if template.count(placeholder) != len(inputs):
        raise ValueError(
            f"The template has {template.count(placeholder)} placeholders, but there are {len(inputs)} inputs."
        )
    return ops.StringFormat(inputs, template=template, placeholder=placeholder, summarize=summarize, name=name)


def _pieces(x: TensorLike, cut: Callable[[Tensor], RaggedTensor]) -> Any:
    """Adds a ragged axis to strings of any rank, given how to do that for a vector."""
    if is_composite(x):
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


def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: str | None = None,
) -> Any:
    """Makes strings of the code points in the last axis."""
    x: Any = input if is_composite(input) else as_tensor(input, dtypes.int32)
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
    x: Any = data if is_composite(data) else as_tensor(data, dtypes.string)
    rank, options = (
        known_rank(x, "strings.ngrams"),
        (ngram_width, separator, pad_values, padding_width, preserve_short_sequences, name),
    )
    if not is_composite(x):
        return ngrams(RaggedTensor.from_tensor(x), *options).to_tensor() if rank > 1 else ngrams(x[None], *options)[0]
    if rank > 2:
        return x.with_values(ngrams(x.values, *options))
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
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
