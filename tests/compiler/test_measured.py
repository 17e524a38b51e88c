"""Programs whose extents are only found as they run."""

import os
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from tensorlet.base import errors
from tensorlet.compiler import machine
from tensorlet.compiler.ir.routine_tracer import RoutineTracer
from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.compiler.pipeline import compile_trace
from tensorlet.compiler.routines import Result, sparse, strings
from tensorlet.compiler.running.measuring import MeasuringExecutable
from tensorlet.core.arrays import NotKnown
from tests.compiler import random_programs as made
from tests.compiler.support import assert_close, on_numpy

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "40")))
LIGHT = [maker for maker in made.MAKERS if maker not in (made.conv, made.dense, made.product, made.pool, made.loop)]
ROOM = 41


def compiled(function, arrays):
    tracer = RoutineTracer()
    inputs = [tracer.input(x.shape, x.dtype) for x in arrays]
    with np.errstate(all="ignore"):
        tracer.top.results = [*map(tracer.value, function(tracer, *inputs))]
        return MeasuringExecutable(compile_trace(tracer, machine.current()), [], machine.current())


def measured(xp, x):
    return xp.one_int(x * 1)


def sizes_taken(seed):
    def cut(xp, size, *arrays):
        return program(xp, *(xp.narrow(x, program.shape.index(made.VARYING), 0, measured(xp, size)) for x in arrays))

    code, attempt = None, seed
    while code is None:  # some need their extents when planning
        program, attempt = made.RandomProgram(attempt, 8, LIGHT), attempt + 10_000
        with suppress(NotKnown, errors.InvalidArgumentError):
            code = compiled(cut, [np.array(1), *program.inputs(ROOM)])
    for size in (made.VARYING, 0, 1, 2, 12, ROOM, ROOM + 1, -1):
        arrays = [np.array(size), *program.inputs(ROOM)]
        with suppress(CheckFailed):
            assert_close(code.run(arrays), on_numpy(cut, arrays), 1e-4)
            yield size


def test_random_programs_give_the_right_answer_or_none():
    taken = Counter(size for seed in SEEDS for size in sizes_taken(seed))
    assert taken[made.VARYING] > 0.7 * len(SEEDS) and min(taken[0], taken[1]) > 0.3 * len(SEEDS), taken
    assert not taken[ROOM + 1] and not taken[-1]


def selected(xp, flags, x):
    found, count = sparse.nonzero(xp, flags, Result(flags.shape, np.int64))
    kept = xp.gather(x, xp.narrow(found, 0, 0, xp.one_int(count)))
    return [kept * 2, xp.reduce("sum", kept, [0]), xp.pad(kept, [(1, 1), (0, 0)])[::2]]


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_one_program_takes_any_count(share):
    """The larger counts outgrow the first arena, and are shared among threads."""
    rng = np.random.default_rng(0)
    arrays = [rng.random(50_000) < share, rng.random((50_000, 16), np.float32)]
    assert_close(compiled(selected, arrays).run(arrays), on_numpy(selected, arrays))


def test_a_loop_measures_again_in_each_turn():
    def triangle(xp, x):
        def body(state):
            i, total = state
            return [i + 1, total + xp.reduce("sum", xp.narrow(x, 0, 0, measured(xp, i)) * 2)]

        return xp.loop(lambda state: state[0] <= 100, body, [np.array(0), np.array(0)])

    arrays = [np.arange(100)]
    assert_close(compiled(triangle, arrays).run(arrays), on_numpy(triangle, arrays))


def test_new_strings_outgrow_the_arena():
    def changed(xp, texts):
        stripped, _ = strings.strip(xp, texts, Result(texts.shape, object))
        return [xp.concat([stripped, texts[:1], np.array([b"end"], object)], 0)]

    texts = np.array([b" %d\0 " % n * (n % 300) for n in range(20_000)], object)
    (got,) = compiled(changed, [texts]).run([texts])
    assert got.tolist() == [*map(bytes.strip, texts), texts[0], b"end"]


def test_only_bytes_are_taken_for_strings():
    code = compiled(lambda xp, x: strings.sizes(xp, x, Result(x.shape, np.int64))[:1], [np.array([b"", b""], object)])
    for stranger in (None, "text", 5, bytearray(3)):
        texts = np.array([b"abc", b""], object)
        texts[1] = stranger
        with pytest.raises(CheckFailed):
            code.run([texts])


def test_sizes_that_overflow_or_pass_the_limit_stop_the_program():
    def huge(xp, sizes):
        return [xp.full(xp.ints(sizes * 1), 1, np.int8)]

    code = compiled(huge, [np.array([1, 1, 1])])
    assert code.run([np.array([2, 0, 3])])[0].shape == (2, 0, 3)
    for sizes in ([2**30, 2**30, 16], [2**20, 2**20, 1], [2**31, 1, 1], [-1, -1, 1]):
        with pytest.raises(CheckFailed):
            code.run([np.array(sizes)])
