"""`RANDOM_PROGRAMS=1000` runs more of them."""

import os

import pytest
import tensorflow

import tensorlet
from tests.objects.autograph import random_programs

COUNT = int(os.environ.get("RANDOM_PROGRAMS", "40"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_traced_program_gives_what_python_gives(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlet.base.settings.compile", seed % 10 == 0)
    program = random_programs.load(tmp_path, seed)
    want = random_programs.in_python(program, seed)
    assert random_programs.traced(tensorlet, program, seed) == want, program.text
    program.function = tensorlet.autograph.to_graph(program.function)
    assert random_programs.in_python(program, seed) == want, program.text


@pytest.mark.parametrize("seed", range(COUNT // 10))
def test_a_traced_program_gives_what_tensorflow_gives(seed, tmp_path):
    program = random_programs.load(tmp_path, seed, orthodox=True)
    want = random_programs.traced(tensorflow, program, seed)
    assert random_programs.traced(tensorlet, program, seed) == want, program.text
