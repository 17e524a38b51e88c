"""A few ops' records on the GPU. `tools/check-gpu.sh` runs them all."""

import pytest

from tests.ops import harness
from tests.ops.array import test_filling, test_gathering  # noqa: F401
from tests.ops.control import test_functional  # noqa: F401
from tests.ops.state import test_variables  # noqa: F401


@pytest.mark.parametrize("op", ["Fill", "ZerosLike", "GatherV2", "AssignAddVariableOp", "Assign", "While"])
def test_record(op, context, monkeypatch):
    monkeypatch.setattr(harness, "ON_GPU", True)
    harness.check_record(op, everything=False)
