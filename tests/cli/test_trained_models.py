"""Models that other people trained give their recorded answers from the command line, in compiled code."""

import json

import numpy as np
import pytest

from tests.test_shared_models import CASES, SHARED


@pytest.mark.skipif(not CASES, reason=f"{SHARED} is absent")
@pytest.mark.parametrize("name", ["basic_pitch", "dtln_denoiser", "retinaface"])
def test_recorded_answers(name, cli):
    folder = SHARED / "models" / name
    call = json.loads((folder / "case.json").read_text())["calls"][0]
    arguments = [next(folder.glob("model*"))]
    arguments += (
        ["--signature", call["signature"]] if "signature" in call else [f"--fetch={n}" for n in call["outputs"]]
    )
    arguments += [f"--input={key}={folder / 'io.npz'}[0.in.{index}]" for index, key in enumerate(call["inputs"])]
    assert cli("run", *arguments, "--output", "result.npz").status == 0
    with np.load("result.npz") as got, np.load(folder / "io.npz") as want:
        for index, key in enumerate(call["outputs"]):
            np.testing.assert_allclose(got[key], want[f"0.out.{index}"], call["rtol"], call["atol"])
    steps = cli("explain", *arguments, "--json").json["steps"]
    compiled, host = ({op for s in steps if s["kind"] == kind for op in s["ops"]} for kind in ("region", "numpy"))
    assert "Conv2D" in compiled
    assert not host & {"Conv2D", "DepthwiseConv2dNative", "MatMul", "While", "StatelessWhile"}
