from unittest import mock

import pytest

import tensorlet.compiler.text  # noqa: F401
from tensorlet.core import accelerators, settings


@pytest.fixture(autouse=True)
def native_at_any_size():
    with mock.patch.object(settings, "compile", True), mock.patch.object(accelerators, "SMALLEST_BATCH", 0):
        yield
