"""What `tensorlet export` writes, how programs link to it, and what it refuses."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tests.absences import need
from tests.capi.exported.conftest import export
from tests.capi.exported.test_calls import saved

PROGRAM = Path(__file__).with_name("together.c")
ODD_NAMES = ["a-b", "a_b", 'é*/ "\n#error ??/', "ends in \\"]


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Two models that were exported to one folder, which was then moved."""
    folder, total, rows = tmp_path_factory.mktemp("two"), tf.Variable(0.0), tf.TensorSpec([None, 256])

    def count(x):
        return {"total": total.assign_add(tf.reduce_max(x))}

    count.held = [total]
    odd = {name: (lambda x, name=name: {name: x}, tf.TensorSpec([])) for name in ODD_NAMES}
    models = {
        "wide": saved(folder / "wide", only=(lambda x: {"y": x @ np.ones((256, 256), np.float32)}, rows)),
        "counter": saved(folder / "counter", serving_default=(count, rows), **odd),
    }
    for name, model in models.items():
        assert "error" not in (report := export(model, folder / "first", name=name)), report
    return (folder / "first").rename(folder / "moved")


def check_runs(program):
    assert output_of(program, env={}) == "".join(f"{name}\n" for name in sorted(ODD_NAMES))


def test_shared_libraries_through_pkg_config(prefix, tmp_path):
    need("pkg-config")
    found = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "wide", "counter", env=found))
    output_of("cc", "-Wall", "-Wextra", "-Werror", "-trigraphs", "-pthread", PROGRAM, *flags, "-o", tmp_path / "app")
    check_runs(tmp_path / "app")


def test_static_libraries_through_cmake_and_cpp(prefix, tmp_path):
    need("cmake")
    (tmp_path / "app.cc").write_bytes(PROGRAM.read_bytes())
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nfind_package(wide REQUIRED)\n"
        "find_package(counter REQUIRED)\nadd_executable(app app.cc)\n"
        "target_link_libraries(app wide::static counter::static)\n"
    )
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    check_runs(tmp_path / "build/app")


def test_it_needs_only_the_c_library_and_shows_only_its_interface(prefix):
    need("readelf")
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", output_of("readelf", "-d", prefix / "lib/libcounter.so"))
    assert set(needed) <= {"libc", "libm", "libpthread", "ld"}
    shown = {
        line.split()[-1] for line in output_of("nm", "-D", "--defined-only", prefix / "lib/libcounter.so").splitlines()
    }
    headers = "".join(path.read_text() for path in prefix.rglob("*.h") if path.name != "wide.h")
    assert shown == set(re.findall(r"^TF_CAPI_EXPORT [^(]*\b(\w+)\(", headers, re.MULTILINE))
    assert {"counter_run", "counter_run_a_b", "counter_run_a_b_2"} <= shown


def test_all_that_needs_python_is_listed_and_nothing_is_written(tmp_path):
    def pictures(file):
        image = tf.io.decode_jpeg(file, name="decoding")
        return {"file": tf.cond(tf.size(image) > 9, lambda: tf.io.encode_png(image), lambda: file)}

    model = saved(
        tmp_path / "model",
        serving_default=(pictures, tf.TensorSpec([], tf.string)),
        clock=(lambda x: {"now": tf.timestamp() + x}, tf.TensorSpec([], tf.float64)),
        precise=(lambda x: {"y": x * x}, tf.TensorSpec([], tf.complex128)),
        plain=(lambda x: {"y": -x}, tf.TensorSpec([])),
    )
    message = export(model, tmp_path / "out")["error"]["message"]
    for words in "DecodeJpeg", "decoding", "EncodePng", "Timestamp", "signature 'clock'", "complex128", "--bundle":
        assert words in message
    assert message.endswith("need none: plain.")
    assert not (tmp_path / "out").exists()


def test_mistakes_in_the_options(tmp_path):
    model = saved(tmp_path / "model", serving_default=(lambda x: {"y": tf.reshape(x, [7, 11])}, tf.TensorSpec(None)))
    (tmp_path / "include").mkdir()
    (tmp_path / "include/mine.h").write_text("// my own work\n")

    def error(*options, folder=tmp_path, name="model"):
        return export(model, folder, *options, name=name)["error"]["message"]

    for name in "", "1st", "a-b", "../up", "m", "é":
        assert "--name" in error(name=name)
    assert "mine.h is not from" in error(name="mine")
    assert "is not a folder" in error(folder=tmp_path / "include/mine.h/below")
    assert "--isa is 'mmx'" in error("--isa", "mmx")
    assert "no signature 'other'" in error("--signature", "other")
    assert "no input 'y'" in error("--shape", "y=1")
    assert "Give an example with --input" in error()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["include", "model"]
    assert (tmp_path / "include/mine.h").read_text() == "// my own work\n"


def test_a_frozen_graph_is_fed_and_fetched_by_name_and_replaces_its_last_export(calling, tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.negative(tf.reshape(tf.square(x, name="inner"), [-1, 77], name="rows"), name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    data = np.arange(154, dtype=np.float32)
    export(tmp_path / "graph.pb", tmp_path, "--shape", "x=77", "--shape", "x=2,7,11")
    with calling(tmp_path) as caller:
        for x in data, data.reshape(1, 14, 11):
            np.testing.assert_array_equal(caller({"x:0": x})["y:0"], -(data**2).reshape(2, 77))
    export(tmp_path / "graph.pb", tmp_path, "--shape", "inner=77", "--fetch", "y", "--fetch", "rows")
    with calling(tmp_path) as caller:
        assert caller({"inner:0": data})["rows:0"].tolist() == data.reshape(2, 77).tolist()
        assert list(caller.signatures["graph"].outputs) == ["rows:0", "y:0"]
