"""Seeded programs, eager, traced and reloaded, against TensorFlow. `RANDOM_PROGRAMS=300` runs more of them."""

import os

import numpy as np
import pytest
import tensorflow

import tensorlet
from tests.objects.tracing.random_programs import Program

PAST_FAULTS = {15, 21, 60, 65}


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("RANDOM_PROGRAMS", "8"))), *PAST_FAULTS}))
def test_random_program(seed, tmp_path):
    program = Program(seed)
    want = program.observe(tensorflow, program.module(tensorflow, traced=False))
    tensorlet.saved_model.save(program.module(tensorlet, traced=True), tmp_path)
    modules = {
        "eager": program.module(tensorlet, traced=False),
        "traced": program.module(tensorlet, traced=True),
        "reloaded": tensorlet.saved_model.load(tmp_path),
    }
    for mode, module in modules.items():
        for got, wanted in zip(program.observe(tensorlet, module), want, strict=True):
            tolerance = 1e-3 * max(1, np.abs(wanted).max())  # rounding grows through the calls and derivatives
            np.testing.assert_allclose(got, wanted, 0, tolerance, err_msg="\n".join([mode, *program.text]), strict=True)
