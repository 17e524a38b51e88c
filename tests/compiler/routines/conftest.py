from unittest import mock

import pytest

from tensorlet.base import settings
from tensorlet.compiler import routines


@pytest.fixture(autouse=True)
def native_at_any_size():
    with mock.patch.object(settings, "compile", True), mock.patch.object(routines, "SMALLEST_BATCH", 0):
        yield
