import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.compiler.xla.xla_data_pb2 import ConvolutionDimensionNumbers, DotDimensionNumbers

from tests.ops.harness import suite
from tests.ops.programs import X
from tests.ops.records import record
from tests.ops.xla.support import FEW_DTYPES, compiled, each_type


def layout(source, kernel, result):
    """From strings such as "b01f", "01io" and "b01f"."""

    def space(letters):
        return [letters.index(digit) for digit in "012" if digit in letters]

    return ConvolutionDimensionNumbers(
        input_batch_dimension=source.index("b"),
        input_feature_dimension=source.index("f"),
        input_spatial_dimensions=space(source),
        kernel_input_feature_dimension=kernel.index("i"),
        kernel_output_feature_dimension=kernel.index("o"),
        kernel_spatial_dimensions=space(kernel),
        output_batch_dimension=result.index("b"),
        output_feature_dimension=result.index("f"),
        output_spatial_dimensions=space(result),
    ).SerializeToString()


@record("XlaConv", "XlaConvV2", untestable=FEW_DTYPES)
def _(g):
    plain, mixed = layout("b01f", "01io", "b01f"), layout("f1b0", "oi10", "0fb1")
    problems = [  # filters, strides, padding, lhs dilation, rhs dilation, groups, layout
        ((3, 2, 4, 5), [2, 1], [[1, 1], [0, 2]], [1, 1], [1, 2], 1, plain),
        ((3, 3, 4, 2), [1, 1], [[2, 1], [1, 2]], [2, 3], [1, 1], 1, plain),
        ((2, 3, 4, 2), [1, 1], [[-1, 2], [4, -2]], [2, 2], [2, 2], 1, plain),
        ((2, 2, 4, 2), [1, 1], [[3, 0], [0, 0]], [2, 1], [1, 1], 1, plain),
        ((2, 2, 2, 6), [1, 2], [[-1, 0], [1, -1]], [2, 1], [1, 1], 2, plain),
        ((3, 4, 2, 3), [1, 2], [[0, 0], [1, 0]], [1, 1], [1, 1], 1, mixed),
    ]

    def convolve(x):
        def filters(shape):
            return g.array(shape, x.dtype.as_numpy_dtype)

        if g.op == "XlaConv":
            return [xla.xla_conv(x, filters(shape), *rest, "") for shape, *rest in problems[::5]]
        results = [xla.xla_conv_v2(x, filters(shape), *rest, "", x.dtype) for shape, *rest in problems]
        line = xla.xla_conv_v2(
            x[0], filters((2, 4, 3)), [1], [[0, 0]], [1], [1], 1, layout("b0f", "0io", "bf0"), "", x.dtype
        )
        return *results, line, xla.xla_conv_v2(x, filters((2, 2, 4, 6)), *problems[0][1:], "", x.dtype, 2)

    yield compiled(convolve, *each_type(g, (4, 5, 6, 4))[:2]).within(1e-5, 1e-4, "the order of long sums")


@record("XlaDot", "XlaDotV2", untestable=FEW_DTYPES)
def _(g):
    def numbers(*axes):
        names = [f"{side}_{kind}_dimensions" for kind in ("contracting", "batch") for side in ("lhs", "rhs")]
        return DotDimensionNumbers(**dict(zip(names, axes))).SerializeToString()

    def multiply(x):
        y, kind = tf.transpose(x, [2, 0, 1]), [x.dtype] * (g.op == "XlaDotV2")
        if x.dtype == tf.int8:
            return xla.xla_dot_v2(x * 9, y * 9, numbers([2], [0]), "", tf.int32)
        dot = xla.xla_dot_v2 if kind else xla.xla_dot
        plans = [([2], [0]), ([2, 0], [0, 1]), ([1], [2], [2, 0], [0, 1]), ([], [], [1], [2]), ([0, 1, 2], [1, 2, 0])]
        return [dot(x, y, numbers(*plan), "", *kind) for plan in plans]

    yield compiled(multiply, *each_type(g, (2, 3, 4)), g.array((2, 3, 4), np.int8))


@record("XlaEinsum", untestable=FEW_DTYPES)
def _(g):
    yield compiled(lambda x: [xla.xla_einsum(x, x, text) for text in ("abc,dbc->da", "abc,adc->abd")], X)


@record("XlaSelfAdjointEig", "XlaSvd", untestable=FEW_DTYPES)
def _(g):
    def decompose(x):
        """The vectors' signs are free."""
        s, u, v = xla.xla_svd(x[:, :3], 100, 1e-7, "")
        found = [s, u**2, v[..., :3] ** 2]
        for lower in (True, False):
            values, vectors = xla.xla_self_adjoint_eig(x if lower else x + tf.linalg.adjoint(x), lower, 100, 1e-7)
            found += [values, vectors**2]
        return found

    yield compiled(decompose, g.array((2, 4, 4))).within(1e-3, 1e-3, "XLA iterates to a tolerance")


test_op = suite(__name__)
