"""Embedding, scoring and decoding batches of sequences that are sparse tensors."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor
from tensorlet.objects.sparse import SparseTensor
from tensorlet.tf_functions import sparse
from tensorlet.tf_functions.array.creation import sequence_mask
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.nn.dense_ctc import dense_ctc_loss
from tensorlet.tf_functions.nn.embeddings import embedding_lookup
from tensorlet.tf_functions.operands import TensorLike, extent, rank_of


def embedding_lookup_sparse(
    params: TensorLike,
    sp_ids: TensorLike,
    sp_weights: TensorLike,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The weighted "sum", "mean" (the default) or "sqrtn" of the embeddings in each row of ids."""
    if combiner not in (None, "sum", "mean", "sqrtn"):
        raise ValueError(f"`combiner` must be 'sum', 'mean' or 'sqrtn', not {combiner!r}.")
    if not all(
        isinstance(x, SparseTensor | RaggedTensor) for x in (sp_ids, sp_ids if sp_weights is None else sp_weights)
    ):
        raise TypeError("`sp_ids` and `sp_weights` must be sparse or ragged tensors.")
    if sp_weights is not None:
        sp_ids.values.shape.assert_is_compatible_with(sp_weights.values.shape)
    rows = sp_ids.indices[:, 0] if isinstance(sp_ids, SparseTensor) else sp_ids.value_rowids()
    if allow_fast_lookup:
        embeddings = embedding_lookup(params, sp_ids.values, max_norm)
    else:  # the gradient then has each row once, which matters to its norm
        ids, places = ops.Unique(sp_ids.values)
        embeddings = ops.GatherV2(embedding_lookup(params, ids, max_norm), places, 0)
    weights = cast(ops.OnesLike(rows) if sp_weights is None else sp_weights.values, embeddings.dtype)
    weights = ops.Reshape(weights, ops.OneHot(0, rank_of(embeddings), -1, 1))
    total = ops.SegmentSum(embeddings * weights, rows, name=name if combiner == "sum" else None)
    if combiner == "sum":
        return total
    scale = ops.Sqrt(ops.SegmentSum(weights * weights, rows)) if combiner == "sqrtn" else ops.SegmentSum(weights, rows)
    return ops.DivNoNan(total, scale, name=name)


def safe_embedding_lookup_sparse(
    embedding_weights: TensorLike,
    sparse_ids: TensorLike,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` of the last axis, for ids of any rank.

    Negative ids are left out, and except for "sum" so are weights that are not positive. An empty row gives the
    embedding of `default_id`, or zeros.
    """
    ids, weights = (x.to_sparse() if isinstance(x, RaggedTensor) else x for x in (sparse_ids, sparse_weights))
    outer, known_outer = ids.dense_shape[:-1], ids.shape[:-1]
    kept = ids.values >= 0 if weights is None or combiner == "sum" else (ids.values >= 0) & (weights.values > 0)
    rows = sparse.reshape(ids, [ops.Prod(outer, 0), ids.dense_shape[-1]])
    if weights is not None:
        weights = sparse.fill_empty_rows(sparse.retain(rows.with_values(weights.values), kept), 1)[0]
    rows, empty = sparse.fill_empty_rows(sparse.retain(rows, kept), default_id or 0)
    found = embedding_lookup_sparse(embedding_weights, rows, weights, combiner, max_norm, None, allow_fast_lookup)
    if default_id is None:
        found = ops.SelectV2(ops.Reshape(empty, [-1] + [1] * (len(found.shape) - 1)), 0, found)
    result = ops.Reshape(found, ops.ConcatV2([outer, ops.Shape(found, out_type=dtypes.int64)[1:]], 0), name=name)
    result.set_shape(known_outer + found.shape[1:])
    return result


def ctc_loss(
    labels: TensorLike,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The connectionist temporal classification loss of each sequence. For dense labels the blank defaults to 0."""
    x = as_tensor(logits) if logits_time_major else ops.Transpose(logits, [1, 0, 2])
    if blank_index is not None and (count := x.shape[-1]) is not None and not -count <= blank_index < count:
        raise ValueError(f"`blank_index` = {blank_index} is out of range for {count} classes.")
    blank = (blank_index or 0) % extent(x, -1)
    if not isinstance(labels, SparseTensor):
        return dense_ctc_loss(x, cast(labels, dtypes.int32), label_length, logit_length, blank, name)
    if blank_index is None:
        raise ValueError("Sparse labels need a `blank_index`.")
    indices, classes = labels.indices, cast(labels.values, dtypes.int32)
    x = ops.ConcatV2([x[..., :blank], x[..., blank + 1 :], x[..., blank : blank + 1]], -1)  # the op's blank is last
    classes -= cast(classes >= blank, dtypes.int32)
    return ops.CTCLoss(x, indices, classes, cast(logit_length, dtypes.int32), name=name)[0]


def collapse_repeated(labels: TensorLike, seq_length: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Keeps one label of each run. Gives the rows, padded with zeros, and their new lengths."""
    labels, lengths = as_tensor(labels), as_tensor(seq_length)
    first = ops.PadV2(ops.NotEqual(labels[:, 1:], labels[:, :-1]), [[0, 0], [1, 0]], True)
    kept = first & sequence_mask(lengths, extent(labels, 1))
    counts = ops.Sum(cast(kept, lengths.dtype), 1)
    return RaggedTensor.from_row_lengths(labels[kept], counts, validate=False).to_tensor(name=name), counts


def ctc_unique_labels(labels: TensorLike, name: str | None = None) -> list[Tensor]:
    """The distinct labels of each row, padded with zeros, and each label's place among them."""
    labels = cast(labels, dtypes.int64)
    earliest = ops.ArgMax(
        cast(ops.Equal(labels[:, :, None], labels[:, None]), dtypes.int32), 2, output_type=dtypes.int32
    )
    new = ops.Equal(earliest, ops.Range(0, extent(labels, 1), 1))
    counts = cast(new, dtypes.int32)
    distinct = RaggedTensor.from_row_lengths(labels[new], ops.Sum(counts, 1), validate=False)
    places = ops.GatherV2(ops.Cumsum(counts, 1, exclusive=True), earliest, 1, batch_dims=1)
    return [distinct.to_tensor(shape=ops.Shape(labels), name=name), places]


def ctc_greedy_decoder(
    inputs: TensorLike, sequence_length: TensorLike, merge_repeated: bool = True, blank_index: Any = None
) -> tuple[list[SparseTensor], Tensor]:
    """The best class at each step, without blanks, and the negated sum of the best logits."""
    *parts, scores = ops.CTCGreedyDecoder(
        inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
    return [SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The most probable sequences that a beam search finds, and their log probabilities."""
    *parts, scores = ops.CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=False
    )
    return [*map(SparseTensor, *parts)], scores
