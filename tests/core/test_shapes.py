import itertools

import pytest
import tensorflow as tf

from tensorlet.core.shapes import TensorShape

SHAPES = [None, [], [None], [0], [2], [2, None], [None, 3], [2, 3], [4, 3]]


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except (ValueError, IndexError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize(
    "action",
    [
        *(str, len, bool, list),
        *(lambda s: s.rank, lambda s: s.as_list(), lambda s: s.num_elements(), lambda s: s.is_fully_defined()),
        *(lambda s: s[0], lambda s: s[-1], lambda s: s[1:], lambda s: s[:1], lambda s: s[-2:]),
        *(lambda s: s.with_rank(2), lambda s: s.with_rank_at_least(1), lambda s: s.with_rank_at_most(1)),
        *(lambda s: s == [2, None], lambda s: (1,) + s),  # noqa: RUF005
    ],
)
def test_one_shape(action):
    for dims in SHAPES:
        assert outcome(action, TensorShape(dims)) == outcome(action, tf.TensorShape(dims)), dims


@pytest.mark.parametrize(
    "method",
    ["merge_with", "is_compatible_with", "concatenate", "most_specific_compatible_shape", "is_subtype_of", "__eq__"],
)
def test_two_shapes(method):
    for a, b in itertools.product(SHAPES, SHAPES):
        got, want = (outcome(getattr(kind(a), method), kind(b)) for kind in (TensorShape, tf.TensorShape))
        assert got == want, (a, b)


@pytest.mark.parametrize(
    "dims", [3, (1, 2), [-1], ["a"], [1.5], tf.TensorShape(None), tf.TensorShape([None, 1]).as_proto()]
)
def test_construction(dims):
    assert outcome(TensorShape, dims) == outcome(tf.TensorShape, dims)
