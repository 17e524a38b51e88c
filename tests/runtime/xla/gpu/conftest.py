"""These tests run on two simulated GPUs or, with TENSORLET_TEST_GPU=1, on those that the environment gives."""

import os
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import tensorlet as tf


@pytest.fixture
def context(monkeypatch):
    if os.environ.get("TENSORLET_TEST_GPU") != "1":
        monkeypatch.setenv("TENSORLET_SIMULATED_GPUS", "2")
    context = tf.devices.Context()
    with context.as_default():
        context.find_device("GPU:0")
        yield context
    context.close()


@pytest.fixture
def two_gpus(context):
    if len(tf.config.list_logical_devices("GPU")) < 2:
        pytest.skip("there is only one GPU")


@pytest.fixture
def crossing(context):
    """`with crossing() as moved:` counts the bytes that go `up` to GPU:0 and come `down` from it."""
    device = context.find_device("GPU:0").backend.device

    @contextmanager
    def count():
        moved, up, down = SimpleNamespace(), device.uploaded, device.fetched
        yield moved
        moved.up, moved.down = device.uploaded - up, device.fetched - down

    return count
