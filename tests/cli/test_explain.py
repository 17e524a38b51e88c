"""How `tensorlet explain` lays out a report: that of a model with hundreds of steps and long names."""

import dataclasses
import os
import re
import subprocess
import sys

import pytest

from tensorlet.cli import explain
from tensorlet.runtime.plan.report import KernelReport, Report, StepReport

SCOPE = "StatefulPartitionedCall/" + "a_long_scope/" * 12
DESCRIPTIONS = {
    "product 128x384x1536 in 4x24 tiles: add, mul": "matrix products",
    "Winograd 1x56x56x64x64 by F(4, 3), 6 at a time in 6x16 tiles: fma, max": "Winograd convolutions",
    "map over [224, 672]: copy": "elementwise and copies",
    "max over [3, 3] for [56, 56, 64]: copy": "reductions",
    "scatter add of 5 rows of 8": "scatters",
    "running sum over [4, 9]": "scans",
    "6 bands of " + "; ".join(["map over [384, 128]: sub, exp"] * 12): "chains in bands",
}


def region(kernels):
    return StepReport("region", SCOPE + "last", {"MatMul": 3, "Relu": 1}, 1.0, kernels=kernels)


def kernel(description, name, seconds):
    return KernelReport(description, SCOPE + name, 1, seconds, 10, 10, 0.5, 1.5)


@pytest.fixture
def shown(capsys, monkeypatch):
    def render(steps, columns=80, everything=False):
        monkeypatch.setenv("COLUMNS", str(columns))
        inputs = {f"feature_{n}": {"dtype": "string", "shape": [1], "made_up": True} for n in range(40)}
        report = Report("A processor with a long name " * 3, "avx2", 2, 1e11, 2e10, 1.0, steps)
        explain.render({"inputs": inputs, **dataclasses.asdict(report)}, everything)
        return capsys.readouterr().out

    return render


@pytest.fixture
def steps():
    """Item `n` takes `n` ms. The odd ones are kernels, and the even ones are host ops of 25 types."""
    hosts = [StepReport("numpy", f"{SCOPE}n{n}", {f"Op{n % 50}": 1}, n / 1e3, "host op") for n in range(2, 401, 2)]
    return [*hosts, region([kernel([*DESCRIPTIONS][n % 7], f"n{n}", n / 1e3) for n in range(1, 400, 2)])]


def rows(text, title):
    return [re.split(r"\s{2,}", row.strip()) for row in text.split(title)[1].split("\n\n")[0].splitlines()[2:]]


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_the_summary_is_short_and_fits(shown, steps, columns):
    text = shown(steps, columns)
    assert max(map(len, text.splitlines())) <= columns and len(text.splitlines()) < 45
    assert [row[-1].rpartition("/")[2] for row in rows(text, "The costliest")] == [f"n{n}" for n in range(400, 390, -1)]


def test_the_kinds_account_for_everything(shown, steps):
    kinds = rows(shown(steps), "By kind")
    assert len(kinds) == 11 and kinds[-1][3] == "22 other kinds"
    assert sum(int(row[2]) for row in kinds) == 400
    seconds = [float(row[0].removesuffix(" s")) for row in kinds]
    assert seconds[:10] == sorted(seconds[:10], reverse=True)
    assert sum(seconds) == pytest.approx(sum(range(401)) / 1e3, abs=0.1)


@pytest.mark.parametrize(("description", "kind"), DESCRIPTIONS.items())
def test_the_kind_of_a_kernel(shown, description, kind):
    assert rows(shown([region([kernel(description, "n", 1.0)])]), "By kind") == [
        ["1.00 s", "100%", "1", kind, "compiled"]
    ]


def test_steps_without_kernels_or_ops(shown):
    on_xla = StepReport("region", "y", {"MatMul": 1}, 3.0, xla="CPU")
    interpreted = StepReport("numpy", "main", {}, 1.0, "version 1 control flow")
    assert [row[1:] for row in rows(shown([on_xla, interpreted]), "By kind")] == [
        ["75%", "1", "whole regions", "XLA"],
        ["25%", "1", "all ops", "NumPy: version 1 control flow"],
    ]


@pytest.mark.parametrize("columns", [80, 120])
def test_all_folds_long_names_and_leaves_nothing_out(shown, steps, columns):
    text = shown(steps, columns, everything=True)
    assert max(map(len, text.splitlines())) <= columns
    joined = "".join(text.split())
    assert [n for n in range(1, 401) if f"{SCOPE}n{n}" not in joined] == [] and "feature_39" in joined


def test_a_pipe_gets_100_columns(digits):
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    command = [sys.executable, "-m", "tensorlet", "explain", digits / "model", "--all"]
    text = subprocess.check_output(command, env=environment, text=True)
    assert 80 < max(map(len, text.splitlines())) <= 100
