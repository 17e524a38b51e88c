import os

import pytest

from tests.compiler.random_programs import VARYING, RandomProgram
from tests.compiler.support import assert_close, on_numpy
from tests.runtime.xla.support import on_xla


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", "30"))))
def test_xla_agrees_with_numpy(seed):
    program = RandomProgram(seed)
    arrays = program.inputs(VARYING)
    assert_close(on_xla(program, arrays), on_numpy(program, arrays), 1e-4)
