import os
import sys
import tempfile

import pytest

# Set before TensorFlow or Tensorlet is imported. Answers are those of TensorFlow's own kernels, not oneDNN's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if os.environ.get("TENSORLET_TEST_GPU") != "1":
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
_cache = tempfile.TemporaryDirectory(prefix="tensorlet-tests-")
os.environ["TENSORLET_CACHE_DIR"] = _cache.name

pytest_plugins = ["tests.absences"]
# The C library, and with it C plugins, and the fuzzer's confinement exist only on Linux.
collect_ignore = [] if sys.platform == "linux" else ["capi", "fuzz"]


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="compile every case of every op, not a seeded sample")


@pytest.fixture(autouse=True, scope="session")
def _first_calls_are_compiled():
    """Most tests call a model once, and mean to try its compiled code."""
    from tensorlet.runtime.plan.shapes import first_call

    first_call.MOST_BYTES = -1


@pytest.fixture(autouse=True)
def _no_thread_state_is_left():
    """Whatever stays in the dispatch point's state keeps the thread's later calls off their quickest path."""
    yield
    if (dispatch := sys.modules.get("tensorlet.core.dispatch")) is not None:
        left = dict(vars(dispatch.state))
        vars(dispatch.state).clear()
        assert not left


@pytest.fixture(autouse=True)
def _no_switch_is_left():
    """With the compiler left off, later tests would pass without trying it."""
    from tensorlet.base import settings

    before = settings.compile, settings.jit
    yield
    after, (settings.compile, settings.jit) = (settings.compile, settings.jit), before
    assert after == before
