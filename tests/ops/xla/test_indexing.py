import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.compiler.xla.xla_data_pb2 import GatherDimensionNumbers, ScatterDimensionNumbers

from tests.ops.harness import suite
from tests.ops.records import record
from tests.ops.xla.support import FEW_DTYPES, compiled, each_type, of_scalars

BLOCKS = [  # in [4, 5, 3]: the indices' shape, a block's, window axes, collapsed axes, indexed axes, index axis
    ((6, 1), [1, 5, 3], [1, 2], [0], [0], 1),
    ((6,), [4, 1, 3], [0, 2], [1], [1], 1),
    ((2, 3, 2), [2, 1, 2], [0, 3], [1], [2, 0], 0),
    ((2, 3, 2), [1, 1, 1], [], [0, 1, 2], [1, 2, 0], 1),
    ((2,), [2, 3, 3], [0, 1, 2], [], [0, 1], 0),
    ((3, 1), [4, 5, 3], [1, 2, 3], [], [1], 1),
    ((0, 1), [1, 5, 2], [1, 2], [0], [0], 1),
]


def gathered(x, indices, sizes, *numbers):
    names = "offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim"
    serialized = GatherDimensionNumbers(**dict(zip(names, numbers))).SerializeToString()
    return xla.xla_gather(x, indices, tf.constant(sizes, indices.dtype), serialized, False)


@record("XlaGather", untestable=FEW_DTYPES)
def _(g):
    def gather(x):
        found = [gathered(x, g.array(shape, np.int32, -2, 6), *rest) for shape, *rest in BLOCKS]
        numbers = GatherDimensionNumbers(
            offset_dims=[2], collapsed_slice_dims=[1], start_index_map=[1], index_vector_dim=0,
            operand_batching_dims=[0], start_indices_batching_dims=[2],
        )  # fmt: skip
        indices, sizes = g.array((1, 2, 4), np.int64, -1, 6), np.int64([1, 1, 3])
        return *found, xla.xla_gather(x, indices, sizes, numbers.SerializeToString(), False)

    yield compiled(gather, *each_type(g, (4, 5, 3))[:2])


@record("XlaScatter", untestable=FEW_DTYPES)
def _(g):
    combiners = [tf.add, lambda a, b: b, tf.maximum, lambda a, b: a * 2 - b, lambda a, b: a + tf.reshape(b, [])]

    def scatter(x):
        names = "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims", "index_vector_dim"
        for number, (shape, sizes, *numbers) in enumerate(BLOCKS):
            indices = g.array(shape, np.int32, -1, 3)
            serialized = ScatterDimensionNumbers(**dict(zip(names, numbers))).SerializeToString()
            for combine in combiners if number == 0 else [combiners[0], combiners[3]]:
                function = of_scalars(combine, x.dtype, x.dtype)
                yield xla.xla_scatter(
                    x, indices, gathered(x[::-1], indices, sizes, *numbers), function, serialized, False
                )

    yield compiled(lambda x: list(scatter(x)), g.array((4, 5, 3)))


test_op = suite(__name__)
