"""Weights that have been assigned are folded again, unless they keep changing."""

import threading

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.runtime.plan.plans import Plan


@pytest.fixture
def built(monkeypatch):
    """The number of folded variables of each top procedure that is made."""
    counts, original = [], Plan._built

    def counting(self, never_folded):
        top = original(self, never_folded)
        if self.function.name != "eager":
            counts.append(len(top.frozen))
        return top

    monkeypatch.setattr(Plan, "_built", counting)
    return counts


def layer():
    weights, bias = tf.Variable(np.zeros((3, 2), np.float32)), tf.Variable(np.zeros(2, np.float32))
    return weights, bias, tf.function(lambda x: x @ weights + bias)


X = np.ones((1, 3), np.float32)


def test_weights_assigned_before_the_first_call_and_after_training_are_folded(built):
    weights, _, predict = layer()
    for value in (1, 2, 3):
        weights.assign(np.full((3, 2), value, np.float32))
        assert predict(X).numpy().tolist() == [[3 * value] * 2]
    assert built == [2, 2, 2]


def test_weights_that_keep_changing_are_inputs_until_they_settle(built):
    weights, _, predict = layer()
    for value in range(300):
        weights.assign(np.full((3, 2), value, np.float32))
        assert predict(X).numpy()[0, 0] == 3 * value
    assert built == [2, 2, 2, 1]
    assert all(predict(X).numpy()[0, 0] == 897 for _ in range(70))
    assert built == [2, 2, 2, 1, 2]
    weights.assign_add(np.ones((3, 2), np.float32))
    assert predict(X).numpy()[0, 0] == 900
    assert built == [2, 2, 2, 1, 2]


def test_a_training_step_is_not_compiled_again_for_each_learning_rate(built):
    weights, rate = tf.Variable(np.zeros(4, np.float32)), tf.Variable(0.0)
    step = tf.function(lambda: weights.assign_add(tf.fill([4], rate)))
    for epoch in range(5):
        rate.assign(epoch)
        for _ in range(100):
            step()
    assert weights.numpy().tolist() == [1000] * 4
    assert len(built) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_assignments_and_calls_sees_the_latest_values(seed):
    random = np.random.default_rng(seed)
    weights, bias, predict = layer()
    train = tf.function(lambda: weights.assign_add(tf.ones((3, 2))))
    for _ in range(40):
        [train, lambda: bias.assign_add([1.0, 1.0]), lambda: weights.assign(weights - 2)][random.integers(3)]()
        expected = (X @ weights.numpy() + bias.numpy()).tolist()
        assert all(predict(X).numpy().tolist() == expected for _ in range(random.choice([0, 1, 40, 300])))


def test_no_update_from_another_thread_is_missed():
    weights, _, predict = layer()
    train, done = tf.function(lambda: weights.assign_add(tf.ones((3, 2)))), threading.Event()

    def keep_predicting():
        while not done.is_set():
            predict(X)

    other = threading.Thread(target=keep_predicting)
    other.start()
    try:
        for count in range(1, 60):
            train()
            assert all(predict(X).numpy()[0, 0] == 3 * count for _ in range(count * 3))
    finally:
        done.set()
        other.join()


def test_packed_weights_are_not_used_again_after_an_update_in_place():
    weights = tf.Variable(np.zeros((128, 96), np.float32))
    train, x = tf.function(lambda: weights.assign_add(tf.ones((128, 96)))), np.ones((16, 128), np.float32)
    kept = []
    for count in range(1, 6):
        for _ in range(3):
            train()
        kept.append(tf.function(lambda x: x @ weights))
        assert all((predict(x).numpy() == 384 * count).all() for predict in kept[::-1])
