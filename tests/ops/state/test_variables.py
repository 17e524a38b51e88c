from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library

from tensorlet.ops.state.variables import ANONYMOUS
from tests.ops.harness import suite
from tests.ops.records import record, scenario
from tests.ops.slots import Slot, raw, side_by_side

ops = tf.raw_ops


def every_dtype(g, attr, run):
    return scenario(lambda: side_by_side(run(dtype) for dtype in g.dtypes(attr)))


@record("VarHandleOp", "ReadVariableOp", "AssignVariableOp")
def _(g):
    def reassign(dtype, shape=(4,), **attrs):
        v = Slot(g.array((2, 3), dtype))
        before = v.read()
        with tf.control_dependencies([before]):
            assignment = ops.AssignVariableOp(resource=v.handle, value=fed(g.array(shape, dtype)), **attrs)
        return [v.initializer, before, [before, assignment], v.read()]

    yield every_dtype(g, "dtype", reassign)
    yield scenario(lambda: reassign(np.float32, (2, 3), validate_shape=True))
    yield scenario(lambda: reassign(np.float32, validate_shape=True)[:3], fails=True)
    yield scenario(lambda: [Slot(1.0).read()], fails=True)

    def shared_by_name():
        handles = [ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="v", container=c) for c in ("", "", "other")]
        reads = [ops.ReadVariableOp(resource=handle, dtype=tf.int32) for handle in handles]
        return [ops.AssignVariableOp(resource=handles[0], value=3), reads[1], reads[2]]

    yield scenario(shared_by_name, fails=True)

    def anonymous():
        first, second = (ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name=ANONYMOUS) for _ in range(2))
        with tf.control_dependencies([ops.AssignVariableOp(resource=first, value=3)]):
            return [[ops.VarIsInitializedOp(resource=handle) for handle in (first, second)]]

    if g.op == "VarHandleOp":
        yield scenario(anonymous)


def fed(value):
    """Hides a value's shape from TensorFlow's graph builder, so that the kernel is what checks it."""
    return tf.compat.v1.placeholder_with_default(value, None)


@record("Variable", "VariableV2", "Assign")
def _(g):
    def reassign(dtype, shape=(2, 3), **attrs):
        make = ops.Variable if g.op == "Variable" else ops.VariableV2
        v = make(shape=[2, 3], dtype=dtype)
        first = ops.Assign(ref=v, value=g.array((2, 3), dtype))
        return [first, v, ops.Assign(ref=v, value=fed(g.array(shape, dtype)), **attrs), v]

    yield every_dtype(g, "T" if g.op == "Assign" else "dtype", reassign)
    yield scenario(lambda: reassign(np.float32, (4,), validate_shape=False, use_locking=False))
    yield scenario(lambda: reassign(np.float32, (4,))[:3], fails=True)
    yield scenario(lambda: reassign(np.float32, (4,))[2:3], fails=True)
    yield scenario(lambda: [reassign(np.float32)[1] + 1], fails=True)


@record("AssignAdd", "AssignSub", "AssignAddVariableOp", "AssignSubVariableOp")
def _(g):
    def step(dtype, shape=(2, 3)):
        v = Slot(g.array((2, 3), dtype), g.op)
        change = raw(g.op)(**{"resource" if v.resource else "ref": v.handle}, value=fed(g.array(shape, dtype)))
        return [v.initializer, change, change, v.read()]

    yield every_dtype(g, "dtype" if g.op.endswith("Op") else "T", step)
    yield scenario(lambda: step(np.float32, (3,))[:2], fails=True)


@record("VarIsInitializedOp", "IsVariableInitialized")
def _(g):
    def ask(dtype):
        v = Slot(g.array((2,), dtype), g.op)
        answer = raw(g.op)(**{"resource" if v.resource else "ref": v.handle})
        return [answer, v.initializer, answer]

    yield scenario(lambda: ask(np.float32)) if g.op.endswith("Op") else every_dtype(g, "dtype", ask)


@record("VariableShape", "DisableCopyOnRead", "DestroyResourceOp")
def _(g):
    def life():
        v = Slot(g.array((2, 0, 3)))
        shapes = [ops.VariableShape(input=v.handle, out_type=dtype) for dtype in (tf.int32, tf.int64)]
        destroy, alive = ops.DestroyResourceOp(resource=v.handle), ops.VarIsInitializedOp(resource=v.handle)
        strict = ops.DestroyResourceOp(resource=v.handle, ignore_lookup_error=False)
        read = [ops.DisableCopyOnRead(resource=v.handle), v.read(), ops.Shape(input=v.handle)]
        return [v.initializer, shapes, read, destroy, alive, destroy, v.initializer, alive, strict, strict]

    yield scenario(life, fails=True)


@record("_ReadVariablesOp")
def _(g):
    def build():
        slots = [Slot(g.array((2,))), Slot(g.array((), object))]
        arguments = {"resources": [v.handle for v in slots], "dtypes": [tf.float32, tf.string]}
        return [[v.initializer for v in slots], op_def_library.apply_op(g.op, "read", **arguments)]

    yield scenario(build)


@record("TemporaryVariable", "DestroyTemporaryVariable")
def _(g):
    def accumulate(dtype):
        v = ops.TemporaryVariable(shape=[2], dtype=dtype, var_name=dtype.name)
        v = ops.Assign(ref=v, value=g.array((2,), dtype))
        v = ops.AssignAdd(ref=v, value=g.array((2,), dtype)) if dtype == np.float32 else v
        return [ops.DestroyTemporaryVariable(ref=v, var_name=dtype.name)] * 2

    yield every_dtype(g, "dtype" if g.op == "TemporaryVariable" else "T", accumulate)


@record("CountUpTo", "ResourceCountUpTo")
def _(g):
    def count(dtype):
        v = Slot(np.array(1, dtype), g.op)
        step = raw(g.op)(limit=3, **({"resource": v.handle, "T": dtype} if v.resource else {"ref": v.handle}))
        return [v.initializer, step, step, v.read(), step]

    for dtype in g.dtypes():
        yield scenario(partial(count, dtype), fails=True)


test_op = suite(__name__)
