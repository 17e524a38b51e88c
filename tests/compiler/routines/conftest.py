from unittest import mock

import pytest

import tensorlet.compiler.routines  # noqa: F401
from tensorlet.base import settings
from tensorlet.core import accelerators


@pytest.fixture(autouse=True)
def native_at_any_size():
    with mock.patch.object(settings, "compile", True), mock.patch.object(accelerators, "SMALLEST_BATCH", 0):
        yield
