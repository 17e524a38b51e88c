import re

import numpy as np
import tensorflow as tf

from tensorlet.core import signatures
from tensorlet.core.signatures import signature
from tests.ops.harness import suite
from tests.ops.records import bfloat16, record, scenario
from tests.ops.slots import Slot, raw, side_by_side

SETTINGS = {
    "alpha": 0.25, "lr": 0.25, "l1": 0.5, "l2": 0.125, "l2_shrinkage": 0.0625, "lr_power": -0.5, "momentum": 0.75,
    "rho": 0.875, "epsilon": 0.03125, "beta": 0.75, "beta1": 0.75, "beta2": 0.875, "beta1_power": 0.5,
    "beta2_power": 0.75, "sign_decay": 0.5, "logbase": 0.75,
}  # fmt: skip
FLAGS = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True, "use_locking": True}


def train(g, dtype=np.float32, shape=(4, 3), indices=(3, 0, 3), **changes):
    """Two steps of the op, then the variable and its slots."""
    facts, arguments, slots = signature(g.op), {}, []
    for arg in facts.inputs:
        if arg.is_ref or arg.type == "resource":
            bounds = {"var": (-2, 2), "mg": (-0.2, 0.2)}.get(arg.name, (1, 2))
            slots.append(Slot(g.array(shape, dtype, *bounds), g.op))
            arguments[arg.name] = slots[-1].handle
        elif arg.name in ("grad", "delta"):
            value = g.array((len(indices), *shape[1:]) if "Sparse" in g.op else shape, dtype, -1, 1)
            arguments[arg.name] = tf.compat.v1.placeholder_with_default(changes.get("grad", value), None)
        elif arg.name in SETTINGS:
            arguments[arg.name] = np.array(changes.get(arg.name, SETTINGS[arg.name]), dtype)
        else:
            arguments[arg.name] = np.int64(3) if arg.name == "global_step" else tf.convert_to_tensor(indices)
    step = raw(g.op)(**arguments, **{name: value for name, value in changes.items() if name in facts.attrs})
    return [[v.initializer for v in slots], step, step, [v.read() for v in slots]]


@record(*(op for op in signatures.names() if re.match("(Resource)?(Sparse)?Apply", op)))
def _(g):
    def variants():
        yield from (train(g, dtype) for dtype in g.dtypes() if dtype != bfloat16 or "Ftrl" not in g.op)
        yield train(g, shape=(4,), indices=np.int64([2, 1]), l1=0, lr_power=-0.75, **FLAGS)
        yield train(g, shape=(2, 2) if "Sparse" in g.op else (), indices=np.int32([]), lr_power=0)

    yield scenario(lambda: side_by_side(variants()))
    if "Ftrl" in g.op:
        why = "TensorFlow rounds two square roots to bfloat16, then divides their difference by the learning rate"
        yield scenario(lambda: train(g, bfloat16)).within(3e-2, 0.15, why)
    yield scenario(lambda: train(g, grad=g.array((2, 3)))[:2], fails=True)
    if "Sparse" in g.op:
        yield scenario(lambda: train(g, indices=[0, 4])[:2], fails=True)
    if "SparseApplyFtrl" in g.op or "ProximalAdagrad" in g.op:
        yield scenario(lambda: train(g, l1=-1)[:2], fails=True)
        yield scenario(lambda: train(g, lr=0)[:2], fails=True)


test_op = suite(__name__)
