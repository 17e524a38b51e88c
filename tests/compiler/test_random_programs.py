import os

import pytest

from tests.compiler.random_programs import VARYING, RandomProgram
from tests.compiler.support import ISAS, Compiled, assert_close, on_numpy

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "60")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("isa", ISAS)
def test_compiled_agrees_with_numpy(seed, isa):
    program = RandomProgram(seed * len(ISAS) + ISAS.index(isa))
    arrays = program.inputs(VARYING)
    compiled = Compiled(program, arrays, isa, VARYING if seed % 2 else None, cache=[None, 1 << 13, 1 << 16][seed % 3])
    for size in (VARYING, 1, 2, 6, 16, 41) if seed % 2 else (VARYING,):
        if compiled.symbols.hold([size]):
            arrays = program.inputs(size)
            assert_close(compiled(arrays, [size]), on_numpy(program, arrays), 1e-4)
