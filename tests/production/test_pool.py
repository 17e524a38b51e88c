"""The pool with far more threads than cores, so that workers are late at every point of the protocol."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorlet.compiler import machine
from tensorlet.compiler.llvm import code, driver
from tensorlet.compiler.running import pool
from tensorlet.compiler.running.program import Executable, Place, Program, Row
from tests.production.support import run

ROUNDS = int(os.environ.get("POOL_ROUNDS", 4))
INT64 = np.dtype(np.int64)
# A task signs its thread's scratch and dawdles. It then counts itself, or far more if another thread has signed since.
COUNTING = """
define void @kernel(ptr %arguments, ptr %bases, i64 %begin, i64 %end, ptr %scratch) nounwind {
entry:
  %base = load i64, ptr %arguments
  %place = getelementptr ptr, ptr %bases, i64 %base
  %counts = load ptr, ptr %place
  %own = alloca i64
  %more = getelementptr i64, ptr %arguments, i64 3
  %step = load i64, ptr %more
  br label %task
task:
  %n = phi i64 [%begin, %entry], [%next, %count]
  store volatile ptr %own, ptr %scratch
  br label %dawdle
dawdle:
  %i = phi i64 [0, %task], [%j, %dawdle]
  store volatile i64 %i, ptr %own
  %j = add i64 %i, 1
  %again = icmp ult i64 %j, 2000
  br i1 %again, label %dawdle, label %count
count:
  %signed = load volatile ptr, ptr %scratch
  %is_mine = icmp eq ptr %signed, %own
  %amount = select i1 %is_mine, i64 %step, i64 1000000000
  %word = getelementptr i64, ptr %counts, i64 %n
  %old = load i64, ptr %word
  %shifted = mul i64 %old, 3
  %new = add i64 %shifted, %amount
  store i64 %new, ptr %word
  %next = add i64 %n, 1
  %go = icmp ult i64 %next, %end
  br i1 %go, label %task, label %done
done:
  ret void
}
"""


def counting_program(seed, threads):
    """Rows of all sizes. The counts come out right only if each task runs once, and the rows in their order."""
    rng, target = np.random.default_rng(seed), machine.current()
    name, rows, wanted = code.load(COUNTING, target), [], np.zeros(1500, np.int64)
    for step in range(1, 31):
        tasks, cycles = int(rng.choice([2, 9, threads, rng.integers(1, 1500)])), int(10 ** rng.uniform(4, 8))
        rows.append(Row(driver.RUN, name, [Place("output", 0, 0), Place("number", 0, step)], tasks, cycles))
        wanted[:tasks] = 3 * wanted[:tasks] + step
    program = Program([*rows, Row(driver.RETURN)], outputs=[(wanted.shape, INT64)], scratch=64)
    return Executable(program, [], target), wanted


def stress(threads, callers):
    """How many calls were wrong, the seats still taken, and how many seats had a job."""
    machine.settings.threads = threads
    programs, together = [counting_program(seed, threads) for seed in range(callers)], threading.Barrier(callers)

    def call(program):
        executable, wanted = program
        together.wait()
        counts = (executable.attempt([], None, [np.zeros_like(wanted)])[0] for _ in range(ROUNDS))
        return sum(not np.array_equal(each, wanted) for each in counts)

    with ThreadPoolExecutor(callers) as calling:
        wrong = sum(calling.map(call, programs))
    words = pool.get(machine.current())._words
    jobs = words[driver.SEATS + driver.JOB_NUMBER : driver.SLOTS : driver.SEAT]
    return wrong, int(words[driver.TAKEN]), int(np.count_nonzero(jobs))


@pytest.mark.parametrize(("threads", "callers"), [(64, 1), (21, 3), (machine.MAX_THREADS, 2), (100, 36)])
def test_each_task_runs_once_with_scratch_of_its_own(threads, callers):
    wrong, taken, seats = run(stress, threads, callers)
    assert (wrong, taken) == (0, 0)
    assert min(callers, 2) <= seats <= callers
