"""Code loads on the systems that Tensorlet's own loader leaves to LLVM's."""

import ctypes
import mmap
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tensorlet.compiler import machine
from tensorlet.compiler.llvm import code, jit
from tensorlet.compiler.running.program import Executable
from tests.absences import needs_linux
from tests.compiler.support import ISAS, Compiled, check
from tests.production.support import run

SCALE = """
define double @kernel(double %x) {
  %y = fmul double %x, 1.5
  ret double %y
}
"""


def among_large_arrays():
    """An object has two sections, its code and a constant. In time, free pages for them are left far apart."""
    image, arrays, pages, results = jit.emit(SCALE, *machine.current().target), [], [], set()
    for number in range(600):
        if number % 10 == 0:
            arrays.append(mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ))
        if number % 3 == 0:
            pages.append(mmap.mmap(-1, mmap.PAGESIZE))
        if number % 7 == 6:
            pages.pop(0).close()
        results.add(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(jit.link(image, ["kernel"])["kernel"])(2))
    return [*results]


@needs_linux
def test_llvms_linker_survives_a_scattered_address_space():
    assert run(among_large_arrays) == [3]


def test_llvms_linker_loads_a_kernel_that_calls_the_c_library():
    with mock.patch("tensorlet.compiler.llvm.elf.load", return_value=None):
        check(lambda xp, x: [xp.pow(xp.cos(x) + 1.375, x)], [np.linspace(0, 3, 29)], ISAS[0])


@pytest.mark.skipif(not machine.current().is_x86, reason="takes the host's features")
def test_code_for_windows_has_no_short_references():
    text = jit.emit(SCALE, *replace(machine.current(), triple="x86_64-pc-windows-msvc").target, assembly=True)
    assert "movabsq" in text and "%rip" not in text and ".section\t.text" not in text and ".seh_" not in text


def test_the_profilers_clock_advances():
    x = np.linspace(0, 3, 100_000)
    compiled = Compiled(lambda xp, x: [xp.sin(x)], [x])
    assert Executable(compiled.program, [], compiled.machine).profile([x])[0, 0] > 0


def test_kernels_compiled_side_by_side_are_each_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path))
    texts = [f"define i64 @kernel() nounwind {{\nret i64 {n % 30}\n}} ; {tmp_path}" for n in range(40)]
    with pytest.raises(RuntimeError, match="parsing error"), code.side_by_side(4):
        [code.load(text, machine.current()) for text in (*texts[:9], "not LLVM")]
    with code.side_by_side(4):
        loaded = [code.load(text, machine.current()) for text in texts]
    assert [ctypes.CFUNCTYPE(ctypes.c_int64)(code.address(each))() for each in loaded] == [n % 30 for n in range(40)]
