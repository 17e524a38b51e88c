"""Variables for scenarios, made of raw ops so that a test shows every node that it runs."""

import itertools

import tensorflow as tf

_names = itertools.count()


def raw(op):
    return getattr(tf.raw_ops, op)


class Slot:
    """A resource variable if the name of `op` says that it takes one, and otherwise a reference variable."""

    def __init__(self, value, op="Resource"):
        self.initial = tf.convert_to_tensor(value)
        self.resource = "Resource" in op or op.endswith("Op")
        form = {"dtype": self.initial.dtype, "shape": self.initial.shape, "shared_name": f"slot{next(_names)}"}
        if self.resource:
            self.handle = tf.raw_ops.VarHandleOp(**form)
            self.initializer = tf.raw_ops.AssignVariableOp(resource=self.handle, value=self.initial)
        else:
            self.handle = tf.raw_ops.VariableV2(**form)
            self.initializer = tf.raw_ops.Assign(ref=self.handle, value=self.initial).op

    def read(self):
        if self.resource:
            return tf.raw_ops.ReadVariableOp(resource=self.handle, dtype=self.initial.dtype)
        return tf.identity(self.handle)


def side_by_side(runs):
    """Merges independent lists of steps of one length into one list."""
    return [list(stage) for stage in zip(*runs, strict=True)]
