"""`tensorlet run`: every way to give inputs and to take outputs."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

X, Y = [[1.0, 2.0, 3.0]], [[16.0, 22.0]]


def test_the_example_runs_in_a_fresh_process(digits):
    command = [sys.executable, "-m", "tensorlet", "run", digits / "model", "--input", f"x={digits / 'sample.npy'}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "digit: int64 [4]\n  [7 4 6 3]\n" in done.stdout
    assert done.stderr == ""


def test_help_loads_neither_numpy_nor_llvm():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "tensorlet", "run", "-h"], capture_output=True)
    assert b"--fetch" in done.stdout
    assert b"numpy" not in done.stderr and b"llvmlite" not in done.stderr


@pytest.mark.parametrize(
    "option",
    [
        "x=[[1, 2, 3]]",
        "[[1, 2, 3]]",
        '{"x": [[1, 2, 3]]}',
        "x=x.npy",
        "x.npy",
        "x=odd layout.npy",
        "lr=0.1.npy",
        "x=named.npz",
        "x=several.npz",
        "x=several.npz[copy]",
        "named.npz",
        "unnamed.npz",
        "x=list.json",
        "object.json",
        "windows.json",
        "x=no_suffix",
    ],
)
def test_forms_of_input(cli, model, option):
    for name in ("x.npy", "lr=0.1.npy"):
        np.save(name, np.array(X, np.float32))
    np.save("odd layout.npy", np.asfortranarray(X, ">f8"))
    np.savez_compressed("named.npz", x=X)
    np.savez("several.npz", labels=[0], x=X, copy=X)
    np.savez("unnamed.npz", X)
    Path("list.json").write_text(json.dumps(X), "utf-8-sig")
    Path("object.json").write_text(json.dumps({"x": X}))
    Path("windows.json").write_text(json.dumps({"x": X}, indent=1), "utf-16", newline="\r\n")
    Path("no_suffix").write_bytes(Path("x.npy").read_bytes())
    assert cli("run", model, "--input", option, "--json").values == {"y": Y}


@pytest.mark.parametrize("count", ["2", "2.0"])
def test_several_inputs(cli, model, count):
    outcome = cli("run", model, "-s", "repeat", "-i", f"x={X}", "-i", f"n={count}", "--no-compile", "--json")
    assert outcome.values == {"y": X + X}


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("text=a = b", ["a = b"]),
        ("text=12", ["12"]),
        ('text=["né", {"b64": "/wA="}]', ["né", {"b64": "/wA="}]),
        ("text=@photo.jpg", [{"b64": "/wA="}]),
        ("text=unicode.npy", ["né", ""]),
        ("text=bytes.npy", ["né", ""]),
    ],
)
def test_strings(cli, model, option, expected):
    Path("photo.jpg").write_bytes(b"\xff\0")
    np.save("unicode.npy", ["né", ""])
    np.save("bytes.npy", ["né".encode(), b""])
    assert cli("run", model, "-s", "echo", "-i", option, "--json").values == {"text": expected}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["missing", "'x'", "float32"]),
        (["-i", "z=[1]"], ["no input 'z'", "x (float32 [?, 3])"]),
        (["-i", "x=[1, 2, 3]"], ["[?, 3]", "[3]", "batch"]),
        (["-i", 'x=[["a", "b", "c"]]'], ["float32", "strings"]),
        (["-i", "x=[[1, 2, 3], [4]]"], ["'x'", "rectangular"]),
        (["-i", "x=[[1, null, 3]]"], ["'x'", "None"]),
        (["-i", "x=[[1, 2, 3]"], ["JSON", "column"]),
        (["-i", "x=" + "[" * 100_000], ["nested"]),
        (["-i", '{"x": [[1, 2, 3]], "x": [[4, 5, 6]]}'], ["twice"]),
        (["-i", f"x={X}", "-i", f"x={X}"], ["twice"]),
        (["-i", "x=absent.npy"], ["absent.npy"]),
        (["-i", f"x={os.devnull}"], ["empty"]),
        (["-i", "x=1,2,3"], ["1,2,3", "JSON"]),
        (["-i", "x=cut.npy"], ["cut.npy", "truncated"]),
        (["-i", "x=cut.npz"], ["cut.npz", "truncated"]),
        (["-i", "x=others.npz"], ["a, b", "FILE[KEY]"]),
        (["-s", "repeat", "-i", f"x={X}", "-i", "n=2.5"], ["'n'", "int32"]),
        (["-s", "repeat", "-i", "[1]"], ["which input"]),
        (["-s", "nope"], ["'nope'", "serving_default"]),
        (["--tags", "train"], ["train", "serve"]),
        (["--fetch", "y"], ["--signature"]),
        (["-i", f"x={X}", "-o", "out.txt"], [".npz"]),
        (["-i", f"x={X}", "-o", "absent/out.npz"], ["no folder absent"]),
    ],
)
def test_mistakes_are_named(cli, model, arguments, words):
    np.save("cut.npy", X)
    np.savez("others.npz", a=X, b=X)
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:-4])
    Path("cut.npz").write_bytes(Path("others.npz").read_bytes()[:-40])
    cli("run", model, *arguments).refused(*words)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_pickles_are_never_read(cli, model):
    np.save("objects.npy", np.array([MakesAFolder()]))
    np.savez("objects.npz", x=np.array([MakesAFolder()]))
    Path("plain.npy").write_bytes(pickle.dumps(MakesAFolder()))
    for name, word in [("objects.npy", "pickled"), ("objects.npz", "pickled"), ("plain.npy", "not a .npy")]:
        cli("run", model, "-i", f"x={name}").refused(name, word)
    assert not Path("unpickled").exists()


def test_json_is_strict_and_so_are_errors(cli, model):
    outcome = cli("run", model, "-s", "pairs", "-i", "[NaN, Infinity, -Infinity, 0.5]", "--json")
    assert outcome.values == {"y": [["NaN", "Infinity"], ["-Infinity", 0.5]]}
    outcome = cli("run", model, "-s", "pairs", "-i", "[1, 2, 3]", "--json")
    assert (outcome.status, outcome.json["error"]["type"]) == (2, "InvalidArgumentError")


def test_a_large_output_is_summarised(cli, model):
    np.save("x.npy", np.arange(10_000.0))
    out = cli("run", model, "-s", "pairs", "-i", "x.npy").out
    assert "y: float32 [2, 5000]" in out and "min 0, mean 4999.5, max 9999" in out
    assert len(out) < 500


def test_odd_names_survive_in_files_and_stay_text_on_the_terminal(cli, model):
    outcome = cli("run", model, "-s", "odd", "-i", f"x={X}", "-o", "out.npz")
    with np.load("out.npz") as saved:
        firsts = {name: saved[name][0, 0] for name in saved}
    assert firsts == {"file": 1, "allow_pickle": 2, "a/b:0": 3, "[red]é[/red]": 4, "\x1b[2Jclear": 5}
    for out in (outcome.out, cli("show", model).out):
        assert "[red]é[/red]" in out and "\\x1b[2Jclear" in out and "\x1b" not in out
    assert "\x1b" not in cli("run", model, "-s", "echo", "-i", "text=\x1b[2J").out
    assert "\x1b" not in cli("run", "\x1b[2J").err


def test_saved_outputs_need_only_numpy(cli, model):
    cli("run", model, "-s", "echo", "-i", '["ab", {"b64": "/wA="}]', "-o", "text.npz")
    with np.load("text.npz") as saved:
        strings = [item.ljust(size, b"\0") for item, size in zip(saved["text"], saved["text.lengths"])]
    assert strings == [b"ab", b"\xff\0"]

    np.save("brain.npy", np.array([1.5, -3], ml_dtypes.bfloat16))
    cli("run", model, "-s", "brain", "-i", "brain.npy", "-o", "brain.npz")
    with np.load("brain.npz") as saved:
        assert (saved["y"].dtype, saved["y"].tolist()) == (np.float32, [1.5, -3])

    outcome = cli("run", model, "-s", "ragged", "-i", f"x={X + X}", "--json")
    assert outcome.values == {"r.flat_values": X + X, "r.row_splits_0": [0, 1, 2]}


def test_a_failed_write_leaves_the_old_file(cli, model, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("out.npz").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    cli("run", model, "-i", f"x={X}", "-o", "out.npz", "--no-compile").refused("out.npz")
    assert os.listdir() == ["out.npz"] and Path("out.npz").read_bytes() == b"old"


def test_files_outside_the_model_need_consent(cli, model):
    cli("run", model, "-s", "read").refused("outside.txt", "--allow-path")
    assert cli("run", model, "-s", "read", "--allow-path", model.parent, "--json").values == {"text": "from outside"}


def test_frozen_graphs(cli, graph):
    outcome = cli("run", graph, "-i", "x:0=[1, 2]", "--fetch", "sum", "--fetch", "net/square:0", "--json")
    assert outcome.values == {"sum": [2, 6], "net/square:0": [1, 4]}
    outcome = cli("run", graph, "-i", "x=[1, 2]", "-i", "net/square=[10, 10]", "--fetch", "sum", "--json")
    assert outcome.values == {"sum": [11, 12]}
    assert cli("run", graph, "-i", "[3]", "--fetch", "sum", "--json").values == {"sum": [12]}
    cli("run", graph, "--fetch", "summ").refused("summ", "sum:0")
    cli("run", graph, "--fetch", "sum").refused("x")
    cli("run", graph, "-s", "serving_default").refused("--fetch")
    cli("run", graph, "-i", "other=[1]", "--fetch", "exotic").refused("Frobnicate")


def test_saved_strings_are_read_back_whole(cli, model):
    assert cli("run", model, "-s", "echo", "-i", 'text=["a\\u0000", ""]', "-o", "out.npz").status == 0
    for given in ("out.npz", "text=out.npz[text]"):
        assert cli("run", model, "-s", "echo", "-i", given, "--json").values == {"text": ["a\0", ""]}
