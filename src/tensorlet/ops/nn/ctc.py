"""Connectionist temporal classification: the loss and two decoders. Inputs are logits, [time, batch, classes]."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import dims
from tensorlet.ops.sparse.partitions import sparse_shapes
from tensorlet.ops.sparse.rearranging import Sparse, sparse_rows


def _lengths(logits: np.ndarray, lengths: np.ndarray, error: type = errors.FailedPreconditionError) -> list[int]:
    require_rank(logits, 3, "inputs")
    require_rank(lengths, 1, "sequence_length")
    time, batch, classes = logits.shape
    if time == 0 or classes == 0:
        raise invalid(f"inputs must have at least one step and one class, got shape {list(logits.shape)}")
    if len(lengths) != batch or (lengths > time).any() or (lengths < 0).any():
        raise error(None, None, f"sequence_length must be {batch} values from 0 to {time}, got {lengths}")
    return lengths.tolist()


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _sparse(sequences: Sequence[Sequence[int]]) -> Sparse:
    lengths = np.array([len(labels) for labels in sequences], np.int64)
    values = np.array([x for labels in sequences for x in labels], np.int64)
    return sparse_rows(lengths, values)


def _decoded_shape(c: ShapeContext) -> list[TensorShape]:
    paths = c.attrs.get("top_paths", 1)
    sparse = [shape for shape in sparse_shapes(2) for _ in range(paths)]
    return [*sparse, TensorShape([dims(c.shapes[0], 3)[1], paths])]


@host_op("CTCGreedyDecoder", shape=_decoded_shape)
def greedy_decoder(
    context: Context, logits: np.ndarray, sequence_length: np.ndarray, *, merge_repeated: bool, blank_index: int
) -> tuple:
    _lengths(logits, sequence_length)
    time, _, classes = logits.shape
    if not -classes <= blank_index < classes:
        raise invalid(f"blank_index must be in [{-classes}, {classes}), got {blank_index}")
    best, live = logits.argmax(2).T, np.arange(time) < sequence_length[:, None]
    peaks = logits[np.arange(time), np.arange(len(best))[:, None], best]
    emitted = live & (best != blank_index % classes)
    if merge_repeated:
        emitted[:, 1:] &= best[:, 1:] != best[:, :-1]
    return *sparse_rows(emitted.sum(1), best[emitted]), -np.where(live, peaks, 0).sum(1, keepdims=True)


class _Beam:
    """Prefix beam search. A prefix is a number, 0 for the empty one; `links` gives its parent and last label."""

    def __init__(self, width: int, dtype: np.dtype) -> None:
        self.width = width
        self.links: list[tuple[int, int]] = [(-1, -1)]
        self.numbers: dict[tuple[int, int], int] = {}
        self.prefixes = [0]
        """Those in the beam, best first."""
        self.blank, self.label = np.zeros(1, dtype), np.full(1, -np.inf, dtype)
        """The log probability of each, by paths that end in a blank and in its last label."""

    def step(self, log_p: np.ndarray) -> None:
        count, rank = len(self.prefixes), {prefix: row for row, prefix in enumerate(self.prefixes)}
        parents, last = np.array([(rank.get(self.links[p][0], -1), self.links[p][1]) for p in self.prefixes]).T
        total = np.logaddexp(self.blank, self.label)
        grown = total[:, None] + log_p[:-1]
        rows = np.flatnonzero(last >= 0)
        grown[rows, last[rows]] = self.blank[rows] + log_p[last[rows]]
        blank, label = total + log_p[-1], self.label + log_p[last]
        rows = np.flatnonzero(parents >= 0)
        label[rows] = np.logaddexp(label[rows], grown[parents[rows], last[rows]])
        heap = [(score, -row) for row, score in enumerate(np.logaddexp(blank, label).tolist())]
        heapq.heapify(heap)
        tried = grown > (heap[0][0] if count == self.width else -np.inf)
        tried[parents[rows], last[rows]] = True
        present = dict(zip(zip(parents[rows].tolist(), last[rows].tolist()), rows.tolist()))

        # Extensions are offered in TensorFlow's order, because a prefix that has been pushed out by the time that its
        # parent's turn comes is not extended.
        added: list[tuple[int, int]] = []
        pushed_out, barred = set(), set()
        for row, score in enumerate(total.tolist()):
            if len(heap) == self.width and score <= heap[0][0]:
                break
            columns = [] if row in barred else np.flatnonzero(tried[row]).tolist()
            for column, offer in zip(columns, grown[row, columns].tolist()):
                if (child := present.get((row, column))) is not None:
                    if child in pushed_out:
                        barred.add(child)
                elif len(heap) < self.width:
                    heapq.heappush(heap, (offer, -count - len(added)))
                    added.append((row, column))
                elif offer > heap[0][0]:
                    pushed_out.add(-heapq.heapreplace(heap, (offer, -count - len(added)))[1])
                    added.append((row, column))

        order = [-place for _, place in sorted(heap, reverse=True)]
        self.prefixes = [self.prefixes[i] if i < count else self._extended(*added[i - count]) for i in order]
        self.blank = np.pad(blank, (0, len(added)), constant_values=-np.inf)[order]
        self.label = np.concatenate([label, grown[tuple(np.array(added, np.intp).reshape(-1, 2).T)]])[order]

    def _extended(self, row: int, label: int) -> int:
        link = self.prefixes[row], label
        if link not in self.numbers:
            self.numbers[link] = len(self.links)
            self.links.append(link)
        return self.numbers[link]

    def labels(self, prefix: int) -> list[int]:
        backwards = []
        while prefix:
            prefix, label = self.links[prefix]
            backwards.append(label)
        return backwards[::-1]


def _collapsed(labels: list[int]) -> list[int]:
    return [label for label, _ in groupby(labels)]


@host_op("CTCBeamSearchDecoder", shape=_decoded_shape)
def beam_search_decoder(
    context: Context,
    logits: np.ndarray,
    sequence_length: np.ndarray,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
) -> tuple[object, ...]:
    lengths = _lengths(logits, sequence_length)
    paths: list[list[list[int]]] = [[] for _ in range(top_paths)]
    scores = np.zeros((len(lengths), top_paths), logits.dtype)
    for example, length in enumerate(lengths):
        beam = _Beam(beam_width, logits.dtype)
        for log_p in _log_softmax(logits[:length, example]):
            beam.step(log_p)
        if len(beam.prefixes) < top_paths:
            raise invalid(f"top_paths is {top_paths}, but the beam holds only {len(beam.prefixes)} paths")
        scores[example] = np.logaddexp(beam.blank, beam.label)[:top_paths]
        for found, labels in zip(paths, map(beam.labels, beam.prefixes)):
            found.append(_collapsed(labels) if merge_repeated else labels)
    return *zip(*map(_sparse, paths)), scores


def _arrivals(log_p: np.ndarray, states: np.ndarray, merge_repeated: bool) -> np.ndarray:
    """The log probability of reaching each state at each step, before that step's own emission."""
    is_blank = states == states[0]
    stays = np.where(is_blank | merge_repeated, 0, -np.inf)
    skips = np.where(is_blank | (merge_repeated & (states == np.roll(states, 2))), -np.inf, 0)
    arrivals, previous = np.full((len(log_p), len(states)), -np.inf), np.full(len(states) + 2, -np.inf)
    arrivals[0, :2] = 0
    for time, emitted in enumerate(log_p[:-1, states]):
        previous[2:] = arrivals[time] + emitted
        arrivals[time + 1] = np.logaddexp(np.logaddexp(previous[2:] + stays, previous[1:-1]), previous[:-2] + skips)
    return arrivals


def _loss(logits: np.ndarray, labels: list[int], merge_repeated: bool) -> tuple[float, np.ndarray]:
    log_p = _log_softmax(logits.astype(np.float64))
    states = np.full(2 * len(labels) + 1, logits.shape[1] - 1)
    states[1::2] = labels
    backwards = _arrivals(log_p[::-1], states[::-1], merge_repeated)[::-1, ::-1]
    through = _arrivals(log_p, states, merge_repeated) + log_p[:, states] + backwards
    likelihood, gradient = np.logaddexp.reduce(through[0]), np.exp(log_p)
    if likelihood > -np.inf:
        np.subtract.at(gradient.T, states, np.exp(through - likelihood).T)
    return -likelihood, gradient


@host_op("CTCLoss", shape=lambda c: [TensorShape(dims(c.shapes[0], 3)[1:2]), c.shapes[0]])
def ctc_loss(
    context: Context,
    logits: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    sequence_length: np.ndarray,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> tuple[np.ndarray, np.ndarray]:
    lengths = _lengths(logits, sequence_length, errors.InvalidArgumentError)
    if values.ndim != 1 or indices.shape != (values.size, 2):
        raise invalid(f"labels must be a sparse matrix, got indices {list(indices.shape)}, values {list(values.shape)}")
    pairs = indices.tolist()
    if (indices < 0).any() or (indices[:, 0] >= len(lengths)).any() or any(a >= b for a, b in pairwise(pairs)):
        raise invalid(f"the labels' indices must be in order, distinct, and within a batch of {len(lengths)}")
    losses, gradient, blank = np.zeros(len(lengths), logits.dtype), np.zeros_like(logits), logits.shape[2] - 1
    for example, length in enumerate(lengths):
        given = values[indices[:, 0] == example].tolist()
        given = _collapsed(given) if preprocess_collapse_repeated else given
        labels = [label for label in given if label < blank]
        if labels != given[: len(labels)] or min(labels, default=0) < 0:
            raise invalid(f"labels must be in [0, {blank}), with only blanks after them; example {example} has {given}")
        if not given:
            raise invalid(f"example {example} has no labels")
        if len(given) > length and ignore_longer_outputs_than_inputs:
            continue
        if len(given) > length:
            raise invalid(f"Not enough time for target transition sequence ({len(given)} labels in {length} steps)")
        losses[example], gradient[:length, example] = _loss(logits[:length, example], labels, ctc_merge_repeated)
    return losses, gradient


@gradient("CTCLoss")
def _ctc_loss_gradient(op: Applied, g: Tensor, _: Tensor) -> Gradients:
    """The second output is the loss's gradient."""
    return g[:, None] * ops.PreventGradient(op.outputs[1], message="CTCLoss has no second derivative.")


not_differentiable("CTCBeamSearchDecoder", "CTCGreedyDecoder")
