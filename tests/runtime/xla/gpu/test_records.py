"""TensorFlow's answers on the GPU: all that `tools/check-gpu.sh` recorded, or else a few ops' fresh ones."""

import gzip
import os
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tensorlet.base import errors
from tensorlet.core.tensors import Tensor
from tests.ops.compiled import STABLEHLO, check_run
from tests.ops.outcomes import Call, assert_same, check_steps

FILE = os.environ.get("TENSORLET_TEST_ANSWERS")
RECORDED = pickle.loads(gzip.decompress(Path(FILE).read_bytes())) if FILE else {}


def answers(op):
    from tests.ops.array import test_filling, test_gathering  # noqa: F401
    from tests.ops.control import test_functional  # noqa: F401
    from tests.ops.state import test_variables  # noqa: F401
    from tests.runtime.xla.gpu import recording

    return pickle.loads(pickle.dumps(recording.answers(op, 2)))


def run_eagerly(context, call):
    try:
        outputs = context.execute(call.op, [*map(Tensor, call.inputs, call.dtypes)], call.attrs, "/GPU:0")
        return [np.asarray(output._value) for output in outputs]
    except errors.OpError as error:
        return error


@pytest.mark.parametrize("op", RECORDED or ["Fill", "ZerosLike", "GatherV2", "AssignAddVariableOp", "Assign", "While"])
def test_record(op, context):
    gpu, found = context.find_device("GPU:0").backend, RECORDED.get(op) or answers(op)
    assert found
    for job, tolerance, want in found:
        case = SimpleNamespace(tolerance=tolerance, compare=None, fails=isinstance(want, Exception))
        if isinstance(job, Call):
            check_run(job, case, want, STABLEHLO, False, gpu)
            assert_same(run_eagerly(context, job), want, case, f"{job} run eagerly on the GPU")
        else:
            check_steps(op, job, case, want, True, True, gpu)
