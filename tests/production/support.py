"""Runs a scenario, a plain function of a test module, in a process of its own. None of them needs TensorFlow."""

import importlib
import json
import logging
import os
import subprocess
import sys
import threading
import traceback
from functools import cache
from pathlib import Path

import numpy as np

import tensorlet as tf

ROOT = Path(__file__).parents[2]
TIMEOUT = 120
"""Only so that a hang ends."""


def start_python(*arguments, cwd=ROOT, **changes):
    """Every warning is shown. A change of None removes an environment variable."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment = {**inherited, "TENSORLET_COMPILE": "1", "PYTHONPATH": ROOT, **changes}
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    command = [sys.executable, "-W", "default", "-W", "ignore:This process:DeprecationWarning", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def output_of(process):
    """The process must succeed and write nothing to its standard error."""
    with process:
        try:
            out, err = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
    assert (process.returncode, err) == (0, ""), err
    return out


def start(scenario, *arguments, first="pass", **changes):
    """`first` is a statement to run before anything is imported."""
    module = ".".join(Path(scenario.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)
    call = json.dumps([module, scenario.__name__, arguments], default=str)
    return start_python("-c", f"{first}; from tests.production.support import main; main()", call, **changes)


def run(scenario, *arguments, **changes):
    """What the scenario returns, through JSON. It may print nothing."""
    return json.loads(output_of(start(scenario, *arguments, **changes)))


def main():
    logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in record.getMessage())  # it goes by time
    module, name, arguments = json.loads(sys.argv[1])
    print(json.dumps(getattr(importlib.import_module(module), name)(*arguments)))


def in_child(work):
    """Forks, and fails unless `work` returns in the child."""
    import signal

    if not (child := os.fork()):
        try:
            signal.alarm(TIMEOUT // 3)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == 0, "the child hung" if status == -signal.SIGALRM else f"the child ended with {status}"


def in_thread(work):
    """Fails unless `work` returns on another thread, which it cannot if this one has left a lock held."""
    done = []
    thread = threading.Thread(target=lambda: done.append(work()), daemon=True)
    thread.start()
    thread.join(TIMEOUT // 3)
    assert done, "another thread hung or failed"


@cache
def _arrays(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((600, 600), np.float32) / 25, rng.standard_normal((64, 600), np.float32)


def save_model(path, seed=0):
    """`predict` has work for several threads. `spin` never ends for a positive input."""
    module = tf.Module()
    module.weights = tf.Variable(_arrays(seed)[0])
    predict = tf.function(lambda x: tf.tanh(x @ module.weights))
    spin = tf.function(lambda x: tf.while_loop(lambda x: x > 0, lambda x: [x + 1], [x]))
    signatures = {
        "predict": predict.get_concrete_function(tf.TensorSpec([None, 600])),
        "spin": spin.get_concrete_function(tf.TensorSpec([])),
    }
    tf.saved_model.save(module, path, signatures)
    return path


def check(model, rows=64, seed=0):
    weights, x = _arrays(seed)
    got = model.signatures["predict"](x=x[:rows])["output_0"].numpy()
    want = np.tanh(np.einsum("ij,jk", x[:rows], weights))  # not by BLAS, whose threads would blur the picture
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


class Counter:
    """Two variables, large enough to be updated in place, whose elements are all equal between steps."""

    def __init__(self, size=1 << 16):
        self.first, self.second = (tf.Variable(np.zeros(size, np.float32)) for _ in range(2))
        self.step = tf.function(self._step)

    def _step(self):
        for variable in (self.first, self.second):
            variable.assign_add(tf.ones_like(variable))

    def check(self):
        """Each variable is whole, and can be stepped."""
        before = [variable.numpy() for variable in (self.first, self.second)]
        self.step()
        for old, variable in zip(before, (self.first, self.second)):
            assert (old == old[0]).all() and (variable.numpy() == old[0] + 1).all()
