"""The routine for non-max suppression. A heap holds the candidates, so little more is sorted than is taken."""

from math import exp

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Begin, End, Reals, Words, unlocked


def _beats(scores: Reals, a: int, b: int) -> int:
    return (scores[a] > scores[b]) | ((scores[a] == scores[b]) & (a < b))


def _sink(heap: Words, size: int, at: int, scores: Reals) -> None:
    moving, child = heap[at], 2 * at + 1
    while child < size:
        child += _beats(scores, heap[min(child + 1, size - 1)], heap[child])
        if _beats(scores, moving, heap[child]):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = moving


def _overlap(boxes: Reals, areas: Reals, a: int, b: int) -> float:
    """Intersection over union. NaN, which suppresses nothing, if both boxes are empty."""
    first, second = boxes[4 * a : 4 * a + 4], boxes[4 * b : 4 * b + 4]
    height = min(first[2], second[2]) - max(first[0], second[0])
    width = min(first[3], second[3]) - max(first[1], second[1])
    shared = max(height, 0.0) * max(width, 0.0)
    return shared / (areas[a] + areas[b] - shared)


def _select(
    boxes: Reals, areas: Reals, scores: Reals, rules: Reals, sizes: Words, work: Words, kept: Words
) -> int:  # fmt: skip
    """One image's. A candidate meets the kept boxes only when it is the best, and each of them once."""
    floor, most, decay, count, classes = rules[0], rules[1], rules[2], len(scores), sizes[0]
    heap, met = work[:count], work[count : 2 * count]
    kept_boxes, kept_classes, taken = work[2 * count : 3 * count], work[3 * count : 4 * count], work[4 * count :]
    size, found, steps = 0, 0, 0
    for label in range(classes):
        taken[label] = 0
    for index in range(count):
        heap[size], met[index] = index, 0
        size += scores[index] > floor
    for number in range(size // 2):
        _sink(heap, size, size // 2 - 1 - number, scores)
    while size and found < sizes[2]:
        index, other = heap[0], found
        label, box, score = index % classes, index if len(areas) == count else index // classes, scores[index]
        alive = 1 if taken[label] < sizes[1] else 0
        while alive and other > met[index]:
            other -= 1
            if kept_classes[other] == label:
                if len(areas):
                    overlap = _overlap(boxes, areas, box, kept_boxes[other])
                else:
                    overlap = boxes[box * count + kept_boxes[other]]
                if decay < 0 < overlap:
                    score *= exp(decay * overlap * overlap)
                alive = score > floor if decay < 0 else 1 - (overlap > most)
        steps += found - other
        assert steps <= sizes[3]
        if alive and score == scores[index]:
            kept[found], kept_boxes[found], kept_classes[found], found, alive = index, box, label, found + 1, 0
            taken[label] += 1
        scores[index], met[index] = score, found
        if not alive:
            heap[0], size = heap[size - 1], size - 1
        _sink(heap, size, 0, scores)
    return found


@NativeRoutine
@unlocked
def suppress(
    begin: Begin, end: End, boxes: Reals, areas: Reals, scores: Reals, rules: Reals, sizes: Words,
    work: Words, final: Reals, kept: Words, counts: Words,
) -> None:  # fmt: skip
    """Each image has `scores` by box and class, and gets the flat indices of those `kept`, and its `final` scores.

    `boxes` have their lesser corner first, and there may be one for each class. With no `areas`, `boxes` is instead a
    matrix of overlaps. `rules` are the score and the overlap to exceed, and the factor of the squared overlap in soft
    suppression's exponent. `sizes` are the classes, the most to keep of each and of all, and the most comparisons.
    """
    images = len(counts)
    count, extent, room, corners = (
        len(scores) // images,
        len(areas) // images,
        len(work) // images,
        len(boxes) // images,
    )
    for image in range(begin, end):
        start, stop = image * count, (image + 1) * count
        final[start:stop] = scores[start:stop]
        counts[image] = _select(
            boxes[image * corners : (image + 1) * corners],
            areas[image * extent : (image + 1) * extent],
            final[start:stop],
            rules,
            sizes,
            work[image * room : (image + 1) * room],
            kept[start:stop],
        )
