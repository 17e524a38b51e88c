"""A prefix that carries its own Python."""

import shutil
import sys

import pytest

from tensorlet.base import PACKAGE
from tensorlet.capi import build, bundling
from tensorlet.capi.toolchain import BuildError
from tests.capi.harness import execute


@pytest.fixture(scope="module")
def moved(c, tmp_path_factory):
    """Without the extras, which would take most of the time."""
    folder = tmp_path_factory.mktemp("bundle")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundling, "distributions", lambda: bundling._required("c"))
        build.install(folder / "built", bundle=True)
    yield (folder / "built").rename(folder / "moved é")
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", ["test_loops.c", "test_env.c"])
def test_a_moved_bundle_uses_nothing_of_the_python_that_built_it(c, moved, tmp_path, source):
    variables = {"LD_LIBRARY_PATH": str(moved / "lib"), "PATH": "", "LD_DEBUG": "files", "TENSORLET_TRACEBACK": "1"}
    done = execute(
        c.program(source), cwd=tmp_path, env=variables | {"TENSORLET_CACHE_DIR": "", "PYTHONHOME": "/absent"}
    )
    assert done.stdout.endswith("all cases passed\n")
    used = [line for line in done.stderr.splitlines() if "calling init:" in line or line.startswith('  File "/')]
    assert any(f"{moved}/lib/{build.BUNDLE}/packages/tensorlet" in line for line in used)
    outside = [line for line in used if str(moved) not in line]
    assert not [line for line in outside if "python" in line or PACKAGE in line]


def test_it_has_spares_of_the_systems_libraries_and_bytecode(moved):
    home = moved / "lib" / build.BUNDLE
    held = {path.name for path in home.rglob("*.so*")}
    for name in bundling._linked_to((home / "stdlib").rglob("*.so")):
        assert name.name in held
    assert (home / f"stdlib/json/__pycache__/decoder.{sys.implementation.cache_tag}.pyc").read_bytes()[4] == 1


def test_extras_that_are_installed_are_taken():
    names = {name.lower() for name in bundling.distributions()}
    assert {"numpy", "cffi", "pycparser"} <= names and not {"tensorflow", "pytest", "keras"} & names
    assert ("distributed" in names) == bool(build.util.find_spec("distributed"))


def test_a_failure_leaves_the_prefix_as_it_was(moved, monkeypatch):
    def fail(*_):
        raise BuildError("The disk is full")

    before = sorted(moved.glob("lib/*/*"))
    monkeypatch.setattr(build, "_compile", lambda scratch, *_: scratch)
    monkeypatch.setattr(bundling, "write", fail)
    with pytest.raises(BuildError, match="full"):
        build.install(moved, bundle=True)
    assert sorted(moved.glob("lib/*/*")) == before
