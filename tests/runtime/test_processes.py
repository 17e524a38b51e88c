"""What only a process of its own can show: the disk cache, threads, forks and signals."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from tests.runtime.graphs import save

PREAMBLE = """
import os, sys, numpy as np, tensorlet as tf
model = tf.saved_model.load(sys.argv[1])
x, want = np.load(sys.argv[1] + "/x.npy"), np.load(sys.argv[1] + "/y.npy")
def check(rows=len(x)):
    got = model.signatures["predict"](x=x[:rows])["output_0"].numpy()
    np.testing.assert_allclose(got, want[:rows], rtol=1e-3, atol=1e-4)
"""


def make_model(path, seed):
    rng = np.random.default_rng(seed)
    module = tf.Module()
    module.weights = tf.Variable(rng.normal(size=(600, 600)).astype(np.float32) / 25)
    module.table = tf.Variable(rng.normal(size=(64, 600)).astype(np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None, 600])])
    def predict(x):
        return tf.tanh(x @ module.weights) + tf.gather(module.table, tf.argmax(x[:, :64], 1))

    @tf.function(input_signature=[tf.TensorSpec([])])
    def spin(x):
        return tf.while_loop(lambda x: x > 0, lambda x: [x + 1], [x])

    save(path, module, predict=predict, spin=spin)
    x = np.random.default_rng(9).normal(size=(64, 600)).astype(np.float32)
    np.save(path / "x.npy", x)
    np.save(path / "y.npy", predict(x))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model"), 0)


def run(model, script, cache=None, **environment):
    environment = {**os.environ, "TENSORLET_COMPILE": "1", **environment}
    if cache is not None:
        environment["TENSORLET_CACHE_DIR"] = str(cache)
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", PREAMBLE + textwrap.dedent(script), str(model)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


COMPILED = "check(); print('tensorlet.compiler.assembly' in sys.modules)"


def test_a_second_process_finds_the_whole_region_in_the_cache(model, tmp_path):
    assert run(model, COMPILED, tmp_path / "cache") == ["True"]
    assert run(model, COMPILED, tmp_path / "cache") == ["False"]
    assert run(make_model(tmp_path / "retrained", 1), COMPILED, tmp_path / "cache") == ["True"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:70] + bytes([b[70] ^ 1]) + b[71:]]
)
def test_a_damaged_cache_is_ignored(model, tmp_path, damage):
    run(model, "check()", tmp_path)
    for entry in tmp_path.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert run(model, COMPILED, tmp_path) == ["True"]


def test_a_cache_that_cannot_be_made_or_trusted_is_not_used(model, tmp_path):
    (tmp_path / "file").touch()
    run(model, "check()", tmp_path / "file" / "cache")
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    run(model, "check()", tmp_path / "open")
    assert not list((tmp_path / "open").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("threads", [1, 5])
def test_the_pool_has_the_threads_asked_for_and_they_sleep(model, threads):
    script = f"""
        import time
        tf.config.threading.set_intra_op_parallelism_threads({threads})
        before = set(os.listdir("/proc/self/task"))
        check()
        workers, deadline = set(os.listdir("/proc/self/task")) - before, time.time() + 60
        def states():
            return {{open(f"/proc/self/task/{{worker}}/stat").read().split()[2] for worker in workers}}
        while states() - {{"S"}} and time.time() < deadline:
            time.sleep(0.01)
        unpinned = all(os.sched_getaffinity(int(worker)) == os.sched_getaffinity(0) for worker in workers)
        print(len(workers), states() <= {{"S"}}, unpinned)
    """
    assert run(model, script) == [str(threads - 1), "True", "True"]


def test_omp_num_threads_limits_the_pool(model):
    script = "from tensorlet.compiler import machine; print(machine.current().threads)"
    assert run(model, script, OMP_NUM_THREADS="1") == ["1"]


def test_threads_share_a_model_while_it_compiles(model):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        tf.config.threading.set_intra_op_parallelism_threads(3)
        with ThreadPoolExecutor(8) as pool:
            print(len(list(pool.map(check, [1 + n * 7 % 64 for n in range(400)]))))
    """
    assert run(model, script) == ["400"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_calls_and_compiles_works(model, tmp_path):
    script = """
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        tf.config.threading.set_intra_op_parallelism_threads(2)
        check()
        other = threading.Thread(target=lambda: [check(rows) for rows in [9, 1, *range(2, 60)]])
        other.start()
        for rows in (64, 33, 1, 5):
            if not (child := os.fork()):
                check(rows)
                os._exit(0)
            print(os.waitpid(child, 0)[1])
        other.join()
    """
    assert run(model, script, tmp_path) == ["0"] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_a_signal_interrupts_an_endless_compiled_loop(model):
    script = """
        import signal
        model.signatures["spin"](x=-1.0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            model.signatures["spin"](x=1.0)
        except KeyboardInterrupt:
            print("interrupted")
        check()
    """
    assert run(model, script) == ["interrupted"]
