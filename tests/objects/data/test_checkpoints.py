"""An iterator's place in a checkpoint."""

import numpy as np
import pytest
import tensorflow

import tensorlet as tf


def pipeline(tf, seed=None):
    return tf.data.Dataset.range(9).shuffle(4, seed).map(lambda n: n * 2).repeat(3).batch(2).prefetch(2)


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("start", [iter, tf.data.Dataset.as_numpy_iterator])
def test_another_process_goes_on_with_the_same_elements(tmp_path, seed, start):
    list(dataset := pipeline(tf, seed))  # so that the saved pass is not the first
    iterator = start(dataset)
    for _ in range(6):
        next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "place")
    resumed = start(pipeline(tf, seed))
    tf.train.Checkpoint(iterator=resumed).restore(path).assert_consumed()
    rest = [np.asarray(batch).tolist() for batch in iterator]
    assert ([np.asarray(batch).tolist() for batch in resumed], len(rest)) == (rest, 8)


def test_errors_that_were_caught_count_as_steps():
    def inverses():
        return tf.data.Dataset.from_tensor_slices([1, 0, 2, 3]).map(lambda n: 6 // n).as_numpy_iterator()

    first, second = inverses(), inverses()
    next(first)
    with pytest.raises(tf.errors.InvalidArgumentError):
        next(first)
    second.restore(first.save())
    assert list(second) == [3, 2]
    with pytest.raises(tf.errors.FailedPreconditionError, match="random stage"):
        pipeline(tf).as_numpy_iterator().restore(first.save())


def test_tensorflow_s_place_does_not_keep_the_rest_from_loading_or_being_saved(tmp_path):
    theirs, ours, weight = iter(pipeline(tensorflow, 1)), iter(pipeline(tf, 1)), tf.Variable(0.0)
    next(theirs)
    path = tensorflow.train.Checkpoint(iterator=theirs, weight=tensorflow.Variable(3.0)).write(str(tmp_path / "theirs"))
    (checkpoint := tf.train.Checkpoint(iterator=ours, weight=weight)).read(path).assert_consumed()
    assert float(weight) == 3
    with pytest.raises(tf.errors.UnimplementedError, match="TensorFlow saved"):
        next(ours)
    wanted = next(theirs).numpy().tolist()
    tensorflow.train.Checkpoint(iterator=theirs).read(checkpoint.write(tmp_path / "again")).expect_partial()
    assert next(theirs).numpy().tolist() == wanted
