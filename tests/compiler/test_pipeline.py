"""The list of passes and rules, and the switches that print and skip them."""

import importlib
import os
import pkgutil
import re
import subprocess
import sys

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import errors, settings
from tensorlet.compiler import passes, pipeline
from tensorlet.compiler.passes.rewrites import Rule
from tests.compiler.random_programs import VARYING, RandomProgram
from tests.compiler.support import Compiled, assert_close, on_numpy

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((32, 48), np.float32)
ROWS = [RNG.standard_normal((8, 32), np.float32)]


def dense(xp, x):
    return [xp.maximum(xp.dot(x, WEIGHTS) * np.float32(3) + WEIGHTS[0], np.float32(0))]


def test_every_rule_is_listed_once():
    modules = [importlib.import_module(f"{passes.__name__}.{m.name}") for m in pkgutil.iter_modules(passes.__path__)]
    written = [value.name for module in modules for value in vars(module).values() if isinstance(value, Rule)]
    assert sorted(written) == sorted(
        rule.name for rule in (*pipeline.FIRST_RULES, *pipeline.RULES, *pipeline.LAST_RULES)
    )


@pytest.mark.parametrize("seed", range(12))
def test_answers_hold_with_any_passes_off_and_everything_prints(seed, monkeypatch, capsys):
    skipped = [
        name for name in pipeline.SKIPS if not seed or np.random.default_rng([seed, *name.encode()]).random() < 0.3
    ]
    monkeypatch.setattr(settings, "skip", skipped)
    monkeypatch.setattr(settings, "dump", ["all"])
    program = RandomProgram(seed)
    arrays = program.inputs(VARYING)
    got = Compiled(program, arrays, varying=VARYING if seed % 2 else None, cache=1 << 13)(arrays)
    if got is not None or not program.special:
        assert_close(got, on_numpy(program, arrays), 1e-4)
    assert tuple(re.findall("^== (.*)", capsys.readouterr().err, re.MULTILINE)) == pipeline.DUMPS


@pytest.mark.parametrize(
    ("name", "shown", "text"),
    [("fold_batch_norm", "rewrite", "= fma"), ("rewrite", "rewrite", "= fma"), ("fuse", "lower", "(anchor")],
)
def test_a_skipped_pass_leaves_no_mark(name, shown, text, monkeypatch, capsys):
    monkeypatch.setattr(settings, "dump", [shown])
    Compiled(dense, ROWS)
    assert text in capsys.readouterr().err
    monkeypatch.setattr(settings, "skip", [name])
    assert_close(Compiled(dense, ROWS)(ROWS), on_numpy(dense, ROWS))
    assert text not in capsys.readouterr().err


def test_loops_and_branches_print(monkeypatch, capsys):
    @tf.function
    def halve(x):
        def body(x):
            return [tf.cond(x[0] > 0, lambda: x / 2, lambda: tf.raw_ops.Cumsum(x=x, axis=0) / 8)]

        return tf.while_loop(lambda x: tf.reduce_sum(x) > 1, body, [x])[0]

    monkeypatch.setattr(settings, "dump", ["trace", "lower", "program"])
    assert halve(tf.constant([4.0, 4.0])).numpy().tolist() == [0.5, 0.5]
    printed = capsys.readouterr().err
    assert all(text in printed for text in ("= loop", "= case", "block 1", "scan sum", "jump to"))


@pytest.mark.parametrize("switch", ["dump", "skip"])
def test_an_unknown_name_is_refused(switch, monkeypatch):
    monkeypatch.setattr(settings, switch, ["fusion"])
    with pytest.raises(errors.InvalidArgumentError, match=f"TENSORLET_{switch.upper()} names 'fusion'.*, fuse, "):
        tf.function(lambda x: x + 1)(tf.ones(3))


def test_the_switches_reach_a_model_whose_code_is_cached(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(WEIGHTS)
    module.f = tf.function(lambda x: x @ module.weights, input_signature=[tf.TensorSpec([8, 32])])
    tf.saved_model.save(module, str(tmp_path / "model"), module.f)
    call = (
        "import sys, tensorlet as tf; tf.saved_model.load(sys.argv[1]).signatures['serving_default'](tf.ones([8, 32]))"
    )

    def printed(**switches):
        env = os.environ | {"TENSORLET_CACHE_DIR": str(tmp_path / "cache"), **switches}
        command = [sys.executable, "-c", call, tmp_path / "model"]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr

    assert printed() == ""
    assert "tile (1, 1)" not in (usual := printed(TENSORLET_DUMP="Trace, lower")) and usual.count("== ") == 2
    assert "tile (1, 1)" in printed(TENSORLET_DUMP="lower", TENSORLET_SKIP="tile")
