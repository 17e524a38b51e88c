import subprocess
import sys
from types import ModuleType

import pytest
import tensorflow

import tensorlet as tf
from tools import surface

OWN = {
    "load",
    "timeout",
    "get_limits",
    "set_limits",
    "get_allowed_paths",
    "get_compiler_enabled",
    "set_allowed_paths",
    "set_compiler_enabled",
    "get_weight_mapping",
    "get_precision",
    "set_precision",
    "set_weight_mapping",
}


def check(mine, theirs, seen):
    for name in sorted(getattr(mine, "__all__", ()), key="compat".__eq__):  # last, as it shares modules with `tf`
        if name in (
            "devices",
            "distributed",
            "dropin",
            "filesystem",
            "monitoring",
            "plugins",
        ):  # TensorFlow's are private
            continue
        value = getattr(mine, name)
        assert name in OWN or hasattr(theirs, name), f"{mine.__name__}.{name} is not TensorFlow's"
        if isinstance(value, ModuleType) and value not in seen:
            seen.add(value)
            check(value, getattr(theirs, name), seen)
        elif isinstance(value, str | int):
            assert value == getattr(theirs, name)


def test_public_names_are_tensorflows():
    check(tf.errors, tensorflow.errors, set())
    check(tf, tensorflow, {tf.errors})


@pytest.mark.parametrize("path", ["tf", "tf.compat.v1", "tf.train", "tf.io.gfile", "tf.config.threading", "tf.raw_ops"])
def test_a_missing_name_says_so(path):
    with pytest.raises(AttributeError, match=f"does not implement {path}.absent"):
        eval(f"{path}.absent")


def test_importing_is_quiet_and_light():
    script = """
import sys, threading
import tensorlet
assert "numpy" not in sys.modules
assert tensorlet.constant([1.5], tensorlet.half).dtype.max and "ml_dtypes" not in sys.modules
import tensorlet.compat.v1 as v1
from tensorlet import *
from tensorlet.errors import NotFoundError
from tensorlet.io import gfile
assert v1.errors.NotFoundError is NotFoundError and v1.io.gfile is gfile and v1.gfile.FastGFile and v1.Session
assert not {"llvmlite", "tensorflow", "PIL", "re2", "rich"} & set(sys.modules) and threading.active_count() == 1
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_thread_counts():
    before = tf.config.threading.get_intra_op_parallelism_threads()
    tf.config.threading.set_intra_op_parallelism_threads(3)
    assert tf.config.threading.get_intra_op_parallelism_threads() == 3
    tf.config.threading.set_intra_op_parallelism_threads(before)
    with pytest.raises(ValueError, match="-1"):
        tf.config.threading.set_inter_op_parallelism_threads(-1)


@pytest.mark.parametrize("library", [tf, tensorflow])
def test_gfile(library, tmp_path):
    gfile, path = library.io.gfile, str(tmp_path / "a/b.txt")
    gfile.makedirs(str(tmp_path / "a"))
    with gfile.GFile(path, "w") as file:
        file.write("é\nz")
    with gfile.GFile(path) as text, gfile.GFile(path, "rb") as binary:
        assert (list(text), binary.read(), binary.size()) == (["é\n", "z"], "é\nz".encode(), 4)
    assert gfile.glob(str(tmp_path / "*/*.txt")) == [path]
    gfile.remove(path)
    with pytest.raises(library.errors.NotFoundError):
        gfile.GFile(path).read()


@pytest.mark.parametrize("pattern", ["*.txt", "*/?.txt", "[a]/b.txt", "./*.txt", "a/*", "c.txt", "./c.txt"])
def test_the_matches_of_a_relative_pattern(pattern, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").mkdir()
    for name in "a/b.txt", "c.txt":
        (tmp_path / name).touch()
    for find in lambda tf: tf.io.gfile.glob(pattern), lambda tf: tf.io.matching_files(pattern).numpy().tolist():
        assert find(tf) == find(tensorflow) != []


def test_a_public_module_is_imported_under_one_name(tmp_path):
    """Under `tensorlet.api` it would be a second copy, whose classes are not those that users have."""
    surface.python_names()
    assert [name for name in sys.modules if name.startswith("tensorlet.api.") and name != "tensorlet.api._logs"] == []
    assert tf.compat.v1.gfile.GFile is tf.io.gfile.GFile
    tf.io.TFRecordWriter(tmp_path / "records", tf.compat.v1.python_io.TFRecordOptions("GZIP")).close()
    assert (tmp_path / "records").read_bytes().startswith(b"\x1f\x8b")
