"""Registration is process-wide, so the files in inside/ run under a pytest of their own."""

import os
import sys
from pathlib import Path

import pytest

from tensorlet.capi.plugins.libraries import library_prefix
from tests.capi.harness import execute

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples/plugins"


@pytest.fixture(scope="module")
def built(c):
    """Against the project's headers, as some of TensorFlow's for plugins are not C."""
    sources = [*EXAMPLES.glob("*.c"), *HERE.glob("*.c")]
    return {f"PLUGIN_{source.stem.upper()}": str(c.plugin(source, f"-I{c.prefix}/include")) for source in sources}


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("inside/*.py")))
def test_inside(c, built, name):
    """The C library is found in the cache, where the tests' own build stands in for it."""
    if not library_prefix().exists():
        library_prefix().symlink_to(c.prefix)
    command = sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", HERE / "inside" / name
    environment = os.environ | built | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    assert "Traceback" not in execute(*command, cwd=HERE.parents[2], env=environment).stderr


@pytest.mark.parametrize("source", sorted(path.name for path in HERE.glob("*.cc")))
def test_program(c, built, source, library, tmp_path):
    c.run(HERE / source, library, tmp_path, **built)
