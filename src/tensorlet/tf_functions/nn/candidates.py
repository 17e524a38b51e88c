"""Candidate samplers, and the losses that look only at the true classes and at sampled ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.nn.activations import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)
from tensorlet.tf_functions.nn.embeddings import embedding_lookup
from tensorlet.tf_functions.operands import TensorLike


def _sampler(op: str, title: str) -> Callable[..., Any]:
    def sample(
        true_classes: TensorLike,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Any:
        """Sampled classes, and the expected counts of the true and of the sampled ones."""
        attrs = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique, "range_max": range_max}
        return getattr(ops, op)(as_tensor(true_classes, dtypes.int64), name=name, **attrs, **seed_attrs(seed))

    sample.__name__ = sample.__qualname__ = title
    return sample


uniform_candidate_sampler = _sampler("UniformCandidateSampler", "uniform_candidate_sampler")
learned_unigram_candidate_sampler = _sampler("LearnedUnigramCandidateSampler", "learned_unigram_candidate_sampler")
log_uniform_candidate_sampler = _sampler("LogUniformCandidateSampler", "log_uniform_candidate_sampler")


def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Draws by the weights in `unigrams`, or at the ends of the lines of `vocab_file`, to the power `distortion`."""
    return ops.FixedUnigramCandidateSampler(
        as_tensor(true_classes, dtypes.int64), num_true=num_true, num_sampled=num_sampled, unique=unique,
        range_max=range_max, vocab_file=vocab_file, distortion=distortion, num_reserved_ids=num_reserved_ids,
        num_shards=num_shards, shard=shard, unigrams=list(unigrams), name=name, **seed_attrs(seed),
    )  # fmt: skip


def all_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Every class below `num_sampled`, with expected counts of 1."""
    attrs = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique}
    return ops.AllCandidateSampler(as_tensor(true_classes, dtypes.int64), name=name, **attrs, **seed_attrs(seed))


def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """For each true class that was also sampled: its row, its place among the samples, and a huge penalty."""
    classes = as_tensor(true_classes, dtypes.int64), as_tensor(sampled_candidates, dtypes.int64)
    return ops.ComputeAccidentalHits(*classes, num_true=num_true, name=name, **seed_attrs(seed))


def _sampled_logits(
    tables: tuple[Any, Any], labels: Tensor, inputs: Tensor, num_true: int, samples: Any, remove_hits: bool
) -> tuple[Tensor, Tensor]:
    """The targets and the logits of each row's true classes and then of the sampled ones."""
    sampled, true_count, sampled_count = (ops.StopGradient(as_tensor(x)) for x in samples)
    sampled, flat = cast(sampled, dtypes.int64), ops.Reshape(labels, [-1])
    ids, count = ops.ConcatV2([flat, sampled], 0), ops.Size(flat)
    weights, biases = (cast(embedding_lookup(table, ids), inputs.dtype) for table in tables)
    own = ops.Reshape(weights[:count], [-1, num_true, ops.Shape(weights)[1]])
    true = ops.Sum(own * inputs[:, None], -1) + ops.Reshape(biases[:count], [-1, num_true])
    others = ops.MatMul(inputs, weights[count:], transpose_b=True) + biases[count:]
    if remove_hits:
        rows, places, penalties = compute_accidental_hits(labels, sampled, num_true)
        hits = ops.Pack([rows, cast(places, dtypes.int32)], axis=1)
        others += ops.TensorScatterUpdate(ops.ZerosLike(others), hits, cast(penalties, others.dtype))
    logits = [x - cast(ops.Log(expected), x.dtype) for x, expected in ((true, true_count), (others, sampled_count))]
    targets = ops.ConcatV2([ops.OnesLike(true) / num_true, ops.ZerosLike(others)], 1)
    return ops.StopGradient(targets), ops.ConcatV2(logits, 1)


def sampled_softmax_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str = "sampled_softmax_loss",
) -> Tensor:
    """Each row's cross entropy among its true classes and the sampled ones. Low classes are sampled most."""
    labels, inputs = cast(labels, dtypes.int64), as_tensor(inputs)
    samples = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
    found = _sampled_logits((weights, biases), labels, inputs, num_true, samples, remove_accidental_hits)
    return softmax_cross_entropy_with_logits(*found, name=name)


def nce_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str = "nce_loss",
) -> Tensor:
    """Each row's noise-contrastive loss: that of telling its true classes from the sampled ones."""
    labels, inputs = cast(labels, dtypes.int64), as_tensor(inputs)
    samples = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes)
    found = _sampled_logits((weights, biases), labels, inputs, num_true, samples, remove_accidental_hits)
    return ops.Sum(sigmoid_cross_entropy_with_logits(*found), 1, name=name)
