"""The CTC loss of dense labels. Unlike the op, it takes rows that are empty, too long, or have blanks in them.

A path has two states for each number of labels that it has passed: on the last of them, and on a blank after it.
"""

from __future__ import annotations

import math

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.tracing.mapping import foldr
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.reductions import reduce_logsumexp
from tensorlet.tf_functions.operands import TensorLike

_UNLIKELY = math.log(1e-307)
"""TensorFlow's score for a path that starts or ends in the wrong state. It makes every loss finite."""
_NEVER = -1e30


def _emissions(scores: Tensor, labels: Tensor) -> Tensor:
    """From log probabilities [time, batch, class], blank first, those of the states: [time, batch, 2, passed]."""
    classes = ops.Minimum(ops.Maximum(labels, 0), ops.Shape(scores)[2] - 1)
    picked = ops.Transpose(ops.GatherV2(ops.Transpose(scores, [1, 0, 2]), classes, 2, batch_dims=1), [1, 0, 2])
    picked = ops.SelectV2(labels > 0, picked, ops.StopGradient(picked))  # as in TensorFlow's gradient
    on_label = ops.PadV2(ops.SelectV2(ops.Equal(classes, labels), picked, 0), [[0, 0], [0, 0], [1, 0]], _NEVER)
    return ops.Pack([on_label, ops.BroadcastTo(scores[..., :1], ops.Shape(on_label))], axis=2)


def dense_ctc_loss(
    logits: Tensor,
    labels: Tensor,
    label_length: TensorLike,
    logit_length: TensorLike,
    blank: TensorLike,
    name: str | None,
) -> Tensor:
    """The logits are [time, batch, class]. The sum over paths is made from the last step to the first."""
    x = cast(logits, dtypes.float32) if logits.dtype.size < 4 else logits
    x = ops.ConcatV2([x[..., blank : blank + 1], x[..., :blank], x[..., blank + 1 :]], -1)
    labels += cast(labels < blank, dtypes.int32)
    totals = reduce_logsumexp(x, -1)
    emissions = _emissions(x - ops.StopGradient(totals)[..., None], labels)
    running = ops.Range(0, ops.Shape(x)[0], 1)[:, None] < cast(logit_length, dtypes.int32)
    padded = ops.Pad(labels, [[0, 0], [1, 1]])
    passed = ops.Range(0, ops.Shape(labels)[1] + 1, 1)
    repeats = ops.Equal(padded[:, :-1], padded[:, 1:]) & (passed > 0)

    def step(state: tuple[Tensor, Tensor], row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        (after, scale), (emitted, counts) = state, row
        here = after + emitted
        on_label, on_blank = here[:, 0], here[:, 1]
        on_next = ops.PadV2(on_label[:, 1:], [[0, 0], [0, 1]], _NEVER)
        from_label = reduce_logsumexp([on_label, on_blank, ops.SelectV2(repeats, _NEVER, on_next)], 0)
        before = ops.Pack([from_label, reduce_logsumexp([on_blank, on_next], 0)], axis=1)
        top = ops.StopGradient(ops.Max(before, [1, 2]))
        before = ops.SelectV2(counts[:, None, None], before - top[:, None, None], after)
        return ops.Reshape(before, ops.Shape(after)), ops.Reshape(
            scale + ops.SelectV2(counts, top, 0), ops.Shape(scale)
        )

    wrong_end = cast(ops.NotEqual(passed, cast(label_length, dtypes.int32)[:, None]), x.dtype) * _UNLIKELY
    ends = ops.Pack([wrong_end, wrong_end], axis=1)
    starts, scale = foldr(step, (emissions, running), (ends, ops.ZerosLike(wrong_end[:, 0])))
    wrong_start = cast((passed > 0) | [[False], [True]], x.dtype) * _UNLIKELY
    slopes = ops.Sum(ops.SelectV2(running, totals, 0), 0) - reduce_logsumexp(starts + wrong_start, [1, 2])
    loss = ops.StopGradient(-starts[:, 0, 0] - scale) + (slopes - ops.StopGradient(slopes))
    return ops.Identity(cast(loss, logits.dtype), name=name)
