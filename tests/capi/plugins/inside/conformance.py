"""The suite of all filesystems, on the example plugin."""

import os
import sys
from unittest import mock

import pytest

import tensorlet as tf

sys.modules["tensorflow"] = mock.Mock()  # which the suite imports for a case that does not run here

from tests.filesystem.test_conformance import *  # noqa: E402, F403
from tests.filesystem.test_conformance import prepare  # noqa: E402

tf.experimental.register_filesystem_plugin(os.environ["PLUGIN_FILESYSTEM"])


@pytest.fixture
def disk(tmp_path):
    return f"disk://host{tmp_path}/root"


@pytest.fixture
def at(request):
    found = prepare(request, tf, "disk")
    found.files = tf.filesystem.for_path(found.root)
    return found


@pytest.fixture
def own(at):
    return at
