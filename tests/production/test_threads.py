"""No more threads than were asked for, and none of them busy while there is nothing to do."""

import contextvars
import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import tensorlet as tf
from tensorlet.compiler import machine
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.running import pool
from tests.absences import needs_linux
from tests.production.support import check, output_of, run, start_python

V2 = {"/proc/self/cgroup": "0::/pod/box\n"}
V1 = "/sys/fs/cgroup/cpu/cpu.cfs_{}_us"


def blas_threads():
    return max((found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"), default=1)


def threads_used(path, way, count):
    """The threads that compiled code runs on, and those that BLAS would."""
    if way == "config":
        tf.config.threading.set_intra_op_parallelism_threads(count)
    elif way == "session":
        tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(intra_op_parallelism_threads=count))
    elif way == "quota":
        files = {**V2, "/sys/fs/cgroup/pod/box/cpu.max": f"{count}00000 100000\n"}
        machine._read = lambda path: files.get(str(path), "")
    before = set(os.listdir("/proc/self/task"))
    check(tf.saved_model.load(path))
    workers = set(os.listdir("/proc/self/task")) - before
    while any(Path(f"/proc/self/task/{worker}/stat").read_text().split()[2] != "S" for worker in workers):
        time.sleep(0.01)
    assert all(os.sched_getaffinity(int(worker)) == os.sched_getaffinity(0) for worker in workers)
    return 1 + len(workers), blas_threads()


@needs_linux
@pytest.mark.parametrize(
    ("way", "count"), [("config", 1), ("config", 5), ("session", 1), ("omp", 1), ("affinity", 1), ("quota", 1)]
)
def test_the_threads_are_those_asked_for(model_path, way, count):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    launch = {"omp": {"OMP_NUM_THREADS": count}, "affinity": {"first": pin}}.get(way, {})
    ours, blas = run(threads_used, model_path, way, count, **launch)
    assert ours == count >= blas


def blas_counts():
    counts = [blas_threads()]
    for count in (1, 200, 0):
        tf.config.threading.set_intra_op_parallelism_threads(count)
        counts.append(blas_threads())
    return counts


def test_blas_gets_its_threads_back_but_never_more():
    own, *later = run(blas_counts)
    assert later == [1, own, min(own, run(automatic_count))]


def automatic_count():
    return machine.thread_count()


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({**V2, "/sys/fs/cgroup/pod/box/cpu.max": "max 100000"}, 64),
        ({**V2, "/sys/fs/cgroup/pod/box/cpu.max": "250000 100000"}, 3),
        ({**V2, "/sys/fs/cgroup/pod/box/cpu.max": "800000 100000", "/sys/fs/cgroup/pod/cpu.max": "1000 100000"}, 1),
        ({V1.format("quota"): "400000\n", V1.format("period"): "100000\n"}, 4),
        ({V1.format("quota"): "-1\n", V1.format("period"): "100000\n"}, 64),
    ],
)
def test_control_group_quotas(monkeypatch, files, count):
    monkeypatch.setattr(machine, "_read", lambda path: files.get(Path(path).as_posix(), ""))
    monkeypatch.setattr(machine, "core_count", lambda: 64)
    monkeypatch.setitem(vars(machine.settings), "threads", 0)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert machine.thread_count() == count


@needs_linux
def test_importing_starts_no_thread():
    count = "len(os.listdir('/proc/self/task'))"
    script = f"import os, numpy; before = {count}; import tensorlet as tf; tf.constant(1) + 1; print({count} - before)"
    assert output_of(start_python("-c", script)) == "0\n"


def share_a_model(path):
    tf.config.threading.set_intra_op_parallelism_threads(3)
    model = tf.saved_model.load(path)
    with ThreadPoolExecutor(8) as threads:
        return len(list(threads.map(lambda n: check(model, 1 + n * 7 % 64), range(200))))


def test_threads_share_a_model_while_it_compiles(model_path):
    assert run(share_a_model, model_path) == 200


def assign_during_updates(size):
    """Another thread assigns at each moment of a step in turn. Gives the values that the variable ends with."""
    variable, found = tf.Variable(np.zeros(size, np.float32)), set()
    step, target = tf.function(lambda: [variable.assign_add(tf.ones([size])), None][1]), tf.fill([size], 1000.0)
    for moment in itertools.count():
        variable.assign(tf.zeros([size]))
        step()
        moments, assigning = itertools.count(), Thread(target=variable.assign, args=[target])

        def watch(*_, moment=moment, moments=moments, assigning=assigning):
            if next(moments) == moment:
                assigning.start()
                assigning.join(0.003)

        sys.setprofile(watch)
        step()
        sys.setprofile(None)
        if assigning.ident is None:
            return sorted(found)
        assigning.join()
        found.update(variable.numpy().tolist())


@pytest.mark.parametrize("size", [8, 1 << 13])
def test_an_assignment_comes_before_or_after_an_update_and_is_never_lost(size):
    assert set(run(assign_during_updates, size)) in ({1000, 1001}, {1000})


def workers_used():
    """Whether the pool's worker is woken: by a crowded thread, by another with the same code, and after a crowd."""
    tf.config.threading.set_intra_op_parallelism_threads(2)
    x, product = np.ones((96, 96), np.float32), tf.function(lambda x: x @ x)

    def uses_pool():
        words = pool.get(machine.current())._words
        words[driver.SEATS + driver.JOB_ROW] = 0
        for _ in range(50):
            assert product(x).numpy().min() == 96
        return bool(words[driver.SEATS + driver.JOB_ROW])

    crowded = contextvars.copy_context()
    crowded.run(machine.is_crowded.set, True)
    used = [crowded.run(uses_pool), uses_pool(), crowded.run(uses_pool)]
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(lambda _: product(x).numpy().min() == 96, range(400)))
    return [*used, uses_pool(), int(pool.get(machine.current())._words[driver.CALLERS])]


def test_a_crowd_keeps_only_its_own_calls_off_the_pool():
    assert run(workers_used) == [False, True, False, True, 0]


def idle_cpu_seconds(path):
    """Over half a second, after the pool, BLAS and an async executor have worked, and while a run waits at a queue."""
    tf.config.threading.set_intra_op_parallelism_threads(4)
    check(tf.saved_model.load(path))
    with tf.experimental.async_scope():
        tf.matmul(*np.ones((2, 300, 300), np.float32))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session, ThreadPoolExecutor() as threads:
        queue = tf.queue.FIFOQueue(1, tf.int32)
        enqueue, dequeue = queue.enqueue(7), queue.dequeue()
        waiting = threads.submit(session.run, dequeue)
        for _ in range(10):  # spinning briefly before sleep is allowed, and takes longer on a busy machine
            before = time.process_time()
            time.sleep(0.5)
            if (used := time.process_time() - before) < 0.005:
                break
        session.run(enqueue)
        assert waiting.result() == 7
    return used


def test_no_cpu_is_burnt_while_idle(model_path):
    assert run(idle_cpu_seconds, model_path) < 0.005
