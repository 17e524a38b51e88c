"""Generated code writes nothing outside its results."""

import platform
import sys
from unittest import mock

import numpy as np
import pytest

from tensorlet.compiler.running.program import Executable
from tests.compiler.support import ISAS, Compiled, check, on_numpy

NARROWINGS = [("f4", "f2"), ("i4", "i2"), ("i4", "u1"), ("i8", "i4"), ("i8", "i2"), ("i8", "i1"), ("i2", "i1")]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("size", [17, 18])
def test_the_last_lanes_of_a_narrowed_vector(isa, size):
    def narrowed(xp, *arrays):
        return [xp.cast(x, narrow) for x, (_, narrow) in zip(arrays, NARROWINGS)]

    arrays = [np.arange(size).astype(wide) for wide, _ in NARROWINGS]
    compiled, rooms = Compiled(narrowed, arrays, isa), [np.full(size + 64, 77, narrow) for _, narrow in NARROWINGS]
    assert Executable(compiled.program, [], compiled.machine).attempt(arrays, None, [room[:size] for room in rooms])
    for room, want in zip(rooms, on_numpy(narrowed, arrays), strict=True):
        np.testing.assert_array_equal(room, [*want, *[77] * 64])


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the loader is for x86-64 Linux")
def test_calls_of_the_c_library_do_not_need_llvms_linker():
    """A warm start would have to load LLVM for that."""
    with mock.patch("tensorlet.compiler.llvm.jit.link", side_effect=AssertionError):
        check(lambda xp, x: [xp.pow(xp.sin(x) + 1.75, x)], [np.linspace(0, 3, 23)], ISAS[0])
