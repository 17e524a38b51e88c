"""A rerun does only what is missing, and never mixes two jobs."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from tests.cli.batch.test_formats import Y, write


def test_only_missing_shards_are_made(predict):
    write("a.csv"), write("b.npy")
    arguments = "a.csv", "b.npy", "--shard-rows", 10
    predict(*arguments)
    lost, *kept = sorted(Path("out").glob("part-*"))[1:]
    inodes = [shard.stat().st_ino for shard in kept]
    lost.rename("out/.tmp-0123")
    done = predict(*arguments, "--batch-size", 7)
    assert done.column("y") == Y + Y
    assert (done.json["rows"], done.json["shards"], done.json["kept_shards"]) == (10, 1, 5)
    assert [shard.stat().st_ino for shard in kept] == inodes
    assert sorted(path.name for path in Path("out").glob("[._]*")) == ["_SUCCESS", "_job.json"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.csv", "b.npy"], "b.npy was not one of its inputs"),
        (["a.csv", "-k", "id"], "--key was not given, and is now ['id']"),
        (["a.csv", "-s", "fixed"], "--signature was 'serving_default'"),
        (["a.csv", "--shard-rows", 3], "--shard-rows was 50000"),
        (["a.csv", "-c", "x=x_2,x_1,x_0"], "--column"),
    ],
)
def test_another_job_is_refused(predict, arguments, words):
    write("a.csv"), write("b.npy")
    first = predict("a.csv")
    second = predict(*arguments)
    second.refused("different job", words)
    assert second.rows == first.rows and Path("out/_SUCCESS").exists()


def test_a_model_may_move_but_not_change(predict, model):
    write("a.csv")
    predict("a.csv")
    shutil.copytree(model, "copy")
    assert predict("a.csv", model="copy").json["kept_shards"] == 1
    loaded = tf.saved_model.load("copy")
    loaded.weights.assign([1, 2, 3])
    tf.saved_model.save(loaded, "trained", dict(loaded.signatures))
    shutil.copy("trained/variables/variables.index", "copy/variables")
    shutil.copy("trained/variables/variables.data-00000-of-00001", "copy/variables")
    predict("a.csv", model="copy").refused("different job", "other weights")


def test_a_mended_file_is_scored_again_once_its_shards_are_gone(predict):
    write("a.npy")
    Path("b.csv").write_text("x0,x1,x2\n1,2,?\n")
    assert predict("a.npy", "b.csv", "--on-error", "reject").json["rejected"] == 1
    assert predict("a.npy", "b.csv").json["rejected"] == 1
    Path("b.csv").write_text("x0,x1,x2\n1,2,3.0\n")
    predict("a.npy", "b.csv").refused("b.csv has changed", "delete part-00001-*")
    Path("out/part-00001-00000-of-00001.jsonl").unlink()
    done = predict("a.npy", "b.csv")
    assert done.column("y") == [*Y, 321] and done.rejects == [] and done.json["kept_shards"] == 1


def test_a_folder_with_other_files_is_left_alone(predict):
    write("a.csv")
    Path("out").mkdir()
    Path("out/notes.txt").touch()
    predict("a.csv").refused("already holds other files", "notes.txt")
    assert [path.name for path in Path("out").iterdir()] == ["notes.txt"]
