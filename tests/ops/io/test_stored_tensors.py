import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import REQUIRED, case, record, rejects, scenario

FOLDER = tempfile.TemporaryDirectory()


@record("ImmutableConst", untestable={dtype.name: "the bytes are only read" for dtype in REQUIRED})
def _(g):
    (path := Path(FOLDER.name) / "weights").write_bytes(g.array(12).tobytes())
    for dtype, shape in [(tf.float32, [3, 4]), (tf.int16, [5]), (tf.uint8, [])]:
        yield case(dtype=dtype, shape=shape, memory_region_name=str(path))


@record("LoadAndRemapMatrix")
def _(g):
    prefix = f"{FOLDER.name}/old"
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["w"], shape_and_slices=[""], tensors=[g.array((4, 3))])

    def given(rows, columns, missing):
        return {
            "ckpt_path": prefix, "old_tensor_name": "w", "row_remapping": np.int64(rows), "num_rows": len(rows),
            "col_remapping": np.int64(columns), "num_cols": len(columns) or 3, "initializing_values": g.array(missing),
        }  # fmt: skip

    yield case(**given([3, -1, 0], [], 3))
    yield case(**given([-1, 2], [2, -1, 0, -1], 6))
    yield rejects(**given([3, -1, 0], [], 2))
    yield rejects(**given([1, 1], [], 0))


@record("MutableDenseHashTable", untestable={dtype.name: "TensorFlow can no longer make it" for dtype in REQUIRED})
def _(g):
    def steps():
        tf.raw_ops.MutableDenseHashTable(empty_key=np.int64(-1), value_dtype=tf.float32)
        return [tf.constant(0)]

    yield scenario(steps)  # only its signature: the test below runs it


def test_the_first_dense_table_has_no_deleted_key():
    raw = tensorlet.raw_ops
    with tensorlet.Graph().as_default(), tensorlet.compat.v1.Session() as session:
        table = raw.MutableDenseHashTable(empty_key=np.int64(-1), value_dtype="float32", initial_num_buckets=4)
        session.run(raw.LookupTableInsert(table_handle=table, keys=np.int64([0, -2, 5, 7]), values=[1.0, 2, 3, 4]))
        found = raw.LookupTableFind(table_handle=table, keys=np.int64([-2, 6, 0]), default_value=9.0)
        assert session.run(found).tolist() == [2, 9, 1]
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match="empty_key"):
            session.run(raw.LookupTableFind(table_handle=table, keys=np.int64([-1]), default_value=9.0))


test_op = suite(__name__)
