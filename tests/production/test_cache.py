"""The disk cache only ever saves time, whatever state it is in."""

import math
import os
import pickle
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.compiler import disk_cache
from tensorlet.runtime.plan import region_cache, sources, stage_keys
from tests.absences import needs_linux, needs_posix
from tests.production.support import check, output_of, run, save_model, start


def compiles(path, seed=0):
    check(tf.saved_model.load(path), seed=seed)
    return "tensorlet.compiler.llvm.assembly" in sys.modules


@pytest.fixture(scope="module")
def filled(model_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled") / "cache"
    assert run(compiles, model_path, TENSORLET_CACHE_DIR=folder)
    return folder


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_second_process_finds_the_whole_region_unless_the_weights_differ(model_path, cache, tmp_path):
    assert not run(compiles, model_path, TENSORLET_CACHE_DIR=cache)
    assert run(compiles, save_model(tmp_path / "retrained", 1), 1, TENSORLET_CACHE_DIR=cache)


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGE = {
    "truncated": lambda contents: [data[: len(data) // 2] for data in contents],
    "emptied": lambda contents: [b""] * len(contents),
    "flipped": lambda contents: map(flipped, contents),
    "swapped": lambda contents: contents[1:] + contents[:1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_ignored_and_mended(model_path, cache, damage):
    entries = list(cache.iterdir())
    for entry, data in zip(entries, DAMAGE[damage]([entry.read_bytes() for entry in entries])):
        entry.write_bytes(data)
    assert run(compiles, model_path, TENSORLET_CACHE_DIR=cache)
    assert all(run(are_whole, TENSORLET_CACHE_DIR=cache))


def are_whole():
    return [disk_cache.read(entry.stem) is not None for entry in disk_cache.folder().iterdir()]


def test_a_region_whose_kernels_cannot_be_read_or_replaced_is_compiled_again(model_path, cache):
    for entry in cache.iterdir():
        if not entry.name.startswith("region"):
            entry.unlink()
            entry.mkdir()
    assert run(compiles, model_path, TENSORLET_CACHE_DIR=cache)
    assert not list(cache.glob("partial*"))


def compiles_with_the_other(path, meeting):
    Path(meeting, str(os.getpid())).touch()
    while len(os.listdir(meeting)) < 2:
        time.sleep(0.001)
    compiles(path)


def test_two_processes_fill_the_cache_at_once(model_path, filled, tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    cache = tmp_path / "cache"
    for process in [start(compiles_with_the_other, model_path, meeting, TENSORLET_CACHE_DIR=cache) for _ in range(2)]:
        output_of(process)
    assert sorted(os.listdir(cache)) == sorted(os.listdir(filled))
    assert not run(compiles, model_path, TENSORLET_CACHE_DIR=cache)


@needs_linux
def test_a_read_only_home(model_path):
    """Not even root can make a file in /proc."""
    homes = dict.fromkeys(["HOME", "TMPDIR"], "/proc")
    assert run(compiles, model_path, TENSORLET_CACHE_DIR=None, XDG_CACHE_HOME=None, **homes)


def compiles_as_nobody(path):
    import pwd

    pwd.getpwuid = {}.__getitem__
    return compiles(path)


@needs_posix
def test_a_user_without_a_home_gets_no_cache_in_the_working_folder(model_path, tmp_path):
    assert run(compiles_as_nobody, model_path, cwd=tmp_path, TENSORLET_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=None)
    assert not os.listdir(tmp_path)


def compiles_on_a_full_disk(path):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    return compiles(path)


@needs_posix
def test_a_full_disk_leaves_no_partial_entries(model_path, tmp_path):
    assert run(compiles_on_a_full_disk, model_path, TENSORLET_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1)
    assert not os.listdir(tmp_path)


@needs_posix
def test_a_folder_that_cannot_be_made_or_trusted_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name, mode in (("world", 0o757), ("group", 0o770)):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(mode)
    for folder in ("file/cache", "world", "group"):
        monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path / folder))
        disk_cache.write("entry", [b"data"])
        assert disk_cache.read("entry") is None
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 5500), ("MAX_ENTRIES", 5)])
def test_the_cache_is_bounded_and_keeps_what_is_used(tmp_path, monkeypatch, limit, value):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, limit, value)
    for number in range(1, 20):
        disk_cache.write(f"old{number}", [bytes(1000)])
        os.utime(tmp_path / f"old{number}.tlc", (number, number))
    assert disk_cache.read("old1") is not None
    disk_cache.write("region-00", [bytes(1000)])
    assert {entry.stem for entry in tmp_path.iterdir()} == {"region-00", "old1", "old19", "old18", "old17"}


def holds(folder, *arrays):
    content = b"".join(entry.read_bytes() for entry in Path(folder).iterdir())
    return [array.tobytes() in content for array in arrays]


def use_weights(way, place):
    """Gives whether the cache then holds a row of the weights, and a scalar."""
    weights = np.random.default_rng(0).random((130, 128), np.float32)
    scale, x = np.float32(0.123456), np.ones((2, 130), np.float32)
    module = tf.Module()
    module.weights = tf.Variable(weights * (way != "assigned"))
    serve = tf.function(lambda x: x @ module.weights * scale, [tf.TensorSpec([2, 130], name="x")])
    folder = "ram://model" if way in ("ram", "ram session") else place + "/model"
    tf.saved_model.save(module, folder, serve)
    if way == "function":
        serve(x)
    elif way.endswith("session"):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            signature = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
            y = session.graph.get_tensor_by_name(signature.outputs["output_0"].name)
            session.run(y @ weights.T if way == "grown session" else y, {signature.inputs["x"].name: x})
    else:
        if way.endswith("archive"):
            folder = shutil.make_archive(folder, "zip", folder)
            if way == "ram archive":
                tf.io.gfile.copy(folder, folder := "ram://model.zip")
        model = pickle.loads(pickle.dumps(tf.load(folder))) if way == "pickle" else tf.load(folder)
        if way == "assigned":
            model.weights.assign(weights)
        model.signatures["serving_default"](x=x)
    return holds(os.environ["TENSORLET_CACHE_DIR"], weights[0, :4], scale)


@pytest.mark.parametrize("way", ["function", "ram", "ram archive", "ram session", "grown session", "pickle"])
def test_tensors_that_are_not_from_local_files_stay_out(way, tmp_path):
    assert run(use_weights, way, tmp_path, TENSORLET_CACHE_DIR=tmp_path / "cache") == [False, False]


@pytest.mark.parametrize("way", ["folder", "archive", "session", "assigned"])
def test_weights_from_local_files_are_kept_until_assigned(way, tmp_path):
    assert run(use_weights, way, tmp_path, TENSORLET_CACHE_DIR=tmp_path / "cache") == [way != "assigned"] * 2


def looks_up(path, assigned_at=None):
    """The assignment comes as another thread's could: just before the region's key is made, or just after."""
    model = tf.saved_model.load(path)
    if assigned_at:
        module = region_cache if assigned_at == "read" else stage_keys
        original = getattr(module, assigned_at)
        setattr(module, assigned_at, lambda *given: (model.table.assign(model.table * 7), original(*given))[1])
    return float(model.signatures["serving_default"](rows=[1, 2])["output_0"][0, 0])


@pytest.mark.parametrize("moment", ["StageKey", "read"])
def test_an_assignment_during_the_first_call_does_not_reach_later_processes(moment, tmp_path):
    module = tf.Module()
    module.table = tf.Variable(np.ones((400, 64), np.float32))
    serve = tf.function(lambda rows: tf.gather(module.table, rows) * 2, [tf.TensorSpec([2], tf.int32, "rows")])
    tf.saved_model.save(module, tmp_path / "model", serve)
    run(looks_up, tmp_path / "model", moment, TENSORLET_CACHE_DIR=tmp_path / "cache")
    assert not list((tmp_path / "cache").glob("region*"))
    assert run(looks_up, tmp_path / "model", TENSORLET_CACHE_DIR=tmp_path / "cache") == 2


def test_the_version_follows_the_content_of_the_sources(tmp_path):
    (file := tmp_path / "ops" / "deep" / "api" / "kernel.py").parent.mkdir(parents=True)
    versions = []
    for text in ("x + 1", "x - 1", "x + 1"):
        file.write_text(text)
        os.utime(file, (1, 1))
        versions.append(sources.digest_of(str(tmp_path), math.inf))
    assert versions[0] == versions[2] != versions[1]
    assert sources.digest_of(str(tmp_path), file.stat().st_ctime - 1) is None, "the process may be running older code"
