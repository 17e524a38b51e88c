import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


def boxes_of(g, *shape, dtype=np.float32):
    """Some are flipped and some stick out of the unit square."""
    corners = g.array((*shape, 2), low=0, high=0.8)
    return np.concatenate([corners, corners + g.array((*shape, 2), low=-0.1, high=0.5)], -1).astype(dtype)


@record("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6)))
def _(g):
    version = int(g.op[-1]) if g.op[-1].isdigit() else 1

    def problem(count, limit, iou=0.4, floor=-np.inf, sigma=0.0, dtype=np.float32, threshold_type=np.float32, **given):
        scores = g.array((count,), dtype, -0.3, 1)
        given = {"boxes": boxes_of(g, count, dtype=dtype), "scores": scores, "max_output_size": limit} | given
        given["iou_threshold"] = threshold_type(iou) if version > 1 else iou
        if version >= 3:
            given["score_threshold"] = threshold_type(floor)
        return given | ({"soft_nms_sigma": threshold_type(sigma)} if version == 5 else {})

    for count, limit in (0, 3), (1, 0), (9, 20), (300, 10), (2500, 2500):
        yield case(**problem(count, limit))
    for iou in 0.0, 0.7, 1.0:
        yield case(**problem(200, 150, iou, floor=0.25))
    yield case(**problem(1500, 900, scores=g.array((1500,), int, 0, 3).astype(np.float32), floor=0))
    yield case(**problem(5, 5, scores=np.float32([np.nan, 1, np.inf, -np.inf, 0])))
    yield case(**problem(4, 4, 0.5, boxes=np.float32([[0, 0, 1, 1], [0, 0, 1, 2], [0, 0, 0, 0], [0, 0, 0, 0]])))
    if version > 1:
        yield case(**problem(400, 400, dtype=np.float16, threshold_type=np.float16))
    if version in (2, 3, 4):
        yield case(**problem(60, 40, dtype=np.float16))
        yield case(**problem(60, 40, threshold_type=np.float16))
    if version >= 4:
        yield case(**problem(9, 20, pad_to_max_output_size=True))
    if version == 5:
        yield case(**problem(150, 60, floor=0.1, sigma=0.5))
        yield case(**problem(30, 40, sigma=0.2, pad_to_max_output_size=True))
        yield case(**problem(12, 6, sigma=0.5, dtype=np.float16, threshold_type=np.float16))
        yield rejects(**problem(5, 5, sigma=-1))
    yield rejects(**problem(5, 5, 1.5))
    yield rejects(**problem(5, -1))
    yield rejects(**problem(5, 5, scores=g.array((4,))))
    yield rejects(**problem(5, 5, boxes=g.array((5, 3))))


@record("NonMaxSuppressionWithOverlaps")
def _(g):
    limits = {"max_output_size": 50, "overlap_threshold": 0.93, "score_threshold": -2.0}
    for count in 0, 7, 300:
        yield case(overlaps=g.array((count, count), low=0, high=1), scores=g.array((count,)), **limits)
    yield rejects(overlaps=g.array((3, 4)), scores=g.array((3,)), **limits)


@record("CombinedNonMaxSuppression")
def _(g):
    def problem(count, classes, shared, per_class, total, **given):
        scores = g.rng.permutation(2 * count * classes).reshape(2, count, classes) / (2 * count * classes or 1)
        return {
            "boxes": boxes_of(g, 2, count, 1 if shared else classes),
            "scores": np.float32(scores),
            "max_output_size_per_class": per_class,
            "max_total_size": total,
            "iou_threshold": 0.3,
            "score_threshold": 0.2,
        } | given

    for shared in True, False:
        yield case(**problem(6, 3, shared, 4, 30))
        yield case(**problem(400, 5, shared, 70, 300, clip_boxes=False))
        yield case(**problem(90, 4, shared, 3, 20, pad_per_class=True))
        yield case(**problem(90, 4, shared, 3, 7, pad_per_class=True))
    yield case(**problem(0, 3, True, 4, 5))
    yield rejects(**problem(6, 3, True, 0, 5))
    yield rejects(**problem(6, 3, True, 2, 5, boxes=boxes_of(g, 2, 6, 2)))


@pytest.mark.parametrize("size", [0.05, 2.0])
def test_soft_suppression_of_many_boxes(size):
    """Small boxes are settled by the best few; large ones overlap so much that all are needed."""
    rng = np.random.default_rng(0)
    corners, scores = rng.random((900, 2), np.float32), rng.random(900, np.float32)
    arguments = {"boxes": np.hstack([corners, corners + size]), "scores": scores, "max_output_size": 20}
    arguments |= {"iou_threshold": 1.0, "score_threshold": 0.001, "soft_nms_sigma": 0.25}
    for got, want in zip(*(library.raw_ops.NonMaxSuppressionV5(**arguments) for library in (tensorlet, tf))):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-5)


test_op = suite(__name__)
