"""A kill can come between any two changes to a filesystem, so the state after each one is kept and examined."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tensorlet import errors, filesystem
from tensorlet.filesystem import layouts, locking, publishing
from tensorlet.saving import saved_model
from tensorlet.saving.writing.folders import copy_files, files_under
from tests.absences import needs_posix

SYSTEM_CALLS = ("replace", "rename", "link", "symlink", "remove", "mkdir", "rmdir")
USERS = ("notes.txt", "assets.extra/warmup", "assets/mine", "variables/variables.index.bak", "ckpt.data-notes")


class Model:
    """Each kind writes a numbered version, and reads back the numbers that its parts hold."""

    name = "variables"

    def __init__(self, tmp_path):
        self.modules = {}
        for number in (1, 2, 3):
            (asset := tmp_path / f"source{number}" / "number").parent.mkdir()
            asset.write_text(str(number))
            self.modules[number] = module = tf.Module()
            module.weight, module.asset = tf.Variable(number), tf.saved_model.Asset(str(asset))
            module.constant = tf.function(partial(tf.constant, number), input_signature=[])

    def write(self, folder, number):
        tf.saved_model.save(self.modules[number], folder)

    def read(self, library, folder):
        loaded = library.saved_model.load(folder)
        return {int(loaded.weight), int(loaded.constant()), int(library.io.read_file(loaded.asset).numpy())}


class Checkpoint:
    def __init__(self, tmp_path):
        pass

    def write(self, folder, number):
        tf.train.Checkpoint(a=tf.Variable([number] * number), b=tf.Variable(number)).write(f"{folder}/ckpt")

    def prefix(self, library, folder):
        return f"{folder}/ckpt"

    def read(self, library, folder):
        reader = library.train.load_checkpoint(self.prefix(library, folder))
        names = [name for name in reader.get_variable_to_shape_map() if name[0] in "ab"]
        assert len(names) == 2
        return {int(value) for name in names for value in np.ravel(reader.get_tensor(name))}


class Ops(Checkpoint):
    """The first version has two shards, and the others one."""

    def write(self, folder, number):
        parts = {f"{folder}/part-{names}": list(names) for names in (["a", "b"] if number == 1 else ["ab"])}
        for prefix, names in parts.items():
            values, whole = [tf.constant(number)] * len(names), [""] * len(names)
            tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=whole, tensors=values)
        tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=list(parts), destination_prefix=f"{folder}/ckpt")


class Manager(Checkpoint):
    def write(self, folder, number):
        checkpoint = tf.train.Checkpoint(a=tf.Variable(number), b=tf.Variable(number))
        tf.train.CheckpointManager(checkpoint, folder, 1).save(min(number, 2))

    def prefix(self, library, folder):
        return library.train.latest_checkpoint(folder)


class Saver(Checkpoint):
    def write(self, folder, number):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            for name in "ab":
                session.run(tf.compat.v1.Variable(number, name=name).initializer)
            tf.constant(number, name="constant")
            tf.compat.v1.train.Saver().save(session, f"{folder}/ckpt")

    def read(self, library, folder):
        weights = super().read(library, folder)
        with library.Graph().as_default(), library.compat.v1.Session() as session:
            library.compat.v1.train.import_meta_graph(f"{folder}/ckpt.meta").restore(session, f"{folder}/ckpt")
            return weights | set(map(int, session.run(["a/Read/ReadVariableOp:0", "constant:0"])))


class OneFile(Checkpoint):
    def write(self, folder, number):
        filesystem.write_file(f"{folder}/frozen.pb", str(number) * 10)

    def read(self, library, folder):
        return {int(library.io.gfile.GFile(f"{folder}/frozen.pb").read()) // 1111111111}


@pytest.fixture(params=[Model, Checkpoint, Ops, Manager, Saver, OneFile])
def kind(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def listing(folder):
    for _ in range(50):
        with suppress(errors.NotFoundError):  # SeaweedFS drops an emptied folder in its own time
            return sorted(name for name, _ in files_under(str(folder), ""))
        time.sleep(0.1)
    return sorted(name for name, _ in files_under(str(folder), ""))


def add_users_files(folder):
    for name in USERS:
        tf.io.gfile.makedirs(os.path.dirname(f"{folder}/{name}"))
        filesystem.write_file(f"{folder}/{name}", "mine")


def identities(folder):
    """A rename, a new link or a change of mode would show in the time of the last change."""
    found = [os.lstat(f"{folder}/{name}") for name in USERS]
    return [(one.st_ino, one.st_ctime_ns) for one in found], [os.stat(f"{folder}/{name}").st_ino for name in PLACES]


PLACES = (".", "assets", "assets.extra", "variables")


@contextmanager
def after_each_change(monkeypatch, owner, names, action):
    busy, thread = [], threading.current_thread()

    def watched(original, *arguments, **options):
        result = original(*arguments, **options)
        if not busy and threading.current_thread() is thread:
            busy.append(True)
            try:
                action()
            finally:
                busy.clear()
        return result

    with monkeypatch.context() as patch:
        for name in names:
            patch.setitem(vars(owner), name, partial(watched, getattr(owner, name)))
        yield


def refuse(number, *arguments, **options):
    raise OSError(number, os.strerror(number))


def assert_old_then_new(kind, states):
    versions = [kind.read(tf, state) for state in states]
    assert [version for version, _ in itertools.groupby(versions)][-2:] in ([{1}, {2}], [{2}])
    assert all(version in ({1}, {2}) for version in versions)
    return versions


def assert_the_next_save_clears_up(kind, state, expected):
    kind.write(state, 3)
    assert kind.read(tf, state) == {3}
    assert set(listing(state)) >= set(expected)
    assert not [name for name in listing(state) if ".saving" in name and "ckpt-1" not in name]


@needs_posix
@pytest.mark.parametrize("lacking", [(), ("link", "symlink")])
def test_every_local_state_is_the_old_version_or_the_new(kind, tmp_path, monkeypatch, lacking):
    for name in lacking:
        monkeypatch.setattr(os, name, partial(refuse, errno.EPERM))
    add_users_files(folder := str(tmp_path / "place"))
    kind.write(folder, 1)
    before, states = identities(folder), []

    def keep():
        states.append(shutil.copytree(folder, f"{folder}{len(states)}", symlinks=True))

    with after_each_change(monkeypatch, os, SYSTEM_CALLS, keep):
        kind.write(folder, 2)
    assert identities(folder) == before
    assert not [path for path in Path(folder).rglob("*") if path.is_symlink() or path.name.startswith(".")]
    for state, version in zip(states, assert_old_then_new(kind, states)):
        with suppress(*[OSError, ValueError, tensorflow.errors.NotFoundError] if lacking else []):
            assert kind.read(tensorflow, state) == version
        assert_the_next_save_clears_up(kind, state, listing(folder))
        assert not [path for path in Path(state).rglob("*") if path.is_symlink()]


@pytest.mark.parametrize("place", ["ram", "memory"])
def test_every_state_of_a_store_is_the_old_version_or_the_new(request, kind, monkeypatch, place):
    root, states = request.getfixturevalue(place), []
    add_users_files(folder := f"{root}/place")
    kind.write(folder, 1)

    def keep():
        states.append(f"{root}/{len(states)}")
        copy_files(files_under(folder, ""), states[-1])

    changes = ["write", "remove"] if place == "ram" else ["_move_file", "remove"]
    with after_each_change(monkeypatch, filesystem.for_path(root), changes, keep):
        kind.write(folder, 2)
    assert not [name for name in listing(folder) if "/." in f"/{name}"]
    assert_old_then_new(kind, states)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0)
    for state in states:
        assert_the_next_save_clears_up(kind, state, listing(folder))


@pytest.mark.parametrize("place", ["s3", "gs"])
def test_every_state_of_a_bucket_is_the_old_model_or_the_new(request, tmp_path, monkeypatch, place):
    folder, kind, versions = request.getfixturevalue(place), Model(tmp_path), []
    kind.write(folder, 1)
    filesystem.write_file(f"{folder}/notes.txt", "mine")
    before = listing(folder)
    with after_each_change(
        monkeypatch, filesystem.for_path(folder), ["copy", "remove"], lambda: versions.append(kind.read(tf, folder))
    ):
        kind.write(folder, 2)
    assert [version for version, _ in itertools.groupby(versions)] == [{1}, {2}]
    assert listing(folder) == before


@needs_posix
@pytest.mark.parametrize("kind", [Model, Checkpoint], indirect=True)
def test_a_failure_at_any_step_leaves_a_whole_version_and_nothing_else(kind, local, monkeypatch):
    kind.write(local, 1)
    before, seen = listing(local), set()
    for step in itertools.count():
        steps = itertools.count(-step)

        def fail(steps=steps):
            if next(steps) == 0:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt), after_each_change(monkeypatch, os, SYSTEM_CALLS, fail):
            kind.write(local, 2)
        seen.add(*kind.read(tf, local))
        kind.write(local, 1)
        assert listing(local) == before
        if next(steps) <= 0:
            break
    assert seen == {1, 2}


def test_a_model_that_was_loaded_during_a_save_keeps_its_assets(ram, tmp_path, monkeypatch):
    (kind := Model(tmp_path)).write(ram, 1)
    loaded = []
    with after_each_change(monkeypatch, filesystem.for_path(ram), ["duplicate"], lambda: loaded.append(tf.load(ram))):
        kind.write(ram, 2)
    assert {tf.io.read_file(model.asset).numpy() for model in loaded} == {b"2"}


def test_a_new_folder_appears_whole(tmp_path, local, monkeypatch):
    kind, seen = Model(tmp_path), []
    with after_each_change(
        monkeypatch, os, SYSTEM_CALLS, lambda: os.path.exists(local) and seen.append(listing(local))
    ):
        kind.write(local, 1)
    assert seen and all(names == listing(local) for names in seen)
    with pytest.raises(ZeroDivisionError), publishing.publishing_model(tmp_path / "failed") as staging:
        Path(staging, "saved_model.pb").write_text(str(1 / 0))
    assert not list(tmp_path.glob("*failed*"))
    with publishing.publishing_model(tmp_path / "late") as staging:
        Path(staging, "saved_model.pb").touch()
        add_users_files(tmp_path / "late")
    assert listing(tmp_path / "late") == sorted([*USERS, "saved_model.pb"])


@pytest.mark.parametrize("place", ["local", "ram"])
def test_what_is_left_of_another_writers_model_goes(request, model, tmp_path, place):
    copy_files(files_under(str(model), ""), folder := request.getfixturevalue(place))
    for name in ("saved_model.pbtxt", "variables/variables.data-00001-of-00002"):
        filesystem.write_file(f"{folder}/{name}", "old")
    Model(tmp_path).write(folder, 1)
    data = ["variables/variables.data-00000-of-00001", "variables/variables.index"]
    assert listing(folder) == ["assets/number", "assets/words.txt", "saved_model.pb", *data]


@needs_posix
def test_links_modes_and_the_working_directory(tmp_path, local, monkeypatch):
    (kind := Model(tmp_path)).write(local, 1)
    (tmp_path / "latest").symlink_to(local)
    for name in ("variables", "saved_model.pb"):
        Path(local, name).symlink_to(shutil.move(f"{local}/{name}", tmp_path))
    os.chmod(f"{local}/variables/variables.index", 0o600)
    theirs = (tmp_path / "saved_model.pb").stat()
    kind.write(str(tmp_path / "latest"), 2)
    assert kind.read(tensorflow, local) == {2} and os.path.islink(f"{local}/variables")
    assert (tmp_path / "saved_model.pb").stat().st_ctime_ns == theirs.st_ctime_ns
    assert os.stat(f"{local}/variables/variables.index").st_mode & 0o777 == 0o600
    monkeypatch.chdir(local)
    kind.write(".", 3)
    assert kind.read(tensorflow, ".") == {3}


def test_a_missing_bucket_is_an_error(gs):
    with pytest.raises(errors.NotFoundError, match="absent-bucket"):
        Checkpoint(None).write("gs://absent-bucket", 1)


def test_a_folder_in_the_way_is_refused(local):
    Checkpoint(None).write(local, 1)
    os.mkdir(f"{local}/ckpt.meta")
    with pytest.raises(errors.FailedPreconditionError, match=r"ckpt\.meta; Is a directory"):
        Saver(None).write(local, 2)
    assert Checkpoint(None).read(tf, local) == {1}


def test_old_checkpoints_are_deleted_by_their_exact_names(local):
    os.makedirs(local)
    for name in (mine := ["ckpt-1.data-notes", "ckpt-1.index.bak"]):
        Path(local, name).touch()
    for number in (1, 2):
        Manager(None).write(local, number)
    assert listing(local) == ["checkpoint", *mine, "ckpt-2.data-00000-of-00001", "ckpt-2.index"]


def test_a_checkpoint_at_the_top_of_ram(ram):
    prefix = tf.train.Checkpoint(a=tf.Variable(1)).write(ram)
    assert ("a/.ATTRIBUTES/VARIABLE_VALUE", []) in tf.train.list_variables(prefix)
    publishing.delete("ram://", layouts.checkpoint(ram.removeprefix("ram://")))
    assert not tf.io.gfile.glob(f"{ram}*")


@pytest.mark.parametrize("place", ["local", "memory", "s3"])
def test_saves_to_one_place_take_turns(request, place):
    folder, kind, inside = request.getfixturevalue(place), Checkpoint(None), []

    def save(number):
        with publishing.publishing(folder, layouts.checkpoint("ckpt"), marker_last=False) as staging:
            inside.append(number)
            kind.write(staging, number)
            assert inside == [number]
            inside.clear()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save, range(1, 4)))
    assert len(kind.read(tf, folder)) == 1 and listing(folder) == ["ckpt.data-00000-of-00001", "ckpt.index"]


def test_a_save_that_lost_its_turn_changes_nothing(ram, monkeypatch):
    (kind := Checkpoint(None)).write(ram, 1)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0)
    stalled = publishing.publishing(ram, layouts.checkpoint("ckpt"))
    with pytest.raises(errors.AbortedError, match="took over"), stalled as staging:
        kind.write(ram, 2)
        kind.write(staging, 3)
    assert kind.read(tf, ram) == {2}


@needs_posix
def test_a_mount_without_locks(local, monkeypatch):
    monkeypatch.setattr("fcntl.flock", partial(refuse, errno.ENOLCK))
    test_saves_to_one_place_take_turns(type("Request", (), {"getfixturevalue": lambda _: local}), "local")


@needs_posix
def test_only_a_dead_saves_litter_is_swept(local, monkeypatch):
    script = (
        "import os, sys; from tensorlet.filesystem import layouts, publishing\n"
        "with publishing.publishing(sys.argv[1], layouts.checkpoint('dead')) as new:\n"
        "    open(new + '/dead.index', 'w').close(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, local]).returncode == -signal.SIGKILL
    add_users_files(f"{local}/.mine.saving")
    Checkpoint(None).write(local, 1)
    assert os.path.isdir(f"{local}/.dead.index.saving")
    monkeypatch.setattr(publishing, "_ABANDONED_AFTER_SECONDS", -1)
    with publishing.publishing(local, layouts.checkpoint("live")) as in_use:
        Checkpoint(None).write(local, 2)
        assert os.path.isdir(in_use)
    assert sorted(os.listdir(local)) == [".mine.saving", "ckpt.data-00000-of-00001", "ckpt.index"]
    assert listing(f"{local}/.mine.saving") == sorted(USERS)


def test_a_full_disk_leaves_the_old_version(kind, local, monkeypatch):
    os.mkdir(local)
    kind.write(local, 1)
    before = listing(local)
    monkeypatch.setattr(os, "fsync", partial(refuse, errno.ENOSPC))
    with pytest.raises(errors.ResourceExhaustedError):
        kind.write(local, 2)
    assert (kind.read(tf, local), listing(local)) == ({1}, before)


@needs_posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as end:
        filesystem.write_file(pipe, "graph")
        assert end.read() == "graph" and pipe.is_fifo()


@pytest.mark.parametrize("place", ["local", "ram"])
def test_a_load_that_overlaps_a_save_is_refused(request, place, publish, monkeypatch):
    publish(folder := request.getfixturevalue(place))
    choose = saved_model.choose_meta_graph
    monkeypatch.setattr(saved_model, "choose_meta_graph", lambda *arguments: publish(folder) or choose(*arguments))
    with pytest.raises(errors.AbortedError, match="replaced"):
        tf.saved_model.load(folder)


def test_a_checkpoint_that_was_replaced_is_not_called_damaged(local):
    (kind := Ops(None)).write(local, 1)
    for number in (2, 3):
        reader = tf.train.load_checkpoint(f"{local}/ckpt")
        kind.write(local, number)
        with pytest.raises(errors.AbortedError, match="replaced"):
            reader.get_tensor("a")
